"""What the narrow engine takes. Unlike the rest of it, this needs no Numba."""

from einpgm.engines import dense
from einpgm.engines.base import Footprint
from einpgm.planning.program import Program

SECONDS_PER_TERM = 3.5e-10


def footprint(program: Program) -> Footprint:
    """For rows that leave next to nothing possible, but with room for any. Its blocks of memory are rounded up."""
    whole, steps = dense.footprint(program)[0], len(program.steps) + len(program.outputs)
    held = 8 * sum(map(program.size, program.tables.values())) + 160 * steps
    own = whole.shared_bytes + 2 * whole.row_bytes + 128 * steps
    return Footprint(held, own, 8 * program.input_starts[-1] + 8, 1e-5, 4e-5 + 9e-8 * steps)
