"""Timing and tables."""

import compileall
import statistics
import sysconfig
import time
from pathlib import Path

import numpy as np


def compile_bytecode(*checkouts):
    """As pip does and uv does not. Without it, a fresh process would spend its time on reading its libraries."""
    for folder in sysconfig.get_path("purelib"), *(x / "einpgm" for x in (Path(__file__).parents[1], *checkouts)):
        compileall.compile_dir(folder, quiet=2, workers=0)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def steady(call, repeats=5):
    """The median time of a call that has been made before."""
    return statistics.median(seconds(call) for _ in range(repeats))


def best_times(calls, rounds):
    """In milliseconds. The calls take turns, so that noise hits all alike."""
    return 1e3 * np.min([[min(seconds(call) for _ in range(3)) for call in calls] for _ in range(rounds)], 0)


def rate(call, rows, least_seconds=1):
    """All the rows over all the time, which is how peers are timed too."""
    times = []
    while sum(times) < least_seconds or len(times) < 3:
        times.append(seconds(call))
    return rows * len(times) / sum(times)


def print_table(title, rows):
    """Markdown, with the geometric mean of each column whose name starts with "ratio"."""
    if not rows:
        return
    names = list(dict.fromkeys(name for row in rows for name in row))
    ratios = {name: [row[name] for row in rows if name in row] for name in names if name.startswith("ratio")}
    means = {name: statistics.geometric_mean(values) for name, values in ratios.items()}
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")
    for row in rows + [{names[0]: "geometric mean", **means}] * bool(means):
        print(f"| {' | '.join(_text(row.get(name, '')) for name in names)} |", flush=True)


def _text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return (
        f"{float(f'{cell:.3g}'):,.0f}"
        if cell >= 100
        else f"{cell:.3g}"
        if cell < 2
        else f"{cell:.2g}"
        if cell < 10
        else f"{cell:.0f}"
    )
