"""A network or a junction tree as boxes and edges."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Unpack

import networkx as nx
import numpy as np

from einpgm.analysis.case import check_network
from einpgm.arrays import concrete
from einpgm.decisions import solve
from einpgm.errors import QueryError, TooLargeError
from einpgm.graph import junction_tree, to_networkx
from einpgm.model import Model, Network
from einpgm.model.decisions import InfluenceDiagram
from einpgm.plotting import boxes, fonts
from einpgm.plotting.findings import Findings, findings_of
from einpgm.plotting.layout import arranged, check_size
from einpgm.plotting.picture import Picture
from einpgm.queries import joints, marginals
from einpgm.queries.request import Names, Options


def draw(
    model: Network | InfluenceDiagram,
    evidence: Any = None,
    *,
    posteriors: bool = True,
    display_names: bool = True,
    max_states: int = 10,
    **options: Unpack[Options],
) -> Picture:
    """The network, with each variable's posterior given one case as bars, and the evidence in amber.

    An influence diagram is shown as it is under its best policies.

    posteriors: False draws only the structure and the evidence, and runs no query.
    display_names: False shows the variables' own names, even where they have display names.
    max_states: the most bars in a box; the least likely states share the last.
    """
    diagram = model if isinstance(model, InfluenceDiagram) else None
    network = model._network if isinstance(model, InfluenceDiagram) else model
    _check(network)
    if not isinstance(max_states, Integral) or max_states < 2:
        raise QueryError(f"max_states is a whole number, 2 or more; got {max_states!r}.")
    graph = to_networkx(network)
    if diagram:
        graph.add_nodes_from(diagram.utilities)
        graph.add_edges_from(diagram.edges)
    graph = nx.convert_node_labels_to_integers(graph)
    check_size(len(graph), "variables")
    check_size(graph.number_of_edges(), "edges")
    case = findings_of(network, evidence, options)
    try:
        shown = solve(diagram, case.observed, **case.options).network if diagram and posteriors else network
        result = marginals(shown, case.observed, **case.options) if posteriors else None
        worth = _worth(diagram, shown, case) if diagram and posteriors else {}
    except TooLargeError as error:
        raise TooLargeError(f"{error} To draw only the structure, pass posteriors=False.") from None

    def box(name: str, title: str) -> boxes.Box:
        if name not in model.states:
            return boxes.utility(title, f"{worth[name]:.6g}" if worth else "")
        if name in model.continuous:
            if name in case.observed:
                return boxes.gaussian(title, f"= {case.observed[name]:.6g}", boxes.OBSERVED)
            moments = () if result is None else (result[name].mean, result[name].variance ** 0.5)
            return boxes.gaussian(title, " ± ".join(f"{float(concrete(x)):.4g}" for x in moments), boxes.UNOBSERVED)
        states, is_decision = model.states[name], diagram is not None and name in diagram.decisions
        bars = [] if result is None else boxes.bars_of(states, np.asarray(result[name], np.float64), max_states)
        note, colours = "", boxes.DECISION if is_decision else boxes.UNOBSERVED
        if name in case.observed:
            note, colours = "" if bars else f"= {case.observed[name]}", boxes.OBSERVED
        elif name in case.weighted:
            note, colours = "(uncertain finding)", boxes.WEIGHTED
        return boxes.variable(title, note, bars, colours, 0 if is_decision else 13 if diagram else 5)

    edges = list(graph.edges) if graph.is_directed() else _outwards(graph, from_centre=False)
    titles = _titles(model, display_names)
    return _picture(list(map(box, titles, titles.values())), edges, graph.is_directed(), 40 if posteriors else 34)


def _worth(diagram: InfluenceDiagram, solved: Network, case: Findings) -> dict[str, float]:
    """The expectation of each utility."""
    utilities = diagram.utilities.values()
    found = joints(solved, [x.parents for x in utilities], case.observed, **case.options)
    return {x.name: float((np.asarray(p) * concrete(x.table)).sum()) for x, p in zip(utilities, found)}


def draw_junction_tree(model: Network, *, order: Names | None = None, display_names: bool = True) -> Picture:
    """The cliques of `graph.junction_tree(model, order)` as round boxes, and its separators as square ones.

    Empty separators are left out, so each component of the model has a tree of its own.
    """
    _check(model)
    titles, position = _titles(model, display_names), model._structure.index.__getitem__
    tree = nx.convert_node_labels_to_integers(junction_tree(model, order), label_attribute="clique")
    tree.remove_edges_from([(u, v) for u, v, separator in tree.edges(data="separator") if not separator])
    groups, edges = [(clique, True) for _, clique in tree.nodes(data="clique")], []
    for u, v in _outwards(tree, from_centre=True):
        edges += [(u, len(groups)), (len(groups), v)]
        groups.append((tree.edges[u, v]["separator"], False))
    drawn = [boxes.group([titles[name] for name in sorted(names, key=position)], kind) for names, kind in groups]
    return _picture(drawn, edges, False, 16)


def _check(model: Network) -> None:
    fonts.require_matplotlib()
    check_network(model)
    check_size(len(model.variables), "variables")


def _titles(model: Model, display_names: bool) -> dict[str, str]:
    if display_names not in (True, False):
        raise QueryError("display_names is True or False here. The titles themselves are given to BayesianNetwork.")
    names = *model.variables, *getattr(model, "utilities", ())
    return {name: model.display_names.get(name, name) if display_names else name for name in names}


def _outwards(graph: nx.Graph, from_centre: bool) -> list[tuple[int, int]]:
    """The edges, each directed away from one node of its component: one at its rim, or else one at its centre."""
    rank: dict[int, int] = {}
    for nodes in nx.connected_components(graph):
        path = [min(nodes)]
        for _ in range(2):  # the way to the farthest node, and back to the farthest from that
            path = list(nx.single_source_shortest_path(graph, path[-1]).values())[-1]
        root = path[len(path) // 2 if from_centre else -1]
        rank |= {v: k for k, v in enumerate(nx.single_source_shortest_path_length(graph, root))}
    return [(u, v) if rank[u] < rank[v] else (v, u) for u, v in graph.edges]


def _picture(drawn: Sequence[boxes.Box], edges: Sequence[tuple[int, int]], arrows: bool, gap: float) -> Picture:
    layout = arranged([(box.width, box.height) for box in drawn], edges, gap)
    shapes = [shape for route in layout.routes for shape in boxes.edge(route, arrows)]
    shapes += [boxes.moved(shape, *layout.corners[v]) for v, box in enumerate(drawn) for shape in box.shapes]
    return Picture(math.ceil(layout.width), math.ceil(layout.height), shapes)
