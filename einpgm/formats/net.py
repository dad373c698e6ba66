"""Hugin's NET language, which SamIam, GeNIe, bnlearn, aGrUM and pgmpy also write."""

import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from einpgm.formats.braces import Statement, fields, items, quoted, statements, string, unexpected, words
from einpgm.formats.builder import Builder
from einpgm.formats.net_normals import normals
from einpgm.formats.printing import labels_of, printed_rows, require
from einpgm.formats.source import Source
from einpgm.formats.text_file import TextFile
from einpgm.model import BayesianNetwork, Intervals, Model
from einpgm.model.intervals import NOTE, as_note

_NODE = re.compile(
    r"((?:(?:discrete|continuous)\s++)?(?:node|decision|utility|function|class|instance|temporal))\s++([^\s(:]++)(.*)",
    re.DOTALL,
)
_POTENTIAL = re.compile(r"potential\s*+\(\s*+([^\s|()]++)\s*+(?:\|([^|()]*+))?\)")
_KINDS = ("node", "discrete node", "continuous node", "decision", "discrete decision", "utility")
_MODEL = ("model_nodes", "model_data", "samples_per_interval")


def parse(file: TextFile) -> Model:
    builder = Builder(source := Source.of(file))
    potentials = []
    for block in statements(source, comments=r"%[^\n]*+"):
        node, potential = _NODE.match(block.text), _POTENTIAL.fullmatch(block.text)
        if node and (kind := " ".join(node[1].split())) not in _KINDS:
            noun = kind if kind.endswith(("node", "class")) else f"{kind} node"
            raise builder.unsupported(block.place, node[2], f"{'an' if kind == 'instance' else 'a'} {noun}")
        if block.body is None or not ((node and not node[3]) or potential or block.text == "net"):
            raise unexpected(source, block, "'net {', 'node name {' or 'potential (node | parents) {'")
        if node and kind in ("utility", "continuous node"):
            declare = builder.utility if kind == "utility" else builder.continuous
            declare(block.place, node[2], string(source, fields(source, block.body, ["label"]).get("label")))
        elif node:
            _node(builder, block, node[2])
            if kind.endswith("decision"):
                builder.decisions.add(node[2])
        elif potential:
            potentials.append((block, potential[1], words(potential[2] or "")))
    for block, name, parents in potentials:
        shape = builder.family(block.place, name, parents)
        if builder.states.get(name) == {}:
            if not (data := fields(source, block.body or (), ["data"]).get("data")):
                raise builder.error(block.place, f"the potential of {name!r} has no 'data'.")
            inputs = [parent for parent in parents if not builder.states[parent]]
            builder.gaussian(name, inputs, normals(builder, data, name, inputs, shape[:-1]))
        elif name not in builder.decisions:  # whose data would be a policy, which solving replaces
            builder.table(name, _table(builder, block, name, shape))
    return builder.network()


def _node(builder: Builder, block: Statement, name: str) -> None:
    source = builder.source
    found = fields(source, block.body or (), ["states", "label", "subtype", "state_values", NOTE])
    labels = items(source, found.get("states"))
    subtype = string(source, found.get("subtype"))
    values = edges = items(source, found.get("state_values")) if subtype == "interval" or not any(labels) else []
    if not any(labels):  # Hugin shows a value in place of an empty label
        if subtype == "interval":
            values = [f"{low} - {high}" for low, high in itertools.pairwise(edges)]
        elif subtype == "boolean":
            values = ["false", "true"]
        labels = values or list(map(str, range(len(labels))))
    builder.variable(block.place, name, labels, string(source, found.get("label")))
    if NOTE in found:
        builder.intervals(name, string(source, found[NOTE]))
    elif subtype == "interval":
        builder.intervals(name, " ".join(["left", *edges]))


def _table(builder: Builder, block: Statement, name: str, shape: list[int]) -> np.ndarray:
    """A chance node's rows hold weights, with the first parent slowest."""
    body = block.body or ()
    found = fields(builder.source, body, ["data", *_MODEL])
    if data := found.get("data"):
        builder.check_length(data.place, name, data.text, math.prod(shape))
        table = builder.array(data.place, name, data.text.replace("(", " ").replace(")", " "), shape)
    elif (model := found.get("model_data")) and words(model.text):
        raise builder.unsupported(model.place, name, "given by an expression, without a table")
    elif len(found) < len(body):
        raise builder.error(block.place, f"the potential of {name!r} has no 'data'.")
    else:
        table = np.full(shape, float(name not in builder.utilities))
    if name in builder.utilities:
        return table
    with np.errstate(all="ignore"):
        sums = table.sum(-1, keepdims=True)
        return table / np.where((sums > 0) & (sums < np.inf) & (abs(sums - 1) > 1e-12), sums, 1)


def _interval_lines(intervals: Intervals) -> Iterator[str]:
    """Hugin's intervals rise, hold their lower edges and have no values. Anything more needs a field of einpgm's."""
    is_hugins = intervals.closed == "left" and intervals.edges[0] <= intervals.edges[-1]
    if is_hugins:
        yield "  subtype = interval;"
        yield f"  state_values = ({' '.join(map(repr, intervals.edges)).replace('inf', 'infinity')});"
    if not is_hugins or intervals != Intervals(intervals.edges, intervals.labels):
        yield f'  {NOTE} = "{as_note(intervals)}";'


def lines(net: BayesianNetwork) -> Iterator[str]:
    require(net.variables, "[A-Za-z_][A-Za-z0-9_]*", "NET names hold letters, digits and _, and start with no digit")
    yield "net\n{\n}"
    for name, labels in labels_of(net).items():
        yield f"node {name}\n{{\n  states = ({' '.join(map(quoted, labels))});"
        if name in net.display_names:
            yield f"  label = {quoted(net.display_names[name])};"
        if name in net.intervals:
            yield from _interval_lines(net.intervals[name])
        yield "}"
    for name, parents in net.parents.items():
        table = net.tables[name]
        yield f"potential ({' '.join([name, '|', *parents])})\n{{"
        spans = np.cumprod(table.shape[-2::-1]).tolist()  # how many rows each level of parentheses holds
        for i, row in enumerate(printed_rows(table)):
            opened, closed = (1 + sum(k % span == 0 for span in spans) for k in (i, i + 1))
            start, end = "   " if i else "  data =", ";" if closed == table.ndim else ""
            yield f"{start} {'(' * opened}{row}{')' * closed}{end}"
        yield "}"
