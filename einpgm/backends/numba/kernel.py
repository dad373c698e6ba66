"""Takes rows through a tape block by block, and notes the blocks that plain floats may not do for."""

from typing import Any

import numpy as np

from einpgm.circuit.instructions import LINE
from einpgm.compiler import compiled, inlined
lazy from einpgm.backends.numba import lanes as v


@inlined
def block(code: int, tape: Any, slots: np.ndarray, sums: np.ndarray, ends: Any, logs: bool) -> None:
    """`code` is an interpreter's or an unrolled tape's, and takes `meanings.Arguments`."""
    inputs, out, source, place = ends
    program = len(tape.runs), tape.runs, tape.targets, tape.a, tape.b, tape.c
    v.invoke(code, (*program, slots, sums, inputs, inputs.shape[1], source, out, out.shape[1], place, logs))


@compiled
def run(
    code: int,
    width: int,
    unrolled: int,
    tape: Any,
    slots: np.ndarray,
    sums: np.ndarray,
    ends: Any,
    todo: np.ndarray,
    alarms: int,
    logs: bool,
) -> int:
    """Run the blocks of `width` rows that are marked in `todo`, and unmark those that raise no flag in `alarms`.

    `ends` has the inputs and the outputs, and then the column of each at which the rows start.
    `unrolled` is 0 or the code that takes the blocks whose outputs are whole cache lines.
    Returns how many blocks raised a flag. After a few in a row it stops, and leaves the rest marked.
    """
    (inputs, out, source, place), rows = ends, len(todo)
    failures = streak = 0
    failed = v.test_flags(alarms) != 0  # clearing them takes much longer than reading them
    for first in range(0, rows, width):
        if not todo[first]:
            continue
        row = min(first, rows - width)  # the last block overlaps the one before it
        if failed:
            v.clear_flags(alarms)
        is_lined = unrolled and (width | out.shape[1] | np.int64(out.ctypes.data) // 8 + place + row) % LINE == 0
        for r in range(row, row + width, LINE if is_lined else width):
            block(unrolled if is_lined else code, tape, slots, sums, (inputs, out, source + r, place + r), logs)
        failed = v.test_flags(alarms) != 0
        for r in range(row if failed else first, min(first + width, rows)):
            todo[r] = failed
        failures += failed
        streak = streak + 1 if failed else 0
        if streak == 4:
            break
    return failures
