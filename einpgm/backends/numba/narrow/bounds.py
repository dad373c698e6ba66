"""Finds the range of states that one row leaves possible on each axis, and the work and memory that follow."""

from typing import Any

import numpy as np

from einpgm.backends.numba.narrow.steps import DEAD, NARROWED, OWN, every_axis, locate, product, span
from einpgm.compiler import compiled, inlined

_MOST_SWEEPS = 16  # wider bounds only cost time


@compiled
def prepare(steps: Any, row: Any, inputs: np.ndarray) -> tuple[int, int]:
    """Set the row's bounds and places. Returns its terms, and the entries of memory that it needs."""
    for axis, source in enumerate(steps.codes):
        code = int(inputs[source]) if source >= 0 else -1
        row.lows[axis], row.counts[axis] = max(code, 0), 1 if code >= 0 else steps.sizes[axis]
    _tighten(steps, row)
    return _allocate(steps, row)


@inlined
def _tighten(steps: Any, row: Any) -> None:
    """Shrink the bounds to the entries of each table that are not zero, until no table shrinks them."""
    tables, axes = len(steps.sparse), len(steps.sizes)
    seen, room = row.scratch[:tables], row.scratch[tables : tables + 3 * axes]  # how many entries each had
    for k in range(tables):
        seen[k] = 0
    for sweep in range(_MOST_SWEEPS):
        is_settled = True
        for j in range(tables):
            k = tables - 1 - j if sweep % 2 else j
            scope = steps.lists[span(steps, steps.sparse[k], OWN)]
            if len(scope) and product(row, scope) != seen[k]:
                _shrink(steps, row, steps.sparse[k], scope, room)
                seen[k], is_settled = product(row, scope), False
        if is_settled:
            break


@inlined
def _shrink(steps: Any, row: Any, i: int, axes: np.ndarray, room: np.ndarray) -> None:
    """A table with nothing but zeros changes nothing: the contraction then finds that the row is impossible."""
    place, last, table = locate(steps, row, i, 0), len(axes) - 1, steps.constants
    at, least, most, length = room, room[len(axes) :], room[2 * len(axes) :], row.counts[axes[last]]
    for j, axis in enumerate(axes):
        at[j], least[j], most[j] = 0, row.counts[axis], -1
    j = last
    while j >= 0:
        first, final = 0, length - 1
        while first < length and table[np.uint64(place + first)] == 0:
            first += 1
        if first < length:
            while final > max(first, most[last]) and table[np.uint64(place + final)] == 0:
                final -= 1
            least[last], most[last] = min(least[last], first), max(most[last], final)
            for k in range(last):
                least[k], most[k] = min(least[k], at[k]), max(most[k], at[k])
        j = last - 1
        while j >= 0 and at[j] == row.counts[axes[j]] - 1:
            place -= at[j] * row.strides[axes[j], 0]
            at[j], j = 0, j - 1
        if j >= 0:
            place += row.strides[axes[j], 0]
            at[j] += 1
    for j, axis in enumerate(axes):
        row.strides[axis, 0] = 0
        if most[j] >= 0:
            row.lows[axis], row.counts[axis] = row.lows[axis] + least[j], most[j] - least[j] + 1


@inlined
def _allocate(steps: Any, row: Any) -> tuple[int, int]:
    """Each block holds a power of two of entries. A dead one joins a stack of those of its size."""
    count = len(steps.ops)
    tops, below, bits = row.scratch[:64], row.scratch[64:], row.scratch[64 + count :]
    for k in range(64):
        tops[k] = -1
    terms, end = 0, steps.inputs + steps.outputs
    for i in range(count):
        if steps.ops[i]:
            terms += product(row, steps.lists[every_axis(steps, i)])
        if steps.homes[i] == NARROWED:
            size, k = product(row, steps.lists[span(steps, i, OWN)]), 3
            while 1 << k < size:
                k += 1
            bits[i] = k
            if tops[k] < 0:
                row.places[i], end = end, end + (1 << k)
            else:
                row.places[i], tops[k] = row.places[tops[k]], below[tops[k]]
        for dead in steps.lists[span(steps, i, DEAD)]:
            if steps.homes[dead] == NARROWED:
                below[dead], tops[bits[dead]] = tops[bits[dead]], dead
    return terms, end
