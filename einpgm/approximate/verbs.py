"""The approximate verbs. Each takes one case or a table of them, and the keywords in `Options`."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from einpgm import queries
from einpgm.approximate import rows
from einpgm.approximate.budget import Budget
from einpgm.approximate.results import Assignment, ConvergenceWarning, LogPartition, Marginals, Samples
from einpgm.arrays import is_jax, is_traced
from einpgm.errors import QueryError, listing, suggestion
from einpgm.model import BayesianNetwork, Dynamic, MarkovNetwork, Model
from einpgm.planning import OrderSearch
from einpgm.progress import progress
from einpgm.queries.answer import Answer
from einpgm.queries.dispatch import answer, check_possible
from einpgm.queries.partitions import is_partitioned
from einpgm.queries.request import Names, check_model, request_of
from einpgm.runtime.request import Request

_SECONDS = 10  # by default
_METHODS = {
    "marginals": ("auto", "particles", "gibbs", "bp"),
    "joint": ("auto", "particles", "bp"),
    "map": ("auto", "particles"),
    "sample": ("auto", "particles", "gibbs"),
}
_CANNOT = {"joint": "estimate ln Z", "map": "bound the best score", "sample": "draw joint states"}
_OF_THE_EVIDENCE = "likelihoods", "log_likelihoods", "ignore", "missing", "unknown"


class Options(TypedDict, total=False):
    """The keywords that every approximate verb takes. The last five are those of the exact verbs.

    method: "auto", which is exact where the budget allows; "particles"; "gibbs"; or "bp".
    seconds: the time for the whole call. By default, 10.
    samples: in place of seconds, a fixed amount of work for each row, so that a seeded run can be repeated.
        It counts draws of every variable, or for "bp" the most rounds.
    max_table: the most entries of any table that is built for one row.
    seed: anything that `numpy.random.default_rng` takes.
    """

    method: Literal["auto", "particles", "gibbs", "bp"]
    seconds: float | None
    samples: int | None
    max_table: int | None
    seed: Any
    likelihoods: Any
    log_likelihoods: Any
    ignore: Any
    missing: Any
    unknown: Literal["error", "missing"]


def marginals(
    model: Model, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Marginals:
    """P(v | evidence) for each target v, by default every variable, each with its `.standard_error`."""
    call = _Call(model, evidence, "marginals", targets, options)
    found = call.answered()
    check_possible(found.answer.log_partition, call.request.evidence.rows)
    return Marginals(found.answer, call.request.question.targets, found.quality)


def log_partition(model: Model, evidence: Any = None, **options: Unpack[Options]) -> LogPartition:
    """ln Z given the evidence: an `.estimate` with its `.standard_error`, between bounds `.lower` and `.upper`."""
    found = _Call(model, evidence, "joint", (), options).answered()
    return LogPartition(found.answer, found.quality)


def map_query(
    model: Model, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Assignment:
    """The best states of the targets that it finds, with their `.log_score`, and an `.upper_bound` on any other's."""
    call = _Call(model, evidence, "map", targets, options)
    exact: list[queries.Assignment] = []

    def by_the_verb(**given: Any) -> Answer:
        exact.append(queries.map_query(model, evidence, targets=call.targets, **given))
        return exact[0]._answer

    best, quality, _ = call.answered(by_the_verb)
    if not call.is_checked:
        check_possible(best.log_partition, call.request.evidence.rows)
    score = exact[0].log_score if exact else best.per_case(best.log_partition)
    return Assignment(best, call.request.question.targets, score, quality)


def sample(
    model: Model, n: int, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Samples:
    """`n` draws from about P(targets | evidence); for a table, `n` for each row. They need not be independent."""
    call = _Call(model, evidence, "sample", targets, options)
    n, count = _whole(n, "n", 0), call.request.evidence.rows

    def by_the_verb(**given: Any) -> Answer:
        return queries.sample(model, n, evidence, seed=call.rng, targets=call.targets, **given)._answer

    draws, quality, _ = call.answered(by_the_verb, n)
    if n and not call.is_checked:
        check_possible(draws.log_partition[0 if count is None else slice(None, None, n)], count)
    return Samples(draws, call.request.question.targets, (n,) if count is None else (count, n), quality)


class _Call:
    """A verb's arguments, checked."""

    def __init__(self, model: Model, evidence: Any, kind: str, targets: Any, options: Options) -> None:
        self.budget, self.method = _budget(options), options.get("method", "auto")
        _check_model(model)
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(
                f"Unexpected keyword {min(unknown)!r}.{suggestion(min(unknown), Options.__optional_keys__)}"
            )
        if self.method not in _METHODS["marginals"]:
            raise QueryError(f"method is one of {listing(_METHODS['marginals'])}; got {self.method!r}.")
        if self.method not in _METHODS[kind]:
            raise QueryError(f"method={self.method!r} cannot {_CANNOT[kind]}. Use one of {listing(_METHODS[kind])}.")
        if is_partitioned(evidence):
            raise QueryError("The approximate verbs do not take a Dask table. Compute it, or map them over its parts.")
        try:
            self.rng = np.random.default_rng(options.get("seed"))
        except (TypeError, ValueError) as error:
            raise QueryError(f"seed={options.get('seed')!r} is not a seed that NumPy takes: {error}") from None
        given: Any = {name: value for name, value in options.items() if name in _OF_THE_EVIDENCE}
        self.given, self.is_checked = given, False  # whether an exact verb has looked for impossible rows
        self.request: Request = request_of(model, evidence, kind, targets, given)
        self.targets = None if targets is None else [model.variables[v] for v in self.request.question.targets]
        is_blind = any(is_traced(x) or is_jax(x) for x in self.request.foreign_arrays)
        if self.method == "bp" and is_blind and options.get("seconds") is not None:
            raise QueryError(
                "On JAX arrays or traced values, propagation cannot watch a clock. Give samples=, its rounds."
            )

    def answered(self, by_the_verb: Callable[..., Answer] | None = None, draws: int = 1) -> rows.Answered:
        request = self.request
        if self.method == "auto" and rows.is_for_the_verb(request, self.budget):
            self.is_checked, order = by_the_verb is not None, None if self.budget.max_table is None else OrderSearch(0)
            exact = by_the_verb(order=order, **self.given) if by_the_verb else answer(replace(request, order=order))
            totals = exact.log_partition if draws == 1 else np.zeros(request.rows)  # draws show no ln Z
            return rows.Answered(exact, rows.quality_of("exact", totals, len(exact.entries)), [])
        with _showing(self.budget) as budget:
            if self.method == "bp":
                found = rows.by_propagation(request, budget)
            else:
                found = rows.one_by_one(request, self.method, budget, self.rng, draws)
        if found.doubts:
            _warn(found, request.evidence.rows)
        return found


def _check_model(model: Model) -> None:
    check_model(model)
    if not isinstance(model, BayesianNetwork | MarkovNetwork):
        advice = " Ask it of dbn.unroll(steps)." * isinstance(model, Dynamic)
        raise QueryError(
            "The approximate verbs take a BayesianNetwork or a MarkovNetwork, which is one product of tables;"
            f" got {type(model).__name__}.{advice}"
        )
    if continuous := [name for name, states in model.states.items() if not states]:
        raise QueryError(f"The approximate verbs go through discrete states, but {continuous[0]!r} is continuous.")


def _budget(options: Options) -> Budget:
    seconds, samples, max_table = options.get("seconds"), options.get("samples"), options.get("max_table")
    max_table = None if max_table is None else _whole(max_table, "max_table", 1)
    if samples is not None:
        if seconds is not None:
            raise QueryError("Give seconds= or samples=, but not both.")
        return Budget(math.inf, _whole(samples, "samples", 1), max_table)
    if seconds is not None and (
        isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < seconds < math.inf
    ):
        raise QueryError(f"seconds is a positive number; got {seconds!r}.")
    return Budget(float(seconds or _SECONDS), None, max_table)


def _whole(value: Any, name: str, least: int) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or value < least:
        raise QueryError(f"{name} is a whole number, {least} or more; got {value!r}.")
    return int(value)


@contextmanager
def _showing(budget: Budget) -> Iterator[Budget]:
    """The same budget, which moves a progress bar of seconds whenever it is consulted."""
    with progress(None if budget.samples else math.ceil(budget.seconds), "s") as advance:
        shown = 0

        def report() -> None:
            nonlocal shown
            if (now := int(budget.elapsed)) > shown:
                before, shown = shown, now
                advance(now - before)

        yield replace(budget, report=report)


def _warn(found: rows.Answered, count: int | None) -> None:
    failed = np.flatnonzero(~np.array(found.quality.is_converged.tolist())).tolist()
    subject = "The answer has" if count is None else f"{len(failed):,} of {count:,} rows have"
    first = "" if count is None else f". In row {failed[0]}"
    warnings.warn(
        f"{subject} not converged{first}: {'; '.join(found.doubts)}. More time or a larger max_table may help.",
        ConvergenceWarning,
        stacklevel=4,
    )
