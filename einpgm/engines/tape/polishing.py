"""Takes terms out of a circuit that is much used. That takes about as long as running ten thousand rows."""

from einpgm.engines.tape.circuit import Circuit
from einpgm.engines.tape.factoring import factored
from einpgm.engines.tape.simplify import simplified
from einpgm.engines.tape.substitution import substituted
from einpgm.engines.tape.sums import cost

_ROUNDS = 2
_WORTHWHILE = 0.98  # of the cost that a round must leave, for another to follow


def polished(circuit: Circuit) -> Circuit:
    """The same function, up to rounding. It overwrites the given circuit."""
    best = simplified(circuit)
    best = min(best, substituted(substituted(best), inline=True, flatten=True), key=cost)
    for _ in range(_ROUNDS):
        # Each pass judges by the uses that it finds, so a second one sees what the first has freed.
        trial = substituted(substituted(substituted(factored(factored(best))), inline=True), inline=True)
        if cost(trial) > _WORTHWHILE * cost(best):
            return min(best, trial, key=cost)
        best = trial
    return best
