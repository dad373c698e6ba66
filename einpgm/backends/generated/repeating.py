"""Runs a repeated block as generated code, for as long as plain floats are enough."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from einpgm.backends.base import FLOAT64, Tables
from einpgm.backends.generated.engine import Generated, lanes_for
from einpgm.program import Input, Name, Op, Program, Role
from einpgm.program.function import Function, Group, regrouped
from einpgm.program.loops import Kind, Loop
from einpgm.program.repeat import Repeat, Scan
from einpgm.threads import stop_if_failed

_LONGEST = 0.05  # seconds in the code, where Ctrl-C cannot reach
_SPARE = Role.ROW_WEIGHT, -1  # a column that nothing reads


def run(program: Program, tables: Tables, repeat: Repeat, given: tuple[Name, ...], scan: Scan) -> Scan:
    """Returns what is left to do. `given` names the inputs in `scan.given`."""
    shape = scan.given.values.shape[1], scan.kept.shape[1], scan.carried, scan.stride
    (generated, used), carry = _generated(program, repeat, given, *shape), scan.carry.values
    before = scan.before.values if repeat.earlier is not None else carry[:0]
    if generated is None or not min(carry.min(initial=0), before.min(initial=0)) >= 0:
        return scan
    count, shared = len(scan.starts), np.concatenate([[], *(tables[i].ravel() for i in used)])
    sweep, done = generated.sweep(FLOAT64, lanes_for(count, FLOAT64)), 0
    size = 1 + int(_LONGEST / (count * generated.row_seconds))
    while done < scan.lengths.max():
        stop_if_failed()
        course = np.array([scan.starts + done * scan.stride, (scan.lengths - done).clip(0, size)], np.int32)
        firsts, last = np.zeros(count), np.empty((count, scan.carried))
        arrays = *course, scan.given.values, before, carry, shared, firsts, scan.kept, last
        addresses = np.array([x.ctypes.data for x in arrays], np.intp)
        addresses[3] -= abs(scan.stride) * before.strides[0]
        if not sweep.run(addresses.ctypes.data, 0, count):
            break
        scan.firsts[:] += firsts
        carry[:], done = last, done + size
    lengths = (scan.lengths - done).clip(0)
    order = scan.order[: np.count_nonzero(lengths)]
    return scan._replace(starts=scan.starts + done * scan.stride, lengths=lengths, order=order)


@lru_cache(maxsize=256)
def _generated(
    program: Program, repeat: Repeat, given: tuple[Name, ...], columns: int, kept: int, carried: int, stride: int
) -> tuple[Generated | None, list[int]]:
    """And the tables that its shared argument holds, so that one code serves every model of a structure."""
    program = repeat.specialised(program, logs=False)
    earlier, carry = ([(Role.MESSAGE, k)] * (k is not None) for k in (repeat.earlier, repeat.carried))
    groups: list[Any] = [list(given), earlier, carry + [(Role.CODE, v) for v in repeat.carried_codes]]
    if columns > program.signature.only(given).entries:
        program, groups[0] = replace(program, inputs=(*program.inputs, Input(*_SPARE))), [*given, _SPARE]
    tables = [None] * (1 + max(program.tables, default=0))
    builder, (first, *rest) = regrouped(program, tables, [*groups[0], *groups[1], *groups[2]], [])
    ends = [end - 1 for end in program.output_starts[2:]]
    answers = [i for i, end in zip(rest, ends) if end <= kept]
    last = [i for i, end in zip(rest, ends) if end > ends[-1] - carried]
    if not last or not groups[2] or any(builder.steps[i].op is Op.FILL for i in answers):  # which it leaves unwritten
        return None, []
    arguments = *(Group(len(names), True) for names in groups), Group(len(program.tables), False)
    results = tuple(Group(count, True) for count in (1, len(answers), len(last)))
    function = Function(builder.finish([first, *answers, *last]), tables, arguments, results)
    kinds = (Kind.ROW, Kind.ROW, Kind.CARRIED, Kind.SHARED), (Kind.SEQUENCE, Kind.ROW, Kind.CARRIED)
    return Generated.of(Loop(function, *kinds, stride), FLOAT64), list(program.tables)
