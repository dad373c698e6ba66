"""What each kind of a tape's instructions does, as LLVM code. The interpreter and unrolled tapes are made of these."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from llvmlite import ir

from einpgm.backends.numba.schedule import LINEAR, PAIRED, QUOTIENT, TOTAL
from einpgm.circuit import nodes
from einpgm.circuit.instructions import FLOAT64, Precision, Value
from einpgm.compiler.writing import DOUBLE, INT, INT32

SUMS = nodes.SUM, LINEAR, nodes.SUM + PAIRED, LINEAR + PAIRED
KINDS = *range(TOTAL + 1), *SUMS[2:], nodes.MAX + PAIRED


class Arguments(NamedTuple):
    """Of the function that takes a block of rows through a tape. A matrix comes with its stride and first column."""

    run_count: Any
    runs: Any
    targets: Any
    a: Any
    b: Any
    c: Any
    slots: Any
    sums: Any
    inputs: Any  # in float64, whatever the precision
    input_stride: Any
    source: Any
    out: Any
    out_stride: Any
    place: Any
    logs: Any  # whether an output that is too small for a float is written as its log


def block_function(precision: Precision = FLOAT64) -> tuple[ir.IRBuilder, Arguments]:
    words, floats = INT32.as_pointer(), precision.type.as_pointer()
    kinds = [INT, *[words] * 4, *[floats] * 3, DOUBLE.as_pointer(), INT, INT, floats, INT, INT, INT]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "block")
    return ir.IRBuilder(function.append_basic_block()), Arguments(*function.args)


class Instruction(Protocol):
    """Its terms are c * a * b, and are named by their position. The second `member` of a pair has the first's `a`."""

    first: Any

    def a(self, term: Any) -> Value: ...
    def b(self, term: Any, member: int = 0) -> Value: ...
    def c(self, term: Any, member: int = 0) -> Any: ...
    def position(self, term: Any) -> Value: ...
    def read(self) -> Value: ...
    def look_up(self, position: Value) -> Value: ...
    def store(self, x: Value, member: int = 0) -> None: ...
    def write(self, x: Value) -> None: ...
    def add(self, x: Value) -> None: ...

    def fold(self, step: Callable[[list[Value], Any], list[Value]], state: list[Value]) -> list[Value]:
        """Go through the terms after the first."""


def execute(v: Any, kind: int, instruction: Instruction) -> None:
    """`v` has the arithmetic."""
    first, members, kind = instruction.first, range(1 + kind // PAIRED), kind % PAIRED
    has_b = kind in (nodes.SUM, TOTAL) or (kind == nodes.MAX and len(members) == 1)

    def terms(term: Any) -> list[Value]:
        a = instruction.a(term)
        scaled = (v.scale(a, instruction.c(term, member)) for member in members)
        return [v.times(x, instruction.b(term, member)) if has_b else x for member, x in enumerate(scaled)]

    def larger(x: Value, y: Value) -> Value:
        return v.if_above(y, x, y, x)

    def argmax(state: list[Value], term: Any) -> list[Value]:
        (top, index), (x,) = state, terms(term)
        return [larger(top, x), v.if_above(x, top, instruction.position(term), index)]

    def folded(join: Callable[[Value, Value], Value]) -> list[Value]:
        return instruction.fold(lambda totals, term: list(map(join, totals, terms(term))), terms(first))

    def drawn() -> Value:
        """The last positive term that starts at or below the mark."""
        mark, zero = v.times(*folded(v.plus), instruction.b(first)), instruction.position(first)

        def step(state: list[Value], term: Any) -> list[Value]:
            (start, index), (x,) = state, terms(term)
            return [
                v.plus(start, x),
                v.if_above(start, mark, index, v.if_above(x, zero, instruction.position(term), index)),
            ]

        return instruction.fold(step, [*terms(first), zero])[1]

    if kind in (nodes.SUM, LINEAR, nodes.MAX):
        for member, x in enumerate(folded(larger if kind == nodes.MAX else v.plus)):
            instruction.store(x, member)
        return
    others: dict[int, Callable[[], None]] = {
        nodes.ARGMAX: lambda: instruction.store(
            instruction.fold(argmax, [*terms(first), instruction.position(first)])[1]
        ),
        nodes.DRAW: lambda: instruction.store(drawn()),
        nodes.DIVIDE: lambda: instruction.store(v.over(*terms(first), instruction.b(first))),
        nodes.LOG: lambda: instruction.store(v.log(*terms(first))),
        nodes.EXP: lambda: instruction.store(v.exp(*terms(first))),
        nodes.INDICATOR: lambda: instruction.store(v.allows(instruction.a(first), instruction.c(first))),
        nodes.LITERAL: lambda: instruction.store(v.literal(instruction.c(first))),
        nodes.READ: lambda: instruction.store(instruction.read()),
        nodes.LOOKUP: lambda: instruction.store(instruction.look_up(instruction.a(first))),
        nodes.WRITE: lambda: instruction.write(*terms(first)),
        QUOTIENT: lambda: instruction.write(v.over(*terms(first), instruction.b(first))),
        TOTAL: lambda: instruction.add(*terms(first)),
    }
    others[kind]()
