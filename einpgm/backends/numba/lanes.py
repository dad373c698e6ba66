"""What compiled functions can do beyond Python: vectors, the status flags and raw addresses. It imports Numba.

A vector holds one float64 for each of several lanes. A tuple of that length, given as `lanes`, sets its type.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from einpgm.circuit.instructions import Plain

clear_flags = types.ExternalFunction("feclearexcept", types.intc(types.intc))
test_flags = types.ExternalFunction("fetestexcept", types.intc(types.intc))


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.count))


def _raw(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array as the address of its data, and a whole number in 64 bits."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer | types.Boolean) else value


def _emit(name: str, kinds: Sequence[Any], returns: bool = True) -> tuple[Any, Callable[..., Any]]:
    """The signature and the code generator of one of `Plain`'s operations."""
    lanes = next(Lanes(kind.count) for kind in kinds if isinstance(kind, Lanes | types.UniTuple))

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        args = [_raw(context, builder, *pair) for pair in zip(kinds, values) if not isinstance(pair[0], types.UniTuple)]
        result = getattr(Plain(builder, lanes.count), name)(*args)
        return result if returns else context.get_dummy_value()

    return (lanes if returns else types.none)(*kinds), generate


literal = intrinsic(lambda _, lanes, c: _emit("literal", (lanes, c)))
load = intrinsic(lambda _, lanes, slots, slot: _emit("load", (lanes, slots, slot)))
store = intrinsic(lambda _, slots, slot, x: _emit("store", (slots, slot, x), returns=False))
read = intrinsic(lambda _, lanes, floats, index: _emit("read", (lanes, floats, index)))
gather = intrinsic(lambda _, lanes, floats, index, stride: _emit("gather", (lanes, floats, index, stride)))
put = intrinsic(lambda _, floats, index, x: _emit("put", (floats, index, x), returns=False))
prefetch = intrinsic(lambda _, lanes, floats, index: _emit("prefetch", (lanes, floats, index), returns=False))
scale = intrinsic(lambda _, x, c: _emit("scale", (x, c)))
times = intrinsic(lambda _, x, y: _emit("times", (x, y)))
plus = intrinsic(lambda _, x, y: _emit("plus", (x, y)))
if_above = intrinsic(lambda _, x, y, yes, no: _emit("if_above", (x, y, yes, no)))


@intrinsic
def invoke(_: Any, address: Any, arguments: Any) -> Any:
    """Call the machine code at `address` with a tuple of arguments."""

    def generate(context: Any, b: Any, _: Any, values: Sequence[Any]) -> Any:
        args = [_raw(context, b, *pair) for pair in zip(arguments, cgutils.unpack_tuple(b, values[1]))]
        b.call(b.inttoptr(values[0], ir.FunctionType(ir.VoidType(), [x.type for x in args]).as_pointer()), args)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate


@intrinsic
def pointer(_: Any, number: Any, address: Any) -> Any:
    """To numbers of the same type as `number`."""
    kind = types.CPointer(number)
    return kind(number, address), lambda context, b, _, args: b.inttoptr(args[1], context.get_value_type(kind))
