"""Mini-buckets: an elimination in which a variable is split wherever its table would be too large."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from einpgm.planning.elimination import min_fill
from einpgm.planning.tree import Einsum

_DENSE, _MANY = 200, 20_000  # pairs in tables for each variable, and variables, at which min-fill takes too long


class Mini(NamedTuple):
    """One part of a variable's bucket. It sends a message over the rest of its scope."""

    scope: tuple[int, ...]  # in the order of elimination, so its own variable comes first
    tables: list[int]
    children: list[int]  # the earlier mini-buckets whose messages it takes


def mini_buckets(einsum: Einsum, order: Sequence[int], max_table: float) -> list[Mini]:
    """Each table or message, largest first, joins the part of its bucket that it enlarges least."""
    rank = {v: k for k, v in enumerate(order)}
    waiting: dict[int, list[tuple[frozenset[int], bool, int]]] = {v: [] for v in order}
    for i, legs in enumerate(einsum.inputs):
        if legs:
            waiting[min(legs, key=rank.__getitem__)].append((legs, False, i))
    minis: list[Mini] = []
    for v in order:
        scopes, sizes, members = list[frozenset[int]](), list[int](), list[tuple[list[int], list[int]]]()
        for legs, is_message, i in sorted(waiting.pop(v), key=lambda item: -einsum.size(item[0])):
            best, least = len(scopes), math.inf
            for k in range(max(0, len(scopes) - 8), len(scopes)):  # the earlier parts are full, or nearly
                growth = einsum.size(legs - scopes[k])
                if growth < least and (growth == 1 or growth * sizes[k] <= max_table):
                    best, least = k, growth
            if best == len(scopes):
                scopes, sizes, members = [*scopes, legs], [*sizes, 0], [*members, ([], [])]
            scopes[best] |= legs
            sizes[best] = einsum.size(scopes[best])
            members[best][is_message].append(i)
        for legs, (tables, children) in zip(scopes, members):
            scope = tuple(sorted(legs, key=rank.__getitem__))
            if len(scope) > 1:
                waiting[scope[1]].append((legs - {v}, True, len(minis)))
            minis.append(Mini(scope, tables, children))
    return minis


def orders(einsum: Einsum) -> Iterator[list[int]]:
    """Orders of elimination: by min-fill, unless that is hopeless, and from end to end, as suits a lattice."""
    ranks = einsum.ranks()
    is_sparse = sum(len(legs) ** 2 for legs in einsum.inputs) < _DENSE * len(einsum.sizes)
    first = min_fill(einsum)[0] if is_sparse and len(einsum.sizes) < _MANY else None
    if first is not None:
        yield first
    sweep = _sweep(einsum)
    for ends in sweep, sweep[::-1]:
        yield sorted(ends, key=lambda v: ranks.get(v, 0))
    for seed in (1, 2) if first else ():
        if order := min_fill(einsum, weighted=seed == 1, seed=seed)[0]:
            yield order


def neighbours_in(einsum: Einsum) -> dict[int, set[int]]:
    neighbours: dict[int, set[int]] = {}
    for legs in einsum.inputs:
        for v in legs:
            neighbours.setdefault(v, set()).update(legs)
    return {v: around - {v} for v, around in neighbours.items()}


def _sweep(einsum: Einsum) -> list[int]:
    import networkx as nx

    return list(nx.utils.reverse_cuthill_mckee_ordering(nx.Graph(neighbours_in(einsum))))
