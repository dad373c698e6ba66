"""Gibbs moves, which leave the posterior as it is, and the marginals that they give on the way."""

import numpy as np

from einpgm.approximate import cutsets
from einpgm.approximate.blocks import Block, Weights, weights_of
from einpgm.approximate.budget import PER_TABLE_BUILT, Budget
from einpgm.approximate.particles import Sweep, packed, scores
from einpgm.approximate.product import Product, Table
from einpgm.threads import stop_if_failed

_BLOCK_TABLE = 1 << 7  # larger blocks mix a little better, at a much higher price
_MOST_BLOCKS = 6
_USE = 256, 200.0  # rows of a call, and calls


class Moves:
    """A move draws one block, if there are any, and then each variable given its neighbours."""

    def __init__(self, product: Product) -> None:
        self.product, self.logs = product, packed(zip(product.scopes, product.logs))
        around: list[list[Table]] = [[] for _ in product.sizes]
        for scope, x in zip(product.scopes, product.logs):
            for axis, v in enumerate(scope):
                others = [k for k in range(len(scope)) if k != axis]
                around[v].append((scope[:axis] + scope[axis + 1 :], x.transpose(*others, axis)))
        self.site_logs = Sweep.of([(v, product.starts[v], tables) for v, tables in enumerate(around)])
        self.sites = with_entries(self.site_logs, np.exp(self.site_logs.tables.entries))
        self.barren = barren_sweep(product)
        self.drawing: list[Block] = []
        self.measuring: list[Block] = []

    def add_blocks(self, budget: Budget, rng: np.random.Generator, typical: np.ndarray | None) -> None:
        """As many as the budget affords, until each variable is in one.

        Given some `typical` particles, they have the tables built in. Otherwise they can be tempered.
        """
        product, freed = self.product, np.zeros(len(self.product.sizes), int)
        seconds = PER_TABLE_BUILT * len(product.scopes) * 2
        most = max(k for k in range(_MOST_BLOCKS + 1) if k * seconds <= budget.left or not k)
        weights = None if typical is None else self.weights(typical)
        while len(self.drawing) < most and freed.min(initial=1) == 0 and not budget.is_spent:
            cutset = cutsets.drawn(product.einsum, budget.table(_BLOCK_TABLE), freed, rng, product.stated)
            assert cutset is not None
            freed[list(cutset.order)] += 1
            self.drawing.append(Block(product, cutset, "sample", _USE, weights))
            self.measuring.append(Block(product, cutset, "marginals", _USE, weights))

    def weights(self, particles: np.ndarray) -> Weights:
        return weights_of(self.product, self.logs.entries, scores(self.logs, particles)[1])

    def marginals(self, particles: np.ndarray, rounds: int, rng: np.random.Generator, each: bool = False) -> np.ndarray:
        """Move the particles, and average exact conditional probabilities, which vary far less than states do.

        The result has a row for each of the model's states, and one column, or one for `each` particle.
        """
        product, columns = self.product, particles.shape[1] if each else 1
        by_site, by_block = np.zeros((2, product.starts[-1], columns))
        barren, times = np.zeros((product.model_starts[-1], columns)), np.zeros((product.starts[-1], 1))
        weights = self.weights(particles) if self.drawing and self.drawing[0].weights is None else None
        for _ in range(rounds):
            stop_if_failed()
            for block in self.measuring:
                answers = block.run(particles, None, weights)[1]
                by_block[block.is_free] += answers if each else answers.mean(1, keepdims=True)
                times[block.is_free] += 1
            for block in self.drawing:
                block.move(particles, rng, weights)
            self.sites.run(particles, rng, sums=by_site)
            if product.barren:
                self.barren.run(product.codes(particles), rng, sums=barren)
        draws = rounds * particles.shape[1] // columns
        return product.in_model(np.where(times, by_block / np.maximum(times, 1), by_site / draws)) + barren / draws


def with_entries(sweep: Sweep, entries: np.ndarray) -> Sweep:
    return sweep._replace(tables=sweep.tables._replace(entries=entries))


def barren_sweep(product: Product) -> Sweep:
    """Draws the barren variables of a matrix of the model's codes."""
    return Sweep.of([(scope[-1], product.model_starts[scope[-1]], [(scope[:-1], x)]) for scope, x in product.barren])


def completed(product: Product, particles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The model's codes, with the barren variables drawn."""
    codes = product.codes(particles)
    if product.barren:
        barren_sweep(product).run(codes, rng)
    return codes


def scattered(product: Product, count: int, rng: np.random.Generator) -> np.ndarray:
    """Particles with every joint state equally likely."""
    sizes = np.array(product.sizes, np.int64)[:, None]
    return rng.integers(0, sizes, (len(sizes), count)).astype(product.dtype)
