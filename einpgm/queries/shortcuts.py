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
from einpgm.model import Network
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
    """The answer for a dict of states or for one row of `Codes`, if it has a route and is possible."""
    if not isinstance(model, Network) or type(targets) not in _TARGETS or not options.keys() <= _OPTIONS:
        return None
    if type(given) is dict or given is None:
        cells: Any = given.items() if given else ()
        names, gaps, single = tuple(given or ()), None, True
    elif type(given) is Codes and type(array := given.array) is np.ndarray and array.shape[:-1] in _ONE_ROW:
        cells = list(zip(given.columns, array.ravel().tolist()))
        names, gaps, single = given.columns, np.signbit(array).tobytes(), array.ndim == 1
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
    known, by_label = model._shortcuts, gaps is None
    family = kind, tuple(targets) if type(targets) is list else targets, options.get("backend"), by_label, *weights
    try:
        own = known.get(key := (family, names, gaps)) or known.get(family)
    except TypeError:
        return None
    if own is not None and (found := own.answer(model, cells, weights, single, noise)):
        return found
    if key not in known and has_routes(model) and (not by_label or _are_states(model, cells)):
        request = request_of(model, given, kind, targets, options)
        if route := known_route(request):
            if len(known) >= _MOST:
                known.clear()
            known[key] = _Shortcut(request, route, by_label, targets is not None)
            if route.plan.question != request.question:  # a general plan, which serves other patterns too
                known[family] = known[key]
    return None


def _are_states(model: Network, cells: Iterable[Any]) -> bool:
    """With a mark for a missing cell among them, the names would not tell the pattern."""
    return all(isinstance(cell, str | int) and cell in model._structure.codes.get(name, ()) for name, cell in cells)


class _Shortcut:
    """Where each cell goes among a route's inputs."""

    def __init__(self, request: Request, route: Route, by_label: bool, names_targets: bool) -> None:
        structure, question, plan = request.structure, request.question, route.plan
        self.run, self.targets, self.variables = route.run_row, question.targets, len(request.model.variables)
        self.labels = [replace(request.labels, single=single) for single in (False, True)]
        names, starts, slots = structure.variables, plan.program.input_starts, plan.code_slots
        self.blank: list[float] = [-1] * (starts[-1] + 1)  # the last takes missing cells that the plan does without
        covered = {*slots} if plan.question != question else {*request.evidence.variables}
        covered -= {*question.targets} if names_targets else set()
        self.columns = {
            names[v]: (slots.get(v, -1), structure.codes[names[v]] if by_label else _codes(structure.sizes[v]))
            for v in covered
        }
        self.vectors = {
            names[v]: (slice(*starts[k : k + 2]), structure.sizes[v])
            for k, v in enumerate(plan.question.weighted, len(slots))
        }

    def answer(
        self, model: Network, cells: Iterable[Any], weights: Mapping[str, Any], single: bool, noise: Noise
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
        return HostAnswer(self.labels[single], total if single else out[0], out[1:], None, model, None), self.targets


@lru_cache(maxsize=256)
def _codes(size: int) -> dict[int, int]:
    return {code: code for code in range(-1, size)}
