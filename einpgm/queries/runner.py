"""Builds and picks a program's CPU engines. Each costlier one comes once its use has come to repay it."""

import sys
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from einpgm import machine
from einpgm.engines import dense
from einpgm.engines.base import LANES, Engine, Footprint
from einpgm.errors import TooLargeError
from einpgm.planning import Op, Program
from einpgm.planning.program import LOOKUP_COST
from einpgm.queries.limits import check_fits, size_text

_MOST_TERMS = 1e9  # that are worth lowering in the hope that most are zero
_SECONDS_TO_LOAD_THE_TAPE = 1.0
_SECONDS_TO_LOAD_POLISHING = 0.2
_ROWS_TO_POLISH = 12_000
_ROWS_TO_UNROLL = 4_000_000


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
        self.rows_on_tape = 0  # a single row counts as a block
        self.is_polished = False
        self._lock = threading.Lock()

    @cached_property
    def density(self) -> float:
        return density([self.tables[i] for i in self.program.tables])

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

    def improved_tape(self, rows: int, limit: int) -> Engine:
        """Likewise, polish the tape and then unroll it, each once it has run for about as long as that takes."""
        with self._lock:
            tape: Any = self.tape
            self.rows_on_tape += max(rows, LANES)
            loading = 0 if "einpgm.engines.tape.polishing" in sys.modules else _SECONDS_TO_LOAD_POLISHING
            spare = (self.rows_on_tape - _ROWS_TO_POLISH) * tape.footprint.row_seconds
            if not self.is_polished and spare > self.building_seconds + loading:
                room = (limit - tape.footprint.least_bytes - 2**21) // 4  # for its tables and its copies of the circuit
                tape = self.tape = _tape(self.program, self.tables, room, polish=True) or tape
                self.is_polished = True
            if self.is_polished and self.rows_on_tape > _ROWS_TO_UNROLL and rows > 4 * LANES:
                tape.unroll()
            return tape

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
                    return self.tape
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


def density(tables: Sequence[np.ndarray]) -> float:
    """A guess at the share of terms that no zero kills. Each is a product of entries from several tables."""
    return ((1 + sum(map(np.count_nonzero, tables))) / (1 + sum(table.size for table in tables))) ** 3


def _tape(program: Program, tables: Sequence[np.ndarray], limit: int, polish: bool = False) -> Engine | None:
    from einpgm.engines.tape.circuit import circuit_of
    from einpgm.engines.tape.engine import TapeEngine

    circuit = circuit_of(program, tables, limit)
    if circuit is not None and polish:
        from einpgm.engines.tape.polishing import polished

        circuit = polished(circuit)
    return None if circuit is None else TapeEngine(program, circuit)
