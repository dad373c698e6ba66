"""Sweeps on a framework's arrays. Each is one operation, whatever the lengths."""

from dataclasses import replace

import numpy as np

from einpgm.arrays import Array, is_traced
from einpgm.evidence.sequences import Chain, Ending
from einpgm.queries.chains.passes import Passes, Sweep
from einpgm.queries.tracing import framework_of, prepared
from einpgm.runtime.request import Request
from einpgm.runtime.sweeping import Shape


def answers(request: Request, chain: Chain, width: int, whole: Request) -> tuple[Ending, Array]:
    """Where the sweep forward left each sequence, and each row's packed answers, in the `whole` request's precision."""
    framework = framework_of(request.backend)
    (xp, dtype), swept, made = framework.numbers_of(whole), framework.swept, list[Array]()
    if is_for_numpy(whole, chain):
        xp, swept = np, framework.swept_on_numpy
    if not chain.answered:
        return Ending(xp.zeros(0, dtype), xp.zeros((0, 0), dtype)), xp.zeros((0, width), dtype)

    def sweep(sweep: Sweep, kept: Array) -> tuple[Array, Array, Array]:
        """Each row is visited by one sweep. Until the first, `kept` has only its shape to give."""
        recipe, arrays = prepared(replace(sweep.request, repeat=sweep.repeat), dtype, framework.default_memory())
        is_new = not made or kept is not made[-1]
        entries = kept.shape[1] // (2 if sweep.keeps_messages and not is_new else 1)
        shape = Shape(
            sweep.repeat, sweep.request.rows, sweep.stride, entries, sweep.ends, width > 0, sweep.keeps_messages
        )
        logs, carry, found = swept(xp, recipe, shape, arrays, sweep.starts, sweep.lengths, sweep.carry, sweep.before)
        made[:] = [found if is_new else kept + found]
        return logs, carry, made[-1]

    passes = Passes(request, *chain.layout, sweep, chain.after[0].message if chain.after else None)
    logs, out = passes.answers(chain.ahead, np.zeros((chain.answered, width)))
    return Ending(logs, passes.last), out if width else xp.zeros((chain.answered, 0), dtype)


def is_for_numpy(request: Request, chain: Chain) -> bool:
    """The best path needs no derivative, so it does without PyTorch's hundreds of small operations."""
    if request.backend != "torch" or request.question.kind != "map":
        return False
    return not chain.model._foreign_tables and not any(map(is_traced, request.foreign_arrays))
