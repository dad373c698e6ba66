"""Copies of columns and tables with some cells replaced, each in its own library and, if it can be, its own type."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress

import narwhals as nw
import numpy as np
import pyarrow as pa

from einpgm.labels.frames import Column, Frame, is_from, numbers_of


def with_columns(table: Frame, columns: Mapping[Hashable, Column]) -> Frame:
    if isinstance(table, Mapping):
        return {**table, **columns}
    if is_from(table, "pandas", "DataFrame"):
        table = table.copy()
        for key, column in columns.items():
            table[key] = column.array
        return table
    if isinstance(table, pa.RecordBatch):
        return pa.record_batch([columns.get(name, table[name]) for name in table.column_names], table.column_names)
    series = (nw.from_native(x, series_only=True).alias(str(key)) for key, x in columns.items())
    return nw.from_native(table, eager_only=True).with_columns(*series).to_native()


def with_cells(column: Column, rows: np.ndarray, choices: Sequence[object], picks: np.ndarray) -> Column:
    """Each of `rows` gets the choice that it picks."""
    used, picks = np.unique(picks, return_inverse=True)
    choices = [x.item() if isinstance(x, np.generic) else x for x in map(choices.__getitem__, used)]
    if is_from(column, "pandas", "Series"):
        return _in_pandas(column, rows, choices, picks)
    if is_from(column, "polars", "Series"):
        import polars as pl

        filled = pl.Series(column.name, _in_arrow(column.to_arrow(), rows, choices, picks))
        kept = filled.cast(column.dtype, strict=False) if column.dtype in (pl.Enum, pl.Categorical) else filled
        return kept if kept.null_count() == filled.null_count() else filled
    if isinstance(column, pa.Array):
        return _in_arrow(column, rows, choices, picks)
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_in_arrow(column.combine_chunks(), rows, choices, picks)])
    cells = np.fromiter(column.tolist() if isinstance(column, np.ndarray) else column, object)
    cells[rows] = np.array(choices, object)[picks]
    if not isinstance(column, np.ndarray):
        return cells.tolist()
    return cells if column.dtype == object else np.array(cells.tolist())


def with_numbers(column: Column, rows: np.ndarray, numbers: np.ndarray) -> Column:
    """A column of whole numbers becomes one of floats."""
    if (cells := numbers_of(column)) is None:  # text, or a list
        return with_cells(column, rows, numbers.tolist(), np.arange(len(rows)))
    cells = cells.astype(np.float32 if cells.dtype == np.float32 else np.float64)
    cells[rows] = numbers
    if is_from(column, "pandas", "Series"):
        return type(column)(cells, column.index, column.dtype if column.dtype.kind == "f" else None, column.name)
    if is_from(column, "polars", "Series"):
        return type(column)(column.name, cells, nan_to_null=True)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        array = pa.array(cells, from_pandas=True)
        return array if isinstance(column, pa.Array) else pa.chunked_array([array])
    return cells


def _in_pandas(column: Column, rows: np.ndarray, choices: list[object], picks: np.ndarray) -> Column:
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        known = {str(label): label for label in column.cat.categories}  # an interval's label is its text
        choices = [
            x if x in column.cat.categories and not isinstance(x, str) else known.get(str(x), x) for x in choices
        ]
        column = column.cat.add_categories([x for x in choices if x not in known.values()])
    cells = pd.Series(choices).array
    if (
        column.dtype.kind == "U"
        or isinstance(column.dtype, pd.StringDtype)
        or (column.dtype.kind == "f" and cells.dtype.kind in "if")
    ):
        cells = cells.astype(column.dtype)
    column = column.copy()
    with suppress(TypeError, ValueError):
        column.iloc[rows] = np.asarray(cells[picks])
        return column
    column = column.astype(object)
    column.iloc[rows] = np.array(choices, object)[picks]
    return column.infer_objects()


def _in_arrow(column: pa.Array, rows: np.ndarray, choices: list[object], picks: np.ndarray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _in_arrow(column.dictionary_decode(), rows, choices, picks).dictionary_encode()
    cells = pa.array(list(map(str, choices)) if any(isinstance(x, str) for x in choices) else choices)
    try:
        cells = cells.cast(column.type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        column = column.cast(cells.type)
    index = np.arange(len(column))
    index[rows] = len(column) + picks
    return pa.concat_arrays([column, cells]).take(index)
