"""The verbs of influence diagrams. Each takes one case or a table of them, and the keywords in `Options`."""

from itertools import compress
from typing import Any, Literal, Unpack

import numpy as np

from einpgm.arrays import concrete, is_jax, is_traced, with_usual_promotion
from einpgm.decisions.induction import Choice, Outcome, Schedule, induced, schedule_of
from einpgm.decisions.problem import Problem, check_diagram, position_of, problem_of
from einpgm.decisions.relevance import descendants
from einpgm.decisions.results import ExpectedUtility, Gains, Solution, register_pytrees
from einpgm.decisions.updating import updated
from einpgm.errors import EvidenceError, QueryError
from einpgm.model.decisions import InfluenceDiagram
from einpgm.queries.answer import Answer, labels_of
from einpgm.queries.compiling import compilable
from einpgm.queries.dispatch import check_possible
from einpgm.queries.partitions import by_partition, is_partitioned
from einpgm.queries.request import Names, Options, positions
from einpgm.runtime.limits import check_result_fits


@compilable
def solve(
    diagram: InfluenceDiagram,
    evidence: Any = None,
    *,
    memory: Literal["perfect", "limited"] = "perfect",
    **options: Unpack[Options],
) -> Solution:
    """The policies with the greatest expected utility, given evidence that is known from the start.

    memory: with "perfect", a decision knows all that earlier ones knew and chose. With "limited", only its parents.
    """
    check_diagram("solve", diagram)
    if memory not in ("perfect", "limited"):
        raise QueryError(f"memory is 'perfect' or 'limited'; got {memory!r:.80}.")
    if memory == "limited" and "_compiled" in options:
        raise QueryError("With memory='limited', solve cannot be compiled, since its tables change as it searches.")
    if is_partitioned(evidence):
        return by_partition(solve, diagram, evidence, options, memory=memory)
    problem = problem_of(diagram, evidence, options)
    outcome, optimal = updated(problem) if memory == "limited" else (induced(problem, schedule_of(problem)), True)
    check_possible(outcome.log_partition, problem.request.evidence.rows)
    made = {
        d: Choice((), codes[0])
        for d in diagram._sees
        if problem.request.rows and (codes := problem.codes(d)) is not None
    }
    return Solution(_answer(problem, outcome, outcome.values[None]), diagram, made | outcome.choices, optimal)


@compilable
def expected_utility(
    diagram: InfluenceDiagram, decision: str, evidence: Any = None, **options: Unpack[Options]
) -> ExpectedUtility:
    """E[total utility | evidence] for each option of a decision, if every other open decision is made at its best."""
    check_diagram("expected_utility", diagram)
    size = diagram._structure.sizes[position_of(diagram, decision)]
    if is_partitioned(evidence):
        return by_partition(expected_utility, diagram, evidence, options, decision=decision)
    problem = problem_of(diagram, evidence, options, decision)
    check_result_fits(16 * size * problem.request.rows)
    outcome = induced(problem, schedule_of(problem))
    check_possible(outcome.log_partition, problem.request.evidence.rows)
    return ExpectedUtility(_answer(problem, outcome, outcome.values), problem.pattern.asked)


@compilable
def value_of_information(
    diagram: InfluenceDiagram,
    decision: str,
    evidence: Any = None,
    candidates: Names | None = None,
    **options: Unpack[Options],
) -> Gains:
    """For each candidate, how much the best expected utility rises if it is seen just before the decision.

    By default the candidates are the chance nodes that are not observed, and on which no decision from then on acts.
    """
    check_diagram("value_of_information", diagram)
    d = position_of(diagram, decision)
    if is_partitioned(evidence):  # whether a column is complete differs among the parts, but the result's must not
        names = diagram._network._names(_candidates(diagram, d, candidates))
        return by_partition(value_of_information, diagram, evidence, options, decision=decision, candidates=names)
    problem = problem_of(diagram, evidence, options)
    if d in problem.request.evidence.named:
        raise EvidenceError(
            f"The evidence already gives {decision!r}, so nothing can inform it. Pass ignore=[{decision!r}]."
        )
    asked = _candidates(diagram, d, candidates)
    if candidates is None and problem.request.evidence.rows is None:
        observed = set(compress(problem.request.evidence.variables, problem.request.evidence.complete))
        asked = [v for v in asked if v not in observed]
    schedule = schedule_of(problem)
    outcome = induced(problem, schedule)
    check_possible(outcome.log_partition, problem.request.evidence.rows)
    gains = [_gain(problem, schedule, outcome, schedule_of(problem, {d: (*diagram._sees[d], v)})) for v in asked]
    entries = problem.xp.stack(gains) if gains else outcome.values[None][:0]
    if problem.request.evidence.rows is None and not is_traced(entries):
        order = np.argsort(-concrete(entries)[:, 0], kind="stable")
        asked, entries = [asked[k] for k in order], entries[order]
    return Gains(_answer(problem, outcome, entries), tuple(asked))


def _candidates(diagram: InfluenceDiagram, d: int, names: Names | None) -> list[int]:
    structure, order = diagram._structure, diagram._order()
    coming = order[order.index(d) :]
    later = descendants(structure, coming)
    if names is None:
        return [v for v in diagram._chance if v not in later]
    asked = list(positions(structure, names, "candidates"))
    if wrong := [v for v in asked if v in later or v in diagram._sees]:
        cause = next((diagram.variables[x] for x in coming if x in structure.ancestors(wrong[:1])), None)
        reason = "is a decision" if wrong[0] in diagram._sees else f"depends on the decision {cause!r}"
        raise QueryError(
            f"{diagram.variables[wrong[0]]!r} {reason}, so it cannot be seen before {diagram.variables[d]!r}."
        )
    return asked


@with_usual_promotion
def _gain(problem: Problem, schedule: Schedule, outcome: Outcome, informed: Schedule) -> Any:
    if all({*a.context} == {*b.context} for a, b in zip(schedule.steps, informed.steps)):  # no policy can use it
        return outcome.values - outcome.values
    gain = induced(problem, informed).values - outcome.values
    rounding = abs(outcome.values) * (2.0**-46 if gain.dtype.itemsize == 8 else 2.0**-21)
    return problem.xp.where(gain <= rounding, 0, gain)


def _answer(problem: Problem, outcome: Outcome, entries: Any) -> Answer:
    if is_jax(entries):
        register_pytrees()
    return Answer(labels_of(problem.request), outcome.log_partition, entries)
