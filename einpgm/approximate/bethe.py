"""Belief propagation along mini-buckets, as a guide for particles.

Its messages are often far nearer the truth than a bound's. But they can be too sure, and then hide some of the weight.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from einpgm.approximate.messages import Messages, along_first, less
from einpgm.approximate.product import Product
from einpgm.approximate.splitting import Mini

_PASSES = 3  # more make it surer, and seldom better


class Bethe(Messages):
    def __init__(self, product: Product, minis: Sequence[Mini]) -> None:
        super().__init__(product, minis)
        self.heard: dict[int, np.ndarray] = {}  # by each part of a split bucket, from the others
        self._forward(self.buckets)
        for _ in range(_PASSES):
            self._backward()
            self._forward(self.loose)

    def conditionals(self) -> Iterator[np.ndarray]:
        for r, x in enumerate(super().conditionals()):
            yield x - along_first(self.heard[r], x) if r in self.heard else x

    def _shifts(self, bucket: list[int], beliefs: np.ndarray) -> np.ndarray:
        before = np.array([self.heard.get(r, np.zeros(beliefs.shape[1])) for r in bucket])
        others = less((beliefs - before).sum(0), beliefs - before)
        # Any finite numbers would do, since the particles' weights undo them. These cannot overflow.
        heard = np.maximum(less(others, others.max(1, keepdims=True)), -min(30, 300 / len(bucket)))
        self.heard.update(zip(bucket, heard))
        return np.where(others == -np.inf, others, heard - before)
