"""Feeds the kernel row by row. A row that underflows, or that stays too large, goes to another engine."""

import numpy as np

from einpgm import costs
from einpgm.backends import base
from einpgm.backends.base import Executable, Footprint, Tables, Worker
from einpgm.backends.numba import NARROW, narrow_least
from einpgm.backends.numba.narrow import bounds, kernel
from einpgm.backends.numba.narrow.steps import Row, row_for, steps_of
from einpgm.program import Program
from einpgm.threads import stop_if_failed

_LONGEST = 2  # seconds for a row, since Ctrl-C cannot stop one
_KEPT_ENTRIES = 1 << 23  # of memory between rows


class Narrow:
    """For a program whose outputs are posteriors or states, so that a state with no weight does not matter.

    Unless it is `forced`, it leaves to `other` each row that would be faster there.
    """

    engine, dtype = NARROW, base.FLOAT64

    def __init__(self, program: Program, tables: Tables, other: Executable, footprint: Footprint, forced: bool) -> None:
        NARROW.check(program)
        self.program, self.steps, self.other, self.forced = program, steps_of(program, tables), other, forced
        self.footprint, self.least = footprint, narrow_least(program)
        self._idle: list[tuple[Row, np.ndarray]] = []  # memory, which the system would take long to clear again

    def load(self) -> None:
        self.other.load()
        row, inputs = row_for(self.steps), self.program.signature.blanks[:, 0].copy()
        bounds.prepare(self.steps, row, inputs)
        kernel.outputs(
            self.steps._replace(ops=self.steps.ops[:0]), row, inputs, np.empty(len(inputs) + self.steps.outputs)
        )

    def worker(self) -> Worker:
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        room = self.other.footprint.least_bytes + self.least.thread_bytes
        elsewhere = np.inf if self.forced else self.other.footprint.seconds(count, room) / count
        most_terms, left = min(elsewhere, _LONGEST) / costs.NARROW_TERM, []
        for k in range(count):
            stop_if_failed()
            if (column := self._attempt(inputs[:-1, k].copy(), most_terms)) is None:
                left.append(k)
            else:
                out[:, first + k] = column
        if not left:
            return False

        def feed(matrix: np.ndarray, rows: slice) -> None:
            matrix[:] = inputs[:, left[rows]]

        out[:, first + np.array(left)], packed = base.run(self.other, feed, len(left), room)
        return packed

    def _attempt(self, inputs: np.ndarray, most_terms: float) -> np.ndarray | None:
        try:
            row, memory = self._idle.pop()
        except IndexError:
            row, memory = row_for(self.steps), np.empty(0)
        (terms, entries), outputs = bounds.prepare(self.steps, row, inputs), None
        if terms < most_terms and 8 * entries <= self.least.thread_bytes:
            memory = memory if len(memory) >= entries else np.empty(entries)
            outputs = kernel.outputs(self.steps, row, inputs, memory)
        self._idle.append((row, memory if len(memory) <= _KEPT_ENTRIES else np.empty(0)))
        return outputs
