"""The tapes of one loop. The quickest assume the most about its numbers."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from einpgm import machine
from einpgm.backends.loops.parts import Part, parts_read, parts_written
from einpgm.backends.numba.tape import TapeExecutable
from einpgm.circuit.nodes import circuit_of
from einpgm.errors import TooLargeError
from einpgm.program import Builder, Op, Program, Role
from einpgm.program.function import Function
from einpgm.program.loops import Kind, Loop, weighted, without_logs

_TINY = float(np.finfo(float).tiny)


class Version(NamedTuple):
    engine: TapeExecutable
    given: list[Part]
    made: list[Part]


def is_shared_log(program: Program) -> list[bool]:
    return [x.role is Role.LOG_WEIGHTS and not x.per_row for x in program.inputs]


def version_of(loop: Loop, raised: bool, logs: bool) -> Version:
    """If `raised`, the shared logs come with their exponential taken. Without `logs`, the messages must have none."""
    function = weighted(loop.function)
    results = function.program.outputs[: function.result_spans[-1].stop]
    program = replace(function.program, outputs=results) if logs else without_logs(function, _TINY).program
    program = _raised(program) if raised else program
    circuit = circuit_of(program, function.tables, machine.available_memory() // 2, lookups=False)
    if circuit is None:
        raise TooLargeError(f"A tape of up to {sum(program.scalar_work):.2g} terms does not fit in memory.")
    engine = TapeExecutable(program, circuit, _summed(loop, function, program), False, False)
    return Version(engine, parts_read(loop, program), parts_written(loop, program))


def _raised(program: Program) -> Program:
    builder, new, shared = Builder(program.sizes, (), program.inputs), list[int](), is_shared_log(program)
    for op, args, axes, detail, _ in program.steps:
        is_raised = op is Op.EXP and (x := program.steps[args[0]]).op is Op.INPUT and shared[x.detail]
        new.append(new[args[0]] if is_raised else builder.add(op, [new[arg] for arg in args], axes, detail))
    return builder.finish([new[i] for i in program.outputs])


def _summed(loop: Loop, function: Function, program: Program) -> np.ndarray:
    summed = np.zeros(program.output_starts[-1], bool)
    for kind, (start, stop) in zip(loop.results, pairwise(function.result_bounds)):
        summed[start:stop] = kind is Kind.SHARED
    return summed
