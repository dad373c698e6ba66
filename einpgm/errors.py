"""Every error and warning that einpgm raises on purpose."""

import os
from collections.abc import Iterable, Sequence

OUR_FILES = (os.path.dirname(__file__) + os.sep,)  # which a warning skips, so that it points at the caller


class EinpgmError(Exception):
    """The base of all einpgm errors."""


class ModelError(EinpgmError, ValueError):
    """The tables or the graph do not make a valid model."""


class FormatError(EinpgmError, ValueError):
    """A file cannot be read or written."""


class QueryError(EinpgmError, ValueError):
    """The targets or options of a query are not valid."""


class EvidenceError(EinpgmError, ValueError):
    """The evidence does not fit the model. `row` is the position of the row at fault, if there is one."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row

    def at_row(self, row: int) -> EvidenceError:
        """The same error for a table that is part of a larger one."""
        return type(self)(str(self).replace(f"row {self.row}", f"row {row}", 1), row)


class ImpossibleEvidenceError(EvidenceError):
    """The one case given has probability zero, so it has no posterior."""


class TooLargeError(EinpgmError):
    """The query needs more memory than allowed, or more than any sensible time."""


class ImpossibleEvidenceWarning(UserWarning):
    """Some rows of a table have probability zero; their answers are NaN."""


def listing(items: Sequence[object], most: int = 12) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def suggestion(name: object, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, for a message."""
    import difflib

    folded = {known.casefold(): known for known in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0)
    return f" The nearest name is {folded[nearest[0]]!r}." if nearest else ""
