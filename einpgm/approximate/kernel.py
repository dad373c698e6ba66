"""Looks up tables for many particles at once. Its indices are unsigned, which spares Numba's test for negative ones."""

from typing import Any

import numpy as np

from einpgm.compiler import compiled, inlined

STRIDE = 256  # particles at a time, so that their scratch arrays stay in cache
_TINY = 1e-300


@inlined
def _locate(tables: Any, t: int, particles: np.ndarray, first: int, count: int, places: np.ndarray) -> None:
    for j in range(count):
        places[j] = 0
    for k in range(tables.legs[t], tables.legs[t + 1]):
        states, stride = particles[tables.variables[k], first : first + count], tables.strides[k]
        for j in range(count):
            places[j] += stride * states[j]


@inlined
def _uniform(counter: Any) -> float:
    """SplitMix64, since compiled code cannot hold a NumPy generator without counting references."""
    z = counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def add_up(tables: Any, particles: np.ndarray, places: np.ndarray, totals: np.ndarray, sums: np.ndarray) -> None:
    """Add each particle's entry in each table to that particle's total, and to that table's sum."""
    for first in range(0, len(totals), STRIDE):
        count, own = min(STRIDE, len(totals) - first), totals[first:]
        for t in range(len(sums)):
            _locate(tables, t, particles, first, count, places)
            entries, total = tables.entries[tables.starts[t] :], 0.0
            for j in range(count):
                own[j] += entries[places[j]]
                total += entries[places[j]]
            sums[t] += total


@inlined
def _multiply(tables: Any, step: np.ndarray, particles: np.ndarray, first: int, count: int, scratch: Any) -> None:
    """For each state of a variable, the product of its tables."""
    places, chances = scratch
    for t in range(step[2], step[3]):
        _locate(tables, t, particles, first, count, places)
        for x in range(step[1]):
            entries, row = tables.entries[tables.starts[t] + x :], chances[x]
            for j in range(count):
                row[j] = entries[places[j]] * (row[j] if t > step[2] else 1.0)


@compiled
def weigh(tables: Any, step: np.ndarray, particles: np.ndarray, count: int, scratch: Any) -> None:
    _multiply(tables, step, particles, 0, count, scratch)


@inlined
def _choose(chances: np.ndarray, size: int, count: int, counter: Any, drawn: np.ndarray) -> None:
    """It leaves the chances as running sums. Where they have underflowed, the state stays as it is."""
    for x in range(1, size):
        row, last = chances[x], chances[x - 1]
        for j in range(count):
            row[j] += last[j]
    totals, marks = chances[size - 1], chances[size]
    for j in range(count):
        is_lost = totals[j] < _TINY
        marks[j] = -1.0 if is_lost else totals[j] * _uniform(counter + np.uint64(j))
        drawn[j] = drawn[j] if is_lost else 0
    for x in range(size - 1):
        row = chances[x]
        for j in range(count):
            drawn[j] += row[j] <= marks[j]


@inlined
def _tally(chances: np.ndarray, size: int, count: int, drawn: np.ndarray, sums: np.ndarray, first: int) -> None:
    totals, scales, is_pooled = chances[size - 1], chances[size], sums.shape[1] == 1
    for j in range(count):
        scales[j] = 0.0 if totals[j] < _TINY else 1 / totals[j]
    for j in range(count):
        if not scales[j]:
            sums[drawn[j], 0 if is_pooled else first + j] += 1
    for x in range(size):
        total = 0.0
        for j in range(count):
            chance = (chances[x, j] - (chances[x - 1, j] if x else 0.0)) * scales[j]
            if is_pooled:
                total += chance
            else:
                sums[x, first + j] += chance
        sums[x, 0] += total


@compiled
def sweep(
    tables: Any,
    steps: np.ndarray,
    particles: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    seed: Any,
    scratch: Any,
) -> int:
    """Draw variables in turn, and return how many.

    A step is a variable, its number of states, a range of tables whose last axis it is, and a place in `sums`. Its
    state is drawn in proportion to their product. Given `sums`, with one column or one for each particle, each
    state's chance is added there. Given `weights`, each is multiplied by the sum of the product, and the sweep stops
    once they have grown uneven or small.
    """
    rows, chances = particles.shape[1], scratch[1]
    for s in range(len(steps)):
        step, size = steps[s], steps[s, 1]
        for first in range(0, rows, STRIDE):
            count, drawn = min(STRIDE, rows - first), particles[step[0], first:]
            _multiply(tables, step, particles, first, count, scratch)
            _choose(chances, size, count, seed + np.uint64(s * rows + first), drawn)
            if len(sums):
                _tally(chances, size, count, drawn, sums[step[4] :], first)
            if len(weights):
                own, totals = weights[first:], chances[size - 1]
                for j in range(count):
                    own[j] *= 0.0 if totals[j] < _TINY else totals[j]
        if len(weights) and step[3] - step[2] > 1:
            total = squares = 0.0
            for j in range(rows):
                total += weights[j]
                squares += weights[j] * weights[j]
            if total * total < 0.5 * rows * squares or total < 1e-50:
                return s + 1
    return len(steps)
