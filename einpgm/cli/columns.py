"""Answers as Arrow columns. They are made from buffers, since `pa.array` imports pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from einpgm.arrays import Array
from einpgm.model import Label, Model


def numbers(values: Array) -> pa.Array:
    """Floats, with NaN as null."""
    values = np.ascontiguousarray(values, np.float64)
    return _with_nulls(pa.float64(), values, np.isnan(values))


def integers(values: Array) -> pa.Array:
    """Whole numbers, with -1 as null."""
    values = np.ascontiguousarray(values, np.int64)
    return _with_nulls(pa.int64(), values, values < 0)


def labels(model: Model, variables: Sequence[str], codes: Array, heading: str) -> dict[str, pa.Array]:
    """A column of labels for each variable, from state indices of shape (..., variables)."""
    columns = np.asarray(codes).reshape(-1, len(variables)).T
    return {heading.format(name): _states(model.states[name]).take(integers(c)) for name, c in zip(variables, columns)}


def _states(states: Sequence[Label]) -> pa.Array:
    if states == tuple(range(len(states))):  # those of a UAI file
        return integers(states)
    texts = [str(state).encode() for state in states]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))


def _with_nulls(kind: pa.DataType, values: np.ndarray, gaps: np.ndarray) -> pa.Array:
    valid = pa.py_buffer(np.packbits(~gaps, bitorder="little")) if gaps.any() else None
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])
