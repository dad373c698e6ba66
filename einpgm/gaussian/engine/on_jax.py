"""A program as a function that JAX can differentiate in reverse, to any order. It runs on the host, in float64."""

from typing import Any

import jax
import numpy as np

from einpgm.arrays import Array
from einpgm.gaussian.engine.programs import Call, run


def apply(call: Call, shared: Array, columns: Array, step_columns: Array) -> tuple[Array, Array]:
    shape, dtype = call.program.shape, shared.dtype
    results = tuple(
        jax.ShapeDtypeStruct(x, dtype) for x in [(shape.writes, call.cases), (shape.step_writes, call.rows)]
    )

    def on_host(*arrays: Array) -> tuple[np.ndarray, ...]:
        with np.errstate(over="ignore"):
            return tuple(x.astype(dtype, copy=False) for x in run(call, *map(np.asarray, arrays)))

    @jax.custom_vjp
    def function(*arrays: Array) -> Any:
        if any(isinstance(x, jax.core.Tracer) for x in arrays):
            return jax.pure_callback(on_host, results, *arrays, vmap_method="sequential")
        return tuple(map(jax.numpy.asarray, on_host(*arrays)))  # a new callback would be compiled for each call

    def backward(arrays: tuple[Array, ...], backs: tuple[Array, Array]) -> tuple[Array, ...]:
        given = (jax.numpy.concatenate(pair) for pair in zip(arrays[1:], backs))
        by_case, by_step = apply(call._replace(program=call.program.adjoint), arrays[0], *given)
        return by_case[shape.reads :].sum(1), by_case[: shape.reads], by_step

    function.defvjp(lambda *arrays: (function(*arrays), arrays), backward)
    return function(shared, columns, step_columns)
