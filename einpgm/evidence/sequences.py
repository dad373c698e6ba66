"""Which rows of a table make up each sequence."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace
from einpgm.errors import EvidenceError, listing
from einpgm.evidence.codes import Codes
from einpgm.labels.cells import Label, is_null
from einpgm.labels.frames import columns_of, factorise, index_of, is_frame, is_from
from einpgm.labels.numbers import Axis, Labelled, arranged, blaming, read
from einpgm.model import Dynamic


class Ending(NamedTuple):
    """Where a sweep forward left each sequence."""

    logs: Array  # ln Z so far
    message: Array  # packed


@dataclass(frozen=True)
class Chain:
    """How the rows of a request on a dynamic model make up sequences."""

    model: Dynamic
    lengths: Array  # which may be traced if there is padding
    only: bool  # one sequence, not a batch
    steps: int | None = None  # the rows of each sequence, if they are padded
    ids: tuple[Label, ...] | None = None
    draws: int = 1  # copies of each row, which follow it and belong to copies of its sequence
    ahead: int | None = None  # None to smooth, 0 to filter, or a number of steps to forecast
    after: tuple[Ending, ...] = ()  # to go on from: given the evidence and then, if undirected, without it
    needs_total: bool = True  # whether ln Z without the evidence may be asked for

    @property
    def arrays(self) -> list[Array]:
        return [self.lengths, *(x for ending in self.after for x in ending)]

    @property
    def spans(self) -> np.ndarray:
        """The rows of each sequence."""
        return self.lengths if self.steps is None else np.full(len(self.lengths), self.steps)

    @property
    def layout(self) -> tuple[np.ndarray, Array, int]:
        """The first row and the length of each copy of each sequence, and the distance between its rows."""
        xp, firsts = namespace(self.lengths), (np.cumsum(self.spans) - self.spans) * self.draws
        lengths = self.lengths if xp is np else xp.clip(xp.astype(self.lengths, np.int32), 1, self.steps)
        return (
            xp.asarray((firsts[:, None] + np.arange(self.draws)).ravel()),
            xp.repeat(lengths, self.draws, 0),
            self.draws,
        )

    @property
    def _answers(self) -> np.ndarray:
        return np.full(len(self.lengths), self.ahead) if self.ahead else self.spans

    @property
    def answered(self) -> int:
        """The rows of the result."""
        return int(self._answers.sum()) * self.draws

    @property
    def firsts(self) -> tuple[int, ...] | int:
        return 0 if self.only else tuple((np.cumsum(self._answers) - self._answers).tolist())

    @property
    def unpadded(self) -> Array:
        """Which rows of the evidence are within their sequence's length."""
        xp = namespace(self.lengths)
        return xp.repeat((self.lengths[:, None] > xp.arange(self.steps)).ravel(), self.draws, 0)

    def spread(self, values: Array) -> Array:
        """From one for each sequence to one for each row of the result."""
        counts = self.ahead or self.steps or self.lengths
        return namespace(values).repeat(values.reshape(len(self.lengths), self.draws), counts, 0).ravel()

    def totals(self, values: np.ndarray) -> np.ndarray:
        """From one for each row of the evidence to the sum for each sequence."""
        values = values if self.steps is None else np.where(self.unpadded, values, 0)
        return np.add.reduceat(values.reshape(-1, self.draws), np.cumsum(self.spans) - self.spans).ravel()


def checked_lengths(lengths: Any, rows: int | None, table: object = None) -> np.ndarray:
    """Lengths that are labelled, as a groupby's sizes are, follow the ids in the `table`'s column of that name."""
    if is_traced(lengths):
        raise EvidenceError(
            "lengths cannot be traced here, since they set the shapes. Pad the evidence to (sequences, steps, ...),"
            " or make them a static argument of jit."
        )
    if isinstance(lengths, Mapping | np.ma.MaskedArray) or is_from(lengths, "pandas", "Series"):
        numbers = by_sequence(lengths, ids_for(lengths, table), "lengths=")
        lengths = numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    array = np.atleast_1d(concrete(lengths))
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 1)):
        raise EvidenceError(f"lengths is a list of whole numbers, each at least 1; got {lengths!r:.80}.")
    if rows is not None and array.sum() != rows:
        raise EvidenceError(f"The lengths add up to {array.sum():,}, but the evidence has {rows:,} rows.")
    return array.astype(np.int64)


def ids_for(given: object, table: object) -> list[Label] | None:
    """Of the sequences in turn, if the index of `given` is named after one of the table's columns."""
    name = getattr(index_of(given), "name", None)
    has_ids = name is not None and (is_frame(table) or isinstance(table, Mapping)) and name in columns_of(table)
    return runs_of(table, name)[0] if has_ids else None


def by_sequence(given: object, ids: Sequence[Label] | None, owner: str) -> np.ndarray:
    """A number for each sequence, by its id if the numbers are labelled."""
    with blaming(EvidenceError, owner):
        labelled = read(given)
        if ids is None and isinstance(labelled, Labelled) and not all(x.is_positional for x in labelled.levels):
            raise ValueError("it is labelled, but the sequences are not. Name their ids in sequence=, or pass a list.")
        return np.asarray(arranged(labelled, [Axis("the sequences", ids)]))


def runs_of(table: Any, name: Any) -> tuple[list[Label], np.ndarray]:
    """The id and the length of each run of equal values in a column."""
    if table is None or isinstance(table, Codes):
        raise EvidenceError("sequence= names a column of a table. With Codes, or no table, pass lengths=.")
    columns = columns_of(table, [key for key in table if key != name] if isinstance(table, Mapping) else ())
    column = columns.get(name) if isinstance(name, Hashable) else None
    if isinstance(column, str) or not hasattr(column, "__len__"):
        raise EvidenceError(f"sequence={name!r} is not a column. The table has {listing(list(columns))}.")
    values, index = factorise(name, column)
    firsts = np.flatnonzero(np.diff(index.astype(np.int64), prepend=-2))
    seen = set()
    for row, k in zip(firsts.tolist(), index[firsts].tolist()):
        if k < 0 or is_null(values[k]):
            raise EvidenceError(f"In row {row}, the column {name!r} does not say which sequence this is.", row)
        if k in seen:
            raise EvidenceError(
                f"In row {row}, the sequence {values[k]!r} starts again. Sort the table by {name!r}, then by time.", row
            )
        seen.add(k)
    return [values[k] for k in index[firsts]], np.diff(firsts, append=len(index))
