"""A program as a function of a few packed arrays, and the functions that are its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array
from einpgm.program.derivatives import adjoints, dependents, tangents
from einpgm.program.signature import Name, Role
from einpgm.program.steps import Builder, Op, Program


class Group(NamedTuple):
    """Consecutive inputs or outputs of the program, which travel as one array of shape (entries, rows).

    Unless it is `by_row`, the array has one column: an argument holds for every row, and a result is their sum.
    """

    tensors: int
    by_row: bool


@dataclass(frozen=True, eq=False)
class Function:
    """The program's outputs are the results, then the guards.

    Plain floats are trusted for a row if none of its guards is near underflow.
    """

    program: Program
    tables: Sequence[Any]  # the constant ones, and None for the others
    arguments: tuple[Group, ...]
    results: tuple[Group, ...]

    @cached_property
    def takes_logs(self) -> bool:
        """Of any magnitude."""
        return bool(self.program.signature.keys(Role.LOG_WEIGHTS))

    @cached_property
    def is_linear(self) -> bool:
        """Whether it is a derivative."""
        return any(x.role in (Role.TANGENT, Role.COTANGENT) for x in self.program.inputs)

    def is_exact(self, least_guard: Array, bound: Array, dtype: np.dtype) -> Array:
        """Whether a row can be trusted to plain floats. `bound` limits what a guard gains from a unit of any entry."""
        # Each underflow costs a guard at most bound * tiny. A derivative divides by the guards twice.
        tiny, eps = float(np.finfo(dtype).tiny), float(np.finfo(dtype).eps)
        floor = tiny / eps * 2 * sum(self.program.work)
        floor = max(floor, tiny**0.5) if self.program.is_derivative else floor
        return (least_guard >= floor * bound) & (bound < tiny**-0.25)

    @cached_property
    def argument_spans(self) -> list[range]:
        return _spans(self.arguments)

    @cached_property
    def argument_bounds(self) -> list[int]:
        """Where in the input matrix each argument starts, and then where the last one ends."""
        return [0, *(self.program.input_starts[span.stop] for span in self.argument_spans)]

    @cached_property
    def result_spans(self) -> list[range]:
        return _spans(self.results)

    @cached_property
    def result_bounds(self) -> list[int]:
        """Where in the output matrix each result starts, and then where the guards do."""
        return [0, *(self.program.output_starts[span.stop] for span in self.result_spans)]

    @property
    def guards(self) -> tuple[int, ...]:
        return self.program.outputs[self.result_spans[-1].stop :]


def _spans(groups: Sequence[Group]) -> list[range]:
    return [range(*pair) for pair in pairwise(accumulate((group.tensors for group in groups), initial=0))]


def continuing(program: Program) -> tuple[Builder, dict[int, int]]:
    """A builder that continues `program`, and the step of each input that the program reads."""
    reads = {step.detail: i for i, step in enumerate(program.steps) if step.op is Op.INPUT}
    return Builder(program.sizes, program.steps, program.inputs), reads


def regrouped(
    program: Program, tables: Sequence[Any], by_row: Sequence[Name], shared: Sequence[Name]
) -> tuple[Builder, list[int]]:
    """A copy of the program and its outputs. Its inputs are in this order, and end with the tables that are None."""
    varying = [i for i in program.tables if tables[i] is None]
    program, builder, leaves = program.with_tables_as_inputs(varying, per_row=False), Builder(program.sizes), {}
    place = {(x.role, x.key): i for i, x in enumerate(program.inputs)}
    for k, name in enumerate([*by_row, *shared, *((Role.TABLE, i) for i in varying)]):
        i = place[name]
        leaves[Op.INPUT, i] = leaves[Op.CODE, i] = builder.input(*name, program.inputs[i].axes, k < len(by_row))
    return builder, program.rewritten(builder, leaves)


@lru_cache(maxsize=64)
def function_of(program: Program, tables: Sequence[Any], logs: bool, shared: tuple[Name, ...] = ()) -> Function:
    """From the codes, the other inputs by row, and the `shared` ones with the tables that are None, to the outputs.

    The first output is a log and the rest are quotients, as `planning.lowering` writes them. With `logs`, the
    results are the logs of those quotients.
    """
    codes, by_row = len(program.signature.codes), [name for name in program.signature.spans if name not in shared]
    builder, (first, *rest) = regrouped(program, tables, by_row, shared)
    guards = [builder.steps[i].args[0] for i in [first, *rest * logs]]
    if logs:
        rest = [builder.add(Op.LOG, [i], builder.axes(i)) for i in rest]
    arguments = Group(codes, True), Group(len(by_row) - codes, True), Group(len(builder.inputs) - len(by_row), False)
    return Function(
        builder.finish([first, *rest, *guards]), tables, arguments, (Group(1, True), Group(len(rest), True))
    )


@lru_cache(maxsize=64)
def pushforward(function: Function, changing: tuple[bool, ...]) -> Function:
    """Takes the arguments, then the tangents of those that are `changing`; returns the tangents of the results."""
    program = function.program
    builder, reads = continuing(program)
    chosen = [k for k, changes in enumerate(changing) if changes]
    inputs = {j: program.inputs[j] for k in chosen for j in function.argument_spans[k]}
    new = {j: builder.input(Role.TANGENT, j, x.axes, x.per_row) for j, x in inputs.items()}
    found = tangents(builder, {reads[j]: i for j, i in new.items() if j in reads}, len(program.steps))
    results = program.outputs[: function.result_spans[-1].stop]
    outputs = [found[i] if i in found else builder.add(Op.FILL, (), builder.axes(i), 0) for i in results]
    return replace(
        function,
        program=builder.finish([*outputs, *function.guards], is_derivative=True),
        arguments=function.arguments + tuple(function.arguments[k] for k in chosen),
    )


@lru_cache(maxsize=64)
def pullback(function: Function, linear: tuple[bool, ...], seeded: tuple[bool, ...]) -> Function:
    """The transpose in the `linear` arguments, which it ignores. The cotangents of `seeded` results follow them."""
    program = function.program
    builder, reads = continuing(program)
    wanted = [j for span, chosen in zip(function.argument_spans, linear) if chosen for j in span]
    steps = dependents(program.steps, (reads[j] for j in wanted if j in reads))
    seeds: dict[int, int] = {}
    for group, span in compress(zip(function.results, function.result_spans), seeded):
        for j, i in zip(span, program.outputs[span.start :]):
            seed = builder.input(Role.COTANGENT, j, builder.axes(i), group.by_row)
            seeds[i] = builder.plus(seeds[i], seed) if i in seeds else seed
    found = adjoints(builder, seeds, steps)
    zero = builder.add(Op.FILL, (), (), 0)
    outputs = [builder.arrange(found.get(reads.get(j, -1), zero), program.inputs[j].axes) for j in wanted]
    return replace(
        function,
        program=builder.finish([*outputs, *function.guards], is_derivative=True),
        arguments=function.arguments + tuple(group for group, chosen in zip(function.results, seeded) if chosen),
        results=tuple(group for group, chosen in zip(function.arguments, linear) if chosen),
    )


@lru_cache(maxsize=64)
def by_row(function: Function, arguments: tuple[bool, ...]) -> Function:
    """The same function with these arguments, and every result, given for each row."""
    inputs, spans = function.program.inputs, zip(function.argument_spans, arguments)
    inputs = tuple(inputs[j]._replace(per_row=chosen) for span, chosen in spans for j in span)
    return replace(
        function,
        program=replace(function.program, inputs=inputs),
        arguments=tuple(Group(group.tensors, chosen) for group, chosen in zip(function.arguments, arguments)),
        results=tuple(Group(group.tensors, True) for group in function.results),
    )
