"""Approximate answers against published ones, and against pyAgrum's approximate engines.

python -m benchmarks.approximate [accuracy] [honesty] [peers] [wide] [--only TEXT]

All four take about seven minutes. `honesty` judges the runs of `accuracy`, so the two take little longer than one.
"""

import argparse
import csv
import math
import multiprocessing
import time
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import einpgm as ep
from benchmarks.report import print_table

DATA = Path(__file__).parents[2] / "shared" / "data"
LN10 = math.log(10)
ENGINES = "LoopyBeliefPropagation", "LoopyImportanceSampling", "LoopyWeightedSampling", "LoopyGibbsSampling"
ENGINES += "ImportanceSampling", "WeightedSampling", "GibbsSampling"


def hellinger(found, true):
    """The mean over the variables."""
    return float(np.mean([np.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum() / 2) for p, q in zip(found, true)]))


def timed(verb, *args, **options):
    start = time.perf_counter()
    return verb(*args, seed=0, **options), time.perf_counter() - start


def judged(result, true, evidence):
    """`true` has each variable's marginal. Published ones have about six digits."""
    names = [name for name in true if name not in evidence]
    misses = [abs(result[name].values - true[name]) - 3 * result[name].standard_error for name in names]
    return {
        "method": result.method,
        "converged": result.converged,
        "Hellinger": hellinger([result[name].values for name in names], map(true.get, names)),
        "within 3 SE": float((np.concatenate(misses) <= 2e-6).mean()),
    }


@cache
def published():
    with open(DATA / "uai" / "answers.csv") as file:
        return {row["name"]: row for row in csv.DictReader(file) if row["folder"] == "mar"}


def instance(name):
    """The model, the evidence, ln Z, and the marginals if they are published."""
    stem = f"{DATA / 'uai' / ('mar' if name in published() else 'wide') / name}.uai"
    model, marginals = ep.read(f"{stem}.gz"), None
    log10_z = published()[name]["log10_z"] if name in published() else Path(f"{stem}.PR").read_text().split()[1]
    if Path(f"{stem}.MAR").exists():
        words = iter(Path(f"{stem}.MAR").read_text().split()[2:])
        marginals = {v: np.array([next(words) for _ in range(int(next(words)))], float) for v in model.variables}
    return model, ep.read_evidence(f"{stem}.evid", model), float(log10_z) * LN10, marginals


@cache
def competition(only):
    names = [name for name, row in published().items() if float(row["log2_largest_table"].lstrip(">")) > 12]
    rows = []
    for name in filter(lambda name: only in name, [*names, "linkage_13", "linkage_20", "Grids_18"]):
        model, evidence, log_z, true = instance(name)
        result, seconds = timed(ep.approximate.marginals, model, evidence, seconds=10, max_table=2**12)
        error = float(result.log_partition - log_z) / LN10
        rows.append({"instance": name, **judged(result, true, evidence), "log10 Z error": f"{error:.4f}", "s": seconds})
    return rows


def accuracy(only):
    print_table("Marginals in 10 s with max_table=2**12", rows := competition(only))
    distances, errors = [row["Hellinger"] for row in rows], [abs(float(row["log10 Z error"])) for row in rows]
    print(f"\nHellinger: mean {np.mean(distances):.4f} (goal 0.008), worst {np.max(distances):.4f} (goal 0.03).")
    print(f"Worst error in log10 Z: {np.max(errors):.3f} (goal 0.1).")


def honesty(only):
    rows = [row for row in competition(only) if row["converged"]]
    worst = min(rows, key=lambda row: row["within 3 SE"])
    print(f"\n{len(rows)} of {len(competition(only))} instances converged.")
    print(f"Least share within three standard errors: {worst['within 3 SE']:.3f}, on {worst['instance']} (goal 0.95).")
    broken = []
    for name in (row["instance"] for row in competition(only)):
        model, evidence, log_z, _ = instance(name)
        found = ep.approximate.log_partition(model, evidence, method="particles", samples=500, max_table=2**6, seed=0)
        rounding = 1e-5 * abs(log_z) + 1e-4
        broken += [name] * (not found.lower - rounding <= log_z <= found.upper + rounding)
    print(f"Instances on which a bound on ln Z fails: {broken or 'none'}.")
    rows = []
    for strength, method in product([0.5, 2, 8], ["particles", "gibbs"]):
        shares, holds = [], True
        for seed in range(3):
            model = ising(10, np.random.default_rng(seed).uniform(-strength, strength, 180), field=0.5)
            exact, options = ep.marginals(model), {"samples": 30_000, "max_table": 2**4, "seed": seed}
            result = ep.approximate.marginals(model, method=method, **options)
            shares += [judged(result, {v: p.values for v, p in exact.items()}, ())["within 3 SE"]] * result.converged
            if method == "particles":
                total, best = ep.approximate.log_partition(model, **options), ep.approximate.map_query(model, **options)
                holds &= total.lower - 1e-9 <= exact.log_partition <= total.upper + 1e-9
                holds &= best.log_score - 1e-9 <= ep.map_query(model).log_score <= best.upper_bound + 1e-9
        row = {"couplings": f"±{strength}", "method": method, "converged": f"{len(shares)} of 3"}
        rows.append(
            row | {"least within 3 SE": min(shares, default=""), "bounds hold": holds if method == "particles" else ""}
        )
    print_table("Random 10 by 10 spin glasses with max_table=2**4", rows)


def peers(only):
    rows = []
    for name in filter(lambda name: only in name, ["andes", "pigs", "munin"]):
        net = ep.read(DATA / "networks" / f"{name}.bif.gz")
        case, parents = ep.sample(net, 1, seed=0), {parent for parent, _ in net.edges}
        evidence = {v: case[v][0] for v in net.variables if v not in parents}
        true = {v: p.values for v, p in ep.marginals(net, evidence).items() if v not in evidence}
        result, seconds = timed(ep.approximate.marginals, net, evidence, seconds=2, max_table=2**8)
        theirs = {engine: by_pyagrum(engine, net, evidence, true) for engine in ENGINES}
        best, row = min(theirs, key=theirs.get), {"network": name, **judged(result, true, evidence), "s": seconds}
        row |= {"pyAgrum's best": best, "its Hellinger": theirs[best], "ours / theirs": row["Hellinger"] / theirs[best]}
        rows.append(row)
    print_table("Leaves observed, 2 s, max_table=2**8 (goal: a tenth of pyAgrum's error)", rows)


def by_pyagrum(engine, net, evidence, true):
    """Its error, or infinity if it fails or overruns, as a sampler does that never meets the evidence."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_load_pyagrum)
        try:
            error = hellinger(pool.apply_async(_pyagrum, (engine, net, evidence, list(true))).get(4), true.values())
        except Exception:
            return math.inf
    return error if error == error else math.inf


def _load_pyagrum():
    import pyagrum  # noqa: F401


def _pyagrum(engine, net, evidence, names):
    import pyagrum

    inference = getattr(pyagrum, engine)(bn := ep.to_pyagrum(net))  # noqa: F841  the engine does not keep it alive
    inference.setEvidence({v: net.states[v].index(state) for v, state in evidence.items()})
    inference.setMaxTime(2)
    inference.setEpsilon(1e-12)  # so that it uses its time
    inference.setMinEpsilonRate(1e-12)
    inference.setMaxIter(10**9)
    inference.makeInference()
    return [np.array(inference.posterior(v).tolist()) for v in names]


def wide(only):
    cases = {name: lambda name=name: instance(name) for name in ["2bitmax_6.cnf", "log-1.cnf"]}
    cases |= {"relational_1": relational_1, "relational_4": relational_4}
    signs = np.random.default_rng(0).choice([-1, 1], 3120)
    for name, couplings in {"Ising 40x40, critical": np.full(3120, 0.4407), "Ising 40x40, ±1": 1.0 * signs}.items():
        cases[name] = lambda couplings=couplings: planar_ising(40, couplings)
    rows = []
    for name in filter(lambda name: only in name, cases):
        model, evidence, log_z, true = cases[name]()
        total, seconds = timed(ep.approximate.log_partition, model, evidence, seconds=5)
        row = {"instance": name, "log10 Z": f"{log_z / LN10:.3f}", "error": f"{(total.estimate - log_z) / LN10:.3f}"}
        row |= {"SE": total.standard_error / LN10, "Z converged": total.converged, "s": seconds}
        row |= {"bounds hold": total.lower - 1e-5 * log_z <= log_z <= total.upper + 1e-5 * log_z}
        rows.append(
            row | (judged(ep.approximate.marginals(model, evidence, seconds=5, seed=0), true, evidence) if true else {})
        )
    print_table("Too wide for exact inference; 5 s for ln Z, and 5 s for the marginals", rows)


def by_counts(variables, evidence):
    """For binary variables that are alike: how many are 0 and 1 for each count of ones, and the log of the ways."""
    seen, ones = [evidence[v] for v in variables if v in evidence], np.arange(len(variables) + 1)
    ways = [math.comb(len(variables) - len(seen), k) if k >= 0 else 0 for k in (ones - sum(seen)).tolist()]
    return np.array([ones[::-1], ones]), np.array([math.log(x) if x else -np.inf for x in ways])


def relational_1():
    """Its published log10 Z, 316.023, does not fit its evidence. One table joins each x to each y, so we count."""
    model, evidence, _, true = instance("relational_1")
    (counts, of_x), (_, of_y) = (by_counts(part, evidence) for part in (model.variables[:250], model.variables[250:]))
    logs = of_x[:, None] + of_y + counts.T @ np.log(model.factors[0].table) @ counts
    return model, evidence, np.logaddexp.reduce(logs.ravel()), true


def relational_4():
    """Its published answers do not fit its tables: they give 0.62 to states whose odds are at most 1.05 to 1.

    It is symmetric, so the true ones are sums over how many x and how many y are 1. Each z joins an x and a y.
    """
    model, evidence, _, _ = instance("relational_4")
    by_scope = {factor.variables: factor.table for factor in model.factors}
    x, z, y = model.variables[0], model.variables[100], model.variables[10100]
    joint = by_scope[x, z, y] * by_scope[z,][:, None]
    pair, chance = np.log(joint.sum(1)), joint[:, 1] / joint.sum(1)
    (counts, of_x), (_, of_y) = (by_counts(part, evidence) for part in (model.variables[:100], model.variables[10100:]))
    of_x, of_y, ones = of_x + np.log(by_scope[x,]) @ counts, of_y + np.log(by_scope[y,]) @ counts, counts[1]
    logs = of_x[:, None] + of_y + counts.T @ pair @ counts
    weights = np.exp(logs - (log_z := np.logaddexp.reduce(logs.ravel())))
    others, ys = np.array([100 - ones, ones - 1]) / 99, counts / 100  # the one x that is observed is 1
    true = {}
    for scope in (scope for scope in by_scope if len(scope) == 3):
        xs = np.array([0 * ones, 1 + 0 * ones]) if scope[0] in evidence else others
        pairs = xs @ weights @ ys.T
        true |= dict(
            zip(scope, [pairs.sum(1), np.array([(pairs * (1 - chance)).sum(), (pairs * chance).sum()]), pairs.sum(0)])
        )
    return model, evidence, log_z, true


def bonds(side):
    cells = product(range(side), repeat=2)
    return [((i, j), other) for i, j in cells for other in [(i + 1, j), (i, j + 1)] if max(other) < side]


def ising(side, couplings, field=0):
    names, rng = {cell: f"{cell[0]},{cell[1]}" for cell in product(range(side), repeat=2)}, np.random.default_rng(1)
    factors = [ep.Factor([names[a], names[b]], np.exp([[j, -j], [-j, j]])) for (a, b), j in zip(bonds(side), couplings)]
    factors += [ep.Factor([name], np.exp(rng.uniform(-field, field, 2))) for name in names.values() if field]
    return ep.MarkovNetwork(dict.fromkeys(names.values(), (0, 1)), factors)


def planar_ising(side, couplings):
    """With no field, ln Z is Kac and Ward's determinant over the directed bonds, and every marginal is a half."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    arcs = [(complex(*a), complex(*b), j) for pair, j in zip(bonds(side), couplings) for a, b in (pair, pair[::-1])]
    leaving, matrix = {}, eye_array(len(arcs), dtype=complex, format="lil")
    for k, (a, _, _) in enumerate(arcs):
        leaving.setdefault(a, []).append(k)
    for k, (a, b, j) in enumerate(arcs):
        for after in (after for after in leaving[b] if arcs[after][1] != a):
            matrix[k, after] = -np.tanh(j) * np.exp(0.5j * np.angle((arcs[after][1] - b) / (b - a)))
    log_z = (
        side**2 * math.log(2)
        + np.log(np.cosh(couplings)).sum()
        + np.log(abs(splu(matrix.tocsc()).U.diagonal())).sum() / 2
    )
    model = ising(side, couplings)
    return model, {}, log_z, dict.fromkeys(model.variables, np.full(2, 0.5))


def warm_up():
    """Loads the kernels, which a new installation must first compile."""
    model, _, log_z, _ = planar_ising(6, np.random.default_rng(0).normal(0, 4, 60))
    assert math.isclose(log_z, ep.log_partition(model, backend="numba"))
    for method in "particles", "gibbs":
        ep.approximate.marginals(model, method=method, samples=2000, max_table=2)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (accuracy, honesty, peers, wide)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=sections)
    parser.add_argument("--only", metavar="TEXT", default="", help="the instances whose names hold this")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ep.approximate.ConvergenceWarning)
    warm_up()
    for name in args.sections or sections:
        sections[name](args.only)
