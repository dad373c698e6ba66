"""From a model's tables and some columns to the moments and densities of each row, in any framework's arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from einpgm import loading
from einpgm.arrays import Array, concrete, is_foreign, stop_gradient
from einpgm.gaussian import pieces, writing
from einpgm.gaussian.engine import programs
from einpgm.gaussian.engine.programs import Call, Program
from einpgm.gaussian.layouts import Group, Layout, Question, Sweep
from einpgm.model import BayesianNetwork, DynamicNetwork

Directed = BayesianNetwork | DynamicNetwork
_FINE, _COARSE = 1e-10, 1e-5  # by what share of its terms a certain value may be missed, in float64 and in float32
_SHORT_STREAM = 256  # rows, up to which a filter keeps 32 digits, since a later call may cancel what this one rounds


class Numbers(NamedTuple):
    """The kind of arrays to compute with."""

    backend: str = "auto"
    xp: Any = np
    dtype: Any = np.dtype(np.float64)

    def of(self, x: Array) -> Array:
        return concrete(x, np.float64) if self.xp is np else self.xp.asarray(x, self.dtype)


class Ending(NamedTuple):
    """Where a filter left each sequence."""

    message: dict[Group, tuple[Array, Array]]  # the high and the low part of each mean and covariance
    last: dict[int, Array]  # the last cell or code of each variable that has had no gaps


@dataclass
class Rows:
    """Each array has an entry for each row."""

    count: int
    cells: dict[int, Array]  # a number, NaN if it is missing; or for a discrete variable that has no gaps, its code
    lengths: np.ndarray | None = None
    noise: Mapping[int, Array] = field(default_factory=dict)  # standard normal, to draw with
    after: Ending | None = None

    @cached_property
    def starts(self) -> np.ndarray:
        assert self.lengths is not None
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def is_first(self) -> np.ndarray:
        flags = np.zeros(self.count, bool)
        flags[self.starts] = True
        return flags

    def with_firsts(self, xp: Any, x: Array, firsts: Array) -> Array:
        """A new array's entries, with those at the first steps replaced."""
        if xp is np:
            x[..., self.starts] = firsts
            return x
        return xp.where(self.is_first, firsts[..., np.cumsum(self.is_first) - 1], x)


@dataclass
class Solution:
    layout: Layout
    outputs: Array  # (outputs, rows)
    cells: dict[int, Array]  # as given, and those of the previous step
    ending: Ending

    def moments(self, g: int) -> Array:
        """Of group `g`, with the shape (states of its switches, means and then covariances, rows)."""
        layout, size = self.layout, len(self.layout.question.groups[g])
        own = self.outputs[layout.moments[g] : layout.moments[g + 1]]
        return own.reshape(layout.size(layout.switches[g]), size + size * size, own.shape[1])

    def densities(self) -> dict[Group, tuple[Array, Array | None]]:
        """By switches: the log densities, of shape (states, rows); and if there may be any, the counts of atoms."""
        found = {}
        for switches, start in self.layout.weights.items():
            if switches is not None:
                middle = start + self.layout.size(switches)
                atoms = self.outputs[middle : 2 * middle - start] if self.layout.has_atoms else None
                found[switches] = self.outputs[start:middle], atoms
        return found


class Solver:
    """The programs for one question. They serve every model of that structure."""

    def __init__(self, question: Question, tries_precisions: bool) -> None:
        self.layout, self.tries_precisions = Layout(question), tries_precisions

    @cached_property
    def first(self) -> Program:
        return writing.for_rows(self.layout, False, self.tries_precisions)

    @cached_property
    def later(self) -> Program:
        if self.layout.is_carried:
            return writing.for_sequences(self.layout)
        return writing.for_rows(self.layout, True, self.tries_precisions)

    @cached_property
    def marked(self) -> Program:
        return writing.for_sequences(self.layout, has_marks=True)

    def solve(self, model: Directed, rows: Rows, numbers: Numbers, is_wide: bool = False) -> Solution:
        layout, xp, sweep = self.layout, numbers.xp, self.layout.question.sweep
        cells = rows.cells | {k: _shifted(rows, v, xp) for k, v in layout.now.items() if k in layout.known}
        shared, columns = _shared(model, layout, rows, numbers), self._columns(model, rows, cells, numbers)
        call, message = Call(self.first if sweep is Sweep.STATIC else self.later, rows.count), {}
        call = call._replace(uses_numba=numbers.backend != "numpy", starts_wide=is_wide)
        if layout.is_carried:
            is_wide |= sweep is not Sweep.SMOOTH and rows.count <= _SHORT_STREAM
            call = call._replace(cases=len(rows.starts), lengths=rows.lengths, starts_wide=is_wide)
            given, found = (shared, self._message(rows), columns), None
            if xp is np and rows.lengths is not None and pieces.are_worthwhile(rows.lengths):
                found = pieces.run(call._replace(program=self.marked), layout.message, *given)
            ends, outputs = found or _applied(call, numbers, *given)
            message = dict(zip(layout.message, zip(ends, ends[len(layout.message) :])))
        else:
            outputs = _applied(call, numbers, shared, columns, [])[0]
            if sweep in (Sweep.SMOOTH, Sweep.FILTER) and self._starts_otherwise(model):
                call = call._replace(program=self.first, cases=len(rows.starts))
                firsts = _applied(call, numbers, shared, [x[rows.starts] for x in columns], [])[0]
                outputs = rows.with_firsts(xp, outputs, firsts)
        last = {v: cells[v][rows.starts + rows.lengths - 1] for v in layout.now.values() if v in layout.known}
        return Solution(layout, outputs, cells, Ending(message, last))

    def rehearse(self, model: Directed, rows: Rows, numbers: Numbers) -> None:
        """Builds and loads what only some later evidence would need."""
        self.solve(model, rows, numbers, is_wide=True)
        if self.layout.is_carried:
            _ = self.marked.ways[0].tape

    def _starts_otherwise(self, model: Directed) -> bool:
        assert isinstance(model, DynamicNetwork)
        return not model._shared >= self.layout.needed

    def _columns(self, model: Directed, rows: Rows, cells: dict[int, Array], numbers: Numbers) -> list[Array]:
        columns, blank = list[Array](), np.broadcast_to(np.nan, rows.count)
        for role, v in filter(None, self.layout.columns):
            if role in ("cell", "noise"):
                columns.append(cells.get(v, blank) if role == "cell" else rows.noise[v])
                continue
            network = networks_of(model)[role == "later table"]
            switches, table = network._structure.switches(v), numbers.of(network._gaussian_table(v))
            row, sizes = 0, network._structure.sizes
            known = [k for k, u in enumerate(switches) if u in self.layout.known]
            for k in known:
                row = row * sizes[switches[k]] + numbers.xp.astype(cells[switches[k]], np.int32)
            places = np.arange(math.prod(table.shape)).reshape(table.shape)
            places = np.moveaxis(places, known, range(len(known))).reshape(
                math.prod(places.shape[k] for k in known), -1
            )
            columns += list(table.reshape(-1)[places.T][:, row])
        return columns

    def _message(self, rows: Rows) -> list[Array]:
        """A variable that had no gaps until now starts from its last cell."""
        if rows.after is None:
            return []
        zeros, (message, last) = np.zeros(len(rows.starts)), rows.after
        known = {(v,): (x, zeros) for v, x in last.items()} | message
        return [known.get(key, (zeros, zeros))[k] for k in (0, 1) for key in self.layout.message]


def networks_of(model: Directed) -> list[BayesianNetwork]:
    return [model.initial, model._step] if isinstance(model, DynamicNetwork) else [model]


def zero_variances(model: Directed) -> tuple[frozenset[int], frozenset[int]]:
    """The variables that have one, and those that may have since they are traced."""
    zero, traced = zip(*(network._zero_variances for network in networks_of(model)))
    return frozenset().union(*zero), frozenset().union(*traced)


def _shared(model: Directed, layout: Layout, rows: Rows, numbers: Numbers) -> Array:
    """As in `Layout.shared`. First come the tolerance and, if any variance is zero, the least of the others."""
    xp, given = numbers.xp, (*rows.cells.values(), *model._foreign_tables)
    is_coarse = numbers.dtype.itemsize < 8 or any(x.dtype.itemsize < 8 and "float" in str(x.dtype) for x in given)
    parts = [np.array([_COARSE if is_coarse else _FINE, 0])]
    for network in networks_of(model):
        parts += network._gaussian_numbers
    shared = xp.concatenate(list(map(numbers.of, parts)))[: layout.shared[None]]
    if not layout.question.exact:
        return shared
    variances = stop_gradient(shared)[layout.variances]
    least = xp.where(variances > 0, variances, float(np.finfo(np.float32).max)).min() * (variances == 0).any()
    return xp.concatenate([shared[:1], xp.asarray(least, numbers.dtype)[None], shared[2:]])


def _shifted(rows: Rows, v: int, xp: Any) -> Array:
    """One step earlier. Unless the sequences go on from others, their first entries are not used."""
    column = rows.cells[v]
    column = (xp.asarray(column) if is_foreign(column) or rows.after else column)[np.arange(-1, rows.count - 1)]
    if rows.after is None:
        return column
    last = xp.asarray(rows.after.last[v])
    return rows.with_firsts(xp, column.astype(np.result_type(column, last)) if xp is np else column, last)


def _applied(call: Call, numbers: Numbers, shared: Array, *groups: list[Array]) -> tuple[Array, Array]:
    xp = numbers.xp
    if xp is np:
        return programs.run(call, shared, *groups)
    arrays = (
        xp.stack(list(map(numbers.of, columns))) if columns else xp.zeros((0, count), numbers.dtype)
        for columns, count in zip(groups, (call.cases, call.rows))
    )
    return loading.load(f"einpgm.gaussian.engine.on_{numbers.backend}").apply(call, shared, *arrays)
