"""The method "particles": short trials choose how to grow populations, and many independent ones give the answer."""

import math
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from einpgm.approximate.annealing import Annealer
from einpgm.approximate.bounds import Bound, lower_bound, tightened
from einpgm.approximate.budget import Budget, clock
from einpgm.approximate.estimates import Estimate, Run, drawn_from, exactly, log_mean, pooled
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves, completed
from einpgm.approximate.particles import Population, scores
from einpgm.approximate.product import Product
from einpgm.threads import cores, in_threads

_RUNS = 24  # that the budget is meant for
_TRIAL_RUNS = 8
_MOST_PARTICLES, _MOST_STATES = 1 << 16, 1 << 26  # in one population
_THINNING = 4  # a guide finishes one in so many of its particles, and moves those so many times
_POWERS = 1 / 3, 1 / 9, 1 / 27  # of the tables, from which annealing may start
_STEADY = 0.2  # the standard error of a trial's ln Z
_R_HAT = 1.1  # so that a population is worth five draws of any variable
_AGREEMENT = 1.0  # nats between two estimates of ln Z that bear each other out
_FAR = 6.0  # an unbiased estimate of Z is so many nats too high less than once in 400 times


class Sampler(NamedTuple):
    """A way to grow populations, and how it did in a trial."""

    grow: Callable[[int, np.random.Generator], Population]
    moves: Moves
    draws: float  # of every variable, for each particle
    seconds: float  # for each particle
    logs: list[float]  # the trial's estimates of ln Z
    is_annealed: bool = False

    @property
    def log_partition(self) -> float:
        return log_mean(self.logs)[0]


def estimate(
    product: Product, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator, draws: int = 0
) -> Estimate:
    bounds = tightened(product, orders, budget.share(0.35))
    if (upper := min(bound.value for bound in bounds)) == -math.inf:
        return exactly(upper)
    moves = Moves(product)
    trials = [_guided(bound, moves, budget.share(0.03), rng) for bound in bounds]
    top = max(max(trial.logs) for trial in trials)
    contenders = [best := max(trials, key=lambda trial: _merit(trial.logs, top))]
    # Particles can all follow one guide astray, and then agree. So a guide needs a tight bound, or a second opinion.
    if log_mean(best.logs)[1] > 0.5 or not _is_borne_out(best.log_partition, best, trials, upper):
        trials.append(annealed := _annealed(bounds[trials.index(best)], budget.share(0.5), rng))
        top = max(best.log_partition, annealed.log_partition)
        contenders = [trial for trial in (annealed, best) if trial.log_partition >= top - _FAR]
    results = []
    for k, sampler in enumerate(contenders):
        part = budget.share(0.97 / (len(contenders) - k) if budget.samples is None else 1 / len(contenders))
        runs, moved = _runs(sampler, part, rng, kept=max(16, draws // 8))
        trials[trials.index(sampler)] = sampler = sampler._replace(logs=[run.log_weight for run in runs])
        results.append((pooled("particles", product, runs, moved, _R_HAT), sampler, runs))
    for found, sampler, _ in results:
        if not (sampler.is_annealed or _is_borne_out(found.log_partition, sampler, trials, upper)):
            found.doubts.append("no second way of sampling bears out its ln Z")
        elif any(_exceeds(trial.logs, found) for trial in trials if trial is not sampler):
            found.doubts.append("another way of sampling found weight that it missed")
    found, sampler, runs = min(results, key=lambda result: _rank(result[0], top))
    found.upper = upper
    if found.marginals is not None:
        _bound_below(found, product, moves, np.hstack([run.particles for run in runs]))
        sampler.moves.marginals(particles := drawn_from(runs, max(draws, 1), rng), 2, rng)  # parts any copies
        found.codes = completed(product, particles[:, :draws], rng)
    return found


def _guided(bound: Bound, moves: Moves, budget: Budget, rng: np.random.Generator) -> Sampler:
    guide, variables = Guide(bound), len(moves.product.sizes)

    def grow(particles: int, rng: np.random.Generator) -> Population:
        return guide.population(particles, rng, -(-particles // _THINNING))

    size = int(np.clip(budget.draws(variables) / _TRIAL_RUNS, 32, 4096))
    grow(1, rng)  # loads the kernel, whose time would count
    start = clock()
    logs = [grow(size, rng).log_partition for _ in range(_TRIAL_RUNS)]
    return Sampler(grow, moves, 2, (clock() - start) / (size * _TRIAL_RUNS), logs)


def _annealed(bound: Bound, budget: Budget, rng: np.random.Generator) -> Sampler:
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
        trial = _guided(flatter, moves, budget.share(0.05), rng)
        if log_mean(trial.logs)[1] < _STEADY:
            annealer = Annealer(moves, power, lambda kept, rng, grow=trial.grow: grow(_THINNING * kept, rng))
            break
    size, start = 128, clock()
    logs = [annealer.population(size, rng, budget).log_partition]
    return Sampler(annealer.population, moves, len(annealer.powers), (clock() - start) / size, logs, True)


def _runs(sampler: Sampler, budget: Budget, rng: np.random.Generator, kept: int) -> tuple[list[Run], int]:
    """Independent populations of one size, with `kept` particles of each; and the draws behind their marginals."""
    product, threads = sampler.moves.product, min(cores(), _RUNS)
    affordable = budget.samples / sampler.draws if budget.samples else budget.left * threads / sampler.seconds / 2
    size = int(np.clip(affordable / _RUNS, 8, min(_MOST_PARTICLES, 8 + _MOST_STATES // max(1, len(product.sizes)))))
    size -= size % 16 if size > 16 else 0  # the tape's lanes
    most = max(_RUNS, int(affordable / size)) if budget.samples else math.inf
    seed, runs, moved = rng.integers(2**63), dict[int, Run](), [0] * threads

    def share(k: int, threads: int) -> None:
        longest = 0.0
        for number in count(k, threads):
            if number >= most or (number >= 2 and budget.left < longest):
                return
            start, own = clock(), np.random.default_rng([seed, number])
            log_partition, particles = sampler.grow(size, own)
            marginals = np.zeros(product.model_starts[-1])
            if particles.shape[1]:
                marginals = sampler.moves.marginals(particles, _THINNING, own)[:, 0]
                moved[k] += particles.shape[1] * _THINNING
            runs[number] = Run(log_partition, marginals, particles[:, own.permutation(particles.shape[1])[:kept]])
            longest = clock() - start

    in_threads(share, threads)
    return [runs[number] for number in sorted(runs)], sum(moved)


def _merit(logs: list[float], top: float) -> float:
    """An estimate of Z that varies much is usually too low, so a good sampler's logs are both high and steady."""
    bounded = np.maximum(logs, max(top, -1e300) - 30)
    return float(bounded.mean() - bounded.std())


def _rank(found: Estimate, top: float) -> tuple[bool, bool, float]:
    return not found.log_partition > top - _FAR, bool(found.doubts), -found.effective_samples


def _is_borne_out(log_partition: float, sampler: Sampler, trials: list[Sampler], upper: float) -> bool:
    others = [trial for trial in trials if trial is not sampler]
    agreeing = [trial for trial in others if abs(trial.log_partition - log_partition) < _AGREEMENT]
    is_tight = upper - log_partition < _FAR
    return is_tight or len(agreeing) >= max(1, len(others) / 2) or any(trial.is_annealed for trial in agreeing)


def _exceeds(logs: list[float], found: Estimate) -> bool:
    """Whether these estimates of ln Z are higher than chance explains."""
    other, error = log_mean(logs)
    margin = 5 * math.hypot(error, found.log_error) + 0.05 if error < 0.5 else _FAR
    return other > found.log_partition + margin


def _bound_below(found: Estimate, product: Product, moves: Moves, particles: np.ndarray) -> None:
    assert found.marginals is not None
    distinct = np.unique(particles[:, :4096], axis=1) if len(particles) else particles[:, :1]
    found.lower = lower_bound(product, found.marginals[product.possible], scores(moves.logs, distinct)[0])
    if found.log_partition + 4 * found.log_error + 1e-6 < found.lower:
        found.doubts.append("its ln Z is below a bound")
    found.log_partition = min(max(found.log_partition, found.lower), found.upper)
