"""The XDSL format of GeNIe and SMILE."""

import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from einpgm.formats.builder import Builder, first_parent_fastest
from einpgm.formats.markup import Document, Element, escaped
from einpgm.formats.printing import labels_of, printed_rows, require
from einpgm.formats.source import SURPLUS
from einpgm.formats.text_file import TextFile
from einpgm.model import BayesianNetwork, Model, Node, NoisyMax, previous
from einpgm.model.decisions import Decision, InfluenceDiagram, Utility
from einpgm.model.intervals import NOTE, as_note

_CHANCE = ("cpt", "deterministic", "noisymax")
_KINDS = {"equation": "a continuous (equation) node", "noisyadder": "a noisy-adder node"}
_LAST_KNOWN_AGRUM = (3, 3, 1)


def parse(file: TextFile) -> Model:
    document = Document(file, "smile")
    builder, nodes = Builder(document), document.one(document.root, "nodes").children
    genie = document.one(document.one(document.root, "extensions", required=False), "genie", required=False)
    titles = dict(_titles(genie))
    for node in nodes:
        name = node.attributes.get("id", "")
        if node.tag not in (*_CHANCE, "decision", "utility", "mau"):
            raise builder.unsupported(node.place, name, _KINDS.get(node.tag, f"a {node.tag} node"))
        if (when := node.attributes.get("dynamic", "plate")) != "plate":
            raise builder.unsupported(node.place, name, f"a temporal node of the kind {when!r}")
        if node.tag == "utility":
            builder.utility(node.place, name, titles.get(name, ""))
        elif node.tag != "mau":
            _variable(builder, document, node, titles.get(name, ""))
        if node.tag == "decision":
            builder.decisions.add(name)
    weights = _weights(builder, document, [node for node in nodes if node.tag == "mau"])
    for node in (node for node in nodes if node.tag != "mau"):
        name, parents = node.attributes["id"], _parents(document, node)
        if node.tag in _CHANCE:
            _chance(builder, document, genie, node, parents)
            continue
        shape = builder.family(node.place, name, parents)
        if node.tag == "utility":
            numbers = document.one(node, "utilities")
            with np.errstate(all="ignore"):
                builder.table(name, weights.get(name, 1) * builder.array(numbers.place, name, numbers.text, shape))
    later = document.one(document.root, "dynamic", required=False).children
    if later or any("dynamic" in node.attributes for node in nodes):
        return _temporal(builder, document, genie, nodes, later)
    # Nodes must follow their parents, so einpgm keeps its own order in the list of titles.
    order = [name for name in titles if name in builder.titles]
    return builder.network(
        order if genie.attributes.get("app") == "einpgm" and len(order) == len(builder.titles) else ()
    )


def _parents(document: Document, node: Element) -> list[str]:
    most = len(document.one(document.root, "nodes").children)
    return document.one(node, "parents", required=False).text.split(None, most)


def _chance(builder: Builder, document: Document, genie: Element, node: Element, parents: list[str]) -> None:
    name = node.attributes["id"]
    shape = builder.family(node.place, name, parents, noisy=node.tag == "noisymax")
    if node.tag == "noisymax":
        builder.noisy(name, *_noisy(builder, document, node, shape), descending=True)
    elif node.tag == "deterministic":
        results = document.one(node, "resultingstates")
        labels = results.text.split(None, math.prod(shape[:-1]) + SURPLUS)
        builder.table(name, builder.certainties(results.place, name, labels, shape))
    else:
        numbers = document.one(node, "probabilities")
        table = builder.array(numbers.place, name, numbers.text, shape)
        is_agrum = genie.attributes.get("app", "").startswith("aGrUM")
        builder.table(name, _from_agrum(document, genie, table) if is_agrum else table)


def _weights(builder: Builder, document: Document, sums: list[Element]) -> dict[str, float]:
    """What each utility counts for, through all the weighted sums that it is in. Nodes that are in none add."""
    known, terms = set(builder.utilities), []
    for node in sums:
        name, parents = node.attributes.get("id", ""), _parents(document, node)
        if not name or name in known or name in builder.titles:
            raise builder.error(node.place, f"variable {name!r:.80} is declared twice, or has no name.")
        if node.all("expressions", "expression"):
            raise builder.unsupported(node.place, name, "a utility given by an expression, not by weights")
        if wrong := [parent for parent in parents if parent not in known]:
            raise builder.error(node.place, f"{name!r:.80} adds {wrong[0]!r:.80}, which is not a utility above it.")
        numbers = document.one(node, "weights", required=bool(parents))
        terms.append((name, parents, builder.numbers(numbers.place, name, numbers.text, len(parents))))
        known.add(name)
    weights: dict[str, float] = {}
    for name, parents, numbers_of_parents in reversed(terms):
        for parent, weight in zip(parents, numbers_of_parents):
            weights[parent] = weights.get(parent, 0) + weight * weights.get(name, 1)
    return weights


def _temporal(
    builder: Builder, document: Document, genie: Element, nodes: list[Element], later: list[Element]
) -> Model:
    """A later table has the node's own parents first, then those of the step before."""
    step, plate = builder.next_step(), {node.attributes["id"]: node for node in nodes if "dynamic" in node.attributes}
    for node in nodes:
        if (name := node.attributes["id"]) not in plate and plate.keys() & _parents(document, node):
            raise builder.error(node.place, f"{name!r:.80} is outside the temporal plate, but has a parent inside it.")
    for node in later:
        name, order = node.attributes.get("id", ""), node.attributes.get("order", "")
        if node.tag not in _CHANCE or order.strip() != "1":
            raise builder.unsupported(node.place, name, f"a temporal {node.tag} node of order {order or 'unknown'}")
        if name not in plate:
            raise builder.error(node.place, f"{name!r:.80} has a temporal table, but is not in the temporal plate.")
        _chance(
            step, document, genie, node, [*_parents(document, plate[name]), *map(previous, _parents(document, node))]
        )
    return builder.dynamic(step, builder.states.keys() - plate)


def _variable(builder: Builder, document: Document, node: Element, title: str) -> None:
    """States that are intervals need no names."""
    name, labels = node.attributes.get("id", ""), [state.attributes.get("id", "") for state in node.all("state")]
    edges = document.one(node, "intervals", required=False).text.split(None, len(labels) + SURPLUS)
    if edges and not any(labels):
        labels = [low if low == high else f"{low} to {high}" for low, high in itertools.pairwise(edges)]
    builder.variable(node.place, name, labels, title)
    notes = [note.text for note in node.all("property") if note.attributes.get("id") == NOTE]
    if edges or notes:
        builder.intervals(name, " ".join(["left", *edges]) if edges else notes[0])


def _titles(group: Element) -> Iterator[tuple[str, str]]:
    for child in group.all("node", "submodel"):
        if child.tag == "submodel":
            yield from _titles(child)
        else:
            yield child.attributes.get("id", ""), "".join(name.text for name in child.all("name"))


def _noisy(
    builder: Builder, document: Document, node: Element, shape: list[int]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each cause's rows are in the order of its strengths, which list its states by position. The leak is last."""
    name, (*sizes, width) = node.attributes["id"], shape
    strengths, parameters = document.one(node, "strengths", required=bool(sizes)), document.one(node, "parameters")
    order = builder.array(strengths.place, name, strengths.text, [sum(sizes)])
    rows = builder.array(parameters.place, name, parameters.text, [sum(sizes) + 1, width])
    causes = []
    for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
        if not np.array_equal(np.sort(order[start:stop]), np.arange(stop - start)):
            raise builder.error(strengths.place, f"the strengths of {name!r} must list each parent's states once.")
        causes.append(rows[start:stop][np.argsort(order[start:stop])])
    return causes, rows[-1]


def _from_agrum(document: Document, genie: Element, table: np.ndarray) -> np.ndarray:
    """aGrUM lists the first parent fastest, where GeNIe lists it slowest."""
    undone = first_parent_fastest(table)
    app = genie.attributes["app"]
    version = tuple(map(int, re.findall("[0-9]{1,9}", app)[:3]))
    if not (0,) < version <= _LAST_KNOWN_AGRUM and not np.array_equal(table, undone):
        raise document.error(
            genie.place,
            f"the order of the tables that {app:.40} writes is not known, and earlier versions break GeNIe's."
            " Save the model from pyAgrum as BIF; or, if the order is GeNIe's, delete the attribute 'app'.",
        )
    return undone


def lines(model: BayesianNetwork | InfluenceDiagram) -> Iterator[str]:
    import networkx as nx

    nodes = dict(model.nodes if isinstance(model, InfluenceDiagram) else model.cpts)
    require(nodes, r"\S+", "XDSL names cannot hold spaces")
    states, position = labels_of(model), {name: i for i, name in enumerate(nodes)}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="unknown">\n  <nodes>'
    graph = nx.from_dict_of_lists(model.parents, nx.DiGraph).reverse()
    depths: dict[str, int] = {}
    for name in nx.lexicographical_topological_sort(graph, position.get):
        depths[name] = max((depths[parent] + 1 for parent in model.parents[name]), default=0)
        tag, parts = _parts(nodes[name])
        yield f'    <{tag} id="{escaped(name)}">'
        yield from (f'      <state id="{escaped(label)}" />' for label in states.get(name, ()))
        parts = {"parents": escaped(" ".join(model.parents[name])), **parts}
        yield from (f"      <{key}>{text}</{key}>" for key, text in parts.items() if text)
        if name in model.intervals:
            yield f'      <property id="{NOTE}">{as_note(model.intervals[name])}</property>'
        yield f"    </{tag}>"
    if len(utilities := [name for name in nodes if name not in states]) > 1:  # GeNIe shows their sum only in a node
        total = next(name for k in itertools.count(1) if (name := f"Total{k}") not in nodes)
        depths[total] = 1 + max(depths[name] for name in utilities)
        yield f'    <mau id="{total}">\n      <parents>{escaped(" ".join(utilities))}</parents>'
        yield f"      <weights>{' '.join('1' * len(utilities))}</weights>\n    </mau>"
    yield '  </nodes>\n  <extensions>\n    <genie version="1.0" app="einpgm" name="unknown">'
    columns = {depth: itertools.count() for depth in depths.values()}
    for name in nodes | depths:
        x, y = 20 + 140 * next(columns[depths[name]]), 20 + 100 * depths[name]
        yield f'      <node id="{escaped(name)}">\n        <name>{escaped(model.display_names.get(name, name))}</name>'
        yield '        <interior color="e5f6f7" />\n        <outline color="000080" />'
        yield '        <font color="000000" name="Arial" size="8" />'
        yield f"        <position>{x} {y} {x + 110} {y + 50}</position>\n      </node>"
    yield "    </genie>\n  </extensions>\n</smile>"


def _parts(node: Node | Decision | Utility) -> tuple[str, dict[str, str]]:
    """Its tag, and the elements that hold its numbers."""
    if isinstance(node, Decision):
        return "decision", {}
    if isinstance(node, Node) and (parts := _noisy_parts(node)):
        return "noisymax", parts
    assert node._home
    numbers = " ".join(printed_rows(node._home.full()))
    return ("utility", {"utilities": numbers}) if isinstance(node, Utility) else ("cpt", {"probabilities": numbers})


def _noisy_parts(cpt: Node) -> dict[str, str] | None:
    """GeNIe's noisy-MAX needs the effect's absent state last, and for each cause a state that does nothing."""
    if not (isinstance(cpt, NoisyMax) and cpt.descending):
        return None
    strengths, rows = [], []
    for table in cpt.causes.values():
        idle = ~table[:, :-1].any(1)
        if not idle.any():
            return None
        order = np.argsort(idle, kind="stable")
        strengths += order.tolist()
        rows.append(table[order])
    parameters = " ".join(printed_rows(np.vstack([*rows, cpt.leak])))
    return {"strengths": " ".join(map(str, strengths)), "parameters": parameters}
