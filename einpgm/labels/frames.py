"""The columns and the index of any data-frame library's tables."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import is_foreign, is_traced
from einpgm.errors import EvidenceError, listing, suggestion
from einpgm.labels.cells import is_null
from einpgm.labels.names import meant_by

# Of libraries that need not be installed.
Frame = Any
Column = Any
Index = Any

_TRIAL_ROWS = 4096


def is_from(value: object, library: str, *classes: str) -> bool:
    """By the names of the value's own classes, since the library may be absent or half imported by another thread."""
    kind: type = type(value)
    return _is_subclass(kind, library, classes)


@lru_cache(maxsize=1024)
def _is_subclass(kind: type, library: str, classes: tuple[str, ...]) -> bool:
    return any(base.__name__ in classes and f"{base.__module__}.".startswith(f"{library}.") for base in kind.__mro__)


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def index_of(given: object) -> Index | None:
    """Of a pandas frame or Series, or of the first Series in a dict."""
    parts: Iterable[Any] = given.values() if isinstance(given, Mapping) else [given]
    return next((part.index for part in parts if is_from(part, "pandas", "Series", "DataFrame")), None)


def aligned(given: Any, index: Index | None, what: str) -> Any:
    """A pandas object with its rows in the order of `index`. Anything else has no index, and stays as it is."""
    if index is None or not is_from(given, "pandas", "Series", "DataFrame") or given.index.equals(index):
        return given
    # Beside shuffled rows, a numbering from 0 may be theirs or may be new, and the two readings differ.
    are_ids = all(x.is_unique and not is_numbering(x) for x in (index, given.index))
    if are_ids and len(given) == len(index) and index.isin(given.index).all():
        return given.reindex(index)
    raise EvidenceError(
        f"{what} has the index {listing(given.index[:5].tolist(), 4)}, but the other rows have"
        f" {listing(index[:5].tolist(), 4)}. To go by index, .reindex() it; to go by position, pass its .to_numpy()."
    )


def is_numbering(index: Index) -> bool:
    """Whether it is what pandas gives by default."""
    return index.name is None and index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def columns_of(table: Frame | Mapping[Any, Any], tensors: Container[Any] = ()) -> dict[Any, Column]:
    """By name. The Series of a dict are aligned with its first. The `tensors` may stay in JAX or PyTorch."""
    if isinstance(table, Mapping):
        index = index_of(table)
        return {
            name: x if name in tensors and is_foreign(x) else aligned(readable(name, x), index, f"The column {name!r}")
            for name, x in table.items()
        }
    if is_from(table, "pandas", "DataFrame"):
        columns = list(table.items())
    elif is_from(table, "polars", "DataFrame"):
        columns = list(zip(table.columns, table.get_columns()))
    else:
        table = table if is_from(table, "pyarrow", "Table", "RecordBatch") else _as_arrow(table)
        columns = list(zip(table.column_names, table.columns))
    return without_repeats(columns)


def column_named(name: Hashable, columns: Collection[Hashable], role: str) -> Hashable:
    if len(found := meant_by(name, columns) if isinstance(name, Hashable) else []) != 1:
        raise EvidenceError(f"{role}= names {name!r}, which is not a column.{suggestion(name, map(str, columns))}")
    return found[0]


def without_repeats(columns: list[tuple[Any, Column]]) -> dict[Any, Column]:
    if len(by_name := dict(columns)) < len(columns):
        repeated = Counter(name for name, _ in columns).most_common(1)[0][0]
        raise EvidenceError(f"The table repeats a column: {repeated!r}.")
    return by_name


def readable(name: object, value: Any) -> Any:
    """A tensor of any library as a NumPy array. Other values stay as they are."""
    if not hasattr(value, "__array__") or isinstance(value, np.ndarray | np.generic) or _is_native(value):
        return value
    if is_traced(value):
        raise EvidenceError(f"The evidence for {name!r} is traced, so its labels cannot be read. Use einpgm.Codes.")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise EvidenceError(f"The column {name!r} cannot be read as a NumPy array: {error}") from None


def _is_native(column: Column) -> bool:
    return (
        is_from(column, "pandas", "Series", "Index", "ExtensionArray")
        or is_from(column, "polars", "Series")
        or is_from(column, "pyarrow", "Array", "ChunkedArray")
    )


def _as_arrow(table: Frame) -> Frame:
    import narwhals as nw

    try:
        return nw.from_native(table, eager_only=True).to_arrow()
    except TypeError:
        ways = [name for name in ("collect", "compute") if hasattr(table, name)]
        hint = f" Call .{ways[0]}() on a lazy frame first." if ways else ""
        raise EvidenceError(
            "Evidence is a dict of states or of columns, a pandas, Polars or Arrow table, or einpgm.Codes;"
            f" got {type(table).__name__}.{hint}"
        ) from None


def numbers_of(column: Column, blanks: Sequence[str] = ()) -> np.ndarray | None:
    """The cells, with NaN for nulls, if the column's type is numeric or its text is all plain numbers and `blanks`."""
    if is_from(column, "pandas", "Series", "Index", "ExtensionArray"):
        array: Column = getattr(column, "array", column)
        if is_from(array, "pandas", "ArrowExtensionArray", "NumericArray"):
            column = array.__arrow_array__()
        elif column.dtype.kind in "iuf":
            column = column.to_numpy()
    elif is_from(column, "polars", "Series") and (
        column.dtype.is_numeric() or is_from(column.dtype, "polars", "String")
    ):
        column = column.to_numpy() if column.dtype.is_float() else column.to_arrow()
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        column = _arrow_numbers(column, blanks)
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf" or column.dtype == np.float16:
        return None
    if type(column) is np.ndarray and column.dtype in (np.int32, np.int64):  # a copy costs more than placing them
        return column
    return np.ma.filled(column.astype(np.float32 if column.dtype.char == "f" else float, copy=False), np.nan)


def _arrow_numbers(column: Column, blanks: Sequence[str]) -> np.ndarray | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_decimal(column.type):  # a direct cast may miss the nearest float
        column = column.cast(pa.string())
    if column.type in (pa.string(), pa.large_string()):

        def parsed(text: Column) -> Column:
            return pc.if_else(pc.is_in(text, pa.array(blanks, text.type)), None, text).cast(pa.float64())

        try:
            if len(column) > _TRIAL_ROWS:  # a cast is slow to fail, since it goes on to the end
                parsed(column[:_TRIAL_ROWS])
            column = parsed(column)
        except pa.ArrowInvalid:
            return None
    if column.type in (pa.float32(), pa.float64()) and column.null_count:  # quicker than leaving it to to_numpy
        column = column.fill_null(np.nan)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.to_numpy(zero_copy_only=False) if is_numeric else None


class Repeated(NamedTuple):
    """A column with the same cell in every row."""

    cell: Hashable
    rows: int


Factorised = tuple[Sequence[Any], np.ndarray]


def factorise(name: object, column: Column) -> Factorised:
    """Distinct values, and for each row the position of its own among them, or -1 for a null."""
    try:
        return _factorised(column)
    except (TypeError, NotImplementedError) as error:
        raise EvidenceError(f"Each cell of the column {name!r} must be one label or a null: {error}") from None


def _factorised(column: Column) -> Factorised:
    """Each library's own dictionary encoding does the work, since a categorical column needs none."""
    if isinstance(column, Repeated):
        return [column.cell], np.zeros(column.rows, np.int8)
    if is_from(column, "pandas", "Series", "Index", "ExtensionArray"):
        column = getattr(column, "array", column)
        if is_from(column, "pandas", "Categorical"):
            return _listed(column.categories.array), column.codes
        if not is_from(column, "pandas", "ArrowExtensionArray"):
            return _few_texts(column, partial(list, column)) or _pandas_factorised(column)
        column = column.__arrow_array__()
    if is_from(column, "polars", "Series"):
        if is_from(column.dtype, "polars", "Enum"):
            return list(column.dtype.categories), column.to_physical().cast(int).fill_null(-1).to_numpy()
        if few := _few_texts(column, column.to_list):
            return few
        column = column.to_list() if column.dtype.is_object() else column.to_arrow()
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        values = np.unique(np.ma.compressed(column))
        index = values.searchsorted(np.ma.getdata(column))
        index[np.ma.getmask(column)] = -1
        return values, index  # type: ignore[return-value]
    if type(column) is np.ndarray and column.dtype.kind == "U" and len(column) > 1 << 16:  # spares a str for each cell
        import pyarrow as pa

        column = pa.array(column)
    if is_from(column, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_factorised(column)
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    position = {value: i for i, value in enumerate(dict.fromkeys(cells))}
    return list(position), np.fromiter(map(position.__getitem__, cells), np.int32, len(cells))


def _pandas_factorised(array: Column) -> Factorised:
    index, values = array.factorize()
    return list(values), index


def _arrow_factorised(column: Column) -> Factorised:
    import pyarrow as pa

    is_encoded = pa.types.is_dictionary(column.type)
    if not is_encoded and (few := _few_texts(column, column.to_pylist)):
        return few
    encoded = column if is_encoded else column.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        if any(chunk.dictionary.null_count for chunk in encoded.chunks):  # Arrow cannot merge such dictionaries
            return _factorised(encoded.to_pylist())
        encoded = encoded.combine_chunks()
    values = encoded.dictionary
    values = values.to_numpy(zero_copy_only=False) if pa.types.is_floating(values.type) else values.to_pylist()
    return values, _positions(encoded.indices)


def _positions(indices: Column) -> np.ndarray:
    """With -1 for a null. They are read from the buffers, since Arrow's own conversion imports pandas."""
    (validity, data), own = indices.buffers(), slice(indices.offset, indices.offset + len(indices))
    positions = np.frombuffer(data or b"", str(indices.type), own.stop)[own]
    if not indices.null_count:
        return positions
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=own.stop, bitorder="little")[own]
    return positions.astype(np.int32) | is_valid.view(np.int8) - 1


def _listed(array: Column) -> list[Any]:
    """The cells of a pandas array. pandas would fetch its text from Arrow one cell at a time."""
    return array.__arrow_array__().to_pylist() if is_from(array, "pandas", "ArrowStringArray") else list(array)


def _few_texts(column: Column, read: Callable[[], list[Any]]) -> Factorised | None:
    """For a short column of text, which is read in less time than an encoder takes to start."""
    cells = read() if len(column) <= 16 else []
    if not cells or not all(type(cell) is str or is_null(cell) for cell in cells):
        return None
    position: dict[str, int] = {}
    index = [position.setdefault(cell, len(position)) if type(cell) is str else -1 for cell in cells]
    return list(position), np.array(index, np.int32)
