"""The tape in float32, with twice the lanes. A block of rows that leaves that range is done again in float64."""

from typing import Self

import numpy as np

from einpgm.arrays import fits
from einpgm.backends.base import Worker, aligned
from einpgm.backends.numba import TAPE, kernel
from einpgm.backends.numba.interpreter import interpreter
from einpgm.backends.numba.tape import TapeExecutable
from einpgm.circuit.nodes import LOOKUP
from einpgm.compiler.flags import alarms
from einpgm.program.packing import in_float32

_WHOLE = 1 << 24  # the positions that a float32 holds exactly


class Single:
    engine, dtype = TAPE, np.dtype(np.float32)

    def __init__(self, double: TapeExecutable) -> None:
        self.double, self.program, self.lanes = double, double.program, 2 * double.lanes
        self.tape, footprint = double.tape._replace(c=double.tape.c.astype(self.dtype)), double.footprint
        self.footprint = footprint._replace(
            shared_bytes=footprint.shared_bytes + self.tape.c.nbytes,
            thread_bytes=2 * footprint.thread_bytes,
            row_bytes=2 * footprint.row_bytes + 32 * self.program.output_starts[-1],
        )

    @classmethod
    def of(cls, double: TapeExecutable) -> Self | None:
        """None if its own numbers do not fit."""
        runs, inputs = double.tape.runs, double.program.signature.entries
        are_positions_exact = runs[runs[:, 0] == LOOKUP, 1].max(initial=inputs) <= _WHOLE
        return cls(double) if alarms() and are_positions_exact and fits(double.tape.c, cls.dtype) else None

    def load(self) -> None:
        self.double.load()
        self._attempt(np.empty(0, self.dtype), np.empty((0, 0)), np.empty((0, 0), self.dtype), 0, np.empty(0, np.bool_))

    def worker(self) -> Worker:
        slots, double = aligned(self.tape.slots * self.lanes, self.dtype), self.double.worker()
        slots[: self.lanes] = 0

        def run(inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
            todo = np.ones(count, np.bool_)
            if count >= self.lanes:
                self._attempt(slots, inputs, out, first, todo)
            if not len(left := np.flatnonzero(todo)):
                return False
            double(inputs.take(left, 1), exact := np.empty((len(out), len(left))), 0, len(left))
            out[:, first + left] = in_float32(exact)
            return True

        return run

    def _attempt(self, slots: np.ndarray, inputs: np.ndarray, out: np.ndarray, first: int, todo: np.ndarray) -> None:
        code, ends = interpreter(self.lanes, dtype=self.dtype), (inputs, out, 0, first)
        kernel.run(code, self.lanes, 0, self.tape, slots, slots, ends, todo, alarms(), True)
