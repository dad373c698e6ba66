"""Which columns of a loop's arrays a version of its program has any use for."""

from collections.abc import Callable
from typing import NamedTuple

from einpgm.program import Op, Program
from einpgm.program.loops import Kind, Loop


class Part(NamedTuple):
    position: int  # of an argument or a result
    kind: int
    column: int
    entry: int  # of the program's inputs or outputs
    entries: int


def parts_read(loop: Loop, program: Program) -> list[Part]:
    read = {step.detail for step in program.steps if step.op in (Op.INPUT, Op.CODE)}
    return _parts(loop.arguments, loop.function.argument_spans, program.input_starts, read.__contains__)


def parts_written(loop: Loop, program: Program) -> list[Part]:
    """The other columns are zero."""
    written = [program.steps[i].op is not Op.FILL or program.steps[i].detail != 0 for i in program.outputs]
    return _parts(loop.results, loop.function.result_spans, program.output_starts, written.__getitem__)


def _parts(
    kinds: tuple[Kind, ...], spans: list[range], starts: list[int], is_used: Callable[[int], bool]
) -> list[Part]:
    parts = []
    for k, (kind, span) in enumerate(zip(kinds, spans)):
        if kind < Kind.SHARED and (used := list(filter(is_used, span))):
            first, stop = starts[used[0]], starts[used[-1] + 1]
            parts.append(Part(k, int(kind), first - starts[span.start], first, stop - first))
    return parts
