"""Searches for a graph. `edges[u, v]` says that u is a parent of v."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from einpgm.learning.scores import Scope

Edge = tuple[int, int]
_MOST_ROUNDS = 20


class Families(Protocol):
    """A score that is a sum over the variables."""

    sizes: Sequence[int]

    def family(self, child: int, parents: Scope) -> tuple[float, np.ndarray]: ...


Search = Callable[[Families, np.ndarray], np.ndarray]  # from some edges to better ones


class Limits(NamedTuple):
    required: np.ndarray
    forbidden: np.ndarray
    parents: int


class _Graph:
    """An acyclic graph that knows its score, and what each change would gain."""

    def __init__(self, scorer: Families, limits: Limits, edges: np.ndarray) -> None:
        count = len(edges)
        self.scorer, self.limits = scorer, limits
        self.edges, self.reaches = np.zeros((count, count), bool), np.eye(count, dtype=bool)
        self._scores, self._gains, self._stale = np.zeros(count), np.zeros((count, count)), set(range(count))
        self.become(edges)
        self.noise = 1e-5 + 1e-12 * abs(self.score)  # a smaller gain is rounding

    def become(self, edges: np.ndarray) -> None:
        for changed in self.edges & ~edges, edges & ~self.edges:
            for edge in np.flatnonzero(changed).tolist():
                self.toggle(*divmod(edge, len(edges)))

    def toggle(self, u: int, v: int) -> None:
        self.edges[u, v] ^= True
        self._stale.add(v)
        above = self.reaches[:, u].nonzero()[0]
        if self.edges[u, v]:
            self.reaches[above] |= self.reaches[v]
            return
        for a in above[self.reaches[above].sum(1).argsort()].tolist():  # children before their parents
            self.reaches[a] = self.reaches[self.edges[a]].any(0)
            self.reaches[a, a] = True

    @property
    def score(self) -> float:
        self._refresh()
        return float(self._scores.sum())

    def _refresh(self) -> None:
        required, forbidden, most = self.limits
        for v in self._stale:
            has = self.edges[:, v]
            parents = tuple(has.nonzero()[0].tolist())
            self._scores[v], gains = self.scorer.family(v, parents)
            barred = np.where(has, required[:, v], len(parents) >= most or forbidden[:, v])
            self._gains[:, v] = np.where(barred, -np.inf, gains)
        self._stale.clear()

    def best_move(self, tabu: np.ndarray) -> tuple[float, list[Edge]]:
        """The gain of the best addition, removal or reversal, and the edges that it toggles."""
        self._refresh()
        gains = np.where(tabu, -np.inf, self._gains)
        single = np.where(self.reaches.T, -np.inf, gains)
        u, v = divmod(int(single.argmax()), len(gains))
        us, vs = self.edges.nonzero()
        only_path = (self.edges[us] & self.reaches.T[vs]).sum(1) == 1
        reversals = np.where(only_path, gains[us, vs] + gains[vs, us], -np.inf)
        if reversals.max(initial=-np.inf) > single[u, v]:
            k = reversals.argmax()
            return reversals[k], [(us[k], vs[k]), (vs[k], us[k])]
        return single[u, v], [(u, v)]


def hill_climbing(scorer: Families, start: np.ndarray, limits: Limits, tabu: int) -> np.ndarray:
    graph = _Graph(scorer, limits, start | limits.required)
    _climb(graph, tabu)
    tried: set[tuple[int, int, bytes]] = set()
    while tabu and _turn_each_edge(graph, tried):
        pass
    return graph.edges


def _climb(graph: _Graph, patience: int, held: Edge | None = None) -> None:
    """Take the best move, until `patience` in a row find nothing better. So long, one that gained nothing stands."""
    best, kept, idle, step = graph.score, graph.edges.copy(), 0, 0
    free_at = np.zeros(kept.shape)
    if held:
        free_at[held] = np.inf
    while True:
        gain, toggles = graph.best_move(free_at > step)
        idle = 0 if graph.score + gain > best + graph.noise else idle + 1
        if gain == -np.inf or idle > patience:
            return graph.become(kept)
        step += 1
        for u, v in toggles:
            graph.toggle(u, v)
            if gain <= graph.noise:
                free_at[u, v] = free_at[v, u] = step + patience
        if not idle:
            best, kept = graph.score, graph.edges.copy()


def _turn_each_edge(graph: _Graph, tried: set[tuple[int, int, bytes]]) -> bool:
    """Reverse each edge, let both its ends choose their parents afresh, and keep what is no worse.

    An edge that was added the wrong way round gathers other edges to make up for it, and no single move undoes that.
    """
    required, forbidden, most = graph.limits
    first = graph.score
    for u, v in np.argwhere(graph.edges & ~required & ~forbidden.T).tolist():
        edges, key = graph.edges, (u, v, graph.edges[:, [u, v]].tobytes())
        if key in tried or not edges[u, v] or (edges[u] & graph.reaches[:, v]).sum() > 1:
            continue
        tried.add(key)
        score, old, new = graph.score, edges.copy(), edges.copy()
        new[:, [u, v]] = required[:, [u, v]]
        new[v, u] = True
        if new[:, u].sum() <= most:
            graph.become(new)
            _climb(graph, 0, held=(v, u))
            _climb(graph, 0)
            if graph.score < score - graph.noise:
                graph.become(old)
    return graph.score > first + graph.noise


def structural_em[M](
    model: M,
    edges: np.ndarray,
    improved: Callable[[M, np.ndarray], np.ndarray],
    refitted: Callable[[np.ndarray], tuple[float, M]],
) -> M:
    """Edges are `improved` on rows that the best model so far completes, then `refitted` and scored on real rows."""
    best, tried = -np.inf, set()
    for _ in range(_MOST_ROUNDS):
        found = improved(model, edges)
        if found.tobytes() in tried:
            break
        tried.add(found.tobytes())
        value, candidate = refitted(found)
        if value < best + 1:  # less than a nat is not worth another round
            break
        best, model, edges = value, candidate, found
    return model


def spanning_tree(scorer: Families, root: int, shared: Sequence[int] = ()) -> np.ndarray:
    """The best tree, by Prim's algorithm. The `shared` variables stay out of it, as parents of all the others."""
    count = len(scorer.sizes)
    edges, outside = np.zeros((count, count), bool), ~np.isin(range(count), shared)
    edges[list(shared)] = outside
    best, nearest, v = np.full(count, -np.inf), np.zeros(count, int), root
    while True:
        outside[v] = False
        if not outside.any():
            return edges
        gains = np.array([scorer.family(u, tuple(shared))[1][v] if outside[u] else -np.inf for u in range(count)])
        nearest, best = np.where(gains > best, v, nearest), np.maximum(gains, best)
        v = int(np.flatnonzero(outside)[best[outside].argmax()])
        edges[nearest[v], v] |= best[v] > -np.inf
