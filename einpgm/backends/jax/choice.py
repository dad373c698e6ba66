"""The cost model: which lowering runs the plain pass, which the safe one, and on how many rows at a time."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from einpgm import costs, loading, machine
from einpgm.backends.base import Settings
from einpgm.backends.jax.dense import Steps
from einpgm.backends.numpy import dense
from einpgm.program import Op
from einpgm.program.function import Function


class Device(NamedTuple):
    """Rough figures, in seconds."""

    launch: float  # of one operation
    entry: float  # read or written by a dense step
    product: float  # one term of a dense step
    term: float  # of the tape
    cache: int  # bytes that a chunk should stay within, for speed


_CPU = Device(launch=2e-6, entry=2e-10, product=1e-10, term=1.5e-9, cache=1 << 24)
_ACCELERATOR = Device(launch=4e-6, entry=1.5e-12, product=4e-13, term=5e-12, cache=1 << 33)
_LONGEST_COMPILE = 6.0  # that is worth a faster run, unless one call repays more
_CALLS = 10_000  # that a compiled function is assumed to serve


class Pass(NamedTuple):
    lowering: Any
    rows: int  # at a time


@lru_cache(maxsize=32)
def choose(function: Function, settings: Settings, rows: int, dtype: Any, platform: str) -> tuple[Pass, Pass]:
    device, program, itemsize = _CPU if platform == "cpu" else _ACCELERATOR, function.program, np.dtype(dtype).itemsize
    steps = [step for step in program.steps if step.by_row and step.op not in (Op.CODE, Op.INPUT)]
    terms = sum(program.scalar_work)

    def sized(lowering: Any, entries: int, parts: int, most: int) -> Pass:
        row_bytes = itemsize * parts * (entries + program.output_starts[-1])
        fast = max(64, device.cache // row_bytes)
        count = max(1, min(settings.memory // row_bytes, fast, most))
        return Pass(lowering, rows if rows <= count else 1 << count.bit_length() - 1)

    few = 256 if platform == "cpu" else 1 << 16  # the safe pass may have a single row to do
    live = dense.estimate(program).footprint.row_bytes // 8
    widest = live + max(program.work)
    dense_compile, loop_compile = (
        costs.XLA_COMPILING_STEP * len(steps),
        costs.XLA_COMPILING_LOOP + costs.XLA_COMPILING_TERM * terms,
    )
    loop = None
    if settings.lowering == "tape" or 3 * dense_compile > loop_compile:
        loop = _loop(function, dtype, 2 * device.launch / (4 * device.term * min(rows, few)))
    if loop is None:
        lowering = Steps(function, platform)
        return sized(lowering, 2 * live, 1, rows), sized(lowering, widest, 3, few)

    safe = sized(loop, loop.blocks.slots, 3, few)
    segments = loop.blocks.segments
    loop_run = sum(2 * device.launch * len(segment.a) + rows * device.term * segment.a.size for segment in segments)
    entries = sum(program.entries[i] for step in steps for i in step.args if program.steps[i].by_row)
    dense_run = len(steps) * device.launch + rows * (2 * entries * device.entry + terms * device.product)
    saving = loop_run - dense_run
    repays = saving * (_CALLS if dense_compile < _LONGEST_COMPILE else 1) > dense_compile
    if settings.lowering == "dense" or (settings.lowering == "auto" and repays):
        return sized(Steps(function, platform), 2 * live, 1, rows), safe
    return sized(loop, loop.blocks.slots, 1, rows), safe


def _loop(function: Function, dtype: Any, overhead: float) -> Any:
    circuit = _circuit(function, dtype)
    return None if circuit is None else loading.load("einpgm.backends.jax.loop").Loop(function, circuit, overhead)


def _circuit(function: Function, dtype: Any) -> Any:
    """It has no lookups, since a traced code may be out of range."""
    if not loading.numba_works():
        return None
    bits = np.finfo(dtype).maxexp // 8 + 4  # so that a product of four coefficients stays well within range
    circuit_of = loading.load("einpgm.circuit.nodes").circuit_of
    return circuit_of(function.program, function.tables, machine.available_memory() // 2, bits, lookups=False)
