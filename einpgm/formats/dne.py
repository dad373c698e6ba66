"""Netica's DNET-1 text format."""

import itertools
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from einpgm.errors import TooLargeError, listing
from einpgm.formats.braces import Statement, items, string, words
from einpgm.formats.builder import Builder
from einpgm.formats.dne_delays import parents_over_time
from einpgm.formats.dne_nodes import Node, nodes_in
from einpgm.formats.source import Source
from einpgm.formats.text_file import TextFile
from einpgm.model import DynamicNetwork, Model
from einpgm.queries import query

_MOST_UNNAMED = 1000  # states that are only counted cost memory, but no text
# What a cell without a number holds while its table is read. Each row of them ends up uniform.
_BLANKS = {"@imposs": -math.inf, "@undef": math.nan, "*": math.nan}


def parse(file: TextFile) -> Model:
    builder = Builder(source := Source.of(file))
    nodes = nodes_in(source)
    parents, varying = parents_over_time(source, nodes)
    linked = {name for node in nodes for name in items(source, node.fields.get("parents"))}
    # Captions, and the parameters of equations. A table has an axis only for a parent with states.
    left_out = {
        node.name for node in nodes if node.kind == "constant" and not (node.name in linked and node.has_states)
    }
    nodes = [node for node in nodes if node.name not in left_out]
    for node in nodes:
        _declare(builder, node)

    step = builder.next_step() if varying else builder
    impossible: dict[str, np.ndarray] = {}
    unfinished, delayed, payoffs = [], [], {}
    for node in nodes:
        name, own = node.name, [name for name in parents[node.name] if name not in left_out]
        present = [parent for parent in own if parent in builder.states or parent not in step.states]
        owner = builder if present == own else step
        shape = owner.family(node.place, name, own)
        if node.kind == "utility":
            payoffs[name] = _values(builder, node, shape)
        elif node.kind != "decision":  # whose table would be a policy, which solving replaces
            table = _table(builder, node, shape)
            is_blank, impossible[name] = ~np.isfinite(table).any(-1), np.isneginf(table).any(-1)
            if np.isnan(table).any():
                unfinished.append(name)
            if not np.isfinite(table[~is_blank]).all():
                raise builder.error(node.place, f"a row of {name!r} has both numbers and @undef or @imposs.")
            owner.table(name, table := np.where(is_blank[..., None], 1 / shape[-1], table))
            if owner is not builder:
                delayed.append(name)
                builder.family(node.place, name, present)
                builder.table(name, table.mean(tuple(k for k, parent in enumerate(own) if parent not in present)))
    _fill_utilities(builder, payoffs)
    model = builder.dynamic(step, builder.states.keys() - varying) if varying else builder.network()
    if unfinished:
        source.warn(f"probabilities are missing for {listing(unfinished)}. As in Netica, those rows are uniform.")
    if delayed:
        source.warn(
            f"Netica saves no first step for {listing(delayed)}, so there each delayed parent is taken as uniform."
            " with_tables(initial=...) sets another."
        )
    net = model._step if isinstance(model, DynamicNetwork) else getattr(model, "_network", model)
    if reached := [name for name, rows in impossible.items() if rows.any() and _can_occur(net, name, rows)]:
        source.warn(f"rows of {listing(reached)} are marked @imposs, but can occur. They are read as uniform.")
    return model


def _declare(builder: Builder, node: Node) -> None:
    source, title = builder.source, string(builder.source, node.fields.get("title"))
    if node.kind not in ("nature", "constant", "decision", "utility"):
        raise builder.unsupported(node.place, node.name, f"a {node.kind} node")
    if node.kind == "utility":
        return builder.utility(node.place, node.name, title)
    builder.variable(node.place, node.name, _labels(builder, node), title)
    if node.kind == "decision":
        builder.decisions.add(node.name)
    if _is_discretised(source, node):
        builder.intervals(node.name, " ".join(["left", *items(source, node.fields["levels"])]))


def _values(builder: Builder, node: Node, shape: list[int]) -> np.ndarray:
    """A utility's table, with `_BLANKS`."""
    if "probs" in node.fields:
        raise builder.unsupported(node.place, node.name, "a utility with probabilities")
    if field := node.fields.get("functable"):
        text = _numeric(builder, field, node.name, math.prod(shape))
        return builder.array(field.place, node.name, text.replace("(", " ").replace(")", " "), shape)
    if "equation" in node.fields:
        raise builder.unsupported(node.place, node.name, "given by an equation, without a table")
    return np.full(shape, _BLANKS["@undef"])


def _fill_utilities(builder: Builder, payoffs: dict[str, np.ndarray]) -> None:
    """What is marked impossible gets a value that no gain in the other utilities makes up for."""
    known = {name: np.where(np.isnan(table), 0, table) for name, table in payoffs.items()}
    finite = {name: table[table > -np.inf].tolist() or [0.0] for name, table in known.items()}
    spread = sum(max(values) - min(values) for values in finite.values())
    for name, table in known.items():
        worst = min(finite[name]) - (spread or 1)
        builder.table(name, np.where(table == -np.inf, worst, table))
        if (table == -np.inf).any():
            builder.source.warn(f"@imposs in the utility {name!r} is read as {worst:g}, below every other outcome.")
    if unfinished := [name for name, table in payoffs.items() if np.isnan(table).any()]:
        builder.source.warn(f"values are missing for the utilities {listing(unfinished)}. They are read as zero.")


def _numeric(builder: Builder, field: Statement, name: str, count: int) -> str:
    """The text of a table, with spaces for commas, and numbers for `_BLANKS`."""
    builder.check_length(field.place, name, field.text, count)
    if odd := re.search("(?i)nan|inf", field.text):
        raise builder.error(field.place, f"the table of {name!r} holds {odd[0]}.")
    text = field.text.replace(",", " ")
    for mark, number in _BLANKS.items():
        text = text.replace(mark, str(number))
    return text


def _is_discretised(source: Source, node: Node) -> bool:
    return string(source, node.fields.get("discrete")).upper() == "FALSE"


def _labels(builder: Builder, node: Node) -> list[str]:
    """A node's states have names, or else titles, values, intervals or only a count."""
    source, found = builder.source, node.fields
    levels = items(source, found.get("levels"))
    if _is_discretised(source, node):
        results = found["functable"].text if "functable" in found and "probs" not in found else ""
        if not levels or re.search(r"(?<![#\w])[0-9]", results):  # real values, where a state is a name or #position
            raise builder.unsupported(node.place, node.name, "a continuous node")
        levels = [f"{low} to {high}" for low, high in itertools.pairwise(levels)]
    for labels in items(source, found.get("states")), items(source, found.get("statetitles")), levels:
        if labels and all(labels):
            return labels
    count = string(source, found.get("numstates"))
    if not (re.fullmatch("[0-9]{1,4}", count) and int(count) <= _MOST_UNNAMED):
        cause = f"node {node.name!r} needs 'states', 'levels', or 'numstates' up to {_MOST_UNNAMED}."
        raise builder.error(node.place, cause)
    return list(map(str, range(int(count))))


def _table(builder: Builder, node: Node, shape: list[int]) -> np.ndarray:
    if node.kind == "constant":
        if "value" not in node.fields:
            raise builder.unsupported(node.place, node.name, "a constant without a value, and a parent")
        return _function(builder, node.fields["value"], node.name, shape)
    if "probs" in node.fields:
        return _probabilities(builder, node.fields["probs"], node.name, shape)
    if "functable" in node.fields:
        return _function(builder, node.fields["functable"], node.name, shape)
    if "equation" in node.fields:
        raise builder.unsupported(node.place, node.name, "given by an equation, without a table")
    return np.full(shape, _BLANKS["@undef"])


def _probabilities(builder: Builder, field: Statement, name: str, shape: list[int]) -> np.ndarray:
    """Flat or nested, with the first parent slowest. Nested rows may each leave out their last number."""
    height, width = math.prod(shape[:-1]), shape[-1]
    text = _numeric(builder, field, name, height * width)
    rows = [row[1] for row in itertools.islice(re.finditer(r"\(([^()]*+)\)", text), height + 1)]
    numbers = text.replace("(", " ").replace(")", " ")
    if len(rows) != height or any(len(row.split()) != width - 1 for row in rows):
        return builder.array(field.place, name, numbers, shape)
    table = builder.array(field.place, name, numbers, [*shape[:-1], width - 1])
    with np.errstate(all="ignore"):
        return np.concatenate([table, np.maximum(1 - table.sum(-1, keepdims=True), 0)], -1)


def _function(builder: Builder, field: Statement, name: str, shape: list[int]) -> np.ndarray:
    """A state for each row, by name or as `#position`."""
    height = math.prod(shape[:-1])
    builder.check_length(field.place, name, field.text, height)
    numbered = {f"#{k}": label for label, k in builder.states[name].items()}
    cells, meant = words(field.text, height), numbered | dict.fromkeys(_BLANKS, numbered["#0"])
    table = builder.certainties(field.place, name, [meant.get(cell, cell) for cell in cells], shape)
    return table + np.reshape([_BLANKS.get(cell, 0.0) for cell in cells], [*shape[:-1], 1])


def _can_occur(net: Any, name: str, rows: np.ndarray) -> bool:
    """Netica makes the same check. An impossible row changes no answer, whatever it holds."""
    with suppress(TooLargeError):
        parents = list(net.parents[name])
        return not parents or bool(np.asarray(query(net, parents, backend="numpy"))[rows].any())
    return False
