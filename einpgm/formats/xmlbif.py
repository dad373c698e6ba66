"""XMLBIF 0.3, as Weka, AIspace, aGrUM and pgmpy write it, and JavaBayes's older dialect."""

import re
from collections.abc import Iterator

import numpy as np

from einpgm.formats.builder import Builder
from einpgm.formats.markup import Document, Element, escaped
from einpgm.formats.printing import labels_of, printed_rows, require
from einpgm.formats.text_file import TextFile
from einpgm.model import BayesianNetwork, Model
from einpgm.model.intervals import NOTE, as_note

_NOTE = re.compile(rf"\s*+(description|{NOTE})\s*+= ?(.*)", re.DOTALL)


def parse(file: TextFile) -> Model:
    document = Document(file, "bif")
    builder, network = Builder(document), document.one(document.root, "network")
    _only(document, network, "name", "variable", "definition", "probability")
    for variable in network.all("variable"):
        name = document.one(variable, "name").text.strip()
        kinds = [kind for key, kind in variable.attributes.items() if key.lower() == "type"]
        kind = (kinds[0] if kinds else document.one(variable, "type", required=False).text).strip().lower()
        if kind not in ("", "nature", "chance", "discrete", "decision", "utility"):
            raise builder.unsupported(variable.place, name, f"a {kind} node")
        notes = {x[1]: x[2] for note in reversed(variable.all("property")) if (x := _NOTE.match(note.text))}
        if kind == "utility":  # its one outcome means nothing
            builder.utility(variable.place, name, notes.get("description", ""))
            continue
        if kind == "decision":
            builder.decisions.add(name)
        labels = [state.text.strip() for state in variable.all("outcome", "value")]
        builder.variable(variable.place, name, labels, notes.get("description", ""))
        if NOTE in notes:
            builder.intervals(name, notes[NOTE])
    for definition in network.all("definition", "probability"):
        _only(document, definition, "for", "given", "table")
        name = document.one(definition, "for").text.strip()
        shape = builder.family(definition.place, name, [parent.text.strip() for parent in definition.all("given")])
        if name in builder.decisions:  # any table is a policy, which solving replaces
            continue
        table = document.one(definition, "table")
        if definition.tag == "definition" or name in builder.utilities:
            builder.table(name, builder.array(table.place, name, table.text, shape))
        else:  # in the older dialect, the variable itself changes slowest
            numbers = builder.array(table.place, name, table.text, [shape[-1], *shape[:-1]])
            builder.table(name, np.moveaxis(numbers, 0, -1))
    return builder.network()


def _only(document: Document, parent: Element, *tags: str) -> None:
    for child in parent.children:
        if child.tag not in (*tags, "property"):
            raise document.error(child.place, f"<{child.tag:.40}> is not supported in <{parent.tag}>.")


def lines(net: BayesianNetwork) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, labels in labels_of(net).items():
        require([name, *labels], r"(?s)\S(.*\S)?", "XMLBIF does not keep spaces around a name or a state")
        yield f'<VARIABLE TYPE="nature">\n  <NAME>{escaped(name)}</NAME>'
        yield from (f"  <OUTCOME>{escaped(label)}</OUTCOME>" for label in labels)
        if name in net.display_names:
            yield f"  <PROPERTY>description = {escaped(net.display_names[name])}</PROPERTY>"
        if name in net.intervals:
            yield f"  <PROPERTY>{NOTE} = {as_note(net.intervals[name])}</PROPERTY>"
        yield "</VARIABLE>"
    for name, parents in net.parents.items():
        yield f"<DEFINITION>\n  <FOR>{escaped(name)}</FOR>"
        yield from (f"  <GIVEN>{escaped(parent)}</GIVEN>" for parent in parents)
        yield f"  <TABLE>{' '.join(printed_rows(net.tables[name]))}</TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"
