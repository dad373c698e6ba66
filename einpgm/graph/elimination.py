"""What an elimination order does to a graph, and what it costs."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from einpgm.graph.chordal import order_without_fill
from einpgm.graph.views import Graphical, Node, Nodes, moral_graph, nodes_of, size_of
from einpgm.model import Factor, MarkovNetwork, Network
from einpgm.queries import explain
from einpgm.queries.request import check_discrete


class EliminationCost(NamedTuple):
    """For each variable in order, the number of joint states of it and its remaining neighbours; and their sum."""

    steps: dict[Node, int]
    total: int


def elimination_order(model: Graphical, first: Nodes | None = None) -> list[Node]:
    """Every variable: those in `first`, then the rest in a perfect order if there is one, else in the planner's."""
    graph = moral_graph(model)
    order = [] if first is None else nodes_of(graph, first, "order")
    if len(order) == len(graph):
        return order
    if not order and (perfect := order_without_fill(graph)):
        return perfect
    name = {v: str(v) if isinstance(model, Network) else str(i) for i, v in enumerate(graph)}
    if not isinstance(model, Network) or model.continuous:  # the planner takes a discrete model
        model = MarkovNetwork(
            {name[v]: range(size_of(graph, v)) for v in graph},
            [Factor([name[v] for v in edge], np.ones([size_of(graph, v) for v in edge])) for edge in graph.edges],
        )
    planned = explain(model, rows=1, order=[name[v] for v in order] or None).order
    node = dict(zip(name.values(), name))
    return list(dict.fromkeys([*order, *map(node.__getitem__, planned)]))


def triangulate(model: Graphical, order: Nodes | None = None) -> nx.Graph:
    """The moral graph with the edges that eliminating in `order` adds. Only those have the attribute `fill`."""
    graph = moral_graph(model)
    later = later_neighbours(graph, elimination_order(model, order))
    graph.add_edges_from([(v, n) for v in later for n in later[v] if not graph.has_edge(v, n)], fill=True)
    return graph


def elimination_cost(model: Graphical, order: Nodes | None = None) -> EliminationCost:
    """The cost of eliminating the variables in `order`, which need not be all of them."""
    check_discrete(model, "elimination_cost")
    graph = moral_graph(model)
    nodes = elimination_order(model) if order is None else nodes_of(graph, order, "order")
    later = later_neighbours(graph, nodes)
    steps = {v: math.prod(size_of(graph, n) for n in (v, *later[v])) for v in nodes}
    return EliminationCost(steps, sum(steps.values()))


def later_neighbours(graph: nx.Graph, order: list[Node]) -> dict[Node, list[Node]]:
    """For each node of `order`, its neighbours when it is eliminated, the next to go first."""
    rank = {v: i for i, v in enumerate(dict.fromkeys([*order, *graph]))}
    around = {v: {n for n in graph[v] if rank[n] > rank[v]} for v in graph}
    later = {}
    for v in order:
        later[v] = rest = sorted(around.pop(v), key=rank.__getitem__)
        if rest:  # the next to go inherits the others and hands them on, so the time is linear in the fill
            around[rest[0]].update(rest[1:])
    return later
