"""The processor's status flags, which tell compiled code whether any operation underflowed or overflowed."""

import ctypes
from functools import cache

from llvmlite import ir

from einpgm.compiler.keeping import kept
from einpgm.compiler.machine_code import object_code
from einpgm.compiler.writing import DOUBLE, INT32, call

_EVERY_FLAG = 0x1F


@cache
def alarms() -> int:
    """This platform's flags for underflow and overflow, found by provoking them; 0 if it does not report them."""
    address = kept(_flags_of_square, (), _flags_of_square).address("flags")
    flags_of_square = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_double))(address)
    inexact, *others = (flags_of_square(ctypes.c_double(x)) for x in (0.1, 1e-300, 1e300))
    underflow, overflow = (flags & ~inexact for flags in others)
    return underflow | overflow if underflow and overflow else 0


def _flags_of_square() -> bytes:
    function = ir.Function(ir.Module(), ir.FunctionType(INT32, [DOUBLE.as_pointer()]), "flags")
    b, (number,) = ir.IRBuilder(function.append_basic_block()), function.args
    call(b, "feclearexcept", INT32, INT32(_EVERY_FLAG))
    b.store(b.fmul(x := b.load(number), x), number)
    b.ret(call(b, "fetestexcept", INT32, INT32(_EVERY_FLAG)))
    return object_code(function.module)
