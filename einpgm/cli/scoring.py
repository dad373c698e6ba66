"""The loop that every row-by-row verb shares: read a batch, answer it, write it, and report at the end."""

import sys
import warnings
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from einpgm.cli.cases import Cases
from einpgm.cli.inputs import note
from einpgm.cli.writing import open_output
from einpgm.errors import FormatError, ImpossibleEvidenceWarning, listing

_ROWS_NAMED = 10


@dataclass(frozen=True)
class Part:
    """Some or all of the answer to a batch: `repeats` rows of output for each case."""

    columns: Mapping[str, pa.Array]
    impossible: Collection[int] = ()
    repeats: int = 1


def score(cases: Cases, answer: Callable[..., Iterable[Part]], size: int, output: str | None) -> None:
    """Write each row's cells, then the columns of `answer(evidence, **options)`, for `size` cases at a time."""
    impossible, named = 0, list[int]()
    on_screen = output in (None, "-") and sys.stdout.isatty()

    def tables() -> Generator[pa.Table]:
        nonlocal impossible
        if cases.rows is None:
            for part in answer(cases.findings, **cases.engine):
                yield pa.Table.from_arrays(list(part.columns.values()), list(part.columns))
            return
        with closing(cases.each(partial(answer, **cases.engine), size, not on_screen)) as parts:
            for start, cells, part in parts:
                impossible += len(part.impossible)
                named.extend(start + int(row) + 1 for row in islice(part.impossible, _ROWS_NAMED - len(named)))
                if cases.kept is not None:  # the metadata may describe the other columns
                    cells = cells.select(list(dict.fromkeys(cases.kept))).replace_schema_metadata()
                yield _joined(cells, part, cases.rows.path)

    with (
        open_output(output, cases.spreadsheet, cases.declared) as write,
        ThreadPoolExecutor(1) as writer,
        closing(tables()) as stream,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", ImpossibleEvidenceWarning)
        writing: Future[None] | None = None
        for table in stream:
            if writing:  # one batch is written while the next is answered, and no more are held
                writing.result()
            writing = writer.submit(write, table)
        if writing:
            writing.result()

    cases.note_what_is_left_out()
    if impossible:
        rows = ", ".join(map(str, named)) + (", ..." if impossible > len(named) else "")
        count = "1 row is impossible (row" if impossible == 1 else f"{impossible:,} rows are impossible (rows"
        note(f"{count} {rows}): the evidence has probability zero, so the answers are left empty")


def _joined(cells: pa.Table, part: Part, path: str) -> pa.Table:
    if clashes := [name for name in cells.column_names if name in part.columns]:
        raise FormatError(
            f"{path} already has the output's columns {listing(clashes, 3)}."
            " If it was scored before, score the original; otherwise rename or remove them."
        )
    if part.repeats > 1 and cells.num_columns:
        cells = cells.take(np.arange(cells.num_rows).repeat(part.repeats))
    arrays = part.columns.values()
    fields = [*cells.schema, *(pa.field(name, array.type) for name, array in part.columns.items())]
    return pa.Table.from_arrays([*cells.columns, *arrays], schema=pa.schema(fields, cells.schema.metadata))
