"""What a method finds for one case, and how independent runs give its errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from einpgm.approximate.particles import effective, resampled
from einpgm.approximate.product import Product

_FEWEST_RUNS = 12  # effective ones, for a standard error that can itself be trusted
_FEWEST_SAMPLES = 100


@dataclass
class Estimate:
    method: str
    log_partition: float  # for a "map", the score of the best states that were found
    log_error: float = 0
    lower: float = -math.inf
    upper: float = math.inf
    marginals: np.ndarray | None = None  # of the model's states, side by side
    errors: np.ndarray | None = None
    codes: np.ndarray | None = None  # (the model's variables, draws)
    r_hat: float = 1
    effective_samples: float = math.inf
    doubts: list[str] = field(default_factory=list)  # why it has not converged

    def widen(self, error: float) -> None:
        """For an error that the scatter of the runs cannot show."""
        assert self.errors is not None
        self.log_error, self.errors = (
            math.hypot(self.log_error, error),
            np.hypot(self.errors, error) * (self.errors > 0),
        )

    def compare(self, means: np.ndarray, weights: np.ndarray, most: float) -> None:
        """Gelman and Rubin's R-hat, for the state that runs disagree on most. A run's own variance is p (1 - p)."""
        between, within = weights @ (means - weights @ means) ** 2, weights @ (means * (1 - means))
        self.r_hat = math.sqrt(1 + np.max(between / np.maximum(within, 1e-12), initial=0))
        if self.r_hat > most:
            self.doubts.append(f"its independent runs disagree (R-hat is {self.r_hat:.3g})")


def exactly(log_partition: float, marginals: np.ndarray | None = None, codes: np.ndarray | None = None) -> Estimate:
    return Estimate("exact", log_partition, 0, log_partition, log_partition, marginals, None, codes)


def lost(method: str, upper: float = math.inf) -> Estimate:
    """For a method that found no state with any weight. That does not show that there is none."""
    doubt = "it found no joint state that the evidence allows, so the evidence may be impossible"
    return Estimate(method, math.nan, math.inf, upper=upper, r_hat=math.inf, effective_samples=0, doubts=[doubt])


class Run(NamedTuple):
    """One population, or one chain."""

    log_weight: float
    marginals: np.ndarray
    draws: int  # behind them
    particles: np.ndarray  # a few of them


def log_mean(logs: Sequence[float]) -> tuple[float, float]:
    """The log of the mean of independent estimates, from their logs; and its standard error."""
    if (top := max(logs)) == -math.inf:
        return top, math.inf
    weights = np.exp(np.array(logs) - top)
    error = weights.std(ddof=1) / weights.mean() / math.sqrt(len(logs)) if len(logs) > 1 else math.inf
    return top + math.log(weights.mean()), error


def pooled(method: str, product: Product, runs: Sequence[Run], most_r_hat: float = math.inf) -> Estimate:
    """The weighted mean of independent runs, with errors from their scatter."""
    log_partition, log_error = log_mean([run.log_weight for run in runs])
    if log_partition == -math.inf:
        return lost(method)
    weights = np.exp([run.log_weight - log_partition for run in runs]) / len(runs)
    each, count = np.array([run.marginals for run in runs]), effective(weights)
    mean = weights @ each
    variance = weights**2 @ (each - mean) ** 2 * count / max(count - 1, 1e-9)
    spread = mean * (1 - mean)
    samples = np.min(spread / np.maximum(variance, 1e-300), initial=sum(run.draws for run in runs), where=spread > 0.01)
    # A state that is rarer than one in so many samples may have been missed by every run.
    is_open = ~product.certain & (product.possible | _barren(product))
    # A scatter from few runs is itself uncertain, so take it two of its own standard errors higher.
    caution = 1 + math.sqrt(2 / max(count - 1, 1))
    errors = np.minimum(np.sqrt(caution**2 * variance + 1 / max(samples, 1) ** 2), 0.5) * is_open
    mean = np.where(product.certain, 1, np.minimum(mean, 1))
    estimate = Estimate(
        method, log_partition, caution * log_error, marginals=mean, errors=errors, effective_samples=samples
    )
    estimate.compare(each, weights, most_r_hat)
    if len(runs) < _FEWEST_RUNS:
        estimate.doubts.append(f"it had time for only {len(runs)} independent runs")
    elif count < max(_FEWEST_RUNS, len(runs) / 4):
        estimate.doubts.append(f"only {count:.1f} of its {len(runs)} independent runs carry weight")
    if samples < _FEWEST_SAMPLES:
        estimate.doubts.append(f"it has only {samples:.0f} effective samples")
    return estimate


def drawn_from(runs: Sequence[Run], count: int, rng: np.random.Generator) -> np.ndarray:
    """Particles, in random order, from runs of which some have weight."""
    runs = [run for run in runs if run.particles.shape[1]]
    logs = np.concatenate([np.full(run.particles.shape[1], run.log_weight) for run in runs])
    chosen = rng.permutation(resampled(np.exp(logs - logs.max()), count, rng))
    return np.hstack([run.particles for run in runs]).take(chosen, 1)


def _barren(product: Product) -> np.ndarray:
    owners = [scope[-1] for scope, x in product.barren if x.shape[-1] > 1]
    return np.repeat(np.isin(np.arange(len(product.model_sizes)), owners), product.model_sizes)
