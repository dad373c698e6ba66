"""The LLVM function for one statement."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite import ir

from einpgm.backends.generated.statements import Apply, Area, Load, State, Statement, Term
from einpgm.circuit.instructions import Plain, Precision
from einpgm.compiler.writing import DOUBLE, INT, cell, converted, counting, vector_at
from einpgm.program import Op

_ACCUMULATORS = 8  # vectors, which hide the latency of their additions
Index = list[Any]  # for each axis, where a tile starts


def function_in(module: ir.Module, returns: ir.Type, *arguments: ir.Type) -> tuple[ir.Function, Any]:
    """A new function that only this module calls, and its builder."""
    function = ir.Function(module, ir.FunctionType(returns, arguments), module.get_unique_name("part"))
    function.linkage = "internal"
    return function, ir.IRBuilder(function.append_basic_block())


def whole_vector(most: int, precision: Precision) -> int:
    """A length of up to `most` that fills its registers. Numbers in a spare part of one could raise a false alarm."""
    return 1 << most.bit_length() - 1 if most * precision.bits >= 128 else 1


def nest(module: ir.Module, statement: Statement, operands: int, lanes: int, precision: Precision) -> ir.Function:
    """It takes the address of the target, and then that of each operand."""
    target = DOUBLE if statement.area is Area.TOTALS else precision.type
    function, b = function_in(module, ir.VoidType(), target.as_pointer(), *[precision.type.as_pointer()] * operands)
    function.args[0].add_attribute("noalias")
    _Nest(b, statement, lanes if statement.area.has_lanes else 1, precision).write()
    b.ret_void()
    return function


class _Numbers(Plain):
    def odd_log(self, x: Any) -> Any:
        """Zeros are common, and need no call."""
        is_rare = self.b.fcmp_unordered("!=", x, self.constant(0.0))
        is_rare = self.b.and_(is_rare, self.is_odd(x))
        return self.where_any(is_rare, lambda: self.call("log", x), self.constant(-math.inf))


class _Nest:
    """Goes through the target in tiles along its last axis.

    With several lanes, a tile has a vector for each entry. With one lane, it is one vector of entries.
    """

    def __init__(self, b: Any, statement: Statement, lanes: int, precision: Precision) -> None:
        self.b, self.statement, self.lanes, self.precision = b, statement, lanes, precision
        self.axis, self.addresses = statement.kept - 1, b.function.args

    def write(self) -> None:
        shape, kept = self.statement.shape, self.statement.kept
        if not kept:
            return self._tile([], 1)
        folds, size = len(shape) > kept, shape[self.axis]
        if self.lanes > 1:
            count = -(-size // -(-size // _ACCUMULATORS)) if folds else 1
        else:
            count = whole_vector(min(size, 8 * _ACCUMULATORS if folds else 16), self.precision)
        whole, is_added = size - size % count, self.statement.area in (Area.SUMS, Area.TOTALS)
        with self._loops(shape[: self.axis]) as outer:
            with counting(self.b, 0, whole, count) as start:
                self._tile([*outer, start], count)
            if whole == size:
                return
            if self.lanes > 1:
                self._tile([*outer, INT(whole)], size - whole)
            elif is_added:
                with counting(self.b, whole, size) as start:
                    self._tile([*outer, start], 1)
            else:  # overlapping the last
                count = whole_vector(max(4, 2 * (size - whole) - 1), self.precision) if count > 2 else 1
                self._tile([*outer, INT(size - count)], count)

    @contextmanager
    def _loops(self, shape: Sequence[int]) -> Iterator[Index]:
        with ExitStack() as stack:
            yield [stack.enter_context(counting(self.b, 0, size)) for size in shape]

    def _tile(self, index: Index, count: int) -> None:
        b, (shape, kept, fold, term, area) = self.b, self.statement
        v = self.v = _Numbers(b, count if self.lanes == 1 else self.lanes, self.precision)
        entries = range(1 if self.lanes == 1 else count)
        if len(shape) == kept:
            values = self._values(term, index, entries)
        else:
            totals = [cell(b, v.floats, v.constant(0.0 if fold is Op.SUM else -math.inf)) for _ in entries]
            best = cell(b, v.floats, v.constant(0.0))
            with self._loops(shape[kept:]) as inner:
                for total, x in zip(totals, self._values(term, index + inner, entries)):
                    old = b.load(total)
                    b.store(v.plus(old, x) if fold is Op.SUM else v.larger(x, old), total)
                    if fold is Op.ARGMAX:
                        b.store(v.if_above(x, old, self._state(inner[0]), b.load(best)), best)
            values = [b.load(total) for total in ([best] if fold is Op.ARGMAX else totals)]
        start = self._offset(index, [math.prod(shape[axis + 1 : kept]) for axis in range(kept)], self.lanes)
        for k, x in enumerate(values):
            address = vector_at(b, self.addresses[0], b.add(start, INT(k * self.lanes)), v.width)
            if area in (Area.SUMS, Area.TOTALS):
                x = v.plus(b.load(address, align=1), converted(b, x, address.type.pointee.element))
            b.store(x, address, align=1)

    def _offset(self, index: Index, strides: Sequence[int], unit: int) -> Any:
        total = INT(0)
        for position, stride in zip(index, strides):
            if stride:
                total = self.b.add(total, self.b.mul(position, INT(stride * unit), flags=["nsw"]), flags=["nsw"])
        return total

    def _state(self, position: Any) -> Any:
        return self.v.splat(self.b.sitofp(position, self.precision.type))

    def _values(self, term: Term, index: Index, entries: range) -> list[Any]:
        """A vector for each entry of the tile, or fewer where they are all the same."""
        values = self._few(term, index, entries)
        return values * (len(entries) // len(values))

    def _few(self, term: Term, index: Index, entries: range) -> list[Any]:
        b, v = self.b, self.v
        match term:
            case Load():
                return self._load(term, index, entries)
            case State(axis) if axis != self.axis:
                return [self._state(index[axis])]
            case State(axis):
                steps = [v.floats([float(k)] * v.width) for k in entries]
                steps = [v.floats(list(map(float, range(v.width))))] if self.lanes == 1 else steps
                return [b.fadd(self._state(index[axis]), step) for step in steps]
            case Apply(op, args):
                parts = [self._few(arg, index, entries) for arg in args]
                operation, count = self._operation(op), max(map(len, parts))
                return [operation(*(part[k % len(part)] for part in parts)) for k in range(count)]
        return [v.constant(term)]

    def _operation(self, op: Op) -> Callable[..., Any]:
        b, v, zero = self.b, self.v, self.v.constant(0.0)

        def where(mask: Any) -> Any:
            return b.select(mask, v.constant(1.0), zero)

        if op is Op.IS_ZERO:
            return lambda x: where(b.fcmp_ordered("==", x, zero))
        if op is Op.INDICATOR:
            return lambda code, state: where(b.or_(b.fcmp_ordered("==", code, state), b.fcmp_ordered("<", code, zero)))
        operations: dict[Op, Any] = {Op.SUM: v.times, Op.ADD: v.plus, Op.DIVIDE: v.over, Op.LOG: v.log, Op.EXP: v.exp}
        return operations[op]

    def _load(self, load: Load, index: Index, entries: range) -> list[Any]:
        b, v, unit = self.b, self.v, self.lanes if load.has_lanes else 1
        array = b.gep(self.addresses[load.operand], [self._offset(index, load.strides, unit)])
        stride = unit * load.strides[self.axis] if self.statement.kept else 0
        across = int(load.has_lanes) if self.lanes > 1 else stride  # from one number of a vector to the next
        offsets = [INT(k * across) for k in range(v.width)]
        for step, size, code in load.picks:
            # A code that is out of range has already made its row's answers NaN.
            state = v.at_most(v.larger(self._few(code, index, range(1))[0], v.constant(0.0)), size - 1.0)
            state = b.fptosi(state, ir.VectorType(ir.IntType(32), v.width))
            moves = (b.sext(b.extract_element(state, INT(k * (self.lanes > 1))), INT) for k in range(v.width))
            offsets = [b.add(offset, b.mul(move, INT(step * unit))) for offset, move in zip(offsets, moves)]
        is_picked = (load.picks and self.lanes > 1) or across > 1

        def vector(start: Any) -> Any:
            if is_picked:
                return v.picked(array, start, lambda k: offsets[k.constant])
            start = b.add(start, offsets[0])
            return (
                b.load(vector_at(b, array, start, v.width), align=1)
                if across
                else v.splat(b.load(b.gep(array, [start])))
            )

        return [vector(INT(k * stride)) for k in (entries if stride else [0])]
