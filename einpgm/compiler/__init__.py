"""Python functions as machine code. Numba makes it once, and later processes run it without importing Numba."""

import ctypes
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

import numpy as np

from einpgm import loading
from einpgm.compiler.keeping import kept

_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_helpers: list[Callable[..., Any]] = []


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For the helpers of a compiled function."""
    _helpers.append(function)
    return function


def compiled(function: Callable[..., Any], extension: str | None = None) -> Callable[..., Any]:
    """Compile on first use. It takes numbers, arrays and tuples of them, releases the GIL, and cannot allocate.

    `extension` names a module that teaches Numba what the function calls.
    """
    entries: dict[Hashable, Any] = {}

    def entry(args: tuple[Any, ...], kind: Hashable) -> Any:
        def translate() -> bytes:
            for name in filter(None, [extension]):
                loading.load(name)
            return loading.load("einpgm.compiler.translating").object_code(function, _helpers, args)

        return _ENTRY(kept(function, kind, translate).address("entry"))

    @wraps(function)
    def call(*args: Any) -> Any:
        if (kind := _kind_of(args)) not in entries:
            if not loading.numba_works():
                return function(*args)
            entries[kind] = entry(args, kind)
        return entries[kind](args)

    return call


def _kind_of(x: Any) -> Any:
    """All that the code for an argument depends on."""
    if isinstance(x, np.ndarray):
        return x.dtype, x.ndim, x.flags.c_contiguous
    return (type(x), *map(_kind_of, x)) if isinstance(x, tuple) else type(x)
