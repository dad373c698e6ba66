"""Arrow reads the rows, whole or as a stream, once the header is found."""

import os
import stat
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from numbers import Integral
from typing import Any

import pyarrow as pa
lazy import pyarrow.parquet as pq

from einpgm.case_files.headers import Header, header_of
from einpgm.case_files.records import BLOCK_BYTES, WHITESPACE, Text, extension, is_delimiter
from einpgm.errors import FormatError

PARQUET, ARROW = (".parquet", ".pq"), (".arrow", ".feather", ".ipc")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz")
_SPACED_ROWS = 2**14  # held as Python strings at once


@dataclass(frozen=True)
class Rows:
    """A table on disk. `tables(n)` streams it `n` rows at a time, and gives one empty table for no rows."""

    path: str
    schema: pa.Schema
    count: int | None  # where the file states it
    _batches: Callable[[int], Iterable[pa.RecordBatch]]
    title: str = ""  # the start of any text above the header
    header_line: int = 1
    has_only_cells: bool = True  # no title, and no place for comments
    _encoding: str = "utf-8"

    def only(self, names: Collection[str], labels: Collection[str] = ()) -> Rows:
        """With just these columns. A Parquet file's text in `labels` stays dictionary-encoded, which spares hashing."""
        places = [k for k, name in enumerate(self.schema.names) if name in names]
        fields = list(map(self.schema.field, places))
        if extension(self.path) not in PARQUET:
            schema = pa.schema(fields, self.schema.metadata)
            return replace(self, schema=schema, _batches=lambda size: (x.select(places) for x in self._batches(size)))
        coded = [x.name for x in fields if x.name in labels and x.type in (pa.string(), pa.large_string())]
        with _reading(self.path, self._encoding), pq.ParquetFile(pa.OSFile(self.path), read_dictionary=coded) as file:
            schema = pa.schema(list(map(file.schema_arrow.field, places)), self.schema.metadata)
        return replace(self, schema=schema, _batches=partial(_parquet_batches, self.path, schema.names, coded))

    def tables(self, size: int) -> Iterator[pa.Table]:
        held, started = pa.Table.from_batches([], self.schema), False
        with _reading(self.path, self._encoding):
            for batch in self._batches(size):
                held = pa.Table.from_batches([*held.to_batches(), batch], self.schema)
                while held.num_rows >= size:
                    yield held.slice(0, size).combine_chunks()
                    held, started = held.slice(size), True
        if held.num_rows or not started:
            yield held.combine_chunks()


def read_table(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    delimiter: str | None = None,
    header_line: int | None = None,
    encoding: str = "utf-8",
) -> pa.Table:
    """A Parquet or Arrow file's table, or a CSV file's with every cell as text, so that `007` and `NA` stay.

    The variables of `model` show which line is the header and what separates the columns. Without a model, the shape
    of the first rows does. `delimiter` and `header_line`, counted from 1, settle it where that is ambiguous.
    """
    return whole_table(open_rows(path, model, delimiter=delimiter, header_line=header_line, encoding=encoding))


def whole_table(rows: Rows) -> pa.Table:
    table = pa.concat_tables(rows.tables(2**18))
    if extension(rows.path) in PARQUET + ARROW:
        return table
    table = table.rename_columns([name.strip() for name in table.column_names])
    # Spreadsheets pad a table with columns that have no name and no cells.
    return table.select(
        [i for i, name in enumerate(table.column_names) if name or any(map(str.strip, table[i].unique().to_pylist()))]
    )


def open_rows(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    delimiter: str | None = None,
    header_line: int | None = None,
    encoding: str = "utf-8",
) -> Rows:
    """The streaming form of `read_table`, which keeps every column and its name exactly."""
    _check_arguments(path, model, delimiter, header_line, encoding)
    path = os.fsdecode(path)
    with _reading(path, encoding):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FormatError(f"{path}: a table must be a file, not a folder or a pipe.")
        if extension(path) in _WORKBOOKS:
            raise FormatError(f"{path}: workbooks are not read. Save the sheet as CSV.")
        if extension(path) in _ARCHIVES:
            raise FormatError(f"{path}: only .gz is unpacked. Unpack this file first.")
        if extension(path) in PARQUET:
            rows = _parquet(path)
        elif extension(path) in ARROW:
            rows = _arrow(path)
        else:
            text = Text(path, encoding)
            rows = _text_rows(text, header_of(text, model, delimiter, header_line))
    for name, times in Counter(rows.schema.names).items():
        if name.strip() and times > 1:
            raise FormatError(f"{path}: {times} columns are called {name!r}. Rename or remove all but one.")
    return rows


def _check_arguments(path: object, model: object, delimiter: object, header_line: object, encoding: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"read_table takes the path of a file; got {type(path).__name__}.")
    if model is not None and not hasattr(model, "states"):
        raise FormatError(f"The second argument is the table's model; got {model!r:.40}. Options go by keyword.")
    if delimiter is not None and not is_delimiter(delimiter):
        raise FormatError(f"The delimiter is one character, such as ';', or {WHITESPACE!r}; got {delimiter!r}.")
    if header_line is not None and not (isinstance(header_line, Integral) and int(header_line) > 0):
        raise FormatError(f"header_line= counts lines from 1; got {header_line!r}.")
    if not isinstance(encoding, str):
        raise FormatError(f"encoding= is a name, such as 'cp1252'; got {encoding!r:.40}.")


@contextmanager
def _reading(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Text(path, encoding).wrong_encoding() from None
    except (OSError, LookupError, pa.ArrowException) as error:  # an unknown encoding is a LookupError
        raise FormatError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _parquet(path: str) -> Rows:
    with pa.OSFile(path) as source:
        file = pq.ParquetFile(source)
        return Rows(path, file.schema_arrow, file.metadata.num_rows, partial(_parquet_batches, path, None, []))


def _parquet_batches(path: str, columns: list[str] | None, coded: list[str], size: int) -> Iterator[pa.RecordBatch]:
    # By default Arrow keeps every byte it has read, and loads a whole row group at once.
    with pq.ParquetFile(pa.OSFile(path), read_dictionary=coded, pre_buffer=False, buffer_size=2**16) as file:
        for batch in file.iter_batches(size, columns=columns):
            yield batch if columns is None else batch.select(columns)  # "a" also brings a column called "a.b"


def _arrow(path: str) -> Rows:
    def batches(_: int) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(path) as source:
            file = pa.ipc.open_file(source)
            yield from map(file.get_batch, range(file.num_record_batches))

    with pa.OSFile(path) as source:
        return Rows(path, pa.ipc.open_file(source).schema, None, batches)


def _text_rows(text: Text, header: Header) -> Rows:
    with closing(text.records(header.delimiter, header.line)) as records:
        has_rows = len(list(islice(records, 2))) == 2
    with closing(text.lines()) as lines:
        above = (line for _, line in takewhile(lambda line: line[0] < header.line, lines))
        title = next(filter(None, (line.strip(' \t\r\n",;|') for line in above)), "")
    schema, is_spaced = pa.schema([(name, pa.string()) for name in header.names]), header.delimiter == WHITESPACE

    def batches(_: int) -> Iterable[pa.RecordBatch]:
        return (_spaced_batches if is_spaced else _csv_batches)(text, header, schema) if has_rows else ()

    return Rows(text.path, schema, None, batches, title, header.line, not (title or is_spaced), text.encoding)


def _spaced_batches(text: Text, header: Header, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    rows = islice(_even_rows(text, header), 1, None)
    while batch := list(islice(rows, _SPACED_ROWS)):
        yield pa.record_batch(list(map(list, zip(*batch))), schema=schema)


def _csv_batches(text: Text, header: Header, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    import pyarrow.csv as arrow_csv

    def read(on_uneven_row: Callable[[Any], str] | None = None) -> Iterable[pa.RecordBatch]:
        parsing = arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(schema) > 1,  # with one column, a blank line is a row whose cell is missing
            invalid_row_handler=on_uneven_row,
        )
        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=header.line - 1, encoding=text.encoding
        )
        cells = arrow_csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string()))
        return arrow_csv.open_csv(text.open(), reading, parsing, cells)

    checked, done = False, 0
    try:
        for batch in read():
            # Arrow lets a stray quote swallow the rows after it. That leaves a line break in a cell.
            if not checked and any(map(_has_line_break, batch.columns)):
                _check(text, header)
                checked = True
            yield batch
            done += 1
    except pa.ArrowInvalid as error:
        _check(text, header)  # Arrow's own messages have no line numbers
        if "straddl" in str(error):
            raise text.too_long() from None
        # It was a line of spaces. The handler waits until now, since it prints a traceback for bytes that are bad.
        yield from islice(read(lambda row: "error" if row.text.strip() else "skip"), done, None)


def _has_line_break(column: pa.StringArray) -> bool:
    text = bytes(column.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text


def _check(text: Text, header: Header) -> None:
    deque(_even_rows(text, header), maxlen=0)


def _even_rows(text: Text, header: Header) -> Iterator[list[str]]:
    """The header and the rows, without blank lines."""
    mark = "a space" if header.delimiter == WHITESPACE else repr(header.delimiter)
    for line, cells in text.records(header.delimiter, header.line):
        if len(cells) == len(header.names):
            yield cells
        elif header.delimiter.join(cells).strip():
            raise FormatError(
                f"{text.path}, line {line}: found {len(cells)} cells, but the header has {len(header.names)}. A cell"
                f" that holds {mark} needs quotes, with no space before them. If the header is not line"
                f" {header.line}, give its line in header_line=."
            )
