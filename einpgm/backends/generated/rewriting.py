"""A loop's program in the form that is quickest as dense code."""

from collections.abc import Iterable, Sequence

import numpy as np

from einpgm.program import Axes, Builder, Op, Program, Role
from einpgm.program.loops import Loop, weighted, without_logs


def rewritten(loop: Loop, dtype: np.dtype) -> Program:
    """It takes the loop's inputs, each row's weight in the sums, and minus the largest of each of the `raw_logs`.

    Its outputs are the results, and then numbers that underflow in `dtype` if plain floats will not do.
    """
    function, tiny = weighted(loop.function), float(np.finfo(dtype).tiny)
    program = without_logs(function, tiny).program
    builder, leaves, guards = _Simplifier(program.sizes, (), program.inputs), {}, []

    def read(j: int) -> int:
        return builder.add(Op.INPUT, (), program.inputs[j].axes, j)

    for j in (function.argument_spans[k].start for k in loop.raw_logs):
        shift = builder.input(Role.LEVEL, j)
        leaves[Op.INPUT, j] = builder.plus(read(j), shift)
        minus = builder.contract([shift, builder.add(Op.FILL, (), (), -1)])
        leaves[Op.INPUT, 0] = builder.plus(leaves.get((Op.INPUT, 0), read(0)), minus)
    small = builder.add(Op.FILL, (), (), tiny)  # type: ignore[arg-type]
    for j, x in enumerate(program.inputs):
        if x.role is Role.LOG_MESSAGE:  # which must be zero
            guards.append(builder.contract([builder.contract([read(j), small]), small]))
    return builder.finish([*program.rewritten(builder, leaves), *guards])


class _Simplifier(Builder):
    def add(self, op: Op, args: Sequence[int], axes: Iterable[int], detail: int | Axes = 0) -> int:
        steps, axes = self.steps, tuple(axes)
        fills = [steps[arg].detail if steps[arg].op is Op.FILL else None for arg in args]
        if op is Op.EXP and fills == [0]:
            return self.one(axes)
        if op is Op.SUM and 0 in fills:
            return self.add(Op.FILL, (), axes, 0)
        for arg, other, fill in zip(args, args[::-1], fills[::-1]) if len(args) == 2 else ():
            is_neutral = (op, fill) in ((Op.SUM, 1), (Op.ADD, 0)) and set(self.axes(other)) <= set(axes)
            if is_neutral and self.axes(arg) == axes:
                return arg
            if op is Op.MAX and steps[arg].op is Op.EXP and self._is_large(arg, self.axes(other), axes):
                return self._in_logs(steps[arg].args[0], other, axes)
        return super().add(op, args, axes, detail)

    def _is_large(self, i: int, *others: Axes) -> bool:
        entries = [np.prod([self.sizes[axis] for axis in axes]) for axes in (self.axes(i), *others)]
        return self.steps[i].by_row and entries[0] > 2 * sum(entries[1:])

    def _in_logs(self, logs: int, weights: int, axes: Axes) -> int:
        """A maximum of sums, which needs the exponential of its result alone."""
        sums = self.plus(logs, self.add(Op.LOG, [weights], self.axes(weights)))
        return self.add(Op.EXP, [self.add(Op.MAX, [sums], axes)], axes)
