"""Labelled views of an answer."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, islice, product
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace
from einpgm.errors import QueryError, listing, suggestion
from einpgm.evidence.frames import Coded, Origin
from einpgm.evidence.grid import Dataset
from einpgm.evidence.unknown import Report
from einpgm.labels.cells import code_of, labelled
from einpgm.labels.frames import Index
from einpgm.model import Label, Structure
from einpgm.queries.answer import Answer
from einpgm.queries.summaries import checked_summaries, entropy, mean, mode, numbers_for, variance
from einpgm.text import Printed, Table


class UnknownKey(QueryError, KeyError):
    __str__ = Exception.__str__  # KeyError would quote the message


class Result(Printed):
    """What every result has."""

    def __init__(self, answer: Answer, targets: tuple[int, ...]) -> None:
        self._answer, self._targets = answer, targets

    @property
    def _structure(self) -> Structure:
        return self._answer.labels.structure

    @property
    def _origin(self) -> Origin:
        return self._answer.labels.origin

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._structure.variables[v] for v in self._targets)

    @property
    def unused(self) -> tuple[str, ...]:
        """The columns of the evidence that matched no variable."""
        return self._answer.labels.unused

    @property
    def unknown(self) -> Report:
        """The cells that `unknown="missing"` set aside: for each column, how often it has each such value."""
        return dict(self._origin.unknown)

    @property
    def impossible(self) -> np.ndarray:
        """The positions of the rows whose evidence has probability zero."""
        return self._answer.impossible

    def _columns(self) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    def _last_columns(self) -> list[tuple[str, Any]]:
        return []

    def _summaries(self, names: list[str]) -> list[tuple[str, Any]]:
        if names:
            raise QueryError(f"{type(self).__name__} holds states, not probabilities, so it has no {names[0]}.")
        return []

    def _named_columns(self, summaries: object) -> dict[str, np.ndarray | Coded]:
        columns: dict[str, np.ndarray | Coded] = {}
        for name, column in (*self._columns(), *self._summaries(checked_summaries(summaries)), *self._last_columns()):
            if name in columns:
                raise QueryError(f"Two columns of this result would both be called {name!r}.")
            columns[name] = column if isinstance(column, Coded) else concrete(column).reshape(-1)
        return columns

    def to_columns(self, summaries: object = ()) -> dict[str, np.ndarray]:
        """The columns of `to_frame`, as arrays."""
        return {name: np.asarray(column) for name, column in self._named_columns(summaries).items()}

    def to_frame(self, summaries: object = ()) -> Any:
        """One row for each case, in the evidence's kind of data frame (else pandas), with its index.

        `summaries` adds a column for each target's "mean", "variance", "mode" or "entropy".
        """
        return self._origin.frame(self._named_columns(summaries))

    def to_arrays(self, summaries: object = ()) -> dict[str, np.ndarray]:
        """The columns of `to_frame`, each in the shape of the raster that was the evidence."""
        return {name: self._origin.shaped(column) for name, column in self.to_columns(summaries).items()}

    def to_xarray(self, summaries: object = ()) -> Dataset:
        """`to_arrays`, with the raster's dimensions and coordinates."""
        if self._origin.grid is None:
            raise QueryError("to_xarray is for evidence that is a raster. For a table, use to_frame.")
        return self._origin.grid.dataset(self.to_arrays(summaries))

    def _case_table(self) -> Table:
        raise NotImplementedError

    def _table(self) -> Table:
        entries = self._answer.entries
        if is_traced(entries) or getattr(entries, "ndim", 0) != 2:
            return Table((), (), caption=f"{type(self).__name__} of {listing(self.variables, 6)} (traced or mapped)")
        if self._answer.labels.single:
            return self._case_table()
        columns = [(name, concrete(column)) for name, column in islice(self._columns(), 7)]
        rows = len(self._answer.log_partition)
        lines = [[i, *(column[i] for _, column in columns[:6])] for i in range(min(rows, 8))]
        cut = " (the first rows and columns; to_frame() has all)" if rows > 8 or len(columns) > 6 else ""
        caption = f"{type(self).__name__} of {listing(self.variables, 6)} for {rows:,} row{'s' * (rows != 1)}{cut}"
        return Table(["row", *(name for name, _ in columns[:6])], lines, caption=caption)


@lru_cache(maxsize=64)
def _places(structure: Structure, targets: tuple[int, ...]) -> dict[str, tuple[int, tuple[int], int]]:
    """By name: each target's position, the target alone, and where its marginal starts."""
    starts = accumulate((structure.sizes[v] or 2 for v in targets), initial=0)  # a Gaussian has a mean and a variance
    return {structure.variables[v]: (k, (v,), start) for k, (v, start) in enumerate(zip(targets, starts))}


class ByName(Result, Mapping[str, Any]):
    """A result with a part for each target, in the order asked."""

    @cached_property
    def _places(self) -> dict[str, tuple[int, tuple[int], int]]:
        return _places(self._structure, self._targets)

    def _place(self, name: str) -> tuple[int, tuple[int], int]:
        try:
            return self._places[name]
        except KeyError:
            raise UnknownKey(f"{name!r} is not among the targets.{suggestion(name, self._places)}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._targets)


class Posterior(Result):
    @property
    def log_evidence(self) -> Array:
        """ln P(evidence). For a Markov network, this computes ln Z without the evidence on first use."""
        return self._answer.log_evidence

    @property
    def log_partition(self) -> Array:
        """ln Z given the evidence."""
        return self._answer.per_case(self._answer.log_partition)

    def _parts(self) -> list[Distribution]:
        raise NotImplementedError

    def _is_numeric(self, v: int) -> bool:
        return numbers_for(self._structure, v) is not None

    def _summaries(self, names: list[str]) -> list[tuple[str, Any]]:
        """A mean and a variance are for the targets whose states are numbers; it is an error if there are none."""
        numeric = {v for v in self._targets if names and self._is_numeric(v)} or set(self._targets)
        return [column for name in names for part in self._parts() for column in part._summary(name, numeric)]

    def _last_columns(self) -> list[tuple[str, Any]]:
        return [("log_evidence", self._answer.row_log_evidence)]


class Distribution(Posterior):
    """A posterior over one or more variables. Its shape is (*states) for one case, (rows, *states) for a table."""

    def __init__(self, answer: Answer, targets: tuple[int, ...], start: int, is_part: bool = False) -> None:
        sizes = answer.labels.structure.sizes
        size = sizes[targets[0]] if len(targets) == 1 else math.prod(sizes[v] for v in targets)
        self._answer, self._targets, self._span, self._is_part = answer, targets, slice(start, start + size), is_part

    @property
    def states(self) -> dict[str, tuple[Label, ...]]:
        """The labels along each axis."""
        return {self._structure.variables[v]: self._structure.states[v] for v in self._targets}

    @property
    def _row_index(self) -> Index | None:
        return self._origin.index

    def _view(self, own: Array) -> Array:
        flat = own[..., 0] if self._answer.labels.single else self._origin.shaped(own.swapaxes(-1, -2), -2)
        if len(self._targets) == 1:
            return flat
        return flat.reshape((*flat.shape[:-1], *(self._structure.sizes[v] for v in self._targets)))

    @property
    def values(self) -> Array:
        return self._view(self._answer.entries[..., self._span, :])

    @property
    def log_values(self) -> Array:
        """The logs, which stay finite where a value underflows to zero."""
        return self._view(self._answer.log_entries(self._span))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def mean(self) -> Array:
        """Of the states' own numbers, or of the intervals' values. For a joint, the last axis has each variable's."""
        return self._moments("mean")

    @property
    def variance(self) -> Array:
        """Of the same numbers as `mean`, so without the spread inside an interval."""
        return self._moments("variance")

    @property
    def mode(self) -> Any:
        """The most probable label, or None in an impossible row. For a joint, a tuple with each variable's."""
        labels = tuple(labelled(x.states, x.codes) for _, x in self._summary("mode"))
        return labels[0] if len(labels) == 1 else labels

    @property
    def entropy(self) -> Array:
        """In nats."""
        return entropy(self._flat)

    @property
    def _flat(self) -> Array:
        values, sizes = self.values, list(map(len, self.states.values()))
        return values.reshape(*values.shape[: values.ndim - len(sizes)], math.prod(sizes))

    def _moments(self, name: str) -> Array:
        each = [x for _, x in self._summary(name, self._targets)]
        return each[0] if len(each) == 1 else namespace(*each).stack(each, -1)

    def _parts(self) -> list[Distribution]:
        return [self]

    def _summary(self, name: str, numeric: Collection[int] = ()) -> Iterator[tuple[str, Any]]:
        structure, count = self._structure, len(self._targets)
        if name == "entropy":
            yield f"entropy({', '.join(self.variables)})", self.entropy
        elif name == "mode":
            best = mode(self._flat)
            places = np.unravel_index(np.maximum(best, 0), self.shape[-count:])
            for (variable, states), codes in zip(self.states.items(), places):
                yield f"mode({variable})", Coded(states, np.where(best < 0, -1, codes))
        else:
            for k, v in enumerate(self._targets):
                if v in numeric:
                    others = tuple(j - count for j in range(count) if j != k)
                    own = self.values.sum(others) if others else self.values
                    yield f"{name}({structure.variables[v]})", (mean if name == "mean" else variance)(own, structure, v)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(concrete(self.values), dtype=dtype, copy=copy)

    def __getitem__(self, labels: Any) -> Array:
        """The probability of a state, given as a label for each variable in order, or as a dict."""
        if isinstance(labels, Mapping) and set(labels) == set(self.variables):
            labels = tuple(labels[name] for name in self.variables)
        labels = labels if isinstance(labels, tuple) else (labels,)
        if len(labels) != len(self._targets):
            raise UnknownKey(f"Give one label for each of {listing(self.variables)}; got {listing(labels)}.")
        codes = []
        for label, (name, states) in zip(labels, self.states.items()):
            codes.append(code_of(label, states))
            if codes[-1] < 0:
                raise UnknownKey(f"{label!r} is not one of the states of {name!r}: {listing(states, 40)}.")
        return self.values[(..., *codes)][()]

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("A Distribution is read by label. To iterate, use its .values or its .states.")

    def _cells(self) -> Iterator[tuple[Sequence[Label], Array]]:
        return zip(product(*self.states.values()), concrete(self._answer.entries[self._span]))

    def _columns(self) -> Iterator[tuple[str, Any]]:
        names = self.variables
        for labels, column in self._cells():
            yield f"P({', '.join(f'{name}={label}' for name, label in zip(names, labels))})", column

    def _case_table(self) -> Table:
        lines = [[*map(str, labels), *p] for labels, p in islice(self._cells(), 64)]
        return Table([*self.variables, "P"], lines, math.prod(self.shape))


class Moments(Distribution):
    """The exact mean and covariance of a posterior over Gaussian variables, which may be a mixture."""

    def __init__(self, answer: Answer, targets: tuple[int, ...], start: int, is_part: bool = False) -> None:
        self._answer, self._targets, self._is_part = answer, targets, is_part
        self._span = slice(start, start + len(targets) * (1 + len(targets)))

    def _picked(self, places: slice, *shape: int) -> Array:
        own = self._answer.entries[..., self._span, :][..., places, :]
        flat = own[..., 0] if self._answer.labels.single else self._origin.shaped(own.swapaxes(-1, -2), -2)
        return flat.reshape((*flat.shape[:-1], *shape))[()]

    @property
    def _axis(self) -> tuple[int, ...]:
        return (len(self._targets),) * (len(self._targets) > 1)

    @property
    def mean(self) -> Array:
        """For a joint, the last axis has each variable's."""
        return self._picked(slice(len(self._targets)), *self._axis)

    @property
    def variance(self) -> Array:
        return self._picked(slice(len(self._targets), None, len(self._targets) + 1), *self._axis)

    @property
    def covariance(self) -> Array:
        """Its last two axes are the variables, in the order asked."""
        return self._picked(slice(len(self._targets), None), len(self._targets), len(self._targets))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.mean.shape)

    @property
    def values(self) -> Array:
        raise QueryError(
            f"A posterior over the Gaussian {listing(self.variables)} has no table of probabilities, and as it may be a"
            " mixture, no exact mode or entropy. It has .mean, .variance and .covariance; sample gives the rest."
        )

    log_values = mode = entropy = values

    def __getitem__(self, labels: Any) -> Array:
        return self.values

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("Moments are read as .mean, .variance and .covariance.")

    def _summary(self, name: str, numeric: Collection[int] = ()) -> Iterator[tuple[str, Any]]:
        """Its columns have the mean and the variance already. Beside discrete targets, the others are for those."""
        if name in ("mode", "entropy") and not self._is_part:
            yield name, self.values

    def _columns(self) -> Iterator[tuple[str, Any]]:
        names, entries = self.variables, concrete(self._answer.entries[self._span])
        yield from ((f"mean({name})", column) for name, column in zip(names, entries))
        for ((j, a), (k, b)), column in zip(product(enumerate(names), repeat=2), entries[len(names) :]):
            if j <= k:
                yield f"variance({a})" if j == k else f"covariance({a}, {b})", column

    def _case_table(self) -> Table:
        names, means, rows = self.variables, concrete(self.mean).reshape(-1), concrete(self.covariance)
        header = ["variance"] if len(names) == 1 else [f"covariance({name})" for name in names]
        return Table(["variable", "mean", *header], [[name, x, *row] for name, x, row in zip(names, means, rows)])


def posterior_of(answer: Answer, targets: tuple[int, ...], start: int, is_part: bool = False) -> Distribution:
    kind = Distribution if answer.labels.structure.gaussians.isdisjoint(targets) else Moments
    return kind(answer, targets, start, is_part)


class Marginals(Posterior, ByName):
    """Each target's own posterior, by name, in the order asked."""

    def __getitem__(self, name: str) -> Distribution:
        _, target, start = self._place(name)
        return posterior_of(self._answer, target, start, True)

    @property
    def stacked(self) -> Array:
        """All the marginals side by side, in the order of `to_frame`: (states,) for one case, else (rows, states)."""
        entries = self._answer.entries
        return entries[..., 0] if self._answer.labels.single else self._origin.shaped(entries.swapaxes(-1, -2), -2)

    @property
    def mean(self) -> dict[str, Array]:
        """By name, as are the other summaries. Beside Gaussian targets, each is for the targets that have one."""
        return {name: self[name].mean for name in self._having(self._is_numeric)}

    @property
    def variance(self) -> dict[str, Array]:
        return {name: self[name].variance for name in self._having(self._is_numeric)}

    @property
    def mode(self) -> dict[str, Any]:
        return {name: self[name].mode for name in self._having(self._structure.sizes.__getitem__)}

    @property
    def entropy(self) -> dict[str, Array]:
        return {name: self[name].entropy for name in self._having(self._structure.sizes.__getitem__)}

    def _having(self, test: Callable[[int], object]) -> Sequence[str]:
        is_mixed = not self._structure.gaussians.isdisjoint(self._targets)
        return [name for name, v in zip(self, self._targets) if is_mixed and test(v)] or self.variables

    def _parts(self) -> list[Distribution]:
        return list(self.values())

    def _columns(self) -> Iterator[tuple[str, Any]]:
        return (column for distribution in self.values() for column in distribution._columns())

    def _case_table(self) -> Table:
        if not self._structure.gaussians.isdisjoint(self._targets):
            lines = [[name, *column] for name, column in islice(self._columns(), 120)]
            return Table(["quantity", "value"], lines, len(self._answer.entries))
        cells = ((name, label, p) for name in self for (label,), p in self[name]._cells())
        lines = [[name, str(label), *p] for name, label, p in islice(cells, 120)]
        return Table(["variable", "state", "P"], lines, len(self._answer.entries))
