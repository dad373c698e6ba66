"""A function that runs along sequences, and the loops that are its derivatives.

Every argument and result is a matrix with a column for each entry. Its kind says what the rows are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import compress, pairwise
from typing import Any

from einpgm.arrays import Array
from einpgm.program.function import Function, Group, by_row, continuing, pullback, pushforward, regrouped
from einpgm.program.signature import Name, Role
from einpgm.program.steps import Builder, Op, Program

LEAST_WEIGHT = 1e-30  # of a message that is not held as a log; it is near the bottom of float32


class Kind(IntEnum):
    ROW = 0  # one for each row of the evidence; a result is zero where no sequence comes
    SEQUENCE = 1  # an argument holds at each step of its sequence, and a result is the sum over them
    CARRIED = 2  # the same, but each step's result replaces the argument, of which it is the k-th of this kind too
    SHARED = 3  # one row: an argument holds everywhere, and a result is the sum of all
    IGNORED = 4


@dataclass(frozen=True, eq=False)
class Loop:
    """Sequence s visits the rows starts[s] + k * stride, for each k below lengths[s]."""

    function: Function
    arguments: tuple[Kind, ...]
    results: tuple[Kind, ...]
    stride: int = 1
    in_reverse: bool = False  # whether k goes down

    @cached_property
    def carried(self) -> list[tuple[int, int]]:
        """The position of each carried argument, and that of its result."""
        each = ([k for k, kind in enumerate(kinds) if kind is Kind.CARRIED] for kinds in (self.arguments, self.results))
        return list(zip(*each))

    @cached_property
    def is_sweep(self) -> bool:
        """Or else a static query. A sweep's first argument is each row's level."""
        return any(x.role is Role.LEVEL for x in self.function.program.inputs)

    @cached_property
    def raw_logs(self) -> list[int]:
        """A sweep's log weights by row. An engine may take any number off a row of them, and add it to the level."""
        inputs, spans = self.function.program.inputs, self.function.argument_spans
        by_row = [k for k, kind in enumerate(self.arguments) if kind is Kind.ROW and self.is_sweep]
        return [k for k in by_row if inputs[spans[k].start].role is Role.LOG_WEIGHTS]

    def argument_shapes(self, rows: int, sequences: int, arguments: Sequence[Array]) -> list[tuple[int, int]]:
        """Once any single row that stands for all is repeated."""
        lines = {Kind.ROW: rows, Kind.SEQUENCE: sequences, Kind.CARRIED: sequences}
        return [(lines.get(kind, x.shape[0]), x.shape[1]) for kind, x in zip(self.arguments, arguments)]

    def shapes(self, rows: int, sequences: int) -> list[tuple[int, int]]:
        """Of the results."""
        counts = {Kind.ROW: rows, Kind.SHARED: 1}
        bounds = pairwise(self.function.result_bounds)
        return [(counts.get(kind, sequences), stop - start) for kind, (start, stop) in zip(self.results, bounds)]

    def replayed(self, arguments: Sequence[Array], results: Sequence[Array]) -> list[Array]:
        """The first arguments of a derivative, given the results of `with_history`."""
        history = dict(zip((k for k, _ in self.carried), results[len(results) - len(self.carried) :]))
        return [history.get(k, x) for k, x in enumerate(arguments)]


@lru_cache(maxsize=64)
def once(function: Function) -> Loop:
    """For sequences of one row."""
    sides = function.arguments, function.results
    arguments, results = (tuple(Kind.ROW if group.by_row else Kind.SHARED for group in side) for side in sides)
    return Loop(function, arguments, results)


@lru_cache(maxsize=64)
def loop_of(
    program: Program,
    tables: Sequence[Any],
    given: tuple[tuple[tuple[Name, ...], Kind], ...],
    kept: int,
    carried: int,
    stride: int,
    decodes: bool,
) -> Loop:
    """A sweep. It takes each row's level, the `given` groups of inputs, of which the last is shared, and the tables.

    It returns each sequence's ln Z beside its level, each row's first `kept` entries, and the last `carried` ones.
    Unless it `decodes`, those are split into weights and log weights, as messages are.
    """
    *groups, (shared, _) = given
    program, inputs = _with_level(program), [name for names, _ in groups for name in names]
    builder, (first, level, *answers) = regrouped(program, tables, [(Role.LEVEL, 0), *inputs], shared)
    ends = [end - 2 for end in program.output_starts[3:]]
    parts = (
        [i for i, end in zip(answers, ends) if end <= kept],
        [i for i, end in zip(answers, ends) if end > ends[-1] - carried],
    )
    guards = [builder.steps[i].args[0] for i in dict.fromkeys([first, *(parts[0] + parts[1]) * (not decodes)])]
    outputs = [part if decodes else _split(builder, part) for part in parts]
    kinds = Kind.ROW, *(kind for _, kind in given)
    counts = 1, *(len(names) for names, _ in groups), len(builder.inputs) - len(inputs) - 1
    function = Function(
        builder.finish([first, level, *outputs[0], *outputs[1], *guards]),
        tables,
        tuple(Group(count, kind is not Kind.SHARED) for count, kind in zip(counts, kinds)),
        (Group(2, True), *(Group(len(part), True) for part in outputs)),
    )
    last = Kind.CARRIED if Kind.CARRIED in kinds else Kind.SEQUENCE
    return Loop(function, kinds, (Kind.SEQUENCE, Kind.ROW, last), stride)


def _with_level(program: Program) -> Program:
    builder, (first, *rest) = continuing(program)[0], program.outputs
    return builder.finish([first, builder.input(Role.LEVEL, 0), *rest], program.is_derivative)


def _split(builder: Builder, steps: Sequence[int]) -> list[int]:
    """Weights, then log weights. A zero stays a weight, and so keeps its derivative; any other number is a log."""
    weights, logs = [], []
    for i in steps:
        zero = builder.add(Op.IS_ZERO, [i], axes := builder.axes(i))
        weights.append(builder.plus(builder.add(Op.IS_ZERO, [zero], axes), builder.add(Op.SUM, [i, zero], axes)))
        logs.append(builder.add(Op.LOG, [builder.plus(i, zero)], axes))
    return weights + logs


def without_logs(function: Function, tiny: float) -> Function:
    """For messages whose log weights are all zero. Its own are too.

    Its guards are numbers that fall below `tiny` where a weight should have been a log. The derivatives of `_split`
    hold for any way of splitting a number, so they need not know which was used.
    """
    program, steps = function.program, function.program.steps
    builder, outputs, guards = Builder(program.sizes, (), program.inputs), [], []
    for i in program.outputs[: function.result_spans[-1].stop]:
        if steps[i].op is Op.ADD and steps[steps[i].args[0]].op is Op.IS_ZERO:
            guards.append(i := steps[steps[i].args[1]].args[0])
        outputs.append(i)
    logs = [j for j, x in enumerate(program.inputs) if x.role is Role.LOG_MESSAGE]
    zeros = {(Op.INPUT, j): builder.add(Op.FILL, (), program.inputs[j].axes, 0) for j in logs}
    new = replace(program, outputs=(*outputs, *guards)).rewritten(builder, zeros)
    for k, i in enumerate(outputs):
        if steps[i].op is Op.LOG and steps[steps[i].args[0]].op is Op.ADD:
            new[k] = builder.add(Op.FILL, (), steps[i].axes, 0)
    small = builder.add(Op.FILL, (), (), tiny / LEAST_WEIGHT)  # type: ignore[arg-type]
    new[len(outputs) :] = [builder.contract([i, small]) for i in new[len(outputs) :]]
    return replace(function, program=builder.finish(new))


@lru_cache(maxsize=64)
def with_history(loop: Loop) -> Loop:
    """It also returns each carried argument as every row met it."""
    if not loop.carried:
        return loop
    function, program = loop.function, loop.function.program
    builder, spans = continuing(program)[0], [function.argument_spans[k] for k, _ in loop.carried]
    history = [builder.add(Op.INPUT, (), program.inputs[j].axes, j) for span in spans for j in span]
    outputs = *program.outputs[: function.result_spans[-1].stop], *history, *function.guards
    results = function.results + tuple(Group(len(span), True) for span in spans)
    function = replace(function, program=builder.finish(outputs, program.is_derivative), results=results)
    return replace(loop, function=function, results=loop.results + (Kind.ROW,) * len(spans))


def with_carried(chosen: Sequence[bool], kinds: Sequence[Kind]) -> tuple[bool, ...]:
    """A derivative reaches whatever is carried."""
    return tuple(kind is Kind.CARRIED or (x and kind is not Kind.IGNORED) for x, kind in zip(chosen, kinds))


@lru_cache(maxsize=64)
def linearised(loop: Loop, changing: tuple[bool, ...]) -> Loop:
    """As `pushforward`, from the `replayed` arguments and then the tangents."""
    known = tuple(Kind.ROW if kind is Kind.CARRIED else kind for kind in loop.arguments)
    arguments = known + tuple(compress(loop.arguments, changing))
    return replace(loop, function=pushforward(loop.function, changing), arguments=arguments)


@lru_cache(maxsize=64)
def transposed(loop: Loop, linear: tuple[bool, ...], seeded: tuple[bool, ...]) -> Loop:
    """As `pullback`. It runs the other way."""
    known = tuple(Kind.IGNORED if chosen else kind for kind, chosen in zip(loop.arguments, linear))
    arguments, results = known + tuple(compress(loop.results, seeded)), tuple(compress(loop.arguments, linear))
    return Loop(pullback(loop.function, linear, seeded), arguments, results, loop.stride, not loop.in_reverse)


@lru_cache(maxsize=64)
def by_sequence(loop: Loop, mapped: tuple[bool, ...]) -> Loop:
    """The same loop with these arguments, and every result, given for each sequence if they were shared."""
    arguments = tuple(Kind.SEQUENCE if x and kind is Kind.SHARED else kind for kind, x in zip(loop.arguments, mapped))
    results = tuple(Kind.SEQUENCE if kind is Kind.SHARED else kind for kind in loop.results)
    by_rows = tuple(group.by_row or kind is Kind.SEQUENCE for group, kind in zip(loop.function.arguments, arguments))
    return replace(loop, function=by_row(loop.function, by_rows), arguments=arguments, results=results)


@lru_cache(maxsize=64)
def weighted(function: Function) -> Function:
    """With a last argument that multiplies each row's part in the sums, so that a spare row can count for nothing."""
    program = function.program
    builder, outputs = continuing(program)[0], list(program.outputs)
    weight, varying = builder.input(Role.ROW_WEIGHT, 0), set[int]()
    for i, step in enumerate(program.steps):
        if not varying.isdisjoint(step.args) or (step.by_row and not step.args and program.inputs[step.detail].per_row):
            varying.add(i)

    def times_weight(i: int, depth: int) -> int:
        """A product takes it in its smallest factor."""
        op, args, axes, _, _ = program.steps[i]
        factors = [arg for arg in args if arg in varying] if op is Op.SUM and depth else []
        if not factors or program.entries[least := min(factors, key=program.entries.__getitem__)] > program.entries[i]:
            return builder.add(Op.SUM, [i, weight], axes)
        k = args.index(least)
        return builder.add(op, [*args[:k], times_weight(least, depth - 1), *args[k + 1 :]], axes)

    for group, span in zip(function.results, function.result_spans):
        for k in () if group.by_row else span:
            outputs[k] = times_weight(outputs[k], 4)
    arguments = *function.arguments, Group(1, True)
    return replace(function, program=builder.finish(outputs, program.is_derivative), arguments=arguments)
