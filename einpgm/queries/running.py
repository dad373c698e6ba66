"""Runs a plan on the CPU, on the engine that the cost model picks."""

import sys
import threading
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from einpgm import machine
from einpgm.cache import Cache
from einpgm.engines import base, dense
from einpgm.engines.base import LANES, Engine, Feed, Footprint
from einpgm.errors import TooLargeError
from einpgm.evidence import Evidence
from einpgm.planning import Op, Plan, Program
from einpgm.planning.program import LOOKUP_COST
from einpgm.queries.limits import SMALL, check_fits, check_result_fits, size_text
from einpgm.queries.request import Request
from einpgm.queries.routes import remember

_MOST_TERMS = 1e9  # that are worth lowering in the hope that most are zero
_SECONDS_TO_LOAD_THE_TAPE = 1.0
_SECONDS_TO_LOAD_POLISHING = 0.2
_ROWS_TO_POLISH = 4000  # that take as long to run


class Runner:
    """A program with one model's tables, and the engines built for it so far."""

    idle = 0.0  # seconds that the tape would have saved in this process, had it been loaded

    def __init__(self, program: Program, tables: Sequence[np.ndarray]) -> None:
        self.program, self.tables = program, tables
        self.footprint, self.setup_seconds = dense.footprint(program)
        self.terms = sum(program.scalar_work)
        self.row_terms = sum(
            min(work, LOOKUP_COST * size) if step.op is Op.TAKE and not program.steps[step.args[0]].by_row else work
            for step, work, size in zip(program.steps, program.scalar_work, program.entries)
            if step.by_row
        )
        self.dense: Engine | None = None
        self.tape: Engine | None = None
        self.tape_needs = 0  # a limit under which the tape is known not to fit
        self.lost = 0.0  # seconds that a tape would have saved so far
        self.rows_on_tape = 0.0  # a block counts in full
        self.is_polished = False
        self._lock = threading.Lock()

    @cached_property
    def density(self) -> float:
        """A guess at the share of terms that no zero kills. Each is a product of entries from several tables."""
        used = [self.tables[i] for i in self.program.tables]
        return ((1 + sum(map(np.count_nonzero, used))) / (1 + sum(table.size for table in used))) ** 3

    @cached_property
    def building_seconds(self) -> float:
        return 4e-5 * len(self.program.steps) + 1e-8 * (1 + self.density) * self.terms

    def tape_repays(self, rows: int, limit: int, commit: bool = True, turns: float = 1) -> bool:
        """Like renting skis: build the tape once doing without it has cost as much as building it."""
        guess = Footprint(0, 1, 8, 2e-5, 1e-9 + (1.5e-10 if rows >= LANES else 1e-9) * self.row_terms * self.density)
        saving = turns * max(0, self.footprint.seconds(rows, limit) - guess.seconds(rows, limit))
        loading = 0 if "einpgm.engines.tape.engine" in sys.modules else _SECONDS_TO_LOAD_THE_TAPE - Runner.idle
        repays = self.lost + saving > self.building_seconds + max(0, loading)
        if commit:
            Runner.idle += saving if self.lost > self.building_seconds else 0
            self.lost += saving
        return repays

    def _polished(self, tape: Engine, rows: float, limit: int) -> Engine:
        """Likewise, polish the tape once it has run for as long as that takes."""
        self.rows_on_tape += max(rows, LANES)
        loading = 0 if "einpgm.engines.tape.polishing" in sys.modules else _SECONDS_TO_LOAD_POLISHING
        spare = (self.rows_on_tape - _ROWS_TO_POLISH) * tape.footprint.row_seconds
        if self.is_polished or spare < self.building_seconds + loading:
            return tape
        self.is_polished = True
        # Polishing holds several copies of the circuit.
        self.tape = _tape(self.program, self.tables, (limit - tape.footprint.least_bytes) // 4, True) or tape
        return self.tape

    def engine(self, backend: str, rows: int, limit: int, turns: float = 1) -> Engine:
        """For so many rows, `turns` times over."""
        with self._lock:  # threads that need the same engine build it once
            return self._engine(backend, rows, limit, turns)

    def _engine(self, backend: str, rows: int, limit: int, turns: float) -> Engine:
        dense_fits = self.footprint.least_bytes <= limit
        if backend != "numpy":
            wanted = backend == "numba" or (
                self.tape is None and dense_fits and self.tape_repays(rows, limit, True, turns)
            )
            if wanted and self.tape is None and limit > self.tape_needs and self.terms < _MOST_TERMS:
                self.tape, self.tape_needs = _tape(self.program, self.tables, limit), limit
            if self.tape is not None and self.tape.footprint.least_bytes <= limit:
                faster = self.tape.footprint.seconds(rows, limit) < self.footprint.seconds(rows, limit)
                if faster or backend == "numba" or not dense_fits:
                    return self._polished(self.tape, rows * turns, limit)
            if backend == "numba":
                check_fits(self.footprint, self.setup_seconds, limit)
                raise TooLargeError(
                    f"A tape of up to {self.terms:.2g} terms does not fit in {size_text(limit)}."
                    " Use backend='auto', which runs large steps densely, or raise memory_limit."
                )
        check_fits(self.footprint, self.setup_seconds, limit)
        engine = self.dense = self.dense or dense.Dense(self.program, self.tables)
        return engine

    @property
    def held_bytes(self) -> int:
        held = [engine.footprint for engine in (self.dense, self.tape) if engine]
        return sum(own.shared_bytes + machine.cores() * own.thread_bytes for own in held)


def _tape(program: Program, tables: Sequence[np.ndarray], limit: int, polish: bool = False) -> Engine | None:
    from einpgm.engines.tape.circuit import circuit_of
    from einpgm.engines.tape.engine import TapeEngine

    circuit = circuit_of(program, tables, limit)
    if circuit is not None and polish:
        from einpgm.engines.tape.polishing import polished

        circuit = polished(circuit)
    return None if circuit is None else TapeEngine(program, circuit)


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
    held = runner.held_bytes
    # A tape is built within the limit too, so the slices of a plan that barely fits have no room for one.
    engine = runner.engine("numpy" if cut and request.backend == "auto" else request.backend, rows, limit)
    if runner.held_bytes != held:
        _runners(request).put(plan.program, runner, runner.held_bytes)
    if engine is runner.dense and engine.footprint.shared_bytes > 4 * SMALL and not cut:
        runner.dense = None  # too large to keep after this call
    if engine is runner.tape and not cut:
        remember(request, plan, engine)
    return base.run(engine, feed, rows, limit)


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
    if 800 * runner.terms < SMALL:  # not worth asking the system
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
