"""Keeps most rows in plain floats, by taking a common factor off their weights. `xp` is NumPy, or a framework's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from einpgm.arrays import Array, stop_gradient
from einpgm.program.loops import Loop

_HIGHEST_LEVEL = 64  # taking more off a row of log weights could round away the small ones


def near_one(xp: Any, x: Array, in_logs: bool) -> tuple[Array, Array, Array]:
    """Brings the largest weight along the last axis near one.

    Also returns the log of what was taken off, which is NaN for weights that are not valid, and the largest left.
    """
    top = xp.max(fixed := stop_gradient(x), -1)
    if in_logs:
        taken = xp.where(xp.isfinite(top), xp.minimum(top, _HIGHEST_LEVEL), 0)
        return x - taken[..., None], xp.where(top < np.inf, taken, np.nan), xp.exp(top - taken)
    taken, valid = xp.where(top > 0, xp.minimum(top, 1), 1), ((fixed >= 0) & (fixed < np.inf)).all(-1)
    return x / taken[..., None], xp.where(valid, xp.log(taken), np.nan), top


def levelled(xp: Any, loop: Loop, arguments: Sequence[Array], bound: Array = 1) -> tuple[list[Array], Array]:
    """A loop's arguments with its `raw_logs` near zero, and its bound for those."""
    arguments = list(arguments)
    for k in loop.raw_logs:
        arguments[k], taken, top = near_one(xp, arguments[k], True)
        arguments[0], bound = arguments[0] + taken[:, None], bound * xp.maximum(top, 1)[:, None]
    return arguments, bound
