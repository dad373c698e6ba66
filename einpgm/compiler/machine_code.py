"""From LLVM code to functions that this process can call."""

import os
import weakref
from functools import cache
from typing import Any

from llvmlite import binding, ir

from einpgm.loading import shielded


def object_code(module: ir.Module, effort: int = 0) -> bytes:
    """With an `effort` of 1, local variables get registers. With 2, calls and short loops go too, which is slow."""
    return shielded(_compiled, str(module), effort)


def _compiled(text: str, effort: int) -> bytes:
    # A context of its own, since the shared one would keep every constant for ever.
    with _machine() as machine, binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
        manager = builder.getModulePassManager() if effort > 1 else binding.create_new_module_pass_manager()
        if effort == 1:
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        manager.run(module, builder)
        return machine.emit_object(module)


class MachineCode:
    """Object code, loaded. Its functions last as long as it does."""

    def __init__(self, code: bytes) -> None:
        shielded(self._load, code)

    def _load(self, code: bytes) -> None:
        context = binding.create_context()
        self._engine = engine = binding.create_mcjit_compiler(binding.parse_assembly("", context), _machine())
        # The garbage collector might otherwise free the context first.
        weakref.finalize(self, lambda: (engine.close(), context.close(), code)).atexit = False
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # Not the small code model: the code and its constants may land gigabytes apart.
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(*processor(), opt=1, jit=True)


@cache
def processor() -> tuple[str, str]:
    """Its name and its features, unless Numba's settings name others."""
    name = os.environ.get("NUMBA_CPU_NAME")
    try:
        features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on this platform
        features = ""
    return name or binding.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


def has_wide_vectors() -> bool:
    """With AVX-512, twice the lanes take no more registers."""
    return "+avx512f" in processor()[1].split(",")
