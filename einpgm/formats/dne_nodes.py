"""The nodes of a DNET file, each with the fields that it inherits from `define node` templates."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from einpgm.formats.braces import Statement, fields, statements, string, unexpected, words
from einpgm.formats.source import Source

_NODE = re.compile(r"(define\s++)?node\b\s*+(\w*+)\s*+(?:\(([^()]*+)\))?(.*)", re.DOTALL | re.IGNORECASE)
_OTHER_BLOCK = re.compile(r"(?:define\s++)?\w++\s*+=?\s*+\w*+\s*+(?:\([^()]*+\))?")  # such as `visual V1`
_STATES = ("states", "statetitles", "levels", "numstates")
_TABLES = ("probs", "functable")
_FIELDS = (*_STATES, *_TABLES, "kind", "discrete", "title", "value", "parents", "delays", "persist", "equation")

Fields = dict[str, Statement]


class Node(NamedTuple):
    place: int
    name: str
    kind: str
    fields: Fields

    @property
    def has_states(self) -> bool:
        return any(key in self.fields for key in _STATES)


def nodes_in(source: Source) -> list[Node]:
    nodes: list[Node] = []
    earlier: dict[str, Fields] = {}
    for block in _blocks(source):
        if not (head := _NODE.match(block.text)):
            if block.body is not None and not _OTHER_BLOCK.fullmatch(block.text):  # it may hide a node
                raise unexpected(source, block, "';' or 'node name {'")
            continue
        is_template, name, templates, rest = head.groups()
        if rest or block.body is None:
            raise unexpected(source, block, "'node name {' or 'node name (templates) {'")
        found = _inherited(source, block, words(templates or ""), earlier)
        if is_template or name not in earlier:
            earlier[name] = found
        if not is_template:
            kind = string(source, found.get("kind")).lower() or "nature"
            nodes.append(Node(block.place, name, "constant" if kind == "assume" else kind, found))  # as Netica 1 had it
    return nodes


def _blocks(source: Source) -> list[Statement]:
    """Those inside the one `bnet`, after any definitions that come before it."""
    blocks, has_ended = [], False
    for block in statements(source):
        if has_ended or block.body is None or not re.match(r"define\s|bnet\s++\w++$", block.text):
            raise unexpected(source, block, "the end of the file" if has_ended else "'bnet name {'")
        has_ended = block.text.startswith("bnet")
        blocks += block.body if has_ended else [block]
    return blocks


def _inherited(source: Source, block: Statement, templates: Sequence[str], earlier: Mapping[str, Fields]) -> Fields:
    given = fields(source, block.body or (), _FIELDS)
    settled = {*given, *(_TABLES if given.keys() & _TABLES else ())}  # either kind of table replaces the other
    found = dict(given)
    for template in templates:
        if template not in earlier:
            raise source.error(block.place, f"the template {template!r:.80} is not defined above this node.")
        for key, field in earlier[template].items():
            if key not in settled and found.setdefault(key, field).text != field.text:
                raise source.error(block.place, f"the templates disagree about {key!r}. Set it in the node itself.")
    return found
