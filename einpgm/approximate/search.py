"""The best states that can be found: particles from the mini-buckets of a maximum, improved by exact blocks."""

import math
from collections.abc import Iterable
from itertools import count

import numpy as np

from einpgm.approximate import beam, cutsets
from einpgm.approximate.blocks import Block, plain_weights
from einpgm.approximate.bounds import tightened
from einpgm.approximate.budget import PER_TABLE_BUILT, Budget
from einpgm.approximate.estimates import Estimate, exactly, lost
from einpgm.approximate.guide import Guide
from einpgm.approximate.particles import packed, scores
from einpgm.approximate.product import Product
from einpgm.errors import TooLargeError
from einpgm.planning.tree import Einsum

_SHARPNESS = 4, 1, 16, 0.25, 2  # by turns, since the best depends on the scale of the tables
_ROUNDS, _CLIMBERS = 20, 32  # the rounds are for a fixed budget
_MOST_BLOCKS, _BLOCK_TABLE = 8, 1 << 8
_PROVED = 1e-5  # nats below the bound


def estimate(
    product: Product, einsum: Einsum, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator
) -> Estimate:
    """The last stage of the `einsum` is maximised."""
    bounds = tightened(product, orders, budget.share(0.4), einsum.stages[0])
    if (upper := min(bound.value for bound in bounds)) == -math.inf:
        return exactly(upper)
    bounds.sort(key=lambda bound: bound.value)
    climber, variables = _Climber(product, einsum), len(product.sizes)
    work = budget.work(variables) / (2 * _ROUNDS)
    score, best, longest = -math.inf, np.zeros((variables, 0), product.dtype), 0.0
    for turn in range(_ROUNDS) if budget.samples else count():
        if upper - score < _PROVED or (before := budget.left) < longest:
            break
        climber.add_block(budget, rng)
        guide = Guide(bounds[turn % len(bounds)], _SHARPNESS[turn % len(_SHARPNESS)])
        each, most = beam.price(guide)
        width = int(np.clip(work / each, 16, most))
        particles = np.hstack([best, beam.population(guide, width, rng, _CLIMBERS - best.shape[1]).particles])
        if particles.shape[1] and (totals := climber.climb(particles, budget)).max() > score:
            score, best = totals.max(), particles[:, [totals.argmax()]]
        longest = 0 if budget.samples else before - budget.left
    if score == -math.inf:
        return lost("particles", upper)
    found = Estimate("particles", score, lower=score, upper=max(upper, score), codes=product.codes(best))
    if upper - score >= _PROVED:
        found.doubts.append(f"it has not proved these states the best; others could score {upper - score:.3g} more")
    return found


class _Climber:
    """The summed variables are in every block, so a block's total is the exact score of the states that it chooses."""

    def __init__(self, product: Product, einsum: Einsum) -> None:
        self.product, self.einsum, self.weights = product, einsum, plain_weights(product)
        self.blocks, self.freed = list[Block](), np.zeros(len(product.sizes), int)
        self.logs = packed(zip(product.scopes, product.logs))

    def add_block(self, budget: Budget, rng: np.random.Generator) -> None:
        product, maximised = self.product, self.einsum.stages[0]
        is_needed = not self.blocks and len(maximised) < len(product.sizes)
        has_room = len(self.blocks) < _MOST_BLOCKS and 4 * PER_TABLE_BUILT * len(product.scopes) < budget.left
        if not (is_needed or has_room):
            return
        for table in _BLOCK_TABLE, 1 << 14, 1 << 20:
            if cutset := cutsets.drawn(self.einsum, budget.table(table), self.freed, rng, product.stated):
                self.freed[list(cutset.order)] += 1
                targets = sorted(maximised.intersection(cutset.order))
                return self.blocks.append(Block(product, cutset, "map", (_CLIMBERS, 100), self.weights, targets))
        if is_needed:
            raise TooLargeError(
                "Even with the targets fixed, summing out the other variables needs tables of over"
                f" {budget.table(table):,} entries, so no states can be scored. Add targets, or raise max_table."
            )

    def climb(self, particles: np.ndarray, budget: Budget) -> np.ndarray:
        """Until no block improves any particle. Returns their scores."""
        if not self.blocks:
            return self.product.constant + scores(self.logs, particles)[0]
        totals = np.full(particles.shape[1], -math.inf)
        while True:
            before = totals
            for block in self.blocks:
                totals = block.move(particles)
            if budget.is_spent or not (totals > before + 1e-9 + 1e-12 * np.abs(totals).clip(max=1e300)).any():
                return totals
