"""Models of sequences, given by one step: directed or not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np

from einpgm.arrays import Array, is_traced
from einpgm.errors import ModelError, listing
from einpgm.loading import in_graph
from einpgm.model.gaussians import Gaussian
from einpgm.model.networks import BayesianNetwork, MarkovNetwork, Model, Network, all_of
from einpgm.model.nodes import Node
from einpgm.model.structure import Label, Structure
from einpgm.model.tables import CPT, Factor
from einpgm.text import Table

Skeleton = tuple[Structure, Structure, frozenset[int]]


def previous(name: str) -> str:
    """The name of a variable one step earlier, for use as a parent in a transition, or in a factor or a group."""
    return f"{name}[t-1]"


class Dynamic(Model):
    """What the models of sequences have in common."""

    initial: Network
    _step: Network  # over the variables, and then those of the previous step that it reads

    @cached_property
    def _interface(self) -> tuple[int, ...]:
        """The variables that the next step reads, in its order."""
        return tuple(self._earlier[name] for name in self._step.variables[len(self.variables) :])

    @cached_property
    def _earlier(self) -> dict[str, int]:
        """Each variable, by its name one step earlier."""
        return {previous(name): v for v, name in enumerate(self.variables)}

    def _reading(self, names: Iterable[object]) -> Self:
        """The same model, whose step also reads those of these names that are of the previous step, or else one."""
        more = {self._earlier[x] for x in names if isinstance(x, str) and x in self._earlier}.difference(
            self._interface
        )
        if not more and self._interface:
            return self
        known, key = vars(self).setdefault("_wider", {}), tuple(sorted(more)) or (0,)
        if key not in known:
            first, step, *rest = self._skeleton
            known[key] = self._from((first, _with_past(step, key), *rest), self._tables, self._step._checked)
        return known[key]

    def _names_at(self, steps: int) -> list[dict[str, str]]:
        """For each step of an unrolling, its names for the variables of `_step`."""
        if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1:
            raise ModelError(f"steps is a whole number, at least 1; got {steps!r}.")
        lags = [(name, name, 0) for name in self.variables] + [(previous(name), name, 1) for name in self.variables]
        return [{old: f"{name}[{t - lag}]" for old, name, lag in lags} for t in range(steps)]


@lru_cache(maxsize=64)
def _with_past(step: Structure, variables: tuple[int, ...]) -> Structure:
    new = dict(enumerate(variables, len(step.variables)))
    return replace(
        step,
        variables=step.variables + tuple(previous(step.variables[v]) for v in variables),
        states=step.states + tuple(step.states[v] for v in variables),
        scopes=step.scopes + tuple((k,) for k in new if step.directed),
        intervals=step.intervals + tuple((k, step.intervals_of[v]) for k, v in new.items() if v in step.intervals_of),
        gaussians=step.gaussians.union(k for k, v in new.items() if v in step.gaussians),
    )


class DynamicMarkovNetwork(Dynamic):
    """An undirected model of sequences, such as a conditional random field. Each factor holds at every step.

    A factor that has `previous(name)` among its variables joins two steps, so the first step lacks it.
    """

    _step: MarkovNetwork

    def __init__(self, states: Mapping[str, Sequence[Label]], factors: Iterable[Factor] = ()) -> None:
        bare, factors = MarkovNetwork(states, ()), all_of((Factor,), factors)
        if not bare.variables:
            raise ModelError("A DynamicMarkovNetwork needs at least one variable.")
        own = {name: bare._structure.domain(v) for v, name in enumerate(bare.variables)}
        read = {name for factor in factors for name in factor.variables}
        if taken := [name for name in own if previous(name) in own]:
            raise ModelError(
                f"{previous(taken[0])!r} cannot be a variable, since it means {taken[0]!r} a step earlier."
            )
        past = {previous(name): own[name] for name in own if previous(name) in read}
        vars(self).update(_structure=bare._structure, _step=MarkovNetwork(own | past, factors))

    @cached_property
    def initial(self) -> MarkovNetwork:  # type: ignore[override]
        """The first step's network."""
        step, count = self._step._structure, len(self.variables)
        kept = [i for i, scope in enumerate(step.scopes) if max(scope, default=0) < count]
        within = step.only(kept)
        structure = replace(self._structure, scopes=within.scopes, logs=within.logs)
        return MarkovNetwork._from(structure, (self._tables[i] for i in kept), self._step._checked)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The factors, in the order declared."""
        return self._step.factors

    @property
    def edges(self) -> tuple[tuple[str, ...], ...]:
        """The pairs of variables that share a factor."""
        return self._step.edges

    @property
    def _tables(self) -> tuple[Array, ...]:  # type: ignore[override]
        return self._step._tables

    def _concrete_tables(self) -> Sequence[np.ndarray]:
        return self._step._concrete_tables()

    def _with_counts(self, counts: Iterable[Array | None]) -> Self:
        return self

    @property
    def _skeleton(self) -> tuple[Structure, Structure]:
        return self._structure, self._step._structure

    @classmethod
    def _from(cls, skeleton: tuple[Structure, Structure], tables: Iterable[Array], checked: bool) -> Self:
        model = object.__new__(cls)
        model.__setstate__((skeleton[0], MarkovNetwork._from(skeleton[1], tables, checked)))
        return model

    @in_graph("Model")
    def with_tables(self, tables: Mapping[Any, Any]) -> Self:
        """A new model with some factors replaced, each named by its position or by the tuple of its variables."""
        step = self._step.with_tables(tables)
        return self._from((self._structure, step._structure), step._tables, step._checked)

    def with_intervals(self, intervals: Mapping[str, Any]) -> DynamicMarkovNetwork:
        """A new model in which these variables' states, with their labels, lie between edges; None removes them."""
        return self._edited(self.initial.with_intervals(intervals), self.factors)

    def renamed(self, names: Mapping[str, str]) -> DynamicMarkovNetwork:
        """A new model in which some variables have new names, given by their old ones."""
        first = self.initial.renamed(names)
        past = {previous(old): previous(new) for old, new in names.items() if previous(old) in self._step.states}
        return self._edited(first, self._step.renamed({**names, **past}).factors)

    def without(self, *names: str | Iterable[str]) -> DynamicMarkovNetwork:
        """A new model without these variables, and without every factor that has one of them at either step."""
        gone = self._chosen(names)
        step = self._step.without(gone, self._step.states.keys() & map(previous, gone))
        return self._edited(self.initial.without(gone), step.factors)

    @staticmethod
    def _edited(first: MarkovNetwork, factors: Iterable[Factor]) -> DynamicMarkovNetwork:
        return DynamicMarkovNetwork({x: first._structure.domain(v) for v, x in enumerate(first.variables)}, factors)

    def unroll(self, steps: int) -> MarkovNetwork:
        """The network over "x[0]" to "x[steps - 1]" for each variable x."""
        names, domain = self._names_at(steps), self._structure.domain
        factors = [
            Factor([new[name] for name in factor.variables], factor.table, factor.log)
            for t, new in enumerate(names)
            for factor in (self.factors if t else self.initial.factors)
        ]
        return MarkovNetwork({new[x]: domain(v) for new in names for v, x in enumerate(self.variables)}, factors)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._structure, self._step

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        vars(self).update(_structure=state[0], _step=state[1])

    def _table(self) -> Table:
        table, count = self._step._table(), len(self.variables)
        return Table(table.header, table.lines[:count], count, f"{self!r}, {len(self._tables):,} factors")


class DynamicNetwork(Dynamic):
    """A model of sequences: `initial` has a CPT for each variable at the first step, and `transition` at the others.

    A variable with the same parents and table in both lists has one table, which `fit` and `with_tables` keep as one.
    """

    initial: BayesianNetwork
    _step: BayesianNetwork  # the transition, then a uniform root for each variable of the previous step that it reads
    _shared: frozenset[int]

    def __init__(
        self, initial: Iterable[Node], transition: Iterable[Node], display_names: Mapping[str, str] | None = None
    ) -> None:
        first, given = BayesianNetwork(initial, display_names), all_of((CPT, Node), transition)
        names, states = first.variables, first.states
        for name in sorted({cpt.name for cpt in given}.symmetric_difference(names)):
            raise ModelError(f"{name!r} has a CPT in only one of initial and transition. Each needs every variable.")
        for cpt in (cpt for cpt in given if cpt.states != states[cpt.name]):
            raise ModelError(
                f"{cpt.name!r} has the states {listing(states[cpt.name]) or 'of a Gaussian'} in initial,"
                f" but {listing(cpt.states) or 'those of a Gaussian'} in transition."
            )
        for cpt in (cpt for cpt in given if cpt.intervals):
            if first.intervals.get(cpt.name, cpt.intervals) != cpt.intervals:
                raise ModelError(f"{cpt.name!r} has different intervals in initial and in transition.")
        if not names:
            raise ModelError("A DynamicNetwork needs at least one variable.")
        parents = {parent for cpt in given for parent in cpt._inputs}
        read = [name for name in names if previous(name) in parents] or names[:1]  # a message needs a variable
        past = {previous(name): states[name] for name in read}
        roots = [CPT(name, own, _root(len(own))) if own else Gaussian(name) for name, own in past.items()]
        step = BayesianNetwork([*sorted(given, key=lambda cpt: first._structure.index[cpt.name]), *roots])
        shared = frozenset(i for i in range(len(names)) if _same_table(first, step, i))
        self._fill(*_with_intervals(first, step, {**first.intervals, **step.intervals}), shared)

    def _fill(self, initial: BayesianNetwork, step: BayesianNetwork, shared: frozenset[int]) -> Self:
        vars(self).update(initial=initial, _step=step, _shared=shared, _structure=initial._structure)
        return self

    @cached_property
    def transition(self) -> Mapping[str, Node]:
        """Each variable's CPT at every step but the first."""
        return {name: self._step.cpts[name] for name in self.variables}

    @cached_property
    def _discrete(self) -> DynamicNetwork:
        """The model of the variables that are not Gaussian, of which there must be some."""
        first, step = self._structure.discrete, self._step._structure.discrete
        step = step if len(step.variables) > len(first.variables) else _with_past(step, (0,))
        shared = frozenset(first.index[x] for i in self._shared if (x := self.variables[i]) in first.index)
        tables = (table for owner, table in zip(self._owners, self._tables) if owner in first.index)
        return self._from((first, step, shared), tables, self._step._checked)

    @cached_property
    def _own(self) -> list[int]:
        """The variables whose transition is stored after the initial tables."""
        return [i for i in range(len(self.variables)) if i not in self._shared]

    @property
    def _tables(self) -> tuple[Array, ...]:  # type: ignore[override]
        return (*self.initial._tables, *(self._step._tables[i] for i in self._own))

    def _concrete_tables(self) -> list[np.ndarray]:
        return [*self.initial._concrete_tables(), *map(self._step._concrete_table, self._own)]

    @property
    def _counts(self) -> tuple[np.ndarray | None, ...]:
        later = self._step._counts
        return (*self.initial._counts, *(later[i] for i in self._own))

    def _with_counts(self, counts: Iterable[Array | None]) -> Self:
        rest = iter(counts)
        first = self.initial._with_counts([next(rest) for _ in self.variables])
        later = [x if i in self._shared else next(rest) for i, x in enumerate(first._counts)]
        step = self._step._with_counts(later + [None] * len(self._interface))
        return object.__new__(type(self))._fill(first, step, self._shared)

    @property
    def _owners(self) -> tuple[str, ...]:
        return (*self.variables, *(self.variables[i] for i in self._own))

    @property
    def _noisy(self) -> frozenset[int]:
        later = (k for k, i in enumerate(self._own, len(self.variables)) if i in self._step._noisy)
        return self.initial._noisy.union(later)

    @property
    def _skeleton(self) -> Skeleton:
        return self._structure, self._step._structure, self._shared

    @classmethod
    def _from(cls, skeleton: Skeleton, tables: Iterable[Array], checked: bool) -> Self:
        first, step, shared = skeleton
        rest = iter(tables)
        initial = [next(rest) for _ in first.variables]
        later = [table if i in shared else next(rest) for i, table in enumerate(initial)]
        roots = [_root(size) for size in step.sizes[len(initial) :]]
        networks = BayesianNetwork._from(first, initial, checked), BayesianNetwork._from(step, later + roots, checked)
        return object.__new__(cls)._fill(*networks, shared)

    @in_graph("Model")
    def with_tables(self, tables: Mapping[str, Any] | None = None, initial: Mapping[str, Any] | None = None) -> Self:
        """A new model with some of the transition's `tables`, and some `initial` ones, replaced."""
        tables, initial = {} if tables is None else tables, {} if initial is None else initial
        step, first = self._step.with_tables(tables), self.initial.with_tables(initial)
        changed, apart = (set(map(self.initial._position, given)) for given in (tables, initial))
        shared = self._shared - apart
        first = first.with_tables({self.variables[i]: tables[self.variables[i]] for i in changed & shared})
        return object.__new__(type(self))._fill(first, step, shared)

    def with_intervals(self, intervals: Mapping[str, Any]) -> Self:
        """A new model in which these variables' states, with their labels, lie between edges; None removes them."""
        return object.__new__(type(self))._fill(*_with_intervals(self.initial, self._step, intervals), self._shared)

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs of the transition, as `fit` takes them."""
        return self._step.edges

    def with_cpts(self, cpts: Node | Iterable[Node] = (), initial: Node | Iterable[Node] = ()) -> DynamicNetwork:
        """A new model with these tables in the transition, and those in `initial`, added or replaced.

        One that does not read the previous step serves the first step too, unless that has a table of its own.
        """
        later, first = self._step._replacements(cpts), self.initial._replacements(initial)
        apart = {self.variables[i] for i in self._own}.union(first)
        past = set(map(previous, [*self.variables, *later]))
        first |= {name: cpt for name, cpt in later.items() if name not in apart and past.isdisjoint(cpt._inputs)}
        changed = {previous(x) for x, cpt in later.items() if set(cpt.states) != set(self.states.get(x, cpt.states))}
        kept = self.states.keys() - later
        self._step._check_no_child(changed, kept, "cannot change its states", "Give those new tables too")
        model = DynamicNetwork(
            {**self.initial.cpts, **first}.values(), {**self.transition, **later}.values(), self.display_names
        )
        edges = self.initial._surviving_intervals(first | later).items()
        model = model.with_intervals({name: found for name, found in edges if name not in model.intervals})
        return self._inherited(model, self.states.keys() - first, kept)

    def without(self, *names: str | Iterable[str]) -> DynamicNetwork:
        """A new model without these variables. No other may be a child of one, at either step."""
        gone = self._chosen(names)
        first = self.initial.without(gone)
        step = self._step.without(gone, self._step.states.keys() & map(previous, gone))
        model = DynamicNetwork(first.cpts.values(), [step.cpts[name] for name in first.variables], first.display_names)
        return self._inherited(model, first.variables, first.variables)

    def _inherited(self, model: DynamicNetwork, first: Iterable[str], later: Iterable[str]) -> DynamicNetwork:
        """An edited model, with the counts of the tables that it kept. Tables that were apart stay apart."""
        model.initial._counted_as(dict.fromkeys(first, self.initial))
        model._step._counted_as(dict.fromkeys(later, self._step))
        return model._apart(self.variables[i] for i in self._own)

    def _apart(self, names: Iterable[str]) -> Self:
        """With two tables for each of these variables, even if they are equal."""
        shared = self._shared.difference(map(self._structure.index.get, names))
        return object.__new__(type(self))._fill(self.initial, self._step, shared)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A new model in which some variables have new names, given by their old ones."""
        first = self.initial.renamed(names)
        past = {previous(old): previous(new) for old, new in names.items() if previous(old) in self._step.states}
        return object.__new__(type(self))._fill(first, self._step.renamed({**names, **past}), self._shared)

    def unroll(self, steps: int) -> BayesianNetwork:
        """The network over "x[0]" to "x[steps - 1]" for each variable x, with a table of its own for each."""
        cpts = []
        for t, new in enumerate(self._names_at(steps)):
            cpts += [cpt._renamed(new) for cpt in (self.transition if t else self.initial.cpts).values()]
        titles = {f"{name}[{t}]": f"{text}[{t}]" for name, text in self.display_names.items() for t in range(steps)}
        return BayesianNetwork(cpts, titles)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.initial, self._step, self._shared

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._fill(*state)

    def _table(self) -> Table:
        table, count = self._step._table(), len(self.variables)
        return Table(table.header, table.lines[:count], count, repr(self))


def _root(states: int) -> np.ndarray:
    """The table of a variable of the previous step, which a message replaces: uniform, or the standard normal."""
    return np.full(states, 1 / states) if states else np.array([0.0, 1.0])


def _with_intervals(
    first: BayesianNetwork, step: BayesianNetwork, intervals: Mapping[str, Any]
) -> tuple[BayesianNetwork, BayesianNetwork]:
    first = first.with_intervals(intervals)
    past = {previous(name): given for name, given in intervals.items() if previous(name) in step.states}
    return first, step.with_intervals({**intervals, **past})


def _same_table(first: BayesianNetwork, step: BayesianNetwork, i: int) -> bool:
    a, b = first._tables[i], step._tables[i]
    kinds = [
        (x.scopes[i], i in x.noisy, i in x.descending, x.rules.get(i)) for x in (first._structure, step._structure)
    ]
    return kinds[0] == kinds[1] and (a is b or (not is_traced(a) and not is_traced(b) and np.array_equal(a, b)))
