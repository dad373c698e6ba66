"""From a question to the connected parts that answer it, and to where each input and output lies."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, product
from typing import Literal, NamedTuple

import numpy as np

from einpgm.errors import QueryError, TooLargeError, listing
from einpgm.model import Structure

Group = tuple[int, ...]
Column = tuple[Literal["cell", "noise", "first table", "later table"], int]
MOST_COPIES = 200_000  # of nodes, one for each state of their part's switches


class Sweep(Enum):
    STATIC = 0
    SMOOTH = 1
    FILTER = 2
    CONTINUE = 3  # filter, from where an earlier sweep ended


class Question(NamedTuple):
    """All that the formulas depend on. Variables are positions in `step`, which in a static model is `first`."""

    first: Structure
    step: Structure
    earlier: tuple[int, ...]  # the variable that each of the previous step's is
    observed: frozenset[int]  # the Gaussian variables that have a column
    known: frozenset[int]  # the variables of either kind that have no gaps
    exact: frozenset[int]  # those whose variance may be zero
    groups: tuple[Group, ...]  # whose means and covariances are wanted
    sweep: Sweep = Sweep.STATIC
    is_drawn: bool = False  # whether each intercept gets its node's noise, so that the means are a draw


@dataclass
class Part:
    """Gaussian nodes that are joined by variables which may be missing."""

    nodes: list[int] = field(default_factory=list)
    switches: Group = ()  # their discrete parents that may be missing
    carried: dict[int, int] = field(default_factory=dict)  # by its position one step later
    groups: dict[int, Group] = field(default_factory=dict)  # by position: the members that may be missing


class Layout:
    def __init__(self, question: Question) -> None:
        self.question, self.count = question, len(question.first.variables)
        self.now = dict(enumerate(question.earlier, self.count))
        self.known = question.known.union(k for k, v in self.now.items() if v in question.known)
        self.needed = self._needed()
        self.parts = self._parts()
        self.copies = sum(len(part.nodes) * self.size(part.switches) for part in self.parts)
        self._check()

    def parents(self, v: int) -> set[int]:
        """At any step."""
        return {*self.question.first.scopes[v][:-1], *self.question.step.scopes[v][:-1]}

    def size(self, switches: Group) -> int:
        return math.prod(self.question.step.sizes[v] for v in switches)

    def settings(self, switches: Group) -> Iterator[dict[int, int]]:
        return (dict(zip(switches, x)) for x in product(*(range(self.question.step.sizes[v]) for v in switches)))

    def _needed(self) -> set[int]:
        """The Gaussian variables that are observed or asked for, and their ancestors."""
        question = self.question
        found = set(question.observed).union(*question.groups)
        if question.sweep in (Sweep.FILTER, Sweep.CONTINUE):  # later rows may observe anything
            found.update(u for v in question.first.gaussians for u in question.step.regressors(v) if u in self.now)
        stack = list(found)
        while stack:
            v = stack.pop()
            new = ({self.now[v]} if v in self.now else self.parents(v) & question.step.gaussians) - found
            found |= new
            stack += new
        return found

    def _parts(self) -> list[Part]:
        gaussians, open_ = self.question.step.gaussians, self.needed - self.known
        links = [[v, self.now[v]] for v in open_ if v in self.now]
        links += [[v, *self.parents(v) & open_] for v in self.needed if v not in self.now]
        groups = {k: tuple(v for v in group if v in open_) for k, group in enumerate(self.question.groups)}
        leader, parts = _leaders(self.needed, [*links, *groups.values()]), defaultdict[int, Part](Part)
        for v in sorted(self.needed):
            if v not in self.now:
                parts[leader[v]].nodes.append(v)
            elif v in open_:
                parts[leader[v]].carried[v] = self.now[v]
        for k, group in groups.items():
            if group:
                parts[leader[group[0]]].groups[k] = group
        for part in parts.values():
            part.switches = tuple(sorted(set().union(*map(self.parents, part.nodes)) - gaussians - self.known))
        return list(parts.values())

    def _check(self) -> None:
        names = self.question.step.variables
        for part in self.parts:
            if part.carried and part.switches:
                raise QueryError(
                    f"This is a switching Kalman filter: {names[min(part.carried.values())]!r} carries over from step"
                    f" to step, and is linked to the discrete {names[part.switches[0]]!r}. The exact answer would be a"
                    " mixture that grows at every step, unless one of the two is observed at every step. For a short"
                    " sequence, query unroll(steps)."
                )
        if self.copies > MOST_COPIES:
            worst = max(self.parts, key=lambda part: len(part.nodes) * self.size(part.switches))
            raise TooLargeError(
                f"The Gaussian variables {listing([names[v] for v in worst.nodes], 4)} make a mixture with a component"
                f" for each state of {listing([names[v] for v in worst.switches], 6)}. Nodes times components may not"
                f" exceed {MOST_COPIES:,}. Observe some of either in every row, or ask for fewer targets."
            )

    @cached_property
    def is_carried(self) -> bool:
        return any(part.carried for part in self.parts)

    @cached_property
    def has_atoms(self) -> bool:
        """Whether an observation may have a probability, in place of a density."""
        return not self.question.exact.isdisjoint(self.question.observed)

    def tables(self) -> Iterator[tuple[bool, Structure, int]]:
        """Whether it is for later steps, and the structure and the position, of each Gaussian table."""
        first, step = self.question.first, self.question.step
        for is_later, structure in [(False, first), (True, step)][: 1 + (self.question.sweep is not Sweep.STATIC)]:
            yield from ((is_later, structure, v) for v in sorted(first.gaussians))

    @cached_property
    def shared(self) -> dict[tuple[bool, int] | None, int]:
        """Where each table starts among the shared numbers, after two limits; and for None, where they end."""
        sizes = {(is_later, v): math.prod(structure.shape(v)) for is_later, structure, v in self.tables()}
        return dict(zip([*sizes, None], accumulate(sizes.values(), initial=2)))

    @cached_property
    def variances(self) -> np.ndarray:
        """Their places among the shared numbers."""
        starts = list(self.shared.values())
        spans = zip(starts, starts[1:], self.tables())
        return np.concatenate([np.arange(a + 1, b, structure.shape(v)[-1]) for a, b, (_, structure, v) in spans])

    @cached_property
    def columns(self) -> dict[Column | None, int]:
        """Where each input starts, and for None where they end. A table has columns if a known parent picks its row."""
        question, sizes = self.question, dict[Column, int]()
        for v in sorted(self.needed):
            if v in question.observed or v in self.known:
                sizes["cell", v] = 1
            if question.is_drawn and v not in self.now:
                sizes["noise", v] = 1
        for is_later, structure, v in self.tables():
            if v in self.needed and not self.known.isdisjoint(switches := structure.switches(v)):
                size = self.size(tuple(u for u in switches if u not in self.known)) * structure.shape(v)[-1]
                sizes["later table" if is_later else "first table", v] = size
        return dict(zip([*sizes, None], accumulate(sizes.values(), initial=0)))

    @cached_property
    def switches(self) -> list[Group]:
        """Of each group's part."""
        found = {k: part.switches for part in self.parts for k in part.groups}
        return [found.get(k, ()) for k in range(len(self.question.groups))]

    @cached_property
    def moments(self) -> list[int]:
        """Where each group's outputs start. For each state of its switches, they are its means and its covariances."""
        sizes = (self.size(x) * len(group) * (1 + len(group)) for group, x in zip(self.question.groups, self.switches))
        return list(accumulate(sizes, initial=0))

    @cached_property
    def weights(self) -> dict[Group | None, int]:
        """Where the log densities start for each group of switches. If there may be atoms, their counts follow."""
        sizes = {part.switches: self.size(part.switches) * (1 + self.has_atoms) for part in self.parts}
        return dict(zip([*sizes, None], accumulate(sizes.values(), initial=self.moments[-1])))

    @cached_property
    def message(self) -> list[Group]:
        """What a filter leaves at its end: a mean for each of these variables, or a covariance for each pair."""
        carried = [sorted(part.carried.values()) for part in self.parts]
        return [x for own in carried for x in (*zip(own), *combinations_with_replacement(own, 2))]


def _leaders(members: Iterable[int], links: Iterable[Iterable[int]]) -> dict[int, int]:
    """One member of its connected component, for each."""
    neighbours = {v: list[int]() for v in members}
    for first, *rest in filter(None, links):
        neighbours[first] += rest
        for v in rest:
            neighbours[v].append(first)
    leaders = dict[int, int]()
    for start in sorted(neighbours):
        stack = [start]
        while stack:
            if (v := stack.pop()) not in leaders:
                leaders[v] = start
                stack += neighbours[v]
    return leaders
