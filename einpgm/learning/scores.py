"""BIC and BDeu.

Each is a sum over the variables of F(variable and parents) - F(parents), where F of a set of variables is a sum of
terms over the cells of their joint counts. Families with the same members share an F, whichever of them is the child.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from einpgm.learning.counting import counted, log_gamma, merged, packed, runs

MOST_CELLS = 1 << 18  # of a table that a search may propose
MOST_HELD = 1 << 27  # bytes

Scope = tuple[int, ...]  # sorted


@dataclass(frozen=True)
class BIC:
    """The greatest log likelihood, less `penalty` for each free parameter."""

    penalty: float

    def sums(self, counts: np.ndarray, cells: Any) -> np.ndarray:
        """The sum of the terms in each row of `counts`, which is part of a table of `cells` cells."""
        return np.vecdot(counts, np.log(counts + (counts == 0))) - self.penalty * counts.shape[1]


@dataclass(frozen=True)
class BDeu:
    """The log marginal likelihood, with `sample_size` pseudo-counts spread evenly over each table."""

    sample_size: float

    def sums(self, counts: np.ndarray, cells: Any) -> np.ndarray:
        filled, priors = np.flatnonzero(counts), self.sample_size / cells
        rows = filled // counts.shape[1]
        logs = log_gamma(np.concatenate([priors, counts.take(filled) + priors[rows]]))
        return np.bincount(rows, logs[len(priors) :] - logs[rows], len(priors))


Score = BIC | BDeu


def family_score(score: Score, counts: np.ndarray) -> float:
    """From the counts of one family, with the variable last."""
    return _f(score, counts) - _f(score, counts.sum(-1))


def _f(score: Score, counts: np.ndarray) -> float:
    return float(score.sums(counts.reshape(1, -1), np.array([counts.size]))[0])


class Scorer:
    """Family scores on complete rows. Nothing is computed twice, and the rows are read only when they must be."""

    def __init__(self, score: Score, codes: np.ndarray, weights: np.ndarray | None, sizes: Sequence[int]) -> None:
        self.score, self.sizes, self.codes, self.weights = score, sizes, codes, weights
        distinct = merged(codes, weights, sizes)
        if weights is not None or len(distinct[1]) < 0.7 * codes.shape[1]:  # counting without weights is faster
            self.codes, self.weights = distinct
        self._constant = np.equal(sizes, 1)  # as a parent, such a variable changes nothing
        self._alone: dict[Scope, float] = {}
        self._extended: dict[Scope, np.ndarray] = {}
        self._families: dict[tuple[int, Scope], tuple[float, np.ndarray]] = {}
        self._supersets: dict[Scope, tuple[np.ndarray, int]] = {}  # larger counts, and the axis to sum out
        self._held = 0
        # One pass over the rows counts a whole group of variables, as if it were one.
        self._groups = [
            (run, packed(self.codes, sizes, run), _indicators([sizes[v] for v in run]) if len(run) > 1 else None)
            for run in runs(sizes, min(128, math.isqrt(self.codes.shape[1])))
        ]

    def family(self, child: int, parents: Scope) -> tuple[float, np.ndarray]:
        """The score, and what it gains when each variable joins the parents or, if it is one, leaves them."""
        if (child, parents) not in self._families:
            members = tuple(sorted((*parents, child)))
            changed = self._with_each(members) - self._with_each(parents)
            changed[np.isnan(changed) | self._constant] = changed[child] = -np.inf
            for v in parents:
                changed[v] = self._f(_without(members, v)) - self._f(_without(parents, v))
            own = self._f(members) - self._f(parents)
            # Rounded, so that a tie between equivalent graphs is not settled by the last bits.
            self._families[child, parents] = own, (changed - own).round(6)
        return self._families[child, parents]

    def _f(self, scope: Scope) -> float:
        if scope not in self._alone:
            known = (self._extended[rest][v] for v in scope if (rest := _without(scope, v)) in self._extended)
            value = next(known, math.nan)
            if math.isnan(value):
                value = _f(self.score, counted(self.codes, self.weights, self.sizes, scope))
            self._alone[scope] = value
        return self._alone[scope]

    def _with_each(self, scope: Scope) -> np.ndarray:
        """F of the scope and one more variable, for every variable; NaN where the table would be too large."""
        if scope not in self._extended:
            others, counts = self._counts_with_each(scope)
            values = self._extended[scope] = np.full(len(self.sizes), np.nan)
            if others:
                sizes = np.take(self.sizes, others)
                sums = self.score.sums(counts, counts.shape[1] * sizes.repeat(sizes))
                values[others] = np.add.reduceat(sums, sizes.cumsum() - sizes)
            if len(others) == len(self.sizes):
                self._keep(scope, counts)
        return self._extended[scope]

    def _keep(self, scope: Scope, counts: np.ndarray) -> None:
        if self._held > MOST_HELD:
            self._supersets, self._held = {}, 0
        self._held += counts.nbytes
        shaped = counts.reshape(len(counts), *(self.sizes[v] for v in scope))
        self._supersets |= {_without(scope, v): (shaped, axis) for axis, v in enumerate(scope, 1)}

    def _counts_with_each(self, scope: Scope) -> tuple[list[int], np.ndarray]:
        """Some variables, and counts with a row for each of their states and a column for each cell of the scope."""
        cells = math.prod(self.sizes[v] for v in scope)
        if larger := self._supersets.get(scope):
            counts = functools.reduce(np.add, np.moveaxis(*larger, 0))  # `sum` is slow along a short axis
            return list(range(len(self.sizes))), counts.reshape(-1, cells)
        position = packed(self.codes, self.sizes, scope)
        others: list[int] = []
        parts: list[np.ndarray] = [np.empty((0, cells))]
        for run, states, indicators in self._groups:
            sizes = [self.sizes[v] for v in run]
            if cells * max(sizes) <= MOST_CELLS:
                flat = np.bincount(states * cells + position, self.weights, math.prod(sizes) * cells)
                joint = flat.reshape(-1, cells).astype(np.float64, copy=False)
                parts.append(joint if indicators is None else indicators @ joint)
                others += run
        return others, np.concatenate(parts)


def _without(scope: Scope, v: int) -> Scope:
    at = scope.index(v)
    return scope[:at] + scope[at + 1 :]


def _indicators(sizes: Sequence[int]) -> np.ndarray:
    """A row for each state of each variable, which is 1 at the joint states that have it."""
    joint, rows = np.arange(math.prod(sizes)), []
    for k, size in enumerate(sizes):
        rows.append(joint // math.prod(sizes[k + 1 :]) % size == np.arange(size)[:, None])
    return np.concatenate(rows).astype(np.float64)
