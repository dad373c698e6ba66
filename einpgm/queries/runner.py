"""Builds and picks a program's CPU engines. Each costlier one comes once its use has come to repay it."""

import math
import sys
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from einpgm import machine
from einpgm.engines import dense
from einpgm.engines.base import LANES, Engine, Feed, Footprint
from einpgm.engines.narrow import costs
from einpgm.errors import TooLargeError
from einpgm.planning import Op, Program
from einpgm.planning.program import LOOKUP_COST
from einpgm.queries.limits import check_fits, size_text

_MOST_TERMS = 1e9  # that are worth lowering in the hope that most are zero
_SECONDS_TO_LOAD_NUMBA = 0.8
_SECONDS_TO_LOAD_A_KERNEL = 0.2
_CHEAP = 0.3  # seconds to build a tape
_ROWS_TO_POLISH = 12_000
_ROWS_TO_UNROLL = 4_000_000
_SINGLE_LANE = 7  # rows of a block that take as long as one row alone


class Runner:
    """A program with one model's tables, and the engines built for it so far."""

    # Seconds that each engine would have saved in this process, had it been loaded.
    idle = idle_narrow = 0.0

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
        self.narrow: Any = None
        self.tape: Engine | None = None
        self.tape_needs = 0  # a limit under which the tape is known not to fit
        self.lost = 0.0  # seconds that a tape would have saved so far
        self.rows_on_tape = 0  # a single row counts as a block
        self.is_polished = False
        self._lock = threading.RLock()  # threads that need the same engine build it once

    @cached_property
    def density(self) -> float:
        return density([self.tables[i] for i in self.program.tables])

    @cached_property
    def building_seconds(self) -> float:
        return 4e-5 * len(self.program.steps) + 1e-8 * (1 + self.density) * self.terms

    @cached_property
    def least_narrow(self) -> Footprint:
        return costs.footprint(self.program)

    def tape_seconds(self, rows: int, limit: int) -> float:
        """Until it is built, a guess."""
        if self.tape is None and (limit <= self.tape_needs or self.terms >= _MOST_TERMS):
            return math.inf
        guess = 1e-9 + 1.5e-10 * self.row_terms * self.density
        own = self.tape.footprint if self.tape else Footprint(0, 1, 8, 2e-5, guess)
        if own.least_bytes > limit:
            return math.inf
        few = own.chunk_seconds + min(_SINGLE_LANE * rows, LANES) * own.row_seconds
        return few if rows < LANES else own.seconds(rows, limit)

    def tape_repays(
        self, rows: int, limit: int, commit: bool = True, turns: float = 1, on_narrow: float = math.inf
    ) -> bool:
        """Like renting skis: build the tape once doing without it has cost as much as building it."""
        # A cheap tape does not wait for the narrow engine to fall behind it: the guess can be ten times too high.
        without = min(self.footprint.seconds(rows, limit), math.inf if self.building_seconds < _CHEAP else on_narrow)
        saving = turns * max(0, without - self.tape_seconds(rows, limit))
        repays = self.lost + saving > self.building_seconds + max(0, _loading("tape.engine") - Runner.idle)
        if commit:
            Runner.idle += saving if self.lost > self.building_seconds else 0
            self.lost += saving
        return repays

    def narrow_seconds(self, feed: Feed, rows: int, limit: int) -> float:
        """It builds the engine, and may try some of the rows."""
        if self.least_narrow.least_bytes > limit:
            return math.inf
        from einpgm.engines.narrow.engine import Narrow

        with self._lock:
            self.narrow = self.narrow or Narrow(self.program, self.tables)
            self.narrow.survey(feed, rows)
        return self.narrow.footprint.seconds(rows, limit)

    def _narrow_repays(self, rows: int, limit: int) -> bool:
        """Whether it might halve the time. One row alone never loads it."""
        tape = self.tape_seconds(rows, limit) + (0 if self.tape else self.building_seconds)
        saving = min(self.footprint.seconds(rows, limit), tape) / 2 - self.least_narrow.seconds(rows, 1 << 62)
        Runner.idle_narrow += max(0, saving)
        return saving > 0 and Runner.idle_narrow - saving * (rows == 1) >= _loading("narrow.engine")

    def engine(self, backend: str, rows: int, limit: int, turns: float = 1, feed: Feed | None = None) -> Engine:
        """For so many rows, `turns` times over. Given their `feed`, it may be the narrow one."""
        with self._lock:
            on_dense = self.footprint.seconds(rows, limit) if self.footprint.least_bytes <= limit else math.inf
            may_narrow = backend == "auto" and (self.narrow or (feed and self._narrow_repays(rows, limit)))
            on_narrow = self.narrow_seconds(feed, rows, limit) if feed and may_narrow else math.inf
            if self.tape is None and self.tape_seconds(rows, limit) < math.inf:
                may_build = backend == "auto" and on_dense < math.inf
                if backend == "numba" or (may_build and self.tape_repays(rows, limit, True, turns, on_narrow)):
                    self.tape, self.tape_needs = _tape(self.program, self.tables, limit), limit
            # In a close race the tape wins: its time is better known, and it improves with use.
            to_beat = {"auto": min(on_dense, 1.5 * on_narrow), "numba": math.inf, "numpy": 0}[backend]
            if self.tape is not None and self.tape_seconds(rows, limit) < to_beat:
                return self.tape
            if on_narrow < on_dense:
                return self.narrow
            check_fits(self.footprint, self.setup_seconds, limit)
            if backend == "numba":
                raise TooLargeError(
                    f"A tape of up to {self.terms:.2g} terms does not fit in {size_text(limit)}."
                    " Use backend='auto', which runs large steps densely, or raise memory_limit."
                )
            engine = self.dense = self.dense or dense.Dense(self.program, self.tables)
            return engine

    def improved_tape(self, rows: int, limit: int) -> Engine:
        """Polish the tape and then unroll it, each once it has run for about as long as that takes."""
        with self._lock:
            tape: Any = self.tape
            self.rows_on_tape += max(rows, LANES)
            spare = (self.rows_on_tape - _ROWS_TO_POLISH) * tape.footprint.row_seconds
            if not self.is_polished and spare > self.building_seconds + _loading("tape.polishing"):
                room = (limit - tape.footprint.least_bytes - 2**21) // 4  # for its tables and its copies of the circuit
                tape = self.tape = _tape(self.program, self.tables, room, polish=True) or tape
                self.is_polished = True
            if self.is_polished and self.rows_on_tape > _ROWS_TO_UNROLL and rows > 4 * LANES:
                tape.unroll()
            return tape

    @property
    def held_bytes(self) -> int:
        held = [engine.footprint for engine in (self.dense, self.tape) if engine]
        own = self.least_narrow.shared_bytes if self.narrow else 0
        return own + sum(each.shared_bytes + machine.cores() * each.thread_bytes for each in held)


def density(tables: Sequence[np.ndarray]) -> float:
    """A guess at the share of terms that no zero kills. Each is a product of entries from several tables."""
    return ((1 + sum(map(np.count_nonzero, tables))) / (1 + sum(table.size for table in tables))) ** 3


def _loading(engine: str) -> float:
    """The seconds before a compiled part can first run."""
    if f"einpgm.engines.{engine}" in sys.modules:
        return 0
    return _SECONDS_TO_LOAD_A_KERNEL + _SECONDS_TO_LOAD_NUMBA * ("einpgm.compiler" not in sys.modules)


def _tape(program: Program, tables: Sequence[np.ndarray], limit: int, polish: bool = False) -> Engine | None:
    from einpgm.engines.tape.circuit import circuit_of
    from einpgm.engines.tape.engine import TapeEngine

    circuit = circuit_of(program, tables, limit)
    if circuit is not None and polish:
        from einpgm.engines.tape.polishing import polished

        circuit = polished(circuit)
    return None if circuit is None else TapeEngine(program, circuit)
