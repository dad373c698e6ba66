"""The ways to grow a population, each with a short trial of how well it estimates ln Z."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from einpgm.approximate import beam
from einpgm.approximate.annealing import Annealer, Grow
from einpgm.approximate.bounds import Bound
from einpgm.approximate.budget import PER_DRAW, Budget, clock
from einpgm.approximate.estimates import log_mean
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves
from einpgm.approximate.particles import Population

ROUNDS = 4  # of moves, at most
STEADY = 0.3  # the standard error of a trial's ln Z, below which that can be believed
_POWERS = 1 / 3, 1 / 9, 1 / 27  # of the tables, from which annealing may start
_MOST_PARTICLES, _MOST_STATES = 1 << 16, 1 << 26  # in one population


class Sampler(NamedTuple):
    grow: Grow
    moves: Moves
    rounds: int  # of moves, for a finished population
    guide: Guide | None  # whose errors it shares with any other sampler that has the same
    draws: float  # of every variable, for each particle of a population
    most: int  # particles in a population
    seconds: float  # for each particle
    logs: list[float]  # its estimates of ln Z so far
    is_bold: bool = False  # whether its guide is no bound, so that a steady trial proves little
    is_merging: bool = False  # then its runs are so alike that all can miss the same small mode

    @property
    def log_partition(self) -> float:
        return log_mean(self.logs)[0]

    @property
    def error(self) -> float:
        return log_mean(self.logs)[1]


def guided(guide: Guide, moves: Moves, budget: Budget, rng: np.random.Generator) -> Sampler:
    """The more particles the trial shows to be worth one, the fewer are finished, and the more those are moved."""

    def grow(count: int, rng: np.random.Generator, thinning: int) -> Population:
        return guide.population(count, rng, -(-count // thinning))

    variables, drawn = len(guide.product.sizes), len(guide.product.sizes) + len(guide.product.barren)
    size = int(np.clip(budget.work(variables) / 8 / (PER_DRAW * (1 + guide.loose)), 64, 8192))
    seconds, logs = _trial(partial(grow, thinning=size), size, 8, budget, rng)
    thinning = int(np.clip(min(log_mean(logs)[1], 1) ** 2 * len(logs) * size / 4, 1, 32))
    rounds = min(thinning, ROUNDS)
    seconds += 2 * PER_DRAW * drawn * rounds / thinning
    return Sampler(
        partial(grow, thinning=thinning), moves, rounds, guide, 1 + rounds / thinning, _most(drawn), seconds, logs
    )


def merging(guide: Guide, moves: Moves, budget: Budget, rng: np.random.Generator) -> Sampler:
    def grow(width: int, rng: np.random.Generator) -> Population:
        return beam.population(guide, width, rng, width)

    variables, (each, most) = len(guide.product.sizes), beam.price(guide)
    seconds, logs = _trial(grow, int(np.clip(budget.work(variables) / 3 / each, 16, min(most, 4096))), 3, budget, rng)
    draws = ROUNDS + each / (PER_DRAW * variables)
    return Sampler(grow, moves, ROUNDS, guide, draws, min(most, _most(variables)), seconds, logs, is_merging=True)


def annealed(bound: Bound, budget: Budget, rng: np.random.Generator) -> Sampler:
    """It starts from the coldest tables at which these mini-buckets make a good guide."""
    product, moves = bound.product, Moves(bound.product)
    moves.add_blocks(budget.share(0.7), rng, None)
    annealer = Annealer(moves)
    for power in _POWERS if product.spread > 1 else ():
        if budget.is_spent:
            break
        flatter = Bound(product.flattened(power), bound.minis)
        for _ in range(3):
            flatter.tighten()
        if guided(guide := Guide(flatter), moves, budget.share(0.05), rng).error < STEADY / 2:
            annealer = Annealer(moves, power, partial(_start, guide))
            break
    size, before = 128, clock()
    logs = [annealer.population(size, rng, budget).log_partition]
    draws, most = len(annealer.powers) + ROUNDS, _most(16 * len(product.sizes))
    return Sampler(annealer.population, moves, ROUNDS, None, draws, most, (clock() - before) / size, logs)


def _start(guide: Guide, count: int, rng: np.random.Generator) -> Population:
    return guide.population(16 * count, rng, count)


def _trial(grow: Grow, size: int, runs: int, budget: Budget, rng: np.random.Generator) -> tuple[float, list[float]]:
    """The seconds for each particle, and the estimates. The quickest run shows the time, since the first loads code."""
    logs, least = list[float](), math.inf
    while len(logs) < runs and (len(logs) < 3 or budget.left > -budget.seconds):
        before = clock()
        logs.append(grow(size, rng).log_partition)
        least = min(least, clock() - before)
    return least / size, logs


def _most(variables: int) -> int:
    return min(_MOST_PARTICLES, 16 + _MOST_STATES // (1 + variables))
