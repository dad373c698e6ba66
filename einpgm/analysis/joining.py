"""One network from two that share some variables."""

from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from einpgm.arrays import Array, is_traced
from einpgm.errors import ModelError, TooLargeError, listing, suggestion
from einpgm.model import CPT, BayesianNetwork, Gaussian, Label, MarkovNetwork, Network, Node, NoisyMax
from einpgm.model.gates import Counting, Gate

States = Mapping[str, tuple[Label, ...]]
_SIDES = ("first", "second")


def join[N: Network](first: N, second: N, *, prefer: str | Mapping[str, str] | None = None) -> N:
    """One network with the variables of both, matched by name; their states are matched by label.

    In Bayesian networks, a shared variable needs the same table in both, except that a uniform root is a placeholder,
    which gives way to a table with parents. Markov networks are multiplied: every factor of both is kept.

    prefer: "first" or "second", whose table and display name to keep where they conflict; or a dict that says so
        for some shared variables.
    """
    if not any(isinstance(first, kind) and isinstance(second, kind) for kind in (BayesianNetwork, MarkovNetwork)):
        kinds = f"{type(first).__name__} and {type(second).__name__}"
        raise ModelError(f"join takes two Bayesian networks or two Markov networks; got {kinds}.")
    shared = [name for name in first.variables if name in second.states]
    for name in shared:
        if set(first.states[name]) != set(second.states[name]):
            raise ModelError(
                f"{name!r} has the states {listing(first.states[name]) or 'of a Gaussian'} in the first network,"
                f" but {listing(second.states[name]) or 'those of a Gaussian'} in the second."
            )
        if len({net.intervals[name] for net in (first, second) if name in net.intervals}) > 1:
            raise ModelError(f"{name!r} has different intervals: {first.intervals[name]} and {second.intervals[name]}.")
    if prefer is not None and isinstance(first, MarkovNetwork):
        raise ModelError("prefer= is for Bayesian networks. Markov networks are multiplied, so nothing conflicts.")
    _check_preference(prefer, shared)
    joined: Any = _join_directed if isinstance(first, BayesianNetwork) else _join_undirected
    return joined(first, second, prefer)


def _check_preference(prefer: Any, shared: Sequence[str]) -> None:
    by_name = prefer if isinstance(prefer, Mapping) else {}
    for name in by_name.keys() - set(shared):
        raise ModelError(f"{name!r}, in prefer, is not a variable of both networks.{suggestion(name, shared)}")
    for side in by_name.values() if prefer is None or prefer is by_name else [prefer]:
        if not isinstance(side, str) or side not in _SIDES:
            raise ModelError(f"prefer is 'first' or 'second', or a dict from variables to those; got {side!r:.80}.")


def _settled(name: str, prefer: Any, conflict: str) -> int:
    """The side that the caller chose."""
    side = prefer.get(name) if isinstance(prefer, Mapping) else prefer
    if side is None:
        raise ModelError(f"{name!r} has {conflict}. To keep one, pass prefer={{{name!r}: 'first'}} or 'second'.")
    return _SIDES.index(side)


def _states(first: Network, second: Network) -> dict[str, tuple[Label, ...]]:
    """In the first network's order, unless the second has edges for them."""
    return {**first.states, **second.states, **first.states, **{name: second.states[name] for name in second.intervals}}


def _join_undirected(first: MarkovNetwork, second: MarkovNetwork, prefer: Any) -> MarkovNetwork:
    states = {**_states(first, second), **first.intervals, **second.intervals}
    return MarkovNetwork(states, [*first.factors, *second.factors])


def _join_directed(first: BayesianNetwork, second: BayesianNetwork, prefer: Any) -> BayesianNetwork:
    pair, states = (first, second), _states(first, second)
    owners = {name: pair[_side(name, first, second, prefer)] for name in states}
    # The order of the states of a noisy table or a gate has a meaning, so it cannot change.
    states |= {name: net.states[name] for name, net in owners.items() if net._position(name) in net._structure.compact}
    titles = {**first.display_names, **second.display_names}
    for name, title in first.display_names.items():
        if title != titles[name]:
            side = _settled(name, prefer, f"two display names, {title!r} and {titles[name]!r}")
            titles[name] = pair[side].display_names[name]
    try:
        joined = BayesianNetwork([_restated(net, name, states) for name, net in owners.items()], titles)
        return joined.with_intervals({**first.intervals, **second.intervals})._counted_as(owners)
    except ModelError as error:
        raise ModelError(f"The two networks cannot be joined. {error}") from None


def _side(name: str, first: BayesianNetwork, second: BayesianNetwork, prefer: Any) -> int:
    """Which network gives `name` its table."""
    if name not in first.states or name not in second.states:
        return int(name in second.states)
    parents = first.parents[name], second.parents[name]
    if not (isinstance(prefer, Mapping) and name in prefer):
        if set(parents[0]) == set(parents[1]) and _same_table(name, first, second):
            return 0
        for side, other in enumerate([second, first]):
            size = len(other.states[name])
            if size and parents[side] and not parents[1 - side] and _close(other.tables[name], 1 / size):
                return side
    if set(parents[0]) == set(parents[1]):
        return _settled(name, prefer, "two different tables")
    ours, theirs = (f"the parents {listing(names)}" if names else "a prior of its own" for names in parents)
    return _settled(name, prefer, f"{ours} in the first network, but {theirs} in the second")


def _same_table(name: str, first: BayesianNetwork, second: BayesianNetwork) -> bool:
    ours, theirs = first.cpts[name], second.cpts[name]
    scope = (*theirs.parents, name)
    if isinstance(ours, Gaussian) and isinstance(theirs, Gaussian):
        axes = [*map(theirs.parents.index, ours.parents), len(ours.parents)]
        columns = np.array([0, 1, *(2 + list(theirs.weights).index(v) for v in ours.weights)])
        table = _reordered(second.tables[name], theirs.parents, second.states, first.states)
        return _close(first.tables[name], table.transpose(axes)[..., columns])
    if isinstance(ours, Counting) and isinstance(theirs, Counting) and _meaning(ours) == _meaning(theirs):
        return True
    if (
        not isinstance(ours, Gate)
        and ours.parents == theirs.parents
        and all(first.states[v] == second.states[v] for v in scope)
    ):
        stored = [net._tables[net._position(name)] for net in (first, second)]
        # Identity is the one way to know that traced tables are equal.
        if stored[0] is stored[1] and getattr(ours, "descending", None) == getattr(theirs, "descending", None):
            return True
    if isinstance(ours, NoisyMax) and isinstance(theirs, NoisyMax) and ours.states == theirs.states:
        causes = {v: _reordered(rows, [v], second.states, first.states) for v, rows in theirs.causes.items()}
        pairs = [(ours.leak, theirs.leak), *((ours.causes[v], causes[v]) for v in causes)]
        if ours.descending == theirs.descending and all(starmap(_close, pairs)):
            return True
    try:
        table = _reordered(second.tables[name], scope, second.states, first.states)
        return _close(first.tables[name], table.transpose([scope.index(v) for v in (*ours.parents, name)]))
    except TooLargeError:
        return False


def _meaning(gate: Counting) -> object:
    return gate.k, gate.states[not gate.descending], {name: set(states) for name, states in gate.inputs.items()}


def _close(a: Array, b: Array) -> bool:
    """Equal, but for the rounding of float32."""
    return not (is_traced(a) or is_traced(b)) and np.allclose(a, b, rtol=1e-6, atol=0)


def _restated(net: BayesianNetwork, name: str, states: States) -> Node:
    """A table that comes from a network follows its parents' labels by itself, but not its own."""
    cpt = net.cpts[name]
    if cpt.states == states[name]:
        return cpt
    return CPT(name, states[name], _reordered(net.tables[name], (*cpt.parents, name), net.states, states), cpt.parents)


def _reordered(table: Array, axes: Sequence[str], old: States, new: States) -> Array:
    for axis, name in enumerate(axes):
        if old[name] != new[name]:
            table = table.take(np.array([old[name].index(state) for state in new[name]]), axis)
    return table
