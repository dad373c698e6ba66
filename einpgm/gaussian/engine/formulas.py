"""Straight-line arithmetic for one row, or for one sequence with loops over its steps. A value is a position in it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

Value = int
Term = tuple[Value, Value]  # a product
ZERO, ONE = 0, 1


class Op(IntEnum):
    SUM = 0  # of some terms, less others
    SELECT = 1  # (test, a, b): a if test > 0, else b
    INVERSE = 2  # (test, x): 1 / x if test > 0, else 0
    LOGS = 3  # the sum of ln x over the pairs (test, x) with test > 0
    IS_NUMBER = 4  # 0 for NaN, else 1
    SIZE = 5  # the absolute value, with no derivative
    ROOT = 6
    ROUNDED = 7  # to a float64
    CHECK = 8  # (x, scale, least)
    CONSTANT = 9
    SHARED = 10  # a number that is the same for every row
    READ = 11  # a column with a number for each row or sequence
    WRITE = 12
    READ_STEP = 13  # a column with a number for each step
    WRITE_STEP = 14
    STATE = 15  # what a loop carries from step to step
    FINAL = 16  # a state, once its loop has ended
    KEEP = 17  # only on a tape: sets a state, unless the sequence has no such step
    SAVE = 18  # only on a tape: for a later loop
    RESTORE = 19
    PACK = 20  # only on a tape: a shared value as one number, which is quicker to read than a copy in each lane
    END = 21  # of a block, on a tape


class Block(IntEnum):
    SHARED = 0  # runs once for all rows
    ONCE = 1  # for each row, or at the first step of each sequence
    FORWARD = 2  # at each later step
    BACKWARD = 3


_MOST_LOGS = 512  # whose mantissas can be multiplied without underflow


class Formulas:
    """Each method adds a value to the block that was begun last. Zeros fold, and a repeated value is made once."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Any, ...]] = []  # (op, values that it reads, anything else)
        self.homes: list[int] = []  # the block of each
        self.blocks = [Block.SHARED, Block.ONCE]
        self.carries: dict[Value, tuple[Value, Value]] = {}  # by state: its first value and its next
        self._known: dict[tuple[Any, ...], Value] = {}
        self.constant(0.0), self.constant(1.0)

    def begin(self, block: Block) -> None:
        self.blocks.append(block)

    def add(self, op: Op, reads: tuple[Value, ...] = (), detail: Any = None, is_shared: bool | None = None) -> Value:
        if is_shared is None:
            is_shared = not any(map(self.homes.__getitem__, reads))
        home = 0 if is_shared else len(self.blocks) - 1
        node = op, reads, detail, home
        value = self._known.setdefault(node, len(self.nodes))
        if value == len(self.nodes):
            self.nodes.append(node)
            self.homes.append(home)
        return value

    def constant(self, number: float) -> Value:
        return self.add(Op.CONSTANT, (), number)

    def shared(self, k: int) -> Value:
        return self.add(Op.SHARED, (), k)

    def read(self, column: int, by_step: bool = False) -> Value:
        return self.add(Op.READ_STEP if by_step else Op.READ, (), column, False)

    def write(self, column: int, x: Value, by_step: bool = False) -> None:
        self.add(Op.WRITE_STEP if by_step else Op.WRITE, (x,), column, False)

    def state(self, first: Value) -> Value:
        state = self.add(Op.STATE, (), len(self.nodes), False)
        self.carries[state] = first, state
        return state

    def carry(self, state: Value, x: Value) -> None:
        if self.nodes[x][0] is Op.STATE:  # which may be set before this one is
            x = self.add(Op.SUM, (x, ONE), 1)
        self.carries[state] = self.carries[state][0], x

    def final(self, state: Value) -> Value:
        return self.add(Op.FINAL, (state,))

    def sum(self, first: Value, plus: Iterable[Term] = (), minus: Iterable[Term] = ()) -> Value:
        """Its node reads the factors of each term in turn, and its detail is how many terms are added."""
        reads = [first, ONE] if first else []
        for a, b in plus:
            if a and b:
                reads += (b, a) if a == ONE else (a, b)
        added = len(reads)
        for a, b in minus:
            if a and b:
                reads += (b, a) if a == ONE else (a, b)
        if not reads or (len(reads) == added == 2 and reads[1] == ONE):
            return reads[0] if reads else ZERO
        return self.add(Op.SUM, tuple(reads), added // 2)

    def times(self, a: Value, b: Value) -> Value:
        return self.sum(ZERO, [(a, b)])

    def minus(self, a: Value, b: Value) -> Value:
        return ZERO if a == b else self.sum(a, (), [(b, ONE)])

    def total(self, values: Iterable[Value]) -> Value:
        return self.sum(ZERO, [(x, ONE) for x in values])

    def select(self, test: Value, a: Value, b: Value) -> Value:
        return b if test == ZERO else a if test == ONE or a == b else self.add(Op.SELECT, (test, a, b))

    def inverse(self, test: Value, x: Value) -> Value:
        if self.homes[test] and not self.homes[x]:  # so that no row divides
            return self.select(test, self.inverse(x, x), ZERO)
        return test and self.add(Op.INVERSE, (test, x))

    def logs(self, pairs: Iterable[Term]) -> Value:
        """Each test is 0 or 1."""
        terms, reads = [], list[Value]()
        for test, x in pairs:
            if test and not self.homes[x]:
                terms.append((self.add(Op.LOGS, (x, x)), test))
            elif test:
                reads += test, x
        starts = range(0, len(reads), 2 * _MOST_LOGS)
        terms += [(self.add(Op.LOGS, tuple(reads[k : k + starts.step])), ONE) for k in starts]
        return self.sum(ZERO, terms)

    def size(self, x: Value) -> Value:
        return x and self.add(Op.SIZE, (x,))

    def check(self, x: Value, scale: Value, least: Value = ZERO) -> None:
        """The case is in doubt if x is so far below scale that rounding may have decided it.

        With wide numbers, that is below `least` times scale; or if that is zero, never.
        """
        if x != scale:
            self.add(Op.CHECK, (x, scale, least))

    def copy(self) -> Formulas:
        new = Formulas()
        vars(new).update({name: x.copy() for name, x in vars(self).items()})
        return new
