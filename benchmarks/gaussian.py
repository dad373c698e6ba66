"""Gaussian nodes beside NumPy, pgmpy, statsmodels, simdkalman, dynamax and hmmlearn: python -m benchmarks.gaussian -h

Each time is the median of three calls after a first. A slow peer takes the first rows or sequences, and its time is
scaled up. Every peer's answers are checked against einpgm's.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import einpgm as ep
from benchmarks.report import print_table, seconds, steady

DATA = Path(__file__).parents[2] / "shared" / "data" / "gaussian"


def timed(call):
    return call(), steady(call, 3)


def network(name):
    nodes = json.loads((DATA / f"{name}.json").read_text())["nodes"]
    return ep.BayesianNetwork(
        ep.Gaussian(key, x["intercept"], x["variance"], dict(zip(x["continuous_parents"], x["weights"])))
        for key, x in nodes.items()
    )


def with_numpy(net):
    """Rows with equally many gaps go together, through the part of the precision matrix that their gaps pick."""
    nodes, names = list(net.cpts.values()), net.variables
    rest = np.eye(len(names)) - [[node.weights.get(name, 0) for name in names] for node in nodes]
    mean = np.linalg.solve(rest, [node.intercept for node in nodes])
    precision = rest.T / [node.variance for node in nodes] @ rest

    def answer(table):
        cells = table.to_numpy()
        gaps, means, variances = np.isnan(cells), cells.copy(), np.zeros(cells.shape)
        pulls, counts = np.where(gaps, 0, mean - cells) @ precision, gaps.sum(1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)[:, None]
            at = gaps[rows[:, 0]].nonzero()[1].reshape(-1, count)
            inverse = np.linalg.inv(precision[at[:, :, None], at[:, None]])
            means[rows, at] = mean[at] + np.matvec(inverse, pulls[rows, at])
            variances[rows, at] = inverse.diagonal(0, 1, 2)
        return means, variances

    return answer


def with_pgmpy(net):
    """It takes one pattern of gaps at a time."""
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    peer = LinearGaussianBayesianNetwork(list(net.edges))
    peer.add_nodes_from(net.variables)
    for x in net.cpts.values():
        peer.add_cpds(LinearGaussianCPD(x.name, [x.intercept, *x.weights.values()], x.variance**0.5, list(x.weights)))

    def answer(table):
        means, variances = table.to_numpy(copy=True), np.zeros(table.shape)
        for row in range(len(table)):
            names, mean, covariance = peer.predict_probability(table[row : row + 1].dropna(axis=1))
            at = table.columns.get_indexer(names)
            means[row, at], variances[row, at] = mean[0], covariance.diagonal()
        return means, variances

    return answer


def networks(options):
    rows, lines = int(1e6 * options.scale), []
    for name in "ecoli70", "magic-niab", "arth150":
        net, rng = network(name), np.random.default_rng(0)
        draws = ep.sample(net, min(rows, 50_000), seed=0)
        table = pd.DataFrame({x: np.where(rng.random(rows) < 0.3, np.nan, np.resize(draws[x], rows)) for x in draws})
        line = {"network": name, "first call s": seconds(partial(ep.marginals, net, table))}
        line["einpgm rows/s"] = rows / steady(partial(ep.marginals, net, table), 3)
        for peer, make, count, tolerance in ("NumPy", with_numpy, 30_000, 1e-8), ("pgmpy", with_pgmpy, 100, 1e-4):
            some = table[: max(3, int(count * options.scale))]
            (means, variances), taken = timed(partial(make(net), some))
            ours = ep.marginals(net, some).stacked
            np.testing.assert_allclose([ours[:, ::2], ours[:, 1::2]], [means, variances], tolerance, tolerance)
            line |= {f"{peer} rows/s": len(some) / taken, f"ratio {peer}": line["einpgm rows/s"] * taken / len(some)}
        lines.append(line)
    print_table(f"All means and variances of {rows:,} rows, with 30% of the cells missing", lines)


def chain(options):
    def line(count):
        links = (ep.Gaussian(f"x{k}", 0.1, 1, {f"x{k - 1}": 0.9} if k else {}) for k in range(count))
        cells = np.random.default_rng(0).normal(size=(256, count))
        table = pd.DataFrame(np.where(cells > 0.52, np.nan, cells)).add_prefix("x")
        call = partial(ep.marginals, ep.BayesianNetwork(links), table)
        return {"nodes": count, "first call s": seconds(call), "later calls s": steady(call, 3)}

    line(10)  # loads the kernel
    short, long = (line(int(count * options.scale)) for count in (1_000, 10_000))
    print_table(
        "A chain, with 256 rows", [short, long, {key: long[key] / short[key] for key in long} | {"nodes": "times"}]
    )


def with_statsmodels(job):
    from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

    outputs, states = job["reading"].shape
    matrices = {"transition": job["move"], "state_cov": job["noise"], "design": job["reading"], "obs_cov": job["error"]}

    def answer(is_univariate):
        found = []
        for cells in job["cells"]:
            peer = KalmanSmoother(outputs, states, states, selection=np.eye(states), **matrices)
            peer.bind(cells)
            peer.initialize_known(job["mean"], job["covariance"])
            peer.filter_univariate, peer.smoother_output = is_univariate, SMOOTHER_STATE | SMOOTHER_STATE_COV
            own = peer._smooth() if peer._filter() else None  # without the copies that make a results object
            found.append([np.array(own.smoothed_state).T, np.array(own.smoothed_state_cov).diagonal()])
        return np.swapaxes(found, 0, 1)

    return min((timed(partial(answer, flag)) for flag in (False, True)), key=lambda pair: pair[1])


def with_simdkalman(job):
    import simdkalman

    peer = simdkalman.KalmanFilter(job["move"], job["noise"], job["reading"], job["error"])

    def answer():
        found = peer.smooth(job["cells"], job["mean"], job["covariance"], observations=False).states
        return found.mean, found.cov.diagonal(0, -2, -1)

    return timed(answer)


def with_dynamax(python, job):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(given := Path(folder, "job.npz"), **job)
        script, out = Path(__file__).parent / "peers" / "dynamax_smoother.py", Path(folder, "out.npz")
        subprocess.run([*shlex.split(python), "-P", script, given, out], check=True)
        with np.load(out) as found:
            return (found["means"], found["variances"]), float(found["seconds"])


def smoothing(count, steps, options):
    """Whole steps are missing, since simdkalman takes no other gaps. einpgm's cost is the same for any."""
    peers, lines = {"statsmodels": (with_statsmodels, 0.02)}, []
    peers |= {"simdkalman": (with_simdkalman, 0.1)} if find_spec("simdkalman") else {}
    python = options.dynamax or (shlex.quote(sys.executable) if find_spec("dynamax") else None)
    peers |= {"dynamax": (partial(with_dynamax, python), 0.2)} if python else {}
    count, steps = max(1, int(count * options.scale)), max(3, int(steps * options.scale))
    for states, outputs in (4, 2), (16, 8):
        rng = np.random.default_rng(0)
        job = {"move": 0.95 * np.linalg.qr(rng.normal(size=(states, states)))[0], "noise": 0.1 * np.eye(states)}
        job |= {"reading": rng.normal(size=(outputs, states)), "error": 0.5 * np.eye(outputs)}
        job |= {"mean": np.zeros(states), "covariance": np.eye(states)}
        model, names = ep.state_space(*job.values()), [f"x{k}" for k in range(states)]
        cells = np.where(rng.random((count, steps, 1)) < 0.3, np.nan, rng.normal(size=(count, steps, outputs)))
        table = pd.DataFrame(cells.reshape(-1, outputs)).add_prefix("y")
        call = partial(ep.marginals, model, table, targets=names, lengths=[steps] * count)
        line = {"states, outputs": f"{states}, {outputs}", "first call s": seconds(call)}
        ours, line["einpgm s"] = timed(call)
        ours = ours.stacked.reshape(count, steps, states, 2)
        for name, (peer, share) in peers.items():
            # One long sequence is cut short for simdkalman, which has nothing to batch. Its end then differs.
            some = cells[
                : max(1, int(count * share)), : steps // 20 + 3 if (name, count) == ("simdkalman", 1) else steps
            ]
            found, taken = peer(job | {"cells": some})
            expected = ours[: len(some)] if some.shape[1] == steps else None
            if expected is None:
                expected = ep.marginals(model, table[: some.shape[1]], targets=names).stacked.reshape(1, -1, states, 2)
            np.testing.assert_allclose(np.stack(found, -1).reshape(expected.shape), expected, 1e-6, 1e-6)
            line[f"{name} s"] = taken * cells.size / some.size
        lines.append(line | {"ratio": min(line[f"{name} s"] for name in peers) / line["einpgm s"]})
    print_table(f"Smoothing {count:,} sequences of {steps:,} steps, with 30% of them missing", lines)


def em(options):
    from hmmlearn.hmm import GaussianHMM

    lines, rounds = [], 10
    for states, outputs, count, steps in (4, 1, 100, 1000), (8, 4, 100, 1000), (4, 2, 1, 100_000):
        rng, lengths = np.random.default_rng(0), [max(50, int(steps * options.scale))] * count
        start, move = np.full(states, 1 / states), rng.dirichlet(np.full(states, 5), states)
        means = 2 * rng.normal(size=(states, outputs))
        rows = means[rng.integers(states, size=sum(lengths) // 5).repeat(5)] + rng.normal(size=(sum(lengths), outputs))
        nodes = [ep.Gaussian(f"y{k}", own + 0.5, 2, parents=["z"]) for k, own in enumerate(means.T)]
        first, later = ep.CPT("z", range(states), start), ep.CPT("z", range(states), move, [ep.previous("z")])
        model, table = ep.DynamicNetwork([first, *nodes], [later, *nodes]), pd.DataFrame(rows).add_prefix("y")
        call = partial(ep.fit, model, table, 0, lengths=lengths, max_iterations=rounds, tolerance=0)
        line = {"job": f"{states} states, {outputs} outputs, {count} x {lengths[0]:,}", "first call s": seconds(call)}
        ours, line["einpgm s"] = timed(call)

        def theirs(mode, start=start, move=move, means=means, rows=rows, lengths=lengths):
            peer = GaussianHMM(len(start), covars_prior=0, n_iter=rounds, tol=0, init_params="", implementation=mode)
            peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = start, move, means + 0.5, 2 + 0 * means
            return peer.fit(rows, lengths)

        peer, line["hmmlearn s"] = timed(partial(theirs, "scaling"))  # its "log" mode is several times slower
        np.testing.assert_allclose(ours.transition["z"].table, peer.transmat_, 1e-6, 1e-9)
        np.testing.assert_allclose(ours.transition["y0"].variance, peer.covars_[:, 0, 0], 1e-6)
        lines.append(line | {"ratio": line["hmmlearn s"] / line["einpgm s"]})
    print_table(f"{rounds} updates of EM for a hidden Markov model with Gaussian emissions", lines)


SECTIONS = {
    "networks": networks,
    "chain": chain,
    "batches": partial(smoothing, 1000, 1000),
    "long": partial(smoothing, 1, 100_000),
    "em": em,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, all")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of each job's size to run")
    parser.add_argument("--dynamax", metavar="PYTHON", help="a command for a Python that has dynamax, if this lacks it")
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](arguments)
