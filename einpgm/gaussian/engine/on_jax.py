"""A program as a function that JAX can differentiate in reverse, to any order. It runs on the host, in float64."""

from typing import Any

import jax
import numpy as np
from jax.lax import bitcast_convert_type

from einpgm.arrays import Array, is_traced
from einpgm.gaussian.engine.programs import Call, run


def apply(call: Call, shared: Array, columns: Array, step_columns: Array) -> tuple[Array, Array]:
    shape, dtype = call.program.shape, shared.dtype
    words = (2,) * (dtype.itemsize == 8)  # the last axis of an array's bits

    def on_host(*arrays: np.ndarray) -> list[np.ndarray]:
        with np.errstate(over="ignore"):
            return [x.astype(dtype, copy=False) for x in run(call, *arrays)]

    def on_bits(*arrays: Array) -> list[np.ndarray]:
        """A callback's thread may not have float64 enabled, and JAX would then round the numbers."""
        given = (np.ascontiguousarray(x).view(dtype).reshape(x.shape[: x.ndim - len(words)]) for x in arrays)
        return [x.reshape(-1).view(np.uint32).reshape(x.shape + words) for x in on_host(*given)]

    @jax.custom_vjp
    def function(*arrays: Array) -> Any:
        if not any(map(is_traced, arrays)):  # a callback would be compiled for each call
            return tuple(map(jax.numpy.asarray, on_host(*map(np.asarray, arrays))))
        sizes = (shape.writes, call.cases), (shape.step_writes, call.rows)
        results = [jax.ShapeDtypeStruct(size + words, np.uint32) for size in sizes]
        bits = (bitcast_convert_type(x, np.uint32) for x in arrays)
        found = jax.pure_callback(on_bits, results, *bits, vmap_method="sequential")
        return tuple(bitcast_convert_type(x, dtype) for x in found)

    def backward(arrays: tuple[Array, ...], backs: tuple[Array, Array]) -> tuple[Array, ...]:
        given = (jax.numpy.concatenate(pair) for pair in zip(arrays[1:], backs))
        by_case, by_step = apply(call._replace(program=call.program.adjoint), arrays[0], *given)
        return by_case[shape.reads :].sum(1), by_case[: shape.reads], by_step

    function.defvjp(lambda *arrays: (function(*arrays), arrays), backward)
    return function(shared, columns, step_columns)
