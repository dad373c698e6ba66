"""Particles that start from flattened tables, and are reweighted, resampled and moved while those cool to their own.

They find their way in frustrated models, where the mini-buckets mislead.
"""

import math
from collections.abc import Callable

import numpy as np

from einpgm.approximate.blocks import weights_of
from einpgm.approximate.budget import Budget
from einpgm.approximate.moves import Moves, scattered, with_entries
from einpgm.approximate.particles import Population, effective, resampled, scores
from einpgm.threads import stop_if_failed

Grow = Callable[[int, np.random.Generator], Population]

_KEPT = 0.9  # the share of the effective particles that one step leaves
_PENALTY = 12.0  # of a zero, beyond the lowest log
_MOST_STEPS = 2000


class Annealer:
    def __init__(self, moves: Moves, power: float = 0, start: Grow | None = None) -> None:
        """`start` draws from the tables raised to `power`.

        Without it the particles start scattered, and a zero is only a penalty until the last step.
        """
        self.moves, self.product, self.start = moves, moves.product, start or self._scattered
        floor = -math.inf if start else -min(self.product.spread, 1e4) - _PENALTY
        self.soft = moves.logs._replace(entries=np.maximum(moves.logs.entries, floor))
        self.soft_sites = np.maximum(moves.site_logs.tables.entries, floor)
        self.powers = [power]  # to which the tables are raised, step by step

    def population(self, count: int, rng: np.random.Generator, budget: Budget | None = None) -> Population:
        """The first, which takes a `budget`, finds the steps. The others follow those, so that they are unbiased."""
        product, moves, powers = self.product, self.moves, self.powers
        log_partition, particles = self.start(count, rng)
        for step in range(_MOST_STEPS + 2 if particles.shape[1] else 0):
            stop_if_failed()
            totals, means = scores(self.soft, particles)
            if is_last := powers[step] == 1:
                logs = scores(moves.logs, particles)[0] - totals
            else:
                if step + 1 == len(powers):
                    is_over = budget is None or budget.is_spent or step == _MOST_STEPS
                    powers.append(1 if is_over else _next_power(powers[step], totals))
                logs = (powers[step + 1] - powers[step]) * totals
            if (top := logs.max()) == -np.inf:
                return Population(top, particles[:, :0])
            weights = np.exp(logs - top)
            log_partition += top + math.log(weights.mean())
            particles = particles.take(resampled(weights, count, rng), 1)
            if is_last:
                break
            power = powers[step + 1]
            if moves.drawing:
                tempered = weights_of(product, power * self.soft.entries, power * means)
                moves.drawing[step % len(moves.drawing)].move(particles, rng, tempered)
            with_entries(moves.site_logs, np.exp(power * self.soft_sites)).run(particles, rng)
        return Population(log_partition, particles)

    def _scattered(self, count: int, rng: np.random.Generator) -> Population:
        product = self.product
        return Population(product.constant + np.log(product.sizes).sum(), scattered(product, count, rng))


def _next_power(power: float, totals: np.ndarray) -> float:
    step, logs = min(1 - power, max(power, 1 / (totals.std() + 1e-9))), totals - totals.max()  # at most it doubles
    while effective(np.exp(step * logs)) < _KEPT * len(logs):
        step *= 0.8
    return 1.0 if step >= 1 - power else power + step
