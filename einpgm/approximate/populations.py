"""The method "particles": short trials choose how to grow populations, and many independent ones give the answer."""

import math
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from einpgm.approximate import beam, samplers
from einpgm.approximate.bethe import Bethe
from einpgm.approximate.bounds import Bound, lower_bound, tightened
from einpgm.approximate.budget import PER_TABLE_BOUNDED, PER_TABLE_BUILT, Budget, clock
from einpgm.approximate.estimates import Estimate, Run, drawn_from, exactly, pooled
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves, completed
from einpgm.approximate.particles import scores
from einpgm.approximate.product import Product
from einpgm.approximate.samplers import STEADY, Sampler
from einpgm.threads import cores, in_threads

_RUNS = 24  # that the budget is meant for
_R_HAT = 1.1  # so that a population is worth five draws of any variable
_MISSED = "another way of sampling found weight that it missed"
_UNSEEN = 0.02  # the share of Z that a second opinion cannot vouch for
_FAR = 6.0  # nats; an unbiased estimate of Z is so much too high less than once in 400 times


def estimate(
    product: Product, orders: Iterable[list[int]], budget: Budget, rng: np.random.Generator, kind: str, draws: int
) -> Estimate:
    bounds = sorted(tightened(product, orders, budget.share(0.25)), key=lambda bound: bound.value)
    if (upper := bounds[0].value) == -math.inf:
        return exactly(upper)
    lower = beam.lower_bound(Guide(bounds[0]), budget.share(0.05), rng) if kind == "joint" else -math.inf
    contenders, rivals = _trials(product, bounds, upper, budget, rng)
    finished, runs = list[Sampler](), list[list[Run]]()
    for k, sampler in enumerate(contenders):
        part = budget.share(1 / len(contenders) if budget.samples else 0.97 / (len(contenders) - k))
        runs.append(_runs(sampler, part, rng, max(16, draws // 8), 1 if kind == "joint" else sampler.rounds))
        finished.append(sampler._replace(logs=[run.log_weight for run in runs[-1]]))
    results = [pooled("particles", product, own, _R_HAT) for own in runs]
    for found, sampler in zip(results, finished):
        if found.marginals is not None:
            found.doubts += _doubts(sampler, finished + rivals, upper)
            found.widen(_UNSEEN / 3 * (sampler.is_bold or sampler.is_merging))
    k = min(range(len(results)), key=lambda k: _rank(results[k]))
    found, moves = results[k], finished[k].moves
    found.lower, found.upper = min(lower, upper), upper
    if found.marginals is not None:
        _bound_below(found, moves, np.hstack([run.particles for run in runs[k]]))
        if draws:
            moves.marginals(particles := drawn_from(runs[k], draws, rng), finished[k].rounds, rng)  # parts any copies
            found.codes = completed(product, particles, rng)
    return found


def _trials(
    product: Product, bounds: Sequence[Bound], upper: float, budget: Budget, rng: np.random.Generator
) -> tuple[list[Sampler], list[Sampler]]:
    """The samplers that deserve the budget, and the others. The costlier are tried only while there is doubt."""
    moves, trials, part = Moves(product), list[Sampler](), budget.share(0.12)
    for bound in bounds:
        if len(trials) < 2 or not part.is_spent:
            trials.append(samplers.guided(Guide(bound), moves, budget.share(0.02), rng))
    plain, tables = _best(trials), len(product.scopes)
    if not _is_tight(plain, upper) and plain.error > STEADY / 2 and 4 * PER_TABLE_BOUNDED * tables < budget.left:
        bold = samplers.guided(Guide(Bethe(product, bounds[0].minis)), moves, budget.share(0.02), rng)
        trials += [bold._replace(is_bold=True)] if 3 * bold.error < plain.error else []
    if not _is_tight(plain, upper) and 16 * PER_TABLE_BOUNDED * tables < budget.left:
        leader, part = _best(trials), budget.share(0.3)
        for guide in [trial.guide for trial in trials if trial.guide and not trial.is_bold]:
            trials.append(samplers.merging(guide, moves, budget.share(0.04), rng))
            if part.is_spent or _best(trials) is leader:
                break
    contenders = [best := _best(trials)]
    has_time = 8 * PER_TABLE_BUILT * tables < budget.left
    if has_time and best.is_bold:
        contenders.append(_best([trial for trial in trials if not trial.is_bold]))
    elif has_time and (best.error > 2 * STEADY or _doubts(best, trials, upper)):
        trials.append(annealed := samplers.annealed(bounds[0], budget.share(0.4), rng))
        top = max(best.log_partition, annealed.log_partition)
        contenders = [trial for trial in (best, annealed) if trial.log_partition >= top - _FAR]
    return contenders, [trial for trial in trials if not any(trial is other for other in contenders)]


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
                size = _size(sampler, size * min(seconds_each / seconds, 3)) if number < 3 * threads else size

    in_threads(share, threads)
    usual = np.median([size for size, _ in runs.values()])
    return [run for _, (size, run) in sorted(runs.items()) if 2 * size >= usual]


def _size(sampler: Sampler, wanted: float) -> int:
    return int(np.clip(wanted, 16, sampler.most)) // 16 * 16  # for the tape's lanes


def _best(trials: Sequence[Sampler]) -> Sampler:
    """An estimate of Z that varies much is usually too low, so a good sampler's is both high and steady."""
    return max(trials, key=lambda trial: trial.log_partition - 4 * trial.error)


def _rank(found: Estimate) -> tuple[bool, bool, float]:
    return found.marginals is None or _MISSED in found.doubts, bool(found.doubts), -found.effective_samples


def _is_tight(sampler: Sampler, upper: float) -> bool:
    """The bound limits every weight. So if it is near, no rare particle can carry much of Z."""
    return upper - sampler.log_partition < _FAR and not sampler.is_bold


def _doubts(sampler: Sampler, trials: Sequence[Sampler], upper: float) -> list[str]:
    """Populations can all follow one guide astray, and then agree. So a guide needs a second opinion."""
    others = [trial for trial in trials if trial is not sampler]

    def margin(other: Sampler) -> float:
        return 4 * math.hypot(other.error, sampler.error) + _UNSEEN if other.error < STEADY else _FAR

    def agrees(other: Sampler) -> bool:
        is_independent = other.guide is not sampler.guide and not other.is_bold and other.error < STEADY
        return is_independent and abs(other.log_partition - sampler.log_partition) < margin(other)

    if _is_tight(sampler, upper):
        return []
    if any(other.log_partition > sampler.log_partition + margin(other) for other in others):
        return [_MISSED]
    if sampler.is_bold:
        return ["only belief propagation could guide it, and that can hide some of the weight"]
    return [] if sampler.guide is None or any(map(agrees, others)) else ["no second way of sampling bears it out"]


def _bound_below(found: Estimate, moves: Moves, particles: np.ndarray) -> None:
    assert found.marginals is not None
    product, distinct = moves.product, list({x.tobytes(): k for k, x in enumerate(particles.T[:4096])}.values())
    lower = lower_bound(product, found.marginals[product.possible], scores(moves.logs, particles[:, distinct])[0])
    found.lower = min(max(lower, found.lower), found.upper)
    if found.log_partition + 4 * found.log_error + 1e-6 < found.lower:
        found.doubts.append("its ln Z was below a bound")
    found.log_partition = min(max(found.log_partition, found.lower), found.upper)
