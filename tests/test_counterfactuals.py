"""Counterfactuals, against enumeration over the noise."""

import math
import pickle
from itertools import product

import numpy as np
import pytest
from support import close, few

import einpgm as ep

ASIA = ep.example("asia")
FIRE = ep.BayesianNetwork(
    [
        ep.CPT("spark", [0, 1], [0.7, 0.3]),
        ep.CPT("heat", [0, 1], [0.5, 0.5]),
        ep.NoisyOr("fire", [0, 1], {"spark": 0.8, "heat": 0.4}, leak=0.1),
    ]
)


def random_mechanisms(rng):
    """A network; the distribution of each noise; and for each variable, its state given the others and the noises."""
    nodes, noises, functions, sizes = [], [], {}, {}

    def noise(p):
        noises.append(p)
        return len(noises) - 1

    for k in range(5):
        name, kind = f"v{k}", rng.choice(["function", "table", "gate", "noisy"]) if k > 1 else "root"
        size = 2 if kind == "gate" else int(rng.choice([2, 2, 3]))
        parents = [str(x) for x in rng.permutation(list(sizes))[: rng.integers(1, 3)]] if k > 1 else []
        if kind == "root":
            nodes.append(ep.CPT(name, range(size), p := rng.dirichlet(np.ones(size))))
            functions[name] = lambda x, u, i=noise(p): u[i]  # noqa: B008
        elif kind == "noisy":
            descending = bool(rng.integers(2))
            rows = {x: np.eye(size)[[-descending] * sizes[x]] for x in parents}
            for table in rows.values():
                table[-2:] = rng.dirichlet(np.ones(size), 2) if len(noises) < 4 else table[-2:]
                table[-1] = rng.dirichlet(np.ones(size))
            nodes.append(ep.NoisyMax(name, range(size), rows, leak := rng.dirichlet(np.ones(size)), descending))
            draws = noise(leak), {x: list(map(noise, rows[x])) for x in parents}, min if descending else max
            functions[name] = lambda x, u, d=draws: d[2]([u[d[0]], *(u[own[x[p]]] for p, own in d[1].items())])
        elif kind == "gate":
            nodes.append(ep.Parity(name, [0, 1], dict.fromkeys(parents, 1)))
            functions[name] = lambda x, u, parents=parents: sum(x[p] == 1 for p in parents) % 2
        else:
            table = rng.integers(size, size=[sizes[x] for x in parents])
            function = ep.Deterministic(name, range(size), lambda *x, table=table: table[x], parents)
            nodes.append(function if kind == "function" else ep.CPT(name, range(size), np.eye(size)[table], parents))
            functions[name] = lambda x, u, table=table, parents=parents: table[tuple(x[p] for p in parents)]
        sizes[name] = size
    return ep.BayesianNetwork(nodes), noises, functions


@pytest.mark.filterwarnings("ignore::einpgm.ImpossibleEvidenceWarning")
@pytest.mark.parametrize("seed", few(range(30), range(30, 300)))
def test_counterfactuals_equal_enumeration_over_the_noise(seed):
    rng, noises = np.random.default_rng([seed, 6]), None
    while noises is None or math.prod(map(np.count_nonzero, noises)) > 3000:
        net, noises, functions = random_mechanisms(rng)
    do = {str(x): int(rng.integers(2)) for x in rng.permutation(net.variables[:4])[: rng.integers(1, 3)]}
    targets = [str(x) for x in rng.permutation(net.variables[1:])[:2]]
    codes = np.where(rng.random((5, 5)) < 0.5, -1, rng.integers(2, size=(5, 5)))
    expected = np.zeros((5, *(len(net.states[x]) for x in targets)))
    for u in product(*map(np.flatnonzero, noises)):
        was, would = {}, {}
        for name, function in functions.items():
            was[name], would[name] = function(was, u), do.get(name, function(would, u))
        fits = ((codes < 0) | (codes == list(was.values()))).all(1)
        expected[:, *(would[x] for x in targets)] += fits * math.prod(p[k] for p, k in zip(noises, u))
    result = ep.counterfactual(
        net, targets, ep.Codes(codes, net.variables), do=do, backend=["numpy", "numba"][seed % 2]
    )
    with np.errstate(all="ignore"):
        close(result.values, expected / expected.sum((1, 2), keepdims=True))
        close(result.log_evidence, np.log(expected.sum((1, 2))))
    assert result.variables == tuple(targets)


def test_dependent_causes():
    bits = [ep.CPT(name, [0, 1], [0.5, 0.5]) for name in "UV"]
    x = ep.Deterministic("X", [0, 1], lambda u, v: u ^ v, ["U", "V"])
    net = ep.BayesianNetwork([*bits, x, ep.Deterministic("Y", [0, 1], lambda u, v, x: (u ^ v) | x, ["U", "V", "X"])])
    assert ep.counterfactual(net, "Y", {"X": 1}, do={"X": 0})[1] == 1


def test_plain_tables_answer_only_where_they_settle_it():
    def lung(case, **more):
        return ep.counterfactual(ASIA, "lung", case, do={"smoke": "no"}, **more)["yes"]

    close(lung({"smoke": "yes", "bronc": "yes"}), 0.01)  # nothing is known of its noise
    close(lung({"smoke": ["no", "yes"], "lung": ["yes", None]}), [1, 0.01])  # the intervention changes nothing
    close(
        ep.counterfactual(ASIA, "either", {"either": "yes", "smoke": "no"}, do={"lung": "no"})["yes"], 0.0104 / 0.020296
    )
    for case in {"lung": "yes"}, {"smoke": "yes", "xray": "yes"}:
        with pytest.raises(ep.QueryError, match="'lung' has a plain table"):
            lung(case)
    with pytest.raises(ep.QueryError, match="first in row 1"):
        lung({"smoke": ["no", "yes"], "lung": "yes"})
    with pytest.raises(ep.QueryError, match="'lung' has a plain table"):
        lung(None, likelihoods={"xray": [0.9, 0.1]})
    with pytest.raises(ep.ImpossibleEvidenceError):
        lung({"lung": "yes", "either": "no"})
    with pytest.raises(ep.ModelError, match="Cannot set 'smoke'"):
        ep.counterfactual(ASIA, "lung", do={"smoke": "never"})


def test_through_compile_and_dask(monkeypatch):
    pd, dd = (pytest.importorskip(name) for name in ("pandas", "dask.dataframe"))
    rows = pd.DataFrame({"spark": [1, 1, None], "heat": [0, 1, 0], "fire": [1, 0, 1]})
    expected = ep.counterfactual(FIRE, "fire", rows, do={"spark": 0})
    close(expected[1][:2], [0.1 / 0.82, 0])
    lazy = ep.counterfactual(FIRE, "fire", dd.from_pandas(rows, 2), do={"spark": 0}).compute(scheduler="sync")
    close(lazy["P(fire=1)"], expected[1])
    ask = pickle.loads(pickle.dumps(ep.compile(ep.counterfactual, FIRE, targets="fire", do={"spark": 0})))
    monkeypatch.setattr("einpgm.runtime.store.prepare", None)
    close(ask(rows).values, expected.values)


def test_the_gradient_with_respect_to_a_leak():
    torch = pytest.importorskip("torch")
    leak = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
    net = FIRE.with_tables({"fire": ep.NoisyOr("fire", [0, 1], {"spark": 0.8, "heat": 0.4}, leak=leak)})
    ep.counterfactual(net, "fire", {"spark": 1, "heat": 0, "fire": 1}, do={"spark": 0})[1].backward()
    close(leak.grad.item(), 0.8 / 0.82**2)


@pytest.mark.parametrize("seed", range(6))
def test_linear_gaussian_mechanisms_equal_conditioning_the_noise(seed):
    rng, names = np.random.default_rng([seed, 8]), list("abcde")
    weights, means, scales = np.tril(rng.normal(size=(5, 5)), -1), rng.normal(size=5), rng.random(5) + 0.3
    net = ep.BayesianNetwork(
        ep.Gaussian(x, means[k], scales[k] ** 2, dict(zip(names, weights[k, :k]))) for k, x in enumerate(names)
    )
    rows = np.where(rng.random((4, 5)) < 0.4, np.nan, rng.normal(size=(4, 5)))
    result = ep.counterfactual(net, ["e", "c"], dict(zip(names, rows.T)), do={"b": 2.0})
    free = np.arange(5) != 1
    was, would = np.linalg.inv(np.eye(5) - weights), np.linalg.inv(np.eye(5) - weights * free[:, None])[[4, 2]]
    for row, mean, covariance in zip(rows, result.mean, result.covariance):
        seen = ~np.isnan(row)
        inverse, effect = np.linalg.pinv((was * scales)[seen]), would * scales * free
        noise = inverse @ (row - was @ means)[seen]
        expected = (
            would @ np.where(free, means, 2) + effect @ noise,
            effect @ (np.eye(5) - inverse @ (was * scales)[seen]) @ effect.T,
        )
        np.testing.assert_allclose(mean, expected[0], 1e-8, 1e-8)
        np.testing.assert_allclose(covariance, expected[1], 1e-8, 1e-8)


def test_a_gaussian_keeps_its_standard_score_when_its_switch_changes():
    dose, well = ep.CPT("dose", [0, 1], [0.5, 0.5]), ep.CPT("well", [0, 1], [[0.5, 0.5], [0.2, 0.8]], ["dose"])
    net = ep.BayesianNetwork(
        [dose, well, ep.Gaussian("y", [0, 10], [1, 4], parents=["dose"]), ep.Gaussian("z", [0, 1], 1, parents=["well"])]
    )
    result = ep.counterfactual(net, "y", {"dose": 0, "y": 1.5}, do={"dose": 1})
    np.testing.assert_allclose([result.mean, result.variance], [13, 0], atol=1e-12)
    with pytest.raises(ep.QueryError, match="'well' has a plain table"):
        ep.counterfactual(net, "z", {"dose": 0, "z": 1.5}, do={"dose": 1})
