"""Single draws that have no seed and no evidence are made many at a time, since a call takes longer than a draw."""

import os
from collections.abc import Callable

from einpgm.model import BayesianNetwork
from einpgm.queries.on_host import HostAnswer
from einpgm.queries.states import Samples

_CELLS = 4096  # in one model's stock


def next_draw(model: BayesianNetwork, sample: Callable[[BayesianNetwork, int], Samples]) -> Samples:
    """Each is given out once: `pop` is atomic, and a forked process makes a stock of its own."""
    try:
        process, left, parts = model._shortcuts["stock"]
        k = left.pop()
    except (KeyError, IndexError):
        process = None
    if process != os.getpid():
        many = sample(model, 1 + (k := max(1, _CELLS // len(model.variables))))
        # Not the answer itself, through which the model would keep itself alive.
        parts = many._answer.labels, many._answer.log_partition, many._answer.entries, many._targets, many.codes
        model._shortcuts["stock"] = os.getpid(), list(range(k)), parts
    (labels, totals, entries, targets, codes), own = parts, slice(k, k + 1)
    return Samples(HostAnswer(labels, totals[own], entries[:, own], None, model, None), targets, (1,), codes[own])
