"""How near the machine's limits the tape runs, on one core: python -m benchmarks.limits"""

import os
from functools import partial

import numba
import numpy as np

import einpgm as ep
from benchmarks import batches, workloads
from benchmarks.report import print_table, steady
from einpgm.backends.numba import lanes, tape


@numba.njit(fastmath=True)
def dot(x, y, times):
    total = 0.0
    for _ in range(times):
        for i in range(len(x)):
            total += x[i] * y[i]
    return total


@numba.njit
def in_registers(width, x, times):
    """Each lane is a chain of its own, so that none waits for another."""
    total = lanes.read(width, x, 0)
    for _ in range(times):
        total = lanes.plus(lanes.scale(total, x[0]), lanes.literal(width, x[1]))
    lanes.put(x, len(width), total)


def main():
    os.environ["EINPGM_THREADS"], x = "1", np.random.default_rng(0).random(256)
    calls = [partial(in_registers, (0.0,) * width, x, 2**30 // width) for width in (32, 64, 128)]
    limits = {"multiply-adds in registers": 2**30 / min(map(steady, calls)) / 1e9}
    for size in 16 << 10, 256 << 10, 8 << 20, 256 << 20:
        x, y, times = np.ones(size // 16), np.ones(size // 16), (1 << 30) // size
        dot(x, y, 1)
        limits[f"multiply-adds of two loads, over {size >> 10:,} kB"] = 2**26 / steady(lambda: dot(x, y, times)) / 1e9  # noqa: B023
    limits["numbers written to fresh memory"] = 2**25 / steady(lambda: np.ones(2**25)) / 1e9
    print_table("The machine", [{"billions a second of": name, "rate": rate} for name, rate in limits.items()])
    lines = []
    for name in batches.NETWORKS.split():
        net = workloads.load(name, workloads.DATA)
        codes = workloads.codes_of(net, workloads.tasks(net, 100_000 if len(net.variables) < 100 else 4096)["leaves"])
        score = ep.compile(ep.marginals, net, codes.columns, backend="numba")
        polished = next(iter(score._store.queries.values()))[0].for_many
        before = tape.build(polished.program, net._concrete_tables(), 1 << 34).terms
        some = codes[: max(1024, int(1e9 / before))]
        lines.append(
            {
                "network": name,
                "terms at first": float(before),
                "polished": float(polished.terms),
                "live kB": 8e-3 * polished.lanes * polished.tape.slots,
                "billion terms a second": len(some) / steady(partial(score, some)) / 1e9 * polished.terms,
            }
        )
    print_table("The tape", lines)


if __name__ == "__main__":
    main()
