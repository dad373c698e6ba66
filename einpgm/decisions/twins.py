"""Twin networks: what was and what would have been, side by side, with the same noise (Balke and Pearl, 1994)."""

import graphlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, namespace, with_usual_promotion
from einpgm.decisions.relevance import descendants
from einpgm.model import CPT, BayesianNetwork, Gaussian, Label, Node, NoisyMax

_MOST_COUPLED = 1 << 18  # entries of a table over a family in both worlds


class Twin(NamedTuple):
    """The variables as they were keep their positions. Those that would have been otherwise take over the names."""

    network: BayesianNetwork
    # The plain tables that may not settle the answer, causes first. Each has the position of a node that is 1
    # where it does not; or None, where that cannot be told.
    doubts: dict[int, int | None]


@with_usual_promotion
def twin_of(
    net: BayesianNetwork, forced: BayesianNetwork, do: Iterable[int], targets: Iterable[int], observed: Iterable[int]
) -> Twin:
    """`forced` is the network after the intervention on `do`."""
    structure, do = forced._structure, set(do)
    changed = descendants(structure, do) & structure.ancestors(targets)
    informed = net._structure.ancestors(observed)  # the evidence says nothing of any other variable's noise
    taken = set(net.variables)

    def fresh(name: str) -> str:
        while name in taken:
            name += "'"
        taken.add(name)
        return name

    was = {net.variables[v]: fresh(f"{net.variables[v]} as it was") for v in sorted(changed)}
    nodes, doubts = list[Node](), dict[int, str | None]()
    for v in graphlib.TopologicalSorter(
        {v: changed.intersection(structure.scopes[v][:-1]) for v in changed}
    ).static_order():
        node = forced._cpt(v)
        if v in do or v not in informed:
            nodes.append(node)
        elif isinstance(node, Gaussian):
            nodes += _gaussian(node, was, fresh(f"the noise of {node.name}"))
        elif isinstance(node, NoisyMax):
            nodes += _noisy(node, was, fresh)
        elif not isinstance(node, CPT) or not _is_random(node.table).any():
            nodes.append(node)
        elif is_traced(node.table) or _coupled_size(node, was) > _MOST_COUPLED:
            nodes.append(node)
            doubts[v] = None
        else:
            nodes.append(_coupled(node, was))
            if (doubt := _doubt(node, was, fresh(f"doubt about {node.name}"))).table[..., 1].any():
                nodes.append(doubt)
                doubts[v] = doubt.name
    twin = net.renamed(was).with_cpts(nodes)
    return Twin(twin, {v: None if name is None else twin._structure.index[name] for v, name in doubts.items()})


def _is_random(table: Array) -> np.ndarray:
    """For each row."""
    return np.ones(table.shape[:-1], bool) if is_traced(table) else np.count_nonzero(concrete(table), -1) > 1


def _coupled_size(node: CPT, was: Collection[str]) -> int:
    shape = node.table.shape
    return math.prod(shape) * math.prod(size for name, size in zip((*node.parents, node.name), shape) if name in was)


def _side_by_side(node: CPT, was: Mapping[str, str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The parents in both worlds; and for each of their states, the row of the table as it was and as it would be."""
    shape = dict(zip(node.parents, node.table.shape))
    sizes = shape | {was[name]: size for name, size in shape.items() if name in was}
    grid = dict(zip(sizes, np.indices(tuple(sizes.values()))))
    rows = np.arange(math.prod(shape.values())).reshape(node.table.shape[:-1])
    return list(sizes), rows[*(grid[was.get(name, name)] for name in shape)], rows[*map(grid.__getitem__, shape)]


def _coupled(node: CPT, was: Mapping[str, str]) -> CPT:
    """The same state as before if the parents are the same, and otherwise a new draw."""
    parents, before, after = _side_by_side(node, was)
    xp, size = namespace(node.table), len(node.states)
    drawn = node.table.reshape(-1, size)[after][..., None, :]
    table = xp.where(xp.asarray((before == after)[..., None, None]), xp.asarray(np.eye(size), drawn.dtype), drawn)
    return CPT(node.name, node.intervals or node.states, table, [*parents, was[node.name]])


def _doubt(node: CPT, was: Mapping[str, str], name: str) -> CPT:
    """A table does not say how the draws from two of its rows go together. That matters only if both are random."""
    parents, before, after = _side_by_side(node, was)
    is_random = _is_random(node.table).ravel()
    return CPT(name, [0, 1], np.eye(2)[((before != after) & is_random[before] & is_random[after]).astype(int)], parents)


def _noisy(node: NoisyMax, was: Mapping[str, str], fresh: Callable[[str], str]) -> list[Node]:
    """Each state of each cause has a draw of its own. The leak and the unchanged causes act alike in both worlds."""
    grades: Sequence[Label] = range(len(node.states))
    rest, unchanged = fresh(f"other causes of {node.name}"), {x: t for x, t in node.causes.items() if x not in was}
    nodes: list[Node] = [NoisyMax(rest, grades, unchanged, node.leak, node.descending)]
    before, after = [rest], [rest]
    for cause in (x for x in node.causes if x in was):
        before.append(fresh(f"{node.name} by {was[cause]}"))
        after.append(fresh(f"{node.name} by {cause}"))
        nodes.append(CPT(before[-1], grades, node.causes[cause], [was[cause]]))
        nodes.append(
            _coupled(CPT(after[-1], grades, node.causes[cause], [cause]), {cause: was[cause], after[-1]: before[-1]})
        )
    states, same = node.intervals or node.states, np.eye(len(grades))
    worlds = (was[node.name], before), (node.name, after)
    return nodes + [NoisyMax(name, states, dict.fromkeys(parts, same), None, node.descending) for name, parts in worlds]


def _gaussian(node: Gaussian, was: Mapping[str, str], noise: str) -> list[Node]:
    """The same number of standard deviations from the mean in both worlds."""
    weights = {**node.weights, noise: node.variance**0.5}
    after = Gaussian(node.name, node.intercept, 0.0, weights, node.parents)
    return [Gaussian(noise), after, after._renamed({name: was.get(name, name) for name in (node.name, *after._inputs)})]
