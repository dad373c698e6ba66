"""The general way: a Kalman filter from node to node, and a smoother with no inverse on the way back.

Observations are taken one at a time, each times its 0/1 mask, so that a variance may be zero and any cell missing.
The smoother is Bryson and Frazier's: what the later evidence says is a score and an information matrix over the
variables held, which move their means by P score and their covariances by -P information P.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import combinations_with_replacement

from einpgm.gaussian.engine.formulas import ONE, ZERO, Formulas, Value
from einpgm.gaussian.layouts import Group
from einpgm.gaussian.orders import Visit
from einpgm.gaussian.terms import Density, Moments, Regression

Vector = dict[int, Value]
# The share of a variance that must be left for 32 digits to resolve it. The smoother loses its digits twice over.
_FILTERED, _SMOOTHED = 2.0**-64, 2.0**-46


class Belief:
    """A vector and a symmetric matrix over some variables. An entry that is left out is zero."""

    def __init__(self, entries: Moments | None = None) -> None:
        self.vector, self.matrix = Vector(), dict[int, Vector]()
        for key, x in (entries or {}).items():
            if len(key) == 1:
                self.vector[key[0]] = x
            else:
                self.put(key[0], key[1], x)

    def __getitem__(self, key: Group) -> Value:
        return self.vector.get(key[0], ZERO) if len(key) == 1 else self.row(key[0]).get(key[1], ZERO)

    def row(self, v: int) -> Vector:
        return self.matrix.setdefault(v, {})

    def put(self, a: int, b: int, x: Value) -> None:
        if x:
            self.row(a)[b] = self.row(b)[a] = x
        else:
            self.row(a).pop(b, None), self.row(b).pop(a, None)

    def pop(self, v: int) -> tuple[Value, Vector]:
        row = self.matrix.pop(v, {})
        for u in row.keys() - {v}:
            del self.matrix[u][v]
        return self.vector.pop(v, ZERO), row

    def times(self, f: Formulas, x: Vector) -> Vector:
        terms: dict[int, list[tuple[Value, Value]]] = {}
        for v, weight in x.items():
            for u, entry in self.row(v).items():
                terms.setdefault(u, []).append((weight, entry))
        return {u: f.sum(ZERO, own) for u, own in terms.items()}


def _dot(a: Vector, b: Vector) -> list[tuple[Value, Value]]:
    return [(x, b.get(v, ZERO)) for v, x in a.items()]


class Filter:
    """One pass over a part's nodes, which remembers how to go back. The `exact` ones may have no variance."""

    def __init__(self, f: Formulas, start: Moments, exact: frozenset[int], has_atoms: bool) -> None:
        self.f, self.belief, self.exact, self.has_atoms = f, Belief(start), exact, has_atoms
        self.moments: dict[int, Moments] = {}  # by group, once smoothed
        self._back: list[Callable[[Belief], None]] = []
        # A bound on the terms behind each mean, from which to tell a contradiction from rounding.
        self._sizes: Vector | None = {} if has_atoms else None

    def forward(
        self, order: Iterable[Visit], nodes: Mapping[int, Regression], groups: Mapping[int, Group], density: Density
    ) -> None:
        for v, read, dropped, _ in order:
            self._introduce(v, nodes[v])
            if nodes[v].seen:
                self._observe(v, nodes[v], density)
            for k in read:
                rows = {u: (self.belief.vector[u], dict(self.belief.row(u))) for u in groups[k]}
                self._back.append(partial(self._read, k, rows))
            for u in dropped:
                self.belief.pop(u)

    def backward(self, later: Moments) -> Belief:
        """From what later steps say about the variables that were kept, to what is said about those at the start."""
        said = Belief(later)
        for step in reversed(self._back):
            step(said)
        return said

    def _check(self, left: Value, before: Value, share: float, may_vanish: bool) -> None:
        """Beside variances of zero, nothing need be left, unless what rounding hides could be another variance."""
        f, least = self.f, self.f.constant(share)
        if may_vanish:
            least = f.select(f.minus(f.times(before, least), f.shared(1)), least, ZERO)
        f.check(left, before, least)

    def _introduce(self, v: int, node: Regression) -> None:
        f, belief, weights = self.f, self.belief, node.weights
        cross = belief.times(f, weights)
        variance = f.sum(node.variance, _dot(weights, cross))
        if len(weights) > 1:
            scale = f.sum(node.variance, [(f.times(x, x), belief[u, u]) for u, x in weights.items()])
            self._check(variance, scale, _FILTERED, bool(self.exact))
        if self._sizes is not None:
            terms = [(f.size(x), f.total([f.size(belief[u,]), self._sizes.get(u, ZERO)])) for u, x in weights.items()]
            self._sizes[v] = f.sum(f.size(node.intercept), terms + [(f.size(a), f.size(b)) for a, b in node.given])
        belief.vector[v] = f.sum(node.intercept, [*node.given, *_dot(weights, belief.vector)])
        for u, x in (cross | {v: variance}).items():
            belief.put(u, v, x)
        self._back.append(partial(self._to_parents, v, weights))

    def _observe(self, v: int, node: Regression, density: Density) -> None:
        f, belief = self.f, self.belief
        mean, cross = belief.pop(v)
        variance, filled = cross.pop(v), f.select(node.seen, node.cell, mean)
        error = f.minus(filled, mean)
        taken = f.select(variance, node.seen, ZERO) if v in self.exact else node.seen
        precision = f.inverse(taken, variance)
        pull, gains = f.times(precision, error), {u: f.times(x, precision) for u, x in cross.items()}
        density.squares.append((pull, error))
        density.variances.append((taken, variance))
        density.dimensions.append(taken)
        if self._sizes is not None:
            if v in self.exact:
                allowed = f.times(f.total([self._sizes[v], f.size(filled)]), f.shared(0))
                density.atoms.append(atom := f.minus(node.seen, taken))
                density.clashes.append(f.select(f.minus(f.size(error), allowed), atom, ZERO))
            for u in cross:  # its mean may be about to cancel
                self._sizes[u] = f.sum(self._sizes.get(u, ZERO), [(f.size(belief[u,]), taken)])
        for a, b in combinations_with_replacement(cross, 2):
            belief.put(a, b, after := f.sum(before := belief[a, b], (), [(gains[a], cross[b])]))
            if a == b:
                self._check(after, before, _FILTERED, self.has_atoms)
                belief.vector[a] = f.sum(belief[a,], [(cross[a], pull)])
        belief.vector[v] = filled
        for u, x in (cross | {v: variance}).items():
            belief.put(u, v, f.select(taken, ZERO, x))
        self._back.append(partial(self._before_observing, v, taken, precision, pull, gains))

    def _before_observing(
        self, v: int, taken: Value, precision: Value, pull: Value, gains: Vector, said: Belief
    ) -> None:
        f = self.f
        column = gains | {v: f.minus(taken, ONE)}  # less the derivative of each new mean by the old mean of v
        row = said.times(f, column)
        said.vector[v] = f.sum(pull, (), _dot(column, said.vector))
        own = f.sum(precision, _dot(column, row))
        for u in row.keys() | said.row(v).keys():
            said.put(u, v, f.minus(ZERO, row.get(u, ZERO)))
        said.put(v, v, own)

    def _to_parents(self, v: int, weights: Vector, said: Belief) -> None:
        f, (score, row) = self.f, said.pop(v)
        own = row.pop(v, ZERO)
        moved = {u: f.sum(row.get(u, ZERO), [(x, own)]) for u, x in weights.items()}
        for a, b in combinations_with_replacement(weights, 2):
            said.put(a, b, f.sum(said[a, b], [(weights[a], row.get(b, ZERO)), (weights[b], moved[a])]))
        for a, x in weights.items():
            said.vector[a] = f.sum(said[a,], [(x, score)])
            for b in row.keys() - weights.keys():
                said.put(a, b, f.sum(said[a, b], [(x, row[b])]))

    def _read(self, k: int, rows: dict[int, tuple[Value, Vector]], said: Belief) -> None:
        f, found = self.f, self.moments.setdefault(k, {})
        for a, (mean, cross) in rows.items():
            found[a,], weighed = f.sum(mean, _dot(cross, said.vector)), said.times(f, cross)
            for b in (b for b in rows if a <= b):
                found[a, b] = f.sum(cross.get(b, ZERO), (), _dot(rows[b][1], weighed))
            self._check(found[a, a], cross.get(a, ZERO), _SMOOTHED, self.has_atoms)
            if self.exact:  # what is left of a zero may be negative
                found[a, a] = f.select(f.minus(ZERO, found[a, a]), ZERO, found[a, a])
