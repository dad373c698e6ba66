"""Diagnosis in a two-layer noisy-OR network of 300 diseases. Each finding that is present ties its causes together."""

import numpy as np

import einpgm as ep

rng = np.random.default_rng(0)
STATES = ["absent", "present"]
diseases, findings = [f"disease {i}" for i in range(300)], [f"finding {i}" for i in range(240)]


def finding(name):
    causes = rng.choice(len(diseases), 12, replace=False)
    return ep.NoisyOr(name, STATES, {diseases[i]: {"present": rng.uniform(0.5, 0.95)} for i in causes}, leak=0.005)


net = ep.BayesianNetwork([*(ep.CPT(name, STATES, [0.96, 0.04]) for name in diseases), *map(finding, findings)])
patient = ep.sample(net, 1, seed=3)
truth = {name for name in diseases if patient[name][0] == "present"}
present = [name for name in findings if patient[name][0] == "present"]
seen = {name: patient[name][0] for name in present + findings[::2]}  # half of the absent ones were never checked

result = ep.approximate.marginals(net, seen, targets=diseases, samples=20_000, seed=0)
ranked = sorted(diseases, key=lambda name: -result[name]["present"])

print(f"{len(present)} findings are present. Method: {result.method}. Converged: {result.converged}.")
for name in ranked[: len(truth) + 3]:
    print(f"{name:12} {result[name]['present']:.3f} ± {result[name].standard_error[1]:.3f}", "ill" * (name in truth))
print(
    f"The share of the patient's diseases that head the list: {len(truth & {*ranked[: len(truth)]}) / len(truth):.2f}"
)
