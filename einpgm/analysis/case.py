"""Evidence of any form, in one whose rows can be repeated and whose findings can be withdrawn."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from einpgm.arrays import concrete, is_traced
from einpgm.errors import EvidenceError, QueryError, listing
from einpgm.evidence import Codes
from einpgm.evidence.placing import state_codes
from einpgm.model import Network
from einpgm.queries.request import Options, check_discrete, positions, request_of

_FOR_READING = ("ignore", "missing", "unknown", "likelihoods", "log_likelihoods")
MOST_HELD = 1 << 23  # numbers, in one batch


def check_network(model: Network) -> None:
    if not isinstance(model, Network):
        hint = " Unroll it first." if hasattr(model, "unroll") else ""
        raise QueryError(f"The first argument must be a Bayesian or Markov network; got {type(model).__name__}.{hint}")


def batches(rows: np.ndarray, numbers_per_row: int) -> Iterator[np.ndarray]:
    step = max(1, MOST_HELD // numbers_per_row)
    return (rows[start : start + step] for start in range(0, len(rows), step))


class Cases:
    """Checks the arguments of the function called `verb`, which takes concrete numbers."""

    def __init__(self, verb: str, model: Network, evidence: Any, options: Options) -> None:
        check_network(model)
        check_discrete(model, verb)
        request = request_of(model, evidence, "joint", (), options)
        if any(map(is_traced, request.foreign_arrays)):
            raise QueryError(f"{verb} needs concrete numbers, so it cannot run under jit, grad or vmap.")
        read, names = request.evidence, model.variables
        self.model = model._replaced(model._concrete_tables()) if model._foreign_tables else model
        self.count, self.single = request.rows, read.rows is None
        array = np.broadcast_to(concrete(read.codes), (self.count, len(read.variables)))
        self.table = Codes(array, [names[v] for v in read.variables])
        if any(len(site.scope) > 1 and site.factor < 0 for site in (*read.weights, *read.log_weights)):
            raise QueryError(f"{verb} takes likelihoods of single variables, not of groups.")
        self.weights, self.log_weights = (
            {
                names[site.scope[0]]: np.broadcast_to(concrete(x, np.float64), (self.count, x.shape[1]))
                for site, x in given.items()
                if site.factor < 0
            }
            for given in (read.weights, read.log_weights)
        )
        self.for_running: Any = {key: value for key, value in options.items() if key not in _FOR_READING}
        columns = [name for name, codes in zip(self.table.columns, array.T) if not self.single or codes[0] >= 0]
        self.findings = list(dict.fromkeys([*columns, *self.weights, *self.log_weights]))

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """One row of each kind, and for every row the position of its kind."""
        cells = np.hstack([self.table.array, *self.weights.values(), *self.log_weights.values()])
        cells = np.ascontiguousarray(np.pad(cells, [(0, 0), (0, 1)]))  # there may be no columns
        return np.unique(cells.view(f"V{cells.shape[1] * cells.itemsize}")[:, 0], True, True)[1:]

    def at(self, rows: np.ndarray) -> dict[str, Any]:
        """A verb's keywords for copies of these rows."""
        return self.for_running | {
            "evidence": self.table[rows],
            "likelihoods": {name: x[rows] for name, x in self.weights.items()},
            "log_likelihoods": {name: x[rows] for name, x in self.log_weights.items()},
        }


class Case(Cases):
    """For a function that takes only one."""

    def __init__(self, verb: str, model: Network, evidence: Any, options: Options) -> None:
        super().__init__(verb, model, evidence, options)
        if self.count != 1:
            raise EvidenceError(f"{verb} takes one case, such as a dict of states; got {self.count:,} rows.")
        cells = zip(self.table.columns, self.table.array[0].tolist())
        self.observed: dict[str, int] = {name: code for name, code in cells if code >= 0}
        self.weighted = {*self.weights, *self.log_weights}  # by a set or a likelihood
        self.options: Any = self.for_running | {
            "likelihoods": {name: x[0] for name, x in self.weights.items()},
            "log_likelihoods": {name: x[0] for name, x in self.log_weights.items()},
        }
        self.codes = Codes(list(self.observed.values()), list(self.observed))

    def rows(self, count: int) -> Codes:
        return Codes(np.tile(self.codes.array, (count, 1)), self.codes.columns)

    def restricted(self, name: str, masks: np.ndarray) -> Any:
        """The options for a row for each mask, which says which states of `name` that row allows."""
        given = self.options["likelihoods"]
        return self.options | {"likelihoods": given | {name: masks * given.get(name, 1.0)}}


def event_of(net: Network, target: Any) -> tuple[str, np.ndarray]:
    """The target's variable, and which of its states are meant."""
    if not isinstance(target, Mapping) or len(target) != 1:
        name = target if isinstance(target, str) and target in net.states else "variable"
        example = {name: net.states.get(name, ["state"])[0]}
        raise QueryError(f"The target is a dict of one variable and its state, such as {example}; got {target!r:.80}.")
    [(name, given)] = target.items()
    positions(net._structure, [name], "target")
    inside = np.zeros(len(net.states[name]), bool)
    for label in given if isinstance(given, Set) else [given]:
        if (code := state_codes(name, [label], net._structure.domain(net._structure.index[name]), ())[0]) < 0:
            raise QueryError(f"{label!r} is not one of the states of {name!r}: {listing(net.states[name], 40)}.")
        inside[code] = True
    return name, inside


def event_text(net: Network, name: str, inside: np.ndarray) -> str:
    return f"{name}={' or '.join(str(state) for state, kept in zip(net.states[name], inside) if kept)}"
