"""A step function from numbers to codes. With few steps, comparing with each is many times faster than a search."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from einpgm.labels.cells import MISSING
from einpgm.loading import numba_works
from einpgm.threads import cores, in_threads

_BLOCK_ROWS = 1 << 16  # which stay in the cache


class Steps(NamedTuple):
    """`codes[k]` holds from `starts[k]` up to the next start. The first start is -inf, and NaN is missing."""

    starts: np.ndarray
    codes: np.ndarray
    singles: np.ndarray  # exceptions, each a fraction that a float32 holds exactly
    single_codes: np.ndarray

    def apply(self, numbers: np.ndarray, out: np.ndarray) -> None:
        fill, threads = _with_numpy, min(cores(), 1 + len(numbers) // (2 * _BLOCK_ROWS))
        if len(numbers) >= _BLOCK_ROWS and _is_compiler_ready():
            from einpgm.evidence.steps_kernel import fill

        typed = self.starts, self.codes.astype(out.dtype), self.singles, self.single_codes.astype(out.dtype)

        def share(k: int, count: int) -> None:
            rows = slice(k * len(out) // count, (k + 1) * len(out) // count)
            fill(np.ascontiguousarray(numbers[rows]), typed, out[rows])

        in_threads(share, threads)


def steps_of(
    rule: Callable[[np.ndarray], np.ndarray], points: Sequence[float], singles: Sequence[float], kind: np.dtype
) -> Steps:
    """The same as a `rule` whose code changes only at or just after these points, apart from the `singles`."""
    with np.errstate(over="ignore"):
        at = np.array([-np.inf, *points], kind)
        starts = np.union1d(at, np.nextafter(at, np.inf))
    codes, rare = rule(starts), np.array(singles, kind)
    changes = np.r_[True, codes[1:] != codes[:-1]]
    return Steps(starts[changes], codes[changes], rare, rule(rare))


def _is_compiler_ready() -> bool:
    """Placing numbers is too quick to repay loading LLVM, so it waits for an engine to do that."""
    return "einpgm.compiler" in sys.modules and numba_works()


def _with_numpy(numbers: np.ndarray, steps: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    starts, codes, singles, single_codes = steps
    rises = np.diff(codes, prepend=codes.dtype.type(MISSING))  # any overflow cancels in the sum
    for first in range(0, len(out), _BLOCK_ROWS):
        block, total = numbers[first : first + _BLOCK_ROWS], out[first : first + _BLOCK_ROWS]
        total[:] = MISSING
        for start, rise in zip(starts, rises):
            total += (block >= start).view(np.int8) * rise
        for single, code in zip(singles, single_codes):
            total[block == single] = code
