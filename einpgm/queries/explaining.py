"""Plans, as users see them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import opt_einsum

from einpgm import planning
from einpgm.errors import QueryError, TooLargeError
from einpgm.model import Network
from einpgm.queries import running
from einpgm.queries.limits import check_fits, size_text
from einpgm.queries.plans import exact_plan
from einpgm.queries.request import Backend, positions, request_of
from einpgm.queries.runner import Runner
from einpgm.queries.slices import fitted
from einpgm.text import Printed, Table


class Contraction(NamedTuple):
    """A pairwise step. Operands count from 0, and each step's result takes the next number."""

    left: int
    right: int
    reduced: tuple[str, ...]
    result: tuple[str, ...]
    cost: int


@dataclass(frozen=True, repr=False)
class Plan(Printed):
    """How a query would run."""

    equation: str  # the einsum of the forward pass
    symbols: dict[str, str]  # the variable behind each of its letters
    operands: tuple[str, ...]
    steps: tuple[Contraction, ...]
    order: tuple[str, ...]  # the variables, as they are eliminated; those that need no step come last
    cost: int  # the sum over the steps of the product of the sizes of their variables, for one row
    peak_bytes: int  # the working memory of one row on the dense engine, backward pass included
    engine: str
    slices: int  # into which it is cut to fit in memory
    rows: int

    def _table(self) -> Table:
        def operand(i: int) -> str:
            return self.operands[i] if i < len(self.operands) else f"#{i - len(self.operands) + 1}"

        shown = sorted(sorted(range(len(self.steps)), key=lambda k: -self.steps[k].cost)[:60])
        lines = [
            [f"#{k + 1}", f"{operand(a)} * {operand(b)}", ", ".join(reduced), ", ".join(result), cost]
            for k, (a, b, reduced, result, cost) in ((k, self.steps[k]) for k in shown)
        ]
        legend = " ".join(f"{symbol}={name}" for symbol, name in self.symbols.items())
        caption = "\n".join(
            [
                f"einsum  {_cut(self.equation)}",
                f"where   {_cut(legend)}",
                f"cost    {self.cost:,} for one row, in {len(self.steps):,} steps",
                f"memory  {size_text(self.peak_bytes)} for one row"
                + f", in each of {self.slices:,} slices" * (self.slices > 1),
                f"engine  {self.engine}, for {self.rows:,} row{'s' * (self.rows != 1)}",
                "",
            ]
        )
        return Table(["step", "product", "summed", "result", "cost"], lines, len(self.steps), caption)


def _cut(text: str) -> str:
    return text if len(text) <= 1000 else f"{text[:1000]} ..."


def explain(
    model: Network,
    targets: str | Sequence[str] | None = None,
    observed: str | Iterable[str] = (),
    *,
    gappy: str | Iterable[str] = (),
    rows: int = 1_000_000,
    memory_limit: float | None = None,
    order: Any = None,
    backend: Backend = "auto",
) -> Plan:
    """The plan of `marginals` for `rows` rows, without running it.

    The `observed` variables are given in every row, and the `gappy` ones in some.
    """
    if not isinstance(rows, int) or rows < 1:
        raise QueryError(f"rows is a positive integer; got {rows!r}.")
    request = request_of(
        model, None, "marginals", targets, {"memory_limit": memory_limit, "order": order, "backend": backend}
    )
    if request.chain is not None:
        raise QueryError("explain takes a static model. For the cost of a few steps, explain dbn.unroll(steps).")
    structure, asked = model._structure, request.question.targets
    sliced, partly = positions(structure, observed, "observed"), positions(structure, gappy, "gappy")
    for v in (set(sliced) & set(partly)) | (set() if targets is None else set(asked) & {*sliced, *partly}):
        raise QueryError(f"{structure.variables[v]!r} is in more than one of targets, observed and gappy.")
    question = planning.Question("marginals", asked, tuple(sorted(sliced)), tuple(sorted(partly)))
    model, structure, request.evidence.rows = request.model, request.model._structure, rows
    request.question = question
    plan = exact_plan(request, question)
    request.evidence.rows = None  # the result of so many rows need not fit: they may be streamed
    runner = Runner(plan.program, () if request.backend == "jax" else model._concrete_tables())
    engine = request.backend
    try:
        limit = running.memory_limit(request, runner)
        cut = fitted(structure, plan, limit)
        runner = Runner(cut.program, runner.tables)
        slices = math.prod(structure.sizes[v] for v in cut.question.cut)
        check_fits(runner.footprint, runner.setup_seconds, limit)
        if request.backend == "auto":
            engine = "numba" if slices == 1 and runner.tape_repays(rows, limit, commit=False) else "numpy"
    except TooLargeError:
        engine, slices = "none (too large)", 1

    tree, names = plan.tree, structure.variables
    used = dict.fromkeys(v for legs in tree.einsum.inputs for v in sorted(legs))
    letter = {v: opt_einsum.get_symbol(i) for i, v in enumerate(used)}
    *inputs, output = ("".join(letter[v] for v in sorted(legs)) for legs in (*tree.einsum.inputs, tree.einsum.output))
    steps = []
    for node, (a, b) in enumerate(tree.pairs, len(inputs)):
        both, legs = tree.legs[a] | tree.legs[b], tree.legs[node]
        steps.append(Contraction(a, b, model._names(sorted(both - legs)), model._names(sorted(legs)), tree.terms[node]))
    eliminated = [*(name for step in steps for name in step.reduced), *names]
    table = (lambda i: f"P({names[i]})") if structure.directed else "factor {}".format
    return Plan(
        equation=f"{','.join(inputs)}->{output}",
        symbols={symbol: names[v] for v, symbol in letter.items()},
        operands=tuple(table(i) if kind == "table" else f"{kind}({names[i]})" for kind, i in plan.operands),
        steps=tuple(steps),
        order=tuple(name for name in dict.fromkeys(eliminated) if name in request.structure.index),
        cost=tree.cost,
        peak_bytes=runner.footprint.least_bytes,
        engine=engine,
        slices=slices,
        rows=rows,
    )
