"""Draws that have no seed. Single ones with no evidence are made many at a time: a call takes longer than a draw."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np

from einpgm.model import BayesianNetwork
from einpgm.queries.on_host import HostAnswer
from einpgm.queries.states import Samples

_CELLS = 4096  # in one model's stock


@cache
def unseeded() -> "np.random.Generator":
    """One for the process, since seeding it takes as long as a hundred small draws."""
    return np.random.default_rng()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=unseeded.cache_clear)


def next_draw(model: BayesianNetwork, sample: Callable[[BayesianNetwork, int], Samples]) -> Samples:
    """Each is given out once: `pop` is atomic, and a forked process makes a stock of its own."""
    try:
        source, left, parts = model._shortcuts["stock"]
        k = left.pop()
    except (KeyError, IndexError):
        source = None
    if source is not unseeded():
        many = sample(model, 1 + (k := max(1, _CELLS // (1 + len(model.variables)))))
        # Not the answer itself, through which the model would keep itself alive.
        parts = many._answer.labels, many._answer.log_partition[:1], many._answer.entries, many._targets, many.codes
        model._shortcuts["stock"] = unseeded(), list(range(k)), parts
    (labels, total, entries, targets, codes), own = parts, slice(k, k + 1)
    return Samples(HostAnswer(labels, total, entries[:, own], None, model, None), targets, (1,), codes[own])
