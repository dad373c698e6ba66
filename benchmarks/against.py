"""This checkout beside another one of einpgm, job by job: python -m benchmarks.against --help"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.report import compile_bytecode, print_table, seconds, steady

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
NETWORKS = "alarm insurance hailfinder hepar2 win95pts andes pigs water mildew pathfinder munin".split()
COLD = """
import sys, numpy as np, einpgm as ep
ep.marginals(ep.read(sys.argv[1]), ep.Codes(np.load(sys.argv[2]), sys.argv[3:]))
"""


def settled(call, seconds_to_warm):
    """A release without `compile` improves a query as it is used."""
    end = time.perf_counter() + seconds_to_warm
    while time.perf_counter() < end:
        call()
    return steady(call, 9)


def batches(ep, name):
    from benchmarks import workloads

    net = workloads.load(name, DATA)
    rows = min(1_000_000, 32_000_000 // sum(map(len, net.states.values())))
    tasks, times = workloads.tasks(net, {"andes": 20_000, "pigs": 3000, "munin": 1000}.get(name, rows)), {}
    for task in tasks["leaves"], tasks["target"]:
        codes, target = workloads.codes_of(net, task), None if task.target is None else net.variables[task.target]
        if hasattr(ep, "compile"):
            call = partial(ep.compile(ep.marginals, net, codes.columns, targets=target), codes)
        else:
            call = partial(ep.marginals, net, codes, targets=target)
            rows = 0
            while rows < {"andes": 1e5, "pigs": 3e4, "munin": 2e4}.get(name, 1e6):
                rows += len(call().log_evidence)
        times[f"{name}, {'all marginals' if target is None else 'one target'}"] = settled(call, 0.3)
    return times


def single(ep, _):
    from benchmarks import workloads

    times = {}
    for name in "alarm", "insurance", "hepar2", "andes", "munin":
        net = workloads.load(name, DATA)
        rows = workloads.tasks(net, 100)["changing"].codes.tolist()
        cases = [{v: net.states[v][k] for v, k in zip(net.variables, row) if k >= 0} for row in rows]
        times[name] = settled(lambda net=net, cases=cases: [ep.marginals(net, case).stacked for case in cases], 4) / 100
    return times


def hard(ep, name):
    model, stem = ep.read(DATA / "uai" / f"{name}.uai.gz"), DATA / "uai" / name
    evidence = ep.read_evidence(f"{stem}.uai.evid", model)
    return {name: seconds(lambda: ep.marginals(model, evidence)) + seconds(lambda: ep.map_query(model, evidence))}


def chains(ep, _):
    rng, times = np.random.default_rng(0), {}
    for states, count, length in (4, 1000, 1000), (32, 1000, 1000), (256, 32, 500), (4, 1, 100_000), (32, 1, 100_000):
        y = ep.CPT("y", range(16), rng.dirichlet(np.ones(16), states), ["z"])
        move = ep.CPT("z", range(states), rng.dirichlet(np.ones(states), states), [ep.previous("z")])
        dbn = ep.DynamicNetwork([ep.CPT("z", range(states), np.full(states, 1 / states)), y], [move, y])
        codes = ep.Codes(rng.integers(0, 16, (count * length, 1)), ["y"])
        for verb in ep.marginals, ep.map_query:
            call = partial(verb, dbn, codes, targets="z", lengths=[length] * count)
            times[f"{verb.__name__}, {states} states, {count:,} by {length:,}"] = settled(call, 0.5)
    return times


def em(ep, _):
    from benchmarks import workloads

    times = {}
    for name, rows in ("alarm", 200_000), ("alarm", 1000), ("hepar2", 20_000), ("insurance", 5000):
        net, rng = workloads.load(name, DATA), np.random.default_rng(0)
        full = workloads.draws(net, rows, rng)
        codes = ep.Codes(np.where(rng.random(full.shape) < 0.3, -1, full), net.variables)
        times[f"{name}, {rows:,} rows"] = settled(partial(ep.fit, net, codes, max_iterations=10, tolerance=0), 2)
    return times


def cold(other, job, is_new):
    """The best of a few fresh processes for each checkout. A new install has no compiled code yet."""
    from benchmarks import workloads

    name, rows = job.split(", ")
    net = workloads.load(name, DATA)
    codes = workloads.codes_of(net, workloads.tasks(net, int(rows))["leaves"])
    with tempfile.TemporaryDirectory() as folder:
        np.save(saved := Path(folder, "codes.npy"), codes.array)
        command = sys.executable, "-c", COLD, DATA / "networks" / f"{name}.bif.gz", saved, *codes.columns

        def process(checkout):
            cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if is_new else {}
            return {job: seconds(partial(subprocess.check_call, command, cwd=checkout, env=os.environ | cache))}

        return [[process(ROOT), process(other)] for _ in range(2 if is_new else 5)]


def jobs(group):
    if group == "hard":
        with open(DATA / "uai" / "answers.csv") as file:
            return [f"{row['folder']}/{row['name']}" for row in csv.DictReader(file) if row["log10_z"]][::2]
    large = ["hepar2, 100000", "insurance, 100000", "andes, 10000", "pathfinder, 10000"]
    return {"batches": NETWORKS, "cold": ["alarm, 1", "munin, 1", "alarm, 1000", *large], "new": large}.get(group, [""])


def in_process(checkout, group, job):
    code = f"import einpgm, json, sys; sys.path.insert(0, {str(ROOT)!r}); from benchmarks import against"
    code += f"; print(json.dumps(against.{group}(einpgm, {job!r})))"
    return json.loads(subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], cwd=checkout))


def side_by_side(other, group, job):
    """A short job counts its best of a few processes, of which the first may have had to compile."""
    if group in ("cold", "new"):
        return cold(other, job, group == "new")
    repeats = {"batches": 3, "hard": 2, "chains": 3}.get(group, 1)
    return [[in_process(checkout, group, job) for checkout in (ROOT, other)] for _ in range(repeats)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other checkout")
    parser.add_argument("--groups", nargs="+", default=["batches", "single", "hard", "chains", "em", "cold", "new"])
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the jobs' names")
    args = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    compile_bytecode(args.other)
    for group in args.groups:
        lines = []
        for job in (job for job in jobs(group) if any(part in job for part in args.only)):
            runs = side_by_side(args.other, group, job)
            for name in runs[0][0]:
                ours, theirs = (min(run[k][name] for run in runs) for k in (0, 1))
                lines.append({"job": name, "this ms": 1e3 * ours, "other ms": 1e3 * theirs, "ratio": ours / theirs})
        print_table(f"{group}: a ratio under 1 means that this checkout is faster", lines)


if __name__ == "__main__":
    main()
