"""The results of the exact verbs, with how far each may be from the truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from einpgm import queries
from einpgm.arrays import Array, concrete, is_traced
from einpgm.queries.answer import Answer
from einpgm.queries.results import Posterior, Result
from einpgm.text import Table


class ConvergenceWarning(UserWarning):
    """An approximate answer has not converged, so its error may be larger than its standard error suggests."""


@dataclass(frozen=True)
class Quality:
    """Each array has an entry for each row."""

    method: str
    is_converged: Array
    r_hat: np.ndarray
    effective_samples: np.ndarray
    log_errors: np.ndarray
    lower: Array
    upper: Array
    errors: np.ndarray  # shaped like the answer's entries


class Approximate(Result):
    """What every approximate result has."""

    _quality: Quality

    def _by_case(self, values: Array) -> Array:
        return values[0] if self._answer.labels.single else self._answer.per_case(values)

    @property
    def method(self) -> str:
        """What ran: "exact", "particles", "gibbs" or "bp"; if rows differ, several with commas between them."""
        return self._quality.method

    @property
    def converged(self) -> Any:
        """Whether every row passed the method's checks."""
        passed = self._quality.is_converged.all()
        return passed if is_traced(passed) else bool(passed)

    @property
    def unconverged(self) -> np.ndarray:
        """The positions of the rows that did not."""
        return np.flatnonzero(~concrete(self._quality.is_converged))

    @property
    def r_hat(self) -> Array:
        """The largest of any state: how much more independent runs vary between them than within each."""
        return self._by_case(self._quality.r_hat)

    @property
    def effective_samples(self) -> Array:
        """The least of any state: how many independent draws would give the same standard error."""
        return self._by_case(self._quality.effective_samples)

    def _last_columns(self) -> list[tuple[str, Any]]:
        return [("converged", self._quality.is_converged)]

    def _table(self) -> Table:
        table = super()._table()
        if is_traced(self._quality.is_converged):
            return table
        verdict = f"{self.method}, {'converged' if self.converged else 'NOT CONVERGED'}"
        caption = table.caption.replace(" of  for ", " for ") or type(self).__name__  # ln Z has no targets
        return table._replace(caption=f"{caption} ({verdict})")


class _Posterior(Approximate, Posterior):
    def _parts(self) -> list[Any]:
        return super()._parts()

    def _last_columns(self) -> list[tuple[str, Any]]:
        """A Markov network's log evidence would need a second ln Z."""
        errors = [column for part in self._parts() for column in part._error_columns()]
        total = "log_evidence" if self._structure.directed else "log_partition"
        return [*errors, (total, self._answer.log_partition), *super()._last_columns()]

    def _case_table(self) -> Table:
        table = super()._case_table()
        errors = (error for part in self._parts() for error in part.standard_error)
        lines = [[*line, f"{error:.2g}"] for line, error in zip(table.lines, errors)]
        return table._replace(header=[*table.header, "standard error"], lines=lines)


class Distribution(_Posterior, queries.Distribution):
    def __init__(self, answer: Answer, targets: tuple[int, ...], start: int, quality: Quality) -> None:
        super().__init__(answer, targets, start, True)
        self._quality = quality

    @property
    def standard_error(self) -> np.ndarray:
        """Of each probability, shaped like `values`. It is zero if that is exact, and infinite if it is not known."""
        return self._view(self._quality.errors[self._span])

    def _error_columns(self) -> Iterator[tuple[str, Any]]:
        titles = (f"SE{title[1:]}" for title, _ in self._columns())
        return zip(titles, self._quality.errors[self._span])


class Marginals(_Posterior, queries.Marginals):
    def __init__(self, answer: Answer, targets: tuple[int, ...], quality: Quality) -> None:
        super().__init__(answer, targets)
        self._quality = quality

    def __getitem__(self, name: str) -> Distribution:
        _, target, start = self._place(name)
        return Distribution(self._answer, target, start, self._quality)

    @property
    def standard_error(self) -> dict[str, np.ndarray]:
        return {name: part.standard_error for name, part in self.items()}


class LogPartition(Approximate):
    """ln Z given the evidence: numbers for one case, arrays for a table."""

    def __init__(self, answer: Answer, quality: Quality) -> None:
        super().__init__(answer, ())
        self._quality = quality

    @property
    def estimate(self) -> Array:
        return self._answer.per_case(self._answer.log_partition)

    @property
    def standard_error(self) -> Array:
        return self._by_case(self._quality.log_errors)

    @property
    def lower(self) -> Array:
        """A bound that holds whether or not the run converged, as does `upper`."""
        return self._by_case(self._quality.lower)

    @property
    def upper(self) -> Array:
        return self._by_case(self._quality.upper)

    def __float__(self) -> float:
        return float(self.estimate)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        yield "log_partition", self._answer.log_partition
        quality = self._quality
        yield from {"standard_error": quality.log_errors, "lower": quality.lower, "upper": quality.upper}.items()

    def _case_table(self) -> Table:
        columns = {name: concrete(x).item() for name, x in self._columns()}
        return Table(list(columns), [list(columns.values())])


class Assignment(Approximate, queries.Assignment):
    """`log_score` is exact for these states. They have converged only if they are proved to be the best."""

    def __init__(self, answer: Answer, targets: tuple[int, ...], log_score: Array, quality: Quality) -> None:
        super().__init__(answer, targets, log_score)
        self._quality = quality

    @property
    def upper_bound(self) -> Array:
        """No states have a higher `log_score`."""
        return self._by_case(self._quality.upper)

    def _last_columns(self) -> list[tuple[str, Any]]:
        return [("upper_bound", self._quality.upper), *super()._last_columns()]


class Samples(Approximate, queries.Samples):
    def __init__(self, answer: Answer, targets: tuple[int, ...], shape: tuple[int, ...], quality: Quality) -> None:
        super().__init__(answer, targets, shape)
        self._quality = quality

    def _last_columns(self) -> list[tuple[str, Any]]:
        return [] if len(self._shape) == 1 else [("converged", self._quality.is_converged.repeat(self._shape[1]))]
