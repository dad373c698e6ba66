"""What einpgm's primitives share: their registration, and their lowering by way of Python."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from einpgm.arrays import with_usual_promotion


def define(
    primitive: Primitive,
    static: Sequence[str],
    *,
    shapes: Callable[..., Any],
    jvp: Callable[..., Any],
    transpose: Callable[..., Any],
    batch: Callable[..., Any],
    lower: Callable[..., Any],
    lower_for_cpu: Callable[..., Any],
) -> None:
    """`static` names its parameters. Outside `jit` it is compiled all the same."""
    compiled = jax.jit(lambda *arrays, **params: primitive.bind(*arrays, **params), static_argnames=static)

    def run(*arrays: Any, **params: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(*arrays, **params)

    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(shapes)
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    batching.primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, lower)
    mlir.register_lowering(primitive, lower_for_cpu, "cpu")


@with_usual_promotion
def untyped(ctx: Any, python: Any, operands: Sequence[Any], avals: Sequence[Any], **params: Any) -> Any:
    """Lower a Python function. Its loops need not say how their values are sharded; the compiler works that out."""
    avals_in, avals_out = ([jax.core.ShapedArray(x.shape, x.dtype) for x in xs] for xs in (avals, ctx.avals_out))
    return mlir.lower_fun(python)(ctx.replace(avals_in=avals_in, avals_out=avals_out), *operands, **params)


def may_call_out(ctx: Any) -> bool:
    """A call to our own kernels can be neither spread over devices nor exported."""
    alone = getattr(ctx.module_context.axis_context, "num_devices", 0) == 1
    return alone and not ctx.module_context.lowering_parameters.for_export
