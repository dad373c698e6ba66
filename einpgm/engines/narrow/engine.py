"""Feeds the kernel row by row. A row that underflows, or that stays too large, goes to the dense engine."""

from collections.abc import Callable, Sequence

import numpy as np

from einpgm.engines import dense
from einpgm.engines.base import Engine, Feed, Footprint, Worker
from einpgm.engines.flags import alarms
from einpgm.engines.memory import scratch
from einpgm.engines.narrow import SECONDS_PER_ROW, SECONDS_PER_STEP, SECONDS_PER_TERM, bounds, kernel
from einpgm.engines.narrow.steps import Row, row_for, steps_of
from einpgm.planning.program import Program

_TRIED = 16  # rows of a large table
_RECENT = 256  # rows whose time stands for that of the next


class Narrow:
    """For a program whose outputs are posteriors or best states, so that a state with no weight does not matter."""

    def __init__(self, program: Program, tables: Sequence[np.ndarray], fallback: Callable[[], Engine]) -> None:
        self.program, self.fallback, self.steps = program, fallback, steps_of(program, tables)
        self.dense = dense.footprint(program)[0]
        self.held_bytes = sum(np.asarray(part).nbytes for part in self.steps)
        self.most_bytes = 2 * self.dense.row_bytes + 64 * len(program.steps)  # for blocks that are rounded up
        self.row_seconds = 0.0
        self._idle: list[Row] = []
        self._timed = self._offered = self._surveyed = 0  # rows

    @property
    def footprint(self) -> Footprint:
        shared, inputs = self.held_bytes + self.dense.shared_bytes, 8 * self.steps.inputs + 8
        return Footprint(shared, self.most_bytes + 64 * len(self.steps.ops), inputs, 1e-5, self.row_seconds)

    @property
    def is_known(self) -> bool:
        """Whether it has run enough rows to tell its speed."""
        return self._timed > _TRIED

    def survey(self, feed: Feed, rows: int) -> None:
        """Try a few of the rows, ever more rarely, since their time depends on what they observe."""
        self._offered += rows
        if rows and self._offered > 1.5 * self._surveyed:
            self._surveyed, inputs = self._offered, np.empty((self.steps.inputs, 1))
            self._timed = min(self._timed, _TRIED // 2)
            for k in range(0, rows, max(8, rows // _TRIED)):
                feed(inputs, slice(k, k + 1))
                self._attempt(inputs[:, 0], np.empty(self.steps.outputs))

    def worker(self) -> Worker:
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        tiny = False
        for k in range(count):
            if not self._attempt(inputs[:, k].copy(), out[:, first + k]):
                tiny |= self.fallback().worker()(inputs[:, k:], out, first + k, 1)
        return tiny

    def run_row(self, inputs: Sequence[float]) -> np.ndarray | None:
        """As on the tape."""
        out = np.empty((self.steps.outputs, 1))
        return out if self._attempt(np.array(inputs[:-1], np.float64), out[:, 0]) else None

    def _attempt(self, inputs: np.ndarray, out: np.ndarray) -> bool:
        steps, otherwise = self.steps, self.dense.chunk_seconds + self.dense.row_seconds
        try:
            row = self._idle.pop()
        except IndexError:
            row = row_for(steps)
        terms, entries = bounds.prepare(steps, row, inputs)
        seconds = SECONDS_PER_ROW + SECONDS_PER_STEP * len(steps.ops) + SECONDS_PER_TERM * terms
        if seconds > 2 * otherwise or 8 * entries > self.most_bytes or not alarms():
            seconds, is_done = 0, False
        else:
            memory = scratch(entries)
            outputs = memory[steps.inputs : steps.inputs + steps.outputs]
            memory[: steps.inputs], outputs[:] = inputs, 0
            is_done, out[:] = kernel.run(steps, row, memory, alarms()), outputs
        self._idle.append(row)
        self._timed += 1
        self.row_seconds += (seconds + otherwise * (not is_done) - self.row_seconds) / min(self._timed, _RECENT)
        return is_done
