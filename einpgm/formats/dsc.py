"""Microsoft's DSC format, as bnlearn and GeNIe write it. It is BIF's ancestor, and finds rows by position."""

import re

from einpgm.formats.braces import Statement, fields, statements, string, unexpected, words
from einpgm.formats.builder import Builder
from einpgm.formats.rows import read_probability
from einpgm.formats.source import Source
from einpgm.formats.text_file import TextFile
from einpgm.model import Model

_HEADER = re.compile(r'(?:belief\s++)?network\b\s*+(?:"[^"]*+")?\s*+', re.IGNORECASE)
_BLOCK = re.compile(r"(node|probability|properties|$)\s*+(.*)", re.IGNORECASE | re.DOTALL)
_TYPE = re.compile(r"discrete\s*+\[\s*+([0-9]{1,9}+)\s*+\]\s*+=?", re.IGNORECASE)


def parse(file: TextFile) -> Model:
    builder = Builder(source := Source.of(file))
    tables = []
    for block in statements(source):
        if header := _HEADER.match(block.text):  # nothing ends it, so it is joined to the next block
            block = Statement(block.place + header.end(), block.text[header.end() :], block.body)
        head = _BLOCK.match(block.text)
        if not head or (block.text and block.body is None):
            raise unexpected(source, block, "a node or probability block")
        if head[1].lower() == "node":
            _node(builder, block, " ".join(words(head[2])))
        elif head[1].lower() == "probability":
            tables.append((block, head[2]))
    for block, scope in tables:
        read_probability(builder, block, scope, by_position=True)
    return builder.network()


def _node(builder: Builder, block: Statement, name: str) -> None:
    found = fields(builder.source, block.body or (), ["type", "name"])
    kind = found.get("type", block)
    if kind.text.lower().startswith("continuous"):
        raise builder.unsupported(kind.place, name, "a continuous node")
    if not ((match := _TYPE.fullmatch(kind.text)) and kind.body and len(kind.body) == 1):
        raise builder.error(kind.place, f"node {name!r:.80} needs 'type : discrete [n] = {{ states }};'.")
    title = string(builder.source, found.get("name"))
    builder.variable(kind.place, name, words(kind.body[0].text), title, int(match[1]))
