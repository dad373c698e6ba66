"""The mean, variance, mode and entropy of probabilities along their last axis."""

import math
from collections.abc import Sequence

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace
from einpgm.errors import QueryError, listing
from einpgm.labels.cells import number_in
from einpgm.labels.names import names_in
from einpgm.model import Structure

SUMMARIES = ("mean", "variance", "mode", "entropy")


def checked_summaries(given: object) -> list[str]:
    names = names_in(given)
    if wrong := [name for name in names if name not in SUMMARIES]:
        raise QueryError(f"{wrong[0]!r} is not a summary. They are {listing(SUMMARIES)}.")
    return list(dict.fromkeys(names))


def numbers_for(structure: Structure, v: int) -> Sequence[float] | None:
    """What each state stands for, if all are numbers or intervals."""
    if v in structure.intervals_of:
        return structure.intervals_of[v].values
    numbers = [float(state) if isinstance(state, bool) else number_in(state) for state in structure.states[v]]
    return None if None in numbers else numbers  # type: ignore[return-value]


def mean(p: Array, structure: Structure, v: int) -> Array:
    return (p * _points(p, structure, v)).sum(-1)  # a GPU would round the inputs of a matrix product


def variance(p: Array, structure: Structure, v: int) -> Array:
    return (p * (_points(p, structure, v) - mean(p, structure, v)[..., None]) ** 2).sum(-1)


def entropy(p: Array) -> Array:
    xp = namespace(p)
    return 0 - (p * xp.log(xp.where(p > 0, p, 1))).sum(-1)  # so that a zero has a finite gradient


def mode(p: Array) -> np.ndarray:
    """The position of the first greatest probability, or -1 in an impossible row."""
    if is_traced(p):
        raise QueryError("A mode is a label, so it cannot be traced. Under jit, use .values.argmax(-1).")
    p = concrete(p)
    return np.where(np.isnan(p[..., 0]), -1, p.argmax(-1))


def _points(p: Array, structure: Structure, v: int) -> Array:
    """The states' numbers, of the type and the rank of `p`."""
    name, states, numbers = structure.variables[v], structure.states[v], numbers_for(structure, v)
    if numbers is None:
        raise QueryError(
            f"{name!r} has no mean or variance, since its states are not all numbers: {listing(states)}."
            " If they are intervals, give their edges with model.with_intervals."
        )
    if unbounded := [state for state, number in zip(states, numbers) if not math.isfinite(number)]:
        raise QueryError(
            f"{name!r} has no mean or variance, since its state {unbounded[0]!r} has no finite number. Give one for"
            " each state: model.with_intervals({name: Intervals(edges, values=...)})."
        )
    return namespace(p).asarray(np.array(numbers, ndmin=p.ndim), p.dtype)
