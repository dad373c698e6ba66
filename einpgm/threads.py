"""Sharing one call's work between threads."""

import os
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

from einpgm.loading import started

_failures: ContextVar[list[BaseException] | None] = ContextVar("failures", default=None)  # of the call in hand


def cores() -> int:
    """EINPGM_THREADS if it is set, else the cores that this process may run on."""
    chosen = os.environ.get("EINPGM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T](share: Callable[[int, int], T], count: int) -> list[T]:
    """share(k, count) for each k. The caller does the first.

    The threads last for this call alone. One that was kept could have got XLA's flushing of denormals from its maker.
    """
    if count == 1:
        return [share(0, 1)]
    results, failures = dict[int, T](), list[BaseException]()

    def work(k: int) -> None:
        _failures.set(failures)
        try:
            results[k] = share(k, count)
        except BaseException as error:
            failures.append(error)

    threads = {k: threading.Thread(None, copy_context().run, "einpgm", (work, k)) for k in range(1, count)}
    try:
        threads = {k: thread for k, thread in threads.items() if started(thread)}
        for k in range(count):
            if k not in threads:
                copy_context().run(work, k)
        for thread in threads.values():
            thread.join()
    except KeyboardInterrupt as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return [results[k] for k in range(count)]


def ahead[T](items: Iterator[T]) -> Generator[T]:
    """The same items, none of which is None. Another thread makes each while the one before is in use."""
    with ThreadPoolExecutor(1, "einpgm") as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def stop_if_failed() -> None:
    """For long work to call now and then, so that Ctrl-C or an error in one thread ends the others too."""
    if failures := _failures.get():
        raise InterruptedError from failures[0]
