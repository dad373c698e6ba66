"""Influence diagrams beside pyAgrum: python -m benchmarks.decisions --help

Both libraries start from the same labels and give each row's expected utility for each option. Neither skips a repeated
row. pyAgrum keeps one engine for all its rows, and gets whichever is faster of its ways to do the job.
"""

import argparse
import statistics
from functools import partial

import numpy as np
import pandas as pd
import pyagrum as gum

import einpgm as ep
from benchmarks.report import print_table, rate, seconds

SEISMIC = [[0.1, 0.3, 0.6], [0.3, 0.4, 0.3], [0.5, 0.4, 0.1]]


def wildcatter():
    return ep.InfluenceDiagram(
        [
            ep.CPT("oil", ["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
            ep.Decision("test", ["no", "yes"]),
            ep.CPT("result", ["diffuse", "open", "closed"], [np.full((3, 3), 1 / 3), SEISMIC], ["test", "oil"]),
            ep.Decision("drill", ["no", "yes"], ["test", "result"]),
            ep.Utility("fee", [0, -10], ["test"]),
            ep.Utility("payoff", [[0, -70], [0, 50], [0, 200]], ["oil", "drill"]),
        ]
    )


def ward(rng):
    """One treatment among four, whose worth depends on three of alarm's faults."""
    net = ep.example("alarm")
    faults = ["HYPOVOLEMIA", "LVFAILURE", "INTUBATION"]
    utilities = [ep.Utility(f"worth_{x}", rng.normal(0, 100, (4, len(net.states[x]))), ["treat", x]) for x in faults]
    return ep.InfluenceDiagram([*net.cpts.values(), ep.Decision("treat", list("abcd")), *utilities])


def pigs(months):
    nodes = [ep.CPT("h1", [0, 1], [0.9, 0.1]), ep.Utility("sale", [1000, 300], [f"h{months}"])]
    for t in range(1, months):
        nodes += [
            ep.CPT(f"t{t}", [0, 1], [[0.9, 0.1], [0.2, 0.8]], [f"h{t}"]),
            ep.Decision(f"d{t}", [0, 1], [f"t{t}"]),
            ep.Utility(f"u{t}", [0, -100], [f"d{t}"]),
            ep.CPT(f"h{t + 1}", [0, 1], [[[0.8, 0.2], [0.1, 0.9]], [[0.9, 0.1], [0.5, 0.5]]], [f"d{t}", f"h{t}"]),
        ]
    return ep.InfluenceDiagram(nodes)


def in_pyagrum(diagram, remembering=False):
    """If `remembering`, with an edge to each decision from all that came before it."""
    theirs, parents, known = gum.InfluenceDiagram(), dict(diagram.parents), []
    for name in diagram.decisions if remembering else ():
        parents[name] = list(dict.fromkeys([*known, *parents[name]]))
        known = [*parents[name], name]
    kinds = dict.fromkeys(diagram.utilities, theirs.addUtilityNode)
    kinds |= dict.fromkeys(diagram.decisions, theirs.addDecisionNode)
    for name in parents:
        labels = list(map(str, diagram.states.get(name, [0])))
        kinds.get(name, theirs.addChanceNode)(gum.LabelizedVariable(name, name, labels))
    for name, own in parents.items():
        for parent in reversed(own):
            theirs.addArc(parent, name)
    for name, table in diagram.tables.items():
        (theirs.utility if name in diagram.utilities else theirs.cpt)(name).fillWith(table.ravel().tolist())
    return theirs


def cases(diagram, columns, rows, missing):
    uniform = [ep.CPT(x, diagram.states[x], np.ones(n := len(diagram.states[x])) / n) for x in diagram.decisions]
    frame = ep.sample(ep.BayesianNetwork([*diagram.cpts.values(), *uniform]), rows, seed=0, targets=columns).to_frame()
    return pd.DataFrame(frame).mask(np.random.default_rng(0).random(frame.shape) < missing)


def their_loop(engine, decision, rows):
    answers = []
    for row in rows:
        engine.setEvidence(row)
        engine.makeInference()
        answers.append(engine.posteriorUtility(decision).tolist())
    return answers


def table_line(job, diagram, decision, frame, peer_rows, least):
    ours = partial(ep.expected_utility, diagram, decision, frame)
    line = {"job": job, "first call s": seconds(ours)}
    line["einpgm rows/s"] = rate(lambda: ours().values, len(frame), least)
    compiled = ep.compile(ep.expected_utility, diagram, list(frame), decision=decision)
    line["compiled rows/s"] = rate(lambda: compiled(frame).values, len(frame), least)
    rows = [{x: cell for x, cell in row.items() if not pd.isna(cell)} for row in frame[:peer_rows].to_dict("records")]
    theirs = in_pyagrum(diagram)
    loop = partial(their_loop, gum.ShaferShenoyLIMIDInference(theirs), decision, rows)
    np.testing.assert_allclose(ours().values[:peer_rows], loop(), 1e-6, 1e-6)
    np.testing.assert_allclose(compiled(frame).values, ours().values, 1e-9, 1e-9)
    speeds = []
    for threads in 1, gum.getMaxNumberOfThreads():
        gum.setNumberOfThreads(threads)
        speeds.append(rate(loop, len(rows), least))
    return line | {"pyAgrum rows/s": max(speeds), "times pyAgrum": line["einpgm rows/s"] / max(speeds)}


def pig_line(months, repeats):
    """Every solve has a new diagram or engine, so that no number is kept from the last."""
    found = []

    def ours(diagram):
        solution = ep.solve(diagram)
        assert len(solution.policies) == len(diagram.decisions)
        found.append(solution.expected_utility)

    def theirs(model, order):
        engine = gum.ShaferShenoyLIMIDInference(model)
        if order:
            engine.addNoForgettingAssumption(order)
        engine.makeInference()
        found.append(engine.MEU()["mean"])

    def median_of(calls):
        times = []
        while len(times) < repeats and sum(times) < 8:
            times.append(seconds(calls()))
        return statistics.median(times)

    ours(pigs(2))  # loads the modules
    found.clear()
    first, median = seconds(partial(ours, pigs(months))), median_of(lambda: partial(ours, pigs(months)))
    ways = (in_pyagrum(pigs(months)), list(pigs(months).decisions)), (in_pyagrum(pigs(months), True), None)
    rival = min(median_of(partial(partial, theirs, *way)) for way in ways)
    np.testing.assert_allclose(found, found[0], 1e-7)
    line = {"months": months, "optimum": f"{found[0]:.6f}", "first call s": first, "einpgm s": median}
    return line | {"pyAgrum s": rival, "times pyAgrum": rival / median, "first call, times": rival / first}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--peer-rows", type=int, default=200)
    parser.add_argument("--months", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="the least time over which a rate is taken")
    args = parser.parse_args()
    print_table("Pigs without forgetting", [pig_line(args.months, args.repeats)])
    oil, hospital = wildcatter(), ward(np.random.default_rng(0))
    leaves = [x for x in hospital.cpts if x not in dict(hospital.edges)]
    jobs = [
        ("wildcatter: drill?", oil, "drill", ["test", "result"], 0),
        ("wildcatter: test, and then drill?", oil, "test", ["oil"], 0.5),
        ("alarm, 30% missing", hospital, "treat", leaves, 0.3),
    ]
    lines = [
        table_line(job, diagram, decision, cases(diagram, columns, args.rows, missing), args.peer_rows, args.seconds)
        for job, diagram, decision, columns, missing in jobs
    ]
    print_table(f"Expected utilities for a pandas frame of {args.rows:,} rows", lines)


if __name__ == "__main__":
    main()
