"""Each verb, interface, size and kind of evidence, beside the fastest peer: python -m benchmarks.matrix --help

Peers answer one row at a time through their documented interfaces, so a cell's peer time is its rows over the peer's
rate. For a data frame they also get the time that pandas takes to make it into dicts. One sample has its own rate:
pyAgrum draws one in each call, and reads its cells.
"""

import argparse
import itertools
import statistics
import sys
from dataclasses import replace
from functools import partial
from time import perf_counter

import pandas as pd

import einpgm as ep
from benchmarks import peers, workloads
from benchmarks.report import print_table, seconds, steady

NETWORKS = (
    "asia cancer earthquake survey sachs child alarm insurance hailfinder hepar2 win95pts andes pigs water mildew"
    " pathfinder barley diabetes link munin munin1 munin2 munin3 munin4 random20 random100 random500"
)
ROWS = 1, 100, 10_000, 1_000_000
FRESH = 2000  # rows that small calls of the changing task go through
THROUGH_FRAMES = "leaves", "third, complete", "evidence", "target", "mpe"
ON_LARGE = "leaves", "changing", "third, soft", "target", "mpe", "sample"


def forms(net, task, rows):
    """By interface, a function from a slice of rows to the evidence."""
    codes = workloads.codes_of(net, replace(task, codes=task.codes[:rows]))
    if task.kind == "soft":
        yield "arrays", lambda part: workloads.likelihoods(net, codes[part])
        return
    yield "Codes", codes.__getitem__
    if task.kind == "sample":
        return
    columns = zip(codes.columns, codes.array.T)
    frame = pd.DataFrame({name: pd.Categorical.from_codes(column, net.states[name]) for name, column in columns})
    if rows <= FRESH:
        cases = [{k: x for k, x in case.items() if isinstance(x, str)} for case in frame.to_dict("records")]
        yield "dict", lambda part: cases[part.start] if part.stop == part.start + 1 else None
    if task.name in THROUGH_FRAMES:
        yield "categorical", frame.iloc.__getitem__
        yield "strings", frame.astype("str").iloc.__getitem__


def warm_seconds(call, inputs, calls, least, spell):
    """The best median over short spells of calls, which go on until the last so many calls have brought no gain.

    They go on for at least `least` seconds, and each spell has at least `spell` calls.
    """
    inputs, best, waited, start = itertools.cycle(inputs), float("inf"), 0, perf_counter()
    while perf_counter() - start < (max(4, least) if waited < calls else least):
        times, begun = [], perf_counter()
        while len(times) < spell or perf_counter() - begun < 0.01:
            times.append(seconds(partial(call, next(inputs))))
        median = statistics.median(times)
        best, waited = min(best, median), 0 if median < 0.85 * best else waited + len(times)
    return best


def cells(net, task, options):
    """Rows that would take longer than `--longest` seconds, or a result over 1 GB, are left out."""
    marks = {"missing": [""]} if task.columns else {}  # some networks have a state "None"
    call, per_row = partial(workloads.run, net, task, **marks), 0
    for rows in ROWS:
        if rows > len(task.codes) or rows * per_row > options.longest:
            return
        # A pattern of evidence that came round again would find its plan ready.
        pool = max(rows, min(len(task.codes), FRESH) if task.name == "changing" else 64)
        spell = 15 if task.name == "changing" and rows == 1 else 1  # or else the easiest pattern would count
        own = replace(task, codes=task.codes[::-1]) if rows == 100 else task
        for k, (interface, select) in enumerate(forms(net, own, pool)):
            if interface == "dict" and rows > 1:
                continue
            inputs = [select(slice(i, i + rows)) for i in range(0, pool - rows + 1, rows)][:: -1 if k else 1]
            cell = {
                "task": task.name,
                "interface": interface,
                "rows": rows,
                "first s": seconds(partial(call, inputs[0])),
            }
            calls = {1: 10, 100: 3}.get(rows, 1) * (1 if k else {1: 6, 100: 3}.get(rows, 1))
            least = 0 if k else options.warm
            if interface in ("categorical", "strings"):
                some = inputs[0][:1000]
                cell["to dicts s"] = steady(partial(some.to_dict, "records"), 3) * rows / len(some)
            yield cell | {"einpgm s": (taken := warm_seconds(call, [*inputs[1:], inputs[0]], calls, least, spell))}
            per_row = per_row if k else taken / rows / (30 if rows == 1 else 3 if rows == 100 else 1)


def fastest_peers(net, tasks, options):
    """For each task, the highest rate of a peer whose answers are right, and its name."""
    plain, best = workloads.plain(net), {}
    tasks = {task.name: replace(task, codes=task.codes[:4096]) for task in tasks}
    tasks["one sample"] = replace(tasks["sample"], name="one sample", kind="one sample")

    def ask(peer, tasks, *only):
        more = [f"--patience={options.patience}", f"--setup-limit={options.setup_limit}", "--only", *only]
        for found in peers.run(peer, options.python, plain, tasks, 0.1, more=more):
            task = tasks[[task.name for task in tasks].index(found.task)]
            task = replace(task, kind=task.kind.removeprefix("one "))
            if not found.failure:
                given = next(forms(net, task, 64))[1](slice(len(found.answers)))
                if workloads.agrees(net, task, workloads.run(net, task, given), found.answers):
                    best[found.task] = max(best.get(found.task, (0,)), (found.rows_per_second, peer, found.setting))

    # One task picks pyAgrum's engine and threads for the rest.
    ask("pyagrum", [tasks["changing"]], "")
    engines = [best["changing"][2]] if best else []
    ask("pyagrum", list(tasks.values()), *engines, "VariableElimination, threads=1", "BNDatabaseGenerator")
    ask("compiled-knowledge", list(tasks.values()), "ready-made")
    ask("pytoulbar2", [tasks["mpe"]], "")
    return best


def measure(name, options):
    net, start = workloads.load(name, options.data), perf_counter()
    most = max(rows for rows in ROWS if rows * sum(map(len, net.states.values())) <= 128_000_000)
    few = not options.every_task and ep.explain(net, rows=1).cost > 50_000
    tasks = [task for task in workloads.tasks(net, most).values() if not few or task.name in ON_LARGE]
    lines = [{"network": name} | cell for task in tasks for cell in cells(net, task, options)]
    best = fastest_peers(net, tasks, options)
    for line in lines:
        if (task := "one sample" if (line["task"], line["rows"]) == ("sample", 1) else line["task"]) in best:
            rate, line["peer"], _ = best[task]
            line["peer s"] = line["rows"] / rate + line.get("to dicts s", 0)
            line["ratio"] = line["peer s"] / line["einpgm s"]
    print(f"{name}: {len(lines)} cells in {perf_counter() - start:.0f} s", file=sys.stderr)
    return lines


def summary(lines, key):
    groups = {}
    for line in lines:
        groups.setdefault(line[key], []).append(line)
    for name, own in groups.items():
        row = {key: name}
        for rows in ROWS:
            if ratios := [line["ratio"] for line in own if line["rows"] == rows]:
                row[f"{rows:,}"] = statistics.geometric_mean(ratios)
        yield row | {"least": min(line["ratio"] for line in own)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--networks", nargs="+", default=NETWORKS.split())
    add("--python", default=sys.executable, help="the interpreter that has the peers")
    add("--data", default=workloads.DATA, help="the folder that holds networks/*.bif.gz")
    add("--longest", type=float, default=0.5, help="seconds that a call may be expected to take")
    add("--warm", type=float, default=0.1, help="the least seconds for which a task is repeated at each size")
    add("--every-task", action="store_true", help="also on the large networks, which by default get six")
    add("--patience", type=float, default=3, help="seconds allowed to a peer for two rows")
    add("--setup-limit", type=float, default=15, help="seconds allowed to a peer to compile")
    add("--csv", default="matrix.csv", help="where every cell is written")
    add("--resume", action="store_true", help="keep the networks that the CSV file has already")
    options = parser.parse_args()
    lines = pd.read_csv(options.csv).to_dict("records") if options.resume else []
    small = workloads.load("random8", None)
    for rows in 1, 100:  # loads Numba's code
        workloads.run(
            small, task := workloads.tasks(small, rows)["leaves"], workloads.codes_of(small, task), backend="numba"
        )
    for name in options.networks:
        if name not in {line["network"] for line in lines}:
            lines += measure(name, options)
            pd.DataFrame(lines).to_csv(options.csv, index=False)
    compared = [line for line in lines if line.get("ratio", 0) > 0]
    print(
        f"{len(lines):,} cells; {len(compared):,} have a peer; {sum(x['ratio'] < 1 for x in compared)} are behind it."
    )
    for key in "interface", "task", "network":
        print_table("Times the fastest peer, by rows: geometric means", list(summary(compared, key)))
    shown = "network", "task", "interface", "rows", "peer"
    worst = sorted(compared, key=lambda line: line["ratio"])[:12]
    print_table("The worst cells", [{key: x[key] for key in shown} | {"times": x["ratio"]} for x in worst])


if __name__ == "__main__":
    main()
