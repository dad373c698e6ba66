"""Formulas in running order, with their memory assigned."""

from dataclasses import dataclass

import numpy as np

from einpgm.gaussian.engine.formulas import ONE, ZERO, Block, Formulas, Op, Value

_EFFECTS = Op.CHECK, Op.WRITE, Op.WRITE_STEP
Instruction = tuple[Op, Value, list[Value], int]  # with its result, the values that it reads, and a detail


@dataclass(frozen=True)
class Tape:
    """An instruction is its op, the slot of its result, a detail, how many slots it reads, and those slots."""

    code: np.ndarray
    blocks: np.ndarray  # the kind of each, and where its code starts and ends
    constants: np.ndarray
    slots: int
    saved: int  # values at each step, for a later loop


def tape_of(formulas: Formulas) -> Tape:
    blocks, constants, saved = _instructions(formulas)
    # A value that another block reads keeps its slot, unless it is saved at each step.
    lasting = {ZERO, ONE, *formulas.carries}
    for _, instructions in blocks:
        own = {result for _, result, _, _ in instructions}
        lasting.update(x for _, _, reads, _ in instructions for x in reads if x not in own)
    code, spans, free, slots, count = list[int](), [], list[int](), dict[Value, int](), 0
    for kind, instructions in blocks:
        start = len(code)
        last_reads = {x: k for k, (_, _, reads, _) in enumerate(instructions) for x in reads}
        for k, (op, result, reads, detail) in enumerate(instructions):
            places = [slots[x] for x in reads]
            free += (slots.pop(x) for x in dict.fromkeys(reads) if last_reads[x] == k and x not in lasting)
            if result >= 0 and result not in slots:
                is_new = not free or result in lasting  # a shared value outlives the rows, so it takes no used slot
                slots[result], count = count if is_new else free.pop(), count + is_new
            code += op, slots.get(result, 0), detail, len(places), *places
        spans.append((kind, start, len(code)))
    return Tape(np.array(code, np.uint32), np.array(spans, np.int64), np.array(constants, float), count, saved)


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
        body += [(Op.KEEP, x, [formulas.carries[x][1]], 0) for x in states]
        names, instructions = dict(finals), list[Instruction]()
        instructions += [(Op.SAVE, -1, [x], saved[x]) for x in states if x in saved]
        for op, result, reads, detail in body:
            for x in reads:
                if x in saved and homes[x] != k and x not in names:
                    names[x], fresh = fresh, fresh + 1
                    instructions.append((Op.RESTORE, names[x], [], saved[x]))
            instructions.append((op, result, [names.get(x, x) for x in reads], detail))
            if result in saved and op is not Op.KEEP:
                instructions.append((Op.SAVE, -1, [result], saved[result]))
        if states:
            firsts = (formulas.carries[x][0] for x in states)
            blocks.append((Block.ONCE, [(Op.SUM, x, [finals.get(y, y)], 0) for x, y in zip(states, firsts)]))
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
    """A sum that only one other sum adds becomes part of that one, which spares storing it.

    A sum reads its first addend, then the factors of its terms. Its detail is how many terms are added.
    """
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
            instructions.append((op, value, [first, *plus, *minus], len(plus) // 2))
        elif op is Op.CONSTANT:
            instructions.append((op, value, [], len(constants)))
            constants.append(detail)
        elif op not in (Op.SUM, Op.STATE, Op.FINAL):
            instructions.append((op, -1 if op in _EFFECTS else value, list(reads), detail or 0))
    return instructions


def _joined(a: list[Value], b: list[Value]) -> list[Value]:
    """The longer list grows, so that a chain of sums takes linear time."""
    short, long = sorted([a, b], key=len)
    long += short
    return long
