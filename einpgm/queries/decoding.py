"""The verbs that choose states: the best, the best few, and random ones."""

import heapq
from dataclasses import replace
from itertools import count
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from einpgm.arrays import Array, concrete, has_derivative, is_jax, is_traced, namespace
from einpgm.errors import QueryError
from einpgm.loading import in_graph
from einpgm.model import Model
from einpgm.program import Site
from einpgm.queries import on_host
from einpgm.queries.answer import Answer
from einpgm.queries.dispatch import answer, check_possible
from einpgm.queries.partitions import by_partition, is_partitioned
from einpgm.queries.request import Names, Options, has_gaussians, request_of
from einpgm.queries.states import Assignment, Samples
from einpgm.runtime import levels
from einpgm.runtime.limits import check_result_fits
from einpgm.runtime.request import Request
lazy from einpgm.queries.mixed import states as mixed
lazy from einpgm.queries.mixed.rows import asked as asked_of

_MASK_ENTRIES = 1 << 22  # that top_k holds at once


@in_graph("Assignment")
def map_query(
    model: Model, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Assignment:
    """The states of the targets that maximise P(targets, evidence), with every other variable summed out.

    By default every variable is a target, which gives the most probable explanation. Gaussian variables are never
    targets: they are integrated out.
    """
    if is_partitioned(evidence):
        return by_partition(map_query, model, evidence, options, targets=targets)
    if has_gaussians(model):
        result = mixed.map_query(map_query, given := asked_of(model, evidence, targets, options), targets is not None)
        check_possible(result._answer.log_partition, given.request.evidence.rows)
        return result
    request = request_of(model, evidence, "map", targets, options)
    best = answer(request)
    check_possible(best.log_partition, request.evidence.rows)
    result = Assignment(best, request.question.targets, best.per_case(best.log_partition))
    if any(map(has_derivative, request.foreign_arrays)):
        # A maximum has the derivative of the assignment that attains it.
        result.log_score = best.per_case(answer(_observing(request, result.codes)).log_partition)
    return result


def _observing(request: Request, codes: Array) -> Request:
    """The request for ln Z with the targets at `codes` too. Where a row is impossible, it keeps its own evidence."""
    evidence, targets, xp = request.evidence, request.question.targets, namespace(codes)
    codes = codes.reshape(request.rows, len(targets))
    given = {
        v: xp.broadcast_to(xp.astype(column, codes.dtype), (len(codes),))
        for v, column in zip(evidence.variables, evidence.codes.T)
    }
    given |= {v: xp.where(column < 0, given.get(v, -1), column) for v, column in zip(targets, codes.T)}
    evidence = replace(evidence, codes=xp.stack(list(given.values()), 1), variables=list(given))
    question = request.question._replace(kind="joint", targets=(), sliced=(), gappy=tuple(sorted(given)))
    chain = request.chain and replace(request.chain, needs_total=False)
    return replace(request, evidence=evidence, question=question, chain=chain)


def top_k(
    model: Model, k: int, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> list[Assignment]:
    """One case's `k` best assignments, best first; fewer if no more are possible.

    Lawler's method: what is left after taking an assignment splits into one part for each target, in which that
    target is the first to differ from it. The parts are the rows of one batched `map_query`.
    """
    _check_count(k, "k")
    if is_partitioned(evidence):
        raise QueryError("top_k takes one case. For a Dask table, use map_query.")
    given = asked_of(model, evidence, targets, options) if has_gaussians(model) else None
    request = given.request if given else request_of(model, evidence, "map", targets, options)
    if request.chain is not None:
        raise QueryError("top_k takes a static model. For a short sequence, ask it of dbn.unroll(steps).")
    if request.evidence.rows is not None or any(
        map(is_traced, request.foreign_arrays + request.evidence.foreign_numbers)
    ):
        raise QueryError("top_k takes one case, with values that are not traced. For a table, use map_query.")
    if given:
        return mixed.top_k(top_k, given, k, targets is not None)
    level = 0.0
    on_host.fetch(request.evidence)
    if request.evidence.log_weights:  # scores are compared without their level, which could swamp them
        _, request.evidence, (level,) = levels.resolved(replace(request, backend="auto"))
    first = answer(request)
    check_possible(first.log_partition, None)
    asked, sizes = request.question.targets, model._structure.sizes
    free = [i for i, v in enumerate(asked) if v not in request.question.sliced and sizes[v] > 1]
    # A part fixes the free targets before its `start`, and bans some states of the one there.
    ticket, found = count(), list[Assignment]()
    parts: list[Any] = [(-float(concrete(first.log_partition)), next(ticket), concrete(first.entries)[:, 0], 0, ())]
    while parts and len(found) < k:
        score, _, best, start, banned = heapq.heappop(parts)
        found.append(Assignment(Answer(first.labels, level - score, best[:, None]), asked, level - score))
        step = max(1, _MASK_ENTRIES // sum(sizes))
        for rest in (range(i, min(i + step, len(free))) for i in range(start, len(free) * (len(found) < k), step)):
            states = [(asked[i], int(best[i])) for i in free]
            solved = answer(_differing(request, states, rest, start, banned))
            for j, score, entries in zip(rest, concrete(solved.log_partition), concrete(solved.entries).T):
                if score > -np.inf:
                    bans = (*banned * (j == start), states[j][1])
                    heapq.heappush(parts, (-float(score), next(ticket), entries.copy(), j, bans))
            parts = heapq.nsmallest(k - len(found), parts)
    return found


def _differing(
    request: Request, states: list[tuple[int, int]], rows: range, start: int, banned: tuple[int, ...]
) -> Request:
    """A row for each j in `rows`, in which variable j of `states` is the first to leave its state."""
    weights, j = dict(request.evidence.weights), np.array(rows)[:, None]
    for i, (v, state) in enumerate(states):
        options = np.arange(request.model._structure.sizes[v])
        allowed = ((j <= i) | (options == state)) & ((j != i) | (options != state))
        weights[Site((v,))] = weights.get(Site((v,)), 1.0) * (allowed & ~np.isin(options, banned * (i == start)))
    evidence = replace(request.evidence, weights=weights, rows=len(rows))
    return replace(
        request,
        evidence=evidence,
        question=request.question._replace(weighted=tuple(sorted({*weights, *request.question.weighted}))),
    )


def sample(
    model: Model,
    n: int,
    evidence: Any = None,
    *,
    seed: Any = None,
    targets: Names | None = None,
    **options: Unpack[Options],
) -> Samples:
    """`n` independent draws from P(targets | evidence), exactly and without rejection; for a table, `n` for each row.

    `seed` is anything that `numpy.random.default_rng` takes, or a JAX key.
    """
    _check_count(n, "n")
    if is_partitioned(evidence):
        return by_partition(sample, model, evidence, options, n=n, seed=seed, targets=targets)
    if has_gaussians(model):
        return _with_gaussians(model, int(n), evidence, seed, targets, options)
    request = request_of(model, evidence, "sample", targets, options)
    given, rows = request.evidence, request.rows
    check_result_fits(16 * rows * n * len(request.model.variables))

    def repeated(x: Array) -> Array:
        return x if len(x) == 1 else namespace(x).repeat(x, int(n), 0)

    index = given.origin.index
    request.evidence = replace(
        given,
        codes=repeated(given.codes),
        weights={v: repeated(x) for v, x in given.weights.items()},
        log_weights={v: repeated(x) for v, x in given.log_weights.items()},
        rows=rows * n,
        noise=_uniform(seed, (len(request.model.variables), rows * n)).T,
        origin=given.origin if index is None else replace(given.origin, index=index.repeat(n)),
    )
    if request.chain is not None:
        request.chain = replace(request.chain, draws=int(n))
    if is_jax(seed):
        request.backend = "jax"
    draws = answer(request)
    if n:
        check_possible(draws.log_partition[0 if given.rows is None else slice(None, None, n)], given.rows)
    return Samples(draws, request.question.targets, (n,) if given.rows is None else (rows, n))


def _with_gaussians(model: Model, n: int, evidence: Any, seed: Any, targets: Names | None, options: Options) -> Samples:
    request = (asked := asked_of(model, evidence, targets, options)).request
    rows, origin = request.evidence.rows, request.evidence.origin
    draws = mixed.sample(sample, asked, n, seed if is_jax(seed) else _generator(seed))
    if origin.index is not None:
        draws.labels = replace(draws.labels, origin=replace(origin, index=origin.index.repeat(n)))
    if n:
        check_possible(draws.log_partition[0 if rows is None else slice(None, None, n)], rows)
    shown = request.rows if asked.steps is None else asked.steps * request.cases
    return Samples(draws, request.question.targets, (n,) if rows is None else (shown, n))


def _uniform(seed: Any, shape: tuple[int, int]) -> Array:
    if is_jax(seed):
        import jax

        return jax.random.uniform(seed, shape)
    return _generator(seed).random(shape)


def _generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise QueryError(f"seed={seed!r} is neither a seed that NumPy takes nor a JAX key: {error}") from None


def _check_count(value: Any, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < 0:
        raise QueryError(f"{name} is a whole number that is not negative; got {value!r}.")
