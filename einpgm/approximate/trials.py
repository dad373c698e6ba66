"""Short trials, which choose among the samplers and check them against one another."""

import math
from collections.abc import Sequence

import numpy as np

from einpgm.approximate import samplers
from einpgm.approximate.bethe import Bethe
from einpgm.approximate.bounds import Bound
from einpgm.approximate.budget import PER_TABLE_BOUNDED, PER_TABLE_BUILT, Budget
from einpgm.approximate.guide import Guide
from einpgm.approximate.moves import Moves
from einpgm.approximate.product import Product
from einpgm.approximate.samplers import STEADY, Sampler

MISSED = "another way of sampling found weight that it missed"
UNSEEN = 0.02  # the share of Z that a second opinion cannot vouch for
_FAR = 6.0  # nats; an unbiased estimate of Z is so much too high less than once in 400 times


def contenders_for(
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
        for done, guide in enumerate([trial.guide for trial in trials if trial.guide and not trial.is_bold], 1):
            trials.append(samplers.merging(guide, moves, budget.share(0.04), rng))
            is_settled = done >= 3 and not doubts_about(_best(trials), trials, upper)
            if is_settled or part.is_spent or _best(trials) is leader:
                break
    contenders = [best := _best(trials)]
    has_time = 8 * PER_TABLE_BUILT * tables < budget.left
    if has_time and best.is_bold:
        contenders.append(_best([trial for trial in trials if not trial.is_bold]))
    elif has_time and (best.error > 2 * STEADY or doubts_about(best, trials, upper)):
        trials.append(annealed := samplers.annealed(bounds[0], budget.share(0.4), rng))
        top = max(best.log_partition, annealed.log_partition)
        contenders = [trial for trial in (best, annealed) if trial.log_partition >= top - _FAR]
    return contenders, [trial for trial in trials if not any(trial is other for other in contenders)]


def doubts_about(sampler: Sampler, trials: Sequence[Sampler], upper: float) -> list[str]:
    """Populations can all follow one guide astray, and then agree. So a guide needs a second opinion."""
    others = [trial for trial in trials if trial is not sampler]

    def margin(other: Sampler) -> float:
        return 4 * math.hypot(other.error, sampler.error) + UNSEEN if other.error < STEADY else _FAR

    def agrees(other: Sampler) -> bool:
        is_independent = other.guide is not sampler.guide and not other.is_bold and other.error < STEADY
        return is_independent and abs(other.log_partition - sampler.log_partition) < margin(other)

    if _is_tight(sampler, upper):
        return []
    if any(other.log_partition > sampler.log_partition + margin(other) for other in others):
        return [MISSED]
    if sampler.is_bold:
        return ["only belief propagation could guide it, and that can hide some of the weight"]
    return [] if sampler.guide is None or any(map(agrees, others)) else ["no second way of sampling bears it out"]


def _best(trials: Sequence[Sampler]) -> Sampler:
    """An estimate of Z that varies much is usually too low, so a good sampler's is both high and steady."""
    return max(trials, key=lambda trial: trial.log_partition - 4 * trial.error)


def _is_tight(sampler: Sampler, upper: float) -> bool:
    """The bound limits every weight. So if it is near, no rare particle can carry much of Z."""
    return upper - sampler.log_partition < _FAR and not sampler.is_bold
