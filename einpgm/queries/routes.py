"""Remembers how small queries were answered, since choosing a plan and an engine takes longer than running them."""

from typing import Any

import numpy as np

from einpgm.engines.base import LANES, Feed
from einpgm.model import Network
from einpgm.planning import Plan
from einpgm.queries.request import Request

_QUICK = 2e-5  # seconds for a row, in a batch; a slower plan goes the long way, which may find a better one
_BRIEF = 1e-4  # the same for all the rows of a call, once they fill the tape's lanes
_LIGHT = 1 << 24  # bytes of a narrow engine, which its route keeps alive
_MOST = 32


class Route:
    """A plan on its tape or, for one row `alone`, on the narrow engine."""

    def __init__(self, plan: Plan, engine: Any, alone: bool) -> None:
        self.plan, self.engine, self.worker, self.run_row = plan, engine, engine.worker(), engine.run_row
        self.alone, self.row_seconds = alone, engine.footprint.row_seconds
        self.most_rows = max(LANES, _BRIEF / max(self.row_seconds, 1e-7))

    def suits(self, rows: int) -> bool:
        """The narrow engine slows down if the rows come to observe less, or to underflow."""
        if not self.alone:
            return rows < self.most_rows
        return rows == 1 and self.engine.footprint.row_seconds < 2 * self.row_seconds

    def run(self, feed: Feed, rows: int) -> tuple[np.ndarray, bool]:
        program = self.plan.program
        inputs, out = np.empty((program.input_starts[-1], rows)), np.empty((program.output_starts[-1], rows))
        feed(inputs, slice(rows))
        return out, self.worker(inputs, out, 0, rows)


def _routes(request: Request) -> dict[Any, Route]:
    """They live on the model, so that they go when it does. A request with options has none."""
    plain = request.order is None and request.memory_limit is None and request.backend in ("auto", "numba")
    return vars(request.model).setdefault("_routes", {}) if plain and request.rows else {}


def has_routes(model: Network) -> bool:
    return not model._jax_tables and bool(vars(model._factorised()).get("_routes"))


def _any_pattern(question: Any) -> tuple[Any, ...]:
    return question[:2] + question[4:]


def _key(request: Request) -> tuple[Any, ...]:
    """A sample's plan depends on the rows."""
    return request.question, request.question.kind == "sample" and request.rows


def known_route(request: Request) -> Route | None:
    routes, question = _routes(request), request.question
    route = routes.get(_key(request))
    if route is None and (route := routes.get(_any_pattern(question))):
        route = route if route.plan.code_slots.keys() >= {*question.sliced, *question.gappy} else None
    return route if route and route.suits(request.rows) else None


def remember(request: Request, plan: Plan, engine: Any, alone: bool = False) -> None:
    """A plan for another question than the request's is a general one, which serves any pattern that it covers."""
    if engine.footprint.shared_bytes < _LIGHT if alone else engine.footprint.row_seconds < _QUICK:
        routes = _routes(request)
        if len(routes) >= _MOST:
            routes.clear()
        key = _key(request) if plan.question == request.question else _any_pattern(plan.question)
        routes[key] = Route(plan, engine, alone)
