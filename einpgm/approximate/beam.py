"""Particles without copies (Fearnhead and Clifford, 2003), for tables so sharp that copies crowd out the rest.

Every particle takes every state. Those that agree on all that is still to be read become one, and the lightest are
thinned at random. So a path can survive that the guide thinks a million times too light.
"""

import math
from typing import NamedTuple

import numpy as np

from einpgm.approximate.budget import PER_CHILD, Budget
from einpgm.approximate.guide import Guide
from einpgm.approximate.particles import Population
from einpgm.threads import stop_if_failed

_MOST_CHILDREN = 1 << 24
_TINY = 1e-300  # of the beam's weight


class _Step(NamedTuple):
    """Particle k was merged from the children whose running shares lie between k and k + 1."""

    shares: np.ndarray
    children: np.ndarray  # each is a state times `parents`, plus a parent
    parents: int


def price(guide: Guide) -> tuple[float, int]:
    """The rough seconds for each unit of width, and the most width whose history is not too large."""
    children = 1 + int(guide.sweep.steps[: guide.loose, 1].sum())
    return PER_CHILD * children, int(np.clip(_MOST_CHILDREN / children, 16, 1 << 16))


def population(guide: Guide, width: int, rng: np.random.Generator, kept: int, is_fair: bool = True) -> Population:
    """Carry at most `width` particles through the loose steps, then trace `kept` paths back through them."""
    variables = guide.sweep.steps[: guide.loose, 0]
    particles = np.zeros((len(guide.product.sizes), width + 1), guide.product.dtype)
    salts = rng.integers(2**64, size=len(particles), dtype=np.uint64)  # a key is a hash of the states still to be read
    weights, keys, log_partition = np.ones(1), np.zeros(1, np.uint64), guide.level
    live, history = variables[:0], list[_Step]()
    for s, v in enumerate(variables):
        stop_if_failed()
        count, is_needed = len(weights), guide.last_read[live] > s
        for u in live[~is_needed]:
            keys -= salts[u] * particles[u, :count]
        chances = guide.sweep.weigh(s, particles, count) * weights
        marks = np.arange(len(chances), dtype=np.uint64) * salts[v] * (guide.last_read[v] > s)
        keys, chances = (marks[:, None] + keys).ravel(), chances.ravel()
        if not len(children := np.flatnonzero(chances > _TINY)):
            return Population(-math.inf, particles[:, :0])
        children = children[keys[children].argsort()]
        keys, chances = keys[children], chances[children]
        is_first = np.append(True, keys[1:] != keys[:-1])
        groups = np.cumsum(is_first) - 1
        totals = np.bincount(groups, chances)
        weights = _thinned(totals, width, rng) if is_fair else _heaviest(totals, width)
        stays = np.flatnonzero((weights > 0)[groups])
        history.append(
            _Step(np.cumsum(chances[stays] / totals[groups[stays]]), children[stays].astype(np.int32), count)
        )
        firsts, weights = stays[is_first[stays]], weights[weights > 0]
        log_partition += math.log(total := weights.sum())
        weights, keys, live = weights / total, keys[firsts], live[is_needed]
        states, parents = np.divmod(children[firsts], count)
        particles[live, : len(firsts)] = particles[live].take(parents, 1)
        particles[v, : len(firsts)] = states
        live = np.append(live, v) if guide.last_read[v] > s else live
    finished, line = np.zeros((len(particles), kept), particles.dtype), np.zeros(kept, int)
    for v, step in zip(reversed(variables), reversed(history)):
        places = step.shares[:-1].searchsorted(line + rng.uniform(1e-9, 1 - 1e-9, kept))  # clear of rounding
        finished[v], line = np.divmod(step.children[places], step.parents)
    guide.sweep.part(guide.loose).run(finished, rng)
    return Population(log_partition, finished)


def lower_bound(guide: Guide, budget: Budget, rng: np.random.Generator) -> float:
    """The log of the weight of all the paths through a beam that simply drops its lightest particles."""
    each, most = price(guide)
    width = int(np.clip(budget.work(len(guide.product.sizes)) / each, 16, most))
    return population(guide, width, rng, 1, is_fair=False).log_partition


def _heaviest(weights: np.ndarray, count: int) -> np.ndarray:
    kept = weights.copy()
    kept[weights.argsort()[:-count]] = 0
    return kept


def _thinned(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Weights with the same expectations, of which `count` are not zero: those below a level become it, or zero."""
    if len(weights) <= count:
        return weights
    rising = np.sort(weights)
    levels = np.cumsum(rising)[-count:] / np.arange(1, count + 1)  # if the light ones end at each of the heaviest
    level = levels[np.flatnonzero(rising[-count:] <= levels)[-1]]
    reached = (np.cumsum(np.minimum(weights, level) / level) + rng.random()).astype(np.intp)
    return np.maximum(weights, level) * (np.diff(reached, prepend=0) > 0)
