"""The tape engine.

Rows first run in plain float64. The processor's status flags say whether any operation in a block of rows
underflowed or overflowed; only such blocks run again, with an exponent for each entry.
"""

import sys
from functools import cached_property

import numpy as np

from einpgm.backends.base import ALIGNED_ROWS, FLOAT64, LANES, Tables, Worker, aligned
from einpgm.backends.numba import TAPE, Effort, kernel, tape_footprint
from einpgm.backends.numba.interpreter import interpreter
from einpgm.backends.numba.schedule import Tape, tape_of
from einpgm.backends.numba.unrolling import Unrolled
from einpgm.circuit.instructions import SUM_LANES
from einpgm.circuit.nodes import LOOKUP, Circuit, circuit_of
from einpgm.compiler.flags import alarms
from einpgm.compiler.machine_code import has_wide_vectors
from einpgm.loading import load
from einpgm.program import LOOKUP_COST, Program

_FEW_SLOTS = 1 << 14  # which stay in cache with twice the lanes
_FEW_TERMS = 1 << 14  # which take about five seconds to unroll
_PADDING = 10_000  # terms of a single lane that take as long as padding a block
_NOTHING = np.empty(0)


def build(
    program: Program,
    tables: Tables,
    limit: int,
    effort: Effort = Effort.NONE,
    summed: np.ndarray | None = None,
) -> TapeExecutable | None:
    """None if building it would take more than `limit` bytes."""
    # Polishing needs room for its tables and its copies of the circuit.
    if effort and (circuit := circuit_of(program, tables, (limit - 2**21) // 5)):
        circuit = load("einpgm.circuit.polishing").polished(circuit, effort >= Effort.POLISH)
    elif (circuit := circuit_of(program, tables, limit)) is None:
        return None
    unroll = effort is Effort.UNROLL and sys.platform == "linux"
    return TapeExecutable(program, circuit, summed, unroll, has_wide_vectors())


class TapeExecutable:
    """The program's shared inputs are parameters; the `summed` outputs are added up over the rows.

    With `wide_vectors`, a small tape takes twice the lanes, and may be unrolled, which only pays with their registers.
    """

    engine, dtype = TAPE, FLOAT64

    def __init__(
        self, program: Program, circuit: Circuit, summed: np.ndarray | None, unroll: bool, wide_vectors: bool
    ) -> None:
        shared = program.signature.shared
        self.program, self.shared, self.summed = program, shared if shared.any() else None, summed
        self.is_summing = summed is not None and bool(summed.any())
        self._idle: list[np.ndarray] = []  # slots, which the system would take long to clear again for each call
        self.circuit = None if self.shared is None else circuit
        self.tape, self.factors = tape_of(circuit, self.shared, summed, absorb=True)
        self.lanes = 2 * LANES if self.tape.slots <= _FEW_SLOTS and wide_vectors and not self.is_summing else LANES
        self._fewest = LANES if self.is_summing else 4 + _PADDING // len(self.tape.a)  # rows that repay a whole block
        kinds, counts, ends = self.tape.runs.T.astype(np.int64)
        self.terms = int(np.where(kinds == LOOKUP, LOOKUP_COST, counts) @ np.diff(ends, prepend=0))
        thread_bytes = 8 * self.lanes * self.tape.slots + 8 * LANES * program.output_starts[-1] * (summed is None)
        self.footprint = tape_footprint(program, self.terms, sum(part.nbytes for part in self.tape[:-1]), thread_bytes)
        self.code = Unrolled(self.tape) if unroll and wide_vectors and self.terms <= _FEW_TERMS else None

    @cached_property
    def _unabsorbed(self) -> tuple[Tape, np.ndarray]:
        """Wide numbers need coefficients of modest size, which parameters need not be."""
        assert self.circuit is not None
        return tape_of(self.circuit, self.shared, self.summed, absorb=False)

    def wide_tape(self, parameters: np.ndarray | None) -> Tape:
        return self.tape if self.circuit is None else _with(*self._unabsorbed, parameters)

    def plain_tape(self, parameters: np.ndarray | None) -> Tape | None:
        """None if the parameters take a coefficient out of range."""
        if self.circuit is None:
            return self.tape
        try:
            with np.errstate(under="raise", over="raise", invalid="ignore"):
                return _with(self.tape, self.factors, parameters)
        except FloatingPointError:
            return None

    def load(self) -> None:
        worker, none = _Worker(self, self.tape, alarms()), np.empty((0, 0))
        for width, wide in (1, False), (LANES, False), (self.lanes, False), (1, True), (LANES // 2, True):
            worker.attempt(self.tape, width, wide, (none, none, 0, 0), np.empty(0, np.bool_))

    def worker(self, parameters: np.ndarray | None = None, totals: np.ndarray | None = None) -> Worker:
        """`parameters` has an entry for each input, then a one. Given `totals` to add to, it writes no logs."""
        plain = self.plain_tape(parameters)
        return _Worker(self, plain or self.tape, alarms() if plain else 0, parameters, totals)


class _Worker:
    """With no `flags` to watch, every row runs in wide numbers."""

    def __init__(
        self,
        owner: TapeExecutable,
        plain: Tape,
        flags: int,
        parameters: np.ndarray | None = None,
        totals: np.ndarray | None = None,
    ) -> None:
        self.owner, self.plain, self.flags, self.parameters, self.totals = owner, plain, flags, parameters, totals
        self.sums = aligned(owner.program.output_starts[-1] * SUM_LANES) if owner.is_summing else _NOTHING

    def __call__(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        if self.owner._fewest <= count < LANES:  # one block, filled up with the last row
            padded = np.empty((len(out), LANES))
            packed = self.part(inputs.take(np.minimum(np.arange(LANES), count - 1), 1), padded, 0, 0, LANES)
            out[:, first : first + count] = padded[:, :count]
            return packed
        # The kernel's last block overlaps the one before it, which a sum would count twice.
        whole = count - count % LANES if self.owner.is_summing and count > LANES else count
        packed = self.part(inputs, out, first, 0, whole)
        return self.part(inputs, out, first, whole, count) or packed if whole < count else packed

    def part(self, inputs: np.ndarray, out: np.ndarray, first: int, start: int, stop: int) -> bool:
        owner, todo, where = self.owner, np.empty(stop - start, np.bool_), (inputs, out, start, first + start)
        width = owner.lanes if len(todo) >= 8 * owner.lanes else LANES if len(todo) >= LANES else 1
        todo.fill(True)
        if self.flags and not self.attempt(self.plain, width, False, where, todo):
            return False
        todo |= owner.is_summing  # the sums hold the failed blocks too
        self.attempt(owner.wide_tape(self.parameters), max(1, min(width, LANES) // 2), True, where, todo)
        return True

    def attempt(self, tape: Tape, width: int, wide: bool, where: tuple[object, ...], todo: np.ndarray) -> int:
        """How many blocks raised a flag."""
        owner = self.owner
        try:
            slots = owner._idle.pop()
        except IndexError:
            slots = _NOTHING
        slots = slots if len(slots) >= tape.slots * owner.lanes else slots_for(tape, lanes=owner.lanes)
        if owner.is_summing:
            self.sums[:] = 0
        # Unrolled code rounds differently, so whether it runs must not depend on where a small matrix happens to lie.
        unrolled = owner.code.address if owner.code and not wide and len(todo) >= ALIGNED_ROWS else 0
        flags, logs = 0 if wide else self.flags, self.totals is None
        failures = kernel.run(
            interpreter(width, wide), width, unrolled, tape, slots, self.sums, where, todo, flags, logs
        )
        owner._idle.append(slots)
        if owner.is_summing and self.totals is not None and not failures:
            self.totals += sum(self.sums.reshape(-1, SUM_LANES).T)
        return failures


def slots_for(*tapes: Tape, lanes: int = LANES) -> np.ndarray:
    slots = aligned(max(tape.slots for tape in tapes) * lanes)
    slots[:lanes] = 0  # the first instruction reads its slot before it writes it
    return slots


def _with(tape: Tape, factors: np.ndarray, parameters: np.ndarray | None) -> Tape:
    assert parameters is not None
    return tape._replace(c=tape.c * parameters[factors])
