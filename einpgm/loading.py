"""Loading libraries and machine code on first use, so that neither Ctrl-C nor a fork leaves that half done."""

import concurrent.futures.thread  # noqa: F401  Numba needs it, and it cannot be imported once the main thread has ended
import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any, cast

_loading: dict[object, int] = {}  # the process of each load that is under way


def shielded[T](function: Callable[..., T], *args: object) -> T:
    """Only the main thread gets a KeyboardInterrupt, so it hands the work to another, which goes on regardless."""
    results, errors = list[T](), list[BaseException]()

    def work() -> None:
        _loading[work] = os.getpid()
        try:
            results.append(function(*args))
        except BaseException as error:
            errors.append(error)
        finally:
            del _loading[work]

    thread = threading.Thread(target=work, name="einpgm")
    if threading.current_thread() is threading.main_thread() and started(thread):
        thread.join()
    else:
        work()
    if errors:
        raise errors[0]
    return results[0]


def started(thread: threading.Thread) -> bool:
    """Start it, unless the interpreter is shutting down or the system allows no more threads."""
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


def load(name: str) -> ModuleType:
    return import_module(name) if name in sys.modules and not _loading else shielded(import_module, name)


def in_graph[F: Callable[..., Any]](kind: str) -> Callable[[F], F]:
    """Lets `torch.compile` take a function whole. `kind` names the class of its result."""

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if not is_in_graph():
                return function(*args, **keywords)
            from einpgm.graphs import called

            return called(function, args, keywords, kind)

        return cast(F, call)

    return decorate


def is_in_graph() -> bool:
    """Whether `torch.compile` is tracing the caller."""
    torch: Any = sys.modules.get("torch")
    return hasattr(torch, "compiler") and torch.compiler.is_dynamo_compiling()


def is_stranded() -> bool:
    """Whether this process was forked in the middle of a load, whose locks nothing will now release."""
    return bool(_loading) and any(process != os.getpid() for process in _loading.copy().values())


def numba_works() -> bool:
    return not is_stranded() and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
