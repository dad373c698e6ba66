"""Results as the kind of data frame that the evidence was."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from einpgm.arrays import Array
from einpgm.evidence.grid import Grid
from einpgm.evidence.unknown import SetAside
from einpgm.labels.cells import Label, labelled
from einpgm.labels.frames import Column, Frame, Index, index_of, is_from


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of labels, as their positions, with -1 for none. A frame takes it without an object for each cell."""

    states: Sequence[Label]
    codes: np.ndarray

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        return labelled(self.states, self.codes.ravel())

    def column(self, library: ModuleType) -> Column:
        """Its type follows from all the states, whichever of them occur."""
        kinds, places = set(map(type, self.states)), self.codes.ravel().astype(np.intp) % (len(self.states) + 1)
        if library.__name__ == "pandas":
            return library.Series(np.array([*self.states, None], object)).take(places).reset_index(drop=True)
        kind: Any = kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else str
        kind = kind if kind in (bool, int, float) else str
        cells = [*(kind(label) for label in self.states), None]
        if library.__name__ == "polars":
            return library.Series(cells, dtype=kind).gather(places)
        return library.array(cells, library.from_numpy_dtype(np.dtype(kind))).take(places)


@dataclass(frozen=True, eq=False)
class Origin:
    """The kind of table that the caller gave, so that results can go back in the same kind."""

    library: str = "pandas"
    index: Index | None = None
    unknown: tuple[tuple[Hashable, SetAside], ...] = ()  # the cells of each column that were set aside
    grid: Grid | None = None  # of a raster

    def shaped(self, values: Array, axis: int = -1) -> Array:
        """With the grid's axes, if there is one, in place of the axis of rows, which is counted from the end."""
        if self.grid is None:
            return values
        return values.reshape(*values.shape[:axis], *self.grid.shape, *values.shape[axis:][1:])

    def frame(self, columns: Mapping[str, np.ndarray | Coded]) -> Frame:
        try:
            library = import_module(self.library)
        except ImportError:
            raise ImportError("to_frame needs pandas here: install it, or use to_columns.") from None
        typed = {name: x.column(library) if isinstance(x, Coded) else x for name, x in columns.items()}
        if self.library != "pandas":
            return library.table(typed) if self.library == "pyarrow" else library.DataFrame(typed)
        frame, index = library.DataFrame(typed), self.index if self.grid is None else self.grid.index()
        if index is not None:
            frame.index = index if self.grid is None else index.repeat(len(frame) // max(1, len(index)))
        return frame


PANDAS, POLARS, ARROW = Origin("pandas"), Origin("polars"), Origin("pyarrow")


def origin_of(table: object) -> Origin:
    if (index := index_of(table)) is not None:
        return Origin("pandas", index)
    return PANDAS if isinstance(table, Mapping) else POLARS if is_from(table, "polars", "DataFrame") else ARROW
