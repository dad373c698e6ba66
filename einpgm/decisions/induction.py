"""Backward induction, for decisions that forget nothing.

Each decision, from the last to the first, takes the utilities that it affects. Their expectation is an einsum over the
tables that bear on it, and its maximum over the options is a new utility for the decisions before.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from einpgm.arrays import Array, with_usual_promotion
from einpgm.cache import Cache
from einpgm.decisions.expectations import Expectation, Payoff, chosen, utilities_of
from einpgm.decisions.problem import Pattern, Problem
from einpgm.decisions.relevance import Requisite, descendants, requisite
from einpgm.errors import OUR_FILES
from einpgm.model import Network
from einpgm.model.decisions import InfluenceDiagram, Scope

Sees = Mapping[int, Scope]  # each decision's parents
_PART_BYTES = 1 << 28  # of the rows that are answered together


class Schedule(NamedTuple):
    steps: list[Expectation]  # each for the decision that ends its context
    last: Expectation
    unordered: tuple[int, int] | None = None  # two decisions whose order the graph leaves open, though it may matter


class Choice(NamedTuple):
    """A decision's policy for one case."""

    seen: Scope
    options: Array  # for each state of those variables
    possible: Array = np.True_  # as `Expected` has it


class Outcome(NamedTuple):
    values: Array  # (rows,), after an axis for the options of a decision that was asked about
    log_partition: Array
    choices: dict[int, Choice]


def schedule_of(problem: Problem, sees: Sees | None = None) -> Schedule:
    """`sees` replaces the parents of some decisions, but not their order."""
    diagram, key = problem.diagram, (problem.pattern, *(sees or {}).items())
    # Under `jit`, even concrete JAX parameters give tracers, which must not be kept.
    kept = Cache[Schedule](1) if diagram._foreign_tables else vars(diagram).setdefault("_schedules", Cache(256))
    if (schedule := kept.get(key)) is None:
        given = diagram, problem.request.model, problem.pattern
        schedule = _schedule(*given, diagram._order(), {**diagram._sees, **(sees or {})})
        schedule = kept.put(key, schedule if sees else schedule._replace(unordered=_unordered(*given, schedule)))
    for step in *schedule.steps, schedule.last:
        step.check_fits(problem.request.memory_limit)
    if schedule.unordered:
        first, second = diagram._network._names(schedule.unordered)
        warnings.warn(
            f"No path joins the decisions {first!r} and {second!r}, so {first!r} is taken to come first, and {second!r}"
            " to know all that it knew. To say so or otherwise, make one a parent of the other.",
            skip_file_prefixes=OUR_FILES,
        )
    return schedule


def _schedule(diagram: InfluenceDiagram, model: Network, pattern: Pattern, order: list[int], sees: Sees) -> Schedule:
    structure, utilities = model._structure, utilities_of(diagram)
    since: dict[int, int] = {}  # the first decision that knows each variable
    for time, d in enumerate(order):
        for v in *sees[d], d:
            since.setdefault(v, time)
    since |= dict.fromkeys([*pattern.fixed, *pattern.asked], -1)
    scopes, steps = dict(enumerate(scope for _, scope in diagram._parts.utilities)), list[Expectation]()
    for time, d in reversed(list(enumerate(order))):
        if since[d] < 0:
            continue
        effects = descendants(structure, [d])
        own = {k: scopes.pop(k) for k in list(scopes) if not effects.isdisjoint(scopes[k])}
        known = {v for v, first in since.items() if first <= time}
        needs = requisite(structure, set().union(*own.values()), known, pattern.findings)
        seen = tuple(v for v in dict.fromkeys([*sees[d], *since]) if v in needs.known - pattern.fixed - {d})
        scopes[len(utilities) + len(steps)] = seen
        steps.append(Expectation(model, utilities, own, (*seen, d), needs))
    return Schedule(steps, whole_expectation(model, utilities, scopes, pattern))


def whole_expectation(
    model: Network, utilities: Sequence[Payoff], scopes: Mapping[int, Scope], pattern: Pattern
) -> Expectation:
    """Given all the evidence, so that it shows which rows are impossible."""
    tables = model._structure.ancestors(pattern.fixed.union(*scopes.values(), *pattern.findings))
    return Expectation(model, utilities, scopes, pattern.asked, Requisite(set(), tables, tables))


def _unordered(diagram: InfluenceDiagram, model: Network, pattern: Pattern, made: Schedule) -> tuple[int, int] | None:
    """Two decisions of which one, in this order or the opposite one, would use what only the other has seen."""
    order, opposite, sees = diagram._order(), diagram._order(backwards=True), diagram._sees
    if order == opposite:
        return None
    scopes = diagram._structure.scopes
    graph = replace(diagram._structure, scopes=tuple((*sees[v], v) if v in sees else x for v, x in enumerate(scopes)))
    earlier = {d: graph.ancestors([d]) & sees.keys() for d in order}
    seen = {d: set().union(*map(sees.__getitem__, earlier[d])) - sees.keys() - pattern.fixed for d in order}
    for step in *made.steps, *_schedule(diagram, model, pattern, opposite, sees).steps:
        *used, d = step.context
        for other in order:
            extra = set() if other in earlier[d] else seen[other] - seen[d]
            if extra and (not extra.isdisjoint(used) or (other in used and other not in pattern.asked)):
                return (d, other) if order.index(d) < order.index(other) else (other, d)
    return None


@with_usual_promotion
def induced(problem: Problem, schedule: Schedule) -> Outcome:
    """The choices are kept only for one case."""
    widest = max(step.row_bytes for step in [*schedule.steps, schedule.last])
    size = max(1, min(problem.request.memory_limit or _PART_BYTES, _PART_BYTES) // widest)
    if not schedule.steps and not problem.request.memory_limit:  # one query, whose result is about as large as ours
        size = problem.request.rows
    parts = [_induced(part, schedule.steps, schedule.last) for part in problem.parts(size)]
    if len(parts) == 1:
        return parts[0]
    return Outcome(np.concatenate([x.values for x in parts], -1), np.hstack([x.log_partition for x in parts]), {})


def _induced(problem: Problem, steps: Sequence[Expectation], last: Expectation) -> Outcome:
    xp, payoffs, choices = problem.xp, dict(enumerate(last.utilities)), {}
    for k, step in enumerate(steps, len(payoffs)):
        (values, possible, _), (*seen, d) = step.values(problem, payoffs), step.context
        choice = chosen(values)
        if (given := problem.codes(d)) is not None:
            choice = xp.where(xp.asarray(given) < 0, choice, xp.astype(given, choice.dtype))
        # A maximum has the derivative of the option that attains it.
        is_chosen = choice[..., None, :] == xp.asarray(np.arange(values.shape[-2])[:, None])
        bound = sum(problem.lifted(payoffs.pop(own).bound) for own in step.scopes)
        payoffs[k] = Payoff(xp.where(is_chosen, values, 0).sum(-2), problem.lifted(bound))
        if problem.request.evidence.rows is None:
            choices[d] = Choice(tuple(seen), choice[..., 0], possible)
    return Outcome(*concluded(problem, last, payoffs), choices)


def concluded(problem: Problem, last: Expectation, payoffs: Mapping[int, Payoff]) -> tuple[Array, Array]:
    """The values, which are NaN in a row that has no answer, and ln Z."""
    values, _, log_partition = last.values(problem, payoffs, is_last=True)
    unanswered = log_partition.reshape(-1) == -np.inf
    return problem.xp.where(
        unanswered if problem.invalid is None else unanswered | problem.invalid, np.nan, values
    ), log_partition
