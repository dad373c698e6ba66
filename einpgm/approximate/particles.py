"""Matrices of particles: their entries in tables, sweeps that draw their variables in turn, and resampling."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from einpgm import loading
from einpgm.approximate.product import Table
from einpgm.errors import QueryError

_NO_WEIGHTS, _NO_SUMS = np.empty(0), np.empty((0, 0))


class Population(NamedTuple):
    log_partition: float  # the log of an unbiased estimate of Z; -inf if every particle died
    particles: np.ndarray  # of equal weight


class Tables(NamedTuple):
    """Packed for the kernel. Table t has the variables and strides from legs[t] up to legs[t + 1]."""

    entries: np.ndarray
    starts: np.ndarray
    legs: np.ndarray
    variables: np.ndarray
    strides: np.ndarray


def packed(tables: Iterable[Table]) -> Tables:
    """A table may have one last axis that is not in its scope."""
    scopes, arrays = list(zip(*tables)) or ((), ())
    return Tables(
        np.concatenate([np.empty(0), *(x.ravel() for x in arrays)]),
        np.cumsum([0, *(x.size for x in arrays)]),
        np.cumsum([0, *map(len, scopes)]),
        np.array([v for scope in scopes for v in scope], np.int64),
        np.array(
            [math.prod(x.shape[k + 1 :]) for scope, x in zip(scopes, arrays) for k in range(len(scope))], np.uint32
        ),
    )


class Sweep(NamedTuple):
    """Draws variables one at a time, each in proportion to the product of some tables whose last axis it is."""

    tables: Tables
    steps: np.ndarray  # see `kernel.sweep`

    @classmethod
    def of(cls, draws: Sequence[tuple[int, int, Sequence[Table]]]) -> Sweep:
        """From each variable, where its states start in the sums, and its tables."""
        ends = np.cumsum([0, *(len(tables) for *_, tables in draws)]).tolist()
        steps = [(v, tables[0][1].shape[-1], *ends[s : s + 2], place) for s, (v, place, tables) in enumerate(draws)]
        return cls(packed(table for *_, tables in draws for table in tables), np.array(steps, np.int64).reshape(-1, 5))

    def part(self, start: int, stop: int | None = None) -> Sweep:
        return Sweep(self.tables, self.steps[start:stop])

    def weigh(self, step: int, particles: np.ndarray, count: int) -> np.ndarray:
        """For each state of one step's variable, its tables' product at each of the first `count` particles."""
        chances = np.empty((self.steps[step, 1], count))
        kernel().weigh(self.tables, self.steps[step], particles, count, (np.empty(count, np.uint32), chances))
        return chances

    def run(
        self,
        particles: np.ndarray,
        rng: np.random.Generator,
        weights: np.ndarray = _NO_WEIGHTS,
        sums: np.ndarray = _NO_SUMS,
    ) -> int:
        stride, seed = kernel().STRIDE, rng.integers(2**64, dtype=np.uint64)
        scratch = np.empty(stride, np.uint32), np.empty((self.steps[:, 1].max(initial=0) + 1, stride))
        return kernel().sweep(self.tables, self.steps, particles, weights, sums, seed, scratch)


def kernel() -> Any:
    if not loading.numba_works():
        raise QueryError("Sampling needs Numba, which cannot run in this process. Use method='bp'.")
    return loading.load("einpgm.approximate.kernel")


def load(dtype: np.dtype) -> None:
    """Every kernel at once, so that the time which is left can be shared out without pauses in it."""
    tables, particles = [((), np.ones(1))], np.zeros((1, 1), dtype)
    Sweep.of([(0, 0, tables)]).run(particles, np.random.default_rng(0))
    Sweep.of([(0, 0, tables)]).weigh(0, particles, 1)
    scores(packed(tables), particles)


def scores(logs: Tables, particles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's sum over the tables, and each table's mean over the particles."""
    totals, sums = np.zeros(particles.shape[1]), np.zeros(len(logs.starts) - 1)
    kernel().add_up(logs, np.ascontiguousarray(particles), np.empty(kernel().STRIDE, np.uint32), totals, sums)
    return totals, sums / len(totals)


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """So many positions, in proportion to the weights, by systematic resampling."""
    ends = np.cumsum(weights)
    copies = np.diff(np.minimum((ends / ends[-1] * count + rng.random()).astype(np.intp), count), prepend=0)
    return np.repeat(np.arange(len(weights)), copies)


def effective(weights: np.ndarray) -> float:
    """How many equal weights these are worth."""
    return float(weights.sum() ** 2 / (weights @ weights))
