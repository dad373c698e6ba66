"""One number in each of several rows. It is plain, a float64; or wide, the sum of two, which holds 32 digits.

Each function takes `xp`, the operations on vectors of float64. Those are NumPy's here, and LLVM's in `compiling`.
"""

import math
from typing import Any

import numpy as np

Vector = Any
Number = tuple[Vector, ...]  # one vector; or if wide the high part, the low part, and the size of what was added up
Pair = tuple[Vector, Vector]

# A plain number may lose three digits to cancellation. A smoother can lose that twice over, which leaves nine.
_PLAIN_LOSS = 2.0**-11
_NOISE = 2.0**-78  # of its terms, below which a wide sum is taken for zero


class NumPyLanes:
    def __init__(self, width: int, is_wide: bool) -> None:
        self.width, self.is_wide = width, is_wide
        self.where, self.abs, self.sqrt, self.log, self.frexp = np.where, np.abs, np.sqrt, np.log, np.frexp

    def full(self, x: float) -> Vector:
        return np.full(self.width, x, float)

    def load(self, array: np.ndarray, start: int, stride: int = 1, offset: int = 0) -> Vector:
        return array[int(start) * stride + offset :][: self.width].copy()

    def store(self, array: np.ndarray, x: Vector, start: int, stride: int = 1, offset: int = 0) -> None:
        array[int(start) * stride + offset :][: self.width] = x

    def multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector:
        return a * b + c

    def product_error(self, a: Vector, b: Vector, product: Vector) -> Vector:
        """Dekker's, since NumPy has no fused multiply-add."""
        a1, b1 = (x * 134217729.0 - (x * 134217729.0 - x) for x in (a, b))
        return ((a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1) + (a - a1) * (b - b1)


def _number(xp: Any, x: Vector) -> Number:
    return (x, xp.full(0.0), xp.abs(x)) if xp.is_wide else (x,)


def _exact_sum(a: Vector, b: Vector) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def literal(xp: Any, x: float) -> Number:
    return _number(xp, xp.full(x))


def scalar(xp: Any, high: float, low: float) -> Number:
    return (xp.full(high), xp.full(low), xp.abs(xp.full(high))) if xp.is_wide else (xp.full(high),)


def read(xp: Any, array: np.ndarray, start: Any) -> Number:
    return _number(xp, xp.load(array, start))


def write(xp: Any, array: np.ndarray, start: Any, x: Number) -> None:
    xp.store(array, x[0], start)


def load(xp: Any, slots: np.ndarray, slot: int) -> Number:
    high = xp.load(slots, slot, stride := xp.width * (1 + xp.is_wide))
    return (high, xp.load(slots, slot, stride, xp.width), xp.abs(high)) if xp.is_wide else (high,)


def store(xp: Any, slots: np.ndarray, slot: int, x: Number) -> None:
    for k, part in enumerate(x[:2]):
        xp.store(slots, part, slot, xp.width * (1 + xp.is_wide), k * xp.width)


def plus_product(xp: Any, total: Number, a: Number, b: Number) -> Number:
    if not xp.is_wide:
        return (xp.multiply_add(a[0], b[0], total[0]),)
    product = a[0] * b[0]
    rest = xp.multiply_add(a[0], b[1], xp.multiply_add(a[1], b[0], xp.product_error(a[0], b[0], product)))
    high, error = _exact_sum(total[0], product)
    return high, total[1] + (error + rest), total[2] + xp.abs(product)


def minus_product(xp: Any, total: Number, a: Number, b: Number) -> Number:
    return plus_product(xp, total, tuple(-part for part in a), b)


def settled(xp: Any, total: Number) -> Number:
    """A sum, ready to store. A variance that evidence has removed must be zero, not what rounding leaves of it."""
    if not xp.is_wide:
        return total
    high, low = _exact_sum(total[0], total[1])
    is_noise, zero = xp.abs(high) < total[2] * xp.full(_NOISE), xp.full(0.0)
    return xp.where(is_noise, zero, high), xp.where(is_noise, zero, low), total[2]


def select(xp: Any, test: Number, a: Number, b: Number) -> Number:
    return tuple(xp.where(test[0] > xp.full(0.0), x, y) for x, y in zip(a, b))


def inverse(xp: Any, test: Number, x: Number) -> Number:
    result = _number(xp, xp.full(1.0) / x[0])
    if xp.is_wide:
        high, low, _ = minus_product(xp, literal(xp, 1.0), x, result)
        result = *_exact_sum(result[0], (high + low) * result[0]), result[2]
    return select(xp, test, result, literal(xp, 0.0))


def empty_product(xp: Any) -> Pair:
    """A mantissa and an exponent, so that one log serves many factors."""
    return xp.full(1.0), xp.full(0.0)


def with_factor(xp: Any, product: Pair, test: Number, x: Number) -> Pair:
    mantissa, exponent = xp.frexp(xp.where(test[0] > xp.full(0.0), x[0], xp.full(1.0)))
    return product[0] * (mantissa + mantissa), product[1] + (exponent - xp.full(1.0))


def log(xp: Any, product: Pair) -> Number:
    return _number(xp, xp.log(product[0]) + product[1] * xp.full(math.log(2)))


def is_number(xp: Any, x: Number) -> Number:
    return _number(xp, xp.where(xp.abs(x[0]) >= xp.full(0.0), xp.full(1.0), xp.full(0.0)))


def size(xp: Any, x: Number) -> Number:
    return _number(xp, xp.abs(x[0]))


def root(xp: Any, x: Number) -> Number:
    return _number(xp, xp.sqrt(x[0]))


def rounded(xp: Any, x: Number) -> Number:
    return _number(xp, x[0])


def doubted(xp: Any, x: Number, scale: Number, least: Number) -> Number:
    is_safe = x[0] >= scale[0] * (least[0] if xp.is_wide else xp.full(_PLAIN_LOSS))
    doubt = _number(xp, xp.where(is_safe, xp.full(0.0), xp.full(1.0)))
    return select(xp, least, doubt, literal(xp, 0.0)) if xp.is_wide else doubt


def remaining(xp: Any, lengths: np.ndarray, first: int, step: int) -> Number:
    """Above zero for the sequences that have this step."""
    return _number(xp, xp.load(lengths, first) - xp.full(step))
