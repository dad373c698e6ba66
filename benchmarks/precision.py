"""Compiled batches in float32 beside float64: python -m benchmarks.precision"""

from functools import partial

import numpy as np

import einpgm as ep
from benchmarks import batches, workloads
from benchmarks.report import best_times, print_table


def compare(name):
    net = workloads.load(name, workloads.DATA)
    rows = min(200_000, 1_000_000_000 // ep.explain(net).cost + 1000)
    codes = workloads.codes_of(net, workloads.tasks(net, rows)["leaves"])
    calls = [partial(ep.compile(ep.marginals, net, codes.columns, dtype=x), codes) for x in ("float64", "float32")]
    double, single = best_times(calls, 3).tolist()
    error = np.abs(calls[0]().stacked - calls[1]().stacked).max()
    return {"network": name, "ratio": double / single, "largest error": float(error)}


if __name__ == "__main__":
    print_table("How many times as fast float32 is", list(map(compare, batches.NETWORKS.split())))
