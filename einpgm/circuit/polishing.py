"""Takes terms out of a circuit that is much used."""

import numpy as np

from einpgm.circuit.factoring import factored
from einpgm.circuit.nodes import MAX, SUM, Circuit
from einpgm.circuit.simplify import simplified
from einpgm.circuit.substitution import substituted
from einpgm.circuit.sums import cost

_ROUNDS = 2
_WORTHWHILE = 0.98  # of the cost that a round must leave, for another to follow


def polished(circuit: Circuit, thorough: bool = True) -> Circuit:
    """The same function, up to rounding. It overwrites the given circuit."""
    circuit = simplified(circuit)
    if MAX in circuit.kinds:
        circuit = _shortened(_with_products_as(MAX, circuit), MAX, thorough)
    return _shortened(_with_products_as(SUM, circuit), SUM, thorough)


def _with_products_as(kind: int, circuit: Circuit) -> Circuit:
    """A single term is both a sum and a maximum."""
    circuit.kinds[np.isin(circuit.kinds, (SUM, MAX)) & (circuit.counts == 1)] = kind
    return circuit


def _shortened(best: Circuit, kind: int, thorough: bool) -> Circuit:
    best = min(best, substituted(substituted(best, kind), kind, inline=True, flatten=True), key=cost)
    for _ in range(_ROUNDS if thorough else 0):
        trial = factored(factored(best, kind), kind)
        for inline in False, True, True:  # each pass judges by the uses that it finds, which the last one changed
            trial = substituted(trial, kind, inline)
        if cost(trial) > _WORTHWHILE * cost(best):
            return min(best, trial, key=cost)
        best = trial
    return best
