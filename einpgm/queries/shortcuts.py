"""Takes one plain row from a verb's arguments straight to a known route: a request takes longer to make than to run.

A shortcut only recognises what a checked request has shown to be valid. Anything else goes the long way, which has
the errors, the loose spellings and the safe numbers.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from einpgm.evidence import Codes
from einpgm.evidence.frames import Origin, is_from
from einpgm.evidence.labels import PANDAS_NULLS, is_null
from einpgm.model import Network, Structure
from einpgm.queries.answer import Labels
from einpgm.queries.on_host import HostAnswer
from einpgm.queries.request import Request, request_of
from einpgm.queries.routes import Route, has_routes, known_route

_OPTIONS = {"backend", "likelihoods", "missing"}  # no mark for a missing cell overrides a state
_TARGETS = {type(None), str, tuple, list}
_ONE_ROW = (), (1,)
_IMPOSSIBLE = -np.inf
_MOST = 64

Found = tuple[HostAnswer, tuple[int, ...]]  # with the targets
Noise = Callable[[tuple[int, int]], np.ndarray] | None  # a sample's uniform numbers, given their shape


def shortcut(model: Any, given: Any, kind: Any, targets: Any, options: Any, noise: Noise = None) -> Found | None:
    """The answer for a dict of states, or for one row of `Codes` or of pandas, if it has a route and is possible."""
    if not isinstance(model, Network) or type(targets) not in _TARGETS or not options.keys() <= _OPTIONS:
        return None
    origin = None
    if type(given) is dict or given is None:
        cells: Any = given.items() if given else ()
        form, names, gaps, single = "labels", tuple(given or ()), None, True
    elif type(given) is Codes and type(array := given.array) is np.ndarray and array.shape[:-1] in _ONE_ROW:
        cells = list(zip(given.columns, array.ravel().tolist()))
        form, names, gaps, single = "codes", given.columns, np.signbit(array).tobytes(), array.ndim == 1
    elif cells := _pandas_row(model, given):
        form, origin = "frame" if options.get("missing") is None else "marked frame", Origin("pandas", given.index)
        names, gaps, single = tuple([name for name, _ in cells]), bytes([cell is None for _, cell in cells]), False
    else:
        return None
    if type(weights := options.get("likelihoods", {})) is not dict:
        return None
    for vector in weights.values():
        if type(vector) is not np.ndarray or vector.dtype.char not in "dfl":
            return None
        if not vector.ndim or vector.shape[:-1] not in _ONE_ROW:
            return None
        single = single and vector.ndim == 1
    known = model._shortcuts
    family = kind, tuple(targets) if type(targets) is list else targets, options.get("backend"), form, *weights
    try:
        own = known.get(key := (family, names, gaps)) or known.get(family)
    except TypeError:
        return None
    if own is not None and (found := own.answer(model, cells, weights, single, noise, origin)):
        return found
    if key not in known and has_routes(model) and (form == "codes" or _are_states(model, cells, origin)):
        request = request_of(model, given, kind, targets, options)
        if route := known_route(request):
            if len(known) >= _MOST:
                known.clear()
            known[key] = _Shortcut(request, route, form, targets is not None)
            if route.plan.question != request.question:  # a general plan, which serves other patterns too
                known[family] = known[key]
    return None


def _pandas_row(model: Network, given: Any) -> list[tuple[str, Any]] | None:
    """The cells of a frame of one row whose columns are all variables. A null is None."""
    if not (is_from(given, "pandas", "DataFrame") and len(given) == 1 and has_routes(model)):
        return None
    if len(model._structure.index.keys() & (names := given.columns.tolist())) < len(names):
        return None
    # A row can turn an integer into a float, which may be another one.
    cells = [x if type(x) in (str, int) else None if is_null(x) else NotImplemented for x in given.iloc[0].tolist()]
    return list(zip(names, cells))


def _are_states(model: Network, cells: Iterable[Any], origin: Origin | None) -> bool:
    """With a mark for a missing cell among them, the names would not tell the pattern. A frame may have nulls."""
    codes, given = model._structure.codes, [(name, cell) for name, cell in cells if cell is not None or not origin]
    return all(isinstance(cell, str | int) and cell in codes.get(name, ()) for name, cell in given)


class _Shortcut:
    """Where each cell goes among a route's inputs."""

    def __init__(self, request: Request, route: Route, form: str, names_targets: bool) -> None:
        structure, question, plan = request.structure, request.question, route.plan
        self.run, self.targets, self.variables = route.run_row, question.targets, len(request.model.variables)
        self.labels = [replace(request.labels, single=single) for single in (False, True)]
        names, starts, slots = structure.variables, plan.program.input_starts, plan.code_slots
        self.blank: list[float] = [-1] * (starts[-1] + 1)  # the last takes missing cells that the plan does without
        covered = {*slots} if plan.question != question else {*request.evidence.variables}
        covered -= {*question.targets} if names_targets else set()
        self.columns = {names[v]: (slots.get(v, -1), _codes(form, structure, v)) for v in covered}
        self.vectors = {
            names[v]: (slice(*starts[k : k + 2]), structure.sizes[v])
            for k, v in enumerate(plan.question.weighted, len(slots))
        }

    def answer(
        self, model: Network, cells: Iterable[Any], weights: Mapping[str, Any], single: bool, noise: Noise, origin: Any
    ) -> Found | None:
        row, columns = self.blank.copy(), self.columns
        try:
            for name, cell in cells:
                slot, codes = columns[name]
                row[slot] = codes[cell]
        except (KeyError, TypeError):
            return None
        for name in weights:
            (span, size), own = self.vectors[name], weights[name].ravel().tolist()
            if not (len(own) == size and min(own) >= 0 and sum(own) < math.inf):
                return None
            row[span] = own
        if noise:
            row[-1 - self.variables : -1] = noise((self.variables, 1)).ravel().tolist()
        out = self.run(row)
        if out is None or (total := out[0, 0]) == _IMPOSSIBLE:
            return None
        labels = self.labels[single] if origin is None else Labels(self.labels[0].structure, False, (), origin)
        return HostAnswer(labels, total if single else out[0], out[1:], None, model, None), self.targets


def _codes(form: str, structure: Structure, v: int) -> Mapping[Any, int]:
    """For each cell that the variable may have. A null must be checked if pandas could have made it of a state."""
    if form == "codes":
        return _numbers(structure.sizes[v])
    labels = structure.codes[structure.variables[v]]
    has_nulls = form == "marked frame" or (form == "frame" and PANDAS_NULLS.isdisjoint(labels))
    return {**labels, None: -1} if has_nulls else labels


@lru_cache(maxsize=256)
def _numbers(size: int) -> dict[int, int]:
    return {code: code for code in range(-1, size)}
