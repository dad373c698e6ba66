"""What one compiled query has prepared: all that its verb asks for, made once in a rehearsal."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from einpgm.errors import EvidenceError, listing
from einpgm.evidence import Evidence
from einpgm.evidence.likelihoods import key_of, site_of
from einpgm.model import Structure
from einpgm.planning import KnownTrees, Plan, Question, make_plan
from einpgm.program import Site
from einpgm.runtime.choosing import Use
from einpgm.runtime.plans import rough_cost
from einpgm.runtime.prepared import Prepared, prepare
from einpgm.runtime.request import FRAMEWORKS, Request
from einpgm.runtime.sparse import with_fewest_terms

Groups = tuple[tuple[str, ...], ...]
_SERVICE = Use({1: 1e5, 10_000: 1e3}, loading=0, lasting=True)


class Pattern(NamedTuple):
    """The variables that may be observed, and the groups that may have weights."""

    observed: tuple[int, ...]
    weighted: Groups
    log_weighted: Groups


class Store:
    """The `Source` of a compiled query. Its `trees` spare another one the search for orders."""

    def __init__(self, pattern: Pattern, trees: KnownTrees) -> None:
        self.pattern, self.trees, self.observed = pattern, trees, frozenset(pattern.observed)
        self.backend = "jax"  # of the plans, if nothing was prepared for them
        self.total: float | None = None
        self.queries: dict[tuple[object, ...], tuple[Prepared, Prepared]] = {}  # with gaps, and with none
        self.plans: dict[tuple[Structure, Question], Plan] = {}

    def admit(self, request: Request) -> None:
        """Give the request the question that was compiled."""
        question, observed = request.question, self.pattern.observed
        structure = request.chain.model._step._structure if request.chain else request.structure
        weighted, log_weighted = question.weighted, question.log_weighted
        if not self.observed.issuperset(given := question.sliced + question.gappy):
            raise _refusal(structure, [Site((v,)) for v in given if v not in self.observed], 0)
        if weighted or self.pattern.weighted:
            weighted = _admitted(structure, weighted, self.pattern.weighted, 1)
        if log_weighted or self.pattern.log_weighted:
            log_weighted = _admitted(structure, log_weighted, self.pattern.log_weighted, 2)
        request.question = Question(question.kind, question.targets, (), observed, weighted, log_weighted)
        if request.backend in FRAMEWORKS or request.chain is not None:  # which go by the weights that are given
            evidence, sizes = request.evidence, structure.sizes
            shapes = {site: (1, math.prod(sizes[v] for v in site.scope)) for site in weighted + log_weighted}
            evidence.weights = {site: np.ones(shapes[site]) for site in weighted} | evidence.weights
            evidence.log_weights = {site: np.zeros(shapes[site]) for site in log_weighted} | evidence.log_weights

    def prepared(self, request: Request, rows: int, calls: float) -> Prepared:
        key = request.model._structure, request.question, request.repeat
        if (pair := self.queries.get(key)) is None:
            pair = self.queries[key] = self._prepare(request)
        return pair[_is_complete(request.evidence, request.question)]

    def _prepare(self, request: Request) -> tuple[Prepared, Prepared]:
        """Evidence without gaps gets a query of its own, where slicing it leaves much less to do."""
        structure, question = request.model._structure, request.question
        request = replace(request, evidence=replace(request.evidence, rows=None))
        general = complete = prepare(request, self.plan(request), _SERVICE, unroll=request.repeat is None)
        sliced = question._replace(sliced=question.gappy, gappy=())
        is_main = not self.queries and request.chain is None and question.kind != "sample"
        if is_main and rough_cost(structure, sliced, self.trees) < 0.7 * rough_cost(structure, question, self.trees):
            request = replace(request, question=sliced)
            complete = prepare(request, self.plan(request), _SERVICE, unroll=True)
        for executable in {x for prepared in (general, complete) for x in (prepared.for_few, prepared.for_many)}:
            executable.load()
        return general, complete

    def plan(self, request: Request) -> Plan:
        key = request.model._structure, request.question
        if key not in self.plans:
            self.backend = request.backend
            known = len(self.trees)
            plan = make_plan(*key, request.order or _SERVICE.search(request.question), self.trees)
            if len(self.trees) > known and request.order is None and request.backend in ("auto", "numba"):
                plan = with_fewest_terms(request.model, plan)
                self.trees[next(reversed(self.trees))] = plan.tree.pairs
            self.plans[key] = plan
        return self.plans[key]

    def log_total(self) -> float | None:
        return self.total


def _admitted(structure: Structure, given: tuple[Site, ...], groups: Groups, kind: int) -> tuple[Site, ...]:
    """The sites of these groups, then those of the model's log factors."""
    sites = _sites(structure, groups)
    if refused := [site for site in given if site.factor < 0 and site not in sites]:
        raise _refusal(structure, refused, kind)
    return (*sites, *[site for site in given if site.factor >= 0])


@lru_cache(maxsize=256)
def _sites(structure: Structure, groups: Groups) -> dict[Site, None]:
    return dict.fromkeys(sorted(site_of(structure, names) for names in groups))


def _refusal(structure: Structure, sites: list[Site], kind: int) -> EvidenceError:
    """`kind` is a position in a pattern."""
    names = listing([key_of(structure, site) for site in sites])
    what = ("evidence on", "a likelihood or a set of states for", "a log likelihood for")[kind]
    advice = ("observed, or leave it out with ignore=", "likelihoods=", "log_likelihoods=")[kind]
    return EvidenceError(f"This query was not compiled to take {what} {names}. In compile, list it in {advice}.")


def _is_complete(evidence: Evidence, question: Question) -> bool:
    return (
        len(evidence.variables) == len(question.gappy)
        and all(evidence.complete)
        and {*evidence.variables} == {*question.gappy}
    )
