"""Penalised likelihoods of Gaussian families: a regression for each joint state of the discrete parents.

Cells have the shape (variables, rows), and hold codes and numbers alike, with NaN for a gap. A variable of size 0 is
Gaussian. A family that fits some rows exactly has no greatest likelihood, so its score is -inf: no search takes it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from einpgm.learning.counting import packed
from einpgm.learning.scores import BIC, MOST_CELLS, MOST_HELD, Scope, Scorer

# The share of a sum of squares that counts as rounding. It is above `fit`'s, so what passes here does not collapse.
_ROUNDING = 2.0**-44


class Roots(NamedTuple):
    """For each group of rows, a square root of its scatter matrix, which keeps twice as many digits."""

    counts: np.ndarray  # (groups,)
    columns: np.ndarray  # (groups, variables, depth), with the inner products of the centred columns
    floors: np.ndarray  # (groups, variables): a sum of squares up to this is rounding

    def of(self, variables: Sequence[int]) -> Roots:
        return Roots(self.counts, self.columns[:, variables], self.floors[:, variables])

    def given(self, regressors: Sequence[int]) -> Roots:
        """What is left of each column after its regression on these. A redundant regressor changes nothing."""
        columns = self.columns
        for k in regressors:
            along = columns[:, k, None]
            columns = columns - _slopes(np.vecdot(columns, along), along, self.floors[:, k, None]) * along
        return self._replace(columns=columns)

    def likelihoods(self, k: int, residuals: np.ndarray) -> np.ndarray:
        """The log likelihood of variable `k` for each of some residuals, of shape (groups, alternatives, depth)."""
        squares, counts = np.vecdot(residuals, residuals), self.counts[:, None]
        is_exact = squares <= self.floors[:, k, None]
        logs = counts * (np.log(2 * np.pi * np.where(is_exact, 1, squares) / counts) + 1)
        return np.where(is_exact.any(0), -np.inf, -logs.sum(0) / 2)

    def likelihood(self) -> float:
        """Of the last variable, given the others."""
        return float(self.likelihoods(-1, self.given(range(self.floors.shape[1] - 1)).columns[:, -1:])[0])


def _slopes(products: np.ndarray, regressors: np.ndarray, floors: np.ndarray) -> np.ndarray:
    squares = np.vecdot(regressors, regressors)
    return (products / np.where(squares > floors, squares, np.inf))[..., None]


def roots_of(numbers: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Roots:
    """Of complete rows with positive weights. Only the groups that have rows are listed."""
    order, width = groups.argsort(kind="stable"), len(numbers)
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []
    counts, means = np.zeros(len(parts)), np.zeros((len(parts), width))
    columns = np.zeros((len(parts), width, min(width, max(map(len, parts), default=0))))
    for g, rows in enumerate(parts):
        counts[g], shifted = weights[rows].sum(), numbers[:, rows] - numbers[:, rows[:1]]  # a constant becomes 0
        centre = shifted @ weights[rows] / counts[g]
        root = np.linalg.qr(((shifted - centre[:, None]) * np.sqrt(weights[rows])).T, "r")
        columns[g, :, : len(root)], means[g] = root.T, centre + numbers[:, rows[0]]
    sizes = counts[:, None] * (means**2).max(0, initial=0)
    return Roots(counts, columns, _ROUNDING * np.maximum(np.vecdot(columns, columns), _ROUNDING * sizes))


class Cells(NamedTuple):
    values: np.ndarray
    weights: np.ndarray  # all above zero
    sizes: Sequence[int]

    def split(self, variables: Sequence[int]) -> tuple[Scope, Scope]:
        """The discrete ones, and the Gaussian ones."""
        return tuple(v for v in variables if self.sizes[v]), tuple(v for v in variables if not self.sizes[v])

    def roots(self, variables: Sequence[int]) -> Roots:
        """Of the Gaussian ones, for each joint state of the discrete ones, from the rows that have them all."""
        switches, gaussians = self.split(variables)
        values = self.values[[*switches, *gaussians]]
        values, count = values[:, (rows := ~np.isnan(values).any(0))], len(switches)
        groups = packed(values[:count].astype(np.intp), [self.sizes[v] for v in switches], range(count))
        return roots_of(values[count:], self.weights[rows], groups)

    def likelihood(self, child: int, parents: Sequence[int]) -> float:
        return self.roots([*parents, child]).likelihood()

    def parameters(self, parents: Sequence[int]) -> int:
        """Of a Gaussian variable with these parents."""
        switches, regressors = self.split(parents)
        return math.prod(self.sizes[v] for v in switches) * (len(regressors) + 2)


class MixedScorer:
    """Family scores on complete rows. If those are draws that fill gaps, `observed` has the cells that were there."""

    def __init__(self, score: BIC, cells: Cells, observed: Cells | None = None) -> None:
        self.penalty, self.cells, self.observed, self.sizes = score.penalty, cells, observed, cells.sizes
        self._discrete, self._gaussians = map(list, cells.split(range(len(cells.sizes))))
        self._place = {v: k for kind in (self._discrete, self._gaussians) for k, v in enumerate(kind)}
        if self._discrete:
            codes = cells.values[self._discrete].astype(np.intp)
            self._tables = Scorer(score, codes, cells.weights, [self.sizes[v] for v in self._discrete])
        self._families: dict[tuple[int, Scope], tuple[float, np.ndarray]] = {}
        self._roots: dict[Scope, Roots] = {}
        self._held = 0

    def family(self, child: int, parents: Scope) -> tuple[float, np.ndarray]:
        """The score, and what it gains when each variable joins the parents or, if it is one, leaves them."""
        if (child, parents) not in self._families:
            gains = np.full(len(self.sizes), -np.inf)
            if self.sizes[child]:
                score, gains[self._discrete] = self._tables.family(self._place[child], self._places(parents))
            elif (score := self._score(child, parents)) > -np.inf and self._is_bounded(child, parents):
                gains = self._gains(child, parents, score)
            else:
                score = -np.inf
            self._families[child, parents] = score, gains
        return self._families[child, parents]

    def _gains(self, child: int, parents: Scope, score: float) -> np.ndarray:
        switches, regressors = self.cells.split(parents)
        left, k = self._grouped(switches).given(self._places(regressors)), self._place[child]
        slopes = _slopes(np.matvec(left.columns, left.columns[:, k]), left.columns, left.floors)
        scores = np.full(len(self.sizes), -np.inf)
        scores[self._gaussians] = left.likelihoods(k, left.columns[:, k, None] - slopes * left.columns)
        scores -= self.penalty * self.cells.parameters([*parents, child])  # with one more regressor, whichever it is
        for v in {*parents, *(v for v in self._discrete if self.sizes[v] > 1)}:
            changed = _toggled(parents, v)
            is_allowed = v in parents or self.cells.parameters(changed) <= MOST_CELLS
            scores[v] = self._score(child, changed) if is_allowed else -np.inf
        scores[child] = -np.inf
        for v in np.flatnonzero(scores > score).tolist():  # no other move can end in a better graph
            if not self._is_bounded(child, _toggled(parents, v)):
                scores[v] = -np.inf
        return (scores - score).round(6)  # so that the last bits do not settle a tie between equivalent graphs

    def _is_bounded(self, child: int, parents: Scope) -> bool:
        """The noise in draws would hide an exact fit."""
        return self.observed is None or self.observed.likelihood(child, parents) > -np.inf

    def _score(self, child: int, parents: Scope) -> float:
        switches, regressors = self.cells.split(parents)
        roots = self._grouped(switches).of(list(self._places([*regressors, child])))
        return roots.likelihood() - self.penalty * self.cells.parameters(parents)

    def _grouped(self, switches: Scope) -> Roots:
        if switches not in self._roots:
            if self._held > MOST_HELD:
                self._roots, self._held = {}, 0
            self._roots[switches] = self.cells.roots([*switches, *self._gaussians])
            self._held += self._roots[switches].columns.nbytes
        return self._roots[switches]

    def _places(self, variables: Sequence[int]) -> Scope:
        """Each one's position among the variables of its kind."""
        return tuple(self._place[v] for v in variables)


def _toggled(parents: Scope, v: int) -> Scope:
    return tuple(sorted({*parents} ^ {v}))
