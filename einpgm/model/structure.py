"""Everything about a model except its numbers."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from einpgm.errors import ModelError
from einpgm.labels.cells import Label
from einpgm.model.intervals import Intervals, intervals_in
from einpgm.model.names import distinct
from einpgm.model.rules import Rule

_BYTE = np.dtype(np.int8)


@dataclass(frozen=True)
class Structure:
    """Variables, states and the variables of each table. Equal structures share their plans.

    In a directed structure, table `i` is the CPT of variable `i`, which comes last in its scope.
    """

    variables: tuple[str, ...]
    states: tuple[tuple[Label, ...], ...]
    scopes: tuple[tuple[int, ...], ...]
    directed: bool
    noisy: frozenset[int] = frozenset()  # the tables that are stored as in `model.noisy`
    descending: frozenset[int] = frozenset()  # those of them whose first state is the highest
    display_names: tuple[tuple[str, str], ...] = ()  # of the variables that have one
    intervals: tuple[tuple[int, Intervals], ...] = ()  # of the variables whose states have edges
    gates: tuple[tuple[int, Rule], ...] = ()  # their stored tables are empty
    determined: frozenset[int] = frozenset()  # once factorised, the variables of the gates, hidden ones included
    logs: frozenset[int] = frozenset()  # the factors that are stored as logs
    # They have no states. A scope lists the discrete parents first, and a table has an axis for each of those, then
    # one for the intercept, the variance and each weight.
    gaussians: frozenset[int] = frozenset()

    @cached_property
    def rules(self) -> dict[int, Rule]:
        return dict(self.gates)

    @cached_property
    def compact(self) -> frozenset[int]:
        """The tables that are not stored in full."""
        return self.noisy.union(self.rules)

    @cached_property
    def intervals_of(self) -> dict[int, Intervals]:
        return dict(self.intervals)

    def only(self, tables: Sequence[int]) -> Structure:
        """An undirected structure with just these tables."""
        logs = frozenset(k for k, i in enumerate(tables) if i in self.logs)
        return replace(self, scopes=tuple(self.scopes[i] for i in tables), logs=logs)

    @cached_property
    def continuous(self) -> frozenset[str]:
        """The names of the Gaussian variables."""
        return frozenset(self.variables[v] for v in self.gaussians)

    def switches(self, v: int) -> tuple[int, ...]:
        """The discrete parents."""
        return tuple(u for u in self.scopes[v][:-1] if u not in self.gaussians)

    def regressors(self, v: int) -> tuple[int, ...]:
        """The Gaussian parents."""
        return tuple(u for u in self.scopes[v][:-1] if u in self.gaussians)

    @cached_property
    def discrete(self) -> Structure:
        """Without the Gaussian variables, on which no other depends."""
        kept = [v for v in range(len(self.variables)) if v not in self.gaussians]
        new, names = {v: k for k, v in enumerate(kept)}, tuple(self.variables[v] for v in kept)
        return replace(
            self,
            variables=names,
            states=tuple(self.states[v] for v in kept),
            scopes=tuple(tuple(new[u] for u in self.scopes[v]) for v in kept),
            noisy=frozenset(new[v] for v in self.noisy),
            descending=frozenset(new[v] for v in self.descending),
            display_names=tuple(pair for pair in self.display_names if self.index[pair[0]] in new),
            intervals=tuple((new[v], x) for v, x in self.intervals),
            gates=tuple((new[v], x) for v, x in self.gates),
            gaussians=frozenset(),
        )

    def domain(self, v: int) -> Intervals | tuple[Label, ...]:
        """The states of variable `v` as a table takes them: with their edges, if they have any."""
        return self.intervals_of.get(v, self.states[v])

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.variables)}

    @cached_property
    def codes(self) -> dict[str, dict[Label, int]]:
        return {name: {label: i for i, label in enumerate(states)} for name, states in zip(self.variables, self.states)}

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.states))

    @cached_property
    def _hash(self) -> int:
        return hash((self.sizes, self.scopes))  # integers only, so it holds in another process too

    def __hash__(self) -> int:
        return self._hash

    def shape(self, i: int) -> tuple[int, ...]:
        """Of table `i` as it is stored."""
        if i in self.gaussians:
            return (*(self.sizes[v] for v in self.switches(i)), 2 + len(self.regressors(i)))
        shape = tuple(self.sizes[v] for v in self.scopes[i])
        if i in self.rules:
            return 0, shape[-1]
        return (1 + sum(shape[:-1]), shape[-1]) if i in self.noisy else shape

    def spans(self, i: int) -> list[slice]:
        """Where the rows of each cause lie in noisy table `i`."""
        ends = accumulate((self.sizes[v] for v in self.scopes[i][:-1]), initial=1)
        return [slice(*pair) for pair in pairwise(ends)]

    def implied_by(self, variables: Iterable[int]) -> set[int]:
        """The other variables whose states follow from these through gates. A sum over one of them is a maximum."""
        if not self.determined:
            return set()
        given = set(variables)
        known = given.union(v for v, size in enumerate(self.sizes) if size == 1)
        for v in self._determined_in_order:
            if known.issuperset(self.scopes[v][:-1]):
                known.add(v)
        return (known - given) & self.determined

    @cached_property
    def _determined_in_order(self) -> list[int]:
        order = graphlib.TopologicalSorter({v: self.scopes[v][:-1] for v in self.determined}).static_order()
        return [v for v in order if v in self.determined]

    def code_dtype(self, variables: Iterable[int]) -> np.dtype:
        """The smallest signed type that holds the codes of these variables."""
        if self._are_bytes:
            return _BYTE
        return np.min_scalar_type(-max(map(self.sizes.__getitem__, variables), default=1) - 1)

    @cached_property
    def _are_bytes(self) -> bool:
        return max(self.sizes, default=1) < 128

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """The given variables and all their ancestors."""
        found = set(variables)
        stack = list(found)
        while stack:
            new = [parent for parent in self.scopes[stack.pop()] if parent not in found]
            found.update(new)
            stack += new
        return found


def checked_states(name: str, states: Any) -> tuple[Label, ...]:
    result = distinct(intervals_in(states) or states, f"the states of {name!r}")
    if not result:
        raise ModelError(f"Variable {name!r} has no states.")
    return result


def numbered(intervals: Iterable[Intervals | None]) -> tuple[tuple[int, Intervals], ...]:
    """`Structure.intervals`, from those of each variable."""
    return tuple((v, found) for v, found in enumerate(intervals) if found is not None)
