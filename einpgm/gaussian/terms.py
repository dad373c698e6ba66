"""What both ways of eliminating take and give, as values of some formulas."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from einpgm.errors import TooLargeError
from einpgm.gaussian.engine.formulas import ONE, ZERO, Formulas, Op, Term, Value
from einpgm.gaussian.layouts import Column, Layout

Moments = dict[tuple[int, ...], Value]  # a mean for a variable, and a covariance for a pair in rising order
_MOST_TERMS = 2e7  # for one row


class Regression(NamedTuple):
    """A node, given its switches, and its cell."""

    intercept: Value
    variance: Value
    weights: dict[int, Value]  # of the parents that may be missing
    given: list[Term]  # the weight and the cell of each other parent
    seen: Value  # 1 or 0
    cell: Value  # NaN if it is missing


@dataclass
class Density:
    """The parts of a log density, as they turn up."""

    squares: list[Term] = field(default_factory=list)
    variances: list[Term] = field(default_factory=list)  # each after whether it counts
    dimensions: list[Value] = field(default_factory=list)
    atoms: list[Value] = field(default_factory=list)  # observations that were certain, given those before them
    clashes: list[Value] = field(default_factory=list)  # those of them that say something else

    def log(self, f: Formulas) -> Value:
        constant = f.total(self.dimensions), f.constant(math.log(2 * math.pi))
        log = f.times(f.sum(f.logs(self.variances), [*self.squares, constant]), f.constant(-0.5))
        return f.select(f.total(self.clashes), f.constant(-math.inf), log)


class Inputs:
    """Reads the nodes of one step. Make a new one for each block."""

    def __init__(self, f: Formulas, layout: Layout, is_later: bool, by_step: bool) -> None:
        self.f, self.layout, self.is_later, self.by_step = f, layout, is_later, by_step
        self.structure = layout.question.step if is_later else layout.question.first

    def read(self, column: Column, k: int = 0) -> Value:
        return self.f.read(self.layout.columns[column] + k, self.by_step)

    def parents(self, v: int) -> list[int]:
        """The Gaussian ones that may be missing."""
        return [u for u in self.structure.regressors(v) if u not in self.layout.known]

    def node(self, v: int, setting: dict[int, int]) -> Regression:
        f, layout, structure = self.f, self.layout, self.structure
        regressors, row = structure.regressors(v), 0
        for u in structure.switches(v):
            row = row if u in layout.known else row * structure.sizes[u] + setting[u]
        table: Column = ("later table" if self.is_later else "first table", v)
        places = range(row * (2 + len(regressors)), (row + 1) * (2 + len(regressors)))
        intercept, variance, *rest = (
            self.read(table, k) if table in layout.columns else f.shared(layout.shared[self.is_later, v] + k)
            for k in places
        )
        if layout.question.is_drawn:
            intercept = f.sum(intercept, [(f.add(Op.ROOT, (variance,)), self.read(("noise", v)))])
        weights = {u: weight for u, weight in zip(regressors, rest) if u not in layout.known}
        given = [(weight, self.read(("cell", u))) for u, weight in zip(regressors, rest) if u in layout.known]
        if v not in layout.question.observed:
            return Regression(intercept, variance, weights, given, ZERO, ZERO)
        cell = self.read(("cell", v))
        seen = ONE if v in layout.known else f.add(Op.IS_NUMBER, (cell,))
        return Regression(intercept, variance, weights, given, seen, cell)


def check_work(terms: float, width: int) -> None:
    if terms > _MOST_TERMS:
        raise TooLargeError(
            f"This query holds up to {width:,} Gaussian variables at once, which takes about {terms:.1g} terms for each"
            f" row; the limit is {_MOST_TERMS:.0g}. Observe some in every row, or ask for fewer targets."
        )
