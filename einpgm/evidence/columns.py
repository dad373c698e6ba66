"""Which variable a column is, and the codes of its cells."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any
lazy import difflib

import numpy as np

from einpgm.errors import EvidenceError, suggestion
from einpgm.evidence.placing import has_doubtful_labels, place_column, refusal, state_codes
from einpgm.evidence.unknown import Report, set_aside
from einpgm.labels.cells import MISSING, UNKNOWN, Label, is_null, label_of, lost_by_pandas, marks_of, number_in
from einpgm.labels.frames import Column, factorise, is_from
from einpgm.labels.names import are_told_apart, bare, meant_by, names_in
from einpgm.model import Intervals, Structure
from einpgm.threads import cores, in_threads

_LONG = 1 << 16  # rows


@lru_cache(maxsize=32)
def _by_bare_name(structure: Structure) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    titles = dict(structure.display_names)
    for i, name in enumerate(structure.variables):
        for key in {bare(name), bare(titles.get(name, name))}:
            found.setdefault(key, []).append(i)
    found.pop("", None)
    return found


def _variables(structure: Structure, name: Hashable) -> list[int]:
    return [structure.index[name]] if name in structure.index else _by_bare_name(structure).get(bare(name), [])


def match_columns(structure: Structure, names: Iterable[Any]) -> dict[Any, int]:
    """The variable of each column that has one: that of its name or else, once both are `bare`, its name or title."""
    names = list(names)
    exact = {structure.index[name] for name in names if name in structure.index}
    owners: dict[int, Any] = {}
    for name in names:
        found = [v for v in _variables(structure, name) if name in structure.index or v not in exact]
        if len(found) > 1:
            options = " or ".join(repr(structure.variables[v]) for v in found)
            raise EvidenceError(f"The column {name!r} could be {options}. Rename it, or pass it in ignore=.")
        for v in found:
            if v in owners:
                raise EvidenceError(
                    f"The columns {owners[v]!r} and {name!r} both match the variable {structure.variables[v]!r}."
                    " Pass one of them in ignore=."
                )
            owners[v] = name
    return {name: v for v, name in owners.items()}


def heeded(structure: Structure, columns: Collection[Any], ignore: object) -> tuple[list[Any], set[int]]:
    """The columns that `ignore` leaves, and the variables that it names."""
    if not (names := names_in(ignore)):
        return list(columns), set()
    dropped, variables = set[Hashable](), set[int]()
    for name in names:
        if not isinstance(name, Hashable):
            raise EvidenceError(f"ignore= is a flat list of names; got {ignore!r:.80}.")
        is_only_column = name in columns and name not in structure.index
        found = [] if is_only_column else _variables(structure, name)
        meant = [] if found else meant_by(name, columns)
        if not found and not meant:
            nearest = suggestion(name, map(str, [*columns, *structure.variables]))
            raise EvidenceError(f"ignore= names {name!r}, which is not a column or a variable.{nearest}")
        dropped.update(meant)
        variables.update(found)
    kept = (name for name in columns if name not in dropped)
    return [name for name in kept if not variables.issuperset(_variables(structure, name) or [-1])], variables


def unmatched(structure: Structure, taken: Iterable[int]) -> dict[str, int]:
    taken = set(taken)
    return {key: v for key, owners in _by_bare_name(structure).items() for v in owners if v not in taken}


def check_not_misspelt(structure: Structure, name: Any, column: Column, free: dict[str, int], missing: object) -> None:
    """Refuse a column whose name is near one of the `free` variables, if it mostly holds that variable's states."""
    if not (near := near_names(name, free)):
        return
    try:
        values, index = factorise(name, column)
    except EvidenceError:  # cells such as lists are no one's states
        return
    counts = np.bincount(index[index >= 0].astype(np.intp), minlength=len(values))
    for v in map(free.__getitem__, near):
        commonest = np.argsort(-counts)[: 64 + 2 * structure.sizes[v]]  # an id has too many values to read
        codes = np.array(state_codes(name, [values[k] for k in commonest], structure.domain(v), marks_of(missing)))
        if v in structure.gaussians:
            codes[[code != MISSING and number_in(values[k]) is not None for k, code in zip(commonest, codes)]] = 0
        states, gaps = counts[commonest][codes >= 0].sum(), counts[commonest][codes == MISSING].sum()
        judged = counts[commonest] if v in structure.intervals_of or v in structure.gaussians else counts  # of numbers
        if states and 2 * states >= judged.sum() - gaps:
            raise EvidenceError(
                f"The column {name!r} matches no variable, but it holds"
                f" {'numbers, like' if v in structure.gaussians else 'states of'} {structure.variables[v]!r}."
                f" Rename it to use it, or pass ignore=[{name!r}] to leave it alone."
            )


def near_names(name: Hashable, free: Collection[str]) -> list[str]:
    near = difflib.get_close_matches(bare(name), free, n=5, cutoff=0.7)
    near += [key for key in free if _letters(key) == _letters(name) != ""]
    return [key for key in near if not are_told_apart(key, bare(name))]


@lru_cache(maxsize=1 << 14)
def _letters(name: Hashable) -> str:
    return "".join(filter(str.isalnum, bare(name)))


def encode_columns(
    columns: Sequence[tuple[Any, Column, Sequence[Label]]], missing: object, out: np.ndarray, report: Report | None
) -> None:
    """Each has a name, cells and states. Long ones share the cores; errors and reports keep the columns' order."""

    def share(k: int, threads: int) -> Report | EvidenceError | None:
        part: Report | None = None if report is None else {}
        try:
            for i in range(len(columns) * k // threads, len(columns) * (k + 1) // threads):
                encode_column(*columns[i], missing, out[i], report=part)
        except EvidenceError as error:
            return error
        return part

    for found in in_threads(share, max(1, min(cores(), len(columns))) if out.shape[1] > _LONG else 1):
        if isinstance(found, EvidenceError):
            raise found
        if found and report is not None:
            report |= found


def encode_column(
    name: Any,
    column: Column,
    states: Sequence[Label],
    missing: object,
    out: np.ndarray,
    strict: bool = True,
    report: Report | None = None,
) -> None:
    """A cell that is no state goes into the `report` if there is one. Else, unless `strict`, its code is UNKNOWN."""
    marks = marks_of(missing)
    cell: Callable[..., object]
    if (keys := place_column(column, states, marks, out)) is not None:
        cell, may_be_unknown, is_lossy = label_of, True, False
    else:
        values, keys = factorise(name, column)
        if isinstance(states, Intervals) and has_doubtful_labels(states, marks):  # an unused category casts no doubt
            is_used = np.bincount(keys.astype(np.intp) + 1, minlength=len(values) + 1)[1:]
            values = [value if used else None for value, used in zip(values, is_used)]
        codes = state_codes(name, values, states, marks)
        if codes == list(range(len(codes))):
            out[:] = keys
        else:
            np.array([*codes, MISSING], out.dtype).take(keys, out=out, mode="wrap")
        cell, may_be_unknown = values.__getitem__, UNKNOWN in codes
        is_lossy = missing is None and _may_have_lost(column, values, keys, states)
    if may_be_unknown and out.min(initial=0) == UNKNOWN:
        if report is not None:
            set_aside(report, name, out, keys, cell)
        elif strict:
            row = int(out.argmin())
            raise refusal(name, cell(keys[row]), states, row)
    if is_lossy:
        check_not_lost(name, tuple(states), codes)


def _may_have_lost(column: Column, values: Sequence[object], index: np.ndarray, states: Sequence[Label]) -> bool:
    """Whether it has nulls from pandas that could have been a state. Among the numbers of intervals, NaN is a gap."""
    if not lost_by_pandas(tuple(states)):
        return False
    if isinstance(states, Intervals) and not any(isinstance(value, str) for value in values):
        return False
    from_pandas = is_from(column, "pandas", "Series", "Index", "ExtensionArray")
    return bool(from_pandas and index.min(initial=0) < 0) or any(map(is_pandas_null, values))


def is_pandas_null(value: object) -> bool:
    """Cells that have left their frame still show where they came from: by hand, a gap is written None."""
    return value is not None and value is not np.ma.masked and is_null(value)


def check_not_lost(name: object, states: tuple[Label, ...], shown: Sequence[int] = ()) -> None:
    """For cells with nulls from pandas, which show only these states."""
    if lost := [states[code] for code in lost_by_pandas(states) if code not in shown]:
        raise EvidenceError(
            f"The column {name!r} has nulls and never the state {lost[0]!r}, which pandas may have read as a null."
            " Read the file with keep_default_na=False or, if these cells are really missing, pass missing=['']."
        )
