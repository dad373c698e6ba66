"""einpgm beside its peers on batches of rows: python -m benchmarks.batches --help"""

import argparse
import os
import sys
import time
from dataclasses import replace
from functools import partial
from unittest import mock

import einpgm as ep
from benchmarks import peers, workloads
from benchmarks.report import print_table, rate, seconds
from benchmarks.workloads import agrees, compiled, run

NETWORKS = "alarm insurance hailfinder hepar2 win95pts andes pigs water mildew pathfinder munin"
TITLES = {
    "leaves": "All marginals, every leaf observed, 30% of cells missing",
    "third": "All marginals, a random third of the variables observed, 30% of cells missing",
    "target": "One root as the target, every leaf observed, no cell missing",
    "mpe": "The most probable explanation, every leaf observed, 30% of cells missing",
    "sample": "Forward sampling",
}


def measure(net, task):
    """einpgm's figures, and a test of a peer's answers."""
    codes, start = workloads.codes_of(net, task), time.perf_counter()
    score = compiled(net, task)
    figures = {"compile s": time.perf_counter() - start}
    # About half a second of rows, or all that there are.
    rows = int(0.5 * rate(partial(score, codes[:512]), 512, 0))
    call = partial(score, batch := codes[: rows if rows < 50_000 else None])
    figures |= {"rows": len(batch), "first call": len(batch) / seconds(partial(run, net, task, batch))}
    with mock.patch.dict(os.environ, EINPGM_THREADS="1"):
        figures["one core"] = rate(call, len(batch))
    figures["einpgm"] = rate(call, len(batch))
    return figures, partial(agrees, net, task, call()[:32].copy())


def compare(name, tasks, interpreters, folder):
    net = workloads.load(name, folder)
    rows = min(1_000_000, 32_000_000 // sum(map(len, net.states.values())))  # 256 MB of results
    tasks = [task for task in workloads.tasks(net, rows).values() if task.name in tasks]
    ours = {task.name: measure(net, task) for task in tasks}
    lines = {task: {"network": name, **figures} for task, (figures, _) in ours.items()}
    short = [replace(task, codes=task.codes[:65_536]) for task in tasks]
    for peer, python in interpreters.items():
        for found in peers.run(peer, python, workloads.plain(net), short):
            failure = found.failure or (None if ours[found.task][1](found.answers) else "its answers differ")
            outcome = failure or f"{found.rows_per_second:.3g} rows/s after {found.setup_seconds:.2g} s"
            print(f"{name} {found.task}: {peer} {found.version}, {found.setting}: {outcome}", file=sys.stderr)
            if not failure:
                column = "its ready-made" if found.setting.startswith("ready-made") else peer
                lines[found.task][column] = max(found.rows_per_second, lines[found.task].get(column, 0))
    for task_name, line in lines.items():
        # Of compiled-knowledge's answers to these tasks, only the raw circuit's are not ready-made.
        raw = task_name in ("leaves", "third", "target") and line.pop("compiled-knowledge", None)
        if rates := [line[peer] for peer in (*interpreters, "its ready-made") if peer in line]:
            line["ratio"] = line["einpgm"] / max(rates)
            line["ratio, first call"] = line["first call"] / max(rates)
        if raw:
            line |= {"raw circuit": raw, "ratio to it, on one core": line["one core"] / raw}
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=NETWORKS.split())
    parser.add_argument("--tasks", nargs="+", default=list(TITLES)[:3], choices=TITLES)
    parser.add_argument("--peers", nargs="*", default=peers.PEERS, metavar="PEER[=PYTHON]")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers")
    parser.add_argument("--data", default=workloads.DATA, help="the folder that holds networks/*.bif.gz")
    args = parser.parse_args()
    interpreters = {name: python or args.python for name, _, python in (p.partition("=") for p in args.peers)}
    asia = ep.example("asia")
    loading = seconds(lambda: ep.compile(ep.marginals, asia))
    print(f"Loading or compiling the kernels, once for the process: {loading:.1f} s. Rates are rows per second.")
    results = [compare(name, args.tasks, interpreters, args.data) for name in args.networks]
    for task in args.tasks:
        print_table(TITLES[task], [lines[task] for lines in results])


if __name__ == "__main__":
    main()
