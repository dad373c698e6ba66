"""Models as networkx graphs, and the check on the names of their nodes."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any

import networkx as nx

from einpgm.errors import QueryError, suggestion
from einpgm.model import BayesianNetwork, Network

Node = Hashable
Nodes = Node | Iterable[Node]
type Graphical = Network | nx.Graph


def to_networkx(model: Graphical) -> nx.Graph:
    """A new DiGraph for a Bayesian network, or Graph for a Markov network. Each node has its `states`."""
    if isinstance(model, nx.Graph):
        graph = nx.DiGraph(model) if model.is_directed() else nx.Graph(model)
        if graph.is_directed() and not nx.is_directed_acyclic_graph(graph):
            raise QueryError(f"The directed graph has a cycle: {nx.find_cycle(graph)}.")
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        return graph
    if not isinstance(model, Network):
        raise QueryError(f"The first argument must be a static model or a networkx graph; got {type(model).__name__}.")
    graph = nx.DiGraph() if isinstance(model, BayesianNetwork) else nx.Graph()
    graph.add_nodes_from((name, {"states": states}) for name, states in model.states.items())
    for scope in map(model._names, model._structure.scopes):
        graph.add_edges_from([(p, scope[-1]) for p in scope[:-1]] if graph.is_directed() else combinations(scope, 2))
    return graph


def moral_graph(model: Graphical) -> nx.Graph:
    """A new undirected graph, in which the variables of each table are all adjacent."""
    graph = to_networkx(model)
    return nx.moral_graph(graph) if graph.is_directed() else graph


def size_of(graph: nx.Graph, node: Node) -> int:
    """The number of states. A node that lists none, such as a Gaussian one, counts as binary."""
    return len(graph.nodes[node].get("states", ())) or 2


def nodes_of(graph: nx.Graph, names: Nodes, role: str) -> list[Node]:
    """Distinct nodes of the graph; a bare string, or any one node, is one name."""
    nodes: list[Any] = [names]
    if isinstance(names, Iterable) and not isinstance(names, str) and names not in graph:
        nodes = list(names)
        if role == "order" and isinstance(names, set | frozenset) and len(nodes) > 1:
            raise QueryError(f"Give the order as a list, since a set has none; got {names!r:.80}.")
    for node in nodes:
        if node not in graph:
            raise QueryError(f"{node!r}, in {role}, is not a variable.{suggestion(node, map(str, graph))}")
    if len(set(nodes)) < len(nodes):
        raise QueryError(f"{Counter(nodes).most_common(1)[0][0]!r} is repeated in {role}.")
    return nodes
