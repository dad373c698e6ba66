"""The method "particles": many independent populations, grown as the trials advise."""

import math
from collections.abc import Iterable
from itertools import count

import numpy as np

from einpgm.approximate import beam
from einpgm.approximate.bounds import lower_bound, tightened
from einpgm.approximate.budget import Budget, clock
from einpgm.approximate.estimates import Estimate, Run, drawn_from, exactly, pooled
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves, completed
from einpgm.approximate.particles import scores
from einpgm.approximate.product import Product
from einpgm.approximate.samplers import Sampler
from einpgm.approximate.trials import MISSED, UNSEEN, contenders_for, doubts_about
from einpgm.threads import cores, in_threads

_RUNS = 24  # that the budget is meant for
_R_HAT = 1.1  # so that a population is worth five draws of any variable


def estimate(
    product: Product, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator, kind: str, draws: int
) -> Estimate:
    bounds = sorted(tightened(product, orders, budget.share(0.25)), key=lambda bound: bound.value)
    if (upper := bounds[0].value) == -math.inf:
        return exactly(upper)
    lower = beam.lower_bound(Guide(bounds[0]), budget.share(0.05), rng) if kind == "joint" else -math.inf
    contenders, rivals = contenders_for(product, bounds, upper, budget, rng)
    finished, runs = list[Sampler](), list[list[Run]]()
    for k, sampler in enumerate(contenders):
        part = budget.share(1 / len(contenders) if budget.samples else 0.97 / (len(contenders) - k))
        runs.append(_runs(sampler, part, rng, max(16, draws // 8), 1 if kind == "joint" else sampler.rounds))
        finished.append(sampler._replace(logs=[run.log_weight for run in runs[-1]]))
    results = [pooled("particles", product, own, _R_HAT) for own in runs]
    for found, sampler in zip(results, finished):
        if found.marginals is not None:
            found.doubts += doubts_about(sampler, finished + rivals, upper)
            found.widen(UNSEEN / 3 * (sampler.is_bold or sampler.is_merging))
    k = min(range(len(results)), key=lambda k: _rank(results[k]))
    found, moves = results[k], finished[k].moves
    found.lower, found.upper = min(lower, upper), upper
    if found.marginals is not None:
        _bound_below(found, moves, np.hstack([run.particles for run in runs[k]]))
        if draws:
            moves.marginals(particles := drawn_from(runs[k], draws, rng), finished[k].rounds, rng)  # parts any copies
            found.codes = completed(product, particles, rng)
    return found


def _runs(sampler: Sampler, budget: Budget, rng: np.random.Generator, kept: int, rounds: int) -> list[Run]:
    """Independent populations, with `kept` particles of each. By the clock, each is sized by the time of the last."""
    product, threads = sampler.moves.product, min(cores(), _RUNS)
    seconds_each = budget.left * threads / _RUNS
    first = _size(
        sampler, budget.samples / sampler.draws / _RUNS if budget.samples else seconds_each / sampler.seconds / 4
    )
    most = max(_RUNS, int(budget.samples / sampler.draws / first)) if budget.samples else math.inf
    seed, runs = int(rng.integers(2**63)), dict[int, tuple[int, Run]]()

    def share(k: int, threads: int) -> None:
        size, seconds = first, 0.0
        for number in count(k, threads):
            if number >= most or (number >= 2 and budget.left < seconds):
                return
            before, own = clock(), np.random.default_rng([seed, number])
            log_partition, grown = sampler.grow(size, own)
            alive, marginals = grown.shape[1], np.zeros(product.model_starts[-1])
            if alive:
                marginals = sampler.moves.marginals(grown, rounds, own)[:, 0]
            runs[number] = size, Run(log_partition, marginals, alive * rounds, grown[:, own.permutation(alive)[:kept]])
            if not budget.samples:
                seconds = clock() - before
                size = _size(sampler, size * min(seconds_each / seconds, 3)) if number < 5 * threads else size

    in_threads(share, threads)
    usual = np.median([size for size, _ in runs.values()])
    return [run for _, (size, run) in sorted(runs.items()) if 2 * size >= usual]


def _size(sampler: Sampler, wanted: float) -> int:
    return int(np.clip(wanted, 16, sampler.most)) // 16 * 16  # for the tape's lanes


def _rank(found: Estimate) -> tuple[bool, bool, float]:
    return found.marginals is None or MISSED in found.doubts, bool(found.doubts), -found.effective_samples


def _bound_below(found: Estimate, moves: Moves, particles: np.ndarray) -> None:
    assert found.marginals is not None
    product, distinct = moves.product, list({x.tobytes(): k for k, x in enumerate(particles.T[:4096])}.values())
    lower = lower_bound(product, found.marginals[product.possible], scores(moves.logs, particles[:, distinct])[0])
    found.lower = min(max(lower, found.lower), found.upper)
    if found.log_partition + 4 * found.log_error + 1e-6 < found.lower:
        found.doubts.append("its ln Z was below a bound")
    found.log_partition = min(max(found.log_partition, found.lower), found.upper)
