"""Teaches Numba the `arithmetic` of the kernel, in vector registers. Importing this module imports Numba."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from einpgm.gaussian.engine import arithmetic

_WORD = ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"GaussianVector({width})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _operator(name: str, *first: str) -> Callable[..., Any]:
    return lambda *xs: _Vector(xs[0].builder, getattr(xs[0].builder, name)(*first, *(x.value for x in xs)))


class _Vector:
    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__, __sub__, __mul__, __truediv__, __neg__ = map(_operator, ["fadd", "fsub", "fmul", "fdiv", "fneg"])
    __lt__, __gt__, __ge__ = (_operator("fcmp_ordered", test) for test in ("<", ">", ">="))


class _Emitter:
    """What `arithmetic.NumPyLanes` does, as instructions."""

    where = staticmethod(_operator("select"))

    def __init__(self, builder: Any, width: int, is_wide: bool) -> None:
        self.builder, self.width, self.is_wide = builder, width, is_wide
        self.kind = ir.VectorType(ir.DoubleType(), width)

    def _call(self, name: str, *xs: _Vector) -> _Vector:
        signature = ir.FunctionType(self.kind, [self.kind] * len(xs))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{self.width}f64")
        return _Vector(self.builder, self.builder.call(function, [x.value for x in xs]))

    def _address(self, array: Any, start: Any, stride: int, offset: int) -> Any:
        place = self.builder.add(self.builder.mul(start, _WORD(stride)), _WORD(offset))
        return self.builder.bitcast(self.builder.gep(array, [place]), self.kind.as_pointer())

    def full(self, x: Any) -> _Vector:
        if isinstance(x, float):
            return _Vector(self.builder, self.kind([x] * self.width))
        x = self.builder.sitofp(x, ir.DoubleType()) if x.type == _WORD else x
        one = self.builder.insert_element(self.kind(ir.Undefined), x, _WORD(0))
        return _Vector(
            self.builder, self.builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), self.width)(None))
        )

    def load(self, array: Any, start: Any, stride: int = 1, offset: int = 0) -> _Vector:
        return _Vector(self.builder, self.builder.load(self._address(array, start, stride, offset), align=8))

    def store(self, array: Any, x: _Vector, start: Any, stride: int = 1, offset: int = 0) -> None:
        self.builder.store(x.value, self._address(array, start, stride, offset), align=8)

    def abs(self, x: _Vector) -> _Vector:
        return self._call("fabs", x)

    def sqrt(self, x: _Vector) -> _Vector:
        return self._call("sqrt", x)

    def log(self, x: _Vector) -> _Vector:
        return self._call("log", x)

    def multiply_add(self, a: _Vector, b: _Vector, c: _Vector) -> _Vector:
        return self._call("fmuladd", a, b, c)

    def product_error(self, a: _Vector, b: _Vector, product: _Vector) -> _Vector:
        return self._call("fma", a, b, -product)

    def frexp(self, x: _Vector) -> tuple[_Vector, _Vector]:
        """Of a positive, normal number."""
        b, words = self.builder, ir.VectorType(_WORD, self.width)
        bits = b.bitcast(x.value, words)
        mantissa = b.or_(b.and_(bits, words([2**52 - 1] * self.width)), words([1022 << 52] * self.width))
        shifted = b.or_(b.lshr(bits, words([52] * self.width)), words([1075 << 52] * self.width))  # 2^52 + the field
        mantissa, shifted = (_Vector(b, b.bitcast(part, self.kind)) for part in (mantissa, shifted))
        return mantissa, shifted - self.full(2.0**52 + 1022)


def _register(function: Callable[..., Any]) -> None:
    """Where compiled code calls it, it runs on an `_Emitter`."""
    returns = function.__annotations__["return"]

    def result_type(xp: Any, a: Any = None, b: Any = None, c: Any = None) -> Any:
        parts = 2 if returns == arithmetic.Pair else 3 if xp.dtype == types.boolean else 1
        return types.none if returns is None else types.UniTuple(VectorType(xp.count), parts)

    def emit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        def unpacked(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Integer):
                return context.cast(builder, value, kind, types.int64)
            is_number = isinstance(kind, types.UniTuple)
            return tuple(_Vector(builder, x) for x in cgutils.unpack_tuple(builder, value)) if is_number else value

        xp, *kinds = signature.args
        result = function(_Emitter(builder, xp.count, xp.dtype == types.boolean), *map(unpacked, kinds, values[1:]))
        if result is None:
            return context.get_dummy_value()
        return context.make_tuple(builder, signature.return_type, [x.value for x in result])

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, types.VarArg(types.Any))(emit)


for _name, _function in inspect.getmembers(arithmetic, inspect.isfunction):
    if not _name.startswith("_"):
        _register(_function)
