"""Evaluates a function: every row in plain floats, chunk by chunk, then the doubtful rows again in safe numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from einpgm.arrays import Array
from einpgm.backends.jax.choice import Pass, Settings, choose
from einpgm.backends.jax.numbers import Plain, Wider, blank
from einpgm.backends.wide import RESOLVED, Wide
from einpgm.program import Role
from einpgm.program.function import Function
from einpgm.program.loops import weighted

_CHUNK = 256  # rows


def evaluate(bound: Array, *arguments: Array, function: Function, settings: Settings, platform: str) -> list[Array]:
    """`bound` has shape (1, rows). It limits how much a row's guards can gain from a unit of any entry."""
    if not isinstance(bound.shape[1], int):
        return _for_any_rows(bound, arguments, function, partial(evaluate, settings=settings, platform=platform))
    plain, safe = choose(function, settings, bound.shape[1], bound.dtype, platform)
    *results, doubtful = _plain_pass(function, plain, bound, arguments)
    return _safe_pass(function, safe, doubtful[0], arguments, results)


def _for_any_rows(bound: Array, arguments: Sequence[Array], function: Function, run: Any) -> list[Array]:
    """Where their number is a symbol, as in an export. The last chunk repeats a row, which counts in no sum."""
    rows = bound.shape[1]
    places = jnp.arange((rows + _CHUNK - 1) // _CHUNK * _CHUNK).reshape(-1, _CHUNK)

    def chunk(index: Array) -> list[Array]:
        given = zip([bound, *arguments], [True, *(group.by_row for group in function.arguments)])
        own = [x.at[:, index].get(mode="clip") if by_row else x for x, by_row in given]
        return run(*own, (index[None] < rows).astype(bound.dtype), function=weighted(function))

    return [
        x.swapaxes(0, 1).reshape(x.shape[1], places.size).at[:, jnp.arange(rows)].get() if group.by_row else x.sum(0)
        for x, group in zip(lax.map(chunk, places), function.results)
    ]


def huge_rows(function: Function, bound: Array, *arguments: Array) -> list[Array]:
    """The rows with a log too large for the Numba tape, whose exponents have no coarse part."""
    huge, inputs = jnp.zeros(bound.shape[1], bool), function.program.inputs
    for x, span in zip(arguments, function.argument_spans):
        if any(inputs[j].role is Role.LOG_WEIGHTS for j in span):
            huge |= (jnp.isfinite(x) & (jnp.abs(x) > RESOLVED)).any(0)
    return [huge]


def redo(skipped: Array, *arrays: Array, function: Function, settings: Settings) -> list[Array]:
    """Given the arguments and then the results without the `skipped` rows, the whole results."""
    count = len(function.arguments)
    safe = choose(function, settings, len(skipped), arrays[-1].dtype, "cpu")[1]
    return _safe_pass(function, safe, skipped, arrays[:count], list(arrays[count:]))


def _by_result(function: Function, blocks: Sequence[Array]) -> list[list[Array]]:
    """The blocks of the output matrix that make up each result, and then the guards."""
    groups: list[list[Array]] = [[] for _ in function.result_bounds]
    start = 0
    for block in blocks:
        if len(block):
            groups[np.searchsorted(function.result_bounds, start, "right") - 1].append(block)
        start += len(block)
    return groups


def _results(function: Function, groups: list[list[Array]], counted: Array, dtype: Any) -> list[Array]:
    """A sum over rows takes only those that are `counted`."""
    results = []
    for blocks, group in zip(groups, function.results):
        if group.by_row:
            blocks = [jnp.broadcast_to(block, (len(block), counted.shape[1])) for block in blocks]
        else:
            blocks = [jnp.where(counted, block, 0).sum(1, keepdims=True) for block in blocks]
        results.append(jnp.concatenate(blocks or [jnp.zeros((0, counted.shape[1] if group.by_row else 1), dtype)]))
    return results


def _plain_pass(function: Function, plain: Pass, bound: Array, arguments: Sequence[Array]) -> list[Array]:
    """The results, then which rows are doubtful."""
    dtype, rows = bound.dtype, bound.shape[1]

    def chunk(bound: Array, arguments: Sequence[Array], fresh: Any) -> list[Array]:
        *groups, guards = _by_result(function, plain.lowering.run(Plain, arguments, dtype))
        least = jnp.concatenate([jnp.broadcast_to(guard, (len(guard), bound.shape[1])) for guard in guards]).min(0)
        trusted = function.is_exact(least, bound, dtype)
        return [*_results(function, groups, trusted & fresh, dtype), ~trusted]

    if rows <= plain.rows:
        return chunk(bound, arguments, True)

    # Each chunk takes some rows from every device's share, so that sharded rows stay where they are.
    shares = jax.device_count() if rows % jax.device_count() == 0 else 1
    each, size = rows // shares, max(1, min(plain.rows, rows // shares))
    by_row = [group.by_row for group in function.results] + [True]

    def cut(x: Array, start: Array) -> Array:
        return lax.dynamic_slice_in_dim(x.reshape(len(x), shares, each), start, size, 2).reshape(len(x), shares * size)

    def step(state: tuple[Array, Array, list[Array]]) -> tuple[Array, Array, list[Array]]:
        done, _, totals = state
        start = jnp.minimum(done, each - size)  # the last chunk overlaps the one before it
        own = [cut(x, start) if group.by_row else x for x, group in zip(arguments, function.arguments)]
        parts = chunk(cut(bound, start), own, jnp.tile(start + jnp.arange(size) >= done, shares))
        totals = [
            lax.dynamic_update_slice_in_dim(total, part.reshape(len(part), shares, size), start, 2)
            if rowwise
            else total + part
            for total, part, rowwise in zip(totals, parts, by_row)
        ]
        return done + size, parts[-1].mean() < 0.9, totals  # where plain floats nearly always fail, give them up

    first = [
        blank((count, shares, each), dtype) if rowwise else jnp.zeros((count, 1), dtype)
        for count, rowwise in zip(np.diff(function.result_bounds).tolist(), by_row)
    ]
    state = jnp.int32(0), jnp.array(True), [*first, jnp.ones((1, shares, each), bool)]
    totals = lax.while_loop(lambda state: (state[0] < each) & state[1], step, state)[2]
    return [total.reshape(len(total), rows) if rowwise else total for total, rowwise in zip(totals, by_row)]


def _safe_pass(
    function: Function, safe: Pass, doubtful: Array, arguments: Sequence[Array], results: list[Array]
) -> list[Array]:
    rows, dtype, count = len(doubtful), results[0].dtype, doubtful.sum()
    kind = Wider if function.takes_logs else Wide
    room = rows + -rows % safe.rows

    def step(which: Array, k: Array, results: list[Array]) -> list[Array]:
        index = lax.dynamic_slice_in_dim(which, k * safe.rows, safe.rows)
        own = [
            x.at[:, index].get(mode="clip") if group.by_row else x for x, group in zip(arguments, function.arguments)
        ]
        groups = _by_result(function, safe.lowering.run(kind, own, dtype))
        return [
            result.at[:, index].set(part, mode="drop", indices_are_sorted=True) if group.by_row else result + part
            for result, part, group in zip(
                results, _results(function, groups, index[None] < rows, dtype), function.results
            )
        ]

    def redone(results: list[Array]) -> list[Array]:
        which = jnp.flatnonzero(doubtful, size=room, fill_value=rows).astype(jnp.int32)
        return lax.fori_loop(0, -(-count // safe.rows), partial(step, which), results)

    # A loop alone would not do: where one chunk has all the rows, XLA moves its body out, and so always runs it.
    return lax.cond(count > 0, redone, lambda results: results, results)
