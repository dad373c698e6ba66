"""Formulas in running order, with their memory assigned."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from einpgm.gaussian.engine.formulas import ONE, ZERO, Block, Formulas, Op, Value

_EFFECTS = Op.CHECK, Op.WRITE, Op.WRITE_STEP


class Instruction(NamedTuple):
    op: Op
    result: Value  # or -1
    reads: list[Value]
    detail: int = 0
    scaled: int = 0


@dataclass(frozen=True)
class Tape:
    """An instruction is its op, the slot of its result, a detail, its length, another detail, and the slots it reads.

    A sum reads its first addend, then the factors of its terms: those with a scalar, the others to add, and the others
    to subtract. Its details are where the second kind and the first kind end.
    """

    code: np.ndarray
    blocks: np.ndarray  # the kind of each, and where its code starts
    constants: np.ndarray
    slots: int
    scalars: int
    saved: int  # values at each step, for a later loop


def tape_of(formulas: Formulas) -> Tape:
    blocks, constants, saved = _instructions(formulas)
    shared, packed = {x.result for x in blocks[0][1]}, dict[Value, int]()
    for _, instructions in blocks[1:]:
        instructions[:] = (_with_scalars(x, shared, packed) if x.op is Op.SUM else x for x in instructions)
    blocks[0][1].extend(Instruction(Op.PACK, -1, [x], place) for x, place in packed.items())
    lasting = {ZERO, ONE, *formulas.carries}  # and any value that another block reads from its slot
    for _, instructions in blocks:
        own = {x.result for x in instructions}
        lasting.update(value for x in instructions for value in x.reads if value not in own)
    code, starts, free, slots, count = list[int](), [], list[int](), dict[Value, int](), 0
    for kind, instructions in blocks:
        starts.append((kind, len(code)))
        last_reads = {value: k for k, x in enumerate(instructions) for value in x.reads}
        for k, (op, result, reads, detail, scaled) in enumerate(instructions):
            places = [slots[x] if x >= 0 else ~x for x in reads]
            free += (slots.pop(x) for x in dict.fromkeys(reads) if x >= 0 and last_reads[x] == k and x not in lasting)
            if result >= 0 and result not in slots:
                is_new = not free or result in lasting  # a shared value outlives the rows, so it takes no used slot
                slots[result], count = count if is_new else free.pop(), count + is_new
            code += op, slots.get(result, 0), detail, len(places), scaled, *places
        code += Op.END, 0, 0, 0, 0
    arrays = np.array(code, np.uint32), np.array(starts, np.int64), np.array(constants, float)
    return Tape(*arrays, count, 4 * len(packed), saved)


def _with_scalars(total: Instruction, shared: set[Value], packed: dict[Value, int]) -> Instruction:
    """A factor that is shared becomes the complement of its place among the scalars."""
    reads, scaled, others = total.reads, list[int](), (list[Value](), list[Value]())
    for k in range(1, len(reads), 2):
        a, b, is_subtracted = reads[k], reads[k + 1], k >= total.detail
        a, b = (b, a) if b in shared else (a, b)
        if a in shared:
            scaled += ~(packed.setdefault(a, 4 * len(packed)) + 2 * is_subtracted), b
        else:
            others[is_subtracted].extend((a, b))
    reads = [reads[0], *scaled, *others[0], *others[1]]
    return Instruction(Op.SUM, total.result, reads, len(reads) - len(others[1]), 1 + len(scaled))


def _instructions(formulas: Formulas) -> tuple[list[tuple[Block, list[Instruction]]], list[float], int]:
    """Those of each block; the constants; and how many values are saved."""
    nodes, homes, uses = formulas.nodes, formulas.homes, _uses(formulas)
    loops = {k for k, kind in enumerate(formulas.blocks) if kind in (Block.FORWARD, Block.BACKWARD)}
    members: list[list[Value]] = [[] for _ in formulas.blocks]
    for value, home in enumerate(homes):
        if uses[value]:
            members[home].append(value)
    kept = {x for k in loops for value in members[k] for x in _needs(formulas, value) if k != homes[x] in loops}
    saved = {x: k for k, x in enumerate(sorted(kept))}
    finals = {value: node[1][0] for value, node in enumerate(nodes) if node[0] is Op.FINAL}
    blocks, constants, fresh = [], list[float](), len(nodes)
    for k, kind in enumerate(formulas.blocks):
        states = [x for x in members[k] if x in formulas.carries]
        body = _fused(formulas, members[k], uses, constants)
        body += [Instruction(Op.KEEP, x, [formulas.carries[x][1]]) for x in states]
        names, instructions = dict(finals), list[Instruction]()
        instructions += [Instruction(Op.SAVE, -1, [x], saved[x]) for x in states if x in saved]
        for op, result, reads, detail, _ in body:
            for x in reads:
                if x in saved and homes[x] != k and x not in names:
                    names[x], fresh = fresh, fresh + 1
                    instructions.append(Instruction(Op.RESTORE, names[x], [], saved[x]))
            instructions.append(Instruction(op, result, [names.get(x, x) for x in reads], detail))
            if result in saved and op is not Op.KEEP:
                instructions.append(Instruction(Op.SAVE, -1, [result], saved[result]))
        if states:
            firsts = (formulas.carries[x][0] for x in states)
            blocks.append((Block.ONCE, [Instruction(Op.SUM, x, [finals.get(y, y)]) for x, y in zip(states, firsts)]))
        if instructions:
            blocks.append((kind, instructions))
    return blocks, constants, len(saved)


def _needs(formulas: Formulas, value: Value) -> tuple[Value, ...]:
    return formulas.carries.get(value) or formulas.nodes[value][1]


def _uses(formulas: Formulas) -> list[int]:
    """How often each value is read on the way to an output."""
    uses = [int(value <= ONE or node[0] in _EFFECTS) for value, node in enumerate(formulas.nodes)]
    stack = [value for value, count in enumerate(uses) if count]
    while stack:
        for x in _needs(formulas, stack.pop()):
            uses[x] += 1
            if uses[x] == 1:
                stack.append(x)
    return uses


def _fused(formulas: Formulas, members: list[Value], uses: list[int], constants: list[float]) -> list[Instruction]:
    """A sum that only one other sum adds becomes part of that one, which spares storing it."""
    sums: dict[Value, tuple[list[Value], list[Value]]] = {}
    for value in members:
        op, reads, detail, _ = formulas.nodes[value]
        if op is Op.SUM:
            plus, minus = list[Value](), list(reads[2 * detail :])
            for a, b in zip(reads[: 2 * detail : 2], reads[1::2]):
                if b == ONE and uses[a] == 1 and a in sums:
                    more, less = sums.pop(a)
                    plus, minus = _joined(plus, more), _joined(minus, less)
                else:
                    plus += a, b
            sums[value] = plus, minus
    instructions = list[Instruction]()
    for value in members:
        op, reads, detail, _ = formulas.nodes[value]
        if value in sums:
            plus, minus = sums[value]
            k = next((k for k in range(0, len(plus), 2) if plus[k + 1] == ONE), None)
            first, plus = (ZERO, plus) if k is None else (plus[k], plus[:k] + plus[k + 2 :])
            instructions.append(Instruction(op, value, [first, *plus, *minus], 1 + len(plus)))
        elif op is Op.CONSTANT:
            instructions.append(Instruction(op, value, [], len(constants)))
            constants.append(detail)
        elif op not in (Op.SUM, Op.STATE, Op.FINAL):
            instructions.append(Instruction(op, -1 if op in _EFFECTS else value, list(reads), detail or 0))
    return instructions


def _joined(a: list[Value], b: list[Value]) -> list[Value]:
    """The longer list grows, so that a chain of sums takes linear time."""
    short, long = sorted([a, b], key=len)
    long += short
    return long
