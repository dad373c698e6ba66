"""The model and the evidence that a command names, in the library's terms."""

import argparse
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, TypeVar

import pyarrow as pa

import einpgm as ep
from einpgm.case_files import ARROW, PARQUET, extension, open_rows
from einpgm.cli.arguments import findings
from einpgm.cli.inputs import is_table, missing_marks, note, note_title, read_model, refuse, table_options
from einpgm.cli.overwriting import refuse_lossy_rewrite, refuse_overwriting
from einpgm.errors import EvidenceError, FormatError, listing, suggestion
from einpgm.evidence import match_columns
from einpgm.evidence import read_evidence as read_cells
from einpgm.evidence.columns import near_names, unmatched
from einpgm.evidence.unknown import Report, extend
from einpgm.formats import read_evidence, read_query
from einpgm.labels.cells import labelled
from einpgm.progress import progress
from einpgm.threads import ahead

T = TypeVar("T")


class Cases:
    """MODEL, the targets, and the rows of ROWS (or one case) with the `-e` findings added to each."""

    def __init__(self, args: argparse.Namespace) -> None:
        reading = table_options(args)
        if getattr(args, "uai", False) or extension(getattr(args, "output", None) or "") in PARQUET + ARROW:
            refuse(args, ["spreadsheet"], "to Parquet, Arrow or UAI output")
        refuse_overwriting(args, "model", "query")
        self.model = read_model(args)
        if self.model.continuous and (getattr(args, "uai", False) or (args.rows and not is_table(args.rows))):
            raise FormatError(f"UAI files hold discrete states, but {self.model.continuous[0]!r} is Gaussian.")
        self.targets: list[str] | None = args.target if args.query is None else read_query(args.query, self.model)
        if self.targets == []:
            raise FormatError(f"{args.query}: the query file lists no variables. For all of them, leave out --query.")
        self.findings = findings(args.evidence)
        read_cells(self.model._structure, self.findings)  # so that a mistyped name is an error, not an unused column
        self.rows = None
        if not is_table(args.rows):
            refuse(args, ["unknown", "keep", "answers_only"], "without a table in ROWS")
        self.kept: list[str] | None = getattr(args, "keep", None) or ([] if getattr(args, "answers_only", 0) else None)
        if is_table(args.rows):
            self.rows = open_rows(args.rows, self.model, **reading)
            refuse_lossy_rewrite(args, self.rows.has_only_cells and self.kept is None)
        elif args.rows is not None:
            refuse_overwriting(args, "rows")
            case = read_evidence(args.rows, self.model)
            if twice := [name for name in self.findings if name in case]:
                raise EvidenceError(f"-e sets {twice[0]!r}, but so does {args.rows}. Leave out one of them.")
            self.findings |= case
        self.columns: list[str] = self.rows.schema.names if self.rows else []
        self.options: dict[str, Any] = {"ignore": args.ignore, "missing": missing_marks(args)}
        self.options["unknown"] = args.unknown or "error"
        self.unknown: Report = {}
        self.spreadsheet: bool = getattr(args, "spreadsheet", False)
        self.memory_limit: int | None = args.memory_limit
        self.engine: dict[str, Any] = {"memory_limit": args.memory_limit, "backend": args.backend}

        for option, names in ("ignore", args.ignore), ("keep", self.kept or ()):
            if absent := [name for name in names if name not in self.columns]:
                raise EvidenceError(
                    f"--{option} {absent[0]!r} is not a column of ROWS.{suggestion(absent[0], self.columns)}"
                )
        structure = self.model._structure
        heeded = [name for name in self.columns if name not in args.ignore or name in self.findings]
        matches = match_columns(structure, dict.fromkeys(heeded))
        self.given = {*self.findings, *(structure.variables[v] for v in matches.values())}
        self.unused = [name for name in dict.fromkeys(heeded) if name not in matches]
        if self.findings and heeded and not matches and not args.ignore:  # the findings would hide this
            raise EvidenceError(
                f"{args.rows}: no column matches a variable. The columns are {listing(heeded)}."
                " To score the rows on -e alone, name the columns in --ignore."
            )
        for column, v in matches.items():
            if structure.variables[v] in self.findings:
                raise EvidenceError(
                    f"-e sets {structure.variables[v]!r}, but so does the column {column!r} of {args.rows}."
                    " Leave out one of them."
                )
        self.declared = self.rows.schema if self.rows else pa.schema([])  # the types that the output keeps
        if self.rows and matches:  # a near miss is read too, since it may be an error
            free = unmatched(structure, matches.values())
            near = (name for name in self.unused if near_names(name, free))
            needed = self.columns if self.kept is None else {*matches, *self.kept, *args.ignore, *near}
            numeric = {*structure.intervals_of, *structure.gaussians}
            self.rows = self.rows.only(needed, [name for name, v in matches.items() if v not in numeric])
            self.columns = self.rows.schema.names

    def note_what_is_left_out(self) -> None:
        if self.rows:
            note_title(self.rows)
        if self.unused:
            note(f"columns not used as evidence: {listing(self.unused, 20)}")
        for name, cells in self.unknown.items():
            note(f"unknown in the column {name!r}, so taken as missing: {cells}, the first in row {cells.rows[0] + 1}")

    def batch_rows(self, width: int) -> int:
        """How many rows to hold at once, with `width` answers in each."""
        return self._batch_rows(8 * width + 16 * len(self.columns) or 1)

    def each(
        self, answer: Callable[[Any], Iterable[T]], size: int, shown: bool = True
    ) -> Generator[tuple[int, pa.Table, T]]:
        """For each part of the answer to each batch of `size` rows: the count of rows before, the cells, the part."""
        assert self.rows
        start = 0
        with progress(self.rows.count, "rows", shown) as advance, closing(ahead(self.rows.tables(size))) as tables:
            for table in tables:
                try:
                    for part in answer(self._evidence(table, start)):
                        yield start, table, part
                except EvidenceError as error:
                    cause = error if error.row is None else error.at_row(start + error.row + 1)
                    raise EvidenceError(f"{self.rows.path}: {cause}") from None
                start += table.num_rows
                advance(table.num_rows)

    def _batch_rows(self, row_bytes: int) -> int:
        # 64 MiB, or more for a very wide table: each batch adds a record per column to a Parquet footer.
        budget = min(max(2**26, 4096 * row_bytes), 2**28, (self.memory_limit or 2**30) // 4)
        return max(1, min(budget // row_bytes, 2**18))

    def _evidence(self, table: pa.Table, start: int) -> ep.Codes | dict[str, Any]:
        """Checked cells: codes, or columns if some are numbers."""
        table = table.select(list({name: i for i, name in enumerate(self.columns)}.values()))
        for name, state in self.findings.items():
            table = table.append_column(name, pa.repeat(state, table.num_rows))
        cells, names = read_cells(self.model._structure, table, **self.options), self.model.variables
        extend(self.unknown, dict(cells.origin.unknown), start)
        columns = [names[v] for v in cells.variables]
        if not cells.numbers:
            return ep.Codes(cells.codes, columns)
        states = {name: labelled(self.model.states[name], codes) for name, codes in zip(columns, cells.codes.T)}
        return states | {names[v]: numbers for v, numbers in cells.numbers.items()}
