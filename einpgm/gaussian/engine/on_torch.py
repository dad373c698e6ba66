"""A program as a function that PyTorch can differentiate in reverse, to any order. It runs on the host, in float64."""

from typing import Any

import torch

from einpgm.arrays import Array, concrete
from einpgm.gaussian.engine.programs import Call, run


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(call: Any, *arrays: Array) -> tuple[Array, ...]:
        return tuple(torch.from_numpy(x).to(arrays[0]) for x in run(call(), *map(concrete, arrays)))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _: object) -> None:
        context.call = inputs[0]()
        context.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(context: Any, *backs: Array) -> tuple[Array, ...]:
        call, (shared, *arrays) = context.call, context.saved_tensors
        by_case, by_step = apply(
            call._replace(program=call.program.adjoint), shared, *map(torch.cat, zip(arrays, backs))
        )
        reads = call.program.shape.reads
        return None, by_case[reads:].sum(1), by_case[:reads], by_step

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], call: Any, *arrays: Array) -> tuple[Any, ...]:
        def at(k: int) -> list[Array]:
            return [x if axis is None else x.select(axis, k) for x, axis in zip(arrays, axes[1:])]

        return tuple(map(torch.stack, zip(*(apply(call(), *at(k)) for k in range(info.batch_size))))), (0, 0)


def apply(call: Call, shared: Array, columns: Array, step_columns: Array) -> tuple[Array, Array]:
    return _Run.apply(lambda: call, shared, columns, step_columns)  # PyTorch would take a named tuple apart
