"""The dense engine: each step is a NumPy operation over a chunk of rows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from einpgm.engines import scaled
from einpgm.engines.base import Footprint, Worker
from einpgm.engines.layout import layout_of, take
from einpgm.engines.scaled import Scaled
from einpgm.planning.program import Op, Program

SECONDS_PER_STEP = 9e-6
SECONDS_PER_TERM = 5e-11
SECONDS_PER_MAXIMUM = 4e-10  # of a term, without BLAS
SECONDS_PER_ENTRY = 1.5e-9
_CONTRACTIONS = _, _MAX = Op.SUM, Op.MAX  # an enum's members are slow to look up
_DIVIDE, _TAKE = Op.DIVIDE, Op.TAKE


@lru_cache(maxsize=32)
def footprint(program: Program) -> tuple[Footprint, float]:
    """What the rows take, and the seconds of the steps that are done only once."""
    sizes, steps, kept = program.entries, program.steps, _kept(program)
    live, peak, seconds, chunk_seconds = [0, 0], [0, 0], [0.0, 0.0], 0.0  # pairs are indexed by by_row
    for (op, args, _, _, by_row), size, work, dying in zip(steps, sizes, program.work, program.last_read):
        read = [0, 0]
        for arg in args:
            read[steps[arg].by_row] += sizes[arg]
        per_term = SECONDS_PER_MAXIMUM if op is _MAX else SECONDS_PER_TERM
        per_entry = 0 if op is _TAKE else SECONDS_PER_ENTRY
        seconds[by_row] += work * per_term + size * SECONDS_PER_ENTRY + read[by_row] * per_entry
        if by_row:
            chunk_seconds += SECONDS_PER_STEP + read[False] * per_entry
        live[by_row] += size
        # A step may hold a rescaled or transposed copy of each argument, and of its result.
        peak[by_row] = max(peak[by_row], live[by_row] + size + read[by_row])
        for dead in dying:
            if dead not in kept:
                live[steps[dead].by_row] -= sizes[dead]
    row_bytes = 8 * (peak[True] + program.input_starts[-1] + 1)
    # The constant steps are over before the rows begin, and leave only what the rows read.
    rows = Footprint(
        max(8 * live[False], 8 * peak[False] - row_bytes), 0, row_bytes, chunk_seconds, seconds[True] + 1e-9
    )
    return rows, len(program.steps) * 1e-5 + seconds[False]


def _kept(program: Program) -> set[int]:
    """The constant steps that the rows need."""
    read = {arg for step in program.steps if step.by_row for arg in step.args}.union(program.outputs)
    return {i for i in read if not program.steps[i].by_row}


class Dense:
    def __init__(self, program: Program, tables: Sequence[np.ndarray]) -> None:
        self.program, self.tables = program, tables
        self.footprint = footprint(program)[0]
        self.layouts = {
            i: layout_of(program.sizes, [program.steps[arg].axes for arg in step.args], step.axes)
            for i, step in enumerate(program.steps)
            if step.op in _CONTRACTIONS
        }
        self.by_row = [i for i, step in enumerate(program.steps) if step.by_row]
        self.constants: dict[int, Scaled] = {}
        kept = _kept(program)
        with np.errstate(all="ignore"):
            for i, step in enumerate(program.steps):
                if not step.by_row:
                    self.constants[i] = self._step(i, self.constants, None)
                    for dead in program.last_read[i]:
                        if dead not in kept:
                            del self.constants[dead]
        for i in kept:  # or else each chunk would lay it out again
            self.constants[i] = self.constants[i].map(np.ascontiguousarray)

    def worker(self) -> Worker:
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        program, values = self.program, dict(self.constants)
        places, rows, inputs = program.output_places, slice(first, first + count), inputs[:, :count]

        rescaled = False

        def write(i: int) -> None:
            nonlocal rescaled
            rescaled |= not scaled.is_plain(values[i])
            entries = scaled.output(values[i])
            entries = entries.reshape(-1, entries.shape[-1])
            for start in places[i]:
                out[start : start + len(entries), rows] = entries

        with np.errstate(all="ignore"):
            for i in places.keys() & values.keys():
                write(i)
            for i in self.by_row:
                values[i] = self._step(i, values, inputs)
                if i in places:
                    write(i)
                for dead in program.last_read[i]:
                    del values[dead]
        return rescaled

    def _step(self, i: int, values: dict[int, Scaled], inputs: Any) -> Scaled:
        program = self.program
        step = program.steps[i]
        op, args = step.op, [values[arg] for arg in step.args]
        if layout := self.layouts.get(i):
            result = scaled.contract(layout, args, op is _MAX)
            for arg, own in zip(step.args, args) if layout.is_matrix else ():
                if program.steps[arg].by_row == step.by_row:  # or else the engine would keep the old copy too
                    values[arg] = own
            return result
        if op is _DIVIDE:
            return scaled.divide(*args)
        shape = program.shape(step.axes)
        match op:
            case Op.TABLE:
                return scaled.measured(self.tables[step.detail].reshape(*shape, 1))
            case Op.FILL:
                return scaled.measured(np.full((*shape, 1), float(step.detail)))
            case Op.CODE:
                return Scaled(inputs[program.input_starts[step.detail]], 0, 0)
            case Op.INPUT:
                start, stop = program.input_starts[step.detail : step.detail + 2]
                return scaled.measured(inputs[start:stop].reshape(*shape, -1))
            case Op.INDICATOR:
                code = args[0].values
                return Scaled(((np.arange(shape[0])[:, None] == code) | (code < 0)).astype(np.float64), 0, 0)
            case Op.TAKE:
                codes = [code.values.astype(np.intp) for code in args[1:]]
                return args[0].map(lambda x: take(x, program.steps[step.args[0]].axes, step.detail, codes))
        rest: dict[Op, Any] = {Op.EXP: scaled.exp, Op.LOG: scaled.log, Op.ARGMAX: scaled.choose, Op.DRAW: scaled.choose}
        return rest[op](*args)
