"""Runs a tape, with a row or a sequence in each lane. It is compiled as it stands, or runs on NumPy's vectors."""

from typing import Any

import numpy as np

from einpgm.gaussian.engine import arithmetic as ar
from einpgm.gaussian.engine.formulas import Block, Op

SUM, SELECT, INVERSE, LOGS, IS_NUMBER, SIZE, ROOT, ROUNDED, CHECK, CONSTANT, SHARED, READ, WRITE = range(Op.WRITE + 1)
READ_STEP, WRITE_STEP, STATE, FINAL, KEEP, SAVE, RESTORE, PACK = range(Op.READ_STEP, Op.END)
FORWARD, BACKWARD = int(Block.FORWARD), int(Block.BACKWARD)
U1, U2, U3, U4, U5 = map(np.uint64, [1, 2, 3, 4, 5])  # an unsigned index needs no test of its sign


def run(xp: Any, width: int, stride: int, tape: Any, memory: Any, cases: Any, steps: Any) -> None:
    """`stride` is the floats in a slot. `cases` and `steps` have flat columns, and each case's lane is its position."""
    code, blocks, constants, shared, saved = tape
    slots, history, scalars = memory
    inputs, outputs, doubts, lengths, starts = cases
    step_inputs, step_outputs, rows = steps
    for first in range(-width, len(doubts), width):  # the shared block comes before any case
        for block in range(1) if first < 0 else range(1, len(blocks)):
            kind, lane_0 = blocks[block, 0], max(first, 0)
            longest = int(lengths[lane_0])  # since the cases are sorted
            for k in range(longest - 1 if kind >= FORWARD else 1):
                step = k + 1 if kind == FORWARD else longest - 1 - k if kind == BACKWARD else 0
                i = np.uint64(blocks[block, 1])
                while True:
                    while code[i] == SUM:  # most are, and these need no jump
                        j = i + U5
                        x, result, scaled = ar.load(xp, slots, code[j]), code[i + U1], j + np.uint64(code[i + U4])
                        added, i, j = j + np.uint64(code[i + U2]), j + np.uint64(code[i + U3]), j + U1
                        while j < scaled:
                            factor = ar.scalar(xp, scalars[code[j]], scalars[code[j] + U1])
                            x = ar.plus_product(xp, x, factor, ar.load(xp, slots, code[j + U1]))
                            j += U2
                        while j < added:
                            x = ar.plus_product(xp, x, ar.load(xp, slots, code[j]), ar.load(xp, slots, code[j + U1]))
                            j += U2
                        while j < i:
                            x = ar.minus_product(xp, x, ar.load(xp, slots, code[j]), ar.load(xp, slots, code[j + U1]))
                            j += U2
                        ar.store(xp, slots, result, ar.settled(xp, x))
                    op, result, detail, j = code[i], code[i + U1], code[i + U2], i + U5
                    i = j + np.uint64(code[i + U3])
                    if op == SELECT:
                        yes, no = ar.load(xp, slots, code[j + U1]), ar.load(xp, slots, code[j + U2])
                        x = ar.select(xp, ar.load(xp, slots, code[j]), yes, no)
                    elif op == INVERSE:
                        x = ar.inverse(xp, ar.load(xp, slots, code[j]), ar.load(xp, slots, code[j + U1]))
                    elif op == LOGS:
                        logs = ar.empty_product(xp)
                        while j < i:
                            test = ar.load(xp, slots, code[j])
                            logs = ar.with_factor(xp, logs, test, ar.load(xp, slots, code[j + U1]))
                            j += U2
                        x = ar.log(xp, logs)
                    elif op == IS_NUMBER:
                        x = ar.is_number(xp, ar.load(xp, slots, code[j]))
                    elif op == SIZE:
                        x = ar.size(xp, ar.load(xp, slots, code[j]))
                    elif op == ROOT:
                        x = ar.root(xp, ar.load(xp, slots, code[j]))
                    elif op == ROUNDED:
                        x = ar.rounded(xp, ar.load(xp, slots, code[j]))
                    elif op == CHECK:
                        scale, least = ar.load(xp, slots, code[j + U1]), ar.load(xp, slots, code[j + U2])
                        x, before = (
                            ar.doubted(xp, ar.load(xp, slots, code[j]), scale, least),
                            ar.read(xp, doubts, lane_0),
                        )
                        x = ar.select(xp, ar.remaining(xp, lengths, lane_0, step), ar.select(xp, x, x, before), before)
                        ar.write(xp, doubts, lane_0, x)
                        continue
                    elif op == CONSTANT:
                        x = ar.literal(xp, constants[detail])
                    elif op == SHARED:
                        x = ar.literal(xp, shared[detail])
                    elif op == READ:
                        x = ar.read(xp, inputs, np.int64(detail) * len(doubts) + first)
                    elif op == WRITE:
                        ar.write(xp, outputs, np.int64(detail) * len(doubts) + first, ar.load(xp, slots, code[j]))
                        continue
                    elif op == READ_STEP:
                        ar.store(xp, slots, result, ar.literal(xp, 0.0))
                        for lane in range(width):
                            if step < lengths[first + lane]:
                                cell = step_inputs[np.uint64(np.int64(detail) * rows + starts[first + lane] + step)]
                                slots[np.uint64(np.int64(result) * stride + lane)] = cell
                        continue
                    elif op == WRITE_STEP:
                        for lane in range(width):
                            if step < lengths[first + lane]:
                                cell = slots[np.uint64(np.int64(code[j]) * stride + lane)]
                                step_outputs[np.uint64(np.int64(detail) * rows + starts[first + lane] + step)] = cell
                        continue
                    elif op == KEEP:
                        active = ar.remaining(xp, lengths, lane_0, step)
                        x = ar.select(xp, active, ar.load(xp, slots, code[j]), ar.load(xp, slots, result))
                    elif op == SAVE:
                        ar.store(xp, history, step * saved + np.int64(detail), ar.load(xp, slots, code[j]))
                        continue
                    elif op == RESTORE:
                        x = ar.load(xp, history, step * saved + np.int64(detail))
                    elif op == PACK:  # as the number and its negative, each with its low part
                        start = np.int64(code[j]) * stride
                        high, low = slots[start], slots[start + width] if stride > width else 0.0
                        for part, number in enumerate((high, low, -high, -low)):
                            scalars[np.int64(detail) + part] = number
                        continue
                    else:
                        break
                    ar.store(xp, slots, result, x)
        if first < 0 and doubts[0]:
            doubts[:] = 1
            return
