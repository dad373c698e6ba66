"""Finds a long row's best states with one axis fixed at each of its own in turn.

Those rows are narrower still, stay in cache, and can run side by side.
"""

from collections import Counter

import numpy as np

from einpgm.engines.narrow import bounds, kernel
from einpgm.engines.narrow.steps import Steps, row_for
from einpgm.machine import in_threads
from einpgm.planning.program import Op, Program

_SHARE = 0.8  # of the work that must have the axis, since the rest is repeated
_MOST_STATES = 10  # which is how often it is repeated
_CANDIDATES = 8


def axes_to_split(program: Program, steps: Steps, inputs: np.ndarray) -> list[int]:
    """Those whose best state is chosen. The one that leaves the least work for these inputs comes first."""
    work, row = Counter[int](), row_for(steps)
    for step, terms in zip(program.steps, program.work):
        if step.op in (Op.SUM, Op.MAX):
            work.update(dict.fromkeys({axis for arg in step.args for axis in program.steps[arg].axes}, terms))
    chosen = {program.steps[step.args[0]].axes[0] for step in program.steps if step.op is Op.ARGMAX}
    chosen = {axis for axis in chosen if program.sizes[axis] <= _MOST_STATES}

    def left(axis: int) -> int:
        own = _fixing(steps, axis)
        return sum(bounds.prepare(own, row, np.append(inputs, state))[0] for state in range(program.sizes[axis]))

    least = _SHARE * sum(program.work)
    return sorted((axis for axis, terms in work.most_common(_CANDIDATES) if axis in chosen and terms > least), key=left)


def best(steps: Steps, inputs: np.ndarray, axis: int, states: range, blocks: list[np.ndarray]) -> np.ndarray | None:
    """The outputs at the state with the highest score, or None if some state fails. Each thread has a block."""
    steps, waiting, found = _fixing(steps, axis), iter(states), dict[int, np.ndarray]()

    def share(k: int, _: int) -> None:
        row = row_for(steps)
        for state in waiting:
            _, entries = bounds.prepare(steps, row, np.append(inputs, state))
            if entries > len(blocks[k]) or (out := kernel.outputs(steps, row, inputs, blocks[k])) is None:
                return
            found[state] = out

    in_threads(share, len(blocks))
    return max(map(found.__getitem__, states), key=lambda out: out[0]) if len(found) == len(states) else None


def _fixing(steps: Steps, axis: int) -> Steps:
    """With one more input, which observes the axis."""
    codes = steps.codes.copy()
    codes[axis] = steps.inputs
    return steps._replace(codes=codes)
