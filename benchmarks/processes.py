"""Fresh processes, and how time grows with size: python -m benchmarks.processes"""

import gc
import gzip
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import einpgm as ep
from benchmarks import chains, workloads
from benchmarks.report import compile_bytecode, print_table, seconds, steady

PROGRAMS = {
    "einpgm": "import einpgm as ep; [p.values for p in ep.marginals(ep.read({!r})).values()]",
    "pyAgrum": "import pyagrum as gum; net = gum.loadBN({!r}); engine = gum.LazyPropagation(net);"
    "engine.makeInference(); [engine.posterior(v) for v in net.nodes()]",
}


def cold(folder):
    for name in "alarm", "munin":
        path = Path(folder, f"{name}.bif")
        path.write_bytes(gzip.decompress((workloads.DATA / "networks" / f"{name}.bif.gz").read_bytes()))
        line = {"network": name}
        for library, program in PROGRAMS.items():
            line[library] = steady(partial(subprocess.check_call, [sys.executable, "-c", program.format(str(path))]), 7)
        yield line | {"einpgm / pyAgrum": line["einpgm"] / line["pyAgrum"]}


def cold_chain(dbn, steps):
    """The best of three, of different lengths so that none finds its plan ready."""
    times = []
    for net in map(dbn.unroll, range(steps, steps + 3)):
        gc.collect()  # or else a pass over the last job's plan falls in this one
        times.append(seconds(partial(ep.marginals, net)))
    return min(times)


def growth(net, codes):
    dbn = chains.models(4)[0]
    jobs = {
        "rows of alarm": (10_000, lambda n: steady(partial(ep.marginals, net, codes[:n]), 15)),
        "steps of a dynamic network": (10_000, lambda n: steady(partial(ep.marginals, dbn, lengths=n), 15)),
        "steps unrolled, planning included": (100, partial(cold_chain, dbn)),
    }
    for name, (least, timed) in jobs.items():
        times = [timed(least * 10**k) for k in (2, 1, 0)][::-1]
        yield {"size": name, "from": f"{least:,}", "times ten": times[1] / times[0], "and again": times[2] / times[1]}


def main():
    compile_bytecode()
    net = ep.example("alarm")
    codes = workloads.codes_of(net, workloads.tasks(net, 1_000_000)["leaves"])
    print_table("How many times as long a larger job takes", list(growth(net, codes)))
    with tempfile.TemporaryDirectory() as folder:
        print_table("Seconds to import, read a network and give all its marginals", list(cold(folder)))


if __name__ == "__main__":
    main()
