"""Gives a node of its own to each x + r * y that several sums contain, alone or times a common factor."""

from typing import Any

import numpy as np

from einpgm.circuit.nodes import Circuit
from einpgm.circuit.sums import Terms, is_close, is_tame, mixed, rewritable, room, rounded
from einpgm.compiler import compiled, inlined

_REACH = 16  # how far apart in a sum the two terms may be
_FEWEST = 3  # sums that must have them


def factored(circuit: Circuit, kind: int) -> Circuit:
    kinds, starts, a, b, c, places = circuit
    old, free, size = Terms(starts, a, b, c), rewritable(circuit, kind), 4 << len(c).bit_length()
    tally = np.zeros(size, np.uint16)
    _count(old, free, tally)
    new, number = room(len(kinds) + len(c) // 2, len(c) + len(c) // 2, kind), np.zeros(len(kinds), np.int32)
    best = np.zeros((3, circuit.counts.max()), np.int64)
    _factor(old, free, tally, new, number, best, np.zeros(size // 8, np.int32))
    count = number[-1] + 1
    own_kinds, own_places = np.full(count, kind, kinds.dtype), np.zeros(count, places.dtype)
    own_kinds[number], own_places[number] = kinds, places
    a, b, c = (part[: new.starts[count]] for part in new[1:4])
    return Circuit(own_kinds, new.starts[: count + 1], a, b, c, own_places)


@inlined
def _pair(terms: Any, t: int, u: int) -> tuple[int, int, int, int, float, float]:
    """Two terms as c * f * (x + r * y): a hash of the bracket, f, x, y, c and r. With no common factor, all are 0."""
    x, f, y, g = terms.a[t], terms.b[t], terms.a[u], terms.b[u]
    if f != g and f != y:
        x, f = f, x
    if f != g:
        y, g = g, y
    if f != g:
        return 0, 0, 0, 0, 0.0, 0.0
    c, d = terms.c[t], terms.c[u]
    if x > y:
        x, y, c, d = y, x, d, c
    return mixed(mixed(x, y), rounded(d / c)), f, x, y, c, d / c


@inlined
def _cell(key: int, x: int, tally: np.ndarray) -> int:
    """The pairs of neighbouring nodes lie close together, and so stay in cache."""
    return (32 * x + (key & 0xFFFF)) & (len(tally) - 1)


@compiled
def _count(old: Any, free: np.ndarray, tally: np.ndarray) -> None:
    """A cell has one byte of a pair's hash, and one for its count. A pair that has recurred keeps its cell."""
    for node in range(len(free)):
        stop = old.starts[node + 1]
        for t in range(old.starts[node], stop if free[node] else 0):
            for u in range(t + 1, min(t + _REACH, stop)):
                key, _, x, _, _, _ = _pair(old, t, u)
                cell = _cell(key, x, tally)
                mark, count = divmod(np.int64(tally[cell]), 256)
                if key and (mark == key >> 32 or count < 2):
                    tally[cell] = key >> 32 << 8 | (count + (count < 255) if mark == key >> 32 else 1)


@inlined
def _choose(old: Any, start: int, stop: int, tally: np.ndarray, rank: np.ndarray, partner: np.ndarray) -> None:
    """For each term of a sum, the other with which it makes the commonest pair; or else itself."""
    for k in range(stop - start):
        rank[k], partner[k] = _FEWEST << 40, k
    for t in range(start, stop):
        for u in range(t + 1, min(t + _REACH, stop)):
            key, _, x, _, _, _ = _pair(old, t, u)
            found = np.int64(tally[_cell(key, x, tally)])
            own = (found & 255) << 40 | key if key and found >> 8 == key >> 32 else 0
            for k, other in (t - start, u - start), (u - start, t - start):
                if own > rank[k]:
                    rank[k], partner[k] = own, other


@compiled
def _factor(
    old: Any, free: np.ndarray, tally: np.ndarray, new: Any, number: np.ndarray, best: np.ndarray, made: np.ndarray
) -> None:
    """Two terms that choose each other become one. `number` gets each old node's new number."""
    rank, partner, bracket, count = best[0], best[1], best[2], 0
    for node in range(len(free)):
        start, stop = old.starts[node], old.starts[node + 1]
        _choose(old, start, stop if free[node] else start, tally, rank, partner)
        for k in range(stop - start):
            bracket[k] = 0
            if free[node] and partner[k] < k and partner[partner[k]] == k:
                key, _, x, y, _, r = _pair(old, start + partner[k], start + k)
                cell = key & (len(made) - 1)
                t = new.starts[made[cell]]
                is_known = made[cell] and new.a[t] == number[x] and new.a[t + 1] == number[y]
                if not (is_known and is_close(r, new.c[t + 1])):
                    t = new.starts[count]
                    new.a[t], new.b[t], new.c[t] = number[x], 0, 1
                    new.a[t + 1], new.b[t + 1], new.c[t + 1] = number[y], 0, r
                    if not is_tame(new.c, t, t + 2):
                        continue
                    made[cell], new.starts[count + 1] = count, t + 2
                    count += 1
                bracket[partner[k]], bracket[k] = made[cell], -1
        end = new.starts[count]
        for k in range(stop - start):
            t = start + k
            if bracket[k] > 0:
                _, f, _, _, c, _ = _pair(old, t, start + partner[k])
                new.a[end], new.b[end], new.c[end] = max(bracket[k], number[f]), min(bracket[k], number[f]), c
            elif bracket[k] == 0:
                new.a[end], new.b[end], new.c[end] = number[old.a[t]], number[old.b[t]], old.c[t]
            end += bracket[k] >= 0
        number[node], new.starts[count + 1] = count, end
        count += 1
