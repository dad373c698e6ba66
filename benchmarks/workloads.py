"""The networks and the evidence that every library is given."""

import graphlib
import math
from pathlib import Path

import numpy as np

import einpgm as ep
from benchmarks.peers.job import Net, Task, likelihood

if hasattr(ep, "costs"):  # which another checkout may lack
    HASHING_ROW, ep.costs.HASHING_ROW = ep.costs.HASHING_ROW, math.inf  # so that it computes repeated rows, as peers do
DATA = Path(__file__).parents[2] / "shared" / "data"


def generated(count, seed):
    """A network that nothing was tuned to: up to three parents among the ten before, and some zeros."""
    rng, cpts = np.random.default_rng(seed), []
    for v in range(count):
        parents = [cpts[i] for i in rng.permutation(range(max(0, v - 10), v))[: rng.integers(4)]]
        table = rng.random([*(len(parent.states) for parent in parents), rng.integers(2, 5)]) ** 3
        table[table < 0.02 * table.max(-1, keepdims=True)] = 0
        states = [f"s{k}" for k in range(table.shape[-1])]
        cpts.append(ep.CPT(f"v{v}", states, table / table.sum(-1, keepdims=True), [parent.name for parent in parents]))
    return ep.BayesianNetwork(cpts)


def load(name, folder):
    if name.startswith("random"):
        return generated(int(name.removeprefix("random")), seed=1)
    return ep.read(Path(folder) / "networks" / f"{name}.bif.gz")


def plain(net):
    parents = [[net.variables.index(parent) for parent in net.parents[name]] for name in net.variables]
    return Net([len(states) for states in net.states.values()], parents, list(net.tables.values()))


def draws(net, rows, rng):
    """Forward samples, as (rows, variables) state indices, so that no row is impossible."""
    drawn = {}
    for name in graphlib.TopologicalSorter(net.parents).static_order():
        cumulative = np.cumsum(net.tables[name], -1)[tuple(drawn[parent] for parent in net.parents[name])]
        drawn[name] = (cumulative <= rng.random((rows, 1)) * cumulative[..., -1:]).sum(-1, dtype=np.int8)
    return np.stack([drawn[name] for name in net.variables], axis=1)


def tasks(net, rows, seed=0):
    """Tasks by name. einpgm computes every row afresh, so repeated rows earn it nothing."""
    rng = np.random.default_rng(seed)
    full, count = draws(net, rows, rng), len(net.variables)
    gappy = np.where(rng.random(full.shape, np.float32) < 0.3, np.int8(-1), full)
    parents = {parent for names in net.parents.values() for parent in names}
    leaves = [v for v, name in enumerate(net.variables) if name not in parents]
    third = sorted(rng.permutation(count)[: count // 3].tolist())
    root = next(v for v, name in enumerate(net.variables) if name in parents and not net.parents[name])
    every = [
        Task("leaves", "marginals", leaves, gappy[:, leaves]),
        Task("third", "marginals", third, gappy[:, third]),
        Task("leaves, complete", "marginals", leaves, full[:, leaves]),
        Task("third, complete", "marginals", third, full[:, third]),
        Task("leaves, soft", "soft", leaves, full[:, leaves]),
        Task("third, soft", "soft", third, full[:, third]),
        Task(
            "changing",
            "marginals",
            range(count),
            np.where(rng.random(full.shape, np.float32) < 0.25, full, np.int8(-1)),
        ),
        Task("evidence", "evidence", leaves, gappy[:, leaves]),
        Task("target", "target", leaves, full[:, leaves], root),
        Task("mpe", "mpe", leaves, gappy[:, leaves]),
        Task("sample", "sample", [], full[:, :0]),
    ]
    return {task.name: task for task in every}


def codes_of(net, task):
    return ep.Codes(np.ascontiguousarray(task.codes), [net.variables[v] for v in task.columns])


def posteriors(net, task, codes, **options):
    targets = None if task.target is None else net.variables[task.target]
    return ep.marginals(net, codes, targets=targets, **options)


def flat(marginals, rows=32):
    return np.asarray(marginals.stacked[:rows])


def likelihoods(net, codes):
    return {name: likelihood(column, len(net.states[name])) for name, column in zip(codes.columns, codes.array.T)}


def run(net, task, evidence, **options):
    """The task's answers as one array. The evidence of a soft task is its likelihoods."""
    match task.kind:
        case "mpe":
            return ep.map_query(net, evidence, **options).codes
        case "sample":  # with no seed, as for the peers
            return ep.sample(net, len(evidence), **options).codes
        case "evidence":
            return ep.log_evidence(net, evidence, **options)
        case "soft":
            return ep.marginals(net, likelihoods=evidence, **options).stacked
        case "target":
            return ep.query(net, net.variables[task.target], evidence, **options).values
    return ep.marginals(net, evidence, **options).stacked


def compiled(net, task):
    """The same from `compile`, as a function of `Codes`."""
    columns = [net.variables[v] for v in task.columns]
    if task.kind == "sample":
        draw = ep.compile(ep.sample, net, ())
        return lambda codes: draw(n=len(codes)).codes
    if task.kind == "mpe":
        best = ep.compile(ep.map_query, net, columns)
        return lambda codes: best(codes).codes
    score = ep.compile(ep.marginals, net, columns, targets=None if task.target is None else net.variables[task.target])
    return lambda codes: score(codes).stacked


def agrees(net, task, ours, theirs):
    """Optima may tie and samples differ, so those are compared by their scores."""
    if task.kind not in ("mpe", "sample"):
        return np.allclose(theirs, ours.reshape(len(ours), -1)[: len(theirs)], atol=1e-4)
    if not ((theirs >= 0) & (theirs < [len(states) for states in net.states.values()])).all():
        return False
    a, b = (ep.log_evidence(net, ep.Codes(x[: len(theirs)].astype(int), net.variables)) for x in (ours, theirs))
    return np.allclose(a, b, atol=1e-6) if task.kind == "mpe" else np.isfinite(b).all()
