"""Memory for the engines' matrices."""

import math
import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

_HUGE_PAGE = 1 << 21
_RECYCLED = range(1 << 22, 1 << 30)  # bytes

# The system takes as long to clear new pages as a small tape takes to fill them, so the last block given up is kept.
_spare: deque[mmap.mmap] = deque(maxlen=1)


def matrix(entries: int, rows: int, recycle: bool = False) -> np.ndarray:
    """Room for at least `rows` columns."""
    # An odd number of cache lines from one entry to the next keeps them out of each other's cache sets.
    stride = rows if rows < 64 else (rows + 7) // 8 * 8 | 8
    return (_recycled if recycle else aligned)(entries * stride).reshape(entries, stride)


def scratch(count: int) -> np.ndarray:
    """Floats that will soon be given up, so that a spare block of any larger size will do."""
    return _recycled(count, math.inf)


def aligned(count: int) -> np.ndarray:
    """Uninitialised floats that, unless they are few, start on a cache line."""
    if count < 2048:
        return np.empty(count)
    memory = np.empty(count + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + count]


def _recycled(count: int, slack: float = 1.25) -> np.ndarray:
    """The same, in a block that becomes the spare one once the array and all its views are gone."""
    if 8 * count not in _RECYCLED or not hasattr(mmap, "MADV_FREE"):
        return aligned(count)
    try:
        block = _spare.pop()
    except IndexError:
        block = None
    if block is None or not 8 * count <= len(block) <= 8 * count * slack + _HUGE_PAGE:
        block = None  # unmap it first
        block = mmap.mmap(-1, 8 * count + -8 * count % _HUGE_PAGE, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(block, count=count)
    weakref.finalize(array, _give_up, block).atexit = False
    return array


def _give_up(block: mmap.mmap) -> None:
    with suppress(OSError):
        block.madvise(mmap.MADV_FREE)  # the system may take the pages back whenever it needs them
        _spare.append(block)
