"""Loops as one operation of PyTorch. Its derivatives are further loops, so they can be taken to any order."""

from functools import cache
from itertools import compress
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from einpgm import loading
from einpgm.arrays import Array, concrete, has_derivative, is_traced
from einpgm.backends import torch_steps
from einpgm.backends.base import Settings
from einpgm.backends.loops.folding import folded
from einpgm.backends.wide import RESOLVED
from einpgm.errors import QueryError
from einpgm.program.function import Function
from einpgm.program.loops import Kind, Loop, linearised, once, transposed, with_carried, with_history

_named: dict[str, Loop] = {}


def run(*arrays: Array, loop: Loop, settings: Settings | None = None) -> list[Array]:
    """The loop's results, given a bound for each row, the starts, the lengths and its arguments."""
    may_differentiate = (has_derivative(x) or is_traced(x) or _is_dual(x) for x in arrays[3:])
    if not any(map(is_traced, arrays[:3])) and not any(may_differentiate):
        return list(_Run.forward(loop, *arrays))
    return list(_Run.apply(with_history(loop), *arrays)[: len(loop.results)])


def _is_dual(x: Array) -> bool:
    return torch.autograd.forward_ad.unpack_dual(x).tangent is not None


def contract(bound: Array, *arguments: Array, function: Function, settings: Settings) -> list[Array]:
    """As in JAX. Where the evidence forces logs so large that rounding would decide the answers, those are NaN."""
    starts = torch.arange(bound.shape[1], dtype=torch.int32, device=bound.device)
    given = (x.to(bound.dtype).T for x in arguments)
    first, entries = (x.T for x in run(bound.T, starts, torch.ones_like(starts), *given, loop=once(function)))
    is_unresolved = first.isfinite() & (first.abs() > RESOLVED)
    poison = torch.where(is_unresolved, np.nan, 1).to(first.dtype)
    return [torch.where(is_unresolved, first.detach(), first * poison), entries * poison]


def _results(loop: Loop, bound: Array, starts: Array, lengths: Array, *arguments: Array) -> list[Array]:
    if loop.is_sweep or not torch_steps.repays(loop.function, bound.shape[0], bound.device):
        return _on_cpu(loop, bound, starts, lengths, *arguments)
    results, doubtful = torch_steps.evaluate(loop.function, bound, arguments)
    if count := len(rows := doubtful.nonzero()[:, 0]):
        own = [x[rows] if kind is Kind.ROW and len(x) > 1 else x for x, kind in zip(arguments, loop.arguments)]
        redone = _on_cpu(loop, bound[rows], torch.arange(count), lengths[:count], *own)
        for x, part, kind in zip(results, redone, loop.results):
            x[rows if kind is Kind.ROW else 0] += part if kind is Kind.ROW else part[0]
    return results


def _on_cpu(loop: Loop, bound: Array, *arrays: Array) -> list[Array]:
    results = map(torch.from_numpy, on_cpu(bound, *map(concrete, arrays), loop=loop))
    return [x if bound.is_cpu else x.to(bound.device) for x in results]


def on_cpu(
    bound: Array, starts: np.ndarray, lengths: np.ndarray, *arguments: np.ndarray, loop: Loop, settings: object = None
) -> list[np.ndarray]:
    """`run` for NumPy's arrays."""
    if not loading.numba_works():
        raise QueryError("Queries on tensors run on Numba, which is switched off here. Pass NumPy arrays.")
    results = [np.zeros(shape, f"f{bound.itemsize}") for shape in loop.shapes(bound.shape[0], len(starts))]
    loading.load("einpgm.backends.loops.runner").runner_of(loop)(starts, lengths, arguments, results, bound.shape[0])
    return results


@cache
def _name_of(loop: Loop) -> str:
    """For a compiled graph to hold. No other process has the same, so a graph from a cache never gets a wrong loop."""
    _named[name := uuid4().hex] = loop
    return name


@torch.library.custom_op("einpgm::loop", mutates_args=(), schema="(str name, Tensor[] arrays) -> Tensor[]")
def _operation(name: str, arrays: list[Array]) -> list[Array]:
    return _results(_named[name], *arrays)


@_operation.register_fake
def _shapes(name: str, arrays: list[Array]) -> list[Array]:
    return [arrays[0].new_empty(shape) for shape in _named[name].shapes(arrays[0].shape[0], arrays[1].shape[0])]


class _Run(torch.autograd.Function):
    """Its loop ends with the history of what it carries."""

    @staticmethod
    def forward(loop: Loop, bound: Array, starts: Array, lengths: Array, *arguments: Array) -> tuple[Array, ...]:
        arrays = [bound, starts, lengths, *arguments]
        return tuple(_operation(_name_of(loop), arrays) if any(map(is_traced, arrays)) else _results(loop, *arrays))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        ctx.loop, *arrays = inputs
        known = *arrays[:3], *ctx.loop.replayed(arrays[3:], output)
        ctx.save_for_backward(*known)
        ctx.save_for_forward(*known)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array, ...]:
        loop, known, wanted = ctx.loop, ctx.saved_tensors, ctx.needs_input_grad[4:]
        changing = with_carried(wanted, loop.arguments)
        seeded = with_carried([x is not None for x in cotangents], loop.results)
        if all(x is None for x in cotangents) or not any(changing):
            return (None,) * len(ctx.needs_input_grad)
        shapes = loop.shapes(len(known[0]), len(known[1]))
        given = [
            known[0].new_zeros(shape) if x is None else x for x, shape in compress(zip(cotangents, shapes), seeded)
        ]
        ignored = [known[0].new_zeros(1, 1)] * sum(changing)
        linear = (False,) * len(changing) + (True,) * len(ignored)
        results = iter(run(*known, *ignored, *given, loop=transposed(linearised(loop, changing), linear, seeded)))
        return None, None, None, None, *(next(results) if changes else None for changes in changing)

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> tuple[Array, ...]:
        loop, known = ctx.loop, ctx.saved_tensors
        changing = with_carried([x is not None for x in tangents[4:]], loop.arguments)
        pairs = compress(zip(tangents[4:], known[3:]), changing)
        given = [x.new_zeros(len(known[1]), x.shape[1]) if tangent is None else tangent for tangent, x in pairs]
        return tuple(run(*known, *given, loop=linearised(loop, changing)))

    @staticmethod
    def vmap(_: Any, axes: tuple[int | None, ...], loop: Loop, *arrays: Array) -> tuple[Any, Any]:
        results = folded(lambda *xs, loop: _Run.apply(loop, *xs), loop, arrays, axes[1:])
        return tuple(results), (0,) * len(results)
