"""Turns a circuit into a tape: runs of like instructions, over slots that are reused once their value is dead."""

from typing import NamedTuple

import numpy as np

from einpgm.circuit.merging import MIX
from einpgm.circuit.nodes import DIVIDE, LITERAL, MAX, READ, SUM, WRITE, Circuit
from einpgm.circuit.simplify import levels, pruned, simplified
from einpgm.compiler import compiled

LINEAR = WRITE + 1  # a sum whose terms are all c * a
QUOTIENT = WRITE + 2  # writes c * a / b
TOTAL = WRITE + 3  # adds c * a * b to an output's running sum
PAIRED = 16  # added to the kind of a run of sums, or of linear maxima, that go two by two
_WINDOW = 256  # nodes that may change places: more make longer runs, but keep more values alive


class Tape(NamedTuple):
    runs: np.ndarray  # for each run: its kind, the terms of each instruction, and where its instructions end
    targets: np.ndarray  # for each instruction: its slot or, if it writes, its place in the outputs
    a: np.ndarray  # for each term: a slot
    b: np.ndarray
    c: np.ndarray
    slots: int


def tape_of(
    circuit: Circuit, shared: np.ndarray | None, summed: np.ndarray | None, absorb: bool
) -> tuple[Tape, np.ndarray]:
    """The tape, and for each term the `shared` input that its coefficient is still to be multiplied by, or -1."""
    circuit = simplified(_with_busy_outputs(circuit, summed))
    c, factors = circuit.c, np.full(0 if shared is None else len(circuit.c), -1, np.int32)
    if shared is not None:  # from here on, a term holds its own number in place of its coefficient
        circuit = pruned(_with_parameters(circuit, shared, absorb, factors)._replace(c=np.arange(len(c))))

    nodes, kinds = np.arange(len(circuit.kinds)), _kinds(circuit, summed)
    stage = nodes - nodes % _WINDOW + levels(circuit, _WINDOW)  # nodes of one stage do not read each other
    partner = nodes.copy()
    linear_max = (kinds == MAX) & _is_linear(circuit)
    group = np.where((circuit.kinds == SUM) | linear_max, 4 * stage + 2 * linear_max + (kinds == SUM), -1)
    _pair(group, circuit.starts, circuit.a, circuit.b, partner, np.zeros(4 * _WINDOW, np.int64))
    kinds += PAIRED * (partner != nodes)
    order = np.lexsort((np.minimum(nodes, partner), circuit.counts, kinds, stage))
    circuit, kinds = circuit.select(order), kinds[order]

    counts, writes = circuit.counts, circuit.kinds == WRITE
    slot, last, free = np.zeros((3, len(kinds)), np.uint32)
    slots = _allocate(writes, circuit.starts, circuit.a, circuit.b, slot, last, free)
    last_of_run = np.flatnonzero(np.diff(kinds, append=-1) | np.diff(counts, append=-1))
    runs = np.stack([kinds[last_of_run], counts[last_of_run], last_of_run + 1], axis=1).astype(np.uint32)
    targets = np.where(writes, circuit.places, slot).astype(np.uint32)
    c, factors = (circuit.c, factors) if shared is None else (c[circuit.c], factors[circuit.c])
    return Tape(runs, targets, slot[circuit.a], slot[circuit.b], c, slots), factors


def _with_busy_outputs(circuit: Circuit, summed: np.ndarray | None) -> Circuit:
    """Let an output do its own division or, if it is summed, its own product. The given circuit is left alone."""
    kinds, starts, a, b, c, places = circuit = pruned(circuit)
    writes = np.flatnonzero(kinds == WRITE)
    wanted = DIVIDE if summed is None else np.where(summed[places[writes]], SUM, DIVIDE)
    terms = starts[writes]
    terms = terms[(kinds[a[terms]] == wanted) & (circuit.counts[a[terms]] == 1)]
    inner = starts[a[terms]]
    a[terms], b[terms], c[terms] = a[inner], b[inner], c[terms] * c[inner]
    return circuit


def _with_parameters(circuit: Circuit, shared: np.ndarray, absorb: bool, factors: np.ndarray) -> Circuit:
    """Turn the shared inputs into literals. With `absorb`, a sum takes them into its coefficients instead."""
    kinds, starts, a, b, c, _ = circuit
    entry = np.where(kinds == READ, c[starts[:-1]], 0).astype(np.int32)
    is_parameter = (kinds == READ) & np.append(shared, False)[entry]
    own = starts[:-1][is_parameter]
    kinds[is_parameter], c[own], factors[own] = LITERAL, 1, entry[is_parameter]
    if absorb:
        terms = np.flatnonzero(np.repeat(kinds == SUM, circuit.counts) & (is_parameter[a] | is_parameter[b]))
        first = is_parameter[a[terms]]
        factors[terms] = entry[np.where(first, a[terms], b[terms])]
        a[terms], b[terms] = np.where(first, b[terms], a[terms]), 0
    return circuit


def _is_linear(circuit: Circuit) -> np.ndarray:
    return np.maximum.reduceat(circuit.b, circuit.starts[:-1]) == 0


def _kinds(circuit: Circuit, summed: np.ndarray | None) -> np.ndarray:
    kinds, has_b = circuit.kinds, ~_is_linear(circuit)
    writes = kinds == WRITE
    cases = [(kinds == SUM) & ~has_b, writes & (summed is not None and summed[circuit.places]), writes & has_b]
    return np.select(cases, [LINEAR, TOTAL, QUOTIENT], kinds).astype(np.int64)


@compiled
def _pair(
    group: np.ndarray, starts: np.ndarray, a: np.ndarray, b: np.ndarray, partner: np.ndarray, seen: np.ndarray
) -> None:
    """Match sums of one group whose terms have the same `a`, or the same `b`, which then trades places with it."""
    for side in range(2):
        shared = b if side else a
        for node in range(len(group)):
            if group[node] < 0 or partner[node] != node or (side and group[node] % 2 == 0):
                continue
            start, count, digest = starts[node], starts[node + 1] - starts[node], group[node]
            for t in range(start, start + count):
                digest = (digest + shared[t]) * MIX
            cell = (digest >> 32) & (len(seen) - 1)
            other, seen[cell] = seen[cell], node
            same = other < node and partner[other] == other and group[other] == group[node]
            same = same and starts[other + 1] - starts[other] == count
            for k in range(count):
                same = same and shared[start + k] == shared[starts[other] + k]
            if same:
                partner[node], partner[other] = other, node
                for k in range(count * side):
                    for t in start + k, starts[other] + k:
                        a[t], b[t] = b[t], a[t]


@compiled
def _allocate(
    writes: np.ndarray,
    starts: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    slot: np.ndarray,
    last: np.ndarray,
    free: np.ndarray,
) -> int:
    for node in range(1, len(slot)):
        for t in range(starts[node], starts[node + 1]):
            last[a[t]] = last[b[t]] = node
    last[0] = 0  # the constant one keeps slot 0
    slots, spare = 1, 0
    for node in range(1, len(slot)):
        for t in range(starts[node], starts[node + 1]):
            for arg in a[t], b[t]:
                if last[arg] == node:
                    last[arg], free[spare] = 0, slot[arg]
                    spare += 1
        if writes[node]:
            continue
        if spare:  # the slot freed last is the likeliest to be in cache
            spare -= 1
            slot[node] = free[spare]
        else:
            slot[node] = slots
            slots += 1
    return slots
