"""Results that hold a state for each target."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_jax, namespace
from einpgm.errors import QueryError, listing
from einpgm.evidence.frames import Coded
from einpgm.labels.cells import labelled
from einpgm.queries.answer import Answer
from einpgm.queries.results import ByName
from einpgm.queries.summaries import checked_summaries
from einpgm.text import Table

_ALL = slice(None)


class States(ByName):
    """A label, or an array of labels, for each target; numbers if it is Gaussian. An impossible row has None or NaN."""

    def _shaped(self, rows_first: Array) -> Array:
        raise NotImplementedError

    def _codes(self, span: slice) -> Array:
        entries = self._answer.entries if span == _ALL else self._answer.entries[..., span, :]
        xp = np if type(entries) is np.ndarray else namespace(entries)
        kind = (
            self._structure.code_dtype(self._targets[span]) if xp is np else np.int32 if is_jax(entries) else np.int64
        )
        return self._shaped(xp.astype(xp.fmax(entries, -1), kind).swapaxes(-1, -2))  # fmax turns NaN into -1

    @property
    def codes(self) -> Array:
        """The state indices, with the targets as the last axis; -1 in an impossible row."""
        if continuous := [name for name in self if name in self._structure.continuous]:
            raise QueryError(
                f"Gaussian variables have no codes: {listing(continuous, 4)}. Read each target by its name."
            )
        return self._codes(_ALL)

    def __getitem__(self, name: str) -> Any:
        k = self._place(name)[0]
        if name in self._structure.continuous:
            return self._shaped(self._answer.entries[..., k, :, None])[..., 0]
        return labelled(self._structure.states[self._targets[k]], concrete(self._codes(slice(k, k + 1)))[..., 0])

    def _column(self, name: str) -> Any:
        k = self._place(name)[0]
        if name in self._structure.continuous:
            return self[name].ravel()
        return Coded(self._structure.states[self._targets[k]], concrete(self._codes(slice(k, k + 1))))

    def _case_table(self) -> Table:
        lines = [[name, str(self[name])] for name in islice(self, 120)]
        return Table(["variable", "state"], lines, len(self))


class Assignment(States):
    """The best states of the targets: a label each for one case, a column each for a table."""

    def __init__(self, answer: Answer, targets: tuple[int, ...], log_score: Array) -> None:
        super().__init__(answer, targets)
        self.log_score = log_score  # ln of the product of the tables here, summed over what is not a target

    def _shaped(self, rows_first: Array) -> Array:
        return rows_first[..., 0, :] if self._answer.labels.single else self._origin.shaped(rows_first, -2)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        yield from ((f"MAP({name})", self._column(name)) for name in self)
        yield "log_score", self._answer.log_partition


class Samples(States):
    """Draws of the targets, of shape (draws,) for one case and (rows, draws) for a table."""

    def __init__(self, answer: Answer, targets: tuple[int, ...], shape: tuple[int, ...]) -> None:
        self._answer, self._targets, self._shape = answer, targets, shape

    def _shaped(self, rows_first: Array) -> Array:
        by_draw = rows_first.reshape(*rows_first.shape[:-2], *self._shape, rows_first.shape[-1])
        return self._origin.shaped(by_draw, -3)

    def to_arrays(self, summaries: object = ()) -> dict[str, np.ndarray]:
        """The draws are the last axis of each."""
        self._summaries(checked_summaries(summaries))
        return {f"sample({name})": self[name] for name in self}

    @property
    def impossible(self) -> np.ndarray:
        return np.unique(self._answer.impossible // max(1, self._shape[-1]))

    def _columns(self) -> Iterator[tuple[str, Any]]:
        """For a table, each row's draws follow one another."""
        if len(self._shape) == 1:
            yield from ((name, self._column(name)) for name in self)
        else:
            yield "draw", np.tile(np.arange(self._shape[1]), self._shape[0])
            yield from ((f"sample({name})", self._column(name)) for name in self)
