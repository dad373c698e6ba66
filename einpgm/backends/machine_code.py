"""From LLVM code to functions that this process can call."""

import ctypes
import weakref
from functools import cache
from typing import Any

from llvmlite import binding, ir

from einpgm.loading import shielded

_INT, _DOUBLE = ir.IntType(32), ir.DoubleType()
_EVERY_FLAG = 0x1F


class MachineCode:
    """Its functions last as long as it does."""

    def __init__(self, module: ir.Module, effort: int = 0) -> None:
        """With an `effort` of 1, local variables get registers. With 2, calls and short loops go too, which is slow."""
        shielded(self._compile, str(module), effort)

    def _compile(self, text: str, effort: int) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        # Not the small code model: the code and its constants may land gigabytes apart.
        machine = target.create_target_machine(binding.get_host_cpu_name(), _features(), opt=1, jit=True)
        context = binding.create_context()  # the shared one would keep every constant for ever
        module = binding.parse_assembly(text, context)
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
        manager = builder.getModulePassManager() if effort > 1 else binding.create_new_module_pass_manager()
        if effort == 1:
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        manager.run(module, builder)
        self._engine = engine = binding.create_mcjit_compiler(module, machine)
        # The garbage collector might otherwise free the context first.
        weakref.finalize(self, lambda: (engine.close(), context.close())).atexit = False
        engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)


def call(builder: Any, name: str, returns: ir.Type, *args: Any) -> Any:
    """A function of the C library, or one of LLVM's own."""
    known = builder.module.globals.get(name)
    kind = ir.FunctionType(returns, [x.type for x in args])
    return builder.call(known or ir.Function(builder.module, kind, name), args)


@cache
def _features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on this platform
        return ""


def has_wide_vectors() -> bool:
    """With AVX-512, twice the lanes take no more registers."""
    return "+avx512f" in _features().split(",")


@cache
def alarms() -> int:
    """This platform's flags for underflow and overflow, found by provoking them; 0 if it does not report them."""
    function = ir.Function(ir.Module(), ir.FunctionType(_INT, [_DOUBLE.as_pointer()]), "flags_of_square")
    b, (number,) = ir.IRBuilder(function.append_basic_block()), function.args
    call(b, "feclearexcept", _INT, _INT(_EVERY_FLAG))
    b.store(b.fmul(x := b.load(number), x), number)
    b.ret(call(b, "fetestexcept", _INT, _INT(_EVERY_FLAG)))
    code = MachineCode(function.module)
    flags_of_square = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_double))(code.address(function.name))
    inexact, *others = (flags_of_square(ctypes.c_double(x)) for x in (0.1, 1e-300, 1e300))
    underflow, overflow = (flags & ~inexact for flags in others)
    return underflow | overflow if underflow and overflow else 0
