"""Whether a loop suits generated code, and its sweeps."""

from functools import cache, partial
from typing import Self

import numpy as np

from einpgm import costs
from einpgm.arrays import fits
from einpgm.backends.base import FLOAT64
from einpgm.backends.generated.rewriting import rewritten
from einpgm.backends.generated.statements import Area, Listing
from einpgm.backends.generated.sweep import Sweep
from einpgm.backends.loops.parts import parts_written
from einpgm.backends.numba import density
from einpgm.compiler.flags import alarms
from einpgm.compiler.machine_code import has_wide_vectors
from einpgm.program import Op
from einpgm.program.loops import Kind, Loop

_MOST_STEPS = 4000
_MOST_NESTS = 80  # each takes about 10 ms to compile
_MOST_ENTRIES = 1 << 19  # of working memory, for each lane
_FEW_TERMS = 1 << 14  # of which it does not matter how many are zero
_AREAS = {Kind.CARRIED: Area.ROWS, Kind.SEQUENCE: Area.TOTALS, Kind.SHARED: Area.SUMS}


class Generated:
    """For arrays of one type. It computes in that type, and then in float64 if that underflows."""

    def __init__(self, loop: Loop, dtype: np.dtype, listing: Listing) -> None:
        self.loop, self.dtype, self.listing = loop, dtype, listing
        self.precisions = list(dict.fromkeys([dtype, FLOAT64]))
        self.sweep = cache(partial(_sweep, loop, dtype, listing))
        program = listing.program
        self.terms = sum(work for work, varies in zip(program.work, listing.varies) if varies)
        entries = listing.sizes[Area.ROWS] + listing.sizes[Area.SUMS]
        self.row_seconds = (costs.GENERATED_TERM * self.terms + costs.GENERATED_ENTRY * entries) * dtype.itemsize / 4

    @classmethod
    def of(cls, loop: Loop, dtype: np.dtype) -> Self | None:
        """None if it would take long to compile, or if a tape could skip most of its terms."""
        program, tables = loop.function.program, loop.function.tables
        if len(program.steps) > _MOST_STEPS or any(step.op is Op.DRAW for step in program.steps) or not alarms():
            return None
        if sum(program.work) > _FEW_TERMS and density(tables, program) < 0.02:
            return None
        if not all(fits(tables[i], dtype) for i in program.tables):
            return None
        listing = _listing(loop, dtype)
        nests = {assignment.statement for assignment in listing.once + listing.each}
        return (
            cls(loop, dtype, listing)
            if len(nests) <= _MOST_NESTS and sum(listing.sizes.values()) <= _MOST_ENTRIES
            else None
        )


def lanes_for(sequences: int, dtype: np.dtype) -> int:
    """A few sequences go one by one, with vectors along their states."""
    return (64 if has_wide_vectors() else 32) // dtype.itemsize if sequences > 2 else 1


def _sweep(loop: Loop, outside: np.dtype, listing: Listing, inside: np.dtype, lanes: int) -> Sweep:
    return Sweep(loop, listing if inside == outside else _listing(loop, inside), lanes, inside, outside)


def _listing(loop: Loop, dtype: np.dtype) -> Listing:
    program = rewritten(loop, dtype)
    written = [range(part.entry, part.entry + part.entries) for part in parts_written(loop, program)]
    areas = [
        _AREAS.get(kind, Area.ROWS if any(program.output_starts[k] in entries for entries in written) else None)
        for kind, span in zip(loop.results, loop.function.result_spans)
        for k in span
    ]
    return Listing(program, areas)
