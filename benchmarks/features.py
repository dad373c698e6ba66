"""Every feature, first in a fresh process and then warm, on few rows and on many: python -m benchmarks.features -h"""

import argparse
import json
import subprocess
import sys
from functools import cached_property, partial

import numpy as np

import einpgm as ep
from benchmarks import workloads
from benchmarks.report import compile_bytecode, print_table, seconds, steady


class Inputs:
    """Made on demand, and without a query, so that nothing is warm."""

    def __init__(self, network, rows):
        self.rows, self.rng, self.net = rows, np.random.default_rng(1), workloads.load(network, workloads.DATA)
        self.task = workloads.tasks(self.net, rows, seed=1)
        self.codes = workloads.codes_of(self.net, self.task["leaves"])
        self.target = self.net.variables[self.task["target"].target]
        self.event = {self.target: self.net.states[self.target][0]}

    def frame(self, codes=None):
        import pandas as pd

        codes = codes or self.codes
        labels = {name: np.array([*self.net.states[name], None]) for name in codes.columns}
        return pd.DataFrame({name: labels[name][x] for name, x in zip(codes.columns, codes.array.T)})

    def training(self, missing):
        full = workloads.draws(self.net, self.rows, self.rng)
        return self.frame(ep.Codes(np.where(self.rng.random(full.shape) < missing, -1, full), self.net.variables))

    @cached_property
    def case(self):
        return {x: self.net.states[x][k] for x, k in zip(self.codes.columns, self.codes.array[0]) if k >= 0}

    def chain(self, emission):
        move = ep.CPT("z", range(8), self.rng.dirichlet(np.ones(8), 8), [ep.previous("z")])
        return ep.DynamicNetwork([ep.CPT("z", range(8), np.full(8, 1 / 8)), emission], [move, emission])

    def sequences(self, verb, is_gaussian=False, **options):
        symbols = ep.CPT("y", range(12), self.rng.dirichlet(np.ones(12), 8), ["z"])
        model = self.chain(ep.Gaussian("y", np.arange(8.0), np.ones(8), parents=["z"]) if is_gaussian else symbols)
        cells = self.rng.normal(4, 2, self.rows) if is_gaussian else self.rng.integers(0, 12, self.rows)
        return partial(verb, model, {"y": cells}, lengths=[50] * (self.rows // 50), **options)

    def gaussian(self):
        weights = [{f"x{u}": self.rng.normal() / 2 for u in range(max(0, v - 3), v)} for v in range(40)]
        net = ep.BayesianNetwork(ep.Gaussian(f"x{v}", 0, 1, own) for v, own in enumerate(weights))
        cells = np.where(self.rng.random((40, self.rows)) < 0.3, np.nan, self.rng.normal(size=(40, self.rows)))
        return net, dict(zip(net.variables, cells))

    def diagram(self):
        act = ep.Decision("act", ["no", "yes"], parents=self.codes.columns[:3])
        payoff = ep.Utility(
            "payoff", self.rng.normal(size=(len(self.net.states[self.target]), 2)), [self.target, "act"]
        )
        return ep.InfluenceDiagram([*self.net.cpts.values(), act, payoff])


def on_jax(x, gradient):
    import jax

    def loss(net, codes):
        return ep.log_evidence(net, codes).sum()

    call = partial(jax.jit(jax.grad(loss)), x.net) if gradient else jax.jit(lambda y: ep.marginals(x.net, y).stacked)
    codes = jax.device_put(x.codes)
    return lambda: jax.block_until_ready(call(codes))


def on_torch(x, gradient):
    import torch

    codes = ep.Codes(torch.tensor(x.codes.array), x.codes.columns)
    tables = {name: torch.tensor(table, requires_grad=True) for name, table in x.net.tables.items()}
    if gradient:
        return lambda: ep.log_evidence(x.net.with_tables(tables), codes).sum().backward()
    return lambda: ep.marginals(x.net, codes).stacked


def from_polars(x):
    import polars as pl

    return lambda table=pl.from_pandas(x.frame()): ep.marginals(x.net, table).to_frame()  # noqa: B008


FOR_ROWS = {
    "marginals, arrays": lambda x: partial(ep.marginals, x.net, x.codes),
    "marginals, arrays, float32": lambda x: partial(ep.marginals, x.net, x.codes, dtype="float32"),
    "marginals, pandas": lambda x: partial(lambda table: ep.marginals(x.net, table).to_frame(), x.frame()),
    "marginals, Polars": from_polars,
    "marginals, JAX": partial(on_jax, gradient=False),
    "marginals, PyTorch": partial(on_torch, gradient=False),
    "gradient of the tables, JAX": partial(on_jax, gradient=True),
    "gradient of the tables, PyTorch": partial(on_torch, gradient=True),
    "map_query, pandas": lambda x: partial(lambda table: ep.map_query(x.net, table).to_frame(), x.frame()),
    "sample, pandas": lambda x: lambda: ep.sample(x.net, x.rows, x.case, seed=0).to_frame(),
    "impute, pandas": lambda x: partial(ep.impute, x.net, x.frame()),
    "impact": lambda x: partial(ep.impact, x.net, x.event, x.codes),
    "conflict": lambda x: partial(ep.conflict, x.net, x.codes),
    "fit, complete rows": lambda x: partial(ep.fit, x.net, x.training(0)),
    "fit, 10 updates of EM": lambda x: partial(ep.fit, x.net, x.training(0.3), max_iterations=10, tolerance=0),
    "learn_structure": lambda x: partial(ep.learn_structure, x.training(0)),
    "expected_utility, pandas": lambda x: partial(
        ep.expected_utility, x.diagram(), "act", x.frame()[list(x.codes.columns[:3])]
    ),
    "smoothing": lambda x: x.sequences(ep.marginals),
    "Viterbi": lambda x: x.sequences(ep.map_query),
    "smoothing, normal emissions": lambda x: x.sequences(ep.marginals, True),
    "10 updates of EM over time": lambda x: x.sequences(ep.fit, max_iterations=10, tolerance=0),
    "the same, normal emissions": lambda x: x.sequences(ep.fit, True, max_iterations=10, tolerance=0),
    "marginals of 40 Gaussian nodes": lambda x: partial(ep.marginals, *x.gaussian()),
    "10 updates of their EM": lambda x: partial(ep.fit, *x.gaussian(), max_iterations=10, tolerance=0),
}
FOR_A_CASE = {
    "marginals": lambda x: partial(ep.marginals, x.net, x.case),
    "compile": lambda x: partial(ep.compile, ep.marginals, x.net),
    "top_k, 10": lambda x: partial(ep.top_k, x.net, 10, x.case),
    "sensitivity": lambda x: partial(ep.sensitivity, x.net, x.event, x.case),
    "mutual_information": lambda x: partial(ep.mutual_information, x.net, x.target, x.case),
    "solve": lambda x: partial(ep.solve, x.diagram()),
    "value_of_information": lambda x: partial(ep.value_of_information, x.diagram(), "act"),
    "draw": lambda x: lambda: ep.draw(x.net, x.case)._repr_svg_(),
}


def timed(job, network, rows):
    """The first call's seconds and a warm one's."""
    call = (FOR_ROWS[job] if rows else FOR_A_CASE[job])(Inputs(network, rows or 1))
    first = seconds(call)
    print(json.dumps([first, steady(call, 3 if first < 3 else 1)]))


def in_process(*arguments):
    code = f"from benchmarks.features import timed; timed{arguments}"
    return json.loads(subprocess.check_output([sys.executable, "-W", "ignore", "-c", code]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the jobs' names")
    args = parser.parse_args()
    compile_bytecode()
    for title, jobs, sizes in (
        ("Rows of win95pts", FOR_ROWS, {"100 rows": ("win95pts", 100), "200,000 rows": ("win95pts", 200_000)}),
        ("One case", FOR_A_CASE, {name: (name, 0) for name in ("child", "andes")}),
    ):
        lines = []
        for job in (job for job in jobs if any(part in job for part in args.only)):
            lines.append({"job": job})
            for name, size in sizes.items():
                lines[-1][f"{name}, first s"], lines[-1][f"{name}, warm s"] = in_process(job, *size)
        print_table(title, lines)


if __name__ == "__main__":
    main()
