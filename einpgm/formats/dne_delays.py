"""Netica's time-delay links, where all of them span one step."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from einpgm.formats.braces import items, words
from einpgm.formats.dne_nodes import Node
from einpgm.formats.source import Source
from einpgm.model import previous


def parents_over_time(source: Source, nodes: Sequence[Node]) -> tuple[dict[str, list[str]], set[str]]:
    """Each node's parents, with `previous` ones for delayed links; and the nodes that change over time.

    Those are the nodes with a delayed link or a `persist`, and their descendants.
    """
    constants = {x.name: x.fields["value"].text for x in nodes if x.kind == "constant" and "value" in x.fields}
    parents, children, varying, step = {}, defaultdict(list), [], 0.0

    def times(node: Node, key: str) -> list[float]:
        found = []
        for word in words(node.fields[key].text) if key in node.fields else ():
            time = math.nan
            with suppress(ValueError):
                time = float(constants.get(word, word))
            if not 0 <= time < math.inf:
                raise source.error(
                    node.fields[key].place, f"{word!r:.80}, in the {key} of {node.name!r}, is not a time."
                )
            found.append(time)
        return found

    for node in nodes:
        names, delays = items(source, node.fields.get("parents")), times(node, "delays")
        if delays and len(delays) != len(names):
            raise source.error(node.place, f"{node.name!r} needs one delay for each of its {len(names)} parents.")
        for time in filter(None, delays + times(node, "persist")):
            if time != (step := step or time):
                raise source.error(
                    node.place,
                    f"{node.name!r} has a temporal link over a time of {time:g}, where another has {step:g}."
                    " einpgm reads models in which every delay is one step.",
                )
            varying.append(node.name)
        parents[node.name] = [previous(x) if delay else x for x, delay in zip(names, delays)] if delays else names
        for name in names:
            children[name].append(node.name)
    for name in varying:
        varying += children.pop(name, ())
    return parents, set(varying)
