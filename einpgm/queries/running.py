"""Runs a plan on the CPU, on the engine that the cost model picks."""

import math
import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from einpgm import machine
from einpgm.cache import Cache
from einpgm.engines import base
from einpgm.engines.base import Feed
from einpgm.evidence import Evidence
from einpgm.planning import Plan, Program
from einpgm.queries.limits import SMALL, check_result_fits
from einpgm.queries.request import Request
from einpgm.queries.routes import remember
from einpgm.queries.runner import Runner


def runner_of(request: Request, program: Program) -> Runner:
    runners = _runners(request)
    return runners.get(program) or runners.put(program, Runner(program, request.model._concrete_tables()))


def _runners(request: Request) -> Cache[Runner]:
    """The engines live on the model, so that they go when it does."""
    own = vars(request.model)
    return own.get("_runners") or own.setdefault("_runners", Cache(count=64, weight=1 << 30))


def run(request: Request, plan: Plan, limit: int, cut: Sequence[int] = ()) -> tuple[np.ndarray, bool]:
    """The output matrix of the slice at the states `cut`, and whether it may hold logs in place of tiny numbers."""
    runner, rows, feed = runner_of(request, plan.program), request.rows, feed_of(plan, request.evidence, cut)
    if _draws_from_one_case(request) and plan.tree.cost > 20_000 and request.backend != "numba":
        runner = _frozen(runner, feed, len(plan.question.evidence), len(cut))
        return base.run(runner.engine("numpy", rows, limit), feed, rows, limit)
    held, lost = runner.held_bytes, runner.lost
    # A tape is built within the limit too, so the slices of a plan that barely fits have no room for one.
    backend = "numpy" if cut and request.backend == "auto" else request.backend
    engine = runner.engine(backend, rows, limit, feed=feed if _can_narrow(plan) else None)
    if engine is runner.tape:
        engine = runner.improved_tape(rows, limit)
    if engine is runner.tape and not cut:
        remember(request, plan, engine)
    elif engine is runner.narrow and rows == 1 and runner.lost == lost and engine.is_known:  # no tape is to come
        remember(request, plan, engine, alone=True)
    try:
        return base.run(engine, feed, rows, limit)
    finally:
        if runner.footprint.shared_bytes > 4 * SMALL and not cut:
            runner.dense = None  # too large to keep
        if runner.held_bytes != held:
            _runners(request).put(plan.program, runner, runner.held_bytes)


def _can_narrow(plan: Plan) -> bool:
    """A derivative need not be zero at a state that is ruled out."""
    return plan.question.kind not in ("sample", "derivatives") and not plan.question.reply


def narrow_seconds(request: Request, plan: Plan) -> float:
    """How long the request would take on the narrow engine."""
    if request.backend != "auto" or not _can_narrow(plan):
        return math.inf
    runner = runner_of(request, plan.program)
    return runner.narrow_seconds(feed_of(plan, request.evidence), request.rows, memory_limit(request, runner))


def _draws_from_one_case(request: Request) -> bool:
    evidence = request.evidence
    return (
        evidence.noise is not None
        and all(len(x) == 1 for x in [evidence.codes, *evidence.vectors[:-1]])
        and request.rows > 1
    )


def _frozen(runner: Runner, feed: Feed, first: int, last: int) -> Runner:
    """With the `first` and the `last` inputs as tables, so that the contraction is done once for all the draws."""
    program, tables = runner.program, list(runner.tables)
    values = np.empty((program.input_starts[-1], 1))
    feed(values, slice(0, 1))
    inputs = [*range(first), *range(len(program.inputs) - last, len(program.inputs))]
    given = [values[slice(*program.input_starts[i : i + 2])] for i in inputs]
    return Runner(program.frozen(inputs, len(tables)), tables + given)


def memory_limit(request: Request, runner: Runner, entries: int | None = None) -> int:
    """The working memory allowed, once the result is known to fit; by default, it is all the outputs of each row."""
    result = 8 * request.rows * (entries or runner.program.output_starts[-1])
    check_result_fits(result)
    if request.memory_limit is not None:
        return request.memory_limit
    per_term = 200 if request.rows == 1 and runner.tape is None else 800  # a tape may come to be polished
    if per_term * runner.terms < SMALL:  # not worth asking the system
        return SMALL
    return max(SMALL, (_available(int(10 * time.monotonic())) - result) // 2)


@lru_cache(maxsize=1)
def _available(tick: int) -> int:
    """Asking takes as long as a query on hundreds of variables."""
    return machine.available_memory()


def feed_of(plan: Plan, evidence: Evidence, cut: Sequence[int] = ()) -> Feed:
    codes, vectors = evidence.codes, [*evidence.vectors, np.array([cut])] if cut else evidence.vectors

    def feed(matrix: np.ndarray, rows: slice) -> None:
        plan.place(codes if len(codes) == 1 else codes[rows], evidence.variables, matrix)
        at = len(plan.code_slots)
        for vector in [np.concatenate(vectors, 1)] if len(vectors) > 2 and evidence.rows in (None, 1) else vectors:
            matrix[at : at + vector.shape[1]] = (vector if len(vector) == 1 else vector[rows]).T
            at += vector.shape[1]

    return feed
