"""Bounds on ln Z, from above by weighted mini-buckets (Liu and Ihler, 2011).

By Hölder's inequality, a sum of a product is at most the product of the power sums (sum f^(1/w))^w, for weights w that
add up to one. As they shrink to zero, it becomes a bound on the maximum. No engine has power sums, so they are here.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby

import numpy as np

from einpgm.approximate.budget import Budget
from einpgm.approximate.product import Product, ascending
from einpgm.approximate.splitting import Mini, mini_buckets

_OF_A_MAXIMUM = 1e-8  # the weight of a maximised variable; any that is positive gives a bound
_LEAST_SHARE = 0.02  # of a weight, beside the largest in its bucket
_PASSES, _LEAST_GAIN = 8, 0.3  # of tightening; in nats


class Bound:
    """`value` bounds ln Z, with any `maximised` variables maximised instead. Those must be eliminated last."""

    def __init__(self, product: Product, minis: Sequence[Mini], maximised: frozenset[int] = frozenset()) -> None:
        self.product, self.minis, self.maximised = product, minis, maximised
        self.buckets = [list(part) for _, part in groupby(range(len(minis)), lambda r: minis[r].scope[0])]
        self.weights, self.own = np.empty(len(minis)), [self._own(mini) for mini in minis]
        self.is_loose = [False] * len(minis)  # whether a split, here or below, reaches it
        for bucket in self.buckets:
            self.weights[bucket] = (_OF_A_MAXIMUM if minis[bucket[0]].scope[0] in maximised else 1) / len(bucket)
            for r in bucket:
                self.is_loose[r] = len(bucket) > 1 or any(self.is_loose[child] for child in minis[r].children)
        self.tables: list[np.ndarray] = list(self.own)  # each with the messages that it takes
        self.messages: list[np.ndarray] = list(self.own)
        self.returns: list[np.ndarray | float] = [0.0] * len(minis)  # the messages that come back
        self.step = 1.0
        self._forward(self.buckets)

    def tighten(self) -> float:
        """Shift weight between the parts of each bucket, so that they come to agree.

        Returns the gain. A step that overshoots is taken back and gives infinity, since the next will be shorter.
        """
        loose = [bucket for bucket in self.buckets if self.is_loose[bucket[0]]]
        if not loose or self.value == -np.inf:
            return 0.0
        names = "value", "weights", "own", "tables", "messages", "returns"
        before = {name: copy(getattr(self, name)) for name in names}
        self._backward(loose)
        self._forward(loose)
        if self.value <= before["value"]:
            return before["value"] - self.value
        vars(self).update(before, step=self.step / 3)
        return np.inf

    def conditionals(self) -> Iterator[np.ndarray]:
        """Each table less its message. They add up to the log of the product, less the bound."""
        return map(_less, self.tables, self.messages)

    def _own(self, mini: Mini) -> np.ndarray:
        product = self.product
        total = np.zeros([1] * len(mini.scope))
        for i in mini.tables:
            axes, x = ascending([mini.scope.index(v) for v in product.scopes[i]], product.logs[i])
            total = total + x.reshape([product.sizes[v] if k in axes else 1 for k, v in enumerate(mini.scope)])
        return total

    def _shape(self, child: int, mini: Mini) -> list[int]:
        held = self.minis[child].scope
        return [self.product.sizes[v] if v in held else 1 for v in mini.scope]

    def _forward(self, buckets: list[list[int]]) -> None:
        for bucket in buckets:
            for r in bucket:
                self.tables[r] = self.own[r]
                for child in self.minis[r].children:
                    self.tables[r] = self.tables[r] + self.messages[child].reshape(self._shape(child, self.minis[r]))
            if len(bucket) > 1:
                self._match(bucket)
            for r in bucket:
                self.messages[r] = _power_sum(self.tables[r], self.weights[r])
        roots = [self.messages[r].item() for r, mini in enumerate(self.minis) if len(mini.scope) == 1]
        self.value = self.product.constant + sum(roots)

    def _match(self, bucket: list[int]) -> None:
        """The shifts add up to zero, except at a state that one part has proved impossible."""
        weights = self.weights[bucket]
        beliefs = [(self.tables[r] + self.returns[r]).reshape(len(self.tables[r]), -1) for r in bucket]
        each = np.array([_power_sum(x.T, weight) for x, weight in zip(beliefs, weights)])
        each = _less(each, each.max(1, keepdims=True))
        for r, shift in zip(bucket, _less(np.outer(weights / weights.sum(), each.sum(0)), each)):
            shift = self.step * shift.reshape(-1, *[1] * (self.own[r].ndim - 1))
            self.own[r], self.tables[r] = self.own[r] + shift, self.tables[r] + shift

    def _backward(self, buckets: list[list[int]]) -> None:
        arriving: dict[int, np.ndarray] = {}  # the log probabilities of each message's states
        for bucket in reversed(buckets):
            entropies = []
            for r in bucket:
                conditional = _less(self.tables[r], self.messages[r]) / self.weights[r]
                belief = conditional + arriving.get(r, 0.0)
                for child in filter(self.is_loose.__getitem__, self.minis[r].children):
                    kept = [k for k, size in enumerate(self._shape(child, self.minis[r])) if size > 1]
                    moved = belief.transpose([k for k in range(belief.ndim) if k not in kept] + kept)
                    arriving[child] = _power_sum(moved.reshape(-1, *self.messages[child].shape), 1.0)
                if len(bucket) > 1:
                    entropies.append(-np.vdot(np.exp(np.minimum(belief, 0)), np.maximum(conditional, -1e3)))
            if len(bucket) > 1:
                self._reweigh(bucket, np.array(entropies))
                for r in filter(arriving.__contains__, bucket):
                    self.returns[r] = _less(self.weights[r] * arriving[r], self.messages[r])

    def _reweigh(self, bucket: list[int], entropies: np.ndarray) -> None:
        """The bound's derivative with respect to a weight is its part's conditional entropy."""
        if self.minis[bucket[0]].scope[0] not in self.maximised:
            weights = self.weights[bucket]
            weights = weights * np.exp(self.step * np.clip(weights @ entropies - entropies, -1, 1))
            weights = np.maximum(weights, _LEAST_SHARE * weights.max())
            self.weights[bucket] = weights / weights.sum()


def tightened(
    product: Product, orders: Iterable[Sequence[int]], budget: Budget, maximised: frozenset[int] = frozenset()
) -> list[Bound]:
    """A bound for each order, or for two if time is short, with tables as large and as tight as the budget allows."""
    table, bounds = budget.table(np.clip(budget.draws(len(product.sizes)) / 20, 1 << 6, 1 << 18)), list[Bound]()
    building = budget.share(0.4)
    for order in orders:
        bounds.append(Bound(product, mini_buckets(product.einsum, order, table), maximised))
        if not any(bounds[-1].is_loose):
            return bounds[-1:]
        if building.is_spent and (len(bounds) > 1 or budget.is_spent):
            break
    improving = bounds
    for _ in range(_PASSES):
        improving = [bound for bound in improving if not budget.is_spent and bound.tighten() > _LEAST_GAIN]
    return bounds


def lower_bound(product: Product, marginals: np.ndarray, scores: np.ndarray) -> float:
    """The better of two: the weight of some distinct states with these scores, and Gibbs' inequality for independence."""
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


def _power_sum(logs: np.ndarray, weight: float) -> np.ndarray:
    """Over the first axis."""
    top = logs.max(0)
    # Where all are -inf, so is `top`. Elsewhere the sum is at least one.
    return top + weight * np.log(np.maximum(np.exp(_less(logs, top) / weight).sum(0), 1))


def _less(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The logs of a quotient, in which zero over zero is zero."""
    return x - np.where(y > -np.inf, y, 0)
