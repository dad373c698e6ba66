"""Between the rows of an array and the lanes of working memory, which is a transposition."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from einpgm.arrays import largest_derivative
from einpgm.backends.generated.nests import function_in, whole_vector
from einpgm.circuit.instructions import FLOAT32, Plain, Precision
from einpgm.compiler.writing import DOUBLE, INT, cell, converted, counting, vector_at


class Move(NamedTuple):
    """Its function takes the address in working memory, and then that in each lane's row."""

    entries: int
    lanes: int
    inside: Precision
    outside: Precision  # of the array

    def _function(self, module: ir.Module, returns: ir.Type) -> tuple[ir.Function, Any]:
        rows = [self.outside.type.as_pointer()] * self.lanes
        function, b = function_in(module, returns, self.inside.type.as_pointer(), *rows)
        function.args[0].add_attribute("noalias")
        return function, b

    def _in_blocks(self, b: Any, block: Callable[[Any, int], None]) -> None:
        """The last block overlaps the one before it."""
        size = min(self.entries, self.lanes) if self.lanes > 1 else whole_vector(min(self.entries, 16), FLOAT32)
        with counting(b, 0, self.entries, size) as start:
            last = INT(self.entries - size)
            block(b.select(b.icmp_signed("<", start, last), start, last) if self.entries % size else start, size)

    def reading(self, module: ir.Module, finds_shift: bool) -> ir.Function:
        """If it `finds_shift`, it returns minus each lane's largest number: 0 for -inf, and NaN for +inf or any NaN."""
        function, b = self._function(module, ir.VectorType(self.inside.type, self.lanes))
        (memory, *rows), v = function.args, Plain(b, self.lanes, self.inside)
        top, nan = cell(b, v.floats, v.constant(-math.inf)), cell(b, ir.VectorType(ir.IntType(1), self.lanes))
        b.store(nan.type.pointee(None), nan)

        def block(start: Any, size: int) -> None:
            vectors = [converted(b, b.load(vector_at(b, row, start, size), align=1), self.inside.type) for row in rows]
            if self.lanes == 1:
                b.store(vectors[0], vector_at(b, memory, start, size), align=1)
                columns = [_shuffled(b, vectors[0], vectors[0], [k]) for k in range(size * finds_shift)]
            else:
                columns = _transposed(b, [_shuffled(b, x, x, np.arange(self.lanes) % size) for x in vectors])[:size]
                for k, x in enumerate(columns):
                    v.store(memory, b.add(start, INT(k)), x)
            if finds_shift:
                unordered = [b.fcmp_unordered("uno", x, y) for x, y in zip(columns[::2], columns[1::2] + columns[:1])]
                b.store(_in_pairs(b.or_, [*unordered, b.load(nan)]), nan)
                b.store(v.larger(_in_pairs(v.larger, columns), b.load(top)), top)

        self._in_blocks(b, block)
        largest = b.load(top)
        is_valid = b.and_(b.not_(b.load(nan)), b.fcmp_ordered("<", largest, v.constant(math.inf)))
        shift = v.if_above(largest, v.constant(-math.inf), b.fneg(largest), v.constant(0.0))
        b.ret(b.select(is_valid, shift, v.constant(math.nan)))
        return function

    def writing(self, module: ir.Module, is_clipped: bool) -> ir.Function:
        function, b = self._function(module, ir.VoidType())
        memory, *rows = function.args

        def block(start: Any, size: int) -> None:
            if self.lanes == 1:
                vectors = [self._narrowed(b, b.load(vector_at(b, memory, start, size), align=1), is_clipped)]
            else:
                v = Plain(b, self.lanes, self.inside)
                columns = [self._narrowed(b, v.load(memory, b.add(start, INT(k))), is_clipped) for k in range(size)]
                columns += [columns[0].type(ir.Undefined)] * (self.lanes - size)
                vectors = [_shuffled(b, x, x, range(size)) for x in _transposed(b, columns)]
            for row, x in zip(rows, vectors):
                b.store(x, vector_at(b, row, start, size), align=1)

        self._in_blocks(b, block)
        b.ret_void()
        return function

    def _narrowed(self, b: Any, x: Any, is_clipped: bool) -> Any:
        """In the array's type. A number too small for that is zero, without raising a flag."""
        v, limits = Plain(b, x.type.count, self.inside), np.finfo(f"f{self.outside.bits // 8}")
        if is_clipped:
            top = largest_derivative(self.outside.bits // 8)
            x = v.if_above(v.constant(-top), x, v.constant(-top), v.if_above(x, v.constant(top), v.constant(top), x))
        if self.inside.type == DOUBLE != self.outside.type:
            x = v.if_above(v.constant(float(limits.tiny)), v.call("fabs", x), v.constant(0.0), x)
        return converted(b, x, self.outside.type)


def _shuffled(b: Any, x: Any, y: Any, places: Any) -> Any:
    places = list(map(int, places))
    return b.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(places))(places))


def _transposed(b: Any, vectors: list[Any]) -> list[Any]:
    """Swaps the off-diagonal blocks of a square, at every scale."""
    size, places = len(vectors), np.arange(len(vectors))
    for distance in (size >> k for k in range(1, size.bit_length())):
        is_later = places & distance > 0
        for k in places[~is_later]:
            x, y = vectors[k], vectors[k + distance]
            vectors[k] = _shuffled(b, x, y, np.where(is_later, size + places - distance, places))
            vectors[k + distance] = _shuffled(b, x, y, np.where(is_later, size + places, places + distance))
    return vectors


def _in_pairs(join: Callable[[Any, Any], Any], parts: Sequence[Any]) -> Any:
    half = len(parts) // 2
    return join(_in_pairs(join, parts[:half]), _in_pairs(join, parts[half:])) if half else parts[0]
