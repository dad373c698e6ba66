"""Virtual evidence."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced
from einpgm.errors import EvidenceError, listing, suggestion
from einpgm.labels.frames import Index, aligned, index_of, is_from
from einpgm.labels.numbers import Axis, Labelled, arranged, blaming, by_row, read
from einpgm.model import Network, Structure
from einpgm.program import Site


def variable_of(structure: Structure, name: Any) -> int:
    if name not in structure.index:
        raise EvidenceError(f"The model has no variable {name!r}.{suggestion(name, structure.variables)}")
    return structure.index[name]


def site_of(structure: Structure, key: Any) -> Site:
    """Of a likelihood's key, which is a variable or a tuple of them."""
    if isinstance(key, tuple) and (not key or len(set(key)) < len(key)):
        raise EvidenceError(f"A likelihood's group has one or more distinct variables; got {key!r:.80}.")
    scope = (
        tuple(variable_of(structure, name) for name in key)
        if isinstance(key, tuple)
        else (variable_of(structure, key),)
    )
    if not structure.gaussians.isdisjoint(scope):
        raise EvidenceError(
            f"A likelihood weighs states, but {key!r} is Gaussian. For an uncertain reading, observe a Gaussian child."
        )
    return Site(scope)


def key_of(structure: Structure, site: Site) -> Any:
    names = tuple(structure.variables[v] for v in site.scope)
    return names[0] if len(names) == 1 else names


def log_factors(model: Network) -> dict[Site, Array]:
    """As log weights that hold for every row."""
    tables = {
        i: model._tables[i] if is_foreign(model._tables[i]) else model._concrete_table(i) for i in model._structure.logs
    }
    return {Site(model._structure.scopes[i], i): table.reshape(1, -1) for i, table in tables.items()}


def rows_index(weights: Any, axes: Sequence[Axis]) -> Index | None:
    """Of the rows of a likelihood. That of a lone Series holds states, as may that of a frame for a group."""
    if is_from(weights, "pandas", "Series") or (index := index_of(weights)) is None:
        return None
    return index if len(axes) == 1 or getattr(getattr(weights, "columns", None), "nlevels", 0) == len(axes) else None


def checked_likelihood(
    name: Any, weights: Any, axes: Sequence[Axis], logs: bool, index: Index | None
) -> tuple[Array, int | None]:
    """An array of shape (rows or 1, entries), with its rows in the order of `index`; and how many it was given."""
    owner, shape = f"{'log likelihood' if logs else 'likelihood'} of {name!r}", tuple(len(x.labels or ()) for x in axes)
    if not (type(weights) is np.ndarray and weights.dtype == np.float64) and not is_foreign(weights):
        with blaming(EvidenceError, f"The {owner}"):
            weights = unmasked(weights, 0.0 if logs else 1.0, len(axes))
            weights = by_row(weights, axes[0], index) if len(axes) == 1 else _by_labels(weights, axes, index)
    if weights.ndim > len(shape) + 1 or tuple(weights.shape[-len(shape) :]) != shape:
        states = " and ".join(listing(x.labels or ()) for x in axes)
        raise EvidenceError(
            f"The {owner} has shape {tuple(weights.shape)}; it needs {shape} or (rows, {', '.join(map(str, shape))}),"
            f" for the states {states}."
        )
    rows = weights.shape[0] if weights.ndim > len(shape) else None
    if not is_traced(weights):
        _check_values(owner, concrete(weights), axes, logs)
    return weights.reshape(1 if rows is None else rows, math.prod(shape)), rows


def _check_values(owner: str, numbers: np.ndarray, axes: Sequence[Axis], logs: bool) -> None:
    least = -np.inf if logs else 0
    if numbers.size <= 32:  # NumPy's reductions take longer to start than this takes to finish
        valid = all(least <= x < np.inf for x in numbers.ravel().tolist())
    else:
        valid = numbers.min() >= least and numbers.max() < np.inf
    if not valid:
        place = np.argwhere(~((numbers >= least) & (numbers < np.inf)))[0].tolist()
        rows, states = place[: -len(axes)], [(x.labels or ())[k] for x, k in zip(axes, place[-len(axes) :])]
        raise EvidenceError(
            f"{f'In row {rows[0]}, the' if rows else 'The'} {owner} is {numbers[tuple(place)]} for"
            f" {', '.join(map(repr, states))}; it must be {'finite or -inf' if logs else 'finite and not negative'}.",
            *rows,
        )


def _by_labels(weights: Any, axes: Sequence[Axis], index: Index | None) -> Array:
    """For a group. A frame with a row for each case has a level of columns for each variable."""
    if is_from(weights, "pandas", "DataFrame") and rows_index(weights, axes) is not None:
        weights = aligned(weights, index, "it").reset_index(drop=True)
    elif index is not None and (rows := getattr(weights, "_row_index", None)) is not None and not rows.equals(index):
        raise ValueError("its rows have another index than the rest. To go by position, pass its .values.")
    given = read(weights, [axis.name for axis in axes])
    has_rows = isinstance(given, Labelled) and sum(
        level.at.size > 1 or level.is_positional for level in given.levels
    ) > len(axes)
    return arranged(given, [Axis("rows"), *axes] if has_rows else axes)


def unmasked(weights: object, neutral: float, axes: int) -> object:
    """A row that is masked is no evidence."""
    if not isinstance(weights, np.ma.MaskedArray) or weights.ndim < axes:
        return weights
    mask, states = np.ma.getmaskarray(weights), tuple(range(-axes, 0))
    if (partly := np.flatnonzero(mask.any(states) & ~mask.all(states))).size:
        raise ValueError(f"row {partly[0]} is only partly masked. Mask a whole row, or give a state the weight it has.")
    return np.where(mask, neutral, weights.data)
