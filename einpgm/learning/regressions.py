"""Weighted least squares from sums that can be pooled, for each row of a Gaussian table.

The sums are of a node's Gaussian parents and its residual under the current table. So a second update refines the
first, and a residual far smaller than its variable is not lost to rounding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_KEPT = 2.0**-20  # the share of a sum of squares that must be left after centring it, for the quick way to do
_UNRESOLVED = 2.0**-45  # the share of a sum of squares below which what a regression leaves of it is rounding


class Sums(NamedTuple):
    counts: np.ndarray  # (rows of the table,)
    means: np.ndarray  # (rows, parents + 1)
    scatters: np.ndarray  # (rows, parents + 1, parents + 1), about the means

    def pooled(self, into: np.ndarray, size: int) -> Sums:
        """Each row is added to the one of `size` that `into` names."""
        counts, width = np.bincount(into, self.counts, size), self.means.shape[1]
        means, scatters = np.zeros((size, width)), np.zeros((size, width, width))
        np.add.at(means, into, self.means * _share(self.counts, counts[into])[:, None])
        np.add.at(scatters, into, self.scatters + self.counts[:, None, None] * _outer(self.means - means[into]))
        return Sums(counts, means, scatters)


def together(parts: Sequence[Sums], into: Sequence[np.ndarray], size: int) -> Sums:
    return Sums(*map(np.concatenate, zip(*parts))).pooled(np.concatenate(into), size)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _outer(x: np.ndarray) -> np.ndarray:
    return x[..., :, None] * x[..., None, :]


def sums_of(table: np.ndarray, weights: np.ndarray, values: np.ndarray, spread: np.ndarray | float = 0.0) -> Sums:
    """For each row of the `table`, with that row of the `weights` on the cases.

    `values` has the shape (rows or 1, parents and then the node, cases). `spread` is their summed covariance.
    """
    count, width = len(table), values.shape[1]
    change = np.tile(np.eye(width), (count, 1, 1))
    counts = weights @ np.ones(weights.shape[1])  # `sum` is slow across strides
    change[:, -1, :-1] = -table[:, 2:]
    offsets = np.eye(width)[-1] * table[:, :1]
    spread = change @ (spread + np.zeros_like(change)) @ change.mT
    if len(values) == 1:  # one matrix product serves all the rows, unless their means lie far apart
        centre = values[0].mean(1)
        centred = values[0] - centre[:, None]
        means = _share(weights @ centred.T, counts[:, None])
        squares = (weights @ (centred[:, None] * centred).reshape(width**2, -1).T).reshape(count, width, width)
        scatters = change @ (squares - counts[:, None, None] * _outer(means)) @ change.mT
        if (scatters.diagonal(0, 1, 2) >= _KEPT * np.matvec(change**2, squares.diagonal(0, 1, 2))).all():
            return Sums(counts, np.matvec(change, means + centre) - offsets, scatters + spread)
    values = change @ values - offsets[:, :, None]
    means = _share(np.matvec(values, weights), counts[:, None])
    values -= means[:, :, None]
    return Sums(counts, means, (values * weights[:, None]) @ values.mT + spread)


def regressed(table: np.ndarray, sums: Sums, is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table with its free intercepts and weights at their best; each row's sum of squared residuals; and whether
    rounding is all that is left of that. A weight about which the cases say nothing stays as it is.
    """
    counts, means, scatters = sums
    about = scatters if is_free[0] else scatters + counts[:, None, None] * _outer(means)
    sizes = counts[:, None] * means[:, :-1] ** 2 * _UNRESOLVED**2  # of the rounding in a parent that is constant
    squares = about.diagonal(0, 1, 2)[:, :-1]
    scales = _share(1.0 * (is_free[2:] & (squares > sizes)), np.sqrt(np.maximum(squares, 0)))
    inverse = np.linalg.pinv(about[:, :-1, :-1] * _outer(scales), _UNRESOLVED, hermitian=True) * _outer(scales)
    steps = np.matvec(inverse, about[:, :-1, -1])
    left = about[:, -1, -1] - np.vecdot(steps, about[:, :-1, -1])
    new = table.copy()
    new[:, 2:] += steps
    new[:, 0] += is_free[0] * (means[:, -1] - np.vecdot(steps, means[:, :-1]))
    own = table[:, 0] + np.vecdot(table[:, 2:], means[:, :-1]) + means[:, -1]
    size = np.maximum(own**2, _share(counts, counts.sum()) @ own**2)
    return new, np.maximum(left, 0), left <= _UNRESOLVED * np.maximum(about[:, -1, -1], _UNRESOLVED * counts * size)
