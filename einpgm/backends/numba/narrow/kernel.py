"""Runs the steps of one row within its bounds."""

import math
from typing import Any

import numpy as np

from einpgm.backends.numba.narrow.steps import CONSTANT, FIXED, OWN, Row, Steps, every_axis, locate, product, span
from einpgm.compiler import compiled, inlined
from einpgm.compiler.flags import alarms
from einpgm.program import Op
lazy from einpgm.backends.numba import lanes as v

SUM, MAX, TAKE, ARGMAX, DRAW = map(int, (Op.SUM, Op.MAX, Op.TAKE, Op.ARGMAX, Op.DRAW))
DIVIDE, LOG = int(Op.DIVIDE), int(Op.LOG)
_EIGHT, _FOUR, _TWO, _ONE = ((0.0,) * width for width in (8, 4, 2, 1))


def outputs(steps: Steps, row: Row, inputs: np.ndarray, memory: np.ndarray) -> np.ndarray | None:
    """For a row that is prepared; None if plain floats may not do."""
    results = memory[steps.inputs : steps.inputs + steps.outputs]
    memory[: steps.inputs], results[:] = inputs, 0
    return results.copy() if alarms() and _run(steps, row, memory, alarms()) else None


@compiled
def _run(steps: Any, row: Any, memory: np.ndarray, alarms: int) -> bool:
    """Whether it raised none of the flags."""
    v.clear_flags(alarms)
    for i, op in enumerate(steps.ops):
        if not op:
            continue
        a, b = steps.args[i, 0], steps.args[i, 1]
        x = steps.constants if steps.homes[a] == CONSTANT else memory
        y = steps.constants if steps.homes[b] == CONSTANT else memory
        o, p, q = locate(steps, row, i, 0), locate(steps, row, a, 1), locate(steps, row, b, 2)
        fixed, axes = steps.lists[span(steps, i, FIXED)], steps.lists[every_axis(steps, i)]
        for k in range(0, len(fixed), 2):
            axis = fixed[k]
            p += row.strides[axis, 1] * (int(memory[row.places[fixed[k + 1]]]) - row.lows[axis])
            row.strides[axis, 1] = 0
        depth = _nest(row, axes)
        if op == ARGMAX:
            memory[o] = row.lows[axes[0]] + _argmax(x, p, row.loops[0, 0], row.loops[0, 2])
            continue
        if op == DRAW:
            memory[o] = row.lows[axes[0]] + _draw(x, p, row.loops[0, 0], row.loops[0, 2], y[q])
            continue
        adds = row.loops[0, 1] == 0  # whether it comes to an entry more than once
        for j in range(2, depth):
            adds |= row.loops[j, 1] == 0
        for k in range(product(row, steps.lists[span(steps, i, OWN)]) if adds else 0):
            memory[np.uint64(o + k)] = 0
        _walk(op, row, depth, adds, (memory, x, y), o, p, q)
    return not v.test_flags(alarms)


@inlined
def _nest(row: Any, axes: np.ndarray) -> int:
    """Make loops of the axes, and return how many. The first goes across lanes, and the second is a reduction."""
    loops, depth = row.loops, 0
    for j in range(len(axes) - 1, -1, -1):
        count, strides = row.counts[axes[j]], row.strides[axes[j]]
        if count > 1:
            together = depth > 0  # axes that lie side by side share a loop
            for k in range(3 * together):
                together &= strides[k] == loops[depth - 1, 0] * loops[depth - 1, 1 + k]
            if together:
                loops[depth - 1, 0] *= count
            else:
                _set(loops, depth, count, strides[0], strides[1], strides[2])
                depth += 1
        strides[0] = strides[1] = strides[2] = 0
    if depth == 0:
        _set(loops, 0, 1, 1, 0, 0)
        depth = 1
    best = 0
    for j in range(1, depth):
        best = j if _cost(loops, j) < _cost(loops, best) else best
    _move(loops, best, 0)
    _set(loops, depth, 1, 0, 0, 0)
    best = depth
    for j in range(1, depth):
        best = j if loops[j, 1] == 0 and loops[j, 0] > loops[best, 0] else best
    _move(loops, best, 1)
    depth += best == depth
    _set(loops, depth, 1, 1, 0, 0)
    return max(depth, 3)


@inlined
def _cost(loops: np.ndarray, j: int) -> float:
    """Of a term, if this loop goes across lanes. Entries that lie apart are moved one by one."""
    n = loops[j, 0]
    vectors = n // 8 + (n & 1) + (n >> 1 & 1) + (n >> 2 & 1) + 16 * (loops[j, 1] == 0)
    return vectors / n + 0.25 * (loops[j, 1] > 1) + 0.5 * (loops[j, 2] > 1) + 0.5 * (loops[j, 3] > 1)


@inlined
def _set(loops: np.ndarray, j: int, count: int, so: int, sx: int, sy: int) -> None:
    loops[j, 0], loops[j, 1], loops[j, 2], loops[j, 3] = count, so, sx, sy


@inlined
def _move(loops: np.ndarray, source: int, target: int) -> None:
    for j in range(source, target, -1):
        for k in range(4):
            loops[j, k], loops[j - 1, k] = loops[j - 1, k], loops[j, k]


@inlined
def _argmax(x: np.ndarray, p: int, count: int, stride: int) -> int:
    best = 0
    for k in range(1, count):
        best = k if x[p + k * stride] > x[p + best * stride] else best
    return best


@inlined
def _draw(x: np.ndarray, p: int, count: int, stride: int, uniform: float) -> int:
    """The last positive weight that starts at or below the mark."""
    total = start = 0.0
    drawn = 0
    for k in range(count):
        total += x[p + k * stride]
    for k in range(count):
        drawn = k if x[p + k * stride] > 0 and start <= uniform * total else drawn
        start += x[p + k * stride]
    return drawn


@inlined
def _walk(op: int, row: Any, depth: int, adds: bool, arrays: Any, o: int, p: int, q: int) -> None:
    """The loops after the third turn like an odometer."""
    loops, j = row.loops, 0
    while j < depth:
        if op == MAX:
            _block(True, adds, arrays, (o, p, q), row)
        elif op in (SUM, TAKE):
            _block(False, adds, arrays, (o, p, q), row)
        else:
            _each(op, arrays, (o, p, q), loops)
        j = 3
        while j < depth and loops[j, 4] == loops[j, 0] - 1:
            back, loops[j, 4] = loops[j, 4], 0
            o, p, q, j = o - back * loops[j, 1], p - back * loops[j, 2], q - back * loops[j, 3], j + 1
        if j < depth:
            loops[j, 4] += 1
            o, p, q = o + loops[j, 1], p + loops[j, 2], q + loops[j, 3]


@inlined
def _block(top: bool, adds: bool, arrays: Any, at: Any, row: Any) -> None:
    n = row.loops[0, 0]
    if n >= 8:
        _lanes(_EIGHT, range(0, n & -8, 8), top, adds, arrays, at, row)
    if n & 4:
        _lanes(_FOUR, range(n & -8, n & -4, 4), top, adds, arrays, at, row)
    if n & 2:
        _lanes(_TWO, range(n & -4, n & -2, 2), top, adds, arrays, at, row)
    if n & 1:
        _lanes(_ONE, range(n & -2, n), top, adds, arrays, at, row)


@inlined
def _lanes(lanes: Any, starts: range, top: bool, adds: bool, arrays: Any, at: Any, row: Any) -> None:
    """The three inner loops, over the part of the first that `starts` has."""
    (out, x, y), (o, p, q), loops, width = arrays, at, row.loops, len(lanes)
    so, sx, sy, m, rx, ry = loops[0, 1], loops[0, 2], loops[0, 3], loops[1, 0], loops[1, 2], loops[1, 3]
    zero = v.literal(lanes, 0.0)
    for _ in range(loops[2, 0]):
        total, i = zero, starts.start
        while i < starts.stop:
            a, b = p + i * sx, q + i * sy
            if sx == 1 and sy == 0:
                for k in range(m):
                    total = _join(total, v.scale(v.read(lanes, x, a + k * rx), y[np.uint64(b + k * ry)]), top)
            elif sx == 0 and sy == 1:
                for k in range(m):
                    total = _join(total, v.scale(v.read(lanes, y, b + k * ry), x[np.uint64(a + k * rx)]), top)
            else:
                for k in range(m):
                    total = _join(total, v.times(_load(lanes, x, a + k * rx, sx), _load(lanes, y, b + k * ry, sy)), top)
            if so == 1:
                v.put(out, o + i, _join(total, v.read(lanes, out, o + i), top) if adds else total)
            elif so or i + width == starts.stop:
                v.put(row.spill, 0, total)
                for k in range(width):
                    place, part = np.uint64(o + (i + k) * so), row.spill[k]
                    out[place] = part if not adds else max(out[place], part) if top else out[place] + part
            i, total = i + width, zero if so else total
        o, p, q = o + loops[2, 1], p + loops[2, 2], q + loops[2, 3]


@inlined
def _join(x: Any, y: Any, maximum: bool) -> Any:
    return v.if_above(y, x, y, x) if maximum else v.plus(x, y)


@inlined
def _load(lanes: Any, x: np.ndarray, index: int, stride: int) -> Any:
    if stride == 1:
        return v.read(lanes, x, index)
    return v.gather(lanes, x, index, stride) if stride else v.literal(lanes, x[np.uint64(index)])


@inlined
def _each(op: int, arrays: Any, at: Any, loops: np.ndarray) -> None:
    out, x, y = arrays
    for j in range(loops[2, 0]):
        o, p, q = at[0] + j * loops[2, 1], at[1] + j * loops[2, 2], at[2] + j * loops[2, 3]
        for k in range(loops[0, 0]):
            entry, place = x[p + k * loops[0, 2]], o + k * loops[0, 1]
            if op == DIVIDE:
                out[place] = entry and entry / y[q + k * loops[0, 3]]
            elif op == LOG:
                out[place] = math.log(entry)
            else:  # EXP, since `NARROW` refuses any other
                out[place] = math.exp(entry)
