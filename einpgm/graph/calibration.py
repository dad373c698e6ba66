"""The beliefs of a junction tree."""

from typing import Any, Unpack

import networkx as nx

from einpgm.errors import QueryError
from einpgm.graph.junction import junction_tree
from einpgm.model import Network
from einpgm.queries import Distribution, explain, joints
from einpgm.queries.request import Options, check_discrete, positions


def calibrate(
    model: Network, evidence: Any = None, tree: nx.Graph | None = None, **options: Unpack[Options]
) -> dict[frozenset[str], Distribution]:
    """The posterior of each clique and each non-empty separator, with its axes in the order declared.

    The backward pass of the contraction is the distribute phase of sum-product belief propagation,
    so one forward and one backward pass give them all. The tree is `junction_tree(model, order)` unless given.
    """
    if not isinstance(model, Network):
        raise QueryError(f"The first argument must be a model; got {type(model).__name__}.")
    check_discrete(model, "calibrate")
    if tree is None:
        order = options.pop("order", None)
        if callable(order) or isinstance(order, str):  # an optimiser
            order = explain(model, rows=1, order=order).order
        tree = junction_tree(model, order)
    elif not (isinstance(tree, nx.Graph) and all(isinstance(clique, frozenset) for clique in tree)):
        raise QueryError("tree must be a networkx graph whose nodes are frozensets of variables, as junction_tree's.")
    sets = filter(None, [*tree, *(a & b for a, b in tree.edges)])
    groups = {names: model._names(positions(model._structure, names, "tree")) for names in sets}
    # From the root outwards, each clique brings in its new variables. The reverse is a perfect elimination order.
    outwards = dict.fromkeys(name for clique in nx.dfs_preorder_nodes(tree) for name in groups.get(clique, ()))
    options.setdefault("order", list(reversed(outwards)))
    return dict(zip(groups, joints(model, list(groups.values()), evidence, **options)))
