"""Feeds the kernel row by row. A row that underflows, or that stays too large, goes to the dense engine."""

from collections.abc import Callable, Sequence

import numpy as np

from einpgm.engines import dense
from einpgm.engines.base import Engine, Feed, Footprint, Worker
from einpgm.engines.memory import scratch
from einpgm.engines.narrow import SECONDS_PER_ROW, SECONDS_PER_STEP, SECONDS_PER_TERM, bounds, kernel, splitting
from einpgm.engines.narrow.steps import Row, row_for, steps_of
from einpgm.machine import cores
from einpgm.planning.program import Program

_TRIED = 16  # rows of a large table
_RECENT = 256  # rows whose time stands for that of the next
_LONG = 20  # times as long as going through its steps, for a row to be split


class Narrow:
    """For a program whose outputs are posteriors or best states, so that a state with no weight does not matter."""

    def __init__(self, program: Program, tables: Sequence[np.ndarray], fallback: Callable[[], Engine]) -> None:
        self.program, self.fallback, self.steps = program, fallback, steps_of(program, tables)
        self.dense = dense.footprint(program)[0]
        self.held_bytes = sum(np.asarray(part).nbytes for part in self.steps)
        self.most_entries = self.dense.row_bytes // 4 + 8 * len(program.steps)  # its blocks are rounded up
        self.row_seconds = 0.0
        self._idle: list[Row] = []
        self._axes: list[int] | None = None
        self._timed = self._offered = self._surveyed = 0  # rows

    @property
    def footprint(self) -> Footprint:
        own = 8 * self.most_entries + 64 * len(self.steps.ops)
        return Footprint(
            self.held_bytes + self.dense.shared_bytes, own, 8 * self.steps.inputs + 8, 1e-5, self.row_seconds
        )

    @property
    def is_known(self) -> bool:
        """Whether it has run enough rows to tell its speed."""
        return self._timed > _TRIED

    def survey(self, feed: Feed, rows: int) -> None:
        """Try a few of the rows, ever more rarely, since their time depends on what they observe."""
        self._offered += rows
        if rows and self._offered > 1.5 * self._surveyed:
            self._surveyed, self._timed = self._offered, min(self._timed, _TRIED // 2)
            for k in range(0, rows, max(8, rows // _TRIED)):
                feed(inputs := np.empty((self.steps.inputs, 1)), slice(k, k + 1))
                self._attempt(inputs[:, 0])

    def worker(self) -> Worker:
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        tiny = False
        for k in range(count):
            if (own := self._attempt(inputs[:, k].copy())) is None:
                tiny |= self.fallback().worker()(inputs[:, k:], out, first + k, 1)
            else:
                out[:, first + k] = own
        return tiny

    def run_row(self, inputs: Sequence[float]) -> np.ndarray | None:
        """As on the tape."""
        out = self._attempt(np.array(inputs[:-1], np.float64))
        return None if out is None else out[:, None]

    def _attempt(self, inputs: np.ndarray) -> np.ndarray | None:
        """One row's outputs, unless it is for the dense engine."""
        try:
            row = self._idle.pop()
        except IndexError:
            row = row_for(self.steps)
        terms, entries = bounds.prepare(self.steps, row, inputs)
        least, seconds = SECONDS_PER_ROW + SECONDS_PER_STEP * len(self.steps.ops), SECONDS_PER_TERM * terms
        out, otherwise = None, self.dense.chunk_seconds + self.dense.row_seconds
        if least + seconds > 2 * otherwise or entries > self.most_entries:
            seconds = 0
        elif seconds > _LONG * least and (axis := self._axis_to_split(row, inputs)) is not None:
            states = range(row.lows[axis], row.lows[axis] + row.counts[axis])
            blocks = np.array_split(scratch(self.most_entries), min(cores(), len(states)))
            out, seconds = splitting.best(self.steps, inputs, axis, states, blocks), seconds / len(blocks)
        else:
            out = kernel.outputs(self.steps, row, inputs, scratch(entries))
        self._idle.append(row)
        self._timed += 1
        seconds += least + otherwise * (out is None)
        self.row_seconds += (seconds - self.row_seconds) / min(self._timed, _RECENT)
        return out

    def _axis_to_split(self, row: Row, inputs: np.ndarray) -> int | None:
        if self._axes is None:
            self._axes = splitting.axes_to_split(self.program, self.steps, inputs)
        return next((axis for axis in self._axes if row.counts[axis] > 1), None)
