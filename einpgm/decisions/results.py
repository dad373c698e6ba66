"""Policies, and what choices and observations are worth."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import compress, islice, product
from types import MappingProxyType
from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_traced
from einpgm.decisions.expectations import chosen
from einpgm.decisions.induction import Choice
from einpgm.errors import QueryError, listing, suggestion
from einpgm.evidence.frames import Coded
from einpgm.labels.cells import code_of, labelled
from einpgm.model import CPT, BayesianNetwork, Label
from einpgm.model.decisions import InfluenceDiagram, home_of
from einpgm.model.nodes import SHOWN
from einpgm.queries.answer import Answer
from einpgm.queries.results import Result, UnknownKey
from einpgm.text import Table


class Policy(CPT):
    """A decision's CPT, which is certain of one option in each row. It prints that, for the rows that can occur."""

    _possible: np.ndarray  # for each row

    def _lines(self) -> Iterator[list[str]]:
        """The states of the parents, then the option."""
        assert self._home
        given = product(*(map(str, axis.labels or ()) for axis in self._home.axes[:-1]))
        rows = compress(zip(given, np.ravel(self.table.argmax(-1))), self._possible)
        return ([*labels, str(self.states[k])] for labels, k in rows)

    def _table(self) -> Table:
        lines, total = list(islice(self._lines(), SHOWN)), int(self._possible.sum())
        return Table([*self.parents, self.name], lines, total, f"The policy for {self.name}")


class Worth(Result):
    """A result whose entries are utilities."""

    def _view(self, entries: Array) -> Array:
        """Without the last axis for one case, and with the shape of any raster."""
        return entries[..., 0][()] if self._answer.labels.single else self._origin.shaped(entries)

    def _summaries(self, names: list[str]) -> list[tuple[str, Any]]:
        if names:
            raise QueryError(f"{type(self).__name__} holds utilities, not probabilities, so it has no {names[0]}.")
        return []


class Solution(Worth):
    """The best policies and their expected utility. It is `optimal` unless it may be only a local optimum."""

    def __init__(self, answer: Answer, diagram: InfluenceDiagram, choices: Mapping[int, Choice], optimal: bool) -> None:
        super().__init__(answer, tuple(map(diagram._structure.index.__getitem__, diagram.decisions)))
        self._diagram, self._choices, self.optimal = diagram, choices, optimal

    @property
    def expected_utility(self) -> Array:
        """A number for one case, and one for each row of a table."""
        return self._view(self._answer.entries[0])

    @cached_property
    def policies(self) -> Mapping[str, Policy]:
        """For each decision in turn, a CPT over those of the variables that it knows which can matter to it."""
        if not self._answer.labels.single:
            raise QueryError("Each row has policies of its own. Solve one case, or ask expected_utility for .best.")
        if any(is_traced(choice.options) for choice in self._choices.values()):
            raise QueryError("Policies cannot be traced. Solve the diagram outside jit, grad and vmap.")
        structure, policies = self._structure, {}
        for d, name in zip(self._targets, self.variables):
            seen, choice, possible = self._choices[d]
            table = (concrete(choice)[..., None] == np.arange(structure.sizes[d])).astype(np.float64)
            policy = policies[name] = Policy(name, structure.domain(d), table, [structure.variables[v] for v in seen])
            vars(policy).update(_possible=np.broadcast_to(concrete(possible), (*table.shape, 1)).any((-2, -1)).ravel())
            policy._at(home_of(structure, (*seen, d), policy.table))
        return MappingProxyType(policies)

    @cached_property
    def network(self) -> BayesianNetwork:
        """The chance nodes, with each decision as a chance node that follows its policy."""
        return self._diagram._network.with_cpts(self.policies.values())

    def _columns(self) -> Iterator[tuple[str, Any]]:
        yield "expected_utility", self._answer.entries[0]

    def _case_table(self) -> Table:
        doubt = "" if self.optimal else " (a local optimum: no change to a single policy gains, but a joint one may)"
        parts = [
            f"Expected utility {float(concrete(self.expected_utility)):.8g}{doubt}",
            *map(repr, self.policies.values()),
        ]
        return Table((), (), caption="\n\n".join(parts))


class ExpectedUtility(Worth):
    """What each option of a decision is worth. Its shape is (options,) for one case, (rows, options) for a table."""

    @property
    def states(self) -> dict[str, tuple[Label, ...]]:
        """The decision's options."""
        return {self.variables[0]: self._structure.states[self._targets[0]]}

    @property
    def values(self) -> Array:
        entries = self._answer.entries
        return entries[..., 0] if self._answer.labels.single else self._origin.shaped(entries.swapaxes(-1, -2), -2)

    @property
    def best(self) -> Any:
        """The first of the options that are worth most: a label, or one for each row. An impossible row has None."""
        return labelled(self._structure.states[self._targets[0]], self._view(self._best_codes()))

    def _best_codes(self) -> np.ndarray:
        if is_traced(self._answer.entries):
            raise QueryError("The best option is a label, so it cannot be traced. Under jit, use .values.argmax(-1).")
        entries = concrete(self._answer.entries)
        return np.where(np.isnan(entries[0]), -1, chosen(entries))

    def __getitem__(self, option: Label) -> Array:
        [(name, options)] = self.states.items()
        if (code := code_of(option, options)) < 0:
            raise UnknownKey(f"{option!r} is not one of the options of {name!r}: {listing(options, 40)}.")
        return self._view(self._answer.entries[..., code, :])

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("Expected utilities are read by label. To iterate, use their .values or their .states.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(concrete(self.values), dtype=dtype, copy=copy)

    def _numbers(self) -> Iterator[tuple[str, Any]]:
        [(name, options)] = self.states.items()
        return zip((f"EU({name}={option})" for option in options), self._answer.entries)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        yield from self._numbers()
        yield f"best({self.variables[0]})", Coded(self._structure.states[self._targets[0]], self._best_codes())

    def _case_table(self) -> Table:
        [(name, options)], best = self.states.items(), self._best_codes()[0]
        lines = [
            [str(x), value, "best" * bool(k == best)]
            for k, (x, value) in enumerate(zip(options, concrete(self.values)))
        ]
        return Table([name, "expected utility", ""], lines[:SHOWN], len(lines))


class Gains(Worth, Mapping[str, Array]):
    """By how much seeing each variable raises the expected utility. For one case, the largest comes first."""

    def __getitem__(self, name: str) -> Array:
        if name not in self.variables:
            raise UnknownKey(f"{name!r} is not among the unobserved candidates.{suggestion(name, self.variables)}")
        return self._view(self._answer.entries[..., self.variables.index(name), :])

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self._targets)

    def _columns(self) -> Iterator[tuple[str, Any]]:
        return zip((f"gain({name})" for name in self), self._answer.entries)

    def _case_table(self) -> Table:
        return Table(["variable", "gain"], [[x, concrete(gain)] for x, gain in islice(self.items(), SHOWN)], len(self))


@cache
def register_pytrees() -> None:
    """So that `jit` and `vmap` can return these results."""
    for kind in ExpectedUtility, Gains:
        with suppress(ValueError):  # another thread came first
            sys.modules["jax"].tree_util.register_pytree_node(
                kind,
                lambda x: ((x._answer,), (type(x), x._targets)),
                lambda static, parts: static[0](parts[0], static[1]),
            )
