"""One function for each verb of the command line."""

import argparse
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import einpgm as ep
from einpgm.cli import terminal
from einpgm.cli.cases import Cases
from einpgm.cli.columns import integers, labels, numbers
from einpgm.cli.inputs import refuse
from einpgm.cli.scoring import Part, score
from einpgm.cli.writing import open_bytes
from einpgm.errors import QueryError
from einpgm.formats import uai_tasks
from einpgm.model.decisions import InfluenceDiagram
from einpgm.queries.request import check_discrete
from einpgm.queries.summaries import mode


def marginals(args: argparse.Namespace) -> None:
    cases = Cases(args)
    states = cases.model.states
    if args.uai:
        refuse(args, ["summary"], "to UAI output")
        if cases.targets:
            raise QueryError("A MAR result lists every variable. Leave out the targets, or --uai.")
        result = ep.marginals(cases.model, _one_case(cases), **cases.engine)
        return _write(uai_tasks.marginals_text([np.asarray(p) for p in result.values()]), args.output)
    if _is_for_reading(args, cases):
        result = ep.marginals(cases.model, cases.findings, targets=cases.targets, **cases.engine)
        return _write(terminal.marginals_text(result, args.summary), None)

    def answer(evidence: Any, **options: Any) -> Iterator[Part]:
        result = ep.marginals(cases.model, evidence, targets=cases.targets, **options)
        columns = {
            title: _modes(cases, result[title.removeprefix("mode(")[:-1]]) if x.dtype == object else numbers(x)
            for title, x in result.to_columns(args.summary).items()
        }
        yield Part(columns, result.impossible.tolist())

    width = sum((len(states.get(name, ())) or 2) + 2 * len(args.summary) for name in cases.targets or states)
    score(cases, answer, cases.batch_rows(width), args.output)


def map_query(args: argparse.Namespace) -> None:
    cases = Cases(args)
    if args.uai:
        result = ep.map_query(cases.model, _one_case(cases), targets=cases.targets, **cases.engine)
        targets = [cases.model._structure.index[name] for name in cases.targets or ()]
        return _write(uai_tasks.assignment_text(result.codes.tolist(), targets), args.output)
    if _is_for_reading(args, cases):
        result = ep.map_query(cases.model, cases.findings, targets=cases.targets, **cases.engine)
        return _write(terminal.assignment_text(result), None)

    def answer(evidence: Any, **options: Any) -> Iterator[Part]:
        result = ep.map_query(cases.model, evidence, targets=cases.targets, **options)
        columns = labels(cases.model, result.variables, result.codes, "MAP({})")
        yield Part(columns | {"log_score": numbers(result.log_score)}, result.impossible.tolist())

    score(cases, answer, cases.batch_rows(_label_width(cases)), args.output)


def partition(args: argparse.Namespace) -> None:
    cases = Cases(args)
    if args.uai:
        log_z = ep.log_partition(cases.model, _one_case(cases), **cases.engine)
        return _write(uai_tasks.partition_text(float(log_z)), args.output)
    if _is_for_reading(args, cases):
        return _write(
            terminal.total_text("log_partition", ep.log_partition(cases.model, cases.findings, **cases.engine)), None
        )

    def answer(evidence: Any, **options: Any) -> Iterator[Part]:
        yield Part({"log_partition": numbers(ep.log_partition(cases.model, evidence, **options))})

    score(cases, answer, cases.batch_rows(1), args.output)


def sample(args: argparse.Namespace) -> None:
    cases = Cases(args)
    most = cases.batch_rows(_label_width(cases))
    seeds = (None if args.seed is None else [args.seed, batch] for batch in itertools.count())

    def answer(evidence: Any, **options: Any) -> Iterator[Part]:
        for first in range(0, args.draws, most):  # if this takes several turns, the batch is one case
            n = min(most, args.draws - first)
            result = ep.sample(cases.model, n, evidence, seed=next(seeds), targets=cases.targets, **options)
            columns = _drawn(cases, result, "sample({})" if cases.rows else "{}")
            if cases.rows:
                draws = np.tile(np.arange(first + 1, first + n + 1), result._shape[0])
                columns = {"draw": integers(draws), **columns}
            yield Part(columns, () if first else result.impossible.tolist(), n)

    score(cases, answer, max(1, most // args.draws), args.output)


def decide(args: argparse.Namespace) -> None:
    cases = Cases(args)
    if not isinstance(diagram := cases.model, InfluenceDiagram) or not diagram.decisions:
        raise QueryError(f"{args.model} has no decisions. For probabilities, use einpgm marginals.")
    if args.policies:
        refuse(args, ["decision", "spreadsheet"], "with --policies")
        if cases.rows:
            raise QueryError(f"--policies is for one case, but {cases.rows.path} is a table. Give the case with -e.")
        solution = ep.solve(diagram, cases.findings, memory=args.memory or "perfect", **cases.engine)
        return _write(terminal.solution_text(solution), args.output)
    refuse(args, ["memory"], "without --policies")
    decision = args.decision or next((name for name in diagram.decisions if name not in cases.given), None)
    if decision is None:
        raise QueryError("The evidence gives every decision. Leave one out, or name its column in --ignore.")
    if _is_for_reading(args, cases):
        return _write(
            terminal.options_text(ep.expected_utility(diagram, decision, cases.findings, **cases.engine)), None
        )

    def answer(evidence: Any, **options: Any) -> Iterator[Part]:
        result = ep.expected_utility(diagram, decision, evidence, **options)
        columns = {title: numbers(x) for title, x in result._numbers()}
        yield Part(columns | labels(diagram, [decision], result._best_codes(), "best({})"), result.impossible.tolist())

    score(cases, answer, cases.batch_rows(len(diagram.states.get(decision, ())) + 3), args.output)


def explain(args: argparse.Namespace) -> None:
    if both := [name for name in args.observed if name in args.gappy]:
        raise argparse.ArgumentError(None, f"{both[0]!r} cannot be both --observed and --gappy.")
    cases = Cases(args)
    check_discrete(cases.model, "explain")

    batches: Iterable[ep.Codes] = [ep.encode(cases.model, cases.findings)]
    if cases.rows:
        batches = (codes for *_, codes in cases.each(lambda codes: [codes], cases.batch_rows(0)))
    gaps = dict.fromkeys(args.observed, False) | dict.fromkeys(args.gappy, True)
    count = 0
    for codes in batches:
        array = np.atleast_2d(codes.array)
        count += len(array)
        for name, column in zip(codes.columns, array.T):
            gaps[name] = gaps.get(name, False) or bool((column < 0).any())
    plan = ep.explain(
        cases.model,
        targets=cases.targets,
        observed=[name for name in gaps if not gaps[name]],
        gappy=[name for name in gaps if gaps[name]],
        rows=args.count or count or 1,
        **cases.engine,
    )
    _write(f"{plan}\n", None)
    cases.note_what_is_left_out()


def _drawn(cases: Cases, result: ep.Samples, heading: str) -> dict[str, pa.Array]:
    columns: dict[str, pa.Array] = {}
    for k, name in enumerate(result):
        if cases.model.states[name]:
            columns |= labels(cases.model, [name], result._codes(slice(k, k + 1)), heading)
        else:
            columns[heading.format(name)] = numbers(np.ravel(result[name]))
    return columns


def _modes(cases: Cases, part: ep.Distribution) -> pa.Array:
    return labels(cases.model, part.variables, mode(part.values), "")[""]


def _is_for_reading(args: argparse.Namespace, cases: Cases) -> bool:
    """Whether one case's answer goes to a terminal."""
    return cases.rows is None and args.output is None and not args.spreadsheet and sys.stdout.isatty()


def _label_width(cases: Cases) -> int:
    return 3 * len(cases.targets or cases.model.variables)  # a code and its text take the room of three numbers


def _one_case(cases: Cases) -> Any:
    if cases.rows:
        raise QueryError(f"--uai writes one case, but {cases.rows.path} is a table. Give a .evid file, or -e.")
    return cases.findings


def _write(text: str, path: str | None) -> None:
    with open_bytes(path) as file:
        file.write(text.encode())
