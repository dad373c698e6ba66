"""The verbs' cache of prepared queries.

A first call is prepared for itself alone. Calls that differ only in what they observe, or in whose posteriors they
want, make a stream. Once it has proved itself, one pause prepares a general query for all of it, as `compile` does.
"""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from einpgm import costs, loading
from einpgm.backends.base import LANES
from einpgm.backends.numba import density
from einpgm.cache import Cache
from einpgm.errors import TooLargeError
from einpgm.model import Network, Structure
from einpgm.planning import Order, Plan, Question
from einpgm.program import Site
from einpgm.runtime.choosing import Use
from einpgm.runtime.limits import SMALL
from einpgm.runtime.plans import by_structure, plan_of, planning_seconds, rough_cost
from einpgm.runtime.prepared import Prepared, prepare
from einpgm.runtime.request import Request

_REUSED = Use({100_000: 1})  # for a plan that serves many calls or steps, and is never replaced
_LEAST_PAUSE = 0.8  # seconds that a general query takes to prepare
_CALLS = 16  # after which a stream is taken to go on
_PATTERNS_ON_JAX = 4  # that are compiled one by one
_CHEAP = 5_000  # terms of a plan that is as good as any other for one row
_MOST_FOR_ANY_CASE = 2e9  # terms, since a case that observes nothing must not take long on a general plan
_SLICED_ON_JAX = 1e8  # the cost above which complete columns are sliced, at the price of compiling for each pattern


class _General(NamedTuple):
    prepared: Prepared
    observable: frozenset[int]
    required: frozenset[int]  # to be observed in every row

    def takes(self, question: Question) -> bool:
        """Whether it takes this question's evidence."""
        general = self.prepared.question
        return (
            self.observable.issuperset(question.sliced + question.gappy)
            and self.required.issubset(question.sliced)
            and (not question.weighted or {*question.weighted}.issubset(general.weighted))
            and (not question.log_weighted or {*question.log_weighted}.issubset(general.log_weighted))
        )


@dataclass
class _Stream:
    general: _General | None = None
    questions: list[Question] = field(default_factory=list)  # of the last calls that it did not serve
    calls: int = 0  # how many those were
    seconds: float = 0  # and what they took, by the cost model
    patience: float = 1  # which grows each time that a general query proves too costly

    def has_proved_itself(self, prepared: Prepared, rows: int) -> bool:
        is_changing = self.calls > 1 and self.questions[-2] != self.questions[-1]
        if self.calls >= _CALLS * self.patience and (rows < LANES or is_changing or prepared.is_on_numpy):
            return True
        building = 3 * costs.BUILDING_TAPE_TERM * sum(prepared.choice.plan.program.scalar_work)
        pause = _LEAST_PAUSE + costs.LONG_SEARCH * (not prepared.is_on_numpy) + min(building, 12)
        return self.calls > 1 and self.seconds > pause * self.patience


class Streams:
    """The `Source` of the plain verbs."""

    def __init__(self) -> None:
        self._by_model: dict[int, tuple[object, Cache]] = {}  # by identity, so that each goes when its model does
        self._seconds_on_numpy = 0.0  # which count towards loading compiled code

    def log_total(self) -> None:
        return None

    def use(self, request: Request, rows: int, calls: float) -> Use:
        """For one call of a verb."""
        codes, spent = request.evidence.codes[:16], self._seconds_on_numpy / costs.LOADING_LLVM
        seen = (codes >= 0).mean() if request.question.gappy and codes.size else 0.5
        return Use({max(1, rows): calls}, seen, max(0, 1 - spent))

    def general(self, request: Request, rows: int) -> Prepared | None:
        """The stream's general query, if it takes the request's evidence. It may have more targets."""
        stream = self._cache(request.model).get(_family(request, rows))
        general = stream and stream.general
        return general.prepared if general and general.takes(request.question) else None

    def prepared(self, request: Request, rows: int, calls: float = 1) -> Prepared:
        general = self.general(request, rows)
        return general if general and general.answers(request.question) else self.first(request, rows, calls)

    def first(self, request: Request, rows: int, calls: float = 1, exact: Request | None = None) -> Prepared:
        """For this call alone, which counts towards its stream. `exact` is the same request with more evidence."""
        cache, family, exact = self._cache(request.model), _family(request, rows), exact or request
        stream = cache.get(family) or cache.put(family, _Stream())
        structure, use = request.model._structure, self.use(request, rows, calls)
        prepared = cache.get((family, exact.question))
        if prepared is None or use.rows > 2 * prepared.use.rows:
            prepared = prepare(exact, plan_of(structure, exact.question, order_for(exact, use)), use)
            if prepared.held_bytes < 4 * SMALL or not prepared.is_on_numpy:
                cache.put((family, exact.question), prepared, prepared.held_bytes)
            stream.seconds += planning_seconds(structure)
        seconds = calls * prepared.seconds(rows)
        self._seconds_on_numpy += seconds * prepared.is_on_numpy
        stream.questions = [*stream.questions[-4 * _CALLS :], request.question]
        stream.calls, stream.seconds = stream.calls + 1, stream.seconds + seconds
        if stream.has_proved_itself(prepared, rows):
            _settle(stream, request, Use({max(1, rows): calls * (1e5 if rows < LANES else 1e3)}, use.seen, 0, True))
            cache.put(family, stream, stream.general.prepared.held_bytes if stream.general else 0)
        return prepared

    def plan(self, request: Request, counts: bool = True) -> Plan:
        """A compiled plan serves many calls, so it is searched for as if for many rows, and is never replaced."""
        structure, question = request.model._structure, request.question
        observed = question._replace(sliced=(), gappy=tuple(sorted(request.evidence.variables)))
        candidates = [observed] if question.sliced and not request.repeat else []
        if counts and not request.foreign_arrays and not request.repeat and question.kind != "sample":
            key = structure, observed._replace(gappy=()), "patterns"
            patterns = by_structure.get(key) or by_structure.put(key, [observed])
            if observed not in patterns and len(patterns) < _PATTERNS_ON_JAX:
                patterns.append(observed)
            if observed not in patterns:
                candidates.insert(0, observed._replace(gappy=tuple(range(len(request.structure.variables)))))
        question = next((x for x in candidates if rough_cost(structure, x) < _SLICED_ON_JAX), question)
        return plan_of(structure, question, request.order or _REUSED.search(question))

    def _cache(self, model: Network) -> Cache:
        if (found := self._by_model.get(key := id(model))) is None:
            watch = weakref.ref(model, lambda _: self._by_model.pop(key, None))
            found = self._by_model.setdefault(key, (watch, Cache(128, weight=1 << 30)))
        return found[1]


STREAMS = Streams()


def order_for(request: Request, use: Use) -> Order:
    """A seed must give the same draws whatever was asked before, so their order depends on the call alone."""
    question = request.question
    if request.order is not None:
        return request.order
    if request.chain is not None:
        return _REUSED.search(question)
    if question.kind == "sample":
        return Use({_draws(request): 1}).search(question)
    is_sparse = max(use.calls) > costs.BUILDING_ROWS and not use.lasting and request.backend != "numpy"
    share = density(request.model._concrete_tables()) if is_sparse else 1
    return use.search(question, use.calls == {1: 1} and request.backend != "numba", share)


def _draws(request: Request) -> int:
    return 1 << int(request.rows).bit_length() // 4 * 4


def _family(request: Request, rows: int) -> tuple[object, ...]:
    """What the calls of a stream have in common."""
    question = request.question
    if request.chain is not None:
        asked: object = question, request.repeat
    elif question.kind == "sample":
        asked = question, _draws(request)
    elif rows == 1 and _wants_posteriors(question):
        asked = None
    else:
        asked = question.kind, question.targets, question.groups
    options = request.order, request.memory_limit, request.backend, request.is_single
    return asked, rows < LANES, options, loading.is_stranded()


def _wants_posteriors(question: Question) -> bool:
    return question.kind in ("marginals", "joint") and bool(question.targets)


def _settle(stream: _Stream, request: Request, use: Use) -> None:
    """Prepare the stream's general query, if that is affordable. Other threads go on as before in the meantime."""
    structure, (rows,), patience = request.model._structure, use.calls, 4 * stream.patience
    earlier, stream.patience = [stream.general.prepared.question] if stream.general else [], math.inf
    try:
        question = _widened(request, [*earlier, *stream.questions], rows)
        cost, most = rough_cost(structure, question), 3 * rough_cost(structure, request.question)
        if question not in earlier and cost <= max(most, _MOST_FOR_ANY_CASE * (rows < LANES)):
            wider = replace(request, question=question)
            if rows == 1 and question.gappy:
                use = use._replace(seen=min(1, len(request.question.sliced) / len(question.gappy)))
            prepared = prepare(wider, plan_of(structure, question, order_for(wider, use)), use)
            is_faster = (
                not prepared.choice.plan.question.cut and prepared.seconds(rows) < 2 * stream.seconds / stream.calls
            )
            if question == request.question or is_faster:
                if rows < LANES and request.chain is None and question.kind != "derivatives":
                    prepared.run(request.evidence, request.rows)  # so that its kernel loads in this pause too
                observable = frozenset(question.sliced + question.gappy)
                stream.general, patience = _General(prepared, observable, frozenset(question.sliced)), 1
    except TooLargeError:
        pass
    finally:
        stream.calls, stream.seconds, stream.patience = 0, 0, patience


def _widened(request: Request, questions: Sequence[Question], rows: int) -> Question:
    """One that covers these questions, and those that are likely to follow."""
    structure, last = request.model._structure, request.question
    everything = tuple(range(len(request.structure.variables)))
    if request.chain is not None or last.kind == "sample":
        return last

    singles = [Site((v,)) for v in everything]

    def union(groups: Iterable[tuple[Any, ...]], every: Iterable[Any] = everything) -> tuple[Any, ...]:
        """Every variable, if new ones were still coming in the last quarter."""
        sets = list(map(set, groups))
        found, early = set().union(*sets), set().union(*sets[: max(1, len(sets) * 3 // 4)])
        return tuple(sorted(found if found == early else found.union(every)))

    given = [x.sliced + x.gappy for x in questions]
    general = last._replace(
        sliced=(),
        weighted=union((x.weighted for x in questions), singles),
        log_weighted=union((x.log_weighted for x in questions), singles),
    )
    if any((x.kind, x.targets) != (last.kind, last.targets) for x in questions):
        general = general._replace(kind="marginals", targets=union(x.targets for x in questions))
        given = [part + x.targets * (x.kind == "joint" and len(x.targets) > 1) for part, x in zip(given, questions)]
    widest = general._replace(gappy=everything)
    if rows < LANES and len(structure.scopes) < _CHEAP // 16 and rough_cost(structure, widest) < _CHEAP:
        return widest
    if all(x == last for x in questions):
        return last
    general = general._replace(gappy=union(given))
    always = set(last.sliced).intersection(*(x.sliced for x in questions))
    narrowest = general._replace(sliced=tuple(sorted(always)), gappy=tuple(v for v in general.gappy if v not in always))
    return narrowest if always and 2 * _cost(structure, narrowest) < _cost(structure, general) else general


def _cost(structure: Structure, question: Question) -> float:
    return _CHEAP + rough_cost(structure, question)
