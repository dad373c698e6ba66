"""A program as assignments to tensors in working memory. A step that is read once joins the statement that reads it."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

from einpgm.program import Axes, Op, Program

_DEEPEST = 8  # steps within one statement
_LEAVES = Op.INPUT, Op.CODE, Op.TABLE


class Area(Enum):
    """A part of the working memory. Each entry of the first two is one number; of the others, one for each lane."""

    TABLES = auto()
    SHARED = auto()
    ROWS = auto()
    SUMS = auto()  # over the latest rows
    TOTALS = auto()  # over each sequence, in float64

    @property
    def has_lanes(self) -> bool:
        return self not in (Area.TABLES, Area.SHARED)


class Place(NamedTuple):
    area: Area
    start: int


class Load(NamedTuple):
    operand: int
    has_lanes: bool
    strides: tuple[int, ...]  # along each axis of the statement
    picks: tuple[tuple[int, int, Term], ...]  # the stride, the size and the code of each axis that is fixed


class Apply(NamedTuple):
    op: Op
    args: tuple[Term, ...]


class State(NamedTuple):
    axis: int


type Term = Load | Apply | State | float


class Statement(NamedTuple):
    """target[first axes] = the term, folded over the other axes. Equal statements share their code."""

    shape: tuple[int, ...]
    kept: int  # axes
    fold: Op
    term: Term
    area: Area  # of the target; the last two are added to


class Assignment(NamedTuple):
    statement: Statement
    places: tuple[Place, ...]  # the target, then the operands


class Listing:
    """`once` is for what all rows share, and `each` for one step of the loop. `sizes` counts each area's entries.

    An input lies at its own start in the rows or the shared area, and so does an output in `areas`, after the inputs.
    """

    def __init__(self, program: Program, areas: Sequence[Area | None]) -> None:
        """An output is left out if its area is None. Those beyond the list are guards."""
        self.program, steps, inputs = program, program.steps, program.input_starts[-1]
        self.once, self.each = list[Assignment](), list[Assignment]()
        self.sizes = dict.fromkeys(Area, 0) | {Area.SHARED: inputs, Area.ROWS: inputs + program.output_starts[-1]}
        self.tables: list[int] = []
        self.varies: list[bool] = []
        for op, args, _, detail, _ in steps:
            is_read = op in (Op.INPUT, Op.CODE) and program.inputs[detail].per_row
            self.varies.append(is_read or any(self.varies[arg] for arg in args))
        self.targets = [
            area and (Place(area, inputs + start) if area is Area.ROWS else self._room(area, program.entries[i]))
            for i, start, area in zip(program.outputs, program.output_starts, [*areas, *[Area.ROWS] * len(steps)])
        ]
        self.homes: dict[int, Place] = {}
        self._copies: dict[tuple[int, int], tuple[Place, Axes]] = {}
        outputs = [(i, place) for i, place in zip(program.outputs, self.targets) if place]
        direct = {i: place for i, place in outputs if place.area is Area.ROWS}
        for i in self._stored([i for i, _ in outputs]):
            op, _, _, detail, _ = steps[i]
            area = Area.TABLES if op is Op.TABLE else Area.ROWS if self.varies[i] else Area.SHARED
            if op in (Op.INPUT, Op.CODE):
                self.homes[i] = Place(area, program.input_starts[detail])
                continue
            home = direct[i] if i in direct and area is Area.ROWS else self._room(area, program.entries[i])
            self.tables.append(detail) if op is Op.TABLE else self._assign(home, i)
            self.homes[i] = home
        for i, place in outputs:
            if self.homes.get(i) != place:
                self._assign(place, i)

    def _room(self, area: Area, entries: int) -> Place:
        self.sizes[area] += entries
        return Place(area, self.sizes[area] - entries)

    def _reduced(self, i: int) -> Axes:
        op, args, axes, _, _ = self.program.steps[i]
        present = {axis for arg in args for axis in self.program.steps[arg].axes}
        return tuple(sorted(present.difference(axes))) if op in (Op.SUM, Op.MAX, Op.ARGMAX) else ()

    def _stored(self, outputs: list[int]) -> list[int]:
        """The steps that get room of their own, since they would otherwise be computed more than once."""
        program, stored = self.program, []
        reads, depth = [0] * len(program.steps), [0] * len(program.steps)
        for i in outputs:
            reads[i] += program.entries[i] + (not self.varies[i])
        for i, (op, args, *_) in reversed(list(enumerate(program.steps))):
            if not reads[i] or op is Op.FILL:
                continue
            factors = [arg for arg in args if program.steps[arg][::3] != (Op.FILL, 1)]
            is_view = op is Op.SUM and len(factors) < 2 and self.varies[i]
            is_costly = depth[i] > _DEEPEST or (reads[i] > program.entries[i] and not is_view)
            if is_costly or op in _LEAVES or self._reduced(i):
                stored.append(i)
                reads[i], depth[i] = program.work[i], 0
            for arg in args:
                reads[arg] += reads[i] + program.entries[arg] * (self.varies[i] and not self.varies[arg])
                depth[arg] = max(depth[arg], depth[i] + 1)
        return stored[::-1]

    def _assign(self, target: Place, i: int, order: Axes | None = None) -> None:
        step, places = self.program.steps[i], [target]
        kept, reduced = order or step.axes, () if i in self.homes else self._reduced(i)
        axes = *kept, *reduced

        def term(i: int, index: dict[int, int | Term]) -> Term:
            """`index` gives each axis its place in the statement, or the code that fixes it."""
            op, args, own, detail, _ = self.program.steps[i]
            if i in self.homes:
                place = self.homes[i]
                if target.area.has_lanes and not place.area.has_lanes and reduced and kept and kept[-1] in own[:-1]:
                    place, own = self._transposed(i, kept[-1])
                places.extend([place] * (place not in places[1:]))
                shape, strides, picks = self.program.shape(own), [0] * len(axes), []
                for axis, size, stride in zip(own, shape, _strides(shape)):
                    if isinstance(where := index[axis], int):
                        strides[where] = stride
                    else:
                        picks.append((stride, size, where))
                return Load(places.index(place, 1), place.area.has_lanes, tuple(strides), tuple(picks))
            if op is Op.FILL:
                return float(detail)
            if op is Op.TAKE:
                return term(args[0], index | {axis: term(code, {}) for axis, code in zip(detail, args[1:])})
            parts = [term(arg, index) for arg in args]
            if op is Op.INDICATOR:
                parts.append(State(where) if isinstance(where := index[own[0]], int) else where)
            elif op in (Op.SUM, Op.MAX, Op.ARGMAX):
                parts, op = [x for x in parts if x != 1] or [1.0], Op.SUM
                if len(parts) == 1:
                    return parts[0]
            return Apply(op, tuple(parts))

        whole = term(i, {axis: k for k, axis in enumerate(axes)})
        fold = step.op if reduced else Op.SUM
        statement = Statement(self.program.shape(axes), len(kept), fold, whole, target.area)
        (self.each if target.area.has_lanes else self.once).append(Assignment(statement, tuple(places)))

    def _transposed(self, i: int, last: int) -> tuple[Place, Axes]:
        """A copy of a shared tensor, which a product reads in order."""
        if (i, last) not in self._copies:
            order = *(axis for axis in self.program.steps[i].axes if axis != last), last
            self._copies[i, last] = self._room(Area.SHARED, self.program.entries[i]), order
            self._assign(self._copies[i, last][0], i, order=order)
        return self._copies[i, last]


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape) // size for size in accumulate(shape, int.__mul__)]
