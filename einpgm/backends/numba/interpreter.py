"""The machine code that takes a block of rows through any tape, so that a new model waits for no compiler."""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from einpgm.backends.base import FLOAT64
from einpgm.backends.numba.meanings import KINDS, SUMS, Arguments, block_function, execute
from einpgm.backends.numba.schedule import PAIRED
from einpgm.circuit.instructions import Plain, Value, Wide, precision_of
from einpgm.compiler.keeping import kept
from einpgm.compiler.machine_code import object_code
from einpgm.compiler.writing import INT, cell, counting

_SHORT = 4  # terms. Most sums have no more, and get code for their very length.


@cache
def interpreter(width: int, wide: bool = False, dtype: np.dtype = FLOAT64) -> int:
    """The address of the code for so many rows, in plain or in wide numbers."""
    return kept(_object_code, (width, wide, dtype), partial(_object_code, width, wide, dtype)).address("block")


def _object_code(width: int, wide: bool, dtype: np.dtype) -> bytes:
    b, args = block_function(precision := precision_of(dtype))
    v, start, term = (Wide if wide else Plain)(b, width, precision), cell(b, INT, INT(0)), cell(b, INT, INT(0))
    with counting(b, 0, args.run_count) as run:
        run_kind, run_count, stop = (_word(b, args.runs, b.add(b.mul(run, INT(3)), INT(k))) for k in range(3))
        for kind, count in _cases(b, run_kind, run_count, 0 if wide else _SHORT):
            members = 1 + kind // PAIRED
            with counting(b, b.load(start), stop, members) as number:
                execute(v, kind, instruction := _Instruction(v, args, number, b.load(term), count))
                b.store(b.add(instruction.first, b.mul(count, INT(members))), term)
        b.store(stop, start)
    b.ret_void()
    return object_code(b.module, 1)


def _cases(b: Any, kind: Any, count: Any, short: int) -> Iterator[tuple[int, Any]]:
    """Each kind with its count, which is a constant for a `short` sum. One jump leads to the code for each."""
    length = b.select(b.icmp_unsigned(">", count, INT(short)), INT(0), count)
    switch = b.switch(b.add(b.mul(kind, INT(short + 1)), length), done := b.append_basic_block())
    for known in KINDS:
        for length in range(short + 1):
            if known in SUMS or not length:
                b.position_at_end(case := b.append_basic_block())
                yield known, INT(length) if length else count
                b.branch(done)
            switch.add_case(INT(known * (short + 1) + length), case)
    b.position_at_end(done)


def _word(b: Any, array: Any, index: Any) -> Any:
    return b.zext(b.load(b.gep(array, [index])), INT)


class _Instruction:
    """A term is its index in the tape."""

    def __init__(self, v: Plain, args: Arguments, number: Any, start: Any, count: Any) -> None:
        self.v, self.ir, self.args, self.number, self.count = v, v.b, args, number, count
        self.first = start

    def _of(self, term: Any, member: int) -> Any:
        return self.ir.add(term, self.count) if member else term

    def _target(self, member: int = 0) -> Any:
        return _word(self.ir, self.args.targets, self.ir.add(self.number, INT(member)))

    def a(self, term: Any) -> Value:
        return self.v.load(self.args.slots, _word(self.ir, self.args.a, term))

    def b(self, term: Any, member: int = 0) -> Value:
        return self.v.load(self.args.slots, _word(self.ir, self.args.b, self._of(term, member)))

    def c(self, term: Any, member: int = 0) -> Any:
        return self.ir.load(self.ir.gep(self.args.c, [self._of(term, member)]))

    def position(self, term: Any) -> Value:
        return self.v.literal(self.ir.sitofp(self.ir.sub(term, self.first), self.v.precision.type))

    def read(self) -> Value:
        start = self.ir.mul(self.ir.fptosi(self.c(self.first), INT), self.args.input_stride)
        return self.v.read(self.args.inputs, self.ir.add(start, self.args.source))

    def look_up(self, position: Value) -> Value:
        return self.v.lookup(self.args.c, self.first, position)

    def store(self, x: Value, member: int = 0) -> None:
        self.v.store(self.args.slots, self._target(member), x)

    def write(self, x: Value) -> None:
        index = self.ir.add(self.ir.mul(self._target(), self.args.out_stride), self.args.place)
        self.v.write(self.args.out, index, x, self.ir.icmp_unsigned("!=", self.args.logs, INT(0)))

    def add(self, x: Value) -> None:
        self.v.add_to(self.args.sums, self._target(), x)

    def fold(self, step: Callable[[list[Value], Any], list[Value]], state: list[Value]) -> list[Value]:
        b, is_wide = self.ir, isinstance(self.v, Wide)
        if hasattr(self.count, "constant"):
            return reduce(step, (b.add(self.first, INT(k)) for k in range(1, self.count.constant)), state)
        cells = [[cell(b, self.v.floats) for _ in range(1 + is_wide)] for _ in state]

        def keep(values: list[Value]) -> None:
            for addresses, value in zip(cells, values):
                for address, part in zip(addresses, value if is_wide else [value]):
                    b.store(part, address)

        def held() -> list[Value]:
            return [list(map(b.load, parts)) if is_wide else b.load(parts[0]) for parts in cells]

        keep(state)
        second, stop = b.add(self.first, INT(1)), b.add(self.first, self.count)
        with b.if_then(b.icmp_signed("<", second, stop)), counting(b, second, stop) as term:
            keep(step(held(), term))
        return held()
