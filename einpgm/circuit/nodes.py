"""Lowers a program to an arithmetic circuit.

Every entry of every step is held as coefficient * node, where node 0 is one and node 1 is zero. Constants thus fold
as they go, a zero coefficient drops its terms, and scaling by a constant costs nothing at run time.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from einpgm.circuit.merging import fill_offsets, merge_terms
from einpgm.compiler import compiled
from einpgm.program import LOOKUP_COST, Axes, Op, Program, Step

# A node applies one of these to its terms c * a * b. LOOKUP and the first four may have several terms.
SUM, MAX, ARGMAX = 0, 1, 2
DRAW = 3  # the position of a term c * a, drawn with the uniform number b
DIVIDE, LOG, EXP = 4, 5, 6  # c * a / b, log(c * a), exp(c * a)
INDICATOR = 7  # 1 if a is c or is negative, else 0
LITERAL = 8  # c, which may have any magnitude
READ = 9  # entry c of the inputs
LOOKUP = 10  # the c of the term whose position is a
WRITE = 11  # c * a, into the outputs


class Circuit(NamedTuple):
    """Nodes in running order. Node i has the terms from starts[i] up to starts[i + 1]."""

    kinds: np.ndarray
    starts: np.ndarray
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    places: np.ndarray  # for each node that is a WRITE, its place in the outputs

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def select(self, nodes: np.ndarray, in_place: bool = False) -> Circuit:
        """These nodes, in this order. If they ascend, their terms may overwrite this circuit's."""
        number = np.zeros(len(self.kinds), np.int32)
        number[nodes] = np.arange(len(nodes))
        starts = np.append(0, np.cumsum(self.counts[nodes]))
        a, b, c = (x[: starts[-1]] if in_place else np.empty(starts[-1], x.dtype) for x in (self.a, self.b, self.c))
        _copy_terms(nodes, number, (self.starts, self.a, self.b, self.c), a, b, c)
        return Circuit(self.kinds[nodes], starts, a, b, c, self.places[nodes])


@compiled
def _copy_terms(nodes: np.ndarray, number: np.ndarray, old: Any, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """With indexing, the positions would take more memory than the terms do."""
    (starts, old_a, old_b, old_c), u = old, 0
    for node in nodes:
        for t in range(starts[node], starts[node + 1]):
            a[u], b[u], c[u] = number[old_a[t]], number[old_b[t]], old_c[t]
            u += 1


class Tensor(NamedTuple):
    axes: Axes
    coefficients: np.ndarray
    nodes: np.ndarray


_ONE = Tensor((), np.ones(1), np.zeros(1, np.int32))


def circuit_of(
    program: Program, tables: Sequence[np.ndarray], limit: int, bits: int = 128, lookups: bool = True
) -> Circuit | None:
    """The circuit, or None if building it would take more than `limit` bytes.

    Coefficients are kept within 2 ** bits of one.
    """
    writer = _Writer(program, tables, 2.0**bits, lookups)
    values: dict[int, Tensor] = {}
    places = []
    for i, step in enumerate(program.steps):
        if 80 * writer.terms + 64 * program.scalar_work[i] > min(limit, 80 << 30):
            return None
        x = values[i] = writer.step(step, [values[arg] for arg in step.args])
        for start in program.output_places.get(i, ()):
            writer.nodes(WRITE, x.axes, x.coefficients, x.nodes)
            places.append(np.arange(start, start + len(x.nodes)))
        for dead in program.last_read[i]:
            del values[dead]
    kinds, counts, a, b, c = map(np.concatenate, zip(*writer.parts))
    where = np.zeros(len(kinds), np.int32)
    where[kinds == WRITE] = np.concatenate(places)
    return Circuit(kinds, np.append(0, np.cumsum(counts)), a, b, c, where)


class _Writer:
    def __init__(self, program: Program, tables: Sequence[np.ndarray], limit: float, lookups: bool) -> None:
        self.program, self.tables, self.limit, self.lookups = program, tables, limit, lookups
        self.parts: list[tuple[np.ndarray, ...]] = []
        self.count = self.terms = 0
        self.indicators: dict[int, Tensor] = {}
        self.nodes(LITERAL, (), np.array([1.0, 0.0]))

    def append(self, kind: int, counts: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
        self.parts.append((np.full(len(counts), kind, np.int8), counts, a, b, c))
        self.count += len(counts)
        self.terms += len(c)

    def nodes(self, kind: int, axes: Axes, c: np.ndarray, a: Any = 0, b: Any = 0) -> Tensor:
        """A one-term node for each of `c`."""
        n = len(c)
        self.append(kind, np.ones(n, np.int32), np.full(n, a, np.int32), np.full(n, b, np.int32), c)
        return Tensor(axes, np.ones(n), np.arange(self.count - n, self.count, dtype=np.int32))

    def step(self, step: Step, args: list[Tensor]) -> Tensor:
        axes, size = step.axes, self.program.size(step.axes)
        match step.op:
            case Op.SUM | Op.MAX:
                return self.contract(SUM if step.op is Op.SUM else MAX, axes, *args)
            case Op.TABLE:
                return self.constant(axes, np.array(self.tables[step.detail], np.float64).ravel())
            case Op.FILL:
                return self.constant(axes, np.full(size, float(step.detail)))
            case Op.INPUT | Op.CODE:
                return self.nodes(READ, axes, self.program.input_starts[step.detail] + np.arange(float(size)))
            case Op.INDICATOR:
                return self.indicator(args[0], axes[0])
            case Op.TAKE if self.lookups and len(args[0].nodes) > LOOKUP_COST * size and not args[0].nodes.any():
                return self.lookup(args[0], step.detail, args[1:], axes)
            case Op.TAKE:
                x = args[0]
                for axis, code in zip(step.detail, args[1:]):
                    rest = tuple(other for other in x.axes if other != axis)
                    x = self.contract(SUM, rest, x, self.indicator(code, axis))
                return x
            case Op.ADD:  # a sum over a new axis that tells the two apart
                both = Tensor((), *(np.concatenate([x[k] for x in args]) for k in (1, 2)))
                outer, inner = np.arange(size), np.array([0, size])
                return self.merge(SUM, axes, both, _ONE, outer, 0 * outer, inner, 0 * inner)
            case Op.ARGMAX | Op.DRAW:
                x = _with_zero_nodes(args[0])
                kind, b = (DRAW, args[1].nodes) if step.op is Op.DRAW else (ARGMAX, 0)
                self.append(kind, np.array([len(x.nodes)], np.int32), x.nodes, 0 * x.nodes + b, x.coefficients)
                return Tensor((), np.ones(1), np.array([self.count - 1], np.int32))
            case Op.EXP if not args[0].coefficients.any():
                return self.constant(axes, np.ones(size))
            case Op.IS_ZERO:  # of x / x, since an indicator would take a tiny number for zero
                x = _with_zero_nodes(args[0])
                ratio = self.nodes(DIVIDE, axes, np.ones(size), x.nodes, x.nodes)
                return self.nodes(INDICATOR, axes, np.zeros(size), ratio.nodes)
            case Op.DIVIDE:
                x, y = args[0], _with_zero_nodes(args[1])
                i, j = self.offsets(axes, x, y)
                return self.nodes(DIVIDE, axes, x.coefficients[i] / y.coefficients[j], x.nodes[i], y.nodes[j])
        return self.nodes(LOG if step.op is Op.LOG else EXP, axes, args[0].coefficients, args[0].nodes)

    def constant(self, axes: Axes, values: np.ndarray) -> Tensor:
        nodes = np.zeros(len(values), np.int32)
        extreme = (values > self.limit) | ((values < 1 / self.limit) & (values > 0))
        if extreme.any():
            unique, which = np.unique(values[extreme], return_inverse=True)
            # Each is a product of two, because a thread that flushes denormals would read one as zero.
            shift = np.where(unique < 2.0**-900, 2.0**-200, 1)
            pair = (self.nodes(LITERAL, (), part).nodes for part in (unique / shift, shift))
            nodes[extreme] = self.nodes(SUM, (), np.ones(len(unique)), *pair).nodes[which]
            values[extreme] = 1
        return Tensor(axes, values, nodes)

    def indicator(self, code: Tensor, axis: int) -> Tensor:
        node = int(code.nodes[0])
        if node not in self.indicators:
            self.indicators[node] = self.nodes(INDICATOR, (axis,), np.arange(float(self.program.sizes[axis])), node)
        return self.indicators[node]

    def lookup(self, table: Tensor, fixed: Axes, codes: list[Tensor], axes: Axes) -> Tensor:
        """Take from a constant table by position, where a product with indicators would be long."""
        shape = self.program.shape(fixed)
        strides = np.array([math.prod(shape[k + 1 :]) for k in range(len(shape))], np.float64)
        nodes = np.concatenate([code.nodes for code in codes])
        if len(nodes) > 1:
            self.append(SUM, np.array([len(nodes)], np.int32), nodes, 0 * nodes, strides)
        c = table.coefficients[self.offsets(axes, table).T + self.offsets(fixed, table)]
        live = c.any(1)
        first, c = self.count, c[live]
        position = np.full(c.size, first - 1 if len(nodes) > 1 else nodes[0], np.int32)
        self.append(LOOKUP, np.full(len(c), c.shape[1], np.int32), position, 0 * position, c.ravel())
        return Tensor(axes, live.astype(np.float64), ((first - 1 + np.cumsum(live)) * live).astype(np.int32))

    def offsets(self, axes: Axes, *tensors: Tensor) -> np.ndarray:
        """For each tensor, where each combination of the states of `axes` lies in it."""
        walk, sizes = [self.program.shape(axes)], self.program.sizes
        for x in tensors:
            strides = dict(zip(x.axes[::-1], accumulate(map(sizes.__getitem__, x.axes[::-1]), mul, initial=1)))
            walk.append(tuple([strides.get(axis, 0) for axis in axes]))
        result = np.empty((len(tensors), math.prod(walk[0])), np.int64)
        fill_offsets(np.array(walk, np.int64), result)
        return result

    def contract(self, kind: int, axes: Axes, x: Tensor, y: Tensor = _ONE) -> Tensor:
        """Its entries are made in an order that goes through the larger operand once, so that they find it in cache."""
        inner = tuple(sorted({*x.axes, *y.axes}.difference(axes)))
        small, large = sorted((y, x), key=lambda z: np.count_nonzero(z.nodes))
        order = tuple(sorted(axes, key=lambda axis: (axis not in large.axes, axis not in small.axes)))
        made = self.merge(kind, order, x, y, *self.offsets(order, x, y), *self.offsets(inner, x, y))
        places = slice(None) if order == axes else self.offsets(axes, made)[0]
        return Tensor(axes, made.coefficients[places], made.nodes[places])

    def merge(self, kind: int, axes: Axes, x: Tensor, y: Tensor, *where: np.ndarray) -> Tensor:
        coefficients, nodes, *new = merge_terms(kind == MAX, *x[1:], *y[1:], *where, self.count, self.limit)
        self.append(kind, *new)
        return Tensor(axes, coefficients, nodes)


def _with_zero_nodes(x: Tensor) -> Tensor:
    """The same tensor, with its zeros as node 1 instead of as zero coefficients."""
    zero = x.coefficients == 0
    return Tensor(x.axes, x.coefficients + zero, np.where(zero, np.int32(1), x.nodes))
