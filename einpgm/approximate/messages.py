"""Messages along mini-buckets, in logs. Each is a power sum, (sum f^(1/w))^w, which no engine has."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from einpgm.approximate.product import Product, ascending
from einpgm.approximate.splitting import Mini


class Messages:
    """A subclass sets the weights w, and says how the parts of a split bucket come to agree."""

    def __init__(self, product: Product, minis: Sequence[Mini]) -> None:
        self.product, self.minis = product, minis
        self.buckets = [list(part) for _, part in groupby(range(len(minis)), lambda r: minis[r].scope[0])]
        self.is_loose = [False] * len(minis)  # whether a split, here or below, reaches it
        for bucket in self.buckets:
            for r in bucket:
                self.is_loose[r] = len(bucket) > 1 or any(self.is_loose[child] for child in minis[r].children)
        self.loose = [bucket for bucket in self.buckets if self.is_loose[bucket[0]]]
        self.weights, self.own = np.ones(len(minis)), [self._own(mini) for mini in minis]
        self.tables = list(self.own)  # each with the messages that it takes
        self.messages = list(self.own)
        self.returns: list[np.ndarray | float] = [0.0] * len(minis)  # the messages that come back

    def conditionals(self) -> Iterator[np.ndarray]:
        """Each table less its message. They add up to the log of the product, less `value`."""
        return map(less, self.tables, self.messages)

    def _shifts(self, bucket: list[int], beliefs: np.ndarray) -> np.ndarray:
        """What to add to each part, for each state of their variable, given what each believes of it."""
        raise NotImplementedError

    def _reweigh(self, bucket: list[int], joints: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """Given each part's log probabilities, and those of its variable given the rest."""

    def _own(self, mini: Mini) -> np.ndarray:
        product = self.product
        total = np.zeros([1] * len(mini.scope))
        for i in mini.tables:
            axes, x = ascending([mini.scope.index(v) for v in product.scopes[i]], product.logs[i])
            total = total + x.reshape([product.sizes[v] if k in axes else 1 for k, v in enumerate(mini.scope)])
        return total

    def _shape(self, child: int, parent: int) -> list[int]:
        held = self.minis[child].scope
        return [self.product.sizes[v] if v in held else 1 for v in self.minis[parent].scope]

    def _forward(self, buckets: list[list[int]]) -> None:
        for bucket in buckets:
            for r in bucket:
                self.tables[r] = self.own[r]
                for child in self.minis[r].children:
                    self.tables[r] = self.tables[r] + self.messages[child].reshape(self._shape(child, r))
            if len(bucket) > 1:
                flat = ((self.tables[r] + self.returns[r]).reshape(len(self.tables[r]), -1) for r in bucket)
                beliefs = np.array([_power_sum(x.T, self.weights[r]) for x, r in zip(flat, bucket)])
                for r, shift in zip(bucket, self._shifts(bucket, less(beliefs, beliefs.max(1, keepdims=True)))):
                    shift = along_first(shift, self.own[r])
                    self.own[r], self.tables[r] = self.own[r] + shift, self.tables[r] + shift
            for r in bucket:
                self.messages[r] = _power_sum(self.tables[r], self.weights[r])
        roots = [self.messages[r].item() for r, mini in enumerate(self.minis) if len(mini.scope) == 1]
        self.value = self.product.constant + sum(roots)

    def _backward(self) -> None:
        arriving: dict[int, np.ndarray] = {}  # the log probabilities of each message's states
        for bucket in reversed(self.loose):
            joints = []
            for r in bucket:
                conditional = less(self.tables[r], self.messages[r]) / self.weights[r]
                joints.append((joint := conditional + arriving.get(r, 0.0), conditional))
                for child in filter(self.is_loose.__getitem__, self.minis[r].children):
                    kept = [k for k, size in enumerate(self._shape(child, r)) if size > 1]
                    moved = joint.transpose([k for k in range(joint.ndim) if k not in kept] + kept)
                    arriving[child] = _power_sum(moved.reshape(-1, *self.messages[child].shape), 1.0)
            if len(bucket) > 1:
                self._reweigh(bucket, joints)
                for r in filter(arriving.__contains__, bucket):
                    self.returns[r] = less(self.weights[r] * arriving[r], self.messages[r])


def along_first(vector: np.ndarray, table: np.ndarray) -> np.ndarray:
    return vector.reshape(-1, *[1] * (table.ndim - 1))


def less(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The logs of a quotient, in which zero over zero is zero."""
    return x - np.where(y > -np.inf, y, 0)


def _power_sum(logs: np.ndarray, weight: float) -> np.ndarray:
    """Over the first axis."""
    top = logs.max(0)
    # Where all are -inf, so is `top`. Elsewhere the sum is at least one.
    return top + weight * np.log(np.maximum(np.exp(less(logs, top) / weight).sum(0), 1))
