"""Shares a loop's sequences out, and runs each part on the quickest tape that is exact for it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np

from einpgm import costs
from einpgm.arrays import largest_derivative
from einpgm.backends.base import LANES, aligned
from einpgm.backends.loops import kernel
from einpgm.backends.loops.parts import Part
from einpgm.backends.loops.tapes import Version, is_shared_log, version_of
from einpgm.backends.numba.interpreter import interpreter
from einpgm.backends.numba.schedule import Tape
from einpgm.backends.numba.tape import slots_for
from einpgm.backends.scaling import levelled
from einpgm.circuit.instructions import SUM_LANES
from einpgm.compiler.flags import alarms
from einpgm.program import Role
from einpgm.program.loops import Kind, Loop
from einpgm.threads import cores, in_threads, stop_if_failed

_PART_SECONDS = 1e-3  # of sequences that are tried on one tape together, and done again if any underflows
_ONES = np.ones(SUM_LANES)
Attempt = tuple[Version, Tape, bool]  # and whether it is in wide numbers


class TapeRunner:
    """It computes in float64, with the shared arguments as the tape's parameters."""

    def __init__(self, loop: Loop) -> None:
        function, program = loop.function, loop.function.program
        self.loop, self.version = loop, cache(partial(version_of, loop))
        self.inputs, self.outputs = list(pairwise(function.argument_bounds)), list(pairwise(function.result_bounds))
        self.are_logs = np.repeat([*is_shared_log(program), False], [*program.signature.sizes, 2])
        self.has_logs = bool(self.are_logs.any())
        self.log_messages = [
            (k, slice(program.input_starts[j] - start, program.input_starts[j + 1] - start))
            for k, (span, (start, _)) in enumerate(zip(function.argument_spans, self.inputs))
            for j in span
            if program.inputs[j].role is Role.LOG_MESSAGE
        ]
        links = [(self.inputs[k][0], self.outputs[j][0], np.ptp(self.inputs[k])) for k, j in loop.carried]
        self.links = np.array(links, np.int64).reshape(-1, 3)
        first = self.version(self.has_logs, False)
        moved = sum(part.entries for part in first.given + first.made)
        self.row_seconds = first.engine.footprint.row_seconds + costs.TAPE_OUTPUT * moved
        self._idle: dict[tuple[int, int], list[kernel.Room]] = {}

    def __call__(
        self, starts: np.ndarray, lengths: np.ndarray, arguments: Sequence[np.ndarray], results: Sequence[np.ndarray]
    ) -> None:
        """Fills the results. The arrays have any strides."""
        loop, dtype = self.loop, results[0].dtype
        with np.errstate(all="ignore"):
            arguments = levelled(np, loop, [x.astype(dtype, copy=False) for x in arguments])[0]
        for x in results:
            x.fill(0)
        starts, lengths = starts.astype(np.int64), lengths.astype(np.int64)
        longest = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        for k, j in loop.carried if len(longest) < len(lengths) else ():
            results[j][lengths == 0] = arguments[k][lengths == 0]
        if not len(longest):
            return

        def course(version: Version) -> kernel.Course:
            given, made = _lines(version.given, arguments), _lines(version.made, results)
            return kernel.Course(given, made, self.links, starts, lengths, loop.stride, loop.in_reverse)

        top = dtype.type(largest_derivative(dtype.itemsize) if loop.function.is_linear else np.inf)
        totals = self._run(top, partial(self._attempts, arguments), course, lengths, longest)
        for kind, x, (start, stop) in zip(loop.results, results, self.outputs):
            if kind is Kind.SHARED:
                x[0] = totals[start:stop].clip(-top, top)

    def _attempts(self, arguments: Sequence[np.ndarray]) -> Iterator[Attempt]:
        """From the quickest to the safest. Shared logs are raised once for all steps, if plain floats can hold that."""
        parameters, raised = np.ones(len(self.are_logs)), self.has_logs
        for kind, x, (start, stop) in zip(self.loop.arguments, arguments, self.inputs):
            if kind is Kind.SHARED:
                parameters[start:stop] = x[0]
        if raised:
            try:
                with np.errstate(under="raise", over="raise", invalid="ignore"):
                    parameters = np.exp(parameters, parameters.copy(), where=self.are_logs)
            except FloatingPointError:
                raised = False
        needs_logs = any(arguments[k][:, span].any() for k, span in self.log_messages)
        for logs in (False, True)[needs_logs:] if alarms() and raised == self.has_logs else ():
            if tape := self.version(raised, logs).engine.plain_tape(parameters):
                yield self.version(raised, logs), tape, False
        yield self.version(raised, True), self.version(raised, True).engine.wide_tape(parameters), True

    def _run(
        self,
        top: np.generic,
        attempts: Callable[[], Iterator[Attempt]],
        course_of: Callable[[Version], kernel.Course],
        lengths: np.ndarray,
        order: np.ndarray,
    ) -> np.ndarray:
        """Returns the sums. Each tape gets the parts that the last one failed, and gives up after a few in a row."""
        steps = int(lengths.sum())
        width, seconds = LANES if steps > 2.5 * lengths[order[0]] else 1, steps * self.row_seconds
        threads = max(1, min(cores(), len(order) // width, int(seconds / costs.STARTING_A_THREAD)))
        size = width * -int(-len(order) // (width * max(threads, seconds / _PART_SECONDS)))

        def share(k: int, threads: int) -> np.ndarray:
            totals, parts = np.zeros(self.outputs[-1][1]), list(range(k * size, len(order), threads * size))
            for version, tape, wide in attempts():
                idle = self._idle.setdefault((id(version), width + wide), [])
                room, course = _taken(idle) or _room(version, tape, width), course_of(version)
                block = max(1, width // 2) if wide else width
                lanes = (0.0,) * width, interpreter(block, wide), block
                failed, streak = [], 0
                for first in parts:
                    stop_if_failed()
                    some, room.sums[:] = order[first : first + size], 0
                    done = streak < 2 and kernel.run(top, *lanes, tape, course, room, some, 0 if wide else alarms())
                    streak = 0 if done else streak + 1
                    if not done:
                        failed.append(first)
                    elif version.engine.is_summing:
                        with np.errstate(all="ignore"):
                            totals += room.sums.reshape(-1, SUM_LANES)[: len(totals)] @ _ONES
                idle.append(room)
                if not (parts := failed):
                    break
            return totals

        first, *others = in_threads(share, threads)
        return sum(others, first)


def _taken(idle: list[kernel.Room]) -> kernel.Room | None:
    try:
        return idle.pop()
    except IndexError:
        return None


def _room(version: Version, tape: Tape, width: int) -> kernel.Room:
    program = version.engine.program
    outputs, slots = program.output_starts[-1], slots_for(tape)
    # Off the cache lines, since whole lines would be streamed to memory, and these are read at once.
    out = aligned(4 + outputs * width)[4:].reshape(outputs, width)
    sums, inputs = aligned(outputs * SUM_LANES * version.engine.is_summing), np.zeros((program.input_starts[-1], width))
    return kernel.Room(slots, sums, inputs, out, np.empty((outputs, width)), np.empty((2, width), np.int64))


def _lines(parts: Sequence[Part], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """As `kernel.Course` has them. A single row holds for all."""
    lines = []
    for position, kind, column, entry, count in parts:
        x = arrays[position]
        (down, across), size = x.strides, x.itemsize
        lines.append((kind, x.ctypes.data + column * across, down // size * (len(x) > 1), across // size, entry, count))
    return np.array(lines, np.int64).reshape(-1, 6)
