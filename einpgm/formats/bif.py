"""The Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from einpgm.errors import FormatError, listing
from einpgm.formats.braces import STRING, Statement, names, quoted, statements, unescaped, unexpected, words
from einpgm.formats.builder import Builder
from einpgm.formats.printing import labels_of, printed_rows
from einpgm.formats.rows import read_probability
from einpgm.formats.source import MOST_PARTS, Source
from einpgm.formats.text_file import TextFile
from einpgm.model import BayesianNetwork, Model
from einpgm.model.intervals import NOTE, as_note

_BLOCK = re.compile(r"(network|variable|probability)\b\s*+(.*)", re.IGNORECASE | re.DOTALL)
_TYPE = re.compile(r"type\s++discrete\s*+\[\s*+([0-9]{1,9}+)\s*+\]", re.IGNORECASE)
_PROPERTY = re.compile(rf"property\b(?:\s++(label|{NOTE})\s*+=\s*+{STRING})?", re.IGNORECASE | re.DOTALL)
_BARE = re.compile(r'(?:(?!//|/\*)[^\s,;"{}|()])++')


def parse(file: TextFile) -> Model:
    builder = Builder(source := Source.of(file))

    blocks, tables = statements(source)[::-1], []
    while blocks:
        block = blocks.pop()
        head = _BLOCK.match(block.text)
        if not head or block.body is None:
            raise unexpected(source, block, "a network, variable or probability block")
        if head[1].lower() == "network":  # some writers put the other blocks inside this one
            blocks += [inner for inner in reversed(block.body) if not _PROPERTY.match(inner.text)]
        elif head[1].lower() == "variable":
            _variable(builder, block, " ".join(names(head[2], 1)))
        else:
            tables.append((block, head[2]))
    for block, scope in tables:
        read_probability(builder, block, scope)
    if 'property Source = "DXPNetwork"' in source.text:
        _fill_unused(builder, {name for _, scope in tables for name in words(scope)})
    return builder.network()


def _fill_unused(builder: Builder, used: set[str]) -> None:
    """DXpress exports a variable that was never linked or assessed without a table. No other depends on it."""
    if unused := [name for name in builder.states if name not in used]:
        for name in unused:
            [width] = builder.family(0, name, [])
            builder.table(name, np.full(width, 1 / width))
        builder.source.warn(f"no table mentions {listing(unused)}. Each is read as uniform and unlinked.")


def _variable(builder: Builder, block: Statement, name: str) -> None:
    notes, types = dict[str, str](), []
    for statement in block.body or ():
        if match := _PROPERTY.match(statement.text):
            notes |= {match[1].lower(): unescaped(match[2])} if match[2] else {}
        elif (match := _TYPE.fullmatch(statement.text)) and len(statement.body or ()) == 1:
            types.append((statement, int(match[1])))
        elif re.match(r"(?i)type\s++continuous", statement.text):
            raise builder.unsupported(statement.place, name, "a continuous node")
        else:
            raise unexpected(builder.source, statement, "'type discrete [n] { states };' or a property")
    if len(types) != 1:
        raise builder.error(block.place, f"variable {name!r:.80} needs one 'type discrete [n] {{ states }};'.")
    [(statement, count)] = types
    assert statement.body
    builder.variable(statement.place, name, names(statement.body[0].text, count), notes.get("label", ""), count)
    if NOTE in notes:
        builder.intervals(name, notes[NOTE])


def lines(net: BayesianNetwork) -> Iterator[str]:
    def word(text: str) -> str:
        return text if _BARE.fullmatch(text) else quoted(text)

    states = {name: list(map(word, labels)) for name, labels in labels_of(net).items()}
    yield "network unknown {\n}"
    for name, labels in states.items():
        yield f"variable {word(name)} {{\n  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};"
        if name in net.display_names:
            yield f"  property label = {quoted(net.display_names[name])};"
        if name in net.intervals:
            yield f'  property {NOTE} = "{as_note(net.intervals[name])}";'
        yield "}"
    parts = 2 + 8 * len(states)
    for name, parents in net.parents.items():
        table = net.tables[name]
        if (parts := parts + table.size // table.shape[-1]) > MOST_PARTS:
            raise FormatError(f"BIF has a statement for each row, and at most {MOST_PARTS:,} are read. Try .net.")
        yield f"probability ( {word(name)}{' | ' if parents else ''}{', '.join(map(word, parents))} ) {{"
        for given, row in zip(itertools.product(*(states[parent] for parent in parents)), printed_rows(table, ", ")):
            yield f"  ({', '.join(given)}) {row};" if parents else f"  table {row};"
        yield "}"
