"""The method "gibbs": chains of blocked Gibbs moves from scattered starts, the first half of each thrown away."""

import math
from collections.abc import Iterable

import numpy as np

from einpgm.approximate.bounds import Bound
from einpgm.approximate.budget import PER_TABLE_BOUNDED, Budget, clock
from einpgm.approximate.estimates import Estimate, Run, exactly, lost, pooled
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves, completed, scattered
from einpgm.approximate.product import Product
from einpgm.approximate.splitting import mini_buckets
from einpgm.threads import cores, in_threads

_CHAINS, _GROUPS = 32, 2  # a group of so many chains runs side by side
_R_HAT = 1.05
_FEWEST_ROUNDS = 20  # in the half of a chain that counts
_TABLE = 1 << 10  # of the guides that find where to start


def estimate(
    product: Product, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator, draws: int = 0
) -> Estimate:
    starts = _starts(product, orders, budget, rng)
    if isinstance(starts, Estimate):
        return starts
    moves = Moves(product)
    moves.add_blocks(budget.share(0.4), rng, starts)
    seeds, groups = rng.spawn(_GROUPS), np.split(starts, _GROUPS, 1)
    found: dict[int, tuple[np.ndarray, int, np.ndarray]] = {}

    def share(k: int, threads: int) -> None:
        for done, g in enumerate(mine := range(k, _GROUPS, threads)):
            part = budget.share(1 / _GROUPS if budget.samples else 0.97 / (len(mine) - done))
            found[g] = _chains(moves, groups[g].copy(), part, seeds[g], -(-draws // _GROUPS))

    in_threads(share, min(cores(), _GROUPS))
    halves, lengths, kept = zip(*(found[g] for g in range(_GROUPS)))
    split = np.concatenate(halves, 1)  # (2, chains, states)
    result = pooled("gibbs", product, [Run(0, mean, min(lengths), starts[:, :0]) for mean in split.mean(0)])
    result.compare(np.concatenate(split), np.full(2 * split.shape[1], 0.5 / split.shape[1]), _R_HAT)
    if min(lengths) < _FEWEST_ROUNDS:
        result.doubts.append(f"its chains are too short to judge, at {2 * min(lengths)} rounds")
    result.log_partition, result.log_error = math.nan, math.inf
    result.codes = completed(product, rng.permutation(np.hstack(kept), axis=1)[:, :draws], rng)
    return result


def _starts(
    product: Product, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator
) -> np.ndarray | Estimate:
    """Half are scattered over all that is possible, and half are near the posterior, so that a trap shows."""
    count = _CHAINS * _GROUPS
    if not product.has_zeros and budget.left < 8 * PER_TABLE_BOUNDED * len(product.scopes):
        return scattered(product, count, rng)
    minis, found = mini_buckets(product.einsum, next(iter(orders)), budget.table(_TABLE)), []
    for power in (1, 0) if product.has_zeros else (1,):
        if (bound := Bound(product.flattened(power), minis)).value == -math.inf:
            return exactly(-math.inf)
        bound.tighten()
        guide = Guide(bound)
        found += [guide.population(256, rng, 1).particles for _ in range(count // 2)]
    starts = np.hstack([*found, scattered(product, 0 if product.has_zeros else count // 2, rng)])
    if starts.shape[1] < count // 2:
        return lost("gibbs")
    return starts.take(rng.permutation(count) % starts.shape[1], 1)


def _chains(
    moves: Moves, particles: np.ndarray, budget: Budget, rng: np.random.Generator, draws: int
) -> tuple[np.ndarray, int, np.ndarray]:
    """Each chain's marginals in the third quarter and in the last; the rounds in those; and some of the particles."""
    if budget.samples:
        rounds = max(1, int(budget.samples / (4 * _CHAINS)))
        moves.marginals(particles, 2 * rounds, rng)
    else:  # the first half shows how many rounds the second has time for
        first, rounds, step = budget.share(0.48), 0, 1
        while not (rounds and first.is_spent):
            start = clock()
            moves.marginals(particles, step, rng, each=True)
            rounds, step = rounds + step, 2 * step if clock() - start < first.seconds / 40 else step
        rounds = max(1, rounds // 2)
    stops = min(rounds, max(8, -(-draws // (2 * _CHAINS))))
    halves, kept = np.zeros((2, _CHAINS, moves.product.model_starts[-1])), []
    for half in halves:
        for stretch in np.array_split(range(rounds), stops):
            half += moves.marginals(particles, len(stretch), rng, each=True).T * len(stretch) / rounds
            kept.append(particles.copy())
            budget.report()
    while len(kept) * _CHAINS < draws:
        moves.marginals(particles, 1, rng)
        kept.append(particles.copy())
    return halves, 2 * rounds, np.hstack(kept)
