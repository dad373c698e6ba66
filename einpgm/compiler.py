"""How einpgm uses Numba. Importing this module imports Numba."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

inlined = register_jitable(forceinline=True, _nrt=False)  # for the helpers of a compiled function


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and keep the machine code on disk where that is possible.

    The function cannot allocate, so its arrays need no reference counts, which are slow.
    """
    # Numba's cache only watches the function's own file, but the code that it inlines lives in the same layer.
    function.__qualname__ += _digest(Path(__file__).parent / function.__module__.split(".")[1])
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


@cache
def _digest(folder: Path) -> str:
    return f"_{zlib.crc32(b''.join(file.read_bytes() for file in sorted(folder.rglob('*.py')))):08x}"
