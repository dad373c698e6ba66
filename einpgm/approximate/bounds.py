"""Bounds on ln Z, from above by weighted mini-buckets (Liu and Ihler, 2011).

By Hölder's inequality, a sum of a product is at most the product of the power sums, for weights that add up to one.
As the weights shrink to zero, that becomes a bound on the maximum.
"""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from einpgm.approximate.budget import PER_ENTRY_BOUNDED, PER_TABLE_BOUNDED, Budget
from einpgm.approximate.messages import Messages, less
from einpgm.approximate.product import Product
from einpgm.approximate.splitting import Mini, mini_buckets

_OF_A_MAXIMUM = 1e-8  # the weight of a maximised variable; any that is positive gives a bound
_LEAST_SHARE = 0.02  # of a weight, beside the largest in its bucket
_MOST_SHIFT = 1e4
_PASSES, _LEAST_GAIN = 8, 0.3  # of tightening; in nats


class Bound(Messages):
    """`value` bounds ln Z, with any `maximised` variables maximised instead. Those must be eliminated last."""

    def __init__(self, product: Product, minis: Sequence[Mini], maximised: frozenset[int] = frozenset()) -> None:
        super().__init__(product, minis)
        self.maximised, self.step = maximised, 1.0
        for bucket in self.buckets:
            self.weights[bucket] = (_OF_A_MAXIMUM if minis[bucket[0]].scope[0] in maximised else 1) / len(bucket)
        self._forward(self.buckets)

    def tighten(self) -> float:
        """Returns the gain. A step that overshoots is taken back and gives infinity, as the next will be shorter."""
        if not self.loose or self.value == -np.inf:
            return 0.0
        names = "value", "weights", "own", "tables", "messages", "returns"
        before = {name: copy(getattr(self, name)) for name in names}
        self._backward()
        self._forward(self.loose)
        if self.value <= before["value"]:
            return before["value"] - self.value
        vars(self).update(before, step=self.step / 3)
        return np.inf

    def _shifts(self, bucket: list[int], beliefs: np.ndarray) -> np.ndarray:
        """They add up to zero, except at a state that one part has proved impossible."""
        weights = self.weights[bucket]
        # With shifts of a modest size, rounding cannot spoil that.
        beliefs = np.where(beliefs > -np.inf, np.maximum(beliefs, -_MOST_SHIFT), beliefs)
        return self.step * less(np.outer(weights / weights.sum(), beliefs.sum(0)), beliefs)

    def _reweigh(self, bucket: list[int], joints: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """The bound's derivative with respect to a weight is its part's conditional entropy."""
        if self.minis[bucket[0]].scope[0] in self.maximised:
            return
        entropies = np.array([-np.vdot(np.exp(np.minimum(x, 0)), np.maximum(given, -1e3)) for x, given in joints])
        weights = self.weights[bucket]
        weights = weights * np.exp(self.step * np.clip(weights @ entropies - entropies, -1, 1))
        weights = np.maximum(weights, _LEAST_SHARE * weights.max())
        self.weights[bucket] = weights / weights.sum()


def tightened(
    product: Product, orders: Iterable[Sequence[int]], budget: Budget, maximised: frozenset[int] = frozenset()
) -> list[Bound]:
    """A bound for each order, or for two if time is short, with tables as large and as tight as the budget allows."""
    variables, bounds, building = max(1, len(product.sizes)), list[Bound](), budget.share(0.4)
    affordable = min(2 * budget.work(variables) / (variables * PER_ENTRY_BOUNDED), 1 << 18)
    table = budget.table(max(affordable, 1 << 8, product.table_sizes.mean() if product.logs else 0))
    for order in orders:
        bounds.append(Bound(product, mini_buckets(product.einsum, order, table), maximised))
        if not bounds[-1].loose:
            return bounds[-1:]
        if building.is_spent and (len(bounds) > 1 or budget.is_spent):
            break
    improving = bounds
    for done in range(_PASSES):
        if budget.samples and done > 1 and done * len(product.scopes) * PER_TABLE_BOUNDED > budget.work(variables):
            break
        improving = sorted(improving, key=lambda bound: bound.value)[: None if done < 2 else 3]
        improving = [bound for bound in improving if not budget.is_spent and bound.tighten() > _LEAST_GAIN]
    return bounds


def lower_bound(product: Product, marginals: np.ndarray, scores: np.ndarray) -> float:
    """The weight of some distinct states with these scores; or if it is higher, the mean-field bound."""
    parts = [part / part.sum() for part in np.split(marginals, product.starts[1:])[:-1]]
    mean_field = -sum(part @ np.log(part + (part == 0)) for part in parts)
    for scope, x in zip(product.scopes, product.logs):
        if x.min() == -np.inf:
            mean_field = -np.inf
            break
        for v in reversed(scope):
            x = x @ parts[v]
        mean_field += x
    return float(product.constant + max(mean_field, np.logaddexp.reduce(scores)))
