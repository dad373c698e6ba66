"""What a table says before there is a model: its columns and their states."""

import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from einpgm.errors import OUR_FILES, EvidenceError, ModelError, listing
from einpgm.evidence import Codes
from einpgm.labels import frames
from einpgm.labels.cells import MISSING, Label, codes_of, label_of, marks_of, one_for_each_state
from einpgm.labels.frames import Column, Frame, column_named, factorise, is_from
from einpgm.labels.names import names_in
from einpgm.learning.binning import Binning, Measured, is_id, measured_in
from einpgm.model import Intervals
from einpgm.model.intervals import intervals_in
from einpgm.model.structure import checked_states

_LOOKALIKES = {"NA": "[A-Z]{2}", "*": r"\*+"}  # of marks for a missing cell: continents, and ratings


class Seen(NamedTuple):
    """The labels of a column, in every spelling."""

    labels: tuple[Label, ...]
    ordered: bool  # whether the column declares them, in this order
    cells: float  # that are not missing
    unused: int = 0  # labels that are declared, but in no cell
    measured: Measured | None = None  # if it may be binned
    has_labels: bool = True  # False where there are too many numbers to list
    intervals: Intervals | None = None  # those that the column declares

    def joined(self, other: Seen) -> Seen:
        ordered = self.ordered and other.ordered and self.labels == other.labels
        if self.intervals != other.intervals:
            raise EvidenceError("A column has other intervals in a later chunk. Cut every chunk at the same edges.")
        measured = self.measured and other.measured and self.measured.joined(other.measured)
        if not (has_labels := self.has_labels and other.has_labels) and not measured:
            raise EvidenceError("A column holds numbers in one chunk, and is a categorical in another.")
        labels = tuple(dict.fromkeys(self.labels + other.labels))
        return Seen(labels, ordered, self.cells + other.cells, 0, measured, has_labels, self.intervals)

    def binned(self, name: str, binning: Binning) -> Intervals | None:
        if self.intervals or not self.measured:
            if binning.is_asked(name):
                raise EvidenceError(f"bins= names {name!r}, whose column holds states, not numbers.")
            return self.intervals
        found = binning.intervals(name, self.measured, self.has_labels)
        if found and name == str(binning.target):
            raise EvidenceError(f"target= names a column of classes, but {name!r} is a measurement. Cut it first.")
        return found

    @property
    def states(self) -> tuple[Label, ...]:
        states = one_for_each_state(self.labels)
        return states if self.ordered else tuple(sorted(states, key=_rank))

    @property
    def id_like(self) -> bool:
        return len(self.labels) - self.unused > max(16, self.cells / 2)


def columns_of(table: Frame) -> dict[Any, Column]:
    if isinstance(table, Codes):
        array = np.atleast_2d(table.array)
        return {name: np.ma.masked_less(column, 0) for name, column in zip(table.columns, array.T)}
    return frames.columns_of(table)


def seen_in(
    table: Frame, names: Mapping[Hashable, str], binning: Binning, missing: object, weights: np.ndarray | None
) -> dict[str, Seen]:
    """By variable, for the columns in `names`. The states of a column of Codes are the indices up to its greatest."""
    columns, found = columns_of(table), {}
    guide = binning.guide(columns, missing)
    for key, name in names.items():
        column = columns[key]
        if isinstance(table, Codes):
            found[name] = Seen(tuple(range(int(column.filled(-1).max(initial=-1)) + 1)), False, int(column.count()))
        elif isinstance(column, str | Mapping) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
            raise EvidenceError(f"The column {key!r} is not a flat list of labels.")
        elif intervals := intervals_in(getattr(column, "dtype", None)):
            found[name] = Seen(intervals.labels, True, len(column), intervals=intervals)
        elif not binning.applies(name, _is_categorical(column)):
            found[name] = _labels_in(key, column, missing, weights)
        elif (measured := measured_in(key, column, missing, weights, guide)).needs_no_labels:
            found[name] = Seen((), False, measured.cells, measured=measured, has_labels=False)
        else:
            found[name] = _labels_in(key, column, missing, weights)._replace(measured=measured)
    return found


def _labels_in(name: Hashable, column: Column, missing: object, weights: np.ndarray | None) -> Seen:
    values, index = factorise(name, column)
    repeats = None if weights is None or len(weights) != len(index) else weights.clip(1)
    counts = np.bincount(np.add(index, 1, dtype=np.intp), repeats, len(values) + 1)[1:]
    ordered = _has_order(column)
    kept = (np.array(codes_of(values, (), marks_of(missing))) != MISSING) & (ordered | (counts > 0))
    labels = tuple(dict.fromkeys(label_of(values[k]) for k in np.flatnonzero(kept).tolist()))
    if missing is None:
        _check_marks(name, [values[k] for k in np.flatnonzero(~kept & (counts > 0)).tolist()], labels)
    seen = Seen(labels, ordered, counts[kept].sum(), int((counts[kept] == 0).sum()))
    if odd := [label for label in labels if not (isinstance(label, str | int | float) or seen.id_like)]:
        raise EvidenceError(
            f"The column {name!r} holds {odd[0]!r}, but a state is a string, a number or a boolean."
            " Convert the column to strings, or name it in ignore=."
        )
    return seen


def states_in(
    table: Frame,
    states: object,
    bins: object,
    target: Hashable,
    ignore: Iterable[Hashable],
    missing: object,
    weights: np.ndarray | None,
    continuous: object = None,
) -> dict[Hashable, Sequence[Label]]:
    """The states of every column that can be a variable. Those that are not declared come from the cells.

    The `continuous` columns have none. True means those that would be binned by default.
    """
    columns = columns_of(table)
    declared = {column_named(name, columns, "states"): labels for name, labels in checked_declarations(states).items()}
    ignored = {column_named(name, columns, "ignore") for name in ignore}
    # IDnum is Netica's number for a case.
    names = {key: str(key) for key in columns if key not in ignored and (key != "IDnum" or key in declared)}
    binning = Binning(bins, target, names.values(), {str(key): labels for key, labels in declared.items()})
    if continuous is True and not isinstance(bins, Mapping | None):
        raise ModelError("With continuous=True, bins= is a dict of the columns to bin all the same.")
    for name in () if isinstance(continuous, bool) else names_in(continuous):
        key = column_named(name, columns, "continuous")
        is_cut = isinstance(bins, Mapping) and str(key) in map(str, bins)
        if key not in names or declared.get(key) or is_cut or str(key) == str(target):
            raise ModelError(
                f"{name!r} is in continuous=, so it cannot be in states=, bins=, target=, weights= or ignore=."
            )
        declared[key] = ()
    surveyed = seen_in(table, {key: names[key] for key in names if key not in declared}, binning, missing, weights)
    found, unfit = {}, []
    for key, name in names.items():
        if key in declared:
            found[key] = declared[key]
            continue
        seen, column = surveyed[name], columns[key]
        if intervals := seen.binned(name, binning):
            own: Sequence[Label] = intervals
            is_fit = seen.intervals or binning.is_asked(name) or not is_id(key, column, missing)
            if continuous is True and not (seen.intervals or binning.is_asked(name)):
                own = ()
        else:
            if weights is not None and not _is_categorical(column):  # beside counts, only its type tells towns from ids
                seen = seen if isinstance(table, Codes) else _labels_in(key, column, missing, None)
            own = () if seen.id_like else seen.states
            is_fit = bool(own)
        if is_fit:
            found[key] = own
        else:
            unfit.append(key)
    advice = "Name such a column in ignore=, or keep it by naming it in bins= or states=."
    problem = f"are empty, or have a new value in most rows, as an id does: {listing(unfit)}. {advice}"
    if not found:
        raise EvidenceError(f"There is nothing to learn from. {f'The columns {problem}' if unfit else 'No columns.'}")
    if continuous is True and all(found.values()):
        raise EvidenceError("continuous=True found no column of many numbers. Name the columns, or leave it out.")
    if unfit:
        warnings.warn(f"Left out the columns that {problem}", skip_file_prefixes=OUR_FILES)
    return found


def checked_declarations(states: object) -> dict[str, Sequence[Label]]:
    if not isinstance(states, Mapping | None):
        raise ModelError(f"states= is a dict from each variable to its labels; got {states!r:.80}.")
    return {str(name): intervals_in(labels) or checked_states(name, labels) for name, labels in (states or {}).items()}


def _check_marks(name: Hashable, gaps: Iterable[object], labels: Sequence[Label]) -> None:
    for mark in _LOOKALIKES.keys() & gaps:
        if labels and all(re.fullmatch(_LOOKALIKES[mark], str(label)) for label in labels):
            raise EvidenceError(
                f"In the column {name!r}, {mark!r} could be a missing cell, or a state like {labels[0]!r}. Say which:"
                f" missing=['', {mark!r}] or missing=['']."
            )


def _is_categorical(column: Column) -> bool:
    kind = column.type if is_from(column, "pyarrow", "Array", "ChunkedArray") else getattr(column, "dtype", None)
    return type(kind).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def _has_order(column: Column) -> bool:
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        return bool(getattr(column.type, "ordered", False))
    return type(getattr(column, "dtype", None)).__name__ in ("CategoricalDtype", "Enum")  # of pandas, and of Polars


def _rank(label: Any) -> tuple[int, float, str]:
    """Numbers first and by value, even as text: "2" comes before "10"."""
    try:
        number = float(label)
    except ValueError, OverflowError:
        number = np.nan
    return (0, number, str(label)) if number == number else (1, 0, str(label))
