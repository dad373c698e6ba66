"""From the variables and tables that a file declares to a model, with each error at its line."""

import functools
import graphlib
import itertools
import math
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from einpgm.errors import FormatError, ModelError, listing, suggestion
from einpgm.formats.source import MOST_STATES, SURPLUS, Source
from einpgm.model import (
    CPT,
    BayesianNetwork,
    Deterministic,
    DynamicNetwork,
    Gaussian,
    Intervals,
    Node,
    NoisyMax,
    previous,
)
from einpgm.model.decisions import LARGEST, Decision, InfluenceDiagram, Utility
from einpgm.model.intervals import from_note
from einpgm.model.tables import sums_to_one

_CELL = re.compile(r"[^\s,()]++")


class Builder:
    """Declare every node with `variable`, `continuous` or `utility`. Then give it its `family`, and its numbers."""

    def __init__(self, source: Source) -> None:
        self.source, self.error = source, source.error
        self.states: dict[str, dict[str, int]] = {}
        self.titles: dict[str, str] = {}  # of every node
        self.decisions: set[str] = set()
        self.utilities: set[str] = set()
        self._intervals: dict[str, Intervals] = {}
        self._parents: dict[str, Sequence[str]] = {}
        self._cpts: dict[str, Node | Utility] = {}
        self._places: dict[str, int] = {}
        self._labels = 0
        self._float = functools.lru_cache(4096)(float)  # real tables repeat a few numbers, and parsing them is slow

    def unsupported(self, place: int, name: str, kind: str) -> FormatError:
        return self.error(place, f"{name!r:.80} is {kind:.80}. einpgm cannot read such a node.")

    def variable(self, place: int, name: str, labels: Sequence[str], title: str = "", count: int | None = None) -> None:
        self._declare(place, name, title, labels)
        self._labels += len(labels)
        if self._labels > MOST_STATES:
            raise self.error(place, f"the variables are over the limit of {MOST_STATES:,} states in all.")
        states = {label: i for i, label in enumerate(labels)}
        if "" in states or not 0 < len(states) == len(labels) == (len(labels) if count is None else count):
            needs = "needs distinct, named states" if count is None else f"declares {count} distinct states"
            raise self.error(place, f"variable {name!r:.80} {needs}, but lists {listing(labels) or 'none':.300}.")
        self.states[name] = states

    def continuous(self, place: int, name: str, title: str = "") -> None:
        self._declare(place, name, title)
        self.states[name] = {}

    def utility(self, place: int, name: str, title: str = "") -> None:
        self._declare(place, name, title)
        self.utilities.add(name)

    def _declare(self, place: int, name: str, title: str, labels: Sequence[str] = ()) -> None:
        if stray := next(filter(self.source.file.has_stray, [name, *labels]), None):
            raise self.error(place, f"a byte in {stray!r:.200} cannot be decoded.")
        if not name or name in self.titles:
            raise self.error(place, f"variable {name!r:.80} is declared twice, or has no name.")
        self.titles[name], self._places[name] = title, place

    def intervals(self, name: str, note: str) -> None:
        """Give a declared variable edges, in the words of `as_note`. If they do not fit, its states are only labels."""
        try:
            self._intervals[name] = from_note(note, list(self.states[name]))
        except ModelError as error:
            self.source.warn(f"{name!r:.80} is read without edges. {error!s:.300}")

    def family(self, place: int, name: str, parents: Sequence[str], noisy: bool = False) -> list[int]:
        """The numbers of states of the parents, then of the variable if it is not a utility."""
        scope = [*parents] if name in self.utilities else [*parents, name]
        for member in scope:
            if member in self.utilities:
                raise self.error(place, f"the utility {member!r:.80} cannot be a parent of {name!r:.80}.")
            if member not in self.states:
                hint = suggestion(member[:80], self.states)
                raise self.error(place, f"variable {member!r:.80} is not declared.{hint:.120}")
            if not self.states[member] and self.states.get(name) != {}:
                raise self.error(place, f"{name!r:.80} is not continuous, so it cannot have the parent {member!r:.80}.")
        if name in self._parents and not (name in self.decisions and self._parents[name] == parents):
            raise self.error(place, f"{name!r} has a second table.")
        if len(set(scope)) < len(scope):
            raise self.error(place, f"a name is repeated among {name!r} and its parents.")
        shape = [len(self.states[member]) for member in scope]
        if 0 in shape:  # a Gaussian, with an intercept, a variance and a weight for each continuous parent
            shape = [*filter(None, shape), 1 + shape.count(0)]
        if name not in self.decisions:
            self.source.reserve(place, [1 + sum(shape[:-1]), shape[-1]] if noisy else shape)
        self._parents[name], self._places[name] = parents, place
        return shape

    def check_length(self, place: int, name: str, text: str, count: int) -> None:
        """Refuse far too many numbers before their text is copied and split."""
        most = count + SURPLUS
        if len(text) > 32 * most and next(itertools.islice(_CELL.finditer(text), most, None), None):
            raise self.error(place, f"{name!r} needs {count} numbers here, not more.")

    def numbers(self, place: int, name: str, text: str, count: int) -> list[float]:
        """Exactly `count` numbers, between spaces."""
        self.check_length(place, name, text, count)
        words = text.split(None, count + SURPLUS)
        try:
            if "_" in text:  # Python reads 1_0 as ten
                raise ValueError("a number holds an underscore")
            values = list(map(self._float, words[:count]))
        except ValueError as error:
            raise self.error(place, f"in the table of {name!r}, {error!s:.100}.") from None
        if len(words) != count:
            found = "more" if len(words) > count + SURPLUS else len(words)
            raise self.error(place, f"{name!r} needs {count} numbers here, not {found}.")
        return values

    def array(self, place: int, name: str, text: str, shape: Sequence[int]) -> np.ndarray:
        """Numbers between spaces, with the last axis fastest."""
        return np.fromiter(self.numbers(place, name, text, math.prod(shape)), np.float64).reshape(shape)

    def not_a_state(self, place: int, name: str, label: str, states: Iterable[str]) -> FormatError:
        return self.error(place, f"{label!r:.80} is not a state of {name!r}, which has {listing(list(states))}.")

    def certainties(self, place: int, name: str, labels: Sequence[str], shape: Sequence[int]) -> np.ndarray:
        """The table of a variable that takes one listed state for each row."""
        if len(labels) != (height := math.prod(shape[:-1])):
            raise self.error(place, f"{name!r} needs {height} resulting states here, not {len(labels)}.")
        states = self.states[name]
        for label in labels:
            if label not in states:
                raise self.not_a_state(place, name, label, states)
        codes = np.array([states[label] for label in labels])
        return (codes[:, None] == np.arange(shape[-1])).reshape(shape)

    def _domain(self, name: str) -> Intervals | list[str]:
        return self._intervals.get(name) or list(self.states[name])

    def table(self, name: str, table: np.ndarray) -> None:
        parents = self._parents[name]
        is_utility = name in self.utilities
        self._cpts[name] = (
            Utility(name, table, parents) if is_utility else CPT(name, self._domain(name), table, parents)
        )

    def gaussian(self, name: str, inputs: Sequence[str], table: np.ndarray) -> None:
        intercept, variance, *weights = np.moveaxis(table, -1, 0)
        parents = [parent for parent in self._parents[name] if self.states[parent]]
        self._cpts[name] = Gaussian(name, intercept, variance, dict(zip(inputs, weights)), parents)

    def noisy(self, name: str, causes: Sequence[np.ndarray], leak: np.ndarray, descending: bool = False) -> None:
        tables = dict(zip(self._parents[name], causes))
        self._cpts[name] = NoisyMax(name, self._domain(name), tables, leak, descending=descending)

    def network(self, order: Sequence[str] = ()) -> BayesianNetwork | InfluenceDiagram:
        if not self.states:
            raise self.error(1, "the file declares no variables.")
        for name in self.titles:
            if name not in self._cpts and name not in self.decisions:
                kind, numbers = ("utility", "values") if name in self.utilities else ("variable", "probabilities")
                raise self.error(self._places[name], f"{kind} {name!r} has no table of {numbers}.")
        nodes: list[Any] = [
            self._cpts.get(name) or Decision(name, self._domain(name), self._parents.get(name, ()))
            for name in order or self.titles
        ]
        if damaged := [name for name, title in self.titles.items() if self.source.file.has_stray(title)]:
            symptom = f"letters are lost from the display names of {listing(damaged)}."
            self.source.warn(self.source.file.blaming_the_encoding(symptom))
        try:
            return (InfluenceDiagram if self.decisions or self.utilities else BayesianNetwork)(nodes, self.titles)
        except ModelError as error:
            raise self.error(self._places[_culprit(nodes)], str(error)) from None

    def next_step(self) -> Builder:
        """For the tables of a temporal model's later steps, whose parents may be `previous` ones."""
        if choices := [name for name in self.titles if name in self.decisions or name in self.utilities]:
            raise self.unsupported(self._places[choices[0]], choices[0], "a decision or a utility in a temporal model")
        step = Builder(self.source)
        step.states = self.states | {previous(name): states for name, states in self.states.items()}
        step._intervals, step._places = self._intervals, dict(self._places)
        return step

    def dynamic(self, step: Builder, constant: Container[str]) -> DynamicNetwork:
        """A variable with no table in `step` keeps that of the first step, or if it is `constant` its state."""
        first, later = self.network(), list[Any]()
        assert isinstance(first, BayesianNetwork)
        for name, node in first.cpts.items():
            if name in constant:
                self.source.reserve(self._places[name], [len(node.states)] * 2)
                node = Deterministic(name, self._domain(name), lambda state: state, [previous(name)])
            later.append(step._cpts.get(name, node))
        try:
            return DynamicNetwork(first.cpts.values(), later, first.display_names)
        except ModelError as error:
            raise self.error(step._places[_culprit(later)], str(error)) from None


def first_parent_fastest(table: np.ndarray) -> np.ndarray:
    """The table that was meant, where its numbers were listed in aGrUM's order."""
    return table.reshape(*table.shape[-2::-1], -1).transpose(*range(table.ndim - 2, -1, -1), -1)


def _culprit(nodes: Sequence[Node | Decision | Utility]) -> str:
    """The node to point at when well-shaped tables do not make a model, in the order of its checks."""
    try:
        graphlib.TopologicalSorter({x.name: x._inputs if isinstance(x, Node) else x.parents for x in nodes}).prepare()
    except graphlib.CycleError as error:
        return error.args[1][0]
    for node in nodes:
        if isinstance(node, CPT | NoisyMax):
            rows = node.table if isinstance(node, CPT) else np.vstack([node.leak, *node.causes.values()])
            if not (rows.min() >= 0 and sums_to_one(rows).all()):
                return node.name
    odd = (
        x for x in nodes if isinstance(x, Gaussian) or (isinstance(x, Utility) and not abs(x.table).max() <= LARGEST)
    )
    return next(odd, nodes[-1]).name
