"""The dense engine: each step is a NumPy operation over a chunk of rows."""

from functools import lru_cache
from typing import Any

import numpy as np

from einpgm import costs
from einpgm.backends.base import Engine, Estimate, Footprint, Tables, Worker
from einpgm.backends.layout import Layout, layout_of, take
from einpgm.backends.numpy import scaled
from einpgm.backends.numpy.scaled import Scaled
from einpgm.program import Op, Program

DENSE = Engine("numpy", negative_numbers=False)
_CONTRACTIONS = _, _MAX = Op.SUM, Op.MAX  # an enum's members are slow to look up
_DIVIDE, _TAKE = Op.DIVIDE, Op.TAKE


@lru_cache(maxsize=32)
def estimate(program: Program) -> Estimate:
    """Building it runs the steps that are the same for every row."""
    sizes, steps, kept = program.entries, program.steps, _kept(program)
    live, peak, seconds, chunk_seconds = [0, 0], [0, 0], [0.0, 0.0], 0.0  # pairs are indexed by by_row
    for (op, args, _, _, by_row), size, work, dying in zip(steps, sizes, program.work, program.last_read):
        read = [0, 0]
        for arg in args:
            read[steps[arg].by_row] += sizes[arg]
        per_term = costs.DENSE_TERM_OF_A_MAXIMUM if op is _MAX else costs.DENSE_TERM
        per_entry = 0 if op is _TAKE else costs.DENSE_ENTRY
        seconds[by_row] += work * per_term + size * costs.DENSE_ENTRY + read[by_row] * per_entry
        if by_row:
            chunk_seconds += costs.DENSE_STEP + read[False] * per_entry
        live[by_row] += size
        # A step may hold a rescaled or transposed copy of each argument, and of its result.
        peak[by_row] = max(peak[by_row], live[by_row] + size + read[by_row])
        for dead in dying:
            if dead not in kept:
                live[steps[dead].by_row] -= sizes[dead]
    row_bytes = 8 * (peak[True] + program.signature.entries + 1)
    # The constant steps are over before the rows begin, and leave only what the rows read.
    rows = Footprint(
        max(8 * live[False], 8 * peak[False] - row_bytes), 0, row_bytes, chunk_seconds, seconds[True] + 1e-9
    )
    return Estimate(rows, len(program.steps) * costs.DENSE_STEP + seconds[False])


def _kept(program: Program) -> set[int]:
    """The constant steps that the rows need."""
    read = {arg for step in program.steps if step.by_row for arg in step.args}.union(program.outputs)
    return {i for i in read if not program.steps[i].by_row}


class Dense:
    engine, dtype = DENSE, np.dtype(np.float64)

    def __init__(self, program: Program, tables: Tables) -> None:
        DENSE.check(program)
        self.program, self.tables, self.footprint = program, tables, estimate(program).footprint
        self.by_row = [i for i, step in enumerate(program.steps) if step.by_row]
        self._constants: dict[int, Scaled] | None = None
        self.layouts: dict[int, Layout] = {}

    def load(self) -> None:
        """Run the steps that are the same for every row."""
        if self._constants is not None:
            return
        program, constants, kept = self.program, dict[int, Scaled](), _kept(self.program)
        self.layouts = {
            i: layout_of(program.sizes, [program.steps[arg].axes for arg in step.args], step.axes)
            for i, step in enumerate(program.steps)
            if step.op in _CONTRACTIONS
        }
        with np.errstate(all="ignore"):
            for i, step in enumerate(program.steps):
                if not step.by_row:
                    constants[i] = self._step(i, constants, None)
                    for dead in program.last_read[i]:
                        if dead not in kept:
                            del constants[dead]
        # Or else each chunk would lay them out again.
        self._constants = {i: constants.pop(i).map(np.ascontiguousarray) for i in kept}

    @property
    def constants(self) -> dict[int, Scaled]:
        self.load()
        return dict(self._constants or {})

    def worker(self) -> Worker:
        self.load()
        return self._run

    def _run(self, inputs: np.ndarray, out: np.ndarray, first: int, count: int) -> bool:
        program, values = self.program, self.constants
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
            for arg, moved in zip(step.args, args) if layout.is_matrix else ():
                if program.steps[arg].by_row == step.by_row:  # or else the engine would keep the old copy too
                    values[arg] = moved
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
            case Op.ADD:
                return scaled.narrowed(args[0].wide().combine(args[1].wide()))
            case Op.ARGMAX | Op.DRAW:
                return scaled.choose(*args)
            case Op.IS_ZERO:
                return Scaled((args[0].values == 0).astype(np.float64), 0, 0)
            case Op.LOG:
                return scaled.log(*args)
        assert op is Op.EXP
        return scaled.exp(*args)
