"""The cores and the memory that this process may really use."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def cores() -> int:
    """EINPGM_THREADS if it is set, else the cores that this process may run on."""
    chosen = os.environ.get("EINPGM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(share: Callable[[int, int], T], threads: int) -> list[T]:
    """share(k, threads) for each k. The caller does the first, and any that no thread has begun by then."""
    if threads == 1:
        return [share(0, 1)]
    others = [_pool(os.getpid(), cores()).submit(share, k, threads) for k in range(1, threads)]
    first = share(0, threads)
    return [first, *(share(k, threads) if other.cancel() else other.result() for k, other in enumerate(others, 1))]


@lru_cache(maxsize=1)
def _pool(process: int, threads: int) -> Any:
    """Starting a thread takes as long as a few thousand rows do. A forked process gets a pool of its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, "einpgm")


@contextmanager
def without_collector() -> Iterator[None]:
    """For building many objects that last. Python would go through all that it has each time they grew by a quarter."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def available_memory() -> int:
    """In bytes. In a container, the host's figure can be far too high."""
    import psutil

    return min([psutil.virtual_memory().available, *cgroup_headroom(Path("/"))])


def cgroup_headroom(root: Path) -> Iterator[int]:
    """What is left under each memory limit on this process, counting droppable file cache as free."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    names = {
        "": ("memory.max", "memory.current", "inactive_file"),
        "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    }
    for _, controller, path in (group for group in groups if group[1] in names):
        limit, usage, droppable = names[controller]
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = root / "sys/fs/cgroup" / controller / group
            with suppress(OSError, ValueError, KeyError):  # no such group here, or no limit on it
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                used = int((folder / usage).read_text()) - int(stats[droppable])
                yield max(0, int((folder / limit).read_text()) - used)
