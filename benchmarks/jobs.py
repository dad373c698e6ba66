"""Whole jobs, beside the cost of their input and output: python -m benchmarks.jobs --help"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import einpgm as ep
from benchmarks import workloads
from benchmarks.report import compile_bytecode, print_table, seconds
from einpgm import costs

# As a stream or all at once, of which the faster counts.
COPY = """
import sys, numpy as np, polars as pl
source, out, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
rows = pl.scan_csv(source, infer_schema=False) if source.endswith("csv") else pl.scan_parquet(source)
names, rng = [f"new{k}" for k in range(count)], np.random.default_rng()
schema = {**rows.collect_schema(), **dict.fromkeys(names, pl.Float64)}
add = lambda part: part.hstack(list(map(pl.Series, names, rng.random((count, len(part))))))
rows = rows.map_batches(add, schema=schema, streamable=True) if sys.argv[4] == "stream" else add(rows.collect()).lazy()
rows.sink_csv(out) if out.endswith("csv") else rows.sink_parquet(out)
"""


def process(*arguments):
    """Seconds and peak megabytes. It is started by a small process, since a child's peak begins at its parent's."""
    watcher = (
        "import os, subprocess, sys, time; start = time.perf_counter(); _, status, use = os.wait4(subprocess.Popen("
        "sys.argv[1:]).pid, 0); assert not status; print(time.perf_counter() - start, use.ru_maxrss / 1e3)"
    )
    figures = subprocess.check_output([sys.executable, "-c", watcher, sys.executable, *arguments])
    return tuple(map(float, figures.split()))


def file_to_file(name, rows, formats, folder, repeats):
    net, model = workloads.load(name, workloads.DATA), workloads.DATA / "networks" / f"{name}.bif.gz"
    tasks = workloads.tasks(net, min(rows, 1_000_000))
    codes, target = workloads.codes_of(net, tasks["leaves"]), net.variables[tasks["target"].target]
    cells = {x: pl.Series([*net.states[x], None], dtype=pl.String)[k] for x, k in zip(codes.columns, codes.array.T)}
    table = pl.concat([pl.DataFrame(cells)] * (rows // len(codes)))
    for kind in formats:
        source, out = (str(Path(folder, f"{x}.{kind}")) for x in ("in", "out"))
        getattr(table, f"write_{kind}")(source)
        for targets in [target], []:
            count = sum(len(net.states[x]) for x in targets or net.variables) + 1
            ours = "-m", "einpgm", "marginals", model, source, "-o", out, *(f"-t{x}" for x in targets)
            copy = partial(process, "-c", COPY, source, out, str(count))
            runs = [
                (min(copy("stream"), copy("stream" if rows > 1e6 else "whole")), process(*ours)) for _ in range(repeats)
            ]
            (theirs, _), (taken, peak) = map(min, zip(*runs))
            written = getattr(pl, f"scan_{kind}")(out).head(100).collect()[f"P({target}={net.states[target][0]})"]
            np.testing.assert_allclose(written, ep.query(net, target, codes[:100]).values[:, 0], rtol=1e-9)
            job = f"{name}, {kind}, {count} new columns"
            yield {"job": job, "einpgm s": taken, "Polars s": theirs, "ratio": taken / theirs, "peak MB": peak}


def repeated(name):
    net = workloads.load(name, workloads.DATA)
    few = workloads.codes_of(net, workloads.tasks(net, 2000)["leaves"])
    many = ep.Codes(few.array[np.random.default_rng(0).integers(2000, size=100_000)], few.columns)
    for targets in net.variables[0], None:
        score = ep.compile(ep.marginals, net, few.columns, targets=targets)
        times = dict.fromkeys(["every row", "distinct", "repeated"], np.inf)
        for _ in range(15):  # the best of each, taking turns
            for title, codes, hashing in zip(times, (few, few, many), (np.inf, 0, 0)):
                costs.HASHING_ROW = hashing or workloads.HASHING_ROW
                times[title] = min(times[title], seconds(partial(score, codes)))
        yield {
            "job": f"{name}, {'one target' if targets else 'all marginals'}",
            "2,000 rows s": times["distinct"],
            "over not looking for repeats": times["distinct"] / times["every row"],
            "100,000 over 2,000": times["repeated"] / times["distinct"],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="*", default=["alarm", "hepar2"])
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="of which the best counts")
    parser.add_argument("--repeated", nargs="*", default=["pigs"], help="networks for the test of repeated rows")
    args = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        lines = [x for name in args.networks for x in file_to_file(name, args.rows, args.formats, folder, args.repeats)]
    print_table(f"{args.rows:,} rows from file to file, in a fresh process", lines)
    print_table("100,000 rows drawn from 2,000", [line for name in args.repeated for line in repeated(name)])


if __name__ == "__main__":
    main()
