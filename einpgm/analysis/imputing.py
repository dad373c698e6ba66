"""Filling a table's gaps."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from einpgm.analysis.refilling import with_cells, with_columns, with_numbers
from einpgm.arrays import concrete
from einpgm.errors import OUR_FILES, EvidenceError, QueryError
from einpgm.evidence import Codes, match_columns
from einpgm.evidence.rasters import is_raster
from einpgm.labels.cells import Label, label_of, labelled, number_in
from einpgm.labels.frames import Column, Frame, columns_of, factorise, is_frame, numbers_of
from einpgm.model import Intervals, Model, Network
from einpgm.model.intervals import intervals_in
from einpgm.queries import Marginals, log_evidence, map_query, marginals, sample
from einpgm.queries.partitions import is_partitioned
from einpgm.queries.request import Options, any_request
from einpgm.runtime.request import Request


def impute(
    model: Model,
    table: Frame,
    method: Literal["mode", "sample"] = "mode",
    *,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Frame:
    """A copy of the table, of the same kind, in which the model's variables have no gaps.

    method: "mode" gives each gap its most probable state, given the rest of its row; if those states cannot occur
        together, the row's most probable explanation. "sample" draws the gaps of a row jointly, from `seed`.
        For a Gaussian variable, "mode" gives the posterior mean.
    """
    if method not in ("mode", "sample") or (seed is not None and method == "mode"):
        raise QueryError(f"method is 'mode', or 'sample' with any seed=; got {method!r} and seed={seed!r}.")
    if is_raster(table):
        raise EvidenceError("impute takes a table. For a raster, each layer's .mode in marginals has its gaps filled.")
    if is_partitioned(table):
        if not isinstance(model, Network) or method == "sample":
            raise QueryError("A Dask table takes only method='mode', and no dynamic network. Use map_partitions.")
        meta = impute(model, table._meta, **options)
        return table.map_partitions(lambda part: impute(model, part, **options), meta=meta, enforce_metadata=False)
    if not (isinstance(table, Mapping | Codes) or is_frame(table)):
        raise EvidenceError(f"impute takes a data frame, a dict or einpgm.Codes; got {type(table).__name__}.")
    request = any_request(model, table, "joint", (), options)
    if request.chain and request.chain.steps:
        raise EvidenceError("impute takes a row for each step. For a padded batch, use map_query or sample.")
    for key, odd in request.evidence.origin.unknown:
        warnings.warn(f"In the column {key!r}, replaced the unknown values of {odd}.", skip_file_prefixes=OUR_FILES)
    variables, names = request.evidence.variables, [model.variables[v] for v in request.evidence.variables]
    given = np.broadcast_to(np.asarray(request.evidence.codes), (request.rows, len(names)))
    if method == "sample":
        drawn = concrete(sample(model, 1, table, seed=seed, **options)._answer.entries)
        filled, numbers = (
            np.fmax(drawn[variables].T, -1).astype(np.intp),
            {v: drawn[v] for v in request.evidence.numbers},
        )
    else:
        posteriors = marginals(model, table, **options)
        filled = _modes(model, table, posteriors, names, request, options)
        numbers = {v: concrete(posteriors[model.variables[v]].mean).reshape(-1) for v in request.evidence.numbers}
    filled = np.where(given < 0, filled, given)  # an impossible row keeps its gaps
    if isinstance(table, Codes):
        array = np.array(table.array)
        array[..., [list(match_columns(model._structure, table.columns).values()).index(v) for v in variables]] = filled
        return Codes(array, table.columns)
    columns = columns_of(table)
    kept = (key for key in columns if key not in request.evidence.unused)
    keys, changed = {v: key for key, v in match_columns(model._structure, kept).items()}, {}
    for v, old, new in zip(variables, given.T, filled.T):
        if len(rows := np.flatnonzero(old != new)):
            cells = _cells(columns[keys[v]], request.rows)
            spellings = _spellings(keys[v], cells, old, model._structure.domain(v))
            cells = with_cells(cells, rows, spellings, new[rows])
            changed[keys[v]] = cells[0] if request.evidence.rows is None else cells
    for v, new in numbers.items():
        if len(rows := np.flatnonzero(np.isnan(concrete(request.evidence.numbers[v])) & ~np.isnan(new))):
            cells = with_numbers(_cells(columns[keys[v]], request.rows), rows, new[rows])
            changed[keys[v]] = cells[0] if request.evidence.rows is None else cells
    return with_columns(table, changed)


def _cells(column: Column, rows: int) -> Column:
    return [column] * rows if isinstance(column, str) or not hasattr(column, "__len__") else column


def _modes(
    model: Model, table: Frame, posteriors: Marginals, names: Sequence[str], request: Request, options: Options
) -> np.ndarray:
    """Codes of shape (rows, names), with -1 in an impossible row."""
    if not names:
        return np.zeros((request.rows, 0), np.intp)
    lengths = request.chain.lengths if request.chain else None
    values = [np.atleast_2d(posteriors[name].values) for name in names]
    modes = np.array([np.where(np.isnan(p[:, 0]), -1, p.argmax(1)) for p in values]).T
    again: Any = {key: x for key, x in options.items() if key not in ("ignore", "sequence")} | {"lengths": lengths}
    filled: Any = Codes(modes, names)
    if numbers := request.evidence.numbers:  # which may rule states out too, by a variance of zero
        filled = {name: labelled(model.states[name], codes) for name, codes in zip(names, modes.T)}
        filled |= {model.variables[v]: x for v, x in numbers.items()}
    clashes = np.atleast_1d(log_evidence(model, filled, **again)) == -np.inf
    if clashes.any():
        found = map_query(model, table, **options)
        best = np.atleast_2d(found.codes)[:, list(map(found.variables.index, names))]
        modes = np.where(clashes.repeat(1 if lengths is None else lengths)[:, None], best, modes)
    return modes


def _spellings(name: Hashable, column: Column, codes: np.ndarray, states: Sequence[Label]) -> list[object]:
    """A cell for each state, as the column would write it. In a column of numbers, an interval gives its value."""
    if isinstance(states, Intervals) and (numbers := numbers_of(column)) is not None:  # too many to list
        seen = numbers[codes >= 0]
        if np.array_equal(states.codes(seen), codes[codes >= 0]):  # and not labels
            return _numbers(states, seen)
    values, index = factorise(name, column)
    shown = {code: values[index[row]] for code, row in zip(*np.unique(codes, return_index=True)) if code >= 0}
    is_text = any(isinstance(cell, str) for cell in shown.values())
    are_labels = any(number_in(cell) is None or cell == states[k] for k, cell in shown.items())
    if not isinstance(states, Intervals) or are_labels or intervals_in(getattr(column, "dtype", None)):
        return [shown.get(k, _parsed(label) if shown and not is_text else label) for k, label in enumerate(states)]
    cells = _numbers(states, np.array(list(map(number_in, values)), float))
    return [str(x) if is_text else x for x in cells]


def _numbers(states: Intervals, seen: np.ndarray) -> list[object]:
    """A number in each interval, which is whole if those that were seen are."""
    numbers, seen = np.where(np.isfinite(states.values), states.values, _inner_ends(states)), seen[np.isfinite(seen)]
    if seen.size and not (seen % 1).any():
        numbers = np.where(states.codes(numbers.round()) == np.arange(len(states)), numbers.round(), numbers)
    return [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in numbers.tolist()]


def _parsed(label: Label) -> Label:
    """As the reader of a CSV file would have it."""
    number = number_in(label)
    return {"true": True, "false": False}.get(str(label).lower(), label) if number is None else label_of(number)


def _inner_ends(states: Intervals) -> np.ndarray:
    """For an open interval, the number in it that is nearest to its finite edge."""
    first, second = np.array(states.edges[:-1]), np.array(states.edges[1:])
    edge, outwards = np.where(np.isfinite(first), [first, second], [second, first])
    edge = np.where(np.isfinite(edge), edge, 0)
    return np.where(states.codes(edge) == np.arange(len(states)), edge, np.nextafter(edge, outwards))
