"""Influence diagrams: chance nodes, the decisions among them, and the utilities of what follows."""

import graphlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced
from einpgm.errors import ModelError, listing, suggestion
from einpgm.model.gaussians import Gaussian
from einpgm.model.intervals import Intervals, intervals_in
from einpgm.model.names import checked_display_names, checked_names
from einpgm.model.networks import BayesianNetwork, Model, all_of
from einpgm.model.nodes import SHOWN, Home, Node, Tabular, axes_of, realigned
from einpgm.model.structure import Label, Structure, checked_states
from einpgm.model.tables import CPT, as_table, held
from einpgm.text import Printed, Table

Scope = tuple[int, ...]
LARGEST = 1e200  # so that sums of utilities stay finite, and small ones beside it keep their digits


class Decision(Printed):
    """A choice among `states`, made when the states of `parents` are known."""

    name: str
    states: tuple[Label, ...]
    parents: tuple[str, ...]
    intervals: Intervals | None

    def __init__(self, name: str, states: Sequence[Label], parents: Sequence[str] = ()) -> None:
        name = checked_names([name], "the variable names")[0]
        vars(self).update(name=name, states=checked_states(name, states), intervals=intervals_in(states))
        vars(self).update(parents=checked_names(parents, f"the parents of {name!r}"))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Decision is immutable.")

    def __repr__(self) -> str:
        return f"Decision({self.name!r}, {list(self.states)!r}, parents={list(self.parents)!r})"


class Utility(Tabular):
    """What each combination of the parents' states is worth. The table has an axis for each parent, in order."""

    name: str
    table: Array
    parents: tuple[str, ...]

    def __init__(self, name: str, table: Any, parents: Sequence[str] = ()) -> None:
        name = checked_names([name], "the names of utilities")[0]
        parents = checked_names(parents, f"the parents of {name!r}")
        vars(self).update(name=name, parents=parents, table=held(table, parents, f"The utility {name!r}"))

    def _caption(self) -> str:
        return f"{self.name}, a utility of {', '.join(self.parents) or 'nothing'}"

    def _table(self) -> Table:
        if self._home is None or is_traced(self.table):
            return self._unlabelled()
        given, numbers = product(*(map(str, x.labels or ()) for x in self._home.axes)), concrete(self.table).ravel()
        lines = [[*labels, number] for labels, number in islice(zip(given, numbers), SHOWN)]
        return Table([*self.parents, self.name], lines, len(numbers), self._caption())


class Skeleton(NamedTuple):
    structure: Structure  # of the chance nodes and the decisions, in which a decision is a root
    decisions: tuple[tuple[int, Scope], ...]  # each with its parents
    utilities: tuple[tuple[str, Scope], ...]
    titles: tuple[tuple[str, str], ...]  # the utilities' display names


class InfluenceDiagram(Model):
    """Chance nodes, decisions and utilities, given in any order. The utilities add.

    Its `variables` are those that have states: the chance nodes and the decisions.
    """

    _network: BayesianNetwork  # in which every decision is a uniform root
    _payoffs: tuple[Array, ...]  # the utilities' tables
    _parts: Skeleton

    def __init__(self, nodes: Iterable[Node | Decision | Utility], display_names: Mapping[str, str] | None = None):
        nodes = all_of((CPT, Node, Decision, Utility), nodes)
        titles = dict(checked_display_names(checked_names([x.name for x in nodes], "the nodes"), display_names))
        if continuous := [x.name for x in nodes if isinstance(x, Gaussian)]:
            raise ModelError(f"{continuous[0]!r} is Gaussian, but a diagram's nodes are discrete. Give it Intervals.")
        _check_graph(nodes)
        utilities = [x for x in nodes if isinstance(x, Utility)]
        own = tuple((x.name, titles.pop(x.name)) for x in utilities if x.name in titles)
        network = BayesianNetwork([_as_chance(x) for x in nodes if not isinstance(x, Utility)], titles)
        structure = network._structure

        def scope(node: Decision | Utility) -> Scope:
            return tuple(structure.index[name] for name in node.parents)

        decisions = tuple((structure.index[x.name], scope(x)) for x in nodes if isinstance(x, Decision))
        skeleton = Skeleton(structure, decisions, tuple((x.name, scope(x)) for x in utilities), own)
        self.__setstate__((skeleton, network, [_payoff(structure, x.name, scope(x), x) for x in utilities]))

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(self._parts), self._network, self._payoffs

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        skeleton, network, payoffs = state
        parts = Skeleton(network._structure, *skeleton[1:])
        vars(self).update(_parts=parts, _network=network, _structure=network._structure, _payoffs=tuple(payoffs))
        for table in payoffs:
            if isinstance(table, np.ndarray):
                table.flags.writeable = False

    def _with(self, network: BayesianNetwork, payoffs: Iterable[Array], skeleton: Skeleton | None = None) -> Self:
        model = object.__new__(type(self))
        model.__setstate__((skeleton or self._parts, network, tuple(payoffs)))
        return model

    @property
    def _skeleton(self) -> Skeleton:
        return self._parts

    @cached_property
    def _sees(self) -> dict[int, Scope]:
        """Each decision's parents."""
        return dict(self._parts.decisions)

    @cached_property
    def _chance(self) -> list[int]:
        return [v for v in range(len(self.variables)) if v not in self._sees]

    @property
    def _tables(self) -> tuple[Array, ...]:  # type: ignore[override]
        return (*(self._network._tables[v] for v in self._chance), *self._payoffs)

    @property
    def _owners(self) -> tuple[str, ...]:
        return (*self._network._names(self._chance), *(name for name, _ in self._parts.utilities))

    @classmethod
    def _from(cls, skeleton: Skeleton, tables: Iterable[Array], checked: bool) -> Self:
        rest, structure, decisions = iter(tables), skeleton.structure, dict(skeleton.decisions)
        own = [_uniform(size) if v in decisions else next(rest) for v, size in enumerate(structure.sizes)]
        model = object.__new__(cls)
        vars(model).update(
            _parts=skeleton, _structure=structure, _network=BayesianNetwork._from(structure, own, checked)
        )
        vars(model).update(_payoffs=tuple(rest))
        return model

    def _concrete_payoff(self, k: int) -> np.ndarray:
        return _payoff(self._structure, *self._parts.utilities[k], concrete(self._payoffs[k], np.float64))

    def _concrete_tables(self) -> list[np.ndarray]:
        chance = map(self._network._concrete_table, self._chance)
        return [*chance, *map(self._concrete_payoff, range(len(self._payoffs)))]

    @property
    def _counts(self) -> tuple[np.ndarray | None, ...]:
        counts = self._network._counts
        return (*(counts[v] for v in self._chance), *(None for _ in self._payoffs))

    def _with_counts(self, counts: Iterable[Array | None]) -> Self:
        given = dict(zip(self._chance, counts))
        return self._with(self._network._with_counts(map(given.get, range(len(self.variables)))), self._payoffs)

    def _factorised(self) -> BayesianNetwork:
        """For a query that is given every decision. A choice has no probability, so its table is all ones."""
        if (known := vars(self).get("_flat")) is not None:
            return known
        flat = self._network._factorised()
        tables = [x if is_foreign(x) else flat._concrete_table(v) for v, x in enumerate(flat._tables)]
        ones = [np.ones(len(x)) if v in self._sees else x for v, x in enumerate(tables)]
        network = BayesianNetwork._from(flat._structure, ones, True)
        return network if self._foreign_tables else vars(self).setdefault("_flat", network)

    def _order(self, backwards: bool = False) -> list[int]:
        """The decisions, each after those that lead to it; otherwise as they were declared, or the reverse."""
        graph = graphlib.TopologicalSorter(
            {v: scope[:-1] for v, scope in enumerate(self._structure.scopes)} | self._sees
        )
        graph.prepare()
        order, ready = [], list[tuple[bool, int, int]]()
        while graph.is_active():
            for v in graph.get_ready():
                heapq.heappush(ready, (v in self._sees, -v if backwards else v, v))
            is_decision, _, v = heapq.heappop(ready)
            order += [v] * is_decision
            graph.done(v)
        return order

    @cached_property
    def decisions(self) -> tuple[str, ...]:
        """Their names, in the order in which they are made."""
        return self._network._names(self._order())

    @cached_property
    def utilities(self) -> Mapping[str, Utility]:
        """By name, in the order declared."""
        found = {}
        for (name, scope), table in zip(self._parts.utilities, self._payoffs):
            found[name] = Utility(name, table, self._network._names(scope))._at(home_of(self._structure, scope, table))
        return MappingProxyType(found)

    @property
    def cpts(self) -> Mapping[str, Node]:
        """Each chance node's CPT, noisy table or gate."""
        return {self.variables[v]: self._network._cpt(v) for v in self._chance}

    @property
    def nodes(self) -> Mapping[str, Node | Decision | Utility]:
        """Every node, from which the diagram can be built again."""
        variables: dict[str, Node | Decision] = {
            name: Decision(name, self._structure.domain(v), self.parents[name])
            if v in self._sees
            else self._network._cpt(v)
            for v, name in enumerate(self.variables)
        }
        return {**variables, **self.utilities}

    @property
    def tables(self) -> Mapping[str, Array]:
        """Those of the chance nodes, in full, and of the utilities."""
        chance = {name: self._network.tables[name] for name in self._network._names(self._chance)}
        return chance | {name: table for (name, _), table in zip(self._parts.utilities, self._payoffs)}

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """Of every node."""
        scopes = [*((self.variables[v], scope) for v, scope in self._parts.decisions), *self._parts.utilities]
        return MappingProxyType({**self._network.parents, **{x: self._network._names(scope) for x, scope in scopes}})

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs."""
        return tuple((parent, name) for name, parents in self.parents.items() for parent in parents)

    @cached_property
    def display_names(self) -> Mapping[str, str]:
        """The longer titles that some nodes have."""
        return MappingProxyType(dict(self._structure.display_names + self._parts.titles))

    def with_tables(self, tables: Mapping[str, Any]) -> Self:
        """A new diagram with the tables of some chance nodes and utilities replaced, which shares this one's plans."""
        if not isinstance(tables, Mapping):
            raise ModelError(f"with_tables takes a dict of the tables to replace; got {type(tables).__name__}.")
        self._check_names(tables, "with_tables")
        if chosen := [name for name in tables if self._structure.index.get(name) in self._sees]:
            raise ModelError(f"{chosen[0]!r} is a decision, so it has no table. with_cpts makes it a chance node.")
        payoffs = [
            _payoff(self._structure, name, scope, tables[name]) if name in tables else table
            for (name, scope), table in zip(self._parts.utilities, self._payoffs)
        ]
        return self._with(self._network.with_tables({x: tables[x] for x in tables if x in self.states}), payoffs)

    def with_intervals(self, intervals: Mapping[str, Any]) -> Self:
        """A new diagram in which these variables' states, with their labels, lie between edges; None removes them."""
        return self._with(self._network.with_intervals(intervals), self._payoffs)

    def with_cpts(self, nodes: Node | Decision | Utility | Iterable[Node | Decision | Utility]) -> InfluenceDiagram:
        """A new diagram with these nodes of any kind: in place of those of the same names, or else added."""
        given = all_of((CPT, Node, Decision, Utility), nodes if isinstance(nodes, Iterable) else [nodes])
        new = dict(zip(checked_names([x.name for x in given], "the nodes"), given))
        variables = self._network._replacements([_as_chance(x) for x in given if not isinstance(x, Utility)])
        for name, utility in self.utilities.items():
            for parent in variables.keys() & utility.parents if name not in new else ():
                if set(variables[parent].states) != set(self.states[parent]):
                    raise ModelError(f"{parent!r} cannot change its states unless the utility {name!r} is new too.")
        edited = self._edited({**self.nodes, **new}, self.states.keys() - new)
        return edited.with_intervals(self._network._surviving_intervals(variables))

    def without(self, *names: str | Iterable[str]) -> InfluenceDiagram:
        """A new diagram without these nodes. No other may be a child of one."""
        gone = {name for given in names for name in checked_names(given, "the nodes in without")}
        self._check_names(gone, "without")
        if edges := [(parent, child) for parent, child in self.edges if parent in gone and child not in gone]:
            raise ModelError(f"{edges[0][0]!r} cannot be removed, since it is a parent of {edges[0][1]!r}.")
        return self._edited({x: node for x, node in self.nodes.items() if x not in gone}, self.states.keys() - gone)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A new diagram in which some nodes have new names, given by their old ones."""
        if not isinstance(names, Mapping):
            raise ModelError(f"renamed takes a dict from old names to new ones; got {type(names).__name__}.")
        self._check_names(names, "renamed")
        checked_names([names.get(name, name) for name in self.parents], "the nodes")
        utilities = tuple((names.get(name, name), scope) for name, scope in self._parts.utilities)
        titles = {names.get(name, name): text for name, text in self._parts.titles}
        parts = self._parts._replace(utilities=utilities, titles=checked_display_names(list(dict(utilities)), titles))
        return self._with(self._network.renamed({x: names[x] for x in names if x in self.states}), self._payoffs, parts)

    def _edited(self, nodes: Mapping[str, Node | Decision | Utility], kept: Iterable[str]) -> InfluenceDiagram:
        diagram = InfluenceDiagram(nodes.values(), {x: text for x, text in self.display_names.items() if x in nodes})
        diagram._network._counted_as(dict.fromkeys(kept, self._network))
        return diagram

    def _check_names(self, names: Iterable[object], verb: str) -> None:
        if unknown := [name for name in names if name not in self.parents]:
            raise ModelError(f"Unknown node in {verb}: {unknown[0]!r}.{suggestion(unknown[0], self.parents)}")

    def _table(self) -> Table:
        kinds = dict.fromkeys(self.decisions, "decision") | dict.fromkeys(self.utilities, "utility")
        lines = [
            [name, kinds.get(name, "chance"), listing(self.states.get(name, ())), ", ".join(parents)]
            for name, parents in islice(self.parents.items(), SHOWN)
        ]
        return Table(["node", "kind", "states", "parents"], lines, len(self.parents), repr(self))

    def __repr__(self) -> str:
        decisions, utilities = listing(self.decisions, 6), listing(list(dict(self._parts.utilities)), 6)
        count = f"{len(self._chance)} chance node{'s' * (len(self._chance) != 1)}"
        return f"InfluenceDiagram({count}; decisions: {decisions or 'none'}; utilities: {utilities or 'none'})"


def home_of(structure: Structure, scope: Scope, table: Array) -> Home:
    """For a table over some variables of a model that is not one of the model's CPTs."""
    return Home(Structure(structure.variables, structure.states, (scope,), False), 0, table)


def _uniform(size: int) -> np.ndarray:
    return np.full(size, 1 / size)


def _as_chance(node: Node | Decision) -> Node:
    if isinstance(node, Node):
        return node
    return CPT(node.name, node.intervals or node.states, _uniform(len(node.states)))


def _check_graph(nodes: Sequence[Node | Decision | Utility]) -> None:
    by_name = {node.name: node for node in nodes}
    for node in nodes:
        for parent in node.parents:
            if parent not in by_name:
                raise ModelError(f"Unknown parent of {node.name!r}: {parent!r}.{suggestion(parent, by_name)}")
            if isinstance(by_name[parent], Utility):
                raise ModelError(f"The utility {parent!r} cannot be a parent of {node.name!r}. All utilities add.")
    try:
        graphlib.TopologicalSorter({node.name: node.parents for node in nodes}).prepare()
    except graphlib.CycleError as error:
        raise ModelError(f"The graph has a cycle: {' -> '.join(error.args[1])}.") from None


def _payoff(structure: Structure, name: str, scope: Scope, given: Any) -> Array:
    """A utility's table, checked. One that was taken from a diagram is read by the labels that it had there."""
    axes, owner = axes_of(structure, scope), f"The utility {name!r}"
    names, shape = tuple(axis.name for axis in axes), tuple(structure.sizes[v] for v in scope)
    if isinstance(given, Utility):
        if (given.name, given.parents) != (name, names):
            raise ModelError(f"{owner} must keep its name, and the parents {names}. with_cpts changes those.")
        given = realigned(given._home, axes) if given._home else given.table
    table = as_table(given, owner, axes)
    if table.shape != shape:
        raise ModelError(f"{owner} has shape {tuple(table.shape)}, but its parents {names} need {shape}.")
    if not is_traced(table) and not (finite := abs(numbers := concrete(table, np.float64)) <= LARGEST).all():
        index = tuple(np.argwhere(~finite)[0]) if shape else ()
        place = ", ".join(f"{x}={structure.states[v][k]!r}" for x, v, k in zip(names, scope, index))
        raise ModelError(
            f"{owner} holds {numbers[index]} at ({place}); entries must be finite, and at most {LARGEST:g} in size."
        )
    return table
