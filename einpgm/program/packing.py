"""How outputs and messages hold a weight that is too small for a float: as its log, which is negative."""

import numpy as np

from einpgm.arrays import Array, namespace

_PACKED_BELOW = -30.0  # in logs


def split(packed: Array) -> tuple[Array, Array]:
    """Weights and log weights, whose product the numbers are. A zero stays a weight, and so keeps its derivative."""
    xp, is_log = namespace(packed), packed < 0
    return xp.where(is_log, 1, packed), xp.where(is_log, packed, 0)


def joined(weights: Array, logs: Array) -> Array:
    """The reverse, for any precision. Where a log is small, its weight must be one."""
    xp = namespace(weights)
    return xp.where(logs < _PACKED_BELOW, logs, xp.where(weights == 0, weights, weights * xp.exp(logs)))


def values_of(packed: Array) -> Array:
    weights, logs = split(packed)
    return weights * namespace(packed).exp(logs)


def logs_of(packed: Array) -> Array:
    xp, (weights, logs) = namespace(packed), split(packed)
    return xp.where(weights == 0, -np.inf, xp.log(xp.where(weights == 0, 1, weights)) + logs)


def in_float32(packed: np.ndarray) -> np.ndarray:
    """Packed for that type's shorter range."""
    with np.errstate(all="ignore"):
        is_tiny = (packed > 0) & (packed < np.finfo(np.float32).tiny)
        return np.log(packed, out=packed.copy(), where=is_tiny).astype(np.float32)
