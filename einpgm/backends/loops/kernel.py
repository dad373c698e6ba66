"""A whole loop in one call. Each lane follows one sequence; one that has ended repeats the first lane's work."""

from typing import Any, NamedTuple

import numpy as np

from einpgm.backends.numba import kernel
from einpgm.compiler import compiled, inlined
from einpgm.program.loops import Kind
lazy from einpgm.backends.numba import lanes as v

ROW, SEQUENCE, CARRIED = int(Kind.ROW), int(Kind.SEQUENCE), int(Kind.CARRIED)


class Course(NamedTuple):
    """`given` and `made` have a line for each array: its kind, address, two strides, first entry and entries."""

    given: np.ndarray
    made: np.ndarray
    links: np.ndarray  # for each carried array: its first entry among the inputs and the outputs, and its entries
    starts: np.ndarray
    lengths: np.ndarray
    stride: int
    in_reverse: bool


class Room(NamedTuple):
    """One thread's working memory. The matrices have a column for each lane."""

    slots: np.ndarray
    sums: np.ndarray
    inputs: np.ndarray  # the last is the weight of the lane in the sums
    out: np.ndarray
    totals: np.ndarray
    places: np.ndarray  # each lane's row, then its sequence


@inlined
def _within(x: float, top: Any) -> float:
    x = top if x > top else x
    return -top if x < -top else x


@inlined
def _move(number: Any, lanes: Any, array: Any, places: np.ndarray, some: Any, matrix: np.ndarray, reads: bool) -> None:
    """Between an array's rows at `places` and `some` lanes of the matrix, in the order that is quick for the array."""
    data, down, across, count, width = v.pointer(number, array[1]), array[2], array[3], array[5], len(lanes)
    own = v.pointer(0.0, np.int64(matrix.ctypes.data) + 8 * width * array[4])
    if across == 1:
        for lane in some:
            start = places[lane] * down
            for k in range(count):
                if reads:
                    own[k * width + lane] = data[start + k]
                else:
                    data[start + k] = _within(own[k * width + lane], number)
        return
    for k in range(count):
        for lane in some:
            if reads:
                own[k * width + lane] = data[places[lane] * down + k * across]
            else:
                data[places[lane] * down + k * across] = _within(own[k * width + lane], number)


@inlined
def _read(number: Any, lanes: Any, course: Any, room: Any, step: int, changed: bool, live: int) -> None:
    every = range(len(lanes))
    for j in range(len(course.given)):
        array, kind = course.given[j], course.given[j, 0]
        if kind == ROW or step == 0 or (changed and kind == SEQUENCE):
            _move(number, lanes, array, room.places[np.int64(kind != ROW)], every, room.inputs, True)
    for j in range(len(course.links) if step else 0):
        target, source = np.uint64(course.links[j, 0]), np.uint64(course.links[j, 1])
        for k in range(np.uint64(course.links[j, 2])):
            v.store(room.inputs, target + k, v.load(lanes, room.out, source + k))
            for lane in range(live, len(lanes) if changed else 0):
                room.inputs[target + k, lane] = room.out[source + k, 0]


@inlined
def _write(number: Any, lanes: Any, course: Any, room: Any, step: int, live: int, going: int) -> None:
    """The first `going` of the `live` lanes have more steps to come."""
    for j in range(len(course.made)):
        array, kind = course.made[j], course.made[j, 0]
        for k in range(np.uint64(array[4]), np.uint64(array[4] + array[5] if kind == SEQUENCE else 0)):
            x = v.load(lanes, room.out, k)
            v.store(room.totals, k, v.plus(x, v.load(lanes, room.totals, k)) if step else x)
        if kind == ROW or going < live:
            some, matrix = range(0 if kind == ROW else going, live), room.totals if kind == SEQUENCE else room.out
            _move(number, lanes, array, room.places[np.int64(kind != ROW)], some, matrix, False)


@compiled
def run(
    number: Any, lanes: Any, code: int, block: int, tape: Any, course: Any, room: Any, order: np.ndarray, alarms: int
) -> bool:
    """The sequences in `order`, longest first. It stops and returns False if a flag in `alarms` is raised.

    `number` has the type of the arrays, and is the largest to write.
    `lanes` has their count. `code` runs the tape, on a `block` of them at a time.
    """
    lengths, width = course.lengths, len(lanes)
    for first in range(0, len(order), width):
        live, changed = min(width, len(order) - first), True
        for step in range(lengths[order[first]]):
            for lane in range(width):
                s = order[first + (lane if lane < live else 0)]
                k = lengths[s] - 1 - step if course.in_reverse else step
                room.places[0, lane], room.places[1, lane] = course.starts[s] + k * course.stride, s
                room.inputs[len(room.inputs) - 1, lane] = lane < live
            _read(number, lanes, course, room, step, changed, live)
            if v.test_flags(alarms):  # by the rounding of the last step's results
                v.clear_flags(alarms)
            for lane in range(0, width, block):
                kernel.block(code, tape, room.slots, room.sums, (room.inputs, room.out, lane, lane), False)
            if v.test_flags(alarms):
                return False
            going = live
            while going and lengths[order[first + going - 1]] == step + 1:
                going -= 1
            _write(number, lanes, course, room, step, live, going)
            live, changed = going, going < live
    return True
