"""einpgm's own format: JSON that holds every kind of model, with nothing lost. docs/files.md describes it."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from einpgm.errors import FormatError, ModelError, TooLargeError, listing
from einpgm.formats.records import Json, Record, check_size, loaded
from einpgm.formats.source import MOST_AXES, MOST_ENTRIES
from einpgm.formats.text_file import TextFile
from einpgm.model import (
    CPT,
    AtLeast,
    BayesianNetwork,
    Deterministic,
    DynamicMarkovNetwork,
    DynamicNetwork,
    Factor,
    Gaussian,
    Intervals,
    Label,
    MarkovNetwork,
    Model,
    Node,
    NoisyMax,
    Parity,
    previous,
)
from einpgm.model.decisions import Decision, InfluenceDiagram, Utility
from einpgm.model.gates import Counting, Lookup
from einpgm.model.names import checked_names
from einpgm.model.rules import Outcomes
from einpgm.model.structure import checked_states

VERSION = 1
States = Mapping[str, Sequence[Label]]
Counted = tuple[Any, np.ndarray | None]  # a node or a decision


def parse(file: TextFile) -> Model:
    try:
        return _model(Record(loaded(file), "the file"))
    except (ModelError, TooLargeError) as error:
        raise FormatError(f"{file.name}: {error!s:.600}") from None


def _model(root: Record) -> Model:
    if root.take("format", object, None) != "einpgm":
        raise ModelError('this JSON is not a model of einpgm\'s, which has "format": "einpgm".')
    if (version := root.take("version", int)) != VERSION:
        raise ModelError(f"the file has version {version}, and this release reads {VERSION}. Upgrade einpgm.")
    kind, variables = (
        root.choice("kind", ["bayesian", "dynamic", "markov", "dynamic_markov", "influence_diagram"]),
        root.records("variables"),
    )
    names = checked_names([variable.take("name", str) for variable in variables], "the variables")
    states = {name: _states(name, variable) for name, variable in zip(names, variables)}
    model: Model
    if kind == "markov":
        model = MarkovNetwork(states, [_factor(factor, states) for factor in root.records("factors")])
    elif kind == "dynamic_markov":
        model = DynamicMarkovNetwork(states, [_factor(x, _with_previous(states)) for x in root.records("factors")])
    else:
        titles = {name: variable.take("display_name", str, "") for name, variable in zip(names, variables)}
        model = _directed(root, states, titles, kind)
    root.finish()
    return model


def _states(name: str, variable: Record) -> Sequence[Label]:
    if variable.take("continuous", bool, False):
        return ()
    labels = checked_states(name, variable.labels("states"))
    if (found := variable.record("intervals")) is None:
        return labels
    closed = found.choice("closed", ["left", "right"])
    values = found.floats("values") if "values" in found else None
    return Intervals(found.floats("edges"), labels, "left" if closed == "left" else "right", values)


def _with_previous(states: States) -> States:
    return {**states, **{previous(name): own for name, own in states.items()}}


def _directed(root: Record, states: States, titles: Mapping[str, str], kind: str) -> Model:
    first = _nodes(root, "nodes", states, ["decision"] * (kind == "influence_diagram"))
    if missing := [name for name in states if name not in first]:
        raise ModelError(f"there is no node for {listing(missing)}.")
    cpts, counts = [first[name][0] for name in states], [first[name][1] for name in states]
    if kind == "bayesian":
        return BayesianNetwork(cpts, titles)._with_counts(counts)
    if kind == "influence_diagram":
        records = root.records("utilities")
        utilities = [_utility(record, states) for record in records]
        titles = {**titles, **{x.name: record.take("display_name", str, "") for x, record in zip(utilities, records)}}
        counts = [own for node, own in zip(cpts, counts) if not isinstance(node, Decision)]
        return InfluenceDiagram([*cpts, *utilities], titles)._with_counts(counts)
    later = _nodes(root, "transition", _with_previous(states))
    model = DynamicNetwork(cpts, [cpt for cpt, _ in (first | later).values()], titles)._apart(later)
    return model._with_counts([*counts, *(later[name][1] for name in states if name in later)])


def _utility(record: Record, states: States) -> Utility:
    name, parents = record.take("name", str), record.items("parents", str)
    return Utility(name, record.array("table", _shape(record, parents, states, full=True), signed=True), parents)


def _nodes(root: Record, key: str, states: States, more_types: Sequence[str] = ()) -> dict[str, Counted]:
    families = [(record, record.items("parents", str)) for record in root.records(key)]
    if sum(len(states.get(name, ())) for _, parents in families for name in parents) > MOST_ENTRIES:
        raise root.error(f"is over the limit of {MOST_ENTRIES:,} entries")  # a gate costs these without listing them
    nodes = [_node(record, parents, states, more_types) for record, parents in families]
    return dict(zip(checked_names([node.name for node, _ in nodes], f"the names in {key!r}"), nodes))


def _node(record: Record, parents: list[str], states: States, more_types: Sequence[str]) -> Counted:
    name = record.take("name", str)
    kind = record.choice("type", ["table", "noisy_max", "deterministic", "at_least", "parity", "gaussian", *more_types])
    *sizes, width = shape = _shape(record, [*parents, name], states, full=kind in ("table", "deterministic"))
    if not all(sizes) or (width == 0) != (kind == "gaussian"):
        raise record.error("must have discrete 'parents', and be 'gaussian' just if its variable is continuous")
    node: Node
    if kind == "gaussian":
        inputs, shape = record.items("inputs", str), _shape(record, parents, states, full=True)
        _shape(record, [*inputs, name], states, full=False)
        if len(shape) == MOST_AXES:
            raise record.error(f"is over the limit of {MOST_AXES} variables")
        intercept, variance, *weights = np.moveaxis(record.array("table", [*shape, 2 + len(inputs)], True), -1, 0)
        return Gaussian(name, intercept, variance, dict(zip(inputs, weights)), parents), None
    if kind == "decision":
        return Decision(name, states[name], parents), None
    if kind == "table":
        node = CPT(name, states[name], record.array("table", shape), parents)
    elif kind == "noisy_max":
        rows = record.array("table", shape := [1 + sum(sizes), width])
        leak, *causes = np.split(rows, np.cumsum([1, *sizes])[:-1])
        node = NoisyMax(name, states[name], dict(zip(parents, causes)), leak[0], record.take("descending", bool))
    else:
        return _gate(record, kind, name, parents, states), None
    return node, record.array("counts", shape) if "counts" in record else None


def _gate(record: Record, kind: str, name: str, parents: list[str], states: States) -> Node:
    own = states[name]
    if kind == "deterministic":
        axes, codes = tuple(tuple(states[parent]) for parent in parents), record.items("results", int)
        if len(codes) != (rows := math.prod(map(len, axes))) or not 0 <= min(codes) <= max(codes) < len(own):
            raise record.error(f"needs {rows:,} 'results', each the position of a state")
        return Deterministic(name, own, Lookup(axes, tuple(own), Outcomes(tuple(codes))), parents)
    counted, descending = record.items("counted", list), record.take("descending", bool)
    if len(counted) != len(parents) or not all(
        type(k) is int and 0 <= k < len(states[parent]) for parent, codes in zip(parents, counted) for k in codes
    ):
        raise record.error("needs, in 'counted', a list of positions of states for each parent")
    inputs = {parent: [states[parent][k] for k in codes] for parent, codes in zip(parents, counted)}
    if kind == "parity":
        return Parity(name, own, inputs, descending)
    return AtLeast(name, own, record.take("k", int), inputs, descending)


def _factor(record: Record, states: States) -> Factor:
    names = record.items("variables", str)
    log = record.choice("type", ["table", "log_table"]) == "log_table"
    return Factor(names, record.array("table", _shape(record, names, states, full=True), log), log)


def _shape(record: Record, scope: list[str], states: States, full: bool) -> list[int]:
    if unknown := [name for name in checked_names(scope, f"the variables of {record.place}") if name not in states]:
        raise record.error(f"names {unknown[0]!r:.80}, which is not among the variables")
    shape = [len(states[name]) for name in scope]
    if full and (len(shape) > MOST_AXES or math.prod(shape) > MOST_ENTRIES):
        raise record.error(f"is over the limit of {MOST_AXES} variables or {MOST_ENTRIES:,} entries")
    return shape


def lines(model: Model) -> Iterator[str]:
    """One line for each variable and each table, so that files compare well."""
    parts = {"variables": [_variable_fields(model, name) for name in model.variables]}
    if isinstance(model, MarkovNetwork | DynamicMarkovNetwork):
        kind = "markov" if isinstance(model, MarkovNetwork) else "dynamic_markov"
        parts["factors"] = list(map(_factor_fields, model.factors))
    elif isinstance(model, DynamicNetwork):
        kind = "dynamic"
        parts["nodes"] = [_node_fields(model.initial, i) for i in range(len(model.variables))]
        parts["transition"] = [_node_fields(model._step, i) for i in model._own]
    elif isinstance(model, InfluenceDiagram):
        kind = "influence_diagram"
        parts["nodes"] = [
            {"name": name, "type": "decision", "parents": model.parents[name]}
            if i in model._sees
            else _node_fields(model._network, i)
            for i, name in enumerate(model.variables)
        ]
        parts["utilities"] = [_utility_fields(x, model.display_names) for x in model.utilities.values()]
    else:
        assert isinstance(model, BayesianNetwork)
        kind = "bayesian"
        parts["nodes"] = [_node_fields(model, i) for i in range(len(model.variables))]
    text = f'{{"format": "einpgm", "version": {VERSION}, "kind": "{kind}"'
    for key, records in parts.items():
        rows = (f"\n  {json.dumps(record, ensure_ascii=False, allow_nan=False)}" for record in records)
        text += f',\n "{key}": [{",".join(rows)}\n ]'
    check_size(text := text + "\n}")
    yield text.encode(errors="backslashreplace").decode()  # which is how JSON spells a lone surrogate


def _variable_fields(model: Model, name: str) -> dict[str, Json]:
    labels = [{"number": str(x)} if x in (math.inf, -math.inf) else x for x in model.states[name]]
    fields: dict[str, Json] = {"name": name, "states": labels} if labels else {"name": name, "continuous": True}
    if name in model.display_names:
        fields["display_name"] = model.display_names[name]
    if found := model.intervals.get(name):
        edges, values = ([x if math.isfinite(x) else str(x) for x in xs] for xs in (found.edges, found.values))
        fields["intervals"] = {"edges": edges, "closed": found.closed, "values": values}
    return fields


def _utility_fields(utility: Utility, titles: Mapping[str, str]) -> dict[str, Json]:
    title = {"display_name": titles[utility.name]} if utility.name in titles else {}
    return {"name": utility.name, **title, "parents": utility.parents, "table": _flat(utility.table)}


def _factor_fields(factor: Factor) -> dict[str, Json]:
    table = [x if x > -math.inf else str(x) for x in _flat(factor.table)]
    return {"type": "log_table" if factor.log else "table", "variables": factor.variables, "table": table}


def _node_fields(net: BayesianNetwork, i: int) -> dict[str, Json]:
    node, fields = net._cpt(i), dict[str, Json]()
    if isinstance(node, Gaussian):
        kind, fields = "gaussian", {"inputs": list(node.weights), "table": _flat(net._tables[i])}
    elif isinstance(node, Deterministic):
        kind, fields["results"] = "deterministic", net._structure.rules[i].results().tolist()
    elif isinstance(node, Counting):
        kind, fields = ("parity", {}) if node.k is None else ("at_least", {"k": node.k})
        codes = net._structure.codes
        counted = [[codes[parent][label] for label in labels] for parent, labels in node.inputs.items()]
        fields |= {"descending": node.descending, "counted": counted}
    else:
        kind, fields = ("noisy_max", {"descending": node.descending}) if isinstance(node, NoisyMax) else ("table", {})
        fields["table"] = _flat(net._tables[i])
        if (counts := net.counts[node.name]) is not None:
            fields["counts"] = _flat(counts)
    return {"name": node.name, "type": kind, "parents": node.parents, **fields}


def _flat(table: np.ndarray) -> list[float]:
    return table.ravel().tolist()
