"""One case as a product of tables over the states that its evidence leaves possible."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from einpgm.planning.tree import Einsum
from einpgm.runtime.implied import possible_states
from einpgm.runtime.request import Request

Scope = tuple[int, ...]
Table = tuple[Scope, np.ndarray]


@dataclass(frozen=True, eq=False)
class Product:
    """Its variables are those of the model that are still in doubt, numbered afresh, as are their states.

    A particle is a state for each. A matrix of them has a row for each variable and a column for each particle.
    """

    model_sizes: tuple[int, ...]
    variables: tuple[int, ...]  # their positions in the model
    domains: tuple[np.ndarray, ...]  # for each variable of the model, the states that are left
    scopes: tuple[Scope, ...]  # each ascends
    logs: tuple[np.ndarray, ...]  # the largest of each is 0
    constant: float  # what was taken off the logs
    stated: int  # how many of its variables the user named; the rest are hidden in noisy tables and gates
    barren: tuple[Table, ...] = ()  # the model's CPTs with no evidence at or below them, parents first

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(self.domains[v]) for v in self.variables)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each variable's states start, when all are side by side."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if max(self.model_sizes, default=1) <= 256 else np.uint32)

    @cached_property
    def einsum(self) -> Einsum:
        return Einsum(tuple(map(frozenset, self.scopes)), frozenset(), self.sizes)

    @cached_property
    def spread(self) -> float:
        """The size of the largest log that is finite."""
        return -min((x.min(initial=0, where=x > -np.inf) for x in self.logs), default=0)

    @cached_property
    def has_zeros(self) -> bool:
        return any(x.min() == -np.inf for x in self.logs)

    def flattened(self, power: float) -> Product:
        """With the tables raised to this power. Zeros stay zeros."""
        return replace(self, logs=tuple(np.multiply(x, power, out=x.copy(), where=x > -np.inf) for x in self.logs))

    @cached_property
    def table_sizes(self) -> np.ndarray:
        return np.array([x.size for x in self.logs], int)

    @cached_property
    def model_starts(self) -> np.ndarray:
        return np.cumsum([0, *self.model_sizes])

    @cached_property
    def possible(self) -> np.ndarray:
        """Of the model's states, side by side: True where one is left to a variable that is in doubt."""
        mask = np.zeros(self.model_starts[-1], bool)
        for v in self.variables:
            mask[self.model_starts[v] + self.domains[v]] = True
        return mask

    @cached_property
    def certain(self) -> np.ndarray:
        """Likewise, where one is the only state left to a variable that is not barren."""
        mask, barren = np.zeros(self.model_starts[-1], bool), {scope[-1] for scope, _ in self.barren}
        for v, domain in enumerate(self.domains):
            mask[self.model_starts[v] + domain[0]] = len(domain) == 1 and v not in barren
        return mask

    def in_model(self, marginals: np.ndarray) -> np.ndarray:
        """From this product's states to the model's. Those of barren variables are left at zero."""
        entries = np.multiply.outer(self.certain, np.ones(marginals.shape[1:]))
        entries[self.possible] = marginals
        return entries

    def codes(self, particles: np.ndarray) -> np.ndarray:
        """The same particles in the model's own variables and states. Barren variables are left to be drawn."""
        codes = np.array([domain[0] for domain in self.domains], self.dtype)[:, None].repeat(particles.shape[1], 1)
        codes[list(self.variables)] = particles
        for v in self.variables:
            if len(self.domains[v]) < self.model_sizes[v]:
                codes[v] = self.domains[v].take(codes[v])
        return codes


def product_of(request: Request, prune: bool = True) -> Product | None:
    """Of a request with one row, or None if its evidence is plainly impossible. `prune` sets barren CPTs aside."""
    structure, evidence, question = request.model._structure, request.evidence, request.question
    sizes, stored = structure.sizes, request.model._concrete_tables()
    kept, barren = list(range(len(stored))), list[int]()
    if structure.directed:
        wanted = structure.ancestors(question.anchors + question.targets)
        core = structure.ancestors(question.anchors) if prune else wanted
        parents = {v: structure.scopes[v][:-1] for v in sorted(wanted - core)}
        kept, barren = sorted(core), [v for v in graphlib.TopologicalSorter(parents).static_order() if v in parents]
    with np.errstate(divide="ignore"):
        tables = [(structure.scopes[i], np.log(stored[i])) for i in kept]
        sites = [*((site, np.log(x)) for site, x in evidence.weights.items()), *evidence.log_weights.items()]
    tables += [(site.scope, x.reshape([sizes[v] for v in site.scope])) for site, x in sites]
    given = {v: code for v, code in zip(evidence.variables, evidence.codes[0].tolist()) if code >= 0}
    left = possible_states(sizes, [(scope, x > -np.inf) for scope, x in tables], given)
    if left is None:
        return None
    left |= {v: np.array([code]) for v, code in given.items()}
    domains = tuple(left[v] if v in left else np.arange(size) for v, size in enumerate(sizes))
    variables = tuple(v for v in (kept if structure.directed else range(len(sizes))) if len(domains[v]) > 1)
    stated = sum(v < len(request.structure.variables) for v in variables)
    bare = Product(
        sizes, variables, domains, (), (), 0, stated, tuple((structure.scopes[v], stored[v]) for v in barren)
    )
    return with_tables(bare, _restricted(tables, domains, variables))


def with_tables(product: Product, tables: Iterable[Table]) -> Product | None:
    """With these logs in place of its own, or None if one of them allows nothing."""
    merged = _merged(tables, product.sizes)
    if -np.inf in (tops := [float(x.max()) for x in merged.values()]):
        return None
    logs = {scope: x - top for (scope, x), top in zip(merged.items(), tops) if scope}
    return replace(product, scopes=tuple(logs), logs=tuple(logs.values()), constant=product.constant + sum(tops))


def _restricted(tables: Iterable[Table], domains: Sequence[np.ndarray], variables: Scope) -> Iterable[Table]:
    number = {v: k for k, v in enumerate(variables)}
    for scope, x in tables:
        for axis, v in reversed(list(enumerate(scope))):
            if v not in number:
                x = x.take(domains[v][0], axis)
            elif len(domains[v]) < x.shape[axis]:
                x = x.take(domains[v], axis)
        yield ascending([number[v] for v in scope if v in number], x)


def _merged(tables: Iterable[Table], sizes: Sequence[int]) -> dict[Scope, np.ndarray]:
    """One table for each scope, and each variable in some table. One over a single variable joins a larger one."""
    merged: dict[Scope, np.ndarray] = {}
    for scope, x in tables:
        merged[scope] = merged[scope] + x if scope in merged else x
    hosts = {v: scope for scope in merged if len(scope) > 1 for v in scope}
    for v, size in enumerate(sizes):
        if v not in hosts:
            merged.setdefault((v,), np.zeros(size))
        elif (v,) in merged:
            merged[hosts[v]] = merged[hosts[v]] + merged.pop((v,)).reshape([size if u == v else 1 for u in hosts[v]])
    return merged


def ascending(scope: Sequence[int], x: np.ndarray) -> Table:
    """The same table with its axes in the order of their variables."""
    return tuple(sorted(scope)), x.transpose(sorted(range(len(scope)), key=scope.__getitem__))
