"""Which plan answers a request. Models of one structure share their plans."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from einpgm.cache import Cache
from einpgm.errors import TooLargeError
from einpgm.model import Structure
from einpgm.planning import Plan, Question, make_plan
from einpgm.planning.expression import express
from einpgm.planning.order import Race
from einpgm.queries.implied import absorb
from einpgm.queries.request import Request
from einpgm.queries.running import narrow_seconds, runner_of

_PATIENCE = 4  # patterns of evidence that are planned one by one before a general plan is tried
_LONGEST_APART = 3600  # seconds that planning row by row may take


@dataclass
class _Entry:
    plan: Plan
    price: float  # of all the rows that it has served
    has_run_tables: bool = False  # so that its tape may be under way


@dataclass
class _Stream:
    """Requests that differ only in which variables are observed, and in which of those have gaps."""

    patterns: set[Question] = field(default_factory=set)  # the first few
    observed: set[int] = field(default_factory=set)
    least_cost: float = math.inf  # of the patterns' own plans
    pause: int = 0  # requests to let by before trying the general plan again
    paused_rows: int = 0  # smaller requests than the one that it did not suit need not wait
    seconds_apart: float = 0  # of the tables that went row by row


_plans: Cache[_Entry] = Cache(count=512, weight=500_000)  # steps
_streams: Cache[_Stream] = Cache(count=512)
_margins: Cache[int] = Cache(count=32)


def price_of(question: Question, rows: int) -> float:
    """The rough run time of one unit of a tree's cost."""
    return (1 if question.is_joint else 3) * (2e-9 + 1.5e-10 * rows)


def plan_for(request: Request) -> Plan:
    """The request's own plan or, in a stream whose pattern keeps changing, one general plan for all of it.

    One hard case first gets, as more evidence, the states that it implies.
    """
    structure, question = request.model._structure, request.question
    if question.kind == "sample":  # a seed must give the same draws whatever was asked before
        return fixed_plan(structure, question, request.order, 1 << request.rows.bit_length() // 4 * 4)
    entry = _plans.get((structure, question, request.order))
    if entry is not None:
        return _served(request, entry)
    stream = _stream(structure, question)
    general = general_question(structure, question, request.rows) if request.order is None else None
    if general is not None:
        with suppress(TooLargeError):
            plan = exact_plan(request, general)
            # It is worth using while it runs in less time than a new plan takes to make and to run.
            excess = plan.tree.cost - 2e-4 * len(plan.program.steps) / price_of(question, request.rows)
            apart = 2e-5 * len(plan.program.steps) + stream.least_cost * price_of(question, request.rows)
            if excess < 0 or (apart < math.inf and narrow_seconds(request, plan) < apart):
                return plan
            if excess < stream.least_cost and excess < rough_cost(structure, question):
                return plan
        stream.pause, stream.paused_rows = 100, request.rows
    if request.rows == 1 and request.order is None and question.kind != "derivatives" and _is_hard(structure, question):
        absorb(request)
    plan = exact_plan(request, request.question)
    stream.least_cost = min(stream.least_cost, plan.tree.cost)
    return plan


def _is_hard(structure: Structure, question: Question) -> bool:
    """Whether one row takes longer than a plan does, so that a plan for its very states may repay.

    A pattern that keeps coming must be much harder, since its own plan would get a longer search and a tape.
    """
    margin = _margins.get((structure, question)) or 1
    _margins.put((structure, question), min(4 * margin, 32))
    return rough_cost(structure, question) * price_of(question, 1) > margin * (5e-5 * len(structure.scopes) + 0.01)


def row_of(request: Request, row: int) -> Request:
    """One row alone, with every cell that it has sliced."""
    evidence = request.evidence.part(slice(row, row + 1), 1)
    sliced = tuple(sorted(v for v, code in zip(evidence.variables, evidence.codes[0].tolist()) if code >= 0))
    return replace(request, evidence=evidence, question=request.question._replace(sliced=sliced, gappy=()))


def is_better_apart(request: Request) -> bool:
    """Whether a plan for each row takes less time than one for all, which can slice no column that has a gap."""
    structure, question, rows = request.model._structure, request.question, request.rows
    if rows < 2 or not question.gappy or request.order is not None or question.kind == "sample":
        return False
    if request.backend == "numba" or ((entry := _plans.get((structure, question, None))) and entry.has_run_tables):
        return False
    dense, planning = price_of(question, 1), 1.2e-4 * len(structure.scopes)

    def together(question: Question) -> float:
        """On the dense engine or a new tape. A search gains several times on a rough cost."""
        return rough_cost(structure, question) / 3 * min(rows * dense, 10 * dense + price_of(question, rows))

    least, whole = rows * planning + 0.1, Question("marginals", tuple(range(len(structure.sizes))))
    if together(whole) < least or together(question) < least:  # the first is known already, and settles most
        return False
    some = sorted(rough_cost(structure, row_of(request, row).question) for row in range(0, rows, -(-rows // 5)))
    apart = rows * (planning + dense * some[len(some) // 2])
    return apart < min(together(question), _LONGEST_APART) and not _has_earned_a_plan(request, apart)


def _has_earned_a_plan(request: Request, apart: float) -> bool:
    """Whether tables like this one have taken as long apart as one plan for them all takes, and it would be faster."""
    structure, question = request.model._structure, request.question
    stream = _stream(structure, question)
    stream.seconds_apart += apart
    rough = rough_cost(structure, question)
    if request.backend != "auto" or rough == math.inf or stream.seconds_apart < 1.5 + min(1e-9 * rough, 12):
        return False
    plan = fixed_plan(structure, question, None, 128)
    if narrow_seconds(request, plan) < apart:
        _plans.put((structure, question, None), _Entry(plan, 0), len(plan.program.steps))
        return True
    runner = runner_of(request, plan.program)
    return stream.seconds_apart > 2 + runner.building_seconds and runner.tape_seconds(request.rows, 1 << 62) < apart


@lru_cache(maxsize=32)
def rough_cost(structure: Structure, question: Question) -> float:
    try:
        return Race(0).search(express(structure, question)[1]).cost
    except TooLargeError:
        return math.inf


@lru_cache(maxsize=128)
def fixed_plan(structure: Structure, question: Question, order: Any, rows: int) -> Plan:
    """A plan that depends on its arguments alone."""
    return make_plan(structure, question, order, Race(price_of(question, rows)))


def _stream(structure: Structure, question: Question) -> _Stream:
    key = structure, question._replace(sliced=(), gappy=())
    return _streams.get(key) or _streams.put(key, _Stream())


def general_question(structure: Structure, question: Question, rows: int = 1) -> Question | None:
    """Once the pattern of evidence has changed a few times, a question that covers every pattern to come."""
    stream, observed = _stream(structure, question), {*question.sliced, *question.gappy}
    if len(stream.patterns) < _PATIENCE:
        stream.patterns.add(question)
        stream.observed |= observed
    if question in stream.patterns:
        return None
    if stream.pause and 2 * rows > stream.paused_rows:
        stream.pause -= 1
        return None
    if not observed <= stream.observed:
        stream.observed = set(range(len(structure.variables)))
    return question._replace(sliced=(), gappy=tuple(sorted(stream.observed)))


def exact_plan(request: Request, question: Question) -> Plan:
    key = request.model._structure, question, request.order
    entry = _plans.get(key)
    if entry is None:
        plan = make_plan(*key, _race(request, question, price_of(question, request.rows)))
        entry = _plans.put(key, _Entry(plan, 0), len(plan.program.steps))
    return _served(request, entry)


def _served(request: Request, entry: _Entry) -> Plan:
    """The entry's plan, after a longer search if its use has come to repay one."""
    plan = entry.plan
    entry.has_run_tables |= request.rows > 1 and plan.question == request.question
    # A stream that needs a general plan is likely to be a long one.
    entry.price += price_of(plan.question, request.rows) * (1 if plan.question == request.question else 32)
    if request.order is None and entry.price > 3 * plan.price:
        race = _race(request, plan.question, entry.price)
        if plan.repays_search(race):
            new = make_plan(request.model._structure, plan.question, None, race)
            # A new plan needs new engines, which a slight gain would not repay.
            entry.plan = new if race.load(new.tree) < 0.95 * race.load(plan.tree) else replace(plan, price=entry.price)
    return entry.plan


def _race(request: Request, question: Question, price: float) -> Race:
    """Batches and general plans are bound for the tape."""
    return Race(price, dense=request.rows == 1 and question == request.question and request.backend != "numba")
