"""Machine code for one short tape, which keeps values in registers where the interpreter goes through its slots.

The processor can only fetch so many bytes of instructions in a cycle, so every address is kept within a one-byte offset
of some register.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from einpgm.backends.numba.meanings import block_function, execute
from einpgm.backends.numba.schedule import PAIRED, Tape
from einpgm.circuit.instructions import LINE, Plain, Value
from einpgm.compiler.machine_code import MachineCode, object_code
from einpgm.compiler.writing import DOUBLE, INT

_POINTER = DOUBLE.as_pointer()
_REGISTERS = 26  # of the 32, for values that wait to be read
_PAGE = 256  # numbers or vectors that a one-byte offset reaches from their middle
_PAGES = 8  # of slots that have a register


class Unrolled:
    """The code at `address` lasts as long as this does."""

    def __init__(self, tape: Tape) -> None:
        _trace(tape, rehearsal := _Rehearsal())
        _trace(tape, tracer := _Tracer(rehearsal.next_reads))
        self.numbers = tracer.finish(), tape.c  # which the code reads
        self.code = MachineCode(object_code(tracer.b.module))
        self.address = self.code.address("block")


def _trace(tape: Tape, v: Any) -> None:
    start = term = 0
    for kind, count, stop in tape.runs.tolist():
        members = 1 + kind // PAIRED
        for number in range(start, stop, members):
            execute(v, kind, _Instruction(v, tape, number, term, count))
            term += members * count
        start = stop


class _Instruction:
    """Every index and coefficient is known. A term is its index in the tape."""

    def __init__(self, v: Any, tape: Tape, number: int, first: int, count: int) -> None:
        self.v, self.tape, self.targets, self.first, self.count = v, tape, tape.targets[number:], first, count

    def a(self, term: int) -> Value:
        return self.v.fetch(int(self.tape.a[term]))

    def b(self, term: int, member: int = 0) -> Value:
        return self.v.fetch(int(self.tape.b[term + member * self.count]))

    def c(self, term: int, member: int = 0) -> float:
        return float(self.tape.c[term + member * self.count])

    def position(self, term: int) -> Value:
        return self.v.literal(float(term - self.first))

    def read(self) -> Value:
        return self.v.input(int(self.c(self.first)))

    def look_up(self, position: Value) -> Value:
        return self.v.lookup(_address(self.tape.c), INT(self.first), position)

    def store(self, x: Value, member: int = 0) -> None:
        self.v.keep(int(self.targets[member]), x)

    def write(self, x: Value) -> None:
        self.v.emit(int(self.targets[0]), x)

    def add(self, x: Value) -> None:
        raise ValueError("A tape that sums over its rows cannot be unrolled.")

    def fold(self, step: Callable[[list[Value], int], list[Value]], state: list[Value]) -> list[Value]:
        return reduce(step, range(self.first + 1, self.first + self.count), state)


class _Rehearsal:
    """Notes, for each load and store, when that value is next read."""

    def __init__(self) -> None:
        self.next_reads: list[float] = []
        self.last: dict[int, int] = {}

    def __getattr__(self, name: str) -> Any:
        return lambda *_: None

    def fetch(self, slot: int) -> None:
        if slot in self.last:
            self.next_reads[self.last[slot]] = len(self.next_reads)
        self.keep(slot, None)

    def keep(self, slot: int, _: None) -> None:
        self.last[slot] = len(self.next_reads)
        self.next_reads.append(math.inf)


class _Tracer(Plain):
    def __init__(self, next_reads: list[float]) -> None:
        builder, self.args = block_function()
        super().__init__(builder, LINE)
        self.next_reads, self.coefficients = iter(next_reads), list[float]()
        self.first = self.c = self._opaque(self.args.slots)  # `finish` gives it the coefficients' address
        self.pages: dict[int, Any] = {}
        self.held: dict[int, tuple[float, Any, bool]] = {}  # by slot: the next read, the value, whether it is stored

    def finish(self) -> np.ndarray:
        coefficients = np.array(self.coefficients, np.float64)
        self.first.replace_usage(self.args.slots, _address(coefficients))
        self.b.ret_void()
        return coefficients

    def constant(self, value: float) -> Any:
        """One is read at run time, since a product that the compiler worked out would raise no flag."""
        return self.literal(1) if value == 1 and isinstance(value, float) else super().constant(value)

    def literal(self, c: float) -> Any:
        page, index = divmod(len(self.coefficients), _PAGE)
        if not index:
            self.c = self._opaque(self.b.gep(self.c, [INT(_PAGE if page else _PAGE // 2)]))
        self.coefficients.append(c)
        return self.splat(self.b.load(self.b.gep(self.c, [INT(index - _PAGE // 2)])))

    def fetch(self, slot: int) -> Any:
        if slot in self.held:
            return self._hold(slot, *self.held.pop(slot)[1:])
        return self._hold(slot, self.b.load(self._slot(slot), align=8) if slot else self.constant(1.0), True)

    def keep(self, slot: int, x: Any) -> None:
        self._hold(slot, x, not slot)  # the first holds one

    def _hold(self, slot: int, x: Any, is_stored: bool) -> Any:
        """With no register to spare, let go of the value that is read last."""
        if (when := next(self.next_reads)) < math.inf:
            self.held[slot] = when, x, is_stored
        if len(self.held) > _REGISTERS:
            _, value, is_stored = self.held.pop(slot := max(self.held, key=self.held.__getitem__))
            if not is_stored:
                self.b.store(value, self._slot(slot), align=8)
        return x

    def _slot(self, slot: int) -> Any:
        middle = min(slot // _PAGE, _PAGES - 1) * _PAGE + _PAGE // 2
        if middle not in self.pages:
            self.pages[middle] = self._opaque(self.b.gep(self.args.slots, [INT(LINE * middle)]))
        return self.at(self.pages[middle], INT(LINE * (slot - middle)))

    def _opaque(self, pointer: Any) -> Any:
        """The compiler cannot see through it, and so keeps it in a register."""
        return self.b.asm(ir.FunctionType(_POINTER, [_POINTER]), "", "=r,0", [pointer], False)

    def scale(self, x: Any, c: float) -> Any:
        return x if c == 1 else self.times(x, self.literal(c))

    def allows(self, code: Any, state: float) -> Any:
        return super().allows(code, DOUBLE(state))

    def input(self, entry: int) -> Any:
        return self.b.load(self._cell(self.args.inputs, self.args.input_stride, self.args.source, entry), align=8)

    def emit(self, entry: int, x: Any) -> None:
        self.stream(self._cell(self.args.out, self.args.out_stride, self.args.place, entry), x)

    def _cell(self, array: Any, stride: Any, column: Any, entry: int) -> Any:
        return self.at(self.b.gep(array, [column]), self.b.mul(stride, INT(entry)))


def _address(array: np.ndarray) -> Any:
    return INT(array.ctypes.data).inttoptr(_POINTER)
