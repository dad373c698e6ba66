"""The verbs of the command line under --approximate."""

import argparse
import math
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from einpgm import approximate
from einpgm.cli import terminal
from einpgm.cli.cases import Cases
from einpgm.cli.columns import integers, labels, numbers
from einpgm.cli.inputs import note, refuse
from einpgm.cli.scoring import Part, score
from einpgm.cli.writing import open_bytes
from einpgm.errors import QueryError
from einpgm.formats import uai_tasks
from einpgm.queries.summaries import mode


def run(args: argparse.Namespace) -> None:
    if args.approximate is None:
        refuse(args, ["method", "max_table"], "without --approximate")
    if args.backend != "auto":
        refuse(args, ["backend"], "with --approximate")
    refuse(args, ["memory_limit"], "with --approximate. Use --max-table")
    cases = Cases(args)
    if getattr(args, "uai", False):
        return _write_uai(args, cases)
    if args.verb != "sample" and not (cases.rows or args.output or args.spreadsheet) and sys.stdout.isatty():
        return print(_for_reading(args, _result(args, cases, cases.findings)), end="")
    states, draws = cases.model.states, getattr(args, "draws", 1)
    size = cases.batch_rows(draws * sum(3 * len(states.get(name, ())) for name in cases.targets or states))
    count = sum(table.num_rows for table in cases.rows.tables(size)) if cases.rows else 1
    seeds, unconverged = np.random.default_rng(getattr(args, "seed", None)), 0

    def answer(evidence: Any, **_: Any) -> Iterator[Part]:
        """Each batch gets its share of the time."""
        nonlocal unconverged
        share = max(1, len(evidence)) / max(1, count) if cases.rows else 1
        with warnings.catch_warnings(action="ignore" if cases.rows else None, category=approximate.ConvergenceWarning):
            result = _result(args, cases, evidence, share, seeds)
        unconverged += len(result.unconverged)
        impossible = () if args.verb == "partition" else result.impossible.tolist()
        yield Part(_columns(args, cases, result), impossible, draws)

    score(cases, answer, size, args.output)
    if unconverged and cases.rows:
        note(f"{unconverged:,} of {count:,} rows have not converged; see the column 'converged'")


def _result(args: argparse.Namespace, cases: Cases, evidence: Any, share: float = 1, seed: Any = None) -> Any:
    options = {"seconds": share * args.approximate, "method": args.method or "auto", "max_table": args.max_table}
    options["seed"] = seed
    if args.verb == "partition":
        return approximate.log_partition(cases.model, evidence, **options)
    if args.verb == "sample":
        return approximate.sample(cases.model, args.draws, evidence, targets=cases.targets, **options)
    verb = approximate.marginals if args.verb == "marginals" else approximate.map_query
    return verb(cases.model, evidence, targets=cases.targets, **options)


def _for_reading(args: argparse.Namespace, result: Any) -> str:
    if args.verb == "marginals":
        return terminal.marginals_text(result, args.summary)
    if args.verb == "map":
        return terminal.assignment_text(result) + terminal.total_text("upper_bound", result.upper_bound)
    return f"{result}\n"


def _columns(args: argparse.Namespace, cases: Cases, result: Any) -> dict[str, pa.Array]:
    if args.verb == "sample":
        columns = labels(cases.model, result.variables, result.codes, "sample({})" if cases.rows else "{}")
        if not cases.rows:
            return columns
        draws = integers(np.tile(np.arange(1, args.draws + 1), len(result.codes)))
        return {"draw": draws, **columns, "converged": _flags(result.to_columns()["converged"])}
    states = labels(cases.model, result.variables, result.codes, "MAP({})") if args.verb == "map" else {}
    for name in result.variables if "mode" in getattr(args, "summary", ()) else ():
        states |= labels(cases.model, [name], mode(result[name].values), "mode({})")
    return {
        title: states[title] if title in states else _flags(x) if title == "converged" else numbers(x)
        for title, x in result.to_columns(getattr(args, "summary", ())).items()
    }


def _flags(values: np.ndarray) -> pa.Array:
    return numbers(values).cast(pa.bool_())


def _write_uai(args: argparse.Namespace, cases: Cases) -> None:
    """The format has no place for errors, so those go to standard error."""
    refuse(args, ["summary"], "to UAI output")
    if cases.rows:
        raise QueryError(f"--uai writes one case, but {cases.rows.path} is a table. Give a .evid file, or -e.")
    if cases.targets and args.verb == "marginals":
        raise QueryError("A MAR result lists every variable. Leave out the targets, or --uai.")
    result = _result(args, cases, cases.findings)
    if np.isnan(result._answer.log_partition) and result.effective_samples == 0:
        raise QueryError("No joint state that the evidence allows was found, so there is no result to write.")
    if args.verb == "marginals":
        text = uai_tasks.marginals_text([part.values for part in result.values()])
        errors = f"the largest standard error is {max(map(np.max, result.standard_error.values()), default=0):.2g}"
    elif args.verb == "map":
        targets = [cases.model._structure.index[name] for name in cases.targets or ()]
        text = uai_tasks.assignment_text(result.codes.tolist(), targets)
        errors = f"the log score is {result.log_score:.6g}, and none is above {result.upper_bound:.6g}"
    else:
        text = uai_tasks.partition_text(float(result))
        error, lower, upper = (x / math.log(10) for x in (result.standard_error, result.lower, result.upper))
        errors = f"log10 Z has a standard error of {error:.2g}, and lies between {lower:.6g} and {upper:.6g}"
    with open_bytes(args.output) as file:
        file.write(text.encode())
    note("the answer is exact" if result.method == "exact" else f"by {result.method}: {errors}")
