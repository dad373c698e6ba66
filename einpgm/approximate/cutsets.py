"""Which variables to fix, so that the rest can be eliminated with small tables."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from einpgm.approximate.splitting import mini_buckets, neighbours_in
from einpgm.planning.tree import Einsum


class Cutset(NamedTuple):
    fixed: tuple[int, ...]
    order: tuple[int, ...]  # in which the others are eliminated
    entries: float = 0  # of all their tables


def sliced(einsum: Einsum, order: Sequence[int], max_table: int, most_rows: float) -> Cutset | None:
    """Few variables with few joint states, for going through them all. Under a maximum, none that is summed."""
    minis = mini_buckets(einsum, order, max_table * most_rows)
    if len(minis) > len(order):  # some table is too large for so few rows to help
        return None
    large = cliques = [set(mini.scope) for mini in minis]
    fixed: list[int] = []
    while large := [clique for clique in large if einsum.size(clique) > max_table]:
        excess: Counter[int] = Counter()
        for clique in large:
            excess.update(dict.fromkeys(clique.intersection(*einsum.stages), einsum.size(clique) // max_table))
        if not excess:
            return None
        fixed.append(v := max(excess, key=lambda v: (excess[v], -einsum.sizes[v])))
        if einsum.size(fixed) > most_rows:
            return None
        for clique in cliques:
            clique.discard(v)
    return Cutset(tuple(fixed), tuple(v for v in order if v not in fixed), sum(map(einsum.size, cliques)))


def drawn(einsum: Einsum, max_table: int, freed: np.ndarray, rng: np.random.Generator, stated: int) -> Cutset | None:
    """One that leaves much, and by preference those variables that other cutsets have `freed` least often.

    It eliminates the variable with the smallest table. If even that is too large, it fixes a neighbour.
    It spares the hidden variables, from `stated` on, since fixing one would tie its causes down.
    None if a maximum leaves it none to fix.
    """
    neighbours, ranks = neighbours_in(einsum), einsum.ranks()
    bits, limit = [math.log2(size) for size in einsum.sizes], math.log2(max_table) + 1e-9
    width = {v: bits[v] + sum(map(bits.__getitem__, around)) for v, around in neighbours.items()}
    noise, times = rng.random(len(bits)).tolist(), freed.tolist()
    heap = sorted((ranks.get(v, 0), width[v], noise[v], v) for v in neighbours)
    fixed, order = list[int](), list[int]()

    def merit(u: int) -> tuple[bool, bool, float]:
        return u < stated, times[u] > 0, width[u] * (1 + times[u] + noise[u] / 2)

    while heap:
        _, queued, _, v = heap[0]
        if v not in neighbours or queued != width[v]:
            heapq.heappop(heap)
            continue
        if is_free := width[v] <= limit or not neighbours[v]:
            order.append(v)
        elif choices := neighbours[v].union([v]).intersection(*einsum.stages):
            fixed.append(v := max(choices, key=merit))
        else:
            return None
        around = neighbours.pop(v)
        for u in around:
            new = around - neighbours[u] - {u} if is_free else set()
            neighbours[u].remove(v)
            neighbours[u] |= new
            width[u] += sum(map(bits.__getitem__, new)) - bits[v]
            heapq.heappush(heap, (ranks.get(u, 0), width[u], noise[u], u))
    return Cutset(tuple(fixed), tuple(order))
