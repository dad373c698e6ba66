"""Repeats a program along sequences of rows, carrying its last outputs into the next row's inputs.

What is carried is packed as outputs are: a negative entry is the log of a number too small for float64. It goes in as a
weight and a log weight.
"""

from typing import NamedTuple

import numpy as np

from einpgm.engines.base import Engine
from einpgm.engines.memory import matrix


class Source(NamedTuple):
    """A matrix with a row for each row or sequence, and the inputs that its columns go to."""

    values: np.ndarray
    weights: np.ndarray
    logs: np.ndarray


class Scan(NamedTuple):
    """Sequence s visits the rows starts[s] + k * stride, for k below lengths[s]. The longest comes first in `order`."""

    starts: np.ndarray
    lengths: np.ndarray
    order: np.ndarray
    stride: int
    given: Source  # by row, and never packed
    before: Source  # by row, read one step earlier in time
    carry: Source  # by sequence; it is updated
    carried: int  # the last so many outputs replace it
    firsts: np.ndarray  # for each sequence, the sum of the first output
    kept: np.ndarray  # for each row, the outputs that follow the first


def stepwise(engine: Engine, scan: Scan, limit: int) -> None:
    """One call of the engine for each step, with the sequences that are still running as its rows."""
    program, (given, before, carry) = engine.program, (scan.given, scan.before, scan.carry)
    worker, most = engine.worker(), engine.footprint.split(len(scan.order), limit)[1]
    inputs, out = matrix(program.input_starts[-1] + 1, most), matrix(program.output_starts[-1], most)
    for first in range(0, len(scan.order), most):
        running = scan.order[first : first + most]
        for step in range(scan.lengths[running[0]]):
            running = running[scan.lengths[running] > step]
            rows, count = scan.starts[running] + step * scan.stride, len(running)
            inputs[given.weights, :count] = given.values[rows].T
            for source, where in (before, rows - abs(scan.stride)), (carry, running):
                if len(source.weights):
                    packed = source.values[where].T
                    inputs[source.logs, :count] = np.minimum(packed, 0)
                    inputs[source.weights, :count] = np.where(packed < 0, 1, packed)
            worker(inputs, out, 0, count)
            scan.firsts[running] += out[0, :count]
            scan.kept[rows] = out[1 : 1 + scan.kept.shape[1], :count].T
            carry.values[running, : scan.carried] = out[len(out) - scan.carried :, :count].T
