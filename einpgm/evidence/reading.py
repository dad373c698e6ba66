"""Reads every form of evidence into one."""

import operator
from collections.abc import Collection, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced, namespace, with_usual_promotion
from einpgm.errors import EvidenceError, listing
from einpgm.evidence.codes import Codes, extremes
from einpgm.evidence.columns import (
    check_not_lost,
    check_not_misspelt,
    encode_columns,
    heeded,
    is_pandas_null,
    match_columns,
    unmatched,
)
from einpgm.evidence.continuous import read_numbers
from einpgm.evidence.frames import PANDAS, Origin, origin_of
from einpgm.evidence.likelihoods import checked_likelihood, rows_index, site_of, variable_of
from einpgm.evidence.placing import refusal, state_codes
from einpgm.evidence.rasters import Raster, is_raster, raster_of
from einpgm.evidence.unknown import Report, SetAside, plain, report_for, set_aside
from einpgm.labels.cells import MISSING, UNKNOWN, is_null, marks_of
from einpgm.labels.frames import Column, Repeated, columns_of, is_from, without_repeats
from einpgm.model import Model, Structure
from einpgm.model.nodes import axes_of
from einpgm.program import Name, Role, Site


@dataclass
class Evidence:
    """Checked evidence. An array with one row holds for every row."""

    codes: Array  # (rows, columns)
    variables: list[int]  # of the columns
    complete: list[bool]  # whether each column is known to have no missing cell
    rows: int | None = None  # None for one case
    weights: dict[Site, Array] = field(default_factory=dict)  # (rows, entries)
    log_weights: dict[Site, Array] = field(default_factory=dict)
    named: set[int] = field(default_factory=set)  # the variables that have a column, a state or a set
    unused: tuple[Any, ...] = ()
    origin: Origin = PANDAS
    noise: Array | None = None  # (rows, variables) uniform numbers, for sampling
    extras: dict[Name, Array] = field(default_factory=dict)  # any other inputs of a program
    numbers: dict[int, Array] = field(default_factory=dict)  # (rows,) for each Gaussian variable, with NaN for a gap

    @property
    def foreign_numbers(self) -> list[Array]:
        return list(filter(is_foreign, self.numbers.values()))

    @property
    def vectors(self) -> dict[Name, Array]:
        """A program's inputs but the codes. One that is wider than its input goes on to fill those that follow."""
        named: dict[Name, Array] = {} if self.noise is None or not self.noise.size else {(Role.NOISE, 0): self.noise}
        for role, given in (Role.WEIGHTS, self.weights), (Role.LOG_WEIGHTS, self.log_weights):
            if given:
                named |= {(role, v): x for v, x in given.items()}
        return named | self.extras

    def part(self, rows: Any, count: int) -> Evidence:
        """Only these rows, of which there are `count`."""

        def own(x: Array) -> Array:
            return x if x is None or len(x) == 1 else x[rows]

        weights, logs = ({v: own(x) for v, x in given.items()} for given in (self.weights, self.log_weights))
        codes, noise, numbers = own(self.codes), own(self.noise), {v: own(x) for v, x in self.numbers.items()}
        return replace(self, codes=codes, weights=weights, log_weights=logs, noise=noise, rows=count, numbers=numbers)

    @property
    def concrete(self) -> bool:
        return not is_traced(self.codes)


class _Cells(NamedTuple):
    """How cells that are not states are read."""

    missing: object
    report: Report | None


def encode(model: Model, table: Any, *, ignore: Any = (), missing: Any = None, unknown: str = "error") -> Codes:
    """The state indices of a table of labels, or of one case. Columns that are not variables are left out."""
    structure = model._structure
    evidence = read_evidence(structure, table, ignore=ignore, missing=missing, unknown=unknown)
    if evidence.weights:
        raise EvidenceError("Codes hold one state for each cell, so they cannot hold a set of states.")
    if evidence.numbers:
        raise _not_codes(structure.variables[min(evidence.numbers)])
    names = [structure.variables[v] for v in evidence.variables]
    codes = Codes(evidence.codes[0] if evidence.rows is None else evidence.codes, names)
    vars(codes)["_unknown"] = evidence.origin.unknown
    return codes


def _not_codes(name: str) -> EvidenceError:
    return EvidenceError(
        f"Codes hold states, but {name!r} is Gaussian. Pass a table or a dict of columns, or ignore= it."
    )


def read_evidence(
    structure: Structure,
    given: Any,
    likelihoods: Any = None,
    log_likelihoods: Any = None,
    ignore: Any = None,
    missing: Any = None,
    unknown: str = "error",
    weighed: Structure | None = None,
) -> Evidence:
    """`weighed` has the variables that may have likelihoods, if those are more."""
    report = report_for(unknown)
    exact = _from_exact_labels(structure, given) if type(given) is dict and ignore is None else None
    evidence = exact or _from_any(structure, given, ignore, _Cells(missing, report))
    evidence.named.update(evidence.variables, evidence.numbers)
    if likelihoods is not None or log_likelihoods is not None:
        _add_likelihoods(weighed or structure, evidence, likelihoods, log_likelihoods)
    if report:
        evidence.origin = replace(evidence.origin, unknown=tuple(report.items()))
    return evidence


def _from_exact_labels(structure: Structure, case: dict[Any, Any]) -> Evidence | None:
    """The commonest single case, for which the checks below would take longer than the query."""
    known = structure.codes
    try:
        codes = [known[name][label] for name, label in case.items()]
    except KeyError, TypeError:
        return None
    return Evidence(np.array([codes], np.int32), list(map(structure.index.__getitem__, case)), [True] * len(codes))


def _from_any(structure: Structure, given: Any, ignore: object, cells: _Cells) -> Evidence:
    if isinstance(given, Codes):
        return _from_codes(structure, given, ignore, cells.report)
    if is_raster(given):
        return _from_raster(structure, raster_of(structure, given, ignore), ignore, cells)
    if is_from(given, "pandas", "Series"):  # one row of a frame
        given = without_repeats([(name, np.nan if is_null(cell) else cell) for name, cell in given.items()])
    columns = columns_of({} if given is None else given, structure.continuous)
    if given is not None and not isinstance(given, Mapping):
        evidence = _from_columns(structure, columns, len(given), ignore, cells)
    elif any(map(_is_column, columns.values())):
        evidence = _from_dict_of_columns(structure, columns, ignore, cells)
    else:
        return _from_case(structure, {name: columns[name] for name in heeded(structure, columns, ignore)[0]}, cells)
    evidence.origin = origin_of(given)
    if (index := evidence.origin.index) is not None and any(index.names):
        _check_index(
            structure, index.names, {*evidence.variables, *evidence.numbers, *heeded(structure, columns, ignore)[1]}
        )
    return evidence


def _from_raster(structure: Structure, raster: Raster, ignore: object, cells: _Cells) -> Evidence:
    try:
        evidence = _from_dict_of_columns(structure, raster.columns(), ignore, cells)
    except EvidenceError as error:
        raise raster.grid.located(error) from None
    evidence.origin = Origin(grid=raster.grid)
    return evidence


def _check_index(structure: Structure, levels: Sequence[Any], settled: set[int]) -> None:
    for name, v in match_columns(structure, filter(None, dict.fromkeys(levels))).items():
        if v not in settled:
            raise EvidenceError(
                f"{name!r} is a variable, but it is in the table's index. Call .reset_index() to use it,"
                f" or pass ignore=[{structure.variables[v]!r}] to leave it alone."
            )


def _is_column(value: Any) -> bool:
    return not isinstance(value, str | bytes | Set) and isinstance(value, Sized) and getattr(value, "ndim", 1) > 0


def _from_case(structure: Structure, case: Mapping[Any, Any], cells: _Cells, rows: int = 1) -> Evidence:
    marks = marks_of(cells.missing)
    codes, sets, numbers = {}, {}, {}
    for name, value in case.items():
        v = variable_of(structure, name)
        states = structure.domain(v)
        if v in structure.gaussians:
            numbers[v] = _number(name, value, cells, rows)
        elif isinstance(value, Set):
            sets[v] = np.zeros((1, len(states)))
            for member, code in zip(value, state_codes(name, list(value), states, ())):
                if code < 0:
                    raise refusal(name, member, states)
                sets[v][0, code] = 1
        else:
            if isinstance(value, np.ndarray):
                value = value[()]
            codes[v] = state_codes(name, [value], states, marks)[0]
            if codes[v] == UNKNOWN:
                if cells.report is None:
                    raise refusal(name, value, states)
                codes[v], cells.report[name] = MISSING, SetAside([(plain(value), rows)], rows, range(rows))
            elif cells.missing is None and is_pandas_null(value) and v not in structure.intervals_of:
                check_not_lost(name, structure.states[v])
    array = np.array([list(codes.values())], np.int32)
    complete, weights = [code != MISSING for code in codes.values()], {Site((v,)): x for v, x in sets.items()}
    return Evidence(array, list(codes), complete, weights=weights, named=set(sets), numbers=numbers)


def _number(name: str, value: Any, cells: _Cells, rows: int) -> Array:
    """Of shape (1,)."""
    if type(value) is float and abs(value) != np.inf and cells.missing is None:
        return np.array([value])
    if isinstance(value, Set):
        raise EvidenceError(f"{name!r} is Gaussian, so it takes a number, not a set of states.")
    is_array = is_foreign(value) or isinstance(value, np.ndarray | np.number)
    number = read_numbers(name, value.reshape(1) if is_array else [value], *cells, is_case=True)
    if cells.report and name in cells.report:
        cells.report[name] = SetAside(dict.fromkeys(cells.report[name], rows).items(), rows, range(rows))
    return number


def _from_dict_of_columns(structure: Structure, given: dict[Any, Any], ignore: object, cells: _Cells) -> Evidence:
    """A single state or a set among the columns holds for every row."""
    kept = set(heeded(structure, given, ignore)[0])
    lengths = {name: len(column) for name, column in given.items() if _is_column(column)}
    first, rows = next(iter(lengths.items()))
    for name, length in lengths.items():
        if name in kept and (getattr(given[name], "ndim", 1) != 1 or isinstance(given[name], Mapping)):
            raise EvidenceError(f"The column {name!r} is not a flat list of labels. For weights, use likelihoods=.")
        if length != rows:
            raise EvidenceError(f"The column {name!r} has {length} rows, but {first!r} has {rows}.")
    fixed = _from_case(
        structure, {name: given[name] for name in given if name in kept and name not in lengths}, cells, rows
    )
    columns = {name: given[name] for name in given if name in lengths or name not in kept}
    for v, code in zip(fixed.variables, fixed.codes[0]):
        columns[structure.variables[v]] = Repeated(structure.states[v][code] if code >= 0 else None, rows)
    for v, number in fixed.numbers.items():
        columns[structure.variables[v]] = namespace(number).broadcast_to(number, (rows,))
    evidence = _from_columns(structure, columns, rows, ignore, cells)
    evidence.weights, evidence.named = fixed.weights, fixed.named
    return evidence


def _matched(
    structure: Structure, columns: Collection[Any], ignore: object
) -> tuple[dict[Any, int], list[Any], set[int]]:
    """The variable of each column to use, the columns that have none, and the variables that are ignored."""
    names, ignored = heeded(structure, columns, ignore)
    matches = match_columns(structure, names)
    if names and not matches and not ignored:
        raise EvidenceError(
            f"No column matches a variable. The columns are {listing(names)};"
            f" the variables are {listing(structure.variables)}."
        )
    return matches, [name for name in names if name not in matches], ignored


def _from_columns(
    structure: Structure, by_name: dict[Any, Column], rows: int, ignore: object, cells: _Cells
) -> Evidence:
    matches, others, ignored = _matched(structure, by_name, ignore)
    if others:
        free = unmatched(structure, ignored.union(matches.values()))
        for name in others:
            check_not_misspelt(structure, name, by_name[name], free, cells.missing)
    numbers = {v: read_numbers(name, by_name[name], *cells) for name, v in matches.items() if v in structure.gaussians}
    matches = {name: v for name, v in matches.items() if v not in numbers}
    codes = np.empty((len(matches), rows), structure.code_dtype(matches.values()))
    columns = [(name, by_name[name], structure.domain(v)) for name, v in matches.items()]
    encode_columns(columns, cells.missing, codes, cells.report)
    complete = (codes.min(1, initial=0) >= 0).tolist()
    return Evidence(codes.T, list(matches.values()), complete, rows, unused=tuple(others), numbers=numbers)


def _from_codes(structure: Structure, codes: Codes, ignore: object, report: Report | None) -> Evidence:
    """Codes cannot show that a column is an id, so each must be a variable or be ignored."""
    if codes.array.ndim == 3:
        raise EvidenceError("Codes with three axes are padded sequences, which only a query of a dynamic model takes.")
    array, rows = (codes.array[None], None) if codes.array.ndim == 1 else (codes.array, codes.array.shape[0])
    others = heeded(structure, codes.columns, ignore)[0]
    matches: dict[Any, int] = {}
    if rows is not None and not structure.index.keys() >= set(others):
        matches, others, _ = _matched(structure, codes.columns, ignore)
    matches |= {name: variable_of(structure, name) for name in others}
    if structure.gaussians and (wrong := [name for name, v in matches.items() if v in structure.gaussians]):
        raise _not_codes(wrong[0])
    if len(matches) < len(codes.columns):
        array = array[:, [i for i, name in enumerate(codes.columns) if name in matches]]
    variables = list(matches.values())
    if is_traced(array):
        return Evidence(array, variables, [False] * len(variables), rows)
    least, greatest = (x.tolist() for x in ((concrete(array)[0],) * 2 if len(array) == 1 else extremes(array)))
    for i, (name, v) in enumerate(matches.items()):
        if least[i] < MISSING or greatest[i] >= structure.sizes[v]:
            numbers = concrete(array)
            is_wrong = (numbers[:, i] < MISSING) | (numbers[:, i] >= structure.sizes[v])
            if report is not None:
                set_aside(report, name, np.where(is_wrong, UNKNOWN, 0), numbers[:, i], int)
                array = numbers.astype(np.int32)
                array[is_wrong, i] = least[i] = MISSING
                continue
            row = int(is_wrong.argmax())
            raise EvidenceError(
                f"In row {row}, the column {name!r} has the code {numbers[row, i]}. Its codes are -1 for missing,"
                f" and 0 to {structure.sizes[v] - 1} for the states {listing(structure.states[v], 40)}.",
                row,
            )
    return Evidence(array, variables, [code >= 0 for code in least], rows)


def _add_likelihoods(structure: Structure, evidence: Evidence, likelihoods: Any, log_likelihoods: Any) -> None:
    vectors = []
    for logs, by_name in (False, likelihoods), (True, log_likelihoods):
        if not isinstance(by_name, Mapping | None):
            raise EvidenceError(f"Likelihoods are a dict from a variable to its weights; got {type(by_name).__name__}.")
        vectors += [(logs, name, given) for name, given in (by_name or {}).items()]
    index = evidence.origin.index
    for logs, name, given in vectors:
        site = site_of(structure, name)
        axes = axes_of(structure, site.scope)
        if evidence.origin.grid is not None:
            given = evidence.origin.grid.by_row(name, given, len(axes))
        if index is None and type(given) is not np.ndarray:  # the first index is the one to follow
            index = rows_index(given, axes)
            if index is not None and evidence.origin is PANDAS:
                evidence.origin = Origin("pandas", index)
        weights, rows = checked_likelihood(name, given, axes, logs, index)
        if evidence.rows is None:
            evidence.rows = rows
        elif rows is not None and rows != evidence.rows:
            raise EvidenceError(f"The likelihood of {name!r} has {rows} rows; the rest has {evidence.rows}.")
        into, join = (evidence.log_weights, operator.add) if logs else (evidence.weights, operator.mul)
        into[site] = with_usual_promotion(join)(weights, into[site]) if site in into else weights
