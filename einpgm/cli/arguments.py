"""The command line's grammar."""

import argparse
import re
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from einpgm.errors import EvidenceError
from einpgm.formats import EXAMPLES
from einpgm.queries.summaries import SUMMARIES

# The commands that are not queries. Each is a module of this package, with `add_arguments(parser)` and `run(args)`.
TOOLS = {
    "convert": "save a model in another format",
    "fit": "learn a model from a table of cases",
    "draw": "draw a network with its posteriors, or its junction tree",
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="einpgm", description="Exact inference on Bayesian and Markov networks.")
    top.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    verbs = top.add_subparsers(dest="verb", required=True, metavar="VERB", parser_class=_VerbParser)

    def verb(name: str, summary: str, targets: bool = True) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return _with_query(verbs.add_parser(name, help=summary, description=description), targets)

    add = _with_output(
        verb("marginals", "write each row's posterior probabilities and log evidence"), "MAR"
    ).add_argument
    add("-s", "--summary", choices=SUMMARIES, action="append", default=[], help="add this column for each target")
    _with_output(verb("map", "write each row's most probable states: the MPE, or the marginal MAP"), "MAP or MMAP")
    _with_output(verb("partition", "write each row's ln Z given its evidence", targets=False), "PR")

    add = _with_output(verb("sample", "write exact draws from the posterior")).add_argument
    add("-n", "--draws", metavar="N", type=_count, default=1, help="the number of draws for each case (default: 1)")
    add("--seed", metavar="N", type=seed_number, help="makes the draws repeatable")

    add = _with_output(
        verb("decide", "write each row's expected utilities and best option", targets=False)
    ).add_argument
    add(
        "-d",
        "--decision",
        "-t",
        "--target",
        metavar="NAME",
        help="whose options to compare (default: the first open one)",
    )
    add("--policies", action="store_true", help="print every decision's policy for one case, in place of the options")
    add("--memory", choices=["perfect", "limited"], help="with --policies: whether decisions recall (default: perfect)")

    add = verb("explain", "print the plan of a query, without running it").add_argument
    add("--observed", metavar="NAME", action="append", default=[], help="a variable that every row observes")
    add("--gappy", metavar="NAME", action="append", default=[], help="a variable that only some rows observe")
    add(
        "--rows",
        metavar="N",
        dest="count",
        type=_count,
        help="the number of rows (default: those of ROWS, or 1)",
    )
    for name in "marginals", "map", "partition", "sample":
        _with_approximation(verbs.choices[name])
    for name, summary in TOOLS.items():
        verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.").set_defaults(tool=name)
    return top


def _with_output(verb: argparse.ArgumentParser, task: str | None = None) -> argparse.ArgumentParser:
    add = verb.add_argument
    add("-o", "--output", metavar="OUT", help="a CSV, Parquet or Arrow file (default: standard output, as CSV)")
    add("--answers-only", action="store_true", help="write the new columns alone, without those of ROWS")
    add("--keep", metavar="COLUMN", action="append", help="write the new columns and this one of ROWS, such as an id")
    add("--spreadsheet", action="store_true", help="write CSV in which a spreadsheet takes no text for a formula")
    if task:
        add("--uai", action="store_true", help=f"write one case's result in the UAI competition's {task} format")
    return verb


def _with_query(verb: argparse.ArgumentParser, targets: bool) -> argparse.ArgumentParser:
    add = verb.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    with_model(verb)
    add("rows", metavar="ROWS", nargs="?", help="a CSV, Parquet or Arrow file with a case in each row, or a .evid file")
    add("-e", "--evidence", metavar="NAME=STATE", type=finding, help="a finding for every row", **repeated)
    verb.set_defaults(target=None, query=None)
    if targets:
        either = verb.add_mutually_exclusive_group().add_argument
        either("-t", "--target", action="append", help="a variable to ask about (default: all)")
        either("--query", metavar="FILE", help="a UAI query file that lists the targets")
    add("--ignore", metavar="COLUMN", help="a column that is not evidence", **repeated)
    add("--missing", metavar="TEXT", action="append", help="a cell that means missing (default: ? * NA N/A)")
    add("--unknown", choices=["error", "missing"], help="what a cell that is no state counts as (default: error)")
    with_table_options(verb)
    add("--memory-limit", metavar="SIZE", type=_size, help="for inference, such as 500MB or 2GB")
    add("--backend", choices=["auto", "numpy", "numba", "jax"], default="auto", help="the engine (default: auto)")
    return verb


def _with_approximation(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument
    add("--approximate", metavar="SECONDS", type=float, help="take so long in all, and say how wrong the answer may be")
    add("--method", choices=["auto", "particles", "gibbs", "bp"], help="with --approximate (default: auto)")
    add("--max-table", metavar="N", type=_count, help="with --approximate: the most entries of a table for one row")


def with_model(verb: argparse.ArgumentParser, alone: bool = False, nargs: Any = None) -> None:
    """`alone` says that the command reads no other file, so that --encoding can only mean the model's."""
    add = verb.add_argument
    add("model", metavar="MODEL", nargs=nargs, help=f"a model file, or an embedded example: {', '.join(EXAMPLES)}")
    add("--model-encoding", *["--encoding"] * alone, metavar="NAME", help="of MODEL, such as cp1252 (default: utf-8)")


def with_table_options(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument
    add("--delimiter", metavar="CHAR", type=_delimiter, help="of ROWS: ';', 'tab', 'whitespace'... (default: found)")
    add("--header-line", metavar="N", type=_count, help="the line of ROWS that names the columns")
    add("--encoding", metavar="NAME", help="of ROWS, such as cp1252 or utf-16 (default: utf-8)")


class _VerbParser(argparse.ArgumentParser):
    """Lets options come between MODEL and ROWS, which argparse allows only by asking for it."""

    _parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._parsing:  # before Python 3.13, the intermixed parser calls back here
            return super().parse_known_args(args, namespace)
        self._parsing = True
        if tool := self.get_default("tool"):  # imported only when it is chosen
            import_module(f"einpgm.cli.{tool}").add_arguments(self)
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._parsing = False


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # too slow to import on every run

        print("einpgm", version("einpgm"))
        parser.exit()


def finding(text: str) -> tuple[str, str]:
    name, _, state = text.partition("=")  # at the first sign: a state may be ">=7.5"
    if not (name.strip() and state):
        raise argparse.ArgumentTypeError(f"expected NAME=STATE, such as smoke=yes; got {text!r}")
    return name.strip(), state


def findings(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    case: dict[str, str] = {}
    for name, state in pairs:
        if case.setdefault(name, state) != state:
            raise EvidenceError(f"-e gives {name!r} two states: {case[name]!r} and {state!r}.")
    return case


def _delimiter(text: str) -> str:
    from einpgm.case_files.records import is_delimiter

    if not is_delimiter(mark := "\t" if text in ("tab", r"\t") else text):
        raise argparse.ArgumentTypeError(f"expected one character, such as ';', or 'tab' or 'whitespace'; got {text!r}")
    return mark


def _count(text: str) -> int:
    digits = re.sub(r"[,_](?=[0-9]{3}(?![0-9]))", "", text)  # 1,000 is a thousand, but 1,5 is not fifteen
    if not re.fullmatch(r"[0-9]{1,15}", digits) or int(digits) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number; got {text!r}")
    return int(digits)


def seed_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,40}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more; got {text!r}")
    return int(text)


def _size(text: str) -> int:
    if match := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", text.upper()):
        power = " KMGT".index(match[2] or " ")
        if size := int(float(match[1]) * (1024 if match[3] else 1000) ** power):
            return size
    raise argparse.ArgumentTypeError(f"expected a size, such as 500MB, 2GB or 1.5GiB; got {text!r}")
