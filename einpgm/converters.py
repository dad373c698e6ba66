"""Models to and from pgmpy and pyAgrum, and to networkx. Each library is imported when it is asked for."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from einpgm.errors import ModelError, listing
from einpgm.model import CPT, BayesianNetwork, Factor, Gaussian, Intervals, Label, MarkovNetwork, Network
from einpgm.model.decisions import Decision, InfluenceDiagram, Utility
from einpgm.model.intervals import NOTE, default_labels, midpoints


def to_networkx(model: Network | InfluenceDiagram) -> Any:
    """A DiGraph for a directed model, or a Graph for a Markov network. Nodes have `states`, and any titles or edges.

    A Gaussian node or a utility has no states. The nodes of an influence diagram have a `kind` too.
    """
    if isinstance(model, InfluenceDiagram):
        graph = import_module("networkx").DiGraph()
        kinds = dict.fromkeys(model.decisions, "decision") | dict.fromkeys(model.utilities, "utility")
        for name in model.parents:
            graph.add_node(name, states=model.states.get(name, ()), kind=kinds.get(name, "chance"))
        graph.add_edges_from(model.edges)
    else:
        graph = import_module("einpgm.graph.views").to_networkx(model)
    _annotate(graph, model)
    return graph


def from_pgmpy(model: Any) -> Network:
    """The network in a pgmpy DiscreteBayesianNetwork, LinearGaussianBayesianNetwork or DiscreteMarkovNetwork."""
    kinds = _peer("pgmpy.models")
    if isinstance(model, kinds.DiscreteMarkovNetwork):
        states = _pgmpy_states(model, [(name, factor) for factor in model.factors for name in factor.variables])
        return MarkovNetwork(states, [Factor(f.variables, _pgmpy_table(f, states)) for f in model.factors])
    is_gaussian = isinstance(model, kinds.LinearGaussianBayesianNetwork)
    if not (is_gaussian or isinstance(model, kinds.DiscreteBayesianNetwork)) or isinstance(
        model, kinds.FunctionalBayesianNetwork
    ):
        wanted = "a DiscreteBayesianNetwork, a LinearGaussianBayesianNetwork or a DiscreteMarkovNetwork"
        raise _refusal("from_pgmpy", wanted, model)
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    _check_covered(model, cpds)
    for name in model.nodes:
        parents, edges = cpds[name].variables[1:], list(model.predecessors(name))
        if set(parents) != set(edges):
            raise ModelError(f"The CPD of {name!r} has the parents {parents}, but its edges come from {edges}.")
    titles = {name: title for name, title in model.nodes(data="display_name") if title}
    if is_gaussian:
        return BayesianNetwork([_pgmpy_gaussian(cpds[name]) for name in model.nodes], titles)
    states = _pgmpy_states(model, list(cpds.items()))
    tables = {name: np.moveaxis(_pgmpy_table(cpds[name], states), 0, -1) for name in states}
    return BayesianNetwork([CPT(x, states[x], tables[x], cpds[x].variables[1:]) for x in states], titles)


def _pgmpy_gaussian(cpd: Any) -> Gaussian:
    """pgmpy's `std` is a standard deviation, though it prints where a variance would."""
    name, beta = cpd.variable, np.ravel(cpd.beta)
    if len(beta) != len(cpd.evidence) + 1 or not cpd.std >= 0:
        raise ModelError(
            f"The CPD of {name!r} needs an intercept, a beta for each of {list(cpd.evidence)} and a std of 0 or more."
            f" It has beta={beta.tolist()} and std={cpd.std}."
        )
    return Gaussian(name, beta[0], cpd.std**2, dict(zip(cpd.evidence, beta[1:])))


def _check_covered(model: Any, tables: Mapping[str, Any]) -> None:
    if bare := [name for name in model.nodes if name not in tables]:
        raise ModelError(f"The pgmpy model has no table for {listing(bare)}. Fit it, or add the tables, first.")


def _pgmpy_states(model: Any, tables: Sequence[tuple[Any, Any]]) -> dict[str, Sequence[Label]]:
    """Each node's states, in the order of its first table."""
    first = dict(reversed(tables))
    _check_covered(model, first)
    labels = {name: _pgmpy_labels(first[name], name) for name in model.nodes}
    kept = {
        name: x for name, x in model.nodes(data="intervals") if isinstance(x, Intervals) and list(x) == labels[name]
    }
    return {**labels, **kept}


def _pgmpy_labels(factor: Any, name: str) -> list[Label]:
    return list(factor.state_names.get(name, range(factor.cardinality[factor.variables.index(name)])))


def _pgmpy_table(factor: Any, states: Mapping[str, Sequence[Label]]) -> np.ndarray:
    """Read by label, since each pgmpy table lists the states of its variables for itself."""
    table = np.array(factor.values.tolist())  # it may be a PyTorch tensor
    for axis, name in enumerate(factor.variables):
        own = _pgmpy_labels(factor, name)
        if set(own) != set(states[name]) or len(own) != table.shape[axis]:
            raise ModelError(
                f"The table over {listing(factor.variables)} gives {name!r} {table.shape[axis]} states, {listing(own)};"
                f" they should be {listing(states[name])}. Give every table the same state_names."
            )
        table = table.take([own.index(state) for state in states[name]], axis)
    return table


def to_pgmpy(model: Network) -> Any:
    """A pgmpy DiscreteBayesianNetwork, LinearGaussianBayesianNetwork or DiscreteMarkovNetwork, with tables in full."""
    if not isinstance(model, BayesianNetwork | MarkovNetwork):
        raise _refusal("to_pgmpy", "an einpgm BayesianNetwork or MarkovNetwork", model)
    if 0 < len(model.continuous) < len(model.variables):
        raise ModelError(
            "A pgmpy network is all discrete or all Gaussian, but this one has discrete variables beside"
            f" {listing(model.continuous)}. model.without(model.continuous) is its discrete part."
        )
    kinds, tables = _peer("pgmpy.models"), _peer("pgmpy.factors.discrete")
    directed = isinstance(model, BayesianNetwork)
    if model.continuous:
        result = kinds.LinearGaussianBayesianNetwork()
    else:
        result = kinds.DiscreteBayesianNetwork() if directed else kinds.DiscreteMarkovNetwork()
    result.add_nodes_from(model.variables)
    result.add_edges_from(list(to_networkx(model).edges))
    _annotate(result, model)
    if model.continuous:
        cpd = _peer("pgmpy.factors.continuous").LinearGaussianCPD
        for numbers, table in zip(model._structure.scopes, model._concrete_tables()):
            *parents, name = model._names(numbers)
            intercept, variance, *weights = table.tolist()
            result.add_cpds(cpd(name, [intercept, *weights], variance**0.5, parents))
        return result
    for scope, table in _tables(model):
        states = {name: list(model.states[name]) for name in scope}
        if directed:
            *sizes, size = table.shape
            columns = table.reshape(-1, size).T
            result.add_cpds(tables.TabularCPD(scope[-1], size, columns, scope[:-1] or None, sizes or None, states))
        else:
            result.add_factors(tables.DiscreteFactor(scope, table.shape, table, states))
    return result


def from_pyagrum(model: Any) -> Network | InfluenceDiagram:
    """The model in a pyAgrum BayesNet, MarkovRandomField or InfluenceDiagram. Descriptions become display names."""
    gum = _peer("pyagrum")
    if not isinstance(model, gum.BayesNet | gum.MarkovRandomField | gum.InfluenceDiagram):
        raise _refusal("from_pyagrum", "a BayesNet, a MarkovRandomField or an InfluenceDiagram", model)
    variables = {v.name(): v for v in map(model.variable, sorted(model.nodes()))}
    states = {name: _pyagrum_states(gum, model, variable) for name, variable in variables.items()}
    if isinstance(model, gum.MarkovRandomField):
        factors = map(model.factor, sorted(model.factors(), key=sorted))
        return MarkovNetwork(states, [Factor(factor.names, _pyagrum_table(factor)) for factor in factors])
    titles = {name: variable.description() for name, variable in variables.items()}
    if isinstance(model, gum.InfluenceDiagram):
        return InfluenceDiagram([_pyagrum_node(model, name, states[name]) for name in states], titles)
    return BayesianNetwork([_pyagrum_cpt(model, name, states[name]) for name in states], titles)


def _pyagrum_cpt(model: Any, name: str, states: Sequence[Label]) -> CPT:
    tensor = model.cpt(name)
    return CPT(name, states, np.moveaxis(_pyagrum_table(tensor), 0, -1), tensor.names[1:])


def _pyagrum_node(diagram: Any, name: str, states: Sequence[Label]) -> CPT | Decision | Utility:
    if diagram.isDecisionNode(name):
        return Decision(name, states, [diagram.variable(v).name() for v in sorted(diagram.parents(name))])
    if diagram.isUtilityNode(name):
        tensor = diagram.utility(name)
        return Utility(name, _pyagrum_table(tensor)[0], tensor.names[1:])
    return _pyagrum_cpt(diagram, name, states)


def _pyagrum_states(gum: ModuleType, model: Any, variable: Any) -> Sequence[Label]:
    """With the intervals that `to_pyagrum` noted, unless the variable has changed since; else with its own."""
    labels, key = variable.labels(), f"{NOTE} {variable.name()}"
    if not isinstance(model, gum.InfluenceDiagram) and key in model.properties():
        *arguments, written = json.loads(model.property(key))
        if tuple(written) == labels:
            return Intervals(*arguments)
    if variable.varType() != gum.VarType_DISCRETIZED:
        return labels
    ticks = variable.asDiscretizedVar().ticks()
    edges = [-np.inf, *ticks[1:-1], np.inf] if variable.isEmpirical() else ticks  # its outer states take any number
    return Intervals(edges, labels, values=midpoints(ticks))


def _discretised(gum: ModuleType, name: str, title: str, intervals: Intervals) -> Any:
    """A DiscretizedVariable, or None if it could not have these edges or would lose labels that the user chose."""
    ticks, is_open = np.array(intervals.edges), np.isinf(intervals.edges[0]) and np.isinf(intervals.edges[-1])
    if is_open and len(ticks) > 2:
        inner, values = ticks[[1, -2]], np.array(intervals.values)[[0, -1]]
        ticks[[0, -1]] = np.where(np.isfinite(values), 2 * values - inner, inner + np.maximum(abs(inner), 1) * [-1, 1])
    if intervals.closed != "left" or not np.isfinite(ticks).all() or not (np.diff(ticks) > 0).all():
        return None
    variable = gum.DiscretizedVariable(name, title, ticks.tolist())
    variable.setEmpirical(bool(is_open))
    return variable if intervals.labels in (default_labels(intervals.edges), variable.labels()) else None


def _pyagrum_table(tensor: Any) -> np.ndarray:
    """With its axes in the order of its names. `toarray` would give uninitialised memory for a noisy table."""
    return np.array(tensor.tolist()).T


def to_pyagrum(model: Network | InfluenceDiagram) -> Any:
    """A pyAgrum BayesNet, MarkovRandomField or InfluenceDiagram, whose labels are text, with tables in full."""
    if not isinstance(model, BayesianNetwork | MarkovNetwork | InfluenceDiagram):
        raise _refusal("to_pyagrum", "an einpgm BayesianNetwork, MarkovNetwork or InfluenceDiagram", model)
    if model.continuous:
        raise ModelError(
            f"to_pyagrum converts discrete models, but {listing(model.continuous)} are Gaussian."
            " model.without(model.continuous) is the discrete part."
        )
    gum, directed = _peer("pyagrum"), isinstance(model, BayesianNetwork)
    if isinstance(model, InfluenceDiagram):
        return _pyagrum_diagram(gum, model)
    result = gum.BayesNet() if directed else gum.MarkovRandomField()
    for name, states in model.states.items():
        result.add(variable := _pyagrum_variable(gum, model, name))
        if found := model.intervals.get(name):
            note = [found.edges, list(map(str, states)), found.closed, found.values, variable.labels()]
            result.setProperty(f"{NOTE} {name}", json.dumps(note))
    for scope, table in _tables(model) if directed else _merged(_tables(model)):
        if directed:
            for parent in scope[:-1]:
                result.addArc(parent, scope[-1])
        _fill(result.cpt(scope[-1]) if directed else result.addFactor(list(scope)), scope, table)
    return result


def _pyagrum_diagram(gum: ModuleType, model: InfluenceDiagram) -> Any:
    result = gum.InfluenceDiagram()
    for name in model.variables:
        variable = _pyagrum_variable(gum, model, name)
        if name in model.intervals and variable.varType() != gum.VarType_DISCRETIZED:
            raise ModelError(
                f"A pyAgrum diagram cannot hold the intervals of {name!r} with their labels."
                f" Remove the edges first: with_intervals({{{name!r}: None}})."
            )
        (result.addDecisionNode if name in model.decisions else result.addChanceNode)(variable)
    for name in model.utilities:
        result.addUtilityNode(gum.LabelizedVariable(name, model.display_names.get(name, name), 1))
    for parent, name in model.edges:
        result.addArc(parent, name)
    for name, table in model.tables.items():
        scope, numbers = (*model.parents[name], name), np.asarray(table, float)
        if name in model.utilities:
            _fill(result.utility(name), scope, numbers[..., None])
        else:
            _fill(result.cpt(name), scope, numbers)
    return result


def _pyagrum_variable(gum: ModuleType, model: Network | InfluenceDiagram, name: str) -> Any:
    states = model.states[name]
    if len(labels := list(map(str, states))) > len(set(labels)):
        raise ModelError(f"pyAgrum's labels are text, and as text two states of {name!r} are the same: {states}.")
    title, found = model.display_names.get(name, name), model.intervals.get(name)
    variable = _discretised(gum, name, title, found) if found else None
    return gum.LabelizedVariable(name, title, labels) if variable is None else variable


def _fill(tensor: Any, scope: Sequence[str], table: np.ndarray) -> None:
    tensor.fillWith(table.transpose([scope.index(name) for name in reversed(tensor.names)]).ravel().tolist())


Table = tuple[tuple[str, ...], np.ndarray]


def _tables(model: Network) -> list[Table]:
    """Each table in full, with the variables of its axes. Both peers need every variable to be in one."""
    if isinstance(model, BayesianNetwork):
        return [((*model.parents[name], name), np.asarray(table, float)) for name, table in model.tables.items()]
    assert isinstance(model, MarkovNetwork)
    tables = [(factor.variables, factor._weights()) for factor in model.factors]
    covered = {name for scope, _ in tables for name in scope}
    return tables + [((name,), np.ones(len(states))) for name, states in model.states.items() if name not in covered]


def _merged(tables: Sequence[Table]) -> list[Table]:
    """pyAgrum holds one factor for a set of variables, and none for no variables."""
    merged: dict[frozenset[str], Table] = {}
    for scope, table in sorted(tables, key=lambda item: not item[0]):
        key = frozenset(scope) or next(iter(merged), frozenset())
        order, product = merged.get(key, (scope, np.ones(())))
        merged[key] = order, product * table.transpose([scope.index(name) for name in order if scope])
    return list(merged.values())


def _annotate(graph: Any, model: object) -> None:
    for attribute, key in ("display_names", "display_name"), ("intervals", "intervals"):
        for name, value in getattr(model, attribute, {}).items():
            graph.nodes[name][key] = value


def _refusal(function: str, wanted: str, model: Any) -> ModelError:
    return ModelError(f"{function} converts {wanted}, and cannot convert this {type(model).__name__}.")


def _peer(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This converter needs {package}. Run: pip install {package}") from error
