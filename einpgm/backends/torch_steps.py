"""A function as dense steps of PyTorch, for tensors that are not on the CPU. It computes in plain float64."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from einpgm import costs
from einpgm.arrays import Array, largest_derivative
from einpgm.backends.layout import chosen, layout_of
from einpgm.backends.numpy import dense
from einpgm.program import Op, Program, Step
from einpgm.program.function import Function

_CHUNK_BYTES = 1 << 30
_MOST_AXES = 24  # of a tensor on a GPU


def repays(function: Function, rows: int, device: Any) -> bool:
    """Whether this should beat a copy to the CPU and back."""
    program = function.program
    if device.type in ("cpu", "mps") or max(len(step.axes) for step in program.steps) >= _MOST_AXES - 1:
        return False  # the second has no float64
    on_cpu = costs.TAPE_TERM * sum(program.scalar_work) + costs.TAPE_OUTPUT * program.output_starts[-1]
    return rows * on_cpu > costs.TORCH_STEP * len(program.steps) * -(-rows // _chunk(program))


def evaluate(function: Function, bound: Array, arguments: Sequence[Array]) -> tuple[list[Array], Array]:
    """The results, and which rows they leave out, since those may have underflowed. Each array has a line for a row."""
    program, dtype, top = function.program, bound.dtype, largest_derivative(bound.dtype.itemsize)
    tables, size, parts = _tables(function, bound.device), _chunk(program), []
    for start in range(0, len(bound), size):
        rows = slice(start, start + size)
        given = [(x[rows] if len(x) > 1 else x).T.double() for x in arguments]
        out = _outputs(function, tables, given, len(bound[rows]))
        least = out[function.result_bounds[-1] :].amin(0)
        trusted = function.is_exact(least, bound[rows, 0].double(), np.dtype(float))
        results = [torch.where(trusted, out[first:stop], 0).T for first, stop in pairwise(function.result_bounds)]
        parts.append([*(x if g.by_row else x.sum(0, True) for x, g in zip(results, function.results)), ~trusted])
    *results, doubtful = map(torch.cat, zip(*parts))
    results = [x if group.by_row else x.sum(0, True) for x, group in zip(results, function.results)]
    # As on the CPU, a derivative at a zero stays finite, since it may yet be multiplied by that zero.
    return [(x.clamp(-top, top) if function.is_linear else x).to(dtype).contiguous() for x in results], doubtful


@lru_cache(maxsize=64)
def _chunk(program: Program) -> int:
    entries = dense.estimate(program).footprint.row_bytes // 8 + max(program.work) + 3 * program.output_starts[-1]
    return max(1, _CHUNK_BYTES // (8 * entries))


@lru_cache(maxsize=16)
def _tables(function: Function, device: Any) -> dict[int, Array]:
    return {i: torch.tensor(function.tables[i], dtype=torch.float64, device=device) for i in function.program.tables}


def _outputs(function: Function, tables: dict[int, Array], arguments: Sequence[Array], rows: int) -> Array:
    """The output matrix. Each tensor has the rows as its last axis, whose length is 1 where they do not differ."""
    program, values, kept = function.program, dict[int, Array](), set(function.program.outputs)
    inputs = {
        j: x[program.input_starts[j] - first : program.input_starts[j + 1] - first]
        for x, span, first in zip(arguments, function.argument_spans, function.argument_bounds)
        for j in span
    }
    for i, step in enumerate(program.steps):
        shape = program.shape(step.axes)
        if step.op in (Op.INPUT, Op.CODE):
            x = inputs[step.detail]  # one that the function ignores is never read
            values[i] = x.reshape(*shape, x.shape[-1])
        elif step.op is Op.TABLE:
            values[i] = tables[step.detail].reshape(*shape, 1)
        elif step.op is Op.FILL:
            values[i] = arguments[0].new_full((*shape, 1), step.detail)
        else:
            values[i] = _step(program, step, *(values[arg] for arg in step.args))
        for dead in set(program.last_read[i]) - kept:
            del values[dead]
    return torch.cat([values[i].reshape(program.entries[i], -1).expand(-1, rows) for i in program.outputs])


def _step(program: Program, step: Step, x: Array, *others: Array) -> Array:
    match step.op:
        case Op.SUM | Op.MAX:
            layout = layout_of(program.sizes, [program.steps[arg].axes for arg in step.args], step.axes)
            x, *rest = (y.permute(order).reshape(*shape, -1) for y, (order, shape) in zip((x, *others), layout.moves))
            x = x * rest[0] if rest else x
            x = (x.sum if step.op is Op.SUM else x.amax)(layout.reduced) if layout.reduced else x
            return x.reshape(*layout.moves[-1][1], -1).permute(layout.moves[-1][0])
        case Op.TAKE:
            axes = program.steps[step.args[0]].axes
            x = x.movedim(list(map(axes.index, step.detail)), list(range(len(step.axes), len(axes))))
            codes = [code.nan_to_num().long().clamp(0, program.sizes[k] - 1) for code, k in zip(others, step.detail)]
            return x[(..., *codes, torch.arange(x.shape[-1], device=x.device))]
        case Op.INDICATOR:
            return ((x == torch.arange(program.size(step.axes), device=x.device)[:, None]) | (x < 0)).double()
        case Op.ARGMAX | Op.DRAW:
            return chosen(x, others[0] if others else None)
        case Op.ADD:
            return x + others[0]
        case Op.DIVIDE:
            return torch.where(x == 0, 0, x / others[0])
        case Op.IS_ZERO:
            return (x == 0).double()
    return x.log() if step.op is Op.LOG else x.exp()
