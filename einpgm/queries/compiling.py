"""Prepared queries."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from einpgm import loading, machine
from einpgm.backends.base import LANES
from einpgm.errors import EvidenceError, QueryError, TooLargeError, listing
from einpgm.evidence import encode
from einpgm.model import Dynamic, Model, Structure
from einpgm.planning import KnownTrees, Question
from einpgm.queries import on_host
from einpgm.queries.decoding import map_query, sample, top_k
from einpgm.queries.explaining import Plan, described
from einpgm.queries.forecasts import filtering, forecast
from einpgm.queries.over_time import names_of
from einpgm.queries.request import Names, Options, check_discrete, check_model, positions, request_of
from einpgm.queries.verbs import joints, log_evidence, log_partition, marginals, query
from einpgm.runtime import levels
from einpgm.runtime.request import FRAMEWORKS
from einpgm.runtime.store import Pattern, Store

_OWN_VERBS = marginals, query, joints, log_evidence, log_partition, map_query, top_k, sample, filtering, forecast
_VERBS: list[Callable[..., Any]] = [*_OWN_VERBS]
_FIXED = frozenset(["targets", "groups", "decision", "do", "order", "memory_limit", "backend", "lowering", "dtype"])
_COUNTS = {"sample": {"n": 1}, "top_k": {"k": 2}, "forecast": {"steps": 1}}  # for the rehearsal


def compilable[F: Callable[..., Any]](verb: F) -> F:
    """For a verb of a higher layer whose queries all go through the request's source, and depend on its question."""
    _VERBS.append(verb)
    return verb


def compile[T](
    verb: Callable[..., T],
    model: Model,
    observed: Names | None = None,
    *,
    likelihoods: str | Sequence[Names] = (),
    log_likelihoods: str | Sequence[Names] = (),
    **arguments: Any,
) -> Compiled[T]:
    """Plan, build and load a verb for one model, so that no call of it pauses, and the same call gives the same bits.

    `observed` lists the variables that the evidence may give: by default, all but the named targets. `likelihoods` and
    `log_likelihoods` list those that may get weights, alone or in tuples. The verb's other arguments are given by name.

    >>> import einpgm as ep
    >>> score = ep.compile(ep.query, ep.example("asia"), ["xray", "smoke"], targets="lung")
    >>> print(round(score({"smoke": "yes"})["yes"], 3))
    0.1
    """
    if verb not in _VERBS:
        names = listing([verb.__name__ for verb in _VERBS])
        raise QueryError(
            f"compile takes a verb, as in compile(einpgm.marginals, model): one of {names}; got {verb!r:.80}."
        )
    check_model(model)
    for name, given in ("likelihoods", likelihoods), ("log_likelihoods", log_likelihoods), ("observed", observed):
        if isinstance(given, dict):
            raise QueryError(f"In compile, {name} is a list of names. Pass the values when you call the result.")
    structure, targets = _two_steps(model), None if verb is forecast else arguments.get("targets")
    asked = () if targets is None else positions(structure, targets, "targets")
    may_observe_targets = verb not in _OWN_VERBS  # a counterfactual's are in another world
    free = [name for v, name in enumerate(model.variables) if may_observe_targets or v not in asked]
    pattern = Pattern(
        tuple(sorted(positions(model._structure, free if observed is None else observed, "observed"))),
        _scopes(structure, likelihoods, "likelihoods"),
        _scopes(structure, log_likelihoods, "log_likelihoods"),
    )
    if both := [structure.variables[v] for v in asked if v in pattern.observed and not may_observe_targets]:
        raise QueryError(f"{both[0]!r} is both a target and observed, so the answer would only repeat the evidence.")
    if targets is not None:  # which may be an iterator, or a list that the caller goes on to change
        arguments["targets"] = tuple(structure.variables[v] for v in asked)
    if isinstance(arguments.get("do"), dict):
        arguments["do"] = dict(arguments["do"])
    if verb is joints and "groups" in arguments:
        arguments["groups"] = [group if isinstance(group, str | set) else tuple(group) for group in arguments["groups"]]
    return Compiled(verb, model, pattern, arguments, {})


def _two_steps(model: Model) -> Structure:
    """With every variable that a group may name."""
    return model._reading(model._earlier)._step._structure if isinstance(model, Dynamic) else model._structure


def _scopes(structure: Structure, keys: Any, role: str) -> tuple[tuple[str, ...], ...]:
    """Of a list of variables and tuples of them."""
    keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
    singles = positions(structure, [key for key in keys if not isinstance(key, tuple)], role)
    scopes = {*((v,) for v in singles), *(positions(structure, x, role) for x in keys if isinstance(x, tuple))}
    return tuple(tuple(structure.variables[v] for v in scope) for scope in sorted(scopes))


class Compiled[T]:
    """A verb that is ready to run. Call it with evidence, and with any keywords that leave the plan alone."""

    verb: Callable[..., T]
    model: Model
    _arguments: dict[str, Any]
    _store: Store
    _past: list[str]  # the variables with weights, of which a dynamic model's step must read those that are earlier
    _parts: dict[Hashable, Any]  # for a model with Gaussian nodes: their formulas, and the discrete part's queries
    _is_rehearsing: bool

    def __init__(
        self,
        verb: Callable[..., T],
        model: Model,
        pattern: tuple[Any, ...],
        arguments: dict[str, Any],
        trees: KnownTrees,
    ) -> None:
        vars(self).update(verb=verb, model=model, _arguments=arguments, _store=Store(Pattern(*pattern), trees))
        vars(self).update(_past=names_of([*self._store.pattern.weighted, *self._store.pattern.log_weighted]))
        vars(self).update(_parts={}, _is_rehearsing=True)
        self._rehearse()
        vars(self).update(_is_rehearsing=False)

    def __call__(self, evidence: Any = None, **options: Any) -> T:
        if options and (fixed := _FIXED.intersection(options)):
            raise QueryError(f"{min(fixed)}= was settled by compile. Compile the query again to change it.")
        return self.verb(self.model, evidence=evidence, **self._arguments | options, _compiled=self)

    def _rehearse(self) -> None:
        """Run the verb without evidence, so that the store prepares all that it asks for."""
        by_row = "ignore", "sequence", "lengths", "seed", "after"
        options = {name: x for name, x in self._arguments.items() if name not in by_row} | {"_compiled": self}
        options |= _COUNTS.get(self.verb.__name__, {})
        for lengths in ([3], [3] * LANES) if isinstance(self.model, Dynamic) else [None]:
            options |= {"lengths": lengths} if lengths else {}
            result = self.verb(self.model, evidence=None, **options)
            if self.verb.__name__ == "filtering" and self.model.continuous:
                self.verb(self.model, evidence=None, after=result, **options)
        if not self.model.continuous:
            self._rehearse_totals(
                {name: x for name, x in options.items() if name in _FIXED & Options.__optional_keys__}
            )
        machine.available_memory()
        _load_readers(self.model)

    def _rehearse_totals(self, settled: Any) -> None:
        request = request_of(self.model, None, "joint", (), settled | {"_compiled": self})
        if request.backend not in FRAMEWORKS and request.chain is None:
            if request.question.log_weighted:
                levels.log_posteriors(request)
            if not request.structure.directed and self.verb in (marginals, query, joints, log_evidence):
                with suppress(TooLargeError):
                    question = Question("joint", (), log_weighted=tuple(sorted(request.evidence.log_weights)))
                    self._store.total = on_host.answer(replace(request, question=question)).log_partition

    def _kept[V](self, key: Hashable, make: Callable[[], V]) -> V:
        return self._parts[key] if key in self._parts else self._parts.setdefault(key, make())

    def _of_discrete(self, verb: Callable[..., Any], model: Model, switches: list[Any], settled: Any) -> Compiled[Any]:
        """For the discrete part, on whose groups of `switches` the Gaussian nodes put log likelihoods."""
        observed, pattern = [name for name in self.observed if name in model.states], self._store.pattern
        weights = {"likelihoods": pattern.weighted, "log_likelihoods": [*pattern.log_weighted, *switches]}
        return self._kept((verb, *switches), lambda: compile(verb, model, observed, **weights, **settled))

    @property
    def observed(self) -> tuple[str, ...]:
        """The variables that the evidence may give."""
        return tuple(self.model.variables[v] for v in self._store.pattern.observed)

    @cached_property
    def plan(self) -> Plan:
        """What runs for evidence with gaps. For a dynamic network, it is the first sweep's step."""
        check_discrete(self.model, "A plan")
        return described(self.model, self._store)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only plain data, so that any later release can build it again. The trees spare it the search."""
        return Compiled, (self.verb, self.model, tuple(self._store.pattern), self._arguments, dict(self._store.trees))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A compiled query is immutable; compile another.")

    def __repr__(self) -> str:
        return f"Compiled({self.verb.__name__} of {self.model!r})"


def _load_readers(model: Model) -> None:
    """Reading the first frame of each kind imports what it needs."""
    loading.load("numpy.ma")
    cells = {name: [str(states[0]) if states else "0"] * 2 for name, states in list(model.states.items())[:1]}
    for library, maker in ("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table"):
        if make := getattr(sys.modules.get(library), maker, None):
            with suppress(EvidenceError):
                encode(model, make(cells))
