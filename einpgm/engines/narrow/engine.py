"""Feeds the kernel row by row. A row that underflows, or that stays too large, goes to the dense engine."""

from collections.abc import Sequence

import numpy as np

from einpgm.engines import dense
from einpgm.engines.base import Feed, Worker
from einpgm.engines.memory import scratch
from einpgm.engines.narrow import bounds, costs, kernel, splitting
from einpgm.engines.narrow.steps import Row, row_for, steps_of
from einpgm.machine import cores
from einpgm.planning.program import Program

_TRIED = 16  # rows of a large table
_RECENT = 256  # rows whose time stands for that of the next
_LONG = 20  # times as long as going through its steps, for a row to be split
_LONGEST = 2  # seconds for a row, since Ctrl-C cannot stop one


class Narrow:
    """For a program whose outputs are posteriors or best states, so that a state with no weight does not matter."""

    def __init__(self, program: Program, tables: Sequence[np.ndarray]) -> None:
        self.program, self.tables, self.steps = program, tables, steps_of(program, tables)
        self.footprint = self.least = costs.footprint(program)
        whole, setup_seconds = dense.footprint(program)
        self.dense_seconds = setup_seconds + whole.chunk_seconds + whole.row_seconds
        self._idle: list[Row] = []
        self._axes: list[int] | None = None
        self._timed = self._offered = self._surveyed = 0  # rows

    @property
    def is_known(self) -> bool:
        """Whether it has run enough rows to tell its speed."""
        return self._timed > _TRIED

    def survey(self, feed: Feed, rows: int) -> None:
        """Try a few of the rows, ever more rarely, since their time depends on what they observe.

        A lone row is only sized up, or else it would run twice.
        """
        self._offered += rows
        if rows and self._offered > 1.5 * self._surveyed:
            self._surveyed, self._timed = self._offered, min(self._timed, _TRIED // 2)
            for k in range(0, rows, max(8, rows // _TRIED)):
                feed(inputs := np.empty((self.steps.inputs, 1)), slice(k, k + 1))
                self._attempt(inputs[:, 0], rows > 1)

    def worker(self) -> Worker:
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        tiny, fallback = False, None
        for k in range(count):
            if (own := self._attempt(inputs[:, k].copy())) is None:
                fallback = fallback or dense.Dense(self.program, self.tables).worker()
                tiny |= fallback(inputs[:, k:], out, first + k, 1)
            else:
                out[:, first + k] = own
        return tiny

    def run_row(self, inputs: Sequence[float]) -> np.ndarray | None:
        """As on the tape."""
        out = self._attempt(np.array(inputs[:-1], np.float64))
        return None if out is None else out[:, None]

    def _attempt(self, inputs: np.ndarray, runs: bool = True) -> np.ndarray | None:
        """One row's outputs, unless it is for the dense engine."""
        try:
            row = self._idle.pop()
        except IndexError:
            row = row_for(self.steps)
        terms, entries = bounds.prepare(self.steps, row, inputs)
        least, seconds, room = self.least.row_seconds, costs.SECONDS_PER_TERM * terms, self.least.thread_bytes // 8
        out, fits = None, seconds < min(2 * self.dense_seconds, _LONGEST) and entries <= room
        if fits and seconds > _LONG * least and (axis := self._axis_to_split(row, inputs)) is not None:
            states = range(row.lows[axis], row.lows[axis] + row.counts[axis])
            seconds /= (threads := min(cores(), len(states)))
            if runs:
                out = splitting.best(self.steps, inputs, axis, states, np.array_split(scratch(room), threads))
        elif fits and runs:
            out = kernel.outputs(self.steps, row, inputs, scratch(entries))
        self._idle.append(row)
        self._note(least + seconds * fits + self.dense_seconds * (out is None if runs else not fits))
        return out

    def _note(self, seconds: float) -> None:
        self._timed += 1
        mean = self.footprint.row_seconds
        self.footprint = self.least._replace(row_seconds=mean + (seconds - mean) / min(self._timed, _RECENT))

    def _axis_to_split(self, row: Row, inputs: np.ndarray) -> int | None:
        if self._axes is None:
            self._axes = splitting.axes_to_split(self.program, self.steps, inputs)
        return next((axis for axis in self._axes if row.counts[axis] > 1), None)
