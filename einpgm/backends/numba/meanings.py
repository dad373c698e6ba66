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


def execute(v: Any, kind: int, own: Instruction) -> None:
    """`v` has the arithmetic."""
    first, members, kind = own.first, range(1 + kind // PAIRED), kind % PAIRED
    has_b = kind in (nodes.SUM, TOTAL) or (kind == nodes.MAX and len(members) == 1)

    def terms(term: Any) -> list[Value]:
        a = own.a(term)
        scaled = (v.scale(a, own.c(term, member)) for member in members)
        return [v.times(x, own.b(term, member)) if has_b else x for member, x in enumerate(scaled)]

    def larger(x: Value, y: Value) -> Value:
        return v.if_above(y, x, y, x)

    def argmax(state: list[Value], term: Any) -> list[Value]:
        (top, index), (x,) = state, terms(term)
        return [larger(top, x), v.if_above(x, top, own.position(term), index)]

    def folded(join: Callable[[Value, Value], Value]) -> list[Value]:
        return own.fold(lambda totals, term: list(map(join, totals, terms(term))), terms(first))

    def drawn() -> Value:
        """The last positive term that starts at or below the mark."""
        mark, zero = v.times(*folded(v.plus), own.b(first)), own.position(first)

        def step(state: list[Value], term: Any) -> list[Value]:
            (start, index), (x,) = state, terms(term)
            return [v.plus(start, x), v.if_above(start, mark, index, v.if_above(x, zero, own.position(term), index))]

        return own.fold(step, [*terms(first), zero])[1]

    if kind in (nodes.SUM, LINEAR, nodes.MAX):
        for member, x in enumerate(folded(larger if kind == nodes.MAX else v.plus)):
            own.store(x, member)
        return
    others: dict[int, Callable[[], None]] = {
        nodes.ARGMAX: lambda: own.store(own.fold(argmax, [*terms(first), own.position(first)])[1]),
        nodes.DRAW: lambda: own.store(drawn()),
        nodes.DIVIDE: lambda: own.store(v.over(*terms(first), own.b(first))),
        nodes.LOG: lambda: own.store(v.log(*terms(first))),
        nodes.EXP: lambda: own.store(v.exp(*terms(first))),
        nodes.INDICATOR: lambda: own.store(v.allows(own.a(first), own.c(first))),
        nodes.LITERAL: lambda: own.store(v.literal(own.c(first))),
        nodes.READ: lambda: own.store(own.read()),
        nodes.LOOKUP: lambda: own.store(own.look_up(own.a(first))),
        nodes.WRITE: lambda: own.write(*terms(first)),
        QUOTIENT: lambda: own.write(v.over(*terms(first), own.b(first))),
        TOTAL: lambda: own.add(*terms(first)),
    }
    others[kind]()
