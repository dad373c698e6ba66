"""Has Numba compile a function, with an entry that needs nothing of Numba's to run. This module imports Numba."""

from collections.abc import Callable, Sequence
from functools import cache
from types import LazyImportType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_WORD = ir.IntType(64)
_units: list[_Unit] = []  # the one under way, which Numba's lock guards


@global_compiler_lock
def object_code(function: Callable[..., Any], helpers: Sequence[Callable[..., Any]], args: tuple[Any, ...]) -> bytes:
    """Its `entry` takes a Python tuple of arguments like `args`, and returns a Python object."""
    for helper in helpers:
        _register(helper)
    _units[:] = [unit := _Unit()]
    library, kinds = unit.library, _type_of(args)
    library.add_ir_module(_entry(unit.compiled(function, tuple(kinds)), kinds))
    for defined in library.get_defined_functions():
        defined.linkage = "external" if defined.name == "entry" else "internal"
    library.enable_object_caching()
    library.finalize()
    _units.clear()
    return library.serialize_using_object_code()[2][0]


class _Unit:
    """A function with its helpers. Numba would finish each apart, and again within each of its callers."""

    def __init__(self) -> None:
        self.library = cpu_target.target_context.codegen().create_library("einpgm")
        self.compiled = cache(self._compiled)

    def _compiled(self, function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
        _resolve_imports(function)
        flags, contexts = compiler.Flags(), (cpu_target.typing_context, cpu_target.target_context)
        flags.error_model, flags.nrt = "numpy", False  # reference counts are slow
        flags.forceinline = flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, self.library)


@cache
def _register(helper: Callable[..., Any]) -> None:
    def compiled(kinds: Sequence[Any]) -> Any:
        return _units[0].compiled(helper, tuple(map(types.unliteral, kinds)))

    @infer_global(helper)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Sequence[Any], _: Any) -> Any:
            return compiled(kinds).signature

    @lower_builtin(helper, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return context.call_internal(builder, compiled(signature.args).fndesc, signature, values)


def _resolve_imports(function: Any) -> None:
    """Numba reads a module's dictionary directly, which leaves a lazy import as it is."""
    scope = function.__globals__
    scope |= {name: x.resolve() for name, x in list(scope.items()) if isinstance(x, LazyImportType)}


def _type_of(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return types.Array(numba.from_dtype(x.dtype), x.ndim, "C" if x.flags.c_contiguous else "A")
    return types.BaseTuple.from_types(list(map(_type_of, x)), type(x)) if isinstance(x, tuple) else numba.typeof(x)


def _entry(result: Any, kinds: Any) -> ir.Module:
    context, returns = result.target_context, result.signature.return_type
    module, python_object = context.create_module("entry"), context.get_value_type(types.pyobject)
    entry = ir.Function(module, ir.FunctionType(python_object, [python_object]), "entry")
    b = ir.IRBuilder(entry.append_basic_block())
    python = context.get_python_api(b)

    def unpacked(kind: Any, x: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(
                b, kind, [unpacked(part, python.tuple_getitem(x, k)) for k, part in enumerate(kind)]
            )
        return _array(context, b, kind, x) if isinstance(kind, types.Array) else python.to_native_value(kind, x).value

    args = cgutils.unpack_tuple(b, unpacked(kinds, entry.args[0]))
    with b.if_then(python.c_api_error()):  # a number was out of range
        b.ret(python_object(None))
    function = context.declare_function(module, result.fndesc)
    thread = python.save_thread()
    status, value = context.call_conv.call_function(b, function, returns, kinds, args)
    python.restore_thread(thread)
    with b.if_then(status.is_error):
        python.err_set_string("PyExc_RuntimeError", f"An error in {result.fndesc.qualname}")
        b.ret(python_object(None))
    b.ret(python.from_native_value(returns, value))
    return module


def _array(context: Any, b: Any, kind: Any, x: Any) -> Any:
    """NumPy's ABI fixes the fields after the object's header: the data, the rank, the shape and the strides."""
    fields = b.bitcast(b.gep(x, [_WORD(object.__basicsize__)]), _WORD.as_pointer().as_pointer())
    data, shape, strides = (b.load(b.gep(fields, [_WORD(k)])) for k in (0, 2, 3))
    shape, strides = ([b.load(b.gep(part, [_WORD(k)])) for k in range(kind.ndim)] for part in (shape, strides))
    array, entry = context.make_array(kind)(context, b), context.get_data_type(kind.dtype)
    itemsize = context.get_abi_sizeof(entry)
    data = b.bitcast(data, entry.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()
