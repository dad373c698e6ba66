"""A diagram with its evidence, checked, and the arrays to compute with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace
from einpgm.decisions.relevance import descendants, informative
from einpgm.errors import EvidenceError, QueryError, listing
from einpgm.model import Network
from einpgm.model.decisions import InfluenceDiagram, Scope
from einpgm.queries.request import Options, backend_for, request_of
from einpgm.queries.tracing import framework_of
from einpgm.runtime.request import FRAMEWORKS, Request


class Pattern(NamedTuple):
    """All that the way to solve a diagram depends on, besides the diagram."""

    fixed: frozenset[int]  # observed in every row
    findings: tuple[Scope, ...]  # the scopes of the other evidence
    asked: Scope  # the decision whose options are compared, if there is one


@dataclass(frozen=True)
class Problem:
    diagram: InfluenceDiagram
    request: Request  # whose model has the decisions as uniform roots
    backend: str  # as the caller chose it
    xp: Any = np
    dtype: Any = np.float64
    invalid: Array | None = None  # the rows that would be refused, if their evidence were not traced

    @cached_property
    def pattern(self) -> Pattern:
        question = self.request.question
        weighted = [site.scope for site in question.weighted + question.log_weighted]
        return Pattern(frozenset(question.sliced), (*((v,) for v in question.gappy), *weighted), question.targets)

    def lifted(self, x: Array) -> Array:
        return self.xp.asarray(x, self.dtype)

    def codes(self, v: int) -> Array | None:
        """The column of a variable, if the evidence has one."""
        evidence = self.request.evidence
        return evidence.codes[:, evidence.variables.index(v)] if v in evidence.variables else None

    def parts(self, size: int) -> Iterator[Problem]:
        """With at most `size` rows each. A framework gets them all at once, as it does for any query."""
        request = self.request
        if self.xp is not np or request.rows <= size:
            yield self
            return
        for start in range(0, request.rows, size):
            evidence = request.evidence.part(slice(start, start + size), min(size, request.rows - start))
            yield replace(self, request=replace(request, evidence=evidence))


def check_diagram(verb: str, diagram: object) -> None:
    if not isinstance(diagram, InfluenceDiagram):
        hint = " Build one from its nodes: InfluenceDiagram([*net.cpts.values(), decision, utility])."
        raise QueryError(
            f"{verb} takes an InfluenceDiagram; got {type(diagram).__name__}.{hint * hasattr(diagram, 'cpts')}"
        )
    if not diagram._payoffs:
        raise QueryError("This diagram has no utility, so no choice is better than another. Add one with with_cpts.")


def position_of(diagram: InfluenceDiagram, decision: object) -> int:
    if not isinstance(decision, str) or decision not in diagram.decisions:
        raise QueryError(f"{decision!r:.80} is not a decision. They are {listing(diagram.decisions) or 'none'}.")
    return diagram._structure.index[decision]


def problem_of(diagram: InfluenceDiagram, given: Any, options: Options, asked: str | None = None) -> Problem:
    request = request_of(diagram._network, given, "joint", (), options)
    evidence, chosen = request.evidence, options.get("backend", "auto")
    if asked is not None:
        effects = descendants(diagram._structure, [d := position_of(diagram, asked)])  # which cannot have evidence
        gappy = tuple(v for v in request.question.gappy if v not in effects)
        request.question = request.question._replace(targets=(d,), gappy=gappy)
        if d in evidence.named:
            raise EvidenceError(
                f"The evidence already gives {asked!r}, whose options are to be compared. Pass ignore=[{asked!r}]."
            )
    for site in *evidence.weights, *evidence.log_weights:
        if weighed := [diagram.variables[v] for v in site.scope if v in diagram._sees]:
            raise EvidenceError(f"{weighed[0]!r} is a decision, so it takes one state, not a set or a likelihood.")
    whole = replace(request, model=cast(Network, diagram))  # so that the utilities count among the arrays
    backend = backend_for(foreign, chosen) if (foreign := whole.foreign_arrays) else chosen
    problem = Problem(diagram, request, chosen)
    if backend in FRAMEWORKS:
        xp, dtype = framework_of(backend).numbers_of(whole)
        problem = replace(problem, xp=xp if foreign or backend == "torch" else np, dtype=dtype)
    elif foreign:
        diagram = diagram._replaced(diagram._concrete_tables()) if diagram._foreign_tables else diagram
        evidence.codes = concrete(evidence.codes)
        problem = Problem(diagram, replace(request, model=diagram._network._factorised()), chosen)
    return replace(problem, invalid=_premature(problem))


def _premature(problem: Problem) -> Array | None:
    """Refuses evidence on the effects of a decision that is still to be made. Traced rows can only be marked."""
    diagram, request, invalid = problem.diagram, problem.request, None
    structure, open_ones = request.model._structure, diagram._sees.keys() - problem.pattern.fixed
    given = informative(request.evidence, descendants(structure, open_ones))
    for d in sorted(structure.ancestors(given) & open_ones):
        undecided = ~given[d] if d in given else np.ones(1, bool)
        for v in sorted((descendants(structure, [d]) - {d}) & given.keys()):
            xp = namespace(undecided, given[v])
            if is_traced(rows := xp.asarray(undecided) & xp.asarray(given[v])):
                invalid = rows if invalid is None else invalid | rows
            elif len(bad := np.flatnonzero(concrete(rows))) and request.rows:
                name, decision = diagram.variables[v], diagram.variables[d]
                row = None if request.evidence.rows is None else int(bad[0])
                advice = "" if d in request.question.targets else f"Give {decision!r} too, or "
                raise EvidenceError(
                    f"{'The' if row is None else f'In row {row}, the'} evidence on {name!r} depends on the decision"
                    f" {decision!r}, which is not made yet. {advice}{'leave' if advice else 'Leave'} {name!r} out,"
                    f" as with ignore=[{name!r}].",
                    row,
                )
    return invalid
