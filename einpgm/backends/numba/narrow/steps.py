"""A program as arrays, and where its values lie within one row's bounds."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from einpgm.compiler import inlined
from einpgm.program import Op, Program

# Where a value lies. Only the first kind is computed, and leaves out the states that are out of bounds.
NARROWED, EXCHANGED, CONSTANT = range(3)
# A step's lists. `FIXED` has each axis that it takes, followed by the step that has the code.
OWN, REDUCED, FIXED, DEAD = range(4)


class Steps(NamedTuple):
    """Those of the program, and then a copy for each output. A row's memory starts with its inputs and outputs."""

    ops: np.ndarray  # 0 where there is nothing to do
    args: np.ndarray  # two for each, with a one for any that it lacks
    homes: np.ndarray
    places: np.ndarray
    starts: np.ndarray  # of each list
    lists: np.ndarray
    constants: np.ndarray
    sizes: np.ndarray
    codes: np.ndarray  # for each axis, the input that observes it, or -1
    sparse: np.ndarray  # the steps that are tables with a zero
    inputs: int
    outputs: int


class Row(NamedTuple):
    """What changes from row to row."""

    lows: np.ndarray  # for each axis, the first state within bounds
    counts: np.ndarray  # and how many there are
    places: np.ndarray
    strides: np.ndarray  # of each axis in a result and its two arguments; zero between steps
    loops: np.ndarray  # for each: its length, those three strides, and how far it has got
    scratch: np.ndarray
    spill: np.ndarray  # for a vector


def steps_of(program: Program, tables: Sequence[np.ndarray]) -> Steps:
    steps, first_output = program.steps, program.input_starts[-1]
    constants, end, codes, sparse = [np.arange(2.0)], 2, [-1] * len(program.sizes), []
    heads, lists, one = list[Sequence[int]](), list[Sequence[int]](), len(steps)
    for i, ((op, args, axes, detail, _), dead) in enumerate(zip(steps, program.last_read)):
        fixed = [*zip(detail, args[1:])] if op is Op.TAKE else [(axes[0], args[0])] if op is Op.INDICATOR else []
        for axis, code in fixed:
            if steps[code].op is Op.CODE:
                codes[axis] = program.input_starts[steps[code].detail]
        if op is Op.TABLE:
            heads.append((0, one, one, CONSTANT, end))
            constants.append(table := tables[detail].ravel())
            end += len(table)
            sparse += [i] * (not table.all())
        elif op in (Op.FILL, Op.INDICATOR):  # within bounds, an indicator is one
            heads.append((0, one, one, CONSTANT, end))
            constants.append(np.full(1, 1.0 if args else detail))
            end, axes = end + 1, ()
        elif not args:
            heads.append((0, one, one, EXCHANGED, program.input_starts[detail]))
        else:
            args = args[:1] if fixed else args
            heads.append((op, *(*args, one)[:2], NARROWED, 0))
        reduced = {axis for arg in args for axis in steps[arg].axes}.difference(axes, detail if op is Op.TAKE else ())
        lists += axes, sorted(reduced), [*chain(*fixed)], [k for k in dead if k not in program.output_places]
    heads.append((0, one, one, CONSTANT, 1))
    lists += [()] * 4
    for i, start in zip(program.outputs, program.output_starts):
        heads.append((Op.SUM, i, one, EXCHANGED, first_output + start))
        lists += steps[i].axes, (), (), ()
    ops, x, y, homes, places = np.array(heads, np.int64).T.copy()
    starts = np.array([0, *accumulate(map(len, lists))])
    flat, *rest = (np.fromiter(part, np.int64) for part in (chain(*lists), program.sizes, codes, sparse))
    ends = first_output, program.output_starts[-1]
    return Steps._make((ops, np.stack([x, y], 1), homes, places, starts, flat, np.concatenate(constants), *rest, *ends))


def row_for(steps: Steps) -> Row:
    axes, zeros = len(steps.sizes), partial(np.zeros, dtype=np.int64)
    scratch = zeros(2 * len(steps.ops) + 3 * axes + 64)
    return Row(zeros(axes), zeros(axes), steps.places.copy(), zeros((axes, 3)), zeros((66, 5)), scratch, np.empty(8))


@inlined
def span(steps: Any, i: int, kind: int) -> slice:
    """One of step i's lists."""
    return slice(steps.starts[4 * i + kind], steps.starts[4 * i + kind + 1])


@inlined
def every_axis(steps: Any, i: int) -> slice:
    """Step i's own, and then those that it reduces."""
    return slice(steps.starts[4 * i + OWN], steps.starts[4 * i + REDUCED + 1])


@inlined
def product(row: Any, axes: np.ndarray) -> int:
    total = 1
    for axis in axes:
        total *= row.counts[axis]
    return total


@inlined
def locate(steps: Any, row: Any, i: int, k: int) -> int:
    """Where the first entry of value i that is within bounds lies. Its strides go into column k."""
    axes, place, stride, is_whole = steps.lists[span(steps, i, OWN)], row.places[i], 1, steps.homes[i] != NARROWED
    for j in range(len(axes) - 1, -1, -1):
        axis = axes[j]
        row.strides[axis, k] = stride
        place += stride * row.lows[axis] * is_whole
        stride *= steps.sizes[axis] if is_whole else row.counts[axis]
    return place
