"""Refusing what cannot be done."""

from einpgm import machine
from einpgm.backends.base import Estimate
from einpgm.errors import TooLargeError

SMALL = 1 << 26  # bytes that any machine can spare
_LONGEST_ROW = 3600  # seconds
_ADVICE = "observe more variables, ask for fewer targets, or use einpgm.approximate."


def check_fits(estimate: Estimate, limit: int) -> None:
    footprint, setup_seconds = estimate
    if footprint.least_bytes > limit:
        raise TooLargeError(
            f"This query needs about {size_text(footprint.least_bytes)} for one row, and the limit is"
            f" {size_text(limit)}. Raise memory_limit, {_ADVICE}"
        )
    if (seconds := setup_seconds + footprint.row_seconds) > _LONGEST_ROW:
        raise TooLargeError(f"One row of this query would take about {seconds / 3600:.2g} hours. Please {_ADVICE}")


def check_result_fits(size: int) -> None:
    if size > SMALL and size > (available := machine.available_memory()):
        raise TooLargeError(
            f"The result would take {size_text(size)}, and {size_text(available)} is available."
            " Ask for fewer targets, or pass the rows in parts; `einpgm marginals` streams a file."
        )


def size_text(count: float) -> str:
    for unit in "bytes", "kB", "MB", "GB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
