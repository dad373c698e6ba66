"""The LLVM instructions behind each operation on lanes, for plain and for wide numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from einpgm.compiler.writing import DOUBLE, INT, INT32, call, converted, vector_at

_FUSE = ("contract",)  # the other fast-math flags would break infinities and NaN

SUM_LANES = 4
LINE = 8  # floats in a cache line
Value = Any  # a vector if plain, a pair of vectors if wide


class Precision(NamedTuple):
    """A floating-point format, with the constants of its logarithm and exponential."""

    type: ir.Type
    bits: int
    fraction_bits: int
    bias: int
    root_half: int  # its bits
    ln2: tuple[float, float]  # a sum, whose first part gives an exact product with any exponent
    log_terms: int
    exp_terms: int


FLOAT64 = Precision(DOUBLE, 64, 52, 1023, 0x3FE6A09E667F3BCD, (0.6931471803691238, 1.9082149292705877e-10), 11, 14)
FLOAT32 = Precision(ir.FloatType(), 32, 23, 127, 0x3F3504F3, (0.693359375, -2.12194440e-4), 5, 8)


def precision_of(dtype: np.dtype) -> Precision:
    return FLOAT32 if dtype.itemsize == 4 else FLOAT64


class Plain:
    """Emits the instructions of each operation."""

    def __init__(self, builder: Any, width: int, precision: Precision = FLOAT64) -> None:
        self.b, self.width, self.precision = builder, width, precision
        self.floats, self.ints = ir.VectorType(precision.type, width), ir.VectorType(ir.IntType(precision.bits), width)
        self.bias, self.fraction_bits = float(precision.bias), precision.fraction_bits
        self.rounder = 2.0**precision.fraction_bits  # adding it leaves a small whole number in the low bits

    def constant(self, value: float) -> Any:
        return (self.floats if isinstance(value, float) else self.ints)([value] * self.width)

    def splat(self, x: Any) -> Any:
        first = self.b.insert_element(self.floats(None), x, INT(0))
        return self.b.shuffle_vector(first, first, ir.VectorType(INT32, self.width)(None))

    def call(self, name: str, x: Any) -> Any:
        return call(self.b, f"llvm.{name}.v{self.width}f{self.precision.bits}", self.floats, x)

    def at(self, array: Any, index: Any) -> Any:
        return vector_at(self.b, array, index, self.width)

    def slot(self, array: Any, slot: Any, part: int = 0, parts: int = 1) -> Any:
        return self.at(array, self.b.add(self.b.mul(slot, INT(parts * self.width)), INT(part * self.width)))

    def larger(self, x: Any, y: Any) -> Any:
        """y where x is NaN."""
        return self.b.select(self.b.fcmp_ordered(">", x, y), x, y)

    def at_most(self, x: Any, top: float) -> Any:
        return self.b.select(self.b.fcmp_ordered("<", x, self.constant(top)), x, self.constant(top))

    def where_any(self, mask: Any, compute: Callable[[], Any], otherwise: Any) -> Any:
        """compute() where `mask` holds, which is skipped if that is nowhere."""
        b, before, bits = self.b, self.b.block, ir.IntType(self.width)
        with b.if_then(b.icmp_unsigned("!=", b.bitcast(mask, bits), bits(0))):
            value, inside = b.select(mask, compute(), otherwise), b.block
        merged = b.phi(self.floats)
        merged.add_incoming(otherwise, before)
        merged.add_incoming(value, inside)
        return merged

    def lift(self, x: Any) -> Value:
        return x

    def plain(self, x: Value) -> Any:
        return x

    def output(self, x: Value, logs: Any) -> Any:
        return x

    def load(self, array: Any, slot: Any) -> Value:
        return self.b.load(self.slot(array, slot), align=self.precision.bits // 8)

    def store(self, array: Any, slot: Any, x: Value) -> None:
        self.b.store(x, self.slot(array, slot), align=self.precision.bits // 8)

    def scale(self, x: Value, c: Any) -> Value:
        return self.b.fmul(x, self.splat(c), flags=_FUSE)

    def times(self, x: Value, y: Value) -> Value:
        return self.b.fmul(x, y, flags=_FUSE)

    def plus(self, x: Value, y: Value) -> Value:
        return self.b.fadd(x, y, flags=_FUSE)

    def over(self, x: Value, y: Value) -> Value:
        return self.b.select(self.b.fcmp_ordered("==", x, self.constant(0.0)), x, self.b.fdiv(x, y))

    def if_above(self, x: Value, y: Value, yes: Value, no: Value) -> Value:
        return self.b.select(self.b.fcmp_ordered(">", x, y), yes, no)

    def power(self, exponent: Any) -> Any:
        """2 ** exponent, or 0 where that would be denormal or the exponent is NaN."""
        biased = self.b.fadd(self.larger(exponent, self.constant(-self.bias)), self.constant(self.rounder + self.bias))
        bits = self.b.shl(self.b.bitcast(biased, self.ints), self.constant(self.fraction_bits))
        return self.b.bitcast(bits, self.floats)

    def whole(self, small: Any) -> Any:
        """Small natural numbers as floats."""
        rounder = self.constant(self.rounder)
        return self.b.fsub(self.b.bitcast(self.b.or_(small, self.b.bitcast(rounder, self.ints)), self.floats), rounder)

    def affine(self, x: Any, factor: Any, offset: Any) -> Any:
        factor = self.constant(factor) if isinstance(factor, float) else factor
        return self.b.fadd(self.b.fmul(x, factor, flags=_FUSE), offset, flags=_FUSE)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        total = self.constant(coefficients[-1])
        for c in coefficients[-2::-1]:
            total = self.affine(total, x, self.constant(c))
        return total

    def log(self, x: Value) -> Value:
        """The C library has no vector form. With x = m * 2 ** e and m near one, ln m = 2 atanh((m - 1) / (m + 1))."""
        b, one, shift, root_half = self.b, self.constant(1.0), self.fraction_bits, self.precision.root_half
        bits = b.add(b.bitcast(x, self.ints), self.constant((self.precision.bias << shift) - root_half))
        e = b.fsub(self.whole(b.lshr(bits, self.constant(shift))), self.constant(self.bias))
        m = b.bitcast(b.add(b.and_(bits, self.constant((1 << shift) - 1)), self.constant(root_half)), self.floats)
        s = b.fdiv(b.fsub(m, one), b.fadd(m, one))
        series = b.fmul(s, self.polynomial(b.fmul(s, s), [2 / (2 * k + 1) for k in range(self.precision.log_terms)]))
        return self.where_any(self.is_odd(x), lambda: self.odd_log(x), self.affine(e, math.log(2), series))

    def is_odd(self, x: Any) -> Any:
        """Whether it is anything but a normal, positive number."""
        b, least = self.b, self.constant(2.0 ** (1 - self.bias))
        return b.or_(b.fcmp_unordered("<", x, least), b.fcmp_ordered("==", x, self.constant(math.inf)))

    def odd_log(self, x: Any) -> Any:
        return self.call("log", x)

    def exp(self, x: Value) -> Value:
        """The power of two is applied in halves, which underflow and overflow as the whole should."""
        b, zero = self.b, self.constant(0.0)
        nothing = b.fcmp_ordered("==", x, self.constant(-math.inf))
        x = b.select(nothing, zero, x)
        for side, bound in ("<", -1.36 * self.bias), (">", 1.36 * self.bias):
            x = b.select(b.fcmp_ordered(side, x, self.constant(bound)), self.constant(bound), x)
        n = self.call("floor", self.affine(x, 1 / math.log(2), self.constant(0.5)))
        high, low = self.precision.ln2
        rest = self.affine(n, -low, self.affine(n, -high, x))
        half = self.call("floor", b.fmul(n, self.constant(0.5)))
        series = self.polynomial(rest, [1 / math.factorial(k) for k in range(self.precision.exp_terms)])
        return b.select(nothing, zero, b.fmul(b.fmul(series, self.power(half)), self.power(b.fsub(n, half))))

    def literal(self, c: Any) -> Value:
        return self.lift(self.splat(c))

    def read(self, array: Any, index: Any) -> Value:
        return self.lift(converted(self.b, self.b.load(self.at(array, index), align=8), self.precision.type))

    def write(self, array: Any, index: Any, x: Value, logs: Any) -> None:
        """Whole cache lines go straight to memory, so that they are not fetched first."""
        b, x, address = self.b, self.output(x, logs), self.at(array, index)
        whole = b.icmp_unsigned("==", b.and_(b.ptrtoint(address, INT), INT(63)), INT(0))
        with b.if_else(b.and_(whole, ir.IntType(1)(self.width * self.precision.bits % 512 == 0))) as (streamed, cached):
            with streamed:
                self.stream(address, x)
            with cached:
                b.store(x, address, align=self.precision.bits // 8)

    def gather(self, array: Any, index: Any, stride: Any) -> Value:
        return self.picked(array, index, lambda lane: self.b.mul(lane, stride))

    def picked(self, array: Any, start: Any, offset: Callable[[Any], Any]) -> Value:
        """For each lane, the entry that lies so far after `start`."""
        b, x = self.b, self.floats(None)
        for lane in map(INT, range(self.width)):
            x = b.insert_element(x, b.load(b.gep(b.gep(array, [start]), [offset(lane)])), lane)
        return self.lift(x)

    def put(self, array: Any, index: Any, x: Value) -> None:
        self.b.store(x, self.at(array, index), align=8)

    def stream(self, address: Any, x: Any) -> None:
        self.b.store(x, address, align=64).set_metadata("nontemporal", self.b.module.add_metadata([INT32(1)]))

    def prefetch(self, array: Any, index: Any) -> None:
        """An index out of range does no harm."""
        address = self.b.bitcast(self.b.gep(array, [index]), ir.IntType(8).as_pointer())
        call(self.b, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    def add_to(self, array: Any, slot: Any, x: Value) -> None:
        """A running sum has only `SUM_LANES` lanes, so that many of them stay in cache."""
        b, x, count = self.b, self.plain(x), min(self.width, SUM_LANES)
        pick = ir.VectorType(INT32, count)
        address = vector_at(b, array, b.mul(slot, INT(SUM_LANES)), count)
        total = b.load(address, align=8)
        for lane in range(0, self.width, count):
            total = b.fadd(total, b.shuffle_vector(x, x, pick(list(range(lane, lane + count)))))
        b.store(total, address, align=8)

    def lookup(self, array: Any, start: Any, position: Value) -> Value:
        index = self.b.fptosi(self.plain(position), ir.VectorType(INT32, self.width))
        return self.picked(array, start, lambda lane: self.b.extract_element(index, lane))

    def allows(self, code: Value, state: Any) -> Value:
        b, code = self.b, self.plain(code)
        allowed = b.or_(b.fcmp_ordered("==", code, self.splat(state)), b.fcmp_ordered("<", code, self.constant(0.0)))
        return self.lift(b.select(allowed, self.constant(1.0), self.constant(0.0)))


class Wide(Plain):
    """Mantissas are brought back to between 1 and 2 only when stored; a term's coefficient cannot strain them."""

    def normal(self, x: Value) -> Value:
        b, (mantissa, exponent) = self.b, x
        field = self.whole(b.lshr(b.bitcast(self.call("fabs", mantissa), self.ints), self.constant(self.fraction_bits)))
        shift = self.at_most(b.fsub(field, self.constant(self.bias)), self.bias - 1)
        zero = b.fcmp_ordered("==", mantissa, self.constant(0.0))
        exponent = b.select(zero, self.constant(-math.inf), b.fadd(exponent, shift))
        return b.fmul(mantissa, self.power(b.fneg(shift))), exponent

    def aligned(self, x: Value, y: Value) -> tuple[Any, Any, Any]:
        top = self.larger(x[1], y[1])
        a, b = (self.b.fmul(m, self.power(self.b.fsub(e, top)), flags=_FUSE) for m, e in (x, y))
        return a, b, top

    def lift(self, x: Any) -> Value:
        return self.normal((x, self.constant(0.0)))

    def plain(self, x: Value) -> Any:
        return self.b.fmul(x[0], self.power(self.at_most(x[1], self.bias)))

    def output(self, x: Value, logs: Any) -> Any:
        b, x = self.b, self.normal(x)
        tiny = b.fcmp_ordered("<", x[1], self.constant(2 - self.bias))
        tiny = b.and_(tiny, b.fcmp_ordered(">", x[0], self.constant(0.0)))
        return self.where_any(b.select(logs, tiny, tiny.type(None)), lambda: self.logs(x), self.plain(x))

    def load(self, array: Any, slot: Any) -> Value:
        return [self.b.load(self.slot(array, slot, part, 2), align=8) for part in range(2)]

    def store(self, array: Any, slot: Any, x: Value) -> None:
        for part, vector in enumerate(self.normal(x)):
            self.b.store(vector, self.slot(array, slot, part, 2), align=8)

    def scale(self, x: Value, c: Any) -> Value:
        return super().scale(x[0], c), x[1]

    def times(self, x: Value, y: Value) -> Value:
        return self.b.fmul(x[0], y[0]), self.b.fadd(x[1], y[1])

    def plus(self, x: Value, y: Value) -> Value:
        a, b, top = self.aligned(x, y)
        return super().plus(a, b), top

    def over(self, x: Value, y: Value) -> Value:
        return super().over(x[0], y[0]), self.b.fsub(x[1], y[1])

    def if_above(self, x: Value, y: Value, yes: Value, no: Value) -> Value:
        above = self.b.fcmp_ordered(">", *self.aligned(x, y)[:2])
        return [self.b.select(above, *pair) for pair in zip(yes, no)]

    def logs(self, x: Value) -> Any:
        return self.b.fadd(super().log(x[0]), self.b.fmul(x[1], self.constant(math.log(2))))

    def log(self, x: Value) -> Value:
        return self.logs(self.normal(x)), self.constant(0.0)

    def exp(self, x: Value) -> Value:
        b, logs, ln2 = self.b, self.plain(x), self.constant(math.log(2))
        exponent = self.call("floor", b.fdiv(logs, ln2))
        rest = self.at_most(self.larger(b.fsub(logs, b.fmul(exponent, ln2)), self.constant(0.0)), 1.0)
        zero = b.fcmp_ordered("==", exponent, self.constant(-math.inf))
        return b.select(zero, self.constant(0.0), super().exp(rest)), exponent
