"""The programs that answer a layout: for rows that stand alone, and for sequences that carry a message."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from graphlib import TopologicalSorter
from itertools import chain, product
from typing import Any

from einpgm.gaussian import precisions
from einpgm.gaussian.covariances import Filter
from einpgm.gaussian.engine.adjoints import Shape
from einpgm.gaussian.engine.formulas import ZERO, Block, Formulas, Op, Value
from einpgm.gaussian.engine.programs import Program, Way
from einpgm.gaussian.layouts import Group, Layout, Part, Sweep
from einpgm.gaussian.orders import Visit, ranks, visits
from einpgm.gaussian.precisions import Pattern, pair
from einpgm.gaussian.terms import Density, Inputs, Moments, check_work


def for_rows(layout: Layout, is_later: bool, tries_precisions: bool) -> Program:
    """Each row is one step that carries nothing."""
    shape = Shape(layout.shared[None], layout.columns[None], 0, layout.weights[None], 0)
    ways, inputs = [Way(partial(_by_covariances, layout, is_later))], Inputs(Formulas(), layout, is_later, False)
    patterns: list[Any] = [_pattern(part, inputs) for part in layout.parts] if tries_precisions else [None]
    if None not in patterns:
        ways.insert(0, Way(partial(_by_precisions, layout, is_later, patterns)))
    return Program(shape, tuple(ways))


def for_sequences(layout: Layout, has_marks: bool = False) -> Program:
    """A filter writes its last message for each sequence, high parts and then low parts, and may read its first.

    If it `has_marks`, two more columns each mark a step. It then writes the messages to those and back from them.
    """
    sweep, size = layout.question.sweep, 2 * len(layout.message)
    reads, writes = size * (sweep is Sweep.CONTINUE), size * ((sweep is not Sweep.SMOOTH) + 2 * has_marks)
    shape = Shape(layout.shared[None], reads, layout.columns[None] + 2 * has_marks, writes, layout.weights[None])
    return Program(shape, (Way(partial(_along, layout, has_marks)),))


def _groups(part: Part, inputs: Inputs) -> dict[int, Group]:
    """The first step has none before it."""
    own = {k: tuple(v for v in x if inputs.is_later or v not in inputs.layout.now) for k, x in part.groups.items()}
    return {k: group for k, group in own.items() if group}


def _pattern(part: Part, inputs: Inputs) -> Pattern | None:
    families = ((*inputs.parents(v), *[v] * (v not in inputs.layout.known)) for v in part.nodes)
    return precisions.pattern_of([*families, *_groups(part, inputs).values()])


def _by_precisions(layout: Layout, is_later: bool, patterns: list[Pattern]) -> Formulas:
    widths = [(layout.size(part.switches), len(x)) for part, own in zip(layout.parts, patterns) for x in own.values()]
    check_work(sum(3 * copies * width**2 for copies, width in widths), max((x for _, x in widths), default=0))
    f = Formulas()
    step = _Step(Inputs(f, layout, is_later, False))
    for part, pattern in zip(layout.parts, patterns):
        order = list(TopologicalSorter({v: step.inputs.parents(v) for v in part.nodes}).static_order())
        for k, setting in enumerate(layout.settings(part.switches)):
            nodes = {v: step.inputs.node(v, setting) for v in order}
            moments = precisions.eliminate(f, pattern, nodes, step.densities[part.switches, k])
            step.moments |= {(group, k): moments for group in part.groups}
    step.write_densities()
    step.write_moments()
    return f


def _by_covariances(layout: Layout, is_later: bool) -> Formulas:
    f = Formulas()
    step = _Step(Inputs(f, layout, is_later, False))
    step.forward({})
    step.backward({})
    return f


def _along(layout: Layout, has_marks: bool) -> Formulas:
    f, sweep, keys = Formulas(), layout.question.sweep, layout.message
    first = _Step(Inputs(f, layout, sweep is Sweep.CONTINUE, True))
    given = {key: f.total([f.read(k), f.read(k + len(keys))]) for k, key in enumerate(keys * (sweep is Sweep.CONTINUE))}
    message, marked, outputs = first.forward(given), list[Value](), list[Value]()
    if sweep is not Sweep.SMOOTH:
        first.backward({})

    def at_marks(message: Moments) -> None:
        for column, key in product(range(2 * has_marks), keys):
            marked.append(state := f.state(ZERO))
            f.carry(state, f.select(f.read(layout.columns[None] + column, True), message[key], state))

    f.begin(Block.FORWARD)
    later, states = _Step(Inputs(f, layout, True, True)), {key: f.state(message[key]) for key in keys}
    at_marks(states)
    for key, x in later.forward(states).items():
        f.carry(states[key], x)
    if sweep is not Sweep.SMOOTH:
        later.backward({})
        f.begin(Block.ONCE)
        outputs += (f.add(Op.ROUNDED, (f.final(state),)) for state in states.values())
        outputs += [f.minus(f.final(state), high) for state, high in zip(states.values(), outputs)]
    elif layout.question.groups:
        f.begin(Block.BACKWARD)
        states = {key: f.state(ZERO) for key in keys}
        for key, x in (message := later.backward(states)).items():
            f.carry(states[key], x)
        at_marks(message)
        f.begin(Block.ONCE)
        first.backward({key: f.final(state) for key, state in states.items()})
    f.begin(Block.ONCE)
    outputs += [*map(f.final, marked), *[ZERO] * (4 * len(keys) * has_marks - len(marked))]
    for k, x in enumerate(outputs):
        f.write(k, x)
    return f


class _Step:
    """All the parts at one step. Its messages are over the carried variables, by their positions in the first step."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.f, self.layout = inputs, inputs.f, inputs.layout
        self.densities = defaultdict[tuple[Group, int], Density](Density)  # by the switches and their setting
        self.moments: dict[tuple[int, int], Moments] = {}  # by the group and the setting of its switches
        self.filters: list[tuple[Part, int, Filter]] = []
        # These are read now, since a column's derivative is written by the one block that reads it.
        known = self.layout.known.intersection(chain(*self.layout.question.groups))
        self.cells = {v: inputs.read(("cell", v)) for v in sorted(known)}

    def _order(self, part: Part) -> list[Visit]:
        inputs, question = self.inputs, self.layout.question
        # Of cells that settle each other, the first has the density. That must not depend on the other evidence.
        in_turn = [v for v in part.nodes if v in question.exact and v in question.observed]
        if len(in_turn) > 1:
            in_turn.sort(key=ranks(inputs.structure, self.layout.count).__getitem__)
        parents, past = {v: inputs.parents(v) for v in part.nodes}, part.carried if inputs.is_later else ()
        return visits(parents, past, part.carried.values(), _groups(part, inputs), in_turn)

    def forward(self, message: Moments) -> Moments:
        layout, left = self.layout, Moments()
        orders = list(map(self._order, layout.parts))
        widths = [(layout.size(part.switches), x.width) for part, order in zip(layout.parts, orders) for x in order]
        check_work(sum(3 * copies * width**2 for copies, width in widths), max((x for _, x in widths), default=0))
        exact = layout.question.exact & layout.needed
        for part, order in zip(layout.parts, orders):
            keys = [key for key in layout.message if key[0] in part.carried.values()] if part.carried else []
            start = {_earlier(part, key): message[key] for key in keys if message}
            for k, setting in enumerate(layout.settings(part.switches)):
                self.filters.append((part, k, own := Filter(self.f, start, exact, layout.has_atoms)))
                nodes = {v: self.inputs.node(v, setting) for v in part.nodes}
                own.forward(order, nodes, _groups(part, self.inputs), self.densities[part.switches, k])
                left |= {key: own.belief[key] for key in keys}
        self.write_densities()
        return left

    def backward(self, message: Moments) -> Moments:
        left = Moments()
        for part, k, own in self.filters:
            later = {key: x for key, x in message.items() if key[0] in part.carried.values()}
            said = own.backward(later)
            left |= {key: said[_earlier(part, key)] for key in later}
            self.moments |= {(group, k): moments for group, moments in own.moments.items()}
        self.write_moments()
        return left

    def write_densities(self) -> None:
        for (switches, k), density in self.densities.items():
            self.write(self.layout.weights[switches] + k, density.log(self.f))
            if self.layout.has_atoms:
                self.write(self.layout.weights[switches] + self.layout.size(switches) + k, self.f.total(density.atoms))

    def write_moments(self) -> None:
        layout = self.layout
        for g, group in enumerate(layout.question.groups):
            keys = [*zip(group), *(pair(*x) for x in product(group, group))]
            for k, key in product(range(layout.size(layout.switches[g])), enumerate(keys)):
                self.write(
                    layout.moments[g] + k * len(keys) + key[0], self._moment(self.moments.get((g, k), {}), key[1])
                )

    def _moment(self, found: Mapping[Group, Value], key: Group) -> Value:
        if not self.inputs.is_later and max(key) in self.layout.now:
            return self.f.constant(math.nan)
        if self.cells.keys().isdisjoint(key):
            return found[key]
        return self.cells[key[0]] if len(key) == 1 else ZERO

    def write(self, column: int, x: Value) -> None:
        self.f.write(column, x, self.inputs.by_step)


def _earlier(part: Part, key: Group) -> Group:
    past = {v: k for k, v in part.carried.items()}
    return tuple(past[v] for v in key)
