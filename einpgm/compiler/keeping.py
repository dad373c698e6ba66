"""Keeps machine code on disk. A damaged file or a full disk only costs the time of compiling."""

import os
import sys
import threading
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from einpgm.compiler.machine_code import MachineCode, processor
from einpgm.loading import shielded
lazy from einpgm.atomic import replacing

_PACKAGE = Path(__file__).parents[1]
_SHARED_SOURCES = "compiler", "program", "circuit", "backends/numba"  # which the code of any folder may inline
_loaded: dict[Hashable, MachineCode] = {}
_lock = threading.RLock()


def kept(source: Callable[..., Any], variant: Hashable, make: Callable[[], bytes]) -> MachineCode:
    """The object code that `make` gives for this variant of `source`. It lasts as long as the process."""

    def load() -> MachineCode:
        with _lock:
            if (source, variant) not in _loaded:
                _loaded[source, variant] = MachineCode(_object_code(source, variant, make))
            return _loaded[source, variant]

    return _loaded.get((source, variant)) or shielded(load)


def _object_code(source: Callable[..., Any], variant: Hashable, make: Callable[[], bytes]) -> bytes:
    """A file starts with a checksum of the rest and of the sources, so it is replaced when either has changed."""
    key = repr((variant, processor(), sys.version, _PACKAGE)).encode()
    name = f"{source.__module__}.{source.__name__}-{zlib.crc32(key):08x}.o"
    home = Path(sys.modules[source.__module__].__file__ or "").parent
    sources = b"".join(_sources(folder) for folder in (home, *(_PACKAGE / x for x in _SHARED_SOURCES)))

    def checksum(code: bytes) -> bytes:
        return zlib.crc32(key + sources + code).to_bytes(4)

    for folder in _folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            if content[:4] == checksum(content[4:]):
                return content[4:]
    code = make()
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as file:
                file.write(checksum(code) + code)
            break
    return code


def _folders() -> list[Path]:
    """Numba's setting; or else beside the package's bytecode or, where that is read-only, in the user's cache."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "einpgm")]
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "einpgm")
    return [_PACKAGE / "__pycache__", *[users] * users.is_absolute()]


@cache
def _sources(folder: Path) -> bytes:
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(folder.glob("*.py")))).to_bytes(4)
