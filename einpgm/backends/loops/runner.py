"""Runs a loop on the CPU: as generated code where that suits it and plain floats are enough, and else on the tape."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from einpgm import costs, loading
from einpgm.arrays import largest_derivative
from einpgm.backends.generated.engine import Generated, lanes_for
from einpgm.backends.generated.sweep import Sweep
from einpgm.program.loops import Kind, Loop
from einpgm.threads import cores, in_threads, stop_if_failed

_FEW_TERMS = 100_000  # of a whole static query, which the tape does at once
_PART_SECONDS = 0.05  # so that Ctrl-C is soon heard


@lru_cache(maxsize=64)
def runner_of(loop: Loop) -> Runner:
    return Runner(loop)


class Runner:
    def __init__(self, loop: Loop) -> None:
        self.loop, self._generated = loop, cache(partial(Generated.of, loop))
        self._terms = sum(loop.function.program.work)

    @cached_property
    def on_tape(self) -> Any:
        return loading.load("einpgm.backends.loops.on_tape").TapeRunner(self.loop)

    def generated(self, rows: int, dtype: np.dtype) -> Generated | None:
        """For a call with so many rows."""
        return self._generated(dtype) if self.loop.is_sweep or rows * self._terms > _FEW_TERMS else None

    def __call__(
        self,
        starts: np.ndarray,
        lengths: np.ndarray,
        arguments: Sequence[np.ndarray],
        results: Sequence[np.ndarray],
        rows: int,
        failed: bool = False,
    ) -> None:
        """Fills the results, which come as zeros in C order, unless generated code has `failed` on them."""
        dtype, sequences = results[0].dtype, len(starts)
        generated = self.generated(rows, dtype) if sequences else None
        if generated and (precisions := generated.precisions[failed:]):
            shapes = self.loop.argument_shapes(rows, sequences, arguments)
            given = [np.ascontiguousarray(x, np.int32) for x in (starts, lengths)]
            given += [_dense(x, shape, dtype) for x, shape in zip(arguments, shapes)]
            threads = threads_for(generated, rows, sequences)
            parts = max(threads, rows * generated.row_seconds / _PART_SECONDS)
            for precision in precisions:
                for x in results if failed or precision != dtype else ():
                    x.fill(0)
                lanes = lanes_for(sequences, precision)
                size = lanes * -int(-sequences // (lanes * parts))
                if self._swept(generated.sweep(precision, lanes), given, results, threads, size):
                    return
        self.on_tape(starts, lengths, arguments, results)

    def _swept(
        self, sweep: Sweep, given: list[np.ndarray], results: Sequence[np.ndarray], threads: int, size: int
    ) -> bool:
        sequences, shared = len(given[0]), [j for j, kind in enumerate(self.loop.results) if kind is Kind.SHARED]

        def run(results: Sequence[np.ndarray], first: int) -> bool:
            addresses = np.array([x.ctypes.data for x in (*given, *results)], np.uintp)
            return sweep.run(addresses.ctypes.data, first, min(first + size, sequences))

        def share(k: int, threads: int) -> list[np.ndarray] | None:
            own = [x.copy() if j in shared else x for j, x in enumerate(results)]
            totals = [np.zeros(results[j].shape) for j in shared]
            for first in range(k * size, sequences, threads * size):
                stop_if_failed()
                if not run(own, first):
                    return None
                totals = [total + own[j] for total, j in zip(totals, shared)]
            return totals

        if size >= sequences:
            return run(results, 0)
        with np.errstate(all="ignore"):
            shares: Any = in_threads(share, threads)
            if any(totals is None for totals in shares):
                return False
            top = largest_derivative(results[0].itemsize)
            for j, totals in zip(shared, zip(*shares)):
                results[j][:] = np.clip(sum(totals), -top, top)
        return True


def _dense(x: np.ndarray, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(x if x.shape == shape else np.broadcast_to(x, shape), dtype)


def threads_for(generated: Generated, rows: int, sequences: int) -> int:
    groups = sequences // lanes_for(sequences, generated.dtype)
    return max(1, min(cores(), groups, int(rows * generated.row_seconds / costs.STARTING_A_THREAD)))
