"""The `einpgm` command: how it starts, and how it ends."""

import argparse
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

from einpgm.cli.arguments import TOOLS, parser
from einpgm.cli.inputs import note
from einpgm.errors import EinpgmError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = parser().parse_args(argv)
    try:
        with _signals_as_interrupts(), warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: note(_with_options(str(message)))
            # Imported after parsing, so that --help does not wait for Arrow.
            if args.verb in TOOLS:
                import_module(f"einpgm.cli.{args.verb}").run(args)
            elif any(getattr(args, name, None) is not None for name in ("approximate", "method", "max_table")):
                import_module("einpgm.cli.approximate").run(args)
            else:
                getattr(import_module("einpgm.cli.verbs"), "map_query" if args.verb == "map" else args.verb)(args)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    except MemoryError:
        return _fail("out of memory. Try a lower --memory-limit.")
    except argparse.ArgumentError as error:
        return _fail(str(error), 2)
    except (EinpgmError, OSError) as error:
        return _fail(_with_options(str(error)))
    return 0


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that `kill` and a closed terminal clean up as Ctrl-C does. A signal that `nohup` ignores stays ignored."""
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP", "SIGXCPU")]
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    stops = [stop for stop in stops if is_main and signal.getsignal(stop) == signal.SIG_DFL]

    def handle_all(handler: signal._HANDLER) -> None:
        for stop in stops:
            signal.signal(stop, handler)

    def interrupt(*_: object) -> None:
        handle_all(lambda *_: None)  # a terminal hangs up twice, and the second time would cut the cleaning short
        raise KeyboardInterrupt

    try:
        handle_all(interrupt)
        yield
    finally:
        handle_all(signal.SIG_DFL)


def _fail(message: str, status: int = 1) -> int:
    with suppress(OSError):  # the terminal may be gone
        note(f"error: {message}")
    return status


def _with_options(message: str) -> str:
    """The library's advice names keywords; here they are options."""
    message = message.replace("use einpgm.approximate", "use --approximate SECONDS").replace("max_table", "--max-table")
    names = "ignore|missing|unknown|backend|delimiter|header_line|encoding|model_encoding|method"
    keyword = rf"(?<= )((?:{names})=|memory_limit=?)(?:\[?('[^']*')\]?)?"
    return re.sub(keyword, lambda m: f"--{m[1].rstrip('=').replace('_', '-')} {m[2] or ''}".rstrip(), message)
