"""Plans, as users see them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import opt_einsum

from einpgm import machine, planning
from einpgm.arrays import concrete
from einpgm.backends.base import LANES, Executable
from einpgm.backends.numba import NARROW
from einpgm.backends.numpy import dense
from einpgm.errors import EvidenceError, QueryError, TooLargeError, listing
from einpgm.evidence import read_evidence
from einpgm.evidence.likelihoods import log_factors
from einpgm.model import Model, Network, Structure
from einpgm.planning.paths import Path
from einpgm.queries.request import Backend, check_discrete, positions, request_of
from einpgm.runtime.choosing import choose
from einpgm.runtime.limits import size_text
from einpgm.runtime.plans import plan_of
from einpgm.runtime.request import FRAMEWORKS
from einpgm.runtime.slices import fitted
from einpgm.runtime.store import Store
from einpgm.runtime.streams import STREAMS, order_for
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
    """How a query runs."""

    equation: str  # the einsum of the forward pass
    symbols: dict[str, str]  # the variable behind each of its letters
    names: tuple[str, ...]  # of its operands
    steps: tuple[Contraction, ...]
    order: tuple[str, ...]  # the variables, as they are eliminated; those that need no step come last
    cost: int  # the sum over the steps of the product of the sizes of their variables, for one row
    peak_bytes: int  # the working memory of one row on the dense engine, backward pass included
    engine: str
    slices: int  # into which it is cut to fit in memory
    rows: int  # that the engine is for, or 0 for any number
    path: list[tuple[int, ...]]  # the steps, as opt_einsum takes them
    _model: Network | None = field(compare=False)
    _sources: tuple[tuple[str, Any], ...] = ()  # of the operands: each one's kind, and its table, site or variable
    _sliced: tuple[int, ...] = ()

    def operands(self, case: Any = None, *, likelihoods: Any = None, log_likelihoods: Any = None) -> list[Any]:
        """The equation and then its arrays, for one case.

        `opt_einsum.contract(*plan.operands(case), optimize=plan.path)` gives P(target, case) for a plan with one target
        or a joint, and P(case) for any other, in plain floats.
        """
        if self._model is None:
            raise QueryError("This plan has no operands. In place of joints, plan a query; unroll a dynamic network.")
        evidence = read_evidence(self._model._structure, case, likelihoods, log_likelihoods)
        if evidence.rows not in (None, 1):
            raise EvidenceError(f"operands takes one case; got {evidence.rows:,} rows.")
        codes = {v: code for v, code in zip(evidence.variables, concrete(evidence.codes)[0].tolist()) if code >= 0}
        given: dict[tuple[str, Any], Any] = {("weighted", site): x for site, x in evidence.weights.items()}
        for site, logs in (evidence.log_weights | log_factors(self._model)).items():
            given["log_weighted", site] = np.exp(logs)
        model = self._model._factorised()
        sizes, arrays = model._structure.sizes, []
        given |= {("gappy", v): np.arange(sizes[v]) == code for v, code in codes.items() if v not in self._sliced}
        if extra := [getattr(at, "scope", (at,)) for _, at in given.keys() - self._sources]:
            raise EvidenceError(f"This plan takes no such evidence on {listing(sorted(model._names(sum(extra, ()))))}.")
        if lacking := [self._model.variables[v] for v in self._sliced if v not in codes]:
            raise EvidenceError(f"This plan needs the state of {listing(lacking)}.")
        for kind, i in self._sources:
            scope = model._structure.scopes[i] if kind == "table" else getattr(i, "scope", (i,))
            shape = [sizes[v] for v in scope]
            array = model._concrete_table(i) if kind == "table" else given.get((kind, i), np.ones(shape))
            array = np.asarray(array, float).reshape(shape)
            fixed = [codes[v] if v in self._sliced else 0 if sizes[v] == 1 else slice(None) for v in scope]
            arrays.append(np.asarray(array[tuple(fixed)]))
        return [self.equation, *(arrays or [np.ones(())])]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "operands" in state:  # as 0.2 stored it
            state = state | {"names": state["operands"], "path": [], "_model": None}
        vars(self).update({name: value for name, value in state.items() if name != "operands"})

    def _table(self) -> Table:
        def operand(i: int) -> str:
            return self.names[i] if i < len(self.names) else f"#{i - len(self.names) + 1}"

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
                f"engine  {self.engine}" + f", for {self.rows:,} row{'s' * (self.rows != 1)}" * (self.rows > 0),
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
    """The plan and the engine of a first call of `marginals` with `rows` rows. It runs nothing, and changes nothing.

    The `observed` variables are given in every row, and the `gappy` ones in some.
    """
    check_discrete(model, "explain")
    if not isinstance(rows, int) or rows < 1:
        raise QueryError(f"rows is a positive integer; got {rows!r}.")
    request = request_of(
        model, None, "marginals", targets, {"memory_limit": memory_limit, "order": order, "backend": backend}
    )
    if request.chain is not None:
        raise QueryError("explain takes a static model. For the cost of a few steps, explain dbn.unroll(steps).")
    structure, asked = model._structure, request.question.targets
    sliced, partly = positions(structure, observed, "observed"), positions(structure, gappy, "gappy")
    if twice := (set(sliced) & set(partly)) | (set() if targets is None else set(asked) & {*sliced, *partly}):
        raise QueryError(f"{structure.variables[min(twice)]!r} is in more than one of targets, observed and gappy.")
    # The request keeps its one row, since the result of so many need not fit: they may be streamed.
    request.question = request.question._replace(sliced=tuple(sorted(sliced)), gappy=tuple(sorted(partly)))
    use = STREAMS.use(request, rows, 1)
    if request.backend in FRAMEWORKS:
        request.evidence.variables = [*sliced, *partly]
        plan = STREAMS.plan(request, counts=False)
        cut = fitted(request.model._structure, plan, request.memory_limit or machine.available_memory() // 4)
        return _plan(model, request.model._structure, plan, cut, request.backend, rows)
    plan = plan_of(request.model._structure, request.question, order_for(request, use))
    try:
        choice = choose(request, plan, request.model._concrete_tables(), use)
    except TooLargeError:
        return _plan(model, request.model._structure, plan, plan, "none (too large)", rows)
    return _plan(model, request.model._structure, plan, choice.plan, choice.engines[0].name, rows)


def described(model: Model, store: Store) -> Plan:
    """Of the first question that a compiled query asks."""
    (structure, _), plan = next(iter(store.plans.items()))
    if not store.queries:
        return _plan(model, structure, plan, plan, store.backend, 0)
    prepared = next(iter(store.queries.values()))[0]
    few, many = map(_engine, (prepared.for_few, prepared.for_many))
    engine = many if few == many else f"{many}; under {LANES} rows, {few}"
    return _plan(model, structure, plan, prepared.choice.plan, engine, 0)


def _engine(executable: Executable) -> str:
    other = f" or {executable.other.engine.name}" if executable.engine is NARROW else ""  # type: ignore[attr-defined]
    return executable.engine.name + other


def _plan(model: Model, structure: Structure, plan: planning.Plan, cut: planning.Plan, engine: str, rows: int) -> Plan:
    tree, question, names = plan.tree, plan.question, structure.variables
    scopes = [operand.scope(structure, question) for operand in plan.operands]
    inputs = [[v for v in scope if v in legs] for scope, legs in zip(scopes, tree.einsum.inputs)]
    letter = {v: opt_einsum.get_symbol(i) for i, v in enumerate(dict.fromkeys(v for legs in inputs for v in legs))}
    *terms, output = (
        "".join(map(letter.__getitem__, legs))
        for legs in (*inputs, [v for v in question.targets if v in tree.einsum.output])
    )

    def named(variables: Iterable[int]) -> tuple[str, ...]:
        return tuple(names[v] for v in sorted(variables))

    steps = [
        Contraction(
            a, b, named((tree.legs[a] | tree.legs[b]) - tree.legs[node]), named(tree.legs[node]), tree.terms[node]
        )
        for node, (a, b) in enumerate(tree.pairs, len(inputs))
    ]
    eliminated = [*(name for step in steps for name in step.reduced), *names]
    table = (lambda i: f"P({names[i]})") if structure.directed else "factor {}".format
    operands = [
        table(i) if kind == "table" else f"{kind}({', '.join(named(x))})" for (kind, i), x in zip(plan.operands, scopes)
    ]
    return Plan(
        equation=f"{','.join(terms)}->{output}",
        symbols={symbol: names[v] for v, symbol in letter.items()},
        names=tuple(operands),
        steps=tuple(steps),
        order=tuple(name for name in dict.fromkeys(eliminated) if name in model._structure.index),
        cost=tree.cost,
        peak_bytes=dense.estimate(cut.program).footprint.least_bytes,
        engine=engine,
        slices=math.prod(structure.sizes[v] for v in cut.question.cut),
        rows=rows,
        path=list(Path(tree)),
        _model=model if isinstance(model, Network) and not question.groups else None,
        _sources=tuple((kind, getattr(question, kind)[i] if "weighted" in kind else i) for kind, i in plan.operands),
        _sliced=question.sliced,
    )
