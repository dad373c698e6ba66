"""Finds the rows of a table that repeat others, so that each is answered once."""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from einpgm import costs
from einpgm.backends.base import matrix
from einpgm.evidence import Evidence
from einpgm.runtime.limits import check_result_fits
from einpgm.runtime.slices import Numbers
from einpgm.threads import cores, in_threads

_CHUNK = 1 << 14  # rows that are held as Python objects at once


def distinct(evidence: Evidence, row_seconds: float) -> tuple[Evidence, np.ndarray] | None:
    """The distinct rows, and the place of each row among them; or None if that would not repay."""
    codes, rows = evidence.codes, len(evidence.codes)
    hashing = costs.HASHING_ROW + costs.HASHING_CELL * codes.shape[1]
    if row_seconds < 4 * hashing or not codes.size or any(len(x) > 1 for x in evidence.vectors.values()):
        return None
    if row_seconds < 100 * hashing:
        # If half of the rows are repeats, a sample of this size holds about eight.
        some = np.random.default_rng(0).choice(rows, min(rows, 4 * int(rows**0.5)), replace=False)
        if len(set(_keys(codes[some]))) > len(some) - 3:
            return None
    first_of: dict[bytes, int] = {}
    firsts = np.fromiter(map(first_of.setdefault, _keys(codes), count()), np.intp, rows)
    if rows < 1.25 * len(first_of):
        return None
    is_first = firsts == np.arange(rows)
    return evidence.part(np.flatnonzero(is_first), len(first_of)), (np.cumsum(is_first) - 1)[firsts]


def _keys(codes: np.ndarray) -> Iterator[bytes]:
    parts = (np.ascontiguousarray(codes[start : start + _CHUNK]) for start in range(0, len(codes), _CHUNK))
    return chain.from_iterable(part.view(f"V{part[0].nbytes}").ravel().tolist() for part in parts)


def spread(numbers: Numbers, places: np.ndarray) -> Numbers:
    """From the distinct rows to all."""
    log_partition, entries, logs = numbers

    def to_all(x: np.ndarray) -> np.ndarray:
        check_result_fits(8 * len(x) * len(places))
        out = matrix(len(x), len(places), x.dtype)[:, : len(places)]

        def share(k: int, threads: int) -> None:
            for entry in range(len(x) * k // threads, len(x) * (k + 1) // threads):
                x[entry].take(places, out=out[entry], mode="clip")  # the default mode copies its output

        in_threads(share, max(1, min(cores(), int(out.size * costs.TAPE_OUTPUT / costs.STARTING_A_THREAD))))
        return out

    return log_partition[places], to_all(entries), None if logs is None else to_all(logs)
