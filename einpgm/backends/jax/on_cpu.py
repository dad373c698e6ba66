"""The lowerings that leave XLA for our own engines."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from einpgm.arrays import Array
from einpgm.backends.generated.engine import lanes_for
from einpgm.backends.jax.calling import untyped
from einpgm.backends.jax.foreign import called
from einpgm.backends.loops.runner import runner_of, threads_for
from einpgm.backends.numpy import dense
from einpgm.errors import TooLargeError
from einpgm.program.function import Function
from einpgm.program.loops import Loop, once


def sweep(ctx: Any, loop: Loop, *operands: Any) -> Any:
    """Given those of the primitive, after the bound."""
    return _lowered(ctx.replace(avals_in=ctx.avals_in[1:]), loop, operands, ctx.avals_in[0].shape[0])


def _lowered(ctx: Any, loop: Loop, operands: Sequence[Any], rows: int) -> Any:
    runner, sequences, dtype = runner_of(loop), ctx.avals_in[0].shape[0], ctx.avals_out[0].dtype
    code = None
    if generated := runner.generated(rows, dtype) if sequences else None:
        code = generated.sweep(dtype, lanes_for(sequences, dtype))
        given = ctx.avals_in[2:]
        is_dense = all(x.dtype == dtype for x in given)
        is_dense &= [x.shape for x in given] == loop.argument_shapes(rows, sequences, given)
        code = code if is_dense and threads_for(generated, rows, sequences) == 1 else None  # Python sees to the rest

    def engine(given: list[np.ndarray], results: list[np.ndarray]) -> None:
        runner(given[0], given[1], given[2:], results, rows, failed=code is not None)

    return called(ctx, engine, operands, code)


def suits(function: Function, bound: Any) -> bool:
    """Unless its steps are so large and dense that XLA is faster than the tape."""
    runner = runner_of(once(function))
    try:
        return bool(runner.generated(bound.shape[1], bound.dtype)) or (
            runner.on_tape.row_seconds < dense.estimate(function.program).footprint.row_seconds + 1e-7
        )
    except TooLargeError:
        return False


def contraction(ctx: Any, function: Function, operands: Sequence[Any], avals: Sequence[Any]) -> Any:
    """Given which rows to skip, and then the arguments. Each row is a sequence of one step, or of none."""
    loop, (rows,), dtype = once(function), avals[0].shape, ctx.avals_out[0].dtype
    if not runner_of(loop).generated(rows, dtype):
        on_tape = runner_of(loop).on_tape

        def engine(given: list[np.ndarray], results: list[np.ndarray]) -> None:
            on_tape(np.arange(rows), ~given[0], [x.T for x in given[1:]], [x.T for x in results])

        return called(ctx.replace(avals_in=avals), engine, operands)

    def by_row(skipped: Array, *arguments: Array) -> list[Array]:
        shapes = [(len(x), rows if group.by_row else 1) for x, group in zip(arguments, function.arguments)]
        given = [jnp.broadcast_to(x.astype(dtype), shape).T for x, shape in zip(arguments, shapes)]
        return [jnp.arange(rows, dtype=np.int32), (~skipped).astype(np.int32), *given]

    shapes = [(rows if group.by_row else 1, x.shape[0]) for x, group in zip(avals[1:], function.arguments)]
    given = [jax.core.ShapedArray((rows,), np.int32)] * 2 + [jax.core.ShapedArray(shape, dtype) for shape in shapes]
    made = [jax.core.ShapedArray(x.shape[::-1], dtype) for x in ctx.avals_out]
    operands = untyped(ctx.replace(avals_out=given), by_row, operands, avals)
    results = _lowered(ctx.replace(avals_in=given, avals_out=made), loop, operands, rows)
    return untyped(ctx, lambda *xs: [x.T for x in xs], results, made)
