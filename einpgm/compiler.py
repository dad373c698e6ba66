"""How einpgm uses Numba. Importing this module imports Numba."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from einpgm.loading import shielded

inlined = register_jitable(forceinline=True, _nrt=False)  # for the helpers of a compiled function


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and keep the machine code on disk where that is possible.

    The function cannot allocate, so its arrays need no reference counts, which are slow.
    """
    # Numba's cache only watches the function's own file, not the code that it inlines.
    function.__qualname__ += _digest()
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher.compile = partial(shielded, dispatcher.compile)
        with suppress(RuntimeError, OSError):  # no folder is writable
            dispatcher._cache = _OptionalCache(function)
    return dispatcher


class _OptionalCache(FunctionCache):
    """A damaged file or a full disk only costs the time of compiling."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            # Numba's own method first imports all that compiling could need, SciPy included.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: object) -> None:
        with suppress(Exception):
            super().save_overload(*args)


@cache
def _digest() -> str:
    files = [
        file for folder in ("circuit", "backends/numba") for file in (Path(__file__).parent / folder).rglob("*.py")
    ]
    return f"_{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"
