"""The JAX primitive that evaluates a `Function`, with its rules for jvp, transposition and vmap.

JAX never differentiates the lowered code. So a derivative keeps no intermediate values, is exact at zeros, and
has the same guard against underflow as the value.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad

from einpgm import loading
from einpgm.arrays import Array, with_usual_promotion
from einpgm.backends.base import Settings
from einpgm.backends.jax.calling import define, may_call_out, untyped
from einpgm.backends.jax.passes import evaluate, huge_rows, redo
from einpgm.program.function import Function, by_row, pullback, pushforward

_FOLDED = 1 << 24  # entries that vmap may spend on repeating arrays for each row

_primitive = Primitive("einpgm_contract")


def contract(bound: Array, *arguments: Array, function: Function, settings: Settings) -> list[Array]:
    """The function's results; see `passes.evaluate`."""
    return _primitive.bind(bound, *arguments, function=function, settings=settings)


def _shapes(bound: Any, *_: Any, function: Function, settings: Settings) -> list[Any]:
    """The type of `bound` says how the rows are sharded."""
    whole = bound.update(shape=(1, 1), sharding=bound.sharding.update(spec=jax.P()))
    return [
        bound.update(shape=(stop - start, bound.shape[1])) if group.by_row else whole.update(shape=(stop - start, 1))
        for (start, stop), group in zip(pairwise(function.result_bounds), function.results)
    ]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, function: Function, settings: Settings) -> Any:
    results = contract(*primals, function=function, settings=settings)
    changing = tuple(type(tangent) is not ad.Zero and tangent.size > 0 for tangent in tangents[1:])
    if not any(changing):
        return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    given = [tangent for tangent, changes in zip(tangents[1:], changing) if changes]
    return results, contract(*primals, *given, function=pushforward(function, changing), settings=settings)


def _transpose(cotangents: Sequence[Any], bound: Array, *arguments: Any, function: Function, settings: Settings) -> Any:
    linear = tuple(map(ad.is_undefined_primal, arguments))
    seeded = tuple(type(cotangent) is not ad.Zero for cotangent in cotangents)
    known = [jnp.zeros(x.aval.shape, x.aval.dtype) if unknown else x for x, unknown in zip(arguments, linear)]
    given = [cotangent for cotangent, used in zip(cotangents, seeded) if used]
    results = iter(contract(bound, *known, *given, function=pullback(function, linear, seeded), settings=settings))
    return [None, *(next(results) if unknown else None for unknown in linear)]


@with_usual_promotion
def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, function: Function, settings: Settings) -> Any:
    """Fold the mapped axis into the rows or, where that would repeat too much, loop over it."""
    size = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    arrays = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes)]
    mapped, rows = [axis is not None for axis in axes], arrays[0].shape[-1]
    rowwise = [True, *(group.by_row or is_mapped for group, is_mapped in zip(function.arguments, mapped[1:]))]
    entries = sum(x.shape[-2] for x, folds in zip(arrays, rowwise) if folds) + function.result_bounds[-1]
    if size == 0 or (rows > 1 and size * rows * entries > _FOLDED):

        def one(parts: list[Array | None]) -> list[Array]:
            return contract(
                *(x if y is None else y for x, y in zip(arrays, parts)), function=function, settings=settings
            )

        results = jax.lax.map(one, [x if is_mapped else None for x, is_mapped in zip(arrays, mapped)])
        return results, [0] * len(results)

    def fold(x: Array) -> Array:
        return jnp.broadcast_to(x, (size, x.shape[-2], rows)).swapaxes(0, 1).reshape(x.shape[-2], size * rows)

    folded = (fold(x) if folds else x for x, folds in zip(arrays, rowwise))
    results = contract(*folded, function=by_row(function, tuple(rowwise[1:])), settings=settings)
    results = [x.reshape(len(x), size, rows) for x in results]
    results = [x if group.by_row else x.sum(2, keepdims=True) for x, group in zip(results, function.results)]
    return results, [1] * len(results)


def _lower(ctx: Any, *operands: Any, **params: Any) -> Any:
    return untyped(ctx, evaluate, operands, ctx.avals_in, **params)


def _lower_for_cpu(ctx: Any, bound: Any, *operands: Any, function: Function, settings: Settings) -> Any:
    is_free = may_call_out(ctx) and settings.lowering == "auto" and loading.numba_works()
    on_cpu: Any = is_free and loading.load("einpgm.backends.jax.on_cpu")
    if not is_free or not on_cpu.suits(function, ctx.avals_in[0]):
        return _lower(ctx, bound, *operands, function=function, settings=settings, platform="cpu")
    avals = [jax.core.ShapedArray(ctx.avals_in[0].shape[1:], bool), *ctx.avals_in[1:]]
    huge = partial(huge_rows, function)
    (skipped,) = untyped(ctx.replace(avals_out=avals[:1]), huge, [bound, *operands], ctx.avals_in)
    given = [skipped, *operands]
    results = on_cpu.contraction(ctx, function, given, avals)
    if not function.takes_logs:
        return results
    return untyped(ctx, redo, [*given, *results], [*avals, *ctx.avals_out], function=function, settings=settings)


define(
    _primitive,
    ["function", "settings"],
    shapes=_shapes,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    lower=partial(_lower, platform="accelerator"),
    lower_for_cpu=_lower_for_cpu,
)
