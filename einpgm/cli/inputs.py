"""MODEL and the options for ROWS: how a command names them, and what it says of them."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from einpgm.errors import FormatError, listing
from einpgm.formats import EXAMPLES, example, read
from einpgm.model import Dynamic, Model

if TYPE_CHECKING:  # importing Arrow would slow down --help, convert and draw
    from einpgm.case_files import Rows

_FOR_TEXT = ("delimiter", "header_line", "encoding")


def read_model(args: argparse.Namespace) -> Any:
    """A network or an influence diagram."""
    if isinstance(model := read_any_model(args), Dynamic):
        raise FormatError(
            f"{args.model} holds a dynamic network, but the command line takes rows to be independent."
            " Use it from Python, or write its unroll(steps)."
        )
    return model


def read_any_model(args: argparse.Namespace) -> Model:
    if args.model in EXAMPLES:
        refuse(args, ["model_encoding"], "to an embedded example")
        return example(args.model)
    if not os.path.splitext(args.model)[1] and not os.path.exists(args.model):
        raise FormatError(f"{args.model!r} is neither a file nor an embedded example ({listing(EXAMPLES)}).")
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = read(args.model, encoding=args.model_encoding)
    except FormatError as error:
        raise FormatError(_for_model(error)) from None
    for warning in caught:
        warnings.warn(_for_model(warning.message), warning.category, stacklevel=1)
    return model


def _for_model(message: object) -> str:
    return str(message).replace(" encoding=", " model_encoding=")


def is_table(rows: str | None) -> bool:
    from einpgm.case_files import extension

    return rows is not None and extension(rows) != ".evid"


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `read_table` and `open_rows`. Those that ROWS has no use for are refused."""
    from einpgm.case_files import ARROW, PARQUET, extension

    if not is_table(args.rows):
        refuse(args, ["encoding"], "without a table in ROWS. That of MODEL is --model-encoding")
        refuse(args, [*_FOR_TEXT, "missing", "ignore"], "without a table in ROWS")
    elif extension(args.rows) in PARQUET + ARROW:
        refuse(args, _FOR_TEXT, "to a Parquet or Arrow file")
    return {name: value for name in _FOR_TEXT if (value := getattr(args, name)) is not None}


def missing_marks(args: argparse.Namespace) -> list[str] | None:
    """An empty cell is CSV's only null, so it stays missing."""
    return args.missing and ["", *args.missing]


def refuse(args: argparse.Namespace, options: Iterable[str], when: str) -> None:
    """An option that would have no effect is an error."""
    values = {name: getattr(args, name, None) for name in options}
    if given := [name for name, value in values.items() if value is not False and value not in (None, [])]:
        raise argparse.ArgumentError(None, f"--{given[0].replace('_', '-')} does not apply {when}.")


def note_title(rows: Rows) -> None:
    if rows.title:
        note(f"the header is line {rows.header_line}; the text above it is left out: {rows.title[:60]!r}")


def note(message: str) -> None:
    print(f"einpgm: {message}", file=sys.stderr)
