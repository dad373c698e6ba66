"""Expectation-maximisation. Counting is the case in which one step is exact."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from einpgm.learning import starts
from einpgm.learning.counting import log_product, normalised
from einpgm.learning.sources import Source
from einpgm.model import Model

Expected = tuple[float, list[Any]]


class Iteration(NamedTuple):
    """One line of a fit's history."""

    restart: int  # 0 for the given tables
    number: int  # of updates so far
    objective: float  # the log likelihood plus the sum of pseudo-count * ln(entry)
    log_likelihood: float
    converged: bool


class Problem[M: Model]:
    """A model's tables, their priors and the rows."""

    has_new_prior = False  # whether the last update changed the objective itself

    def __init__(self, model: M, chunks: Source, priors: Sequence[np.ndarray], fixed: Collection[str] = ()) -> None:
        self.model, self.chunks = model._replaced(model._concrete_tables()), chunks
        summaries = list(chunks.each(lambda chunk: (chunk.observed, len(chunk))))
        self.observed = set().union(*(observed for observed, _ in summaries))
        self.exact = not any(rows for _, rows in summaries)
        learnable = set(model.variables) if self.exact else starts.informed(model, self.observed)
        # For each table to learn, the distribution over the cells that may be positive.
        self.even = {
            i: normalised(np.where(i not in model._noisy or table > 0, np.ones(table.shape), 0), 0)
            for i, (owner, table) in enumerate(zip(model._owners, self.model._tables))
            if owner in learnable and owner not in fixed and table.size  # a gate has no numbers
        }
        self.priors = {i: priors[i] * (even > 0) for i, even in self.even.items()}
        # A table that learns nothing is worth only its prior, unless it is fixed.
        self.idle_counts: list[Any] = [
            kept if owner in fixed or not table.size else table * prior.sum(-1, keepdims=True)
            for owner, table, prior, kept in zip(model._owners, self.model._tables, priors, model._counts)
        ]

    def starts(self, restarts: int, rng: np.random.Generator) -> Iterator[M]:
        """The given tables, with any symmetry broken; then random ones."""
        if self.exact:
            yield self.model
            return
        stuck = starts.symmetric(self.model, self.observed)
        yield self._changed(self.model, lambda i, table: starts.at_random(table, rng) if i in stuck else table)
        for _ in range(restarts):
            yield self._changed(self.model, lambda i, table: starts.at_random(table, rng))

    def softened(self, model: M) -> M:
        """With no zero that learning could remove."""
        return self._changed(model, lambda i, table: 0.99 * table + 0.01 * self.even[i])

    def expected(self, model: M) -> Expected:
        empty = 0.0, [np.zeros(table.shape) for table in model._tables]
        return functools.reduce(_added, self.chunks.each(lambda chunk: chunk.expected(model)), empty)

    def iterate(self, model: M, tolerance: float, restart: int = 0) -> Iterator[tuple[Iteration, M]]:
        """The start, then each update until they converge. Nothing, if some row is impossible whatever is learned."""
        likelihood, counts = self.expected(model)
        if likelihood == -np.inf:  # such a row would add no counts, and so might stay impossible
            model = self.softened(model)
            likelihood, counts = self.expected(model)
        number, before = 0, -np.inf
        while likelihood > -np.inf:
            objective = likelihood + self._log_prior(model)
            converged = number > 0 and (self.exact or objective - before <= tolerance * abs(objective))
            yield Iteration(restart, number, objective, likelihood, converged), model
            if converged:
                return
            self.has_new_prior = False
            model, number = self._maximised(model, counts), number + 1
            before = -np.inf if self.has_new_prior else objective
            likelihood, counts = self.expected(model)

    def _log_prior(self, model: M) -> float:
        return log_product(map(model._tables.__getitem__, self.priors), self.priors.values())

    def _maximised(self, model: M, counts: Sequence[np.ndarray]) -> M:
        totals = {i: counts[i] + prior for i, prior in self.priors.items()}

        def estimate(i: int, table: np.ndarray) -> np.ndarray:
            unseen = table if i in model._noisy else normalised(self.model._tables[i] > 0, 0)
            return normalised(totals[i], unseen)

        return self._changed(model, estimate)._with_counts(totals.get(*idle) for idle in enumerate(self.idle_counts))

    def _changed(self, model: M, change: Callable[[int, np.ndarray], np.ndarray]) -> M:
        return model._replaced(change(i, table) if i in self.even else table for i, table in enumerate(model._tables))


def _added(a: Expected, b: Expected) -> Expected:
    return a[0] + b[0], list(map(np.add, a[1], b[1]))
