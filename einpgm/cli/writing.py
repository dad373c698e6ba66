"""Streams of Arrow tables into CSV, Parquet and Arrow files, which appear whole or not at all."""

import base64
import codecs
import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from threading import Thread
from types import SimpleNamespace
from typing import Any, BinaryIO

import pyarrow as pa
lazy import polars as pl
lazy import pyarrow.parquet as pq

from einpgm.atomic import replacing
from einpgm.case_files import ARROW, PARQUET, compression, extension
from einpgm.errors import FormatError
from einpgm.loading import started

Write = Callable[[pa.Table], None]
_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}


@contextmanager
def open_output(path: str | None, spreadsheet: bool = False, declared: pa.Schema | None = None) -> Iterator[Write]:
    """A function that appends a table to `path`, or to standard output. The first one sets the columns.

    A column that comes dictionary-encoded keeps the type that it has in `declared`.
    """
    kind = extension(path or "")
    if kind not in _DELIMITERS and (kind not in PARQUET + ARROW or compression(path or "")):
        raise FormatError(f"{path}: unknown table format. OUT must end in .csv, .tsv, .csv.gz, .parquet or .arrow.")
    writing = partial(_typed, start=partial(_parquet if kind in PARQUET else _arrow, declared=declared))
    writing = partial(_csv, delimiter=_DELIMITERS[kind]) if kind in _DELIMITERS else writing
    with open_bytes(path) as file, writing(file) as write:
        if spreadsheet:
            file.write(codecs.BOM_UTF8)  # without it, Excel assumes a local code page
            yield lambda table: write(_without_formulas(table))
        else:
            yield write


def _without_formulas(table: pa.Table) -> pa.Table:
    """With an apostrophe before any text that a spreadsheet would calculate. Plain numbers and lone signs are safe."""
    import pyarrow.compute as pc

    def guarded(column: pa.Array) -> pa.Array:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if "string" not in str(kind) or pa.types.is_nested(kind):
            return column
        text = column.cast(pa.string())
        safe = pc.match_substring_regex(text, r"^\s*[-+][0-9.,]*([eE][-+]?[0-9]+)?\s*$")
        return pc.if_else(safe, text, pc.replace_substring_regex(text, r"^(\s*[-+=@])", r"'\1", max_replacements=1))

    names = guarded(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.Table.from_arrays(list(map(guarded, table.columns)), names)


@contextmanager
def open_bytes(path: str | None) -> Iterator[BinaryIO]:
    """`path`, compressed if its name says so, or standard output."""
    path = None if path == "-" else path
    try:
        with ExitStack() as stack:
            file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
            if compression(path or ""):
                import gzip

                file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
            yield file
    except BrokenPipeError:
        raise
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise FormatError(f"{path or 'standard output'}: cannot be written: {cause}") from None


@contextmanager
def _typed(file: BinaryIO, start: Callable[[BinaryIO, pa.Schema], Any]) -> Iterator[Write]:
    writer = None

    def write(table: pa.Table) -> None:
        nonlocal writer
        writer = writer or start(file, table.schema)
        writer.write_table(table if table.schema == writer.schema else table.cast(writer.schema))

    try:
        yield write
    finally:
        if writer is not None:
            writer.close()


def _as_declared(schema: pa.Schema, declared: pa.Schema | None) -> pa.Schema:
    stated = {x.name: x for x in declared or ()}
    return pa.schema([stated.get(x.name, x) if pa.types.is_dictionary(x.type) else x for x in schema], schema.metadata)


def _parquet(file: BinaryIO, schema: pa.Schema, declared: pa.Schema | None) -> Any:
    # Trying a dictionary on probabilities is five times slower, and makes the file larger.
    labels = [field.name for field in schema if not pa.types.is_floating(field.type)]
    # The least and greatest of a few labels say little, and take a third of the time.
    ranged = [x.name for x in schema if not (pa.types.is_floating(x.type) or pa.types.is_dictionary(x.type))]
    writer = pq.ParquetWriter(file, schema, use_dictionary=labels, write_statistics=ranged, store_schema=False)
    # Parquet's columns are the same either way. Readers take their Arrow types from this entry.
    types = base64.b64encode(_as_declared(schema, declared).serialize())
    writer.add_key_value_metadata({**(schema.metadata or {}), b"ARROW:schema": types})
    return writer


def _arrow(file: BinaryIO, schema: pa.Schema, declared: pa.Schema | None) -> Any:
    """Such a file has one dictionary for each column, and the batches may not share theirs."""
    schema = _as_declared(schema, declared)
    plain = [x.with_type(x.type.value_type) if pa.types.is_dictionary(x.type) else x for x in schema]
    writer = pa.ipc.new_file(file, schema := pa.schema(plain, schema.metadata))
    return SimpleNamespace(schema=schema, write_table=writer.write_table, close=writer.close)


@contextmanager
def _csv(file: BinaryIO, delimiter: str) -> Iterator[Write]:
    """Polars prints numbers several times as fast as Arrow, and that costs more than inferring them."""
    has_header = False

    def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return column if column.type in (pa.float64(), pa.string()) else column.cast(pa.string())

    def write(table: pa.Table) -> None:
        nonlocal has_header
        if not has_header:
            for field in table.schema:
                if pa.types.is_nested(field.type):
                    raise FormatError(f"CSV cannot hold column {field.name!r}, a {field.type}. Write to .parquet.")
            csv.writer(header := io.StringIO(), delimiter=delimiter).writerow(table.column_names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            has_header = True
        frame = pl.DataFrame(pa.table(list(map(as_text, table.columns)), list(map(str, range(table.num_columns)))))
        frame = frame.with_columns(pl.col(pl.String).replace("", None))  # which it would quote
        with _relay(file) as sink:
            frame.write_csv(sink, include_header=False, separator=delimiter)

    started(Thread(target=import_module, args=["polars"]))  # while the first rows are read
    yield write


@contextmanager
def _relay(file: BinaryIO) -> Iterator[Any]:
    """Polars would go past a compressor to its file's descriptor, and keeps only the text of an error."""
    errors = list[OSError]()

    def write(text: bytes) -> int:
        try:
            return file.write(text)
        except OSError as error:
            errors.append(error)
            raise

    try:
        yield SimpleNamespace(write=write, flush=lambda: None)
    except OSError as error:
        raise (errors[0] if errors else error) from None
