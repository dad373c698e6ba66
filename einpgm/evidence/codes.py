"""Evidence as state indices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_jax, kind_of, namespace
from einpgm.errors import EvidenceError
from einpgm.evidence.unknown import Report
from einpgm.labels.frames import is_frame, is_from
from einpgm.labels.numbers import Axis, blaming, by_row
from einpgm.loading import is_in_graph


@dataclass(frozen=True, eq=False, init=False)
class Codes:
    """State indices of shape (rows, columns), or (columns,) for one case. -1 is a missing cell.

    Padded sequences have the shape (sequences, steps, columns).
    """

    array: Array
    columns: tuple[str, ...]

    def __init__(self, array: Any, columns: Sequence[str]) -> None:
        if is_in_graph():  # they are checked when a verb takes them
            object.__setattr__(self, "array", array)
            object.__setattr__(self, "columns", columns)
            return
        if isinstance(columns, set | frozenset):
            raise EvidenceError(f"Give the columns of Codes as a list, since their order matters; got {columns!r:.80}.")
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
        if type(array) is not np.ndarray:
            array = _by_position(array, columns)
        try:
            array = array if is_foreign(array) else np.asarray(array)
        except (TypeError, ValueError) as error:
            raise EvidenceError(f"Codes need a rectangular array of integers: {error}") from None
        kind = kind_of(array)
        if kind == "b" or 0 in array.shape:
            array = namespace(array).astype(array, np.int8)
        elif kind not in "iu":
            raise EvidenceError(
                f"Codes are integer state indices, with -1 for missing; got an array of {array.dtype}."
                " einpgm.encode makes them from labels."
            )
        if array.ndim not in (1, 2, 3) or array.shape[-1] != len(columns):
            raise EvidenceError(
                f"Codes for {len(columns)} columns need the shape (rows, {len(columns)}) or ({len(columns)},);"
                f" got {array.shape}."
            )
        if len(set(columns)) < len(columns):
            raise EvidenceError(f"The column {Counter(columns).most_common(1)[0][0]!r} is repeated.")
        vars(self).update(array=array, columns=columns)

    @property
    def unknown(self) -> Report:
        """What `encode` set aside, by column."""
        return dict(vars(self).get("_unknown", ()))

    def __len__(self) -> int:
        if self.array.ndim == 1:
            raise TypeError("These Codes are one case, so they have no rows.")
        return len(self.array)

    def __getitem__(self, rows: Any) -> Codes:
        """Select rows; an integer selects one case."""
        if isinstance(rows, tuple) or self.array.ndim == 1:
            raise TypeError("Only the rows of a table of Codes can be selected.")
        return Codes(self.array[rows], self.columns)


def _by_position(given: Any, columns: tuple[str, ...]) -> Any:
    """With -1 for what is masked, and in the order of `columns` if it has labels."""
    if np.ma.isMaskedArray(given) and given.dtype.kind in "biu":
        return np.ma.filled(given.astype(np.int64), -1)
    if not (is_frame(given) or isinstance(given, Mapping) or is_from(given, "pandas", "Series")):
        return given
    with blaming(EvidenceError, "The Codes"):
        array = by_row(given, Axis("the columns", columns))
    return array.astype(np.int64) if np.isfinite(array).all() and (array == array.round()).all() else array


def extremes(codes: Array) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest code in each column."""
    rows, columns = codes.shape
    if is_jax(codes) and codes.size > 1 << 20:  # too many to fetch from a device
        import jax

        with jax.ensure_compile_time_eval():
            return np.asarray(codes.min(0)), np.asarray(codes.max(0))
    codes = concrete(codes)
    if rows < 4096 or not columns or not codes.flags.c_contiguous:
        return codes.min(0, initial=np.iinfo(codes.dtype).max), codes.max(0, initial=0)
    # NumPy reduces a few long rows much faster than many short ones.
    whole = rows - rows % 256
    folded = codes[:whole].reshape(-1, 256 * columns)
    return extremes(np.concatenate([folded.min(0), folded.max(0), codes[whole:].ravel()]).reshape(-1, columns))
