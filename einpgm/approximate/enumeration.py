"""Exact answers with small tables: a row for each joint state of a cutset."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einpgm.approximate import cutsets
from einpgm.approximate.blocks import Block, Kind, plain_weights
from einpgm.approximate.budget import PER_TABLE_BUILT, PER_TERM_ENUMERATED, Budget
from einpgm.approximate.cutsets import Cutset
from einpgm.approximate.estimates import Estimate, exactly
from einpgm.approximate.moves import completed
from einpgm.approximate.product import Product
from einpgm.planning.tree import Einsum
from einpgm.runtime.levels import check_resolved
from einpgm.threads import cores, in_threads

LARGEST_TABLE = 1 << 18  # for larger ones, the exact verbs do better
_MOST_ROWS, _MOST_ENTRIES = 1 << 24, 1 << 24  # the entries are those of one row
_CHUNK = 1 << 21  # entries of the answers that one thread holds


def cheapest(einsum: Einsum, orders: Sequence[Sequence[int]], budget: Budget) -> Cutset | None:
    """None if the budget does not cover it. A fixed budget pays a sample for each row."""
    allowed = budget.work(len(einsum.sizes))
    allowed += PER_TABLE_BUILT * len(einsum.inputs) / 4  # any other method takes as long to start
    table, rows = budget.table(LARGEST_TABLE), min(_MOST_ROWS, budget.samples or math.inf)
    found = [cutset for order in orders if (cutset := cutsets.sliced(einsum, order, table, rows))]

    def seconds(cutset: Cutset) -> float:
        return einsum.size(cutset.fixed) * (cutset.entries + 4 * len(einsum.inputs)) * PER_TERM_ENUMERATED

    best = min((cutset for cutset in found if cutset.entries <= _MOST_ENTRIES), key=seconds, default=None)
    return best if best is not None and seconds(best) <= allowed else None


class Enumeration:
    """Each method gives None if time runs out."""

    def __init__(self, product: Product, cutset: Cutset, budget: Budget) -> None:
        self.product, self.cutset, self.budget = product, cutset, budget
        self.rows = product.einsum.size(cutset.fixed)
        self.weights = plain_weights(product)

    def marginals(self) -> Estimate | None:
        product, block = self.product, self._block("marginals")

        def summary(particles: np.ndarray, totals: np.ndarray, answers: np.ndarray) -> tuple[float, np.ndarray]:
            weights, sums = np.exp(totals - max(totals.max(), -1e308)), np.zeros(product.starts[-1])
            sums[block.is_free] = np.einsum("ij,j->i", answers, weights)
            for v in block.fixed:
                sums[product.starts[v] : product.starts[v + 1]] = np.bincount(particles[v], weights, product.sizes[v])
            return np.logaddexp.reduce(totals), sums / max(weights.sum(), 1)

        if (parts := self._each(block, summary)) is None:
            return None
        totals, each = map(np.array, zip(*parts))
        if (total := np.logaddexp.reduce(totals)) == -np.inf:
            return exactly(total)
        check_resolved(np.array([total - product.constant]), "case")
        shares = np.exp(totals - totals.max())
        return exactly(total, product.in_model(np.minimum(shares @ each / shares.sum(), 1)))

    def log_partition(self) -> Estimate | None:
        totals = self._totals(self._block("joint"))
        return None if totals is None else exactly(np.logaddexp.reduce(totals))

    def best(self, maximised: frozenset[int]) -> Estimate | None:
        block = self._block("map", maximised.difference(self.cutset.fixed))
        if (totals := self._totals(block)) is None:
            return None
        block.move(particles := self._particles(totals.argmax()[None]))
        return exactly(totals.max(), codes=self.product.codes(particles))

    def draws(self, count: int, rng: np.random.Generator) -> Estimate | None:
        if (totals := self._totals(self._block("joint"))) is None:
            return None
        if (total := np.logaddexp.reduce(totals)) == -np.inf:
            return exactly(total)
        weights = np.exp(totals - totals.max())
        particles = self._particles(rng.choice(self.rows, count, p=weights / weights.sum()))
        if count and self.cutset.order:
            Block(self.product, self.cutset, "sample", (count, 1), self.weights).move(particles, rng)
        return exactly(total, codes=completed(self.product, particles, rng))

    def _block(self, kind: Kind, targets: Any = None) -> Block:
        return Block(self.product, self.cutset, kind, (self.rows, 1), self.weights, targets)

    def _totals(self, block: Block) -> np.ndarray | None:
        parts = self._each(block, lambda _, totals, __: totals)
        return None if parts is None else np.concatenate(parts)

    def _particles(self, rows: np.ndarray) -> np.ndarray:
        particles = np.zeros((len(self.product.sizes), len(rows)), self.product.dtype)
        for v in self.cutset.fixed:
            rows, particles[v] = np.divmod(rows, self.product.sizes[v])
        return particles

    def _each[T](self, block: Block, summary: Callable[[np.ndarray, np.ndarray, np.ndarray], T]) -> list[T] | None:
        """A summary of each chunk of rows, in order. It gives up once it is plain that it cannot end in time."""
        size = max(
            1,
            min(
                _CHUNK // (1 + self.product.starts[-1]), max(32, self.rows // 32), int(1e8 / (1 + self.cutset.entries))
            ),
        )
        starts, found, budget = range(0, self.rows, size), dict[int, T](), self.budget

        def share(k: int, threads: int) -> None:
            times = []  # the first chunk may also load the engine, so it shows nothing
            for done, first in enumerate(mine := starts[k::threads]):
                times.append(budget.elapsed)
                needed = (times[-1] - times[1]) / (done - 1) * (len(mine) - done) if done > 2 else 0
                if needed > max(budget.left, 0) + budget.seconds / 3:
                    return
                particles = self._particles(np.arange(first, min(first + size, self.rows)))
                found[first] = summary(particles, *block.run(particles))

        in_threads(share, min(cores(), len(starts)) if self.cutset.entries < 1 << 20 else 1)
        return [found[first] for first in starts] if len(found) == len(starts) else None
