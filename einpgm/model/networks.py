"""Bayesian and Markov networks."""

import graphlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced
from einpgm.errors import ModelError, listing, suggestion
from einpgm.labels.names import names_in
from einpgm.loading import in_graph
from einpgm.model import factorising
from einpgm.model.gates import Gate, gate_of
from einpgm.model.gaussians import Gaussian, check_parents, gaussian_at
from einpgm.model.intervals import Intervals, default_labels, intervals_in
from einpgm.model.names import checked_display_names, checked_names
from einpgm.model.nodes import SHOWN, Home, Node, Tabular, axes_of, realigned
from einpgm.model.noisy import NoisyMax
from einpgm.model.structure import Label, Structure, checked_states, numbered
from einpgm.model.tables import CPT, Factor, as_table, checked_table, rounding_of
from einpgm.text import Printed, Table


class Model(Printed):
    """An immutable value: a skeleton, and the tables that are its numbers."""

    _structure: Structure
    _tables: tuple[Array, ...]
    _is_frozen = False

    def frozen(self) -> Self:
        """The same model as a pytree with no leaves, so that a module which holds it does not train it."""
        if any(map(is_traced, self._tables)):
            raise ModelError("A model with traced tables cannot be frozen. Freeze it outside jit, grad and vmap.")
        model = self._thawed()
        vars(model).update(_is_frozen=True)
        return model

    def _thawed(self) -> Self:
        return self._replaced(self._concrete_tables())._with_counts(self._counts)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (Model.frozen, (self._thawed(),)) if self._is_frozen else super().__reduce_ex__(protocol)

    @property
    def _skeleton(self) -> Any:
        return self._structure

    @classmethod
    def _from(cls, skeleton: Any, tables: Iterable[Array], checked: bool) -> Self:
        raise NotImplementedError

    def _replaced(self, tables: Iterable[Array]) -> Self:
        """With every stored table replaced by one that is known to be valid."""
        return self._from(self._skeleton, (as_table(table, "A table") for table in tables), True)

    def _concrete_tables(self) -> Sequence[np.ndarray]:
        raise NotImplementedError

    @property
    def _counts(self) -> tuple[np.ndarray | None, ...]:
        """The cases behind each stored table, where they are known."""
        return vars(self).get("_kept_counts") or (None,) * len(self._tables)

    def _with_counts(self, counts: Iterable[Array | None]) -> Self:
        """With these counts, or None, for each stored table."""
        raise NotImplementedError

    @cached_property
    def counts(self) -> Mapping[str, np.ndarray | None]:
        """The cases behind each entry of a variable's table, as `fit` leaves them, or None where they are not known."""
        return MappingProxyType(dict(zip(self._owners, self._counts)) if self._structure.directed else {})

    @property
    def _owners(self) -> tuple[str, ...]:
        """In a directed model, the variable of each stored table."""
        return self.variables

    @property
    def _noisy(self) -> frozenset[int]:
        return self._structure.noisy

    @cached_property
    def _foreign_tables(self) -> list[Array]:
        return list(filter(is_foreign, self._tables))

    @property
    def variables(self) -> tuple[str, ...]:
        """The names, in the order declared."""
        return self._structure.variables

    @cached_property
    def states(self) -> Mapping[str, tuple[Label, ...]]:
        """Each variable's labels, in the order declared. A Gaussian variable has none."""
        return MappingProxyType(dict(zip(self.variables, self._structure.states)))

    @cached_property
    def continuous(self) -> tuple[str, ...]:
        """The Gaussian variables, in the order declared."""
        return tuple(self.variables[v] for v in sorted(self._structure.gaussians))

    @cached_property
    def display_names(self) -> Mapping[str, str]:
        """The longer titles that some variables have, as most editors save them."""
        return MappingProxyType(dict(self._structure.display_names))

    @cached_property
    def intervals(self) -> Mapping[str, Intervals]:
        """The edges of the variables whose states have them."""
        return MappingProxyType({self.variables[v]: found for v, found in self._structure.intervals})

    def _chosen(self, names: Iterable[str | Iterable[str]]) -> set[str]:
        """The variables that `without` is given, one by one or in lists."""
        flat = [name for given in names for name in names_in(given)]
        _scope(self._structure.index, flat, "variable in without")
        return set(flat)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model is immutable; with_tables makes a changed copy.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        if self is other:
            return True
        return self._skeleton == other._skeleton and all(map(np.array_equal, self._tables, other._tables))

    def __hash__(self) -> int:
        return hash(self._structure)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.variables)} variables: {listing(self.variables, 8)})"


class Network(Model):
    """A product of tables over named variables."""

    _checked: bool  # False once rebuilt from pytree leaves, which may be anything

    def _fill(self, structure: Structure, tables: Iterable[Array], checked: bool = True) -> Self:
        vars(self).update(_structure=structure, _tables=tuple(tables), _checked=checked)
        return self

    @in_graph("Model")
    def with_tables(self, tables: Mapping[Any, Any]) -> Self:
        """A new model with some tables replaced, which shares this one's plans.

        A CPT's key is its variable, and its value is numbers, or a CPT, noisy table or gate with the same parents.
        A factor's key is its position, or the tuple of its variables. Numbers for a log factor are logs.
        """
        if not isinstance(tables, Mapping):
            raise ModelError(f"with_tables takes a dict of the tables to replace; got {type(tables).__name__}.")
        given = {self._position(key): table for key, table in tables.items()}
        structure, new, counts = _described(self._structure, given), list(self._tables), list(self._counts)
        for i, table in given.items():
            new[i], counts[i] = _stored(structure, i, table), None
        return self._from(structure, new, self._checked)._keep(counts)

    def with_intervals(self, intervals: Mapping[str, Any]) -> Self:
        """A new model in which these variables' states, with their labels, lie between edges; None removes them."""
        if not isinstance(intervals, Mapping):
            raise ModelError(f"with_intervals takes a dict of each variable's edges; got {type(intervals).__name__}.")
        _scope(self._structure.index, list(intervals), "variable in with_intervals")
        new = {name: _intervals_for(name, self.states[name], given) for name, given in intervals.items()}
        structure = replace(self._structure, intervals=numbered(map({**self.intervals, **new}.get, self.variables)))
        return self._from(structure, self._tables, self._checked)._keep(self._counts)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A new model in which some variables have new names, given by their old ones."""
        if not isinstance(names, Mapping):
            raise ModelError(f"renamed takes a dict from old names to new ones; got {type(names).__name__}.")
        _scope(self._structure.index, list(names), "variable in renamed")
        variables = checked_names([names.get(name, name) for name in self.variables], "the variables")
        titles = checked_display_names(variables, {names.get(x, x): text for x, text in self.display_names.items()})
        structure = replace(self._structure, variables=variables, display_names=titles)
        return self._from(structure, self._tables, self._checked)._keep(self._counts)

    def _keep(self, counts: Iterable[np.ndarray | None]) -> Self:
        """Gives a model that is still being built its counts."""
        vars(self).update(_kept_counts=tuple(counts))
        return self

    def _with_counts(self, counts: Iterable[Array | None]) -> Self:
        kept = [None if x is None or not np.size(x) else as_table(np.asarray(x, np.float64), "Counts") for x in counts]
        return self._from(self._structure, self._tables, self._checked)._keep(kept)

    @classmethod
    def _from(cls, structure: Structure, tables: Iterable[Array], checked: bool) -> Self:
        return object.__new__(cls)._fill(structure, tables, checked)

    def _concrete_table(self, i: int) -> np.ndarray:
        """Table `i` in float64. One that came from JAX may hold weights, which are normalised as traced ones are."""
        table = self._tables[i]
        if self._checked and not is_foreign(table):
            return table
        table = concrete(table, np.float64)
        if self._structure.directed and i not in self._structure.gaussians and table.ndim and (table >= 0).all():
            with np.errstate(all="ignore"):
                table = table / table.sum(-1, keepdims=True)
        return checked_table(self._structure, i, table)

    def _concrete_tables(self) -> Sequence[np.ndarray]:
        return [self._concrete_table(i) for i in range(len(self._tables))]

    def _factorised(self) -> Network:
        """The model that queries run on, whose tables are all plain."""
        if not self._structure.compact:
            return self
        if "_flat" in vars(self):
            return vars(self)["_flat"]
        structure, chains = factorising.factorised(self._structure)
        tables = dict(enumerate(self._tables))
        for i, chain in chains.items():
            stored = tables[i] if is_foreign(tables[i]) else self._concrete_table(i)
            tables.update(zip(chain, factorising.links(self._structure, i, stored)))
        flat = self._from(structure, map(tables.get, range(len(tables))), self._checked)
        # Under `jit`, even concrete JAX parameters give tracers, which must not be kept.
        return flat if any(is_foreign(self._tables[i]) for i in chains) else vars(self).setdefault("_flat", flat)

    def _position(self, key: Any) -> int:
        raise NotImplementedError

    def _names(self, scope: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.variables[v] for v in scope)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._structure, self._tables, self._checked, *self._counts

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._fill(*state[:3])._keep(state[3:])
        for table in (*self._tables, *self._counts):
            if isinstance(table, np.ndarray):
                table.flags.writeable = False


class BayesianNetwork(Network):
    """A directed model: the product of one CPT, noisy table, gate or Gaussian for each variable, in any order."""

    def __init__(self, cpts: Iterable[Node], display_names: Mapping[str, str] | None = None) -> None:
        cpts = all_of((CPT, Node), cpts)
        names = checked_names([cpt.name for cpt in cpts], "the variables")
        index = {name: i for i, name in enumerate(names)}
        scopes = tuple(_scope(index, (*cpt._inputs, cpt.name), f"parent of {cpt.name!r}") for cpt in cpts)
        check_parents(cpts)
        try:
            graphlib.TopologicalSorter({cpt.name: cpt._inputs for cpt in cpts}).prepare()
        except graphlib.CycleError as error:
            raise ModelError(f"The graph has a cycle: {' -> '.join(error.args[1])}.") from None
        structure = Structure(
            names,
            tuple(cpt.states for cpt in cpts),
            scopes,
            directed=True,
            display_names=checked_display_names(names, display_names),
            intervals=numbered(cpt.intervals for cpt in cpts),
            gaussians=frozenset(i for i, cpt in enumerate(cpts) if isinstance(cpt, Gaussian)),
        )
        structure = _described(structure, dict(enumerate(cpts)))
        self._fill(structure, (_stored(structure, i, cpt) for i, cpt in enumerate(cpts)))

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """Each variable's parents, in the order of its table's axes."""
        scopes = self._structure.scopes
        return MappingProxyType({name: self._names(scope[:-1]) for name, scope in zip(self.variables, scopes)})

    @cached_property
    def tables(self) -> Mapping[str, Array]:
        """Each variable's table, in full. The axes are the parents in order, then the variable."""
        if not self._structure.compact:
            return MappingProxyType(dict(zip(self.variables, self._tables)))
        return _OnDemand(self._structure.index, self._full_table)

    @property
    def cpts(self) -> Mapping[str, Node]:
        """Each variable's CPT, noisy table or gate, from which the network can be built again."""
        return _OnDemand(self._structure.index, self._cpt)

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs, as `fit` takes them."""
        return tuple((parent, name) for name, parents in self.parents.items() for parent in parents)

    def with_cpts(self, cpts: Node | Iterable[Node]) -> BayesianNetwork:
        """A new model with these CPTs, noisy tables or gates: in place of those of the same names, or else added."""
        new = self._replacements(cpts)
        kept = {name: self for name in self.variables if name not in new}
        net = BayesianNetwork({**self.cpts, **new}.values(), self.display_names)
        return net.with_intervals(self._surviving_intervals(new))._counted_as(kept)

    def without(self, *names: str | Iterable[str]) -> BayesianNetwork:
        """A new model without these variables. The others keep their distribution, so none may be a child of one."""
        gone = self._chosen(names)
        kept = {name: self for name in self.variables if name not in gone}
        self._check_no_child(gone, kept, "cannot be removed", "Remove those too, or first give them new tables")
        titles = {name: text for name, text in self.display_names.items() if name in kept}
        return BayesianNetwork([self.cpts[name] for name in kept], titles)._counted_as(kept)

    def _replacements(self, cpts: Node | Iterable[Node]) -> dict[str, Node]:
        """By name. No table that stays may be left with rows for states that are gone."""
        given = all_of((CPT, Node), [cpts] if isinstance(cpts, Node) else cpts)
        new = dict(zip(checked_names([cpt.name for cpt in given], "the variables"), given))
        changed = {name for name, cpt in new.items() if set(cpt.states) != set(self.states.get(name, cpt.states))}
        self._check_no_child(changed, self.states.keys() - new, "cannot change its states", "Give those new tables too")
        return new

    def _check_no_child(self, parents: set[str], among: Container[str], verdict: str, advice: str) -> None:
        if edges := [(parent, child) for parent, child in self.edges if parent in parents and child in among]:
            children = [child for parent, child in edges if parent == edges[0][0]]
            raise ModelError(f"{edges[0][0]!r} {verdict}, since it is a parent of {listing(children)}. {advice}.")

    def _surviving_intervals(self, new: Mapping[str, Node]) -> dict[str, Intervals]:
        """A new table that names the same states, without edges, does not take them away."""
        bare = {name: cpt.states for name, cpt in new.items() if not cpt.intervals and name in self.intervals}
        for name, states in bare.items():
            if states != self.states[name] and set(states) == set(self.states[name]):
                raise ModelError(f"The states of {name!r} are intervals, so they keep the order {self.states[name]}.")
        return {name: self.intervals[name] for name, states in bare.items() if states == self.states[name]}

    def _counted_as(self, sources: Mapping[str, BayesianNetwork]) -> Self:
        """Gives a model that is still being built the counts of the networks that these tables came from."""
        counts: list[Array] = [None] * len(self.variables)
        for name, net in sources.items():
            if (found := net.counts[name]) is not None:
                i = self._position(name)
                axes = axes_of(self._structure, self._structure.scopes[i])
                counts[i] = as_table(realigned(Home(net._structure, net._position(name), found), axes), "Counts")
        return self._keep(counts)

    @cached_property
    def _discrete(self) -> BayesianNetwork:
        """The network of the variables that are not Gaussian."""
        kept = [i for i in range(len(self.variables)) if i not in self._structure.gaussians]
        return self._from(self._structure.discrete, (self._tables[i] for i in kept), self._checked)

    def _gaussian_table(self, i: int) -> Array:
        return self._tables[i] if is_foreign(self._tables[i]) else self._concrete_table(i)

    @property
    def _gaussian_numbers(self) -> list[Array]:
        """The Gaussian tables, flat and in order."""
        if self._foreign_tables:
            return [self._gaussian_table(i).reshape(-1) for i in sorted(self._structure.gaussians)]
        return [self._joined_gaussians]

    @cached_property
    def _joined_gaussians(self) -> np.ndarray:
        return np.concatenate([self._concrete_table(i).ravel() for i in sorted(self._structure.gaussians)])

    @property
    def _zero_variances(self) -> tuple[frozenset[int], frozenset[int]]:
        """The Gaussian variables that have one, and those that may have since they are traced."""
        if (found := vars(self).get("_known_zeros")) is None:
            traced = frozenset(i for i in self._structure.gaussians if is_traced(self._tables[i]))
            zero = frozenset(i for i in self._structure.gaussians - traced if not self._concrete_table(i)[..., 1].all())
            found = zero, traced
            vars(self).update(_known_zeros=None if self._foreign_tables else found)  # a tensor may change in place
        return found

    def _full_table(self, i: int) -> Array:
        table = self._tables[i]
        return as_table(factorising.expanded(self._structure, i, table), "") if i in self._structure.compact else table

    def _cpt(self, i: int) -> Node:
        return _node(Home(self._structure, i, self._tables[i]))

    def _table(self) -> Table:
        shown = self.variables[:SHOWN]
        lines = [[name, listing(self.states[name]) or "Gaussian", ", ".join(self.parents[name])] for name in shown]
        return Table(["variable", "states", "parents"], lines, len(self.variables), repr(self))

    def _position(self, key: Any) -> int:
        return _scope(self._structure.index, [key], "variable in with_tables")[0]


class MarkovNetwork(Network):
    """An undirected model: a product of factors, divided by its sum Z."""

    def __init__(self, states: Mapping[str, Sequence[Label]], factors: Iterable[Factor]) -> None:
        if not isinstance(states, Mapping):
            raise ModelError("A MarkovNetwork takes a dict of each variable's states, then a list of factors.")
        factors = all_of((Factor,), factors)
        names = checked_names(list(states), "the variables")
        index = {name: i for i, name in enumerate(names)}
        scopes = tuple(_scope(index, f.variables, f"variable of factor {i}") for i, f in enumerate(factors))
        labels = tuple(checked_states(*item) for item in states.items())
        structure = Structure(names, labels, scopes, False, intervals=numbered(map(intervals_in, states.values())))
        structure = _described(structure, dict(enumerate(factors)))
        self._fill(structure, (_stored(structure, i, factor) for i, factor in enumerate(factors)))

    def _factorised(self) -> Network:
        """Without the log factors, which a query takes as it does log likelihoods."""
        return self._without_logs if self._structure.logs else self

    @cached_property
    def _without_logs(self) -> Network:
        plain = [i for i in range(len(self._tables)) if i not in self._structure.logs]
        return self._from(self._structure.only(plain), (self._tables[i] for i in plain), self._checked)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """The factors, in the order declared."""
        homes = (Home(self._structure, i, table) for i, table in enumerate(self._tables))
        logs = self._structure.logs
        return tuple(Factor([x.name for x in home.axes], home.stored, home.number in logs)._at(home) for home in homes)

    @cached_property
    def edges(self) -> tuple[tuple[str, ...], ...]:
        """The pairs of variables that share a factor."""
        pairs = (pair for scope in self._structure.scopes for pair in combinations(sorted(scope), 2))
        return tuple(map(self._names, dict.fromkeys(pairs)))

    def without(self, *names: str | Iterable[str]) -> MarkovNetwork:
        """A new model without these variables, and without every factor that has one of them."""
        gone = self._chosen(names)
        states = {name: self._structure.domain(v) for v, name in enumerate(self.variables) if name not in gone}
        return MarkovNetwork(states, [factor for factor in self.factors if gone.isdisjoint(factor.variables)])

    def _table(self) -> Table:
        lines = [[name, listing(self.states[name])] for name in self.variables[:SHOWN]]
        return Table(["variable", "states"], lines, len(self.variables), f"{self!r}, {len(self._tables):,} factors")

    @cached_property
    def _positions(self) -> dict[Any, list[int]]:
        positions: dict[Any, list[int]] = {}
        for i, scope in enumerate(self._structure.scopes):
            positions[i] = [i]
            positions.setdefault(self._names(scope), []).append(i)
        return positions

    def _position(self, key: Any) -> int:
        found = self._positions.get((key,) if isinstance(key, str) else key, [])
        if len(found) != 1:
            raise ModelError(
                f"{len(found)} factors match {key!r}. Name one by its position in .factors,"
                " or by the tuple of its variables if no other factor has the same."
            )
        return found[0]


class _OnDemand(Mapping[str, Any]):
    """By name, values that are made when they are read."""

    def __init__(self, index: Mapping[str, int], make: Callable[[int], Any]) -> None:
        self._index, self._make = index, make

    def __getitem__(self, name: str) -> Any:
        return self._make(self._index[name])

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)


def _node(home: Home) -> Node:
    structure, i, table = home
    *parents, name = (axis.name for axis in home.axes)
    if i in structure.gaussians:
        return gaussian_at(home)
    if i in structure.rules:
        return gate_of(structure, i)._at(home)
    if i not in structure.noisy:
        return CPT(name, structure.domain(i), table, parents)._at(home)
    causes = {cause: table[span] for cause, span in zip(parents, structure.spans(i))}
    return NoisyMax(name, structure.domain(i), causes, table[0], i in structure.descending)._at(home)


def _described(structure: Structure, tables: Mapping[int, object]) -> Structure:
    """With the kinds of these tables, once those that say whose they are have been checked."""
    rules = {i: rule for i, rule in structure.gates if i not in tables}
    for i, given in tables.items():
        if isinstance(given, Node | Factor):
            _check_fits(structure, i, given)
        if isinstance(given, Gate):
            rules[i] = given._rule(tuple(structure.states[v] for v in structure.scopes[i][:-1]))
    noisy = {i: given for i, given in tables.items() if isinstance(given, NoisyMax)}
    factors = {i: given for i, given in tables.items() if isinstance(given, Factor)}
    kinds = (
        structure.noisy.difference(tables).union(noisy),
        structure.descending.difference(tables).union(i for i in noisy if noisy[i].descending),
        tuple(sorted(rules.items())),
        structure.logs.difference(factors).union(i for i in factors if factors[i].log),
    )
    if kinds == (structure.noisy, structure.descending, structure.gates, structure.logs):
        return structure  # the very object, so that its plans are found quickly
    return replace(structure, noisy=kinds[0], descending=kinds[1], gates=kinds[2], logs=kinds[3])


def _check_fits(structure: Structure, i: int, given: Node | Factor) -> None:
    names = tuple(structure.variables[v] for v in structure.scopes[i])
    if isinstance(given, Factor):
        if structure.directed or given.variables != names:
            raise ModelError(f"The factor over {given.variables} cannot replace the table over {names}.")
    elif (
        not structure.directed
        or (*given._inputs, given.name) != names
        or given.parents != tuple(structure.variables[v] for v in structure.switches(i))
        or given.states != structure.states[i]
        or given.intervals not in (None, structure.domain(i))
    ):
        raise ModelError(
            f"The new table of {given.name!r} must keep the states, and the variables {names}. with_cpts changes those."
        )


def _stored(structure: Structure, i: int, given: Any) -> Array:
    """Table `i`, checked. One that was taken from a network is read by the labels that it had there."""
    if not isinstance(given, Tabular):
        return checked_table(structure, i, given)
    axes = axes_of(structure, structure.scopes[i])
    if isinstance(given, Gate):
        return as_table(np.empty(structure.shape(i)), "")
    if given._home and [len(x.labels or ()) for x in given._home.axes] == [len(x.labels or ()) for x in axes]:
        return checked_table(structure, i, realigned(given._home, axes))
    if isinstance(given, Gaussian):
        return checked_table(structure, i, given._stacked(axes[: len(given.parents)]))
    if isinstance(given, NoisyMax):
        rounding = max(map(rounding_of, [given.leak, *given.causes.values()]))
        return checked_table(structure, i, given._stacked(axes[:-1]), rounding)
    assert isinstance(given, CPT | Factor)
    return checked_table(structure, i, given.table)


def _intervals_for(name: str, states: tuple[Label, ...], given: Any) -> Intervals | None:
    if given is None:
        return None
    if not states:
        raise ModelError(f"{name!r} is Gaussian, so it has no states to give intervals to.")
    found = intervals_in(given) or Intervals(given)
    is_labelled = isinstance(given, Intervals) and found.labels != default_labels(found.edges)
    if len(found) != len(states) or (found.labels != states and (is_labelled or set(found) == set(states))):
        raise ModelError(f"{name!r} has the states {listing(states)}, but its intervals would be {listing(found)}.")
    return Intervals(found.edges, states, found.closed, found.values)


def all_of(kinds: tuple[type, ...], items: Any) -> list[Any]:
    result = list(items) if isinstance(items, Iterable) else None
    if result is None or not all(isinstance(item, kinds) for item in result):
        raise ModelError(f"Expected a list of einpgm.{kinds[0].__name__} objects; got {items!r:.80}.")
    return result


def _scope(index: Mapping[str, int], names: Sequence[str], role: str) -> tuple[int, ...]:
    for name in names:
        if not isinstance(name, str) or name not in index:
            raise ModelError(f"Unknown {role}: {name!r}.{suggestion(name, index)}")
    return tuple(index[name] for name in names)
