"""What the tables of every kind have in common, and how they show themselves."""

import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from einpgm.arrays import Array, concrete, is_traced
from einpgm.errors import ModelError
from einpgm.labels.cells import Label
from einpgm.labels.numbers import Axis
from einpgm.model import factorising
from einpgm.model.intervals import Intervals, intervals_in
from einpgm.model.names import checked_names
from einpgm.model.structure import Structure, checked_states
from einpgm.text import Printed, Table

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 60  # lines


class Home(NamedTuple):
    """Table `number` of the network that it was taken from, which knows the states of all its variables."""

    structure: Structure
    number: int
    stored: Array

    @property
    def axes(self) -> list[Axis]:
        return axes_of(self.structure, self.structure.scopes[self.number])

    def full(self) -> Array:
        return factorising.expanded(*self)


class Tabular(Printed):
    """Numbers with a row for each state of all variables but the last, and a column for each state of that."""

    _home: Home | None = None

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} is immutable.")

    def _at(self, home: Home) -> Self:
        vars(self).update(_home=home)
        return self

    def _caption(self) -> str:
        raise NotImplementedError

    def _unlabelled(self) -> Table:
        """The numbers as they were given, where no network has put them in order."""
        given = (f"{key}={vars(self)[key]!r}" for key in ("states", "table", "causes", "leak") if key in vars(self))
        return Table((), (), caption="\n".join([self._caption(), *given]))

    def _placed(self) -> Home | None:
        return self._home

    def to_frame(self) -> pd.DataFrame:
        """The full table in pandas, indexed by the parents' states. A CPT or a Factor takes such a frame back."""
        if (home := self._placed()) is None:
            raise ModelError("Only a network knows the states of a table's variables. Take it from .cpts or .factors.")
        pd, table = import_module("pandas"), np.array(home.full())
        *rows, columns = [pd.Index(list(x.labels or ()), object, name=x.name) for x in home.axes] or [None]
        index = pd.MultiIndex.from_product(rows) if len(rows) > 1 else rows[0] if rows else None
        return pd.DataFrame(table.reshape(math.prod(table.shape[:-1]), -1), index, columns)

    def _table(self) -> Table:
        home = self._placed()
        if home is None or is_traced(home.stored) or not home.axes:
            return self._unlabelled()
        *rows, own = home.axes
        given = product(*(map(str, axis.labels or ()) for axis in rows))
        numbers = concrete(home.full()).reshape(-1, len(own.labels or ()))
        lines = [[*labels, *row] for labels, row in islice(zip(given, numbers), SHOWN)]
        return Table([*(axis.name for axis in rows), *map(str, own.labels or ())], lines, len(numbers), self._caption())


class Node(Tabular):
    """A variable of a directed model, with what gives its distribution for each state of its parents."""

    name: str
    states: tuple[Label, ...]
    parents: tuple[str, ...]
    intervals: Intervals | None = None

    def __init__(self, name: str, states: Sequence[Label]) -> None:
        name = checked_names([name], "the variable names")[0]
        vars(self).update(name=name, states=checked_states(name, states), intervals=intervals_in(states))

    @property
    def _inputs(self) -> tuple[str, ...]:
        """All that it depends on: `parents`, then any Gaussian variables."""
        return self.parents

    def _renamed(self, names: Mapping[str, str]) -> Node:
        raise NotImplementedError

    def _caption(self) -> str:
        return f"P({self.name}{' | ' * bool(self._inputs)}{', '.join(self._inputs)})"


def axes_of(structure: Structure, scope: Sequence[int]) -> list[Axis]:
    return [Axis(structure.variables[v], structure.states[v]) for v in scope]


def realigned(home: Home, axes: Sequence[Axis]) -> Array:
    """The stored table, by label along each axis whose states are the same ones in another order."""
    orders = [_order(old.labels or (), new.labels or ()) for old, new in zip(home.axes, axes)]
    structure, i, table = home
    if i in structure.noisy and any(order is not None for order in orders):
        spans = zip(structure.spans(i), orders)
        rows = (np.arange(span.start, span.stop)[slice(None) if order is None else order] for span, order in spans)
        return table[np.concatenate([[0], *rows])]
    for axis, order in enumerate(orders if i not in structure.compact else ()):
        table = table if order is None else table.take(order, axis)
    return table


def _order(old: Sequence[Label], new: Sequence[Label]) -> np.ndarray | None:
    if old == new or set(old) != set(new):
        return None
    position = {label: k for k, label in enumerate(old)}
    return np.array([position[label] for label in new])
