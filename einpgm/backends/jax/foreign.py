"""How XLA calls our engines, through its foreign function interface.

Generated code runs without Python, which is only called if that fails. The offsets below are those of XLA's C API.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from uuid import uuid4

import jax
import numpy as np
from llvmlite import ir

from einpgm.backends.generated.sweep import SWEEP, Sweep
from einpgm.compiler.machine_code import MachineCode, object_code
from einpgm.compiler.writing import INT, INT32, call, cell, counting

_API_VERSION = 0, 3
# In words of eight bytes.
_EXTENSION, _API, _ARGUMENT_COUNT, _ARGUMENTS, _RESULT_COUNT, _RESULTS, _ATTRIBUTES = (
    1,
    2,
    7,
    9,
    12,
    14,
    20,
)  # of a call
_BUFFER_DATA, _SCALAR_VALUE, _KIND, _METADATA, _VERSION, _CREATE_ERROR = 3, 1, 1, 3, 3, 6
_OF_METADATA, _INTERNAL_ERROR = 1, 13
_MODES_WORDS = 16  # which hold any platform's fenv_t
_BYTES = ir.IntType(8).as_pointer()
_FALLBACK = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_size_t), ctypes.POINTER(ctypes.c_size_t))

Engine = Callable[[list[np.ndarray], list[np.ndarray]], None]  # takes the operands, and fills the results


def called(ctx: Any, engine: Engine, operands: Sequence[Any], sweep: Sweep | None = None) -> Any:
    """Lowers to a call of `sweep`, whose first operand has a row for each sequence, and if that fails, of `engine`."""
    job = _Job(engine, ctx.avals_in, ctx.avals_out, sweep)
    ctx.module_context.add_host_callback(job)  # which keeps it for as long as it may run
    return jax.ffi.ffi_lowering(_target()[0])(ctx, *operands, job=np.int64(job.record.ctypes.data))


class _Job:
    def __init__(self, engine: Engine, given: Sequence[Any], made: Sequence[Any], sweep: Sweep | None) -> None:
        self.sweep, self.fallback = sweep, _FALLBACK(_fallback(engine, [*given, *made], len(given)))
        first = sweep.address if sweep else 0, given[0].shape[0], ctypes.cast(self.fallback, ctypes.c_void_p).value
        self.record = np.array([*first, *map(_bytes, made)], np.int64)

    def __call__(self) -> None:
        """JAX only keeps what can be called."""


def _bytes(aval: Any) -> int:
    return math.prod(aval.shape) * aval.dtype.itemsize


def _fallback(engine: Engine, avals: list[Any], operands: int) -> Callable[[Any, Any], int | None]:
    buffers = [ctypes.c_char * _bytes(aval) for aval in avals]

    def run(addresses: Any, api: Any) -> int | None:
        try:
            arrays = [
                np.ndarray(aval.shape, aval.dtype, buffer.from_address(addresses[k]))
                for k, (aval, buffer) in enumerate(zip(avals, buffers))
            ]
            engine(arrays[:operands], arrays[operands:])
        except BaseException as error:  # which cannot pass through XLA
            message = ctypes.create_string_buffer(f"{type(error).__name__}: {error}".encode(errors="replace"))
            details = (ctypes.c_size_t * 4)(32, 0, ctypes.addressof(message), _INTERNAL_ERROR)
            return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(api[_CREATE_ERROR])(details)
        return None

    return run


@cache
def _target() -> tuple[str, MachineCode]:
    """No other process has the same name, so a stored executable never follows an address that is not its own."""
    name, code = f"einpgm_{uuid4().hex}", MachineCode(object_code(_handler()))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(code.address("handler"))), "cpu")
    ctypes.CFUNCTYPE(None)(code.address("remember"))()
    _handlers.append(code)
    return name, code


_handlers: list[MachineCode] = []  # two threads may each have made one


def _handler() -> ir.Module:
    function = ir.Function(ir.Module(), ir.FunctionType(INT, [INT]), "handler")
    b, (frame,) = ir.IRBuilder(function.append_basic_block()), function.args

    def at(address: Any, index: Any) -> Any:
        return b.gep(b.inttoptr(address, INT.as_pointer()), [INT(index) if isinstance(index, int) else index])

    def word(address: Any, *path: Any) -> Any:
        for index in path:
            address = b.load(at(address, index))
        return address

    def is_set(x: Any) -> Any:
        return b.icmp_unsigned("!=", x, x.type(0))

    with b.if_then(is_set(extension := word(frame, _EXTENSION))):
        asks_for_version = b.icmp_unsigned("==", b.trunc(word(extension, _KIND), INT32), INT32(_OF_METADATA))
        with b.if_then(asks_for_version):
            b.store(INT(_API_VERSION[0] | _API_VERSION[1] << 32), at(word(extension, _METADATA), _VERSION))
            b.ret(INT(0))
    job, given, made = (
        word(frame, _ATTRIBUTES, 0, _SCALAR_VALUE, 0),
        word(frame, _ARGUMENT_COUNT),
        word(frame, _RESULT_COUNT),
    )
    addresses = b.alloca(_BYTES, b.add(given, made))
    for place, first, count in (_ARGUMENTS, INT(0), given), (_RESULTS, given, made):
        with counting(b, 0, count) as k:
            b.store(b.inttoptr(word(frame, place, k, _BUFFER_DATA), _BYTES), b.gep(addresses, [b.add(first, k)]))
    with counting(b, 0, made) as k:
        result = b.load(b.gep(addresses, [b.add(given, k)]))
        call(b, "memset", _BYTES, result, INT32(0), word(job, b.add(k, INT(3))))
    # XLA's threads take denormal numbers for zero, so the work is done in the modes of Python's.
    theirs, status = b.alloca(INT, _MODES_WORDS), cell(b, INT, INT(0))
    call(b, "fegetenv", INT32, theirs)
    call(b, "fesetenv", INT32, _remembered_modes(function.module))
    is_done = cell(b, INT32, INT32(0))
    with b.if_then(is_set(sweep := word(job, 0))):
        b.store(b.call(b.inttoptr(sweep, SWEEP.as_pointer()), [addresses, INT(0), word(job, 1)]), is_done)
    with b.if_then(b.not_(is_set(b.load(is_done)))):
        fallback = b.inttoptr(word(job, 2), ir.FunctionType(INT, [addresses.type, INT]).as_pointer())
        b.store(b.call(fallback, [addresses, word(frame, _API)]), status)
    call(b, "fesetenv", INT32, theirs)
    b.ret(b.load(status))
    return function.module


def _remembered_modes(module: ir.Module) -> Any:
    """Where the module's function `remember` keeps the floating-point modes of its caller."""
    modes = ir.GlobalVariable(module, ir.ArrayType(INT, _MODES_WORDS), "modes")
    modes.initializer, address = modes.value_type(None), modes.bitcast(INT.as_pointer())
    b = ir.IRBuilder(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "remember").append_basic_block())
    call(b, "fegetenv", INT32, address)
    b.ret_void()
    return address
