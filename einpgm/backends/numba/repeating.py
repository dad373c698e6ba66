"""Runs a repeated block on the tape. Each lane follows one sequence, and takes up the next when that ends."""

from typing import Any

import numpy as np

from einpgm.backends.base import LANES, aligned
from einpgm.backends.numba import kernel
from einpgm.backends.numba.interpreter import interpreter
from einpgm.backends.numba.tape import TapeExecutable, slots_for
from einpgm.compiler import compiled, inlined
from einpgm.compiler.flags import alarms
from einpgm.program.repeat import Scan
from einpgm.threads import stop_if_failed
lazy from einpgm.backends.numba import lanes as v

_ONE = np.uint64(1)
_LONGEST = 0.05  # seconds in the kernel, where Ctrl-C cannot reach
_AHEAD = 8  # steps
_STRETCH = 64  # steps that are tried in plain floats, and done again carefully if any underflows


def run(quick: TapeExecutable, safe: TapeExecutable, scan: Scan) -> None:
    """`quick` is `safe` without the log weights of its messages. It runs the steps that have no need of them."""
    program = safe.program
    width = LANES if scan.lengths.sum() > 2.5 * scan.lengths.max() else 1
    inputs, slots = np.zeros((program.input_starts[-1] + 1, width)), slots_for(quick.tape, safe.tape)
    # Off the cache lines, since whole lines would be streamed to memory, and these are read at once.
    out = aligned(2048 + program.output_starts[-1] * width)[4 : 4 + program.output_starts[-1] * width]
    tapes = (interpreter(width), quick.tape), (interpreter(max(1, width // 2), True), safe.tape)
    state = *np.zeros((3, width), np.int64), np.zeros(width)
    stretches, taken = 1 + int(_LONGEST / (_STRETCH * (1e-7 + LANES * safe.footprint.row_seconds))), 0
    while taken >= 0:
        stop_if_failed()
        arrays = slots, scan, inputs, out.reshape(-1, width)
        taken = _scan((0.0,) * width, *tapes, arrays, state, taken, stretches, alarms())


@inlined
def _gather(lanes: Any, source: Any, rows: np.ndarray, shift: int, inputs: np.ndarray) -> bool:
    """Whether any entry is negative."""
    negative = False
    for k in range(np.uint64(len(source.weights))):
        place = source.weights[k]
        for lane in range(np.uint64(len(lanes))):
            x = inputs[place, lane] = source.values[np.uint64(rows[lane] + shift), k]
            negative |= x < 0
    return negative


@inlined
def _look_ahead(lanes: Any, scan: Any, rows: np.ndarray, step: int) -> None:
    """Prefetch for half of the lanes. Together they have more streams than the processor can follow by itself."""
    for lane in range(step % 2, len(lanes) // 2 * 2, 2):
        row = rows[lane] + (step + _AHEAD) * scan.stride
        v.prefetch(lanes, scan.given.values, row * scan.given.values.shape[1])
        v.prefetch(lanes, scan.before.values, row * scan.before.values.shape[1])
        v.prefetch(lanes, scan.kept, row * scan.kept.shape[1])


@inlined
def _unpack(lanes: Any, source: Any, inputs: np.ndarray) -> None:
    for k in range(len(source.weights)):
        for lane in range(len(lanes)):
            x = inputs[source.weights[k], lane]
            inputs[source.logs[k], lane], inputs[source.weights[k], lane] = min(x, 0.0), 1.0 if x < 0 else x


@inlined
def _assign(scan: Any, owners: np.ndarray, rows: np.ndarray, left: np.ndarray, taken: int) -> tuple[int, int]:
    """Give each free lane a sequence. Returns how many are taken, and the steps of the next stretch."""
    busy, steps = 0, 0
    for lane in range(len(left)):
        if left[lane] == 0 and taken < len(scan.order):
            s = owners[lane] = scan.order[taken]
            rows[lane], left[lane], taken = scan.starts[s], scan.lengths[s], taken + 1
        if left[lane] and (steps == 0 or left[lane] < steps):
            busy, steps = lane, left[lane]
    for lane in range(len(left)):
        if left[lane] == 0:  # it repeats another's work, which spares the loops a test
            owners[lane], rows[lane] = owners[busy], rows[busy]
    return taken, min(steps, _STRETCH)


@compiled
def _scan(plain: Any, quick: Any, safe: Any, arrays: Any, state: Any, taken: int, stretches: int, alarms: int) -> int:
    """Goes on for so many stretches. Returns how many sequences have been taken up, or -1 once all are done.

    Each tape comes after the code that runs it. The safe one takes half of the lanes at a time.
    """
    (slots, scan, inputs, out), (owners, rows, left, firsts) = arrays, state
    carry, kept = scan.carry, scan.kept
    lanes, carried = range(np.uint64(len(plain))), np.uint64(len(out) - scan.carried)
    (taken, steps), careful = _assign(scan, owners, rows, left, taken), not alarms
    while steps and stretches:
        packed, firsts[:] = _gather(plain, carry, owners, 0, inputs), 0
        v.clear_flags(alarms)
        for step in range(steps):
            shift = step * scan.stride
            _look_ahead(plain, scan, rows, step)
            _gather(plain, scan.given, rows, shift, inputs)
            packed |= _gather(plain, scan.before, rows, shift - abs(scan.stride), inputs)
            if careful:
                _unpack(plain, scan.before, inputs)
                _unpack(plain, carry, inputs)
                for half in range(0, len(plain), max(1, len(plain) // 2)):
                    kernel.block(safe[0], safe[1], slots, slots, (inputs, out, half, half), True)
            elif packed:
                break
            else:
                kernel.block(quick[0], quick[1], slots, slots, (inputs, out, 0, 0), True)
            v.store(firsts, 0, v.plus(v.load(plain, firsts, 0), v.load(plain, out, 0)))
            for k in range(np.uint64(kept.shape[1])):
                for lane in lanes:
                    kept[np.uint64(rows[lane] + shift), k] = out[k + _ONE, lane]
            for k in range(np.uint64(min(scan.carried, len(carry.weights)))):
                v.store(inputs, carry.weights[k], v.load(plain, out, carried + k))
        if not careful and (packed or v.test_flags(alarms)):
            careful = True
            continue
        for lane in lanes:
            if left[lane]:
                scan.firsts[owners[lane]] += firsts[lane]
                for k in range(np.uint64(scan.carried)):
                    carry.values[owners[lane], k] = out[carried + k, lane]
                rows[lane], left[lane] = rows[lane] + steps * scan.stride, left[lane] - steps
        (taken, steps), careful = _assign(scan, owners, rows, left, taken), not alarms
        stretches -= 1
    return taken if steps else -1
