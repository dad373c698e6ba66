"""The JAX primitive that runs a `Loop`. As for a function, its tangent and its transpose are further loops.

So a gradient takes one sweep forward, which keeps what it carried, and one sweep back.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress, pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad

from einpgm import loading
from einpgm.arrays import Array, with_usual_promotion
from einpgm.backends.base import Settings
from einpgm.backends.jax.calling import define, may_call_out, untyped
from einpgm.backends.jax.primitive import contract
from einpgm.backends.loops.folding import folded
from einpgm.backends.scaling import levelled
from einpgm.program.loops import Kind, Loop, linearised, transposed, weighted, with_carried, with_history

_MOST_TERMS = 1 << 18  # of a step on the tape; XLA's dense steps are faster for a larger one

_primitive = Primitive("einpgm_loop")


def run(bound: Array, starts: Array, lengths: Array, *arguments: Array, loop: Loop, settings: Settings) -> list[Array]:
    """The loop's results. `bound` has shape (rows, 1); see `passes.evaluate`."""
    return _primitive.bind(bound, starts, lengths, *arguments, loop=loop, settings=settings)


def _shapes(bound: Any, starts: Any, *_: Any, loop: Loop, settings: Settings) -> list[Any]:
    whole = bound.sharding.update(spec=jax.P())
    return [bound.update(shape=shape, sharding=whole) for shape in loop.shapes(bound.shape[0], starts.shape[0])]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, loop: Loop, settings: Settings) -> Any:
    course, arguments, tangents = primals[:3], primals[3:], tangents[3:]
    found = run(*primals, loop=with_history(loop), settings=settings)
    results = found[: len(loop.results)]
    changes = [type(tangent) is not ad.Zero for tangent in tangents]
    if not any(changes):
        return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    changing = with_carried(changes, loop.arguments)
    given = *loop.replayed(arguments, found), *map(ad.instantiate_zeros, compress(tangents, changing))
    return results, run(*course, *given, loop=linearised(loop, changing), settings=settings)


def _transpose(cotangents: Sequence[Any], *operands: Any, loop: Loop, settings: Settings) -> Any:
    course, unknown = operands[:3], list(map(ad.is_undefined_primal, operands[3:]))
    linear = with_carried(unknown, loop.arguments)
    seeded = with_carried([type(cotangent) is not ad.Zero for cotangent in cotangents], loop.results)
    known = [jnp.zeros((1, 1), course[0].dtype) if chosen else x for x, chosen in zip(operands[3:], linear)]
    given = map(ad.instantiate_zeros, compress(cotangents, seeded))
    results = iter(run(*course, *known, *given, loop=transposed(loop, linear, seeded), settings=settings))
    found = [next(results) if chosen else None for chosen in linear]
    return [None, None, None, *(x if is_wanted else None for x, is_wanted in zip(found, unknown))]


@with_usual_promotion
def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, loop: Loop, settings: Settings) -> Any:
    results = folded(partial(run, settings=settings), loop, arrays, axes)
    return results, [0] * len(results)


def _stepwise(bound: Array, starts: Array, lengths: Array, *arguments: Array, loop: Loop, settings: Settings) -> Any:
    """One contraction for each step, with a row for each sequence. One that has ended repeats the longest."""
    function, dtype, longest, count = weighted(loop.function), bound.dtype, lengths.argmax(), starts.shape[0]
    arguments, bound = levelled(jnp, loop, arguments, bound)  # type: ignore[assignment]
    widths = [max(1, stop - start) for start, stop in pairwise(function.argument_bounds)]

    def step(k: Array, state: tuple[list[Array], list[Array]]) -> tuple[list[Array], list[Array]]:
        (results, errors), live = map(list, state), k < lengths
        owners = jnp.where(live, jnp.arange(count), longest)
        rows = (starts + loop.stride * (lengths - 1 - k if loop.in_reverse else k))[owners]
        carried, given = {i: results[j] for i, j in loop.carried}, []
        for i, (x, kind, group) in enumerate(zip(arguments, loop.arguments, function.arguments)):
            if kind is Kind.IGNORED:
                x = jnp.zeros((count if group.by_row else 1, widths[i]), dtype)
            elif kind is not Kind.SHARED:
                x = carried.get(i, x).at[rows if kind is Kind.ROW else owners].get(mode="clip")
            given.append(x.T)
        found = contract(bound[rows].T, *given, live[None].astype(dtype), function=function, settings=settings)
        for j, (x, kind) in enumerate(zip(found, loop.results)):
            if kind is Kind.ROW:
                results[j] = results[j].at[jnp.where(live, rows, bound.shape[0])].set(x.T, mode="drop")
            elif kind is Kind.CARRIED:
                results[j] = jnp.where(live[:, None], x.T, results[j])
            else:  # Kahan's sum, which keeps a long one accurate in float32
                part = (x.T if kind is Kind.SHARED else jnp.where(live[:, None], x.T, 0)) - errors[j]
                total = results[j] + part
                results[j], errors[j] = total, jnp.where(jnp.isfinite(total), (total - results[j]) - part, 0)
        return results, errors

    results = [jnp.zeros(shape, dtype) for shape in loop.shapes(bound.shape[0], count)]
    errors = [x[:0] if kind is Kind.ROW else x for x, kind in zip(results, loop.results)]
    for i, j in loop.carried:
        results[j] = arguments[i]
    return lax.fori_loop(0, lengths.max(), step, (results, errors))[0]


def _lower(ctx: Any, *operands: Any, **params: Any) -> Any:
    return untyped(ctx, _stepwise, operands, ctx.avals_in, **params)


def _lower_for_cpu(ctx: Any, *operands: Any, loop: Loop, settings: Settings) -> Any:
    is_small = sum(loop.function.program.scalar_work) < _MOST_TERMS
    if not (is_small and may_call_out(ctx) and settings.lowering == "auto" and loading.numba_works()):
        return _lower(ctx, *operands, loop=loop, settings=settings)
    return loading.load("einpgm.backends.jax.on_cpu").sweep(ctx, loop, *operands[1:])


define(
    _primitive,
    ["loop", "settings"],
    shapes=_shapes,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    lower=_lower,
    lower_for_cpu=_lower_for_cpu,
)
