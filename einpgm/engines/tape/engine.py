"""The tape engine.

Rows first run in plain float64. The processor's status flags say whether any operation in a block of rows
underflowed or overflowed; only such blocks run again, with an exponent for each entry.
"""

import struct
import sys
from collections.abc import Sequence
from functools import cache, cached_property, partial

import numba
import numpy as np
from llvmlite import binding

from einpgm.engines.base import LANES, Footprint, Worker
from einpgm.engines.flags import alarms
from einpgm.engines.memory import aligned
from einpgm.engines.tape import kernel
from einpgm.engines.tape.circuit import LOOKUP, Circuit
from einpgm.engines.tape.instructions import SUM_LANES
from einpgm.engines.tape.lanes import prototype
from einpgm.engines.tape.schedule import Tape, tape_of
from einpgm.engines.tape.unrolling import Unrolled
from einpgm.planning.program import LOOKUP_COST, Program

_FEW_SLOTS = 1 << 14  # which stay in cache with twice the lanes
_FEW_TERMS = 1 << 14  # which take about five seconds to unroll
_PADDING = 10_000  # terms of a single lane that take as long as padding a block


class TapeEngine:
    """The `shared` inputs are parameters, the same for every row; the `summed` outputs are added up over the rows."""

    def __init__(
        self, program: Program, circuit: Circuit, shared: np.ndarray | None = None, summed: np.ndarray | None = None
    ) -> None:
        self.program, self.shared, self.summed = program, shared, summed
        self._idle: list[np.ndarray] = []  # slots, which the system would take long to clear again for each call
        self._idle_rows: list[_Row] = []
        self._code: Unrolled | None = None
        self.circuit = circuit if shared is not None and shared.any() else None
        self.tape, self.factors = tape_of(circuit, shared, summed, absorb=True)
        self.lanes = 2 * LANES if self.tape.slots <= _FEW_SLOTS and _has_wide_vectors() else LANES
        kinds, counts, ends = self.tape.runs.T.astype(np.int64)
        self.terms = int(np.where(kinds == LOOKUP, LOOKUP_COST, counts) @ np.diff(ends, prepend=0))
        self.footprint = Footprint(
            shared_bytes=sum(part.nbytes for part in self.tape[:-1]),
            thread_bytes=8 * self.lanes * self.tape.slots + 8 * LANES * program.output_starts[-1] * (summed is None),
            row_bytes=8 * program.input_starts[-1] + 8,
            chunk_seconds=2e-5,
            row_seconds=1.3e-10 * self.terms + 1e-9 * program.output_starts[-1],
        )

    @cached_property
    def _unabsorbed(self) -> tuple[Tape, np.ndarray]:
        """Wide numbers need coefficients of modest size, which parameters need not be."""
        assert self.circuit is not None
        return tape_of(self.circuit, self.shared, self.summed, absorb=False)

    def unroll(self) -> None:
        """Give a short tape with no parameters its own machine code. That only pays with AVX-512's registers."""
        if self._code is None and self.terms <= _FEW_TERMS and sys.platform == "linux" and _has_wide_vectors():
            assert self.shared is None and self.summed is None
            self._code = Unrolled(self.tape)

    def worker(self, parameters: np.ndarray | None = None, totals: np.ndarray | None = None) -> Worker:
        """`parameters` has an entry for each input, then a one. Given `totals` to add to, it writes no logs."""
        plain, flags = self.tape, alarms()
        if self.circuit is not None:
            try:
                with np.errstate(under="raise", over="raise", invalid="ignore"):
                    plain = _with(plain, self.factors, parameters)
            except FloatingPointError:
                flags = 0
        summing = self.summed is not None and bool(self.summed.any())
        lanes = LANES if summing else self.lanes
        fewest = LANES if summing else 4 + _PADDING // len(plain.a)  # rows for which a block beats single lanes
        sums = aligned(self.program.output_starts[-1] * SUM_LANES * summing)

        def attempt(tape: Tape, width: int, wide: bool, *where: np.ndarray | int) -> int:
            try:
                own = self._idle.pop()
            except IndexError:
                own = slots_for(tape, lanes=self.lanes)
            own = own if len(own) >= tape.slots * self.lanes else slots_for(tape, lanes=self.lanes)
            if summing:
                sums[:] = 0
            rest = (0, totals is None, 0) if wide else (flags, totals is None, self._code.address if self._code else 0)
            failures = kernel.run(prototype(width, wide), tape, own, sums, *where, *rest)
            self._idle.append(own)
            if summing and totals is not None and not failures:
                totals[:] += sum(sums.reshape(-1, SUM_LANES).T)
            return failures

        def part(inputs: np.ndarray, out: np.ndarray, first: int, start: int, stop: int) -> bool:
            todo = np.empty(stop - start, np.bool_)
            width = lanes if len(todo) >= 8 * lanes else LANES if len(todo) >= LANES else 1
            todo.fill(True)
            if flags and not attempt(plain, width, False, inputs, out, start, first + start, todo):
                return False
            todo |= summing  # the sums hold the failed blocks too
            wide = plain if self.circuit is None else _with(*self._unabsorbed, parameters)
            attempt(wide, max(1, min(width, LANES) // 2), True, inputs, out, start, first + start, todo)
            return True

        def run(inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
            if fewest <= count < LANES:  # one block, filled up with the last row
                padded = np.empty((len(out), LANES))
                tiny = part(inputs.take(np.minimum(np.arange(LANES), count - 1), 1), padded, 0, 0, LANES)
                out[:, first : first + count] = padded[:, :count]
                return tiny
            # The kernel's last block overlaps the one before it, which a sum would count twice.
            whole = count - count % LANES if summing and count > LANES else count
            tiny = part(inputs, out, first, 0, whole)
            return part(inputs, out, first, whole, count) or tiny if whole < count else tiny

        return run

    def run_row(self, inputs: Sequence[float]) -> np.ndarray | None:
        """The output matrix for one row, or None if plain floats may not do. There is one input to spare."""
        try:
            own = self._idle_rows.pop()
        except IndexError:
            own = _Row(self.tape, self.program)
        out = own.run(inputs)
        self._idle_rows.append(own)
        return out


class _Row:
    """One thread's arguments for single rows. They skip Numba's dispatch, which takes longer than a small tape."""

    def __init__(self, tape: Tape, program: Program) -> None:
        self.shape, self.flags = (program.output_starts[-1], 1), alarms()
        self.inputs, self.todo = np.empty((program.input_starts[-1] + 1, 1)), np.empty(1, np.bool_)
        self.pack = partial(struct.Struct(f"{len(self.inputs)}d").pack_into, self.inputs.data, 0)
        fixed = prototype(1, False), tape, np.zeros(tape.slots), np.empty(0), self.inputs
        signature = tuple(map(numba.typeof, (*fixed, self.inputs, 0, 0, self.todo, 0, True, 0)))
        self.kernel = partial(kernel.run.compile(signature), *fixed)

    def run(self, inputs: Sequence[float]) -> np.ndarray | None:
        self.pack(*inputs)
        self.todo[0], out = True, np.empty(self.shape)
        return None if self.kernel(out, 0, 0, self.todo, self.flags, True, 0) or not self.flags else out


@cache
def _has_wide_vectors() -> bool:
    """With AVX-512, twice the lanes take no more registers."""
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot tell on this platform
        return False


def slots_for(*tapes: Tape, lanes: int = LANES) -> np.ndarray:
    slots = aligned(max(tape.slots for tape in tapes) * lanes)
    slots[:lanes] = 0  # the first instruction reads its slot before it writes it
    return slots


def _with(tape: Tape, factors: np.ndarray, parameters: np.ndarray | None) -> Tape:
    assert parameters is not None
    return tape._replace(c=tape.c * parameters[factors])
