"""Machine code for one short tape, which keeps values in registers where the kernel goes through its slots.

The kernel's own Python runs over the tape, with operations that emit their instructions. The processor can only fetch
so many bytes of them in a cycle, so every address is kept within a one-byte offset of some register.
"""

import math
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir

from einpgm.backends.machine_code import MachineCode
from einpgm.backends.numba import kernel
from einpgm.backends.numba.schedule import Tape
from einpgm.circuit.instructions import LINE, UNROLLED, Plain

_INT, _POINTER = ir.IntType(64), ir.DoubleType().as_pointer()
_MATRIX = SimpleNamespace(shape=(0, 1))  # with which the kernel's index into a matrix is the entry's number
_REGISTERS = 26  # of the 32, for values that wait to be read
_PAGE = 256  # numbers or vectors that a one-byte offset reaches from their middle
_PAGES = 8  # of slots that have a register


class Unrolled:
    """The code at `address` lasts as long as this does."""

    def __init__(self, tape: Tape) -> None:
        function = ir.Function(ir.Module(), UNROLLED, "block")
        _trace(tape, rehearsal := _Rehearsal())
        _trace(tape, tracer := _Tracer(function, rehearsal.next_reads))
        self.numbers = tracer.finish(), tape.c  # which the code reads
        self.code = MachineCode(function.module)
        self.address = self.code.address("block")


def _trace(tape: Tape, operations: Any) -> None:
    scope: dict[str, Any] = vars(kernel) | {"v": operations}
    for name, own in vars(kernel).items():
        if isinstance(own, FunctionType) and own.__globals__ is vars(kernel):
            scope[name] = FunctionType(own.__code__, scope, name, own.__defaults__)
    scope["block"](None, tape, None, None, (_MATRIX, _MATRIX, 0, 0), False)


class _Rehearsal:
    """Notes, for each load and store, when that value is next read."""

    def __init__(self) -> None:
        self.next_reads: list[float] = []
        self.last: dict[int, int] = {}

    def __getattr__(self, name: str) -> Any:
        return lambda *_: None

    def load(self, _: None, __: None, slot: int) -> None:
        if slot in self.last:
            self.next_reads[self.last[slot]] = len(self.next_reads)
        self.store(None, slot, None)

    def store(self, _: None, slot: int, __: None) -> None:
        self.last[slot] = len(self.next_reads)
        self.next_reads.append(math.inf)


class _Tracer(Plain):
    """The operations of `lanes`, where every index and coefficient is known."""

    def __init__(self, function: ir.Function, next_reads: list[float]) -> None:
        super().__init__(ir.IRBuilder(function.append_basic_block()), LINE)
        self.inputs, self.out, self.slots = function.args[:3], function.args[3:6], function.args[6]
        self.next_reads, self.coefficients = iter(next_reads), list[float]()
        self.first = self.c = self._opaque(self.slots)  # `finish` gives it the coefficients' address
        self.pages: dict[int, Any] = {}
        self.held: dict[int, tuple[float, Any, bool]] = {}  # by slot: the next read, the value, whether it is stored

    def finish(self) -> np.ndarray:
        coefficients = np.array(self.coefficients, np.float64)
        self.first.replace_usage(self.slots, _address(coefficients))
        self.b.ret_void()
        return coefficients

    def constant(self, value: float) -> Any:
        """One is read at run time, since a product that the compiler worked out would raise no flag."""
        return self.literal(None, 1) if value == 1 and isinstance(value, float) else super().constant(value)

    def literal(self, _: None, c: float) -> Any:  # type: ignore[override]
        page, index = divmod(len(self.coefficients), _PAGE)
        if not index:
            self.c = self._opaque(self.b.gep(self.c, [_INT(_PAGE if page else _PAGE // 2)]))
        self.coefficients.append(c)
        return self.splat(self.b.load(self.b.gep(self.c, [_INT(index - _PAGE // 2)])))

    def load(self, _: None, __: None, slot: int) -> Any:  # type: ignore[override]
        if slot in self.held:
            return self._hold(slot, *self.held.pop(slot)[1:])
        return self._hold(slot, self.b.load(self._slot(slot), align=8) if slot else self.constant(1.0), True)

    def store(self, _: None, slot: int, x: Any) -> None:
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
        middle = min(int(slot) // _PAGE, _PAGES - 1) * _PAGE + _PAGE // 2
        if middle not in self.pages:
            self.pages[middle] = self._opaque(self.b.gep(self.slots, [_INT(LINE * middle)]))
        return self.at(self.pages[middle], _INT(LINE * (int(slot) - middle)))

    def _opaque(self, pointer: Any) -> Any:
        """The compiler cannot see through it, and so keeps it in a register."""
        return self.b.asm(ir.FunctionType(_POINTER, [_POINTER]), "", "=r,0", [pointer], False)

    def scale(self, x: Any, c: float) -> Any:
        return x if c == 1 else self.times(x, self.literal(None, c))

    def allows(self, code: Any, state: float) -> Any:
        return super().allows(code, ir.DoubleType()(float(state)))

    def lookup(self, table: np.ndarray, start: int, position: Any) -> Any:
        return super().lookup(_address(table), _INT(int(start)), position)

    def read(self, _: None, __: Any, entry: int) -> Any:  # type: ignore[override]
        return self.b.load(self._cell(self.inputs, entry), align=8)

    def write(self, _: Any, entry: int, x: Any, __: bool) -> None:
        self.stream(self._cell(self.out, entry), x)

    def _cell(self, matrix: Any, entry: int) -> Any:
        array, stride, column = matrix
        return self.at(self.b.gep(array, [column]), self.b.mul(stride, _INT(int(entry))))


def _address(array: np.ndarray) -> Any:
    return _INT(array.ctypes.data).inttoptr(_POINTER)
