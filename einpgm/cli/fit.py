"""`einpgm fit [MODEL] ROWS -o OUT`."""

import argparse
from collections.abc import Iterator
from typing import Any

from einpgm.case_files import NETICA_ID, NETICA_WEIGHTS, Rows, open_rows, whole_table
from einpgm.cli.arguments import seed_number, with_model, with_table_options
from einpgm.cli.inputs import missing_marks, note, note_title, read_model, refuse, table_options
from einpgm.cli.overwriting import refuse_overwriting
from einpgm.errors import QueryError, listing
from einpgm.evidence import match_columns
from einpgm.formats import write
from einpgm.formats.files import writer_of
from einpgm.learning import fit, learn_structure
from einpgm.model import Network
from einpgm.model.decisions import InfluenceDiagram

_FOR_TABLES = ("fixed", "restarts", "max_iterations", "tolerance")
_FOR_GRAPH = ("method", "score", "max_parents", "required", "forbidden", "root", "bins", "target", "continuous")
_FOR_BOTH = ("prior", "sample_size", "weights", "ignore", "missing", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    with_model(parser, nargs="?")
    add("rows", metavar="ROWS", help="a CSV or Parquet file with one case in each row")
    add("-o", "--output", metavar="OUT", required=True, help="a .json, .bif, .xmlbif, .net, .xdsl or .uai file")
    add("--numbered", action="store_true", help="for UAI, which has no names: write variables and states by position")
    add("--prior", metavar="COUNT", type=_prior, help="a pseudo-count for each cell, or 'bdeu' (default: 1)")
    add("--sample-size", metavar="COUNT", type=float, help="BDeu's pseudo-counts for a whole table (default: 1)")
    add("--weights", metavar="COLUMN", help="the column that holds each row's weight (default: any NumCases)")
    add("--ignore", metavar="COLUMN", action="append", help="a column to leave out")
    add("--missing", metavar="TEXT", action="append", help="a cell that means missing (default: ? * NA N/A)")
    add("--seed", metavar="N", type=seed_number, help="for random starts and draws (default: 0)")
    with_table_options(parser)

    add = parser.add_argument_group("with MODEL, its tables are fitted").add_argument
    add("--fixed", metavar="NAME", action="append", help="a variable whose table stays as it is")
    add("--restarts", metavar="N", type=int, help="random starts of EM, besides the model's tables (default: 0)")
    add("--max-iterations", metavar="N", type=int, help="of EM (default: 1000)")
    add("--tolerance", metavar="X", type=float, help="the relative gain at which EM stops (default: 1e-7)")

    add = parser.add_argument_group("without MODEL, the graph is learned too").add_argument
    add("--method", choices=["hill-climbing", "chow-liu"], help="(default: hill-climbing)")
    add("--score", choices=["bic", "aic", "log-likelihood", "bdeu"], help="(default: bic)")
    add("--max-parents", metavar="N", type=int, help="of each variable (default: no limit)")
    add("--required", metavar=("PARENT", "CHILD"), nargs=2, action="append", help="an edge to keep")
    add("--forbidden", metavar=("PARENT", "CHILD"), nargs=2, action="append", help="an edge to leave out")
    add("--root", metavar="NAME", help="of a Chow-Liu tree (default: the first column)")
    add("--target", metavar="COLUMN", help="the class, which the bins of numbers should tell apart")
    add("--bins", metavar="[NAME=]BINS", type=_bins, action="append", help="a count, edges as in 0,18,inf, or 'off'")
    add(
        "--continuous", metavar="NAME", action="append", help="a column to keep Gaussian, or 'all' that would be binned"
    )


def run(args: argparse.Namespace) -> None:
    writer_of(args.output)  # before the work, not after it
    refuse_overwriting(args, "model", "rows")
    given = {
        name: x for name, x in vars(args).items() if x is not None and name in _FOR_TABLES + _FOR_GRAPH + _FOR_BOTH
    }
    if wrong := sorted(given.keys() & (_FOR_GRAPH if args.model else _FOR_TABLES)):
        raise QueryError(f"--{wrong[0].replace('_', '-')} is used only {'without' if args.model else 'with'} MODEL.")
    if not args.model:
        refuse(args, ["model_encoding"], "without MODEL")
    if args.method == "chow-liu":
        refuse(args, ["score"], "to a Chow-Liu tree")
    if "bdeu" not in (str(args.prior).lower(), args.score):
        refuse(args, ["sample_size"], "without --prior bdeu or --score bdeu")

    model = read_model(args) if args.model else None
    if isinstance(model, InfluenceDiagram):
        raise QueryError(f"{args.model} has decisions or utilities, which cannot be learned from cases.")
    rows = open_rows(args.rows, model, **table_options(args))
    options = given | _netica_options(args, rows, model)
    options["missing"] = missing_marks(args)
    fitted = _learned(rows, options) if model is None else _refitted(model, rows, options)
    note_title(rows)
    write(fitted, args.output, numbered=args.numbered)


def _netica_options(args: argparse.Namespace, rows: Rows, model: Network | None) -> dict[str, Any]:
    """A Netica case file numbers its rows in one column, and counts them in another."""
    ignore = args.ignore or []
    spare = set(map(str.strip, rows.schema.names)).difference(ignore, model.variables if model else ())
    weights = args.weights or (NETICA_WEIGHTS if NETICA_WEIGHTS in spare else None)
    return {"weights": weights, "ignore": [*ignore, *spare & {NETICA_ID, NETICA_WEIGHTS} - {weights}]}


def _learned(rows: Rows, options: dict[str, Any]) -> Network:
    bins = dict(options.pop("bins", ()))
    if "" in bins and len(bins) > 1:
        raise QueryError("Give --bins once for all the columns, or with a name each time.")
    if options.get("continuous") == ["all"] and "all" not in map(str.strip, rows.schema.names):
        options["continuous"] = True
    learned = learn_structure(whole_table(rows), bins=bins.get("", bins), **options)
    if learned.continuous:
        note(f"Kept as Gaussian: {listing(learned.continuous)}.")
    for name, intervals in learned.intervals.items():
        note(f"Binned {name!r} at {listing(intervals.edges[1:-1])}.")
    return learned


def _refitted(model: Network, rows: Rows, options: dict[str, Any]) -> Network:
    named = {i: name.strip() for i, name in enumerate(rows.schema.names) if name.strip()}

    def tables() -> Iterator[Any]:
        return (table.select(list(named)).rename_columns(list(named.values())) for table in rows.tables(2**18))

    fitted = fit(model, tables, **options)
    wanted = [name for name in named.values() if name != options["weights"] and name not in options["ignore"]]
    matches = match_columns(model._structure, wanted)
    if unused := [name for name in wanted if name not in matches]:
        note(f"These columns match no variable, and were not used: {listing(unused)}.")
    if hidden := [name for v, name in enumerate(model.variables) if v not in matches.values()]:
        note(f"These variables have no column, and were taken as hidden: {listing(hidden)}.")
    return fitted


def _bins(text: str) -> tuple[str, int | list[float]]:
    name, _, bins = text.rpartition("=")
    try:
        return name, False if bins == "off" else list(map(float, bins.split(","))) if "," in bins else int(bins)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a count, edges such as 0,18,inf, or 'off'; got {text!r}") from None


def _prior(text: str) -> float | str:
    try:
        return text if text.lower() == "bdeu" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, or 'bdeu'; got {text!r}") from None
