"""Adds up a program's outputs over the rows, for tables whose values change from call to call."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from einpgm.engines import base
from einpgm.engines.dense import Dense
from einpgm.engines.memory import matrix
from einpgm.planning.program import Builder, Op, Program


class SummingTape:
    """The tables are its parameters. Their entries outside `support` count as zero, and so do their outputs.

    The program has an output for each table after its first.
    """

    def __init__(self, program: Program, support: Sequence[np.ndarray], limit: int) -> None:
        from einpgm.engines.tape.circuit import circuit_of
        from einpgm.engines.tape.engine import TapeEngine

        builder, self.support = Builder(program.sizes, (), program.inputs), support
        masks = {i: builder.add(Op.TABLE, (), axes, i) for i, axes in program.tables.items()}

        def masked(step: int, i: int) -> int:
            return builder.add(Op.SUM, (step, masks[i]), program.tables[i])

        leaves = {(Op.TABLE, i): masked(builder.input(Op.INPUT, axes), i) for i, axes in program.tables.items()}
        first, *rest = program.rewritten(builder, leaves)
        new = builder.finish([first, *map(masked, rest, masks)])
        self.shared = np.arange(new.input_starts[-1]) >= program.input_starts[-1]
        circuit = circuit_of(new, support, limit)
        summed = np.arange(new.output_starts[-1]) > 0
        self.engine = None if circuit is None else TapeEngine(new, circuit, self.shared, summed)

    def covers(self, tables: Sequence[np.ndarray]) -> bool:
        return all(((table != 0) <= mask).all() for table, mask in zip(tables, self.support))


def totals(
    program: Program,
    tables: Sequence[np.ndarray],
    tape: SummingTape | None,
    feed: base.Feed,
    weights: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The first output of each row, and the weighted sums of the others. The last input is the row's weight."""
    engine: Any = Dense(program, tables) if tape is None else tape.engine
    inputs, outputs = program.input_starts[-1], program.output_starts[-1]
    footprint, first = engine.footprint, np.empty(len(weights))
    footprint = footprint._replace(row_bytes=footprint.row_bytes + 8 * outputs if tape is None else 8 * inputs + 8)
    parameters = np.concatenate([np.ones(inputs), *(table.ravel() for table in tables), [1]])

    def work(chunks: Iterator[slice], most: int) -> np.ndarray:
        sums = np.zeros(outputs)
        run = engine.worker() if tape is None else engine.worker(parameters, sums)
        given, out = matrix(inputs, most), matrix(outputs if tape is None else 1, most)
        for chunk in chunks:
            count = chunk.stop - chunk.start
            feed(given[:, :count], chunk)
            given[-1, :count] = np.abs(weights[chunk]) if tape is None else weights[chunk]
            run(given, out, 0, count)
            first[chunk] = out[0, :count]
            if tape is None:  # a negative entry is the log of one that is too small to count
                sums += np.maximum(out[:, :count], 0) @ np.sign(weights[chunk])
        return sums

    with np.errstate(over="ignore", invalid="ignore"):
        return first, np.sum(base.in_chunks(footprint, len(weights), limit, work), axis=0)[1:]
