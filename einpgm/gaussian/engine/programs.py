"""Running formulas on NumPy arrays. A case that rounding leaves in doubt goes on to a safer way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from einpgm import loading
from einpgm.errors import QueryError
from einpgm.gaussian.engine import kernel
from einpgm.gaussian.engine.adjoints import Shape, adjoint
from einpgm.gaussian.engine.arithmetic import NumPyLanes
from einpgm.gaussian.engine.formulas import Formulas
from einpgm.gaussian.engine.tapes import Tape, tape_of
from einpgm.runtime.limits import check_result_fits
from einpgm.threads import cores, in_threads, stop_if_failed

LANES = 16
_CHUNK_CELLS = 1 << 18  # of inputs and outputs, which stay in the cache
_LEAST_CHUNK = 256  # rows
_MOST_HISTORY = 1 << 28  # bytes for a thread's saved steps, beyond which it takes one sequence at a time
_THREAD_WORK = 1 << 23  # rows times words of code, which repay starting a thread

Columns = Sequence[np.ndarray] | np.ndarray


class Way:
    """Formulas that are written only when some case needs them."""

    def __init__(self, write: Callable[[], Formulas]) -> None:
        self.write = write

    @cached_property
    def tape(self) -> Tape:
        return tape_of(self.write())


@dataclass(frozen=True, eq=False)
class Program:
    """Ways to the same outputs, quickest first. What the last leaves in doubt, it does again with wide numbers."""

    shape: Shape
    ways: tuple[Way, ...]

    @cached_property
    def adjoint(self) -> Program:
        ways = (Way(partial(lambda way: adjoint(way.write(), self.shape), way)) for way in self.ways)
        return Program(self.shape.adjoint, tuple(ways))


class Call(NamedTuple):
    """All of a run but its numbers."""

    program: Program
    cases: int
    lengths: np.ndarray | None = None  # of the cases, if they are sequences
    uses_numba: bool = True
    starts_wide: bool = False

    @property
    def rows(self) -> int:
        return self.cases if self.lengths is None else int(self.lengths.sum())

    @property
    def stages(self) -> list[tuple[Way, bool]]:
        """Each way to try, and whether with wide numbers."""
        ways = self.program.ways
        return [*((way, False) for way in ways if not self.starts_wide), (ways[-1], True)]


def run(call: Call, shared: np.ndarray, columns: Columns, step_columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The outputs for each case, and those for each step."""
    shape, rows, shared = call.program.shape, call.rows, np.array(shared, np.float64)
    check_result_fits(8 * (shape.writes * call.cases + shape.step_writes * rows))
    outputs, step_outputs = np.empty((shape.writes, call.cases)), np.empty((shape.step_writes, rows))
    if not call.cases:
        return outputs, step_outputs
    threads = max(1, min(cores(), rows * len(call.stages[0][0].tape.code) // _THREAD_WORK))
    size = max(_LEAST_CHUNK, _CHUNK_CELLS // max(1, sum(shape[1:]))) * call.cases // rows
    if call.lengths is not None and call.lengths.min() < call.lengths.max():
        size = max(size, 4 * LANES)  # so that sequences of like lengths can share the lanes
    size = LANES * max(1, min(size // LANES, -(-call.cases // (LANES * threads))))
    firsts = range(0, call.cases, size)
    ends = None if call.lengths is None else np.append(0, np.cumsum(call.lengths))

    def share(k: int, count: int) -> None:
        worker = _Worker(call, shared)
        for first in firsts[len(firsts) * k // count : len(firsts) * (k + 1) // count]:
            stop_if_failed()
            cases = slice(first, min(first + size, call.cases))
            steps = slice(0) if ends is None else slice(ends[cases.start], ends[cases.stop])
            given = [x[cases] for x in columns], [x[steps] for x in step_columns]
            worker.solve(cases, *given, outputs[:, cases], step_outputs[:, steps])

    in_threads(share, min(threads, len(firsts)))
    return outputs, step_outputs


class _Worker:
    """One thread's memory, which it uses again for each chunk of cases."""

    def __init__(self, call: Call, shared: np.ndarray) -> None:
        self.call, self.shared, self.buffers = call, shared, dict[str, np.ndarray]()

    def buffer(self, name: str, *shape: int) -> np.ndarray:
        """It starts on a cache line."""
        size = shape[0] * shape[-1] if len(shape) > 1 else shape[0]
        if name not in self.buffers or len(self.buffers[name]) < size:
            check_result_fits(8 * size)
            memory = np.empty(size + 8)
            self.buffers[name] = memory[-memory.ctypes.data % 64 // 8 :]
        return self.buffers[name][:size].reshape(shape)

    def solve(self, cases: slice, columns: Columns, by_step: Columns, out: np.ndarray, step_out: np.ndarray) -> None:
        call, shape, count, rows = self.call, self.call.program.shape, out.shape[1], step_out.shape[1]
        step_inputs = self.buffer("step inputs", len(by_step), rows)
        step_outputs = self.buffer("step outputs", *step_out.shape)
        for into, column in zip(step_inputs, by_step):
            into[:] = column
        step_outputs[:] = 0
        lengths = np.ones(count, int) if call.lengths is None else call.lengths[cases]
        starts, left = np.cumsum(lengths) - lengths, np.argsort(-lengths, kind="stable")
        for k, (way, is_wide) in enumerate(call.stages):
            chosen: Any = slice(None) if k == 0 and call.lengths is None else left
            tape, longest = way.tape, int(lengths[left[0]])
            width, function, xp = _engine(call, len(left), longest * tape.saved * (1 + is_wide), is_wide)
            padded, stride = -(-len(left) // width) * width, width * (1 + is_wide)
            inputs, outputs = self.buffer("inputs", shape.reads, padded), self.buffer("outputs", shape.writes, padded)
            for into, column in zip(inputs[:, : len(left)], columns):
                into[:] = column[chosen]
            inputs[:, len(left) :] = 0
            doubts, own_lengths, own_starts = np.zeros(padded), np.zeros(padded), np.zeros(padded, np.int64)
            own_lengths[: len(left)], own_starts[: len(left)] = lengths[chosen], starts[chosen]
            slots, history = (
                self.buffer("slots", tape.slots * stride),
                self.buffer("history", longest * tape.saved * stride),
            )
            function(
                xp,
                width,
                stride,
                (tape.code, tape.blocks, tape.constants, self.shared, tape.saved),
                (slots, history, self.buffer("scalars", tape.scalars)),
                (inputs.reshape(-1), outputs.reshape(-1), doubts, own_lengths, own_starts),
                (step_inputs.reshape(-1), step_outputs.reshape(-1), rows),
            )
            out[:, chosen] = outputs[:, : len(left)]
            if not len(left := left[doubts[: len(left)] > 0]):
                break
        step_out[:] = step_outputs
        if len(left):
            raise QueryError(
                f"In {'row' if call.lengths is None else 'sequence'} {cases.start + left.min()}, a variance overflows,"
                " or evidence shrinks it so much that rounding would decide the answer. Use a smaller variance for"
                " what is unknown, and zero for what is exact."
            )


def _engine(call: Call, cases: int, history: int, is_wide: bool) -> tuple[int, Callable[..., None], Any]:
    """How many lanes to use, the kernel, and its `xp`."""
    if not call.uses_numba or not loading.numba_works():
        width = max(1, min(cases, _MOST_HISTORY // (8 * history + 1)))
        return width, np.errstate(all="ignore")(kernel.run), NumPyLanes(width, is_wide)
    width = 1 if call.lengths is not None and (cases < 3 or 8 * LANES * history > _MOST_HISTORY) else LANES
    return width, _compiled(), (True if is_wide else 0.0,) * width  # whose type says which code to make


@cache
def _compiled() -> Callable[..., None]:
    return loading.load("einpgm.compiler").compiled(kernel.run, "einpgm.gaussian.engine.compiling")
