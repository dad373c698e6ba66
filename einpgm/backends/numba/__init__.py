"""The compiled engines: the tape and the narrow one. This module says what they take, without loading LLVM."""

import math
from enum import IntEnum

import numpy as np

from einpgm import costs
from einpgm.backends.base import Engine, Estimate, Footprint, Tables
from einpgm.backends.numpy import dense
from einpgm.program import LOOKUP_COST, Op, Program

TAPE = Engine("numba")
NARROW = Engine("narrow", frozenset(Op) - {Op.ADD, Op.IS_ZERO}, derivatives=False, negative_numbers=False)


class Effort(IntEnum):
    """How much is done to make a tape faster. Each includes those before it."""

    NONE = 0
    MERGE = 1  # sums that are multiples of each other
    POLISH = 2
    UNROLL = 3


def density(tables: Tables, program: Program | None = None) -> float:
    """A guess at the share of terms that no zero kills. Each is a product of entries from several tables."""
    used = [tables[i] for i in program.tables] if program else tables
    return ((1 + sum(map(np.count_nonzero, used))) / (1 + sum(table.size for table in used))) ** 3


def tape_footprint(program: Program, terms: float, held_bytes: int = 0, thread_bytes: int = 1) -> Footprint:
    seconds = costs.TAPE_TERM * terms + costs.TAPE_OUTPUT * program.output_starts[-1]
    row_bytes = 8 * program.signature.entries + 8
    return Footprint(held_bytes, thread_bytes, row_bytes, costs.TAPE_CALL, seconds, costs.TAPE_LONE_ROW * seconds)


def tape_estimate(program: Program, density: float) -> Estimate:
    steps, terms = program.steps, sum(program.scalar_work)
    row_terms = sum(
        min(work, LOOKUP_COST * size) if step.op is Op.TAKE and not steps[step.args[0]].by_row else work
        for step, work, size in zip(steps, program.scalar_work, program.entries)
        if step.by_row
    )
    building = costs.BUILDING_TAPE_STEP * len(steps) + costs.BUILDING_TAPE_TERM * (1 + density) * terms
    return Estimate(tape_footprint(program, row_terms * density), building)


def narrow_least(program: Program) -> Footprint:
    """For rows that leave next to nothing possible, but with room for any. Its blocks of memory are rounded up."""
    whole, steps = dense.estimate(program).footprint, len(program.steps) + len(program.outputs)
    held = 8 * sum(map(program.size, program.tables.values())) + 160 * steps
    thread_bytes = whole.shared_bytes + 2 * whole.row_bytes + 128 * steps
    return Footprint(
        held, thread_bytes, 8 * program.signature.entries + 8, 0, costs.NARROW_ROW + costs.NARROW_STEP * steps
    )


def narrow_estimate(program: Program, density: float, seen: float | None) -> Estimate:
    """`seen` is the chance that a variable with gaps is observed in a row; by default, a half."""
    seen = 0.5 if seen is None else seen
    steps, least = program.steps, narrow_least(program)
    share = [1.0] * len(program.sizes)
    for axis in (step.axes[0] for step in steps if step.op is Op.INDICATOR):
        share[axis] = 1 - seen + seen / program.sizes[axis]
    terms = sum(
        work * math.prod(map(share.__getitem__, {*steps[step.args[0]].axes, *steps[step.args[-1]].axes}))
        for step, work in zip(steps, program.work)
        if step.args
    )
    seconds = least.row_seconds + costs.NARROW_TERM * terms * density
    return Estimate(least._replace(row_seconds=seconds), costs.BUILDING_NARROW_STEP * len(steps))
