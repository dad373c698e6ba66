"""Derivatives in reverse, as more formulas. The derivative of a loop is a loop the other way."""

from collections import defaultdict
from typing import NamedTuple

from einpgm.gaussian.engine.formulas import ONE, ZERO, Block, Formulas, Op, Term, Value

_REVERSED = {Block.FORWARD: Block.BACKWARD, Block.BACKWARD: Block.FORWARD}


class Shape(NamedTuple):
    """How many numbers and columns some formulas have."""

    shared: int
    reads: int
    step_reads: int
    writes: int
    step_writes: int

    @property
    def adjoint(self) -> Shape:
        """It also reads the derivative by each output. It writes that by each input, the shared ones last."""
        shared, reads, step_reads, writes, step_writes = self
        return Shape(shared, reads + writes, step_reads + step_writes, reads + shared, step_reads)


def adjoint(primal: Formulas, shape: Shape) -> Formulas:
    formulas = _Reverse(primal, shape).formulas
    written = {detail for op, _, detail, _ in formulas.nodes if op is Op.WRITE}
    for column in sorted(set(range(shape.adjoint.writes)) - written):
        formulas.write(column, ZERO)
    return formulas


class _Reverse:
    def __init__(self, primal: Formulas, shape: Shape) -> None:
        self.primal, self.shape, self.formulas = primal, shape, primal.copy()
        # The terms to add and to subtract, for the derivative by each value.
        self.pending: dict[Value, tuple[list[Term], list[Term]]] = defaultdict(lambda: ([], []))
        members: list[list[Value]] = [[] for _ in primal.blocks]
        for value, home in enumerate(primal.homes):
            members[home].append(value)
        self.finals = {node[1][0]: value for value, node in enumerate(primal.nodes) if node[0] is Op.FINAL}
        self.is_constant = list[bool]()
        for op, reads, *_ in primal.nodes:
            is_flat = op in (Op.CONSTANT, Op.IS_NUMBER, Op.SIZE)
            self.is_constant.append(is_flat or (bool(reads) and all(self.is_constant[x] for x in reads)))
        for k in reversed(range(len(members))):
            self.formulas.begin(Block.ONCE)
            if primal.blocks[k] in _REVERSED:
                self.loop(k, members[k])
            else:
                for value in reversed(members[k]):
                    self.pass_back(value)

    def loop(self, block: int, members: list[Value]) -> None:
        f, primal = self.formulas, self.primal
        states = [x for x in members if x in primal.carries]
        firsts = [self.taken(self.finals[x]) if x in self.finals else ZERO for x in states]
        f.begin(_REVERSED[primal.blocks[block]])
        outside, self.pending = self.pending, defaultdict(lambda: ([], []))
        for value in members:
            if value in outside:
                self.pending[value] = outside.pop(value)
        backs = [f.state(first) for first in firsts]
        for state, back in zip(states, backs):
            self.owe(primal.carries[state][1], back, ONE)
        for value in reversed(members):
            if value not in primal.carries:
                self.pass_back(value)
        for state, back in zip(states, backs):
            f.carry(back, self.taken(state))
        sums = {}
        for value in list(self.pending):
            if primal.blocks[primal.homes[value]] in _REVERSED:  # of an earlier loop, at the same step
                outside[value][0].append((self.taken(value), ONE))
            else:
                sums[value] = total = f.state(ZERO)
                f.carry(total, f.sum(total, *self.pending.pop(value)))
        self.pending = outside
        f.begin(Block.ONCE)
        for value, state in (*sums.items(), *((primal.carries[x][0], back) for x, back in zip(states, backs))):
            self.owe(value, f.final(state), ONE)

    def owe(self, value: Value, a: Value, b: Value, subtract: bool = False) -> None:
        if not self.is_constant[value]:
            self.pending[value][subtract].append((a, b))

    def taken(self, value: Value) -> Value:
        return self.formulas.sum(ZERO, *self.pending.pop(value, ()))

    def pass_back(self, value: Value) -> None:
        f, (op, reads, detail, _) = self.formulas, self.primal.nodes[value]
        if op in (Op.WRITE, Op.WRITE_STEP):
            by_step = op is Op.WRITE_STEP
            self.owe(reads[0], f.read(detail + (self.shape.step_reads if by_step else self.shape.reads), by_step), ONE)
            f.nodes[value] = Op.SUM, (), 0, f.homes[value]  # nothing reads it, so it goes
        elif op is Op.SHARED:
            f.write(self.shape.reads + detail, self.taken(value))
        elif op in (Op.READ, Op.READ_STEP):
            f.write(detail, self.taken(value), op is Op.READ_STEP)
        elif op is not Op.FINAL and (back := self.taken(value)):
            self.through(value, back)

    def through(self, value: Value, back: Value) -> None:
        f, (op, reads, detail, _) = self.formulas, self.primal.nodes[value]
        match op:
            case Op.SUM:
                for k, x in enumerate(reads):
                    self.owe(x, back, reads[k ^ 1], k >= 2 * detail)
            case Op.SELECT:
                self.owe(reads[1], f.select(reads[0], back, ZERO), ONE)
                self.owe(reads[2], f.select(reads[0], ZERO, back), ONE)
            case Op.INVERSE:
                self.owe(reads[1], f.times(back, value), value, True)
            case Op.LOGS:
                for test, x in zip(reads[::2], reads[1::2]):
                    self.owe(x, back, f.inverse(test, x))
            case Op.ROOT:
                self.owe(reads[0], f.times(back, f.constant(0.5)), f.inverse(value, value))
            case Op.ROUNDED:
                self.owe(reads[0], back, ONE)
            case _:
                raise NotImplementedError(op)
