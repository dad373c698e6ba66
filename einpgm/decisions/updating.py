"""Single-policy updating (Lauritzen and Nilsson, 2001), for decisions that see only their parents."""

import graphlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from einpgm.arrays import is_traced, with_usual_promotion
from einpgm.decisions.expectations import Expectation, chosen, utilities_of
from einpgm.decisions.induction import Choice, Outcome, Sees, concluded, whole_expectation
from einpgm.decisions.problem import Problem
from einpgm.decisions.relevance import Requisite, descendants, requisite
from einpgm.errors import QueryError
from einpgm.model import Network, Structure
from einpgm.model.decisions import Scope
from einpgm.runtime.request import FRAMEWORKS


@with_usual_promotion
def updated(problem: Problem) -> tuple[Outcome, bool]:
    """Policies of which none can be improved alone, and whether that makes them the best of all."""
    diagram, request = problem.diagram, problem.request
    if request.evidence.rows is not None or any(map(is_traced, [*request.foreign_arrays, *diagram._payoffs])):
        raise QueryError("With memory='limited', solve takes one case, and numbers that are not traced.")
    sees, needs = _reduced(problem)
    relies = {d: (needs[d][1].tables & sees.keys()) - {d} for d in sees}
    try:
        order, is_optimal = list(graphlib.TopologicalSorter(relies).static_order()), True
    except graphlib.CycleError:
        order, is_optimal = list(sees)[::-1], False

    # The search needs no derivatives, so it runs on the host.
    backend = "auto" if problem.backend in FRAMEWORKS else problem.backend
    host = Problem(diagram, replace(request, lowering="auto"), backend)
    utilities = utilities_of(diagram._replaced(diagram._concrete_tables()))
    sizes, structure = request.structure.sizes, _with_policies(request.model._structure, sees)
    steps = {d: Expectation(request.model, utilities, needs[d][0], (*sees[d], d), needs[d][1]) for d in order}
    for step in steps.values():
        step.check_fits(request.memory_limit)
    policies = {d: np.full([sizes[v] for v in (*sees[d], d)], 1 / sizes[d]) for d in order}
    tables, stale, tried, choices = request.model._concrete_tables(), set(order), set[bytes](), {}
    while stale and (state := b"".join(x.tobytes() for x in policies.values())) not in tried:
        tried.add(state)  # choices in contexts that never occur could go round for ever
        for d in order:
            if d in stale:
                model = request.model._from(structure, [policies.get(v, x) for v, x in enumerate(tables)], True)
                values, possible, _ = replace(steps[d], model=model).values(host, dict(enumerate(utilities)))
                choices[d] = Choice(sees[d], chosen(values, policies[d][..., None] == 1)[..., 0], possible)
                policy = np.eye(sizes[d])[choices[d].options]
                if not np.array_equal(policy, policies[d]):
                    stale |= {other for other in order if d in relies[other]}
                policies[d], stale = policy, stale - {d}

    solved: Network = request.model._from(
        structure, [policies.get(v, x) for v, x in enumerate(request.model._tables)], False
    )
    scopes = dict(enumerate(scope for _, scope in diagram._parts.utilities))
    last = whole_expectation(solved, utilities_of(diagram), scopes, problem.pattern)
    return Outcome(*concluded(problem, last, dict(enumerate(last.utilities))), choices), is_optimal


def _with_policies(structure: Structure, sees: Sees) -> Structure:
    return replace(structure, scopes=tuple((*sees[v], v) if v in sees else x for v, x in enumerate(structure.scopes)))


def _reduced(problem: Problem) -> tuple[Sees, Mapping[int, tuple[dict[int, Scope], Requisite]]]:
    """The parents that matter to each open decision; and the utilities that it affects, with what they need."""
    diagram, pattern = problem.diagram, problem.pattern
    sees = {d: tuple(v for v in diagram._sees[d] if v not in pattern.fixed) for d in diagram._order()}
    sees = {d: parents for d, parents in sees.items() if d not in pattern.fixed}
    while True:
        structure, needs = _with_policies(problem.request.model._structure, sees), {}
        for d, parents in sees.items():
            effects = descendants(structure, [d])
            own = {k: scope for k, (_, scope) in enumerate(diagram._parts.utilities) if not effects.isdisjoint(scope)}
            known = pattern.fixed | {d, *parents}
            needs[d] = own, requisite(structure, set().union(*own.values()), known, pattern.findings)
        fewer = {d: tuple(v for v in parents if v in needs[d][1].known) for d, parents in sees.items()}
        if fewer == sees:
            return sees, needs
        sees = fewer
