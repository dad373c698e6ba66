"""The function that takes sequences through a loop, several at a time. Each lane follows one sequence."""

import ctypes
from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir

from einpgm.backends.generated.moves import Move
from einpgm.backends.generated.nests import nest
from einpgm.backends.generated.statements import Area, Assignment, Listing, Place
from einpgm.backends.loops.parts import parts_read, parts_written
from einpgm.circuit.instructions import FLOAT64, precision_of
from einpgm.compiler.flags import alarms
from einpgm.compiler.machine_code import MachineCode, object_code
from einpgm.compiler.writing import DOUBLE, INT, INT32, call, cell, converted, counting, vector_at
from einpgm.program.loops import Kind, Loop

_BYTES = ir.IntType(8).as_pointer()
SWEEP = ir.FunctionType(INT32, [_BYTES.as_pointer(), INT, INT])
_STRETCH = 128  # steps, after which the flags are read, and sums in float32 move to float64
_LINE = 64  # bytes


class Sweep:
    """`run(addresses, first, stop)` does those sequences, and returns whether plain floats were enough.

    The addresses are those of the starts and the lengths, in int32; the arguments; and the results, which start as
    zeros. All are in C order. Only a shared result is overwritten by another range of sequences.
    """

    def __init__(self, loop: Loop, listing: Listing, lanes: int, inside: np.dtype, outside: np.dtype) -> None:
        self.tables = np.concatenate([[0], *(loop.function.tables[i].ravel() for i in listing.tables)]).astype(inside)[
            1:
        ]
        writer = _Writer(loop, listing, lanes, inside, outside, self.tables.ctypes.data)
        self.code = MachineCode(object_code(writer.module, 1 + (lanes == 1)))
        self.address = self.code.address("sweep")
        self.run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(self.address)


class _Writer:
    def __init__(self, loop: Loop, listing: Listing, lanes: int, inside: Any, outside: Any, tables: int) -> None:
        self.loop, self.listing, self.lanes, self.module = loop, listing, lanes, ir.Module()
        self.inside, self.outside, self.itemsize = precision_of(inside), precision_of(outside), inside.itemsize
        function = ir.Function(self.module, SWEEP, "sweep")
        b = self.b = ir.IRBuilder(function.append_basic_block())
        addresses, first, stop = function.args
        count = 2 + len(loop.arguments) + len(loop.results)
        addresses = [b.load(b.gep(addresses, [INT(k)])) for k in range(count)]
        self.starts, self.lengths = (b.bitcast(x, INT32.as_pointer()) for x in addresses[:2])
        arrays = [b.bitcast(x, self.outside.type.as_pointer()) for x in addresses[2:]]
        self.arguments, self.results = arrays[: len(loop.arguments)], arrays[len(loop.arguments) :]
        self.inputs, self.outputs = (
            list(pairwise(x)) for x in (loop.function.argument_bounds, loop.function.result_bounds)
        )
        self.nest = cache(lambda statement, operands: nest(self.module, statement, operands, lanes, self.inside))
        self.mover = cache(lambda way, move, option: way(move, self.module, option))
        self._allocate(tables)
        call(b, "feclearexcept", INT32, INT32(alarms()))
        self._begin(first, stop)
        self.unflushed = cell(b, INT, INT(0))
        with counting(b, first, stop, lanes) as group:
            self._group(group, stop)
        self._flush()
        for j in self._results(Kind.SHARED):
            self._write(b.gep(self.sums, [INT(self._target(j).start)]), FLOAT64, j, [INT(0)])
        self._leave_if_alarmed()
        self._leave(1)

    def _allocate(self, tables: int) -> None:
        b, sizes, number = self.b, self.listing.sizes, self.inside.type
        parts = {
            Area.SHARED: (number, self.itemsize * sizes[Area.SHARED]),
            Area.ROWS: (number, self.itemsize * self.lanes * sizes[Area.ROWS]),
            Area.SUMS: (number, self.itemsize * self.lanes * sizes[Area.SUMS]),
            Area.TOTALS: (DOUBLE, 8 * self.lanes * sizes[Area.TOTALS]),
            "sums": (DOUBLE, 8 * sizes[Area.SUMS]),
            "spare row": (self.outside.type, 8 * sizes[Area.TOTALS]),
        }
        ends = np.cumsum([size + -size % _LINE for _, size in parts.values()]).tolist()
        self.memory = call(b, "malloc", _BYTES, INT(ends[-1] + _LINE))
        with b.if_then(b.icmp_unsigned("==", self.memory, _BYTES(None))):
            b.ret(INT32(0))
        line = b.gep(self.memory, [b.and_(b.neg(b.ptrtoint(self.memory, INT)), INT(_LINE - 1))])
        self.areas: dict[Any, Any] = {Area.TABLES: INT(tables).inttoptr(number.as_pointer())}
        for (name, (kind, _)), start in zip(parts.items(), [0, *ends]):
            self.areas[name] = b.bitcast(b.gep(line, [INT(start)]), kind.as_pointer())
        self.bytes, self.sums = {name: size for name, (_, size) in parts.items()}, self.areas["sums"]

    def _begin(self, first: Any, stop: Any) -> None:
        b, loop = self.b, self.loop
        self._clear(Area.SUMS, "sums")
        for k, j in loop.carried:
            width = self.inputs[k][1] - self.inputs[k][0]
            target, source = (b.gep(x, [b.mul(first, INT(width))]) for x in (self.results[j], self.arguments[k]))
            self._copy(target, source, b.mul(b.sub(stop, first), INT(width * self.outside.bits // 8)))
        for k, (kind, (start, end)) in enumerate(zip(loop.arguments, self.inputs)):
            if kind is Kind.SHARED and end > start:
                reading = self.mover(Move.reading, Move(end - start, 1, self.inside, self.outside), False)
                b.call(reading, [self._at(Place(Area.SHARED, start)), self.arguments[k]])
        self._run(self.listing.once)

    def _group(self, first: Any, stop: Any) -> None:
        """A lane whose sequence has ended repeats the work of the longest, with no weight in the sums."""
        b, last = self.b, self.b.sub(stop, INT(1))
        numbers = [b.add(first, INT(lane)) for lane in range(self.lanes)]
        sequences = [self._least(number, last) for number in numbers]
        lengths = [self._of(self.lengths, s) for s in sequences]
        lengths = [b.select(b.icmp_signed("<", number, stop), x, INT(0)) for number, x in zip(numbers, lengths)]
        leader, longest = sequences[0], lengths[0]
        for s, length in zip(sequences[1:], lengths[1:]):
            is_longer = b.icmp_signed(">", length, longest)
            leader, longest = b.select(is_longer, s, leader), b.select(is_longer, length, longest)
        self._clear(Area.TOTALS)
        progress, test, body, after = cell(b, INT, INT(0)), *(b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        b.cbranch(b.icmp_signed("<", done := b.load(progress), longest), body, after)
        b.position_at_end(body)
        live = [b.icmp_signed("<", done, length) for length in lengths]
        owners = [b.select(is_live, s, leader) for is_live, s in zip(live, sequences)]
        lengths = [b.select(is_live, length, longest) for is_live, length in zip(live, lengths)]
        end = reduce(self._least, lengths, b.add(done, INT(_STRETCH)))
        self._stretch(live, owners, lengths, done, end)
        b.store(end, progress)
        b.branch(test)
        b.position_at_end(after)

    def _stretch(self, live: list[Any], owners: list[Any], lengths: list[Any], done: Any, end: Any) -> None:
        """Steps during which no sequence ends."""
        b, loop, program = self.b, self.loop, self.listing.program
        weight = self._at(Place(Area.ROWS, loop.function.argument_bounds[-1]))
        for lane, is_live in enumerate(live):
            b.store(b.uitofp(is_live, self.inside.type), b.gep(weight, [INT(lane)]))
        for k, j in loop.carried:
            self._read(self.results[j], k, 0, self.inputs[k][1] - self.inputs[k][0], owners)
        read = parts_read(loop, program)
        for part in read:
            if part.kind == Kind.SEQUENCE:
                self._read(self.arguments[part.position], part.position, part.column, part.entries, owners)
        starts = [self._of(self.starts, s) for s in owners]
        if loop.in_reverse:
            starts = [b.add(x, b.mul(b.sub(length, INT(1)), INT(loop.stride))) for x, length in zip(starts, lengths)]
        with counting(b, done, end) as step:
            moved = b.mul(step, INT(-loop.stride if loop.in_reverse else loop.stride))
            rows = [b.add(start, moved) for start in starts]
            for part in read:
                if part.kind == Kind.ROW:
                    self._read(self.arguments[part.position], part.position, part.column, part.entries, rows)
            self._run(self.listing.each)
            for part in parts_written(loop, program):
                if part.kind == Kind.ROW:
                    source = self._at(Place(Area.ROWS, program.input_starts[-1] + part.entry))
                    self._write(source, self.inside, part.position, rows, part.column, part.entries)
            for k, j in loop.carried:
                size = INT(self.itemsize * self.lanes * (self.inputs[k][1] - self.inputs[k][0]))
                self._copy(self._at(Place(Area.ROWS, self.inputs[k][0])), self._at(self._target(j)), size)
            # The compiler must take this for a reader of every number, or it would not compute the guards.
            b.asm(ir.FunctionType(ir.VoidType(), [_BYTES]), "", "r,~{memory}", [self.memory], True)
        for j in self._results(Kind.CARRIED):
            self._write(self._at(self._target(j)), self.inside, j, owners)
        for j in self._results(Kind.SEQUENCE):
            self._write(self._at(self._target(j)), FLOAT64, j, owners, live=live)
        self._leave_if_alarmed()
        b.store(steps := b.add(b.load(self.unflushed), b.sub(end, done)), self.unflushed)
        with b.if_then(b.icmp_signed(">=", steps, INT(_STRETCH))):
            self._flush()

    def _flush(self) -> None:
        b = self.b
        if entries := self.listing.sizes[Area.SUMS]:
            with counting(b, 0, entries) as k:
                lanes = b.load(vector_at(b, self.areas[Area.SUMS], b.mul(k, INT(self.lanes)), self.lanes), align=1)
                total = b.gep(self.sums, [k])
                summed = call(
                    b, f"llvm.vector.reduce.fadd.v{self.lanes}f64", DOUBLE, b.load(total), converted(b, lanes, DOUBLE)
                )
                summed.fastmath.add("reassoc")
                b.store(summed, total)
        self._clear(Area.SUMS)
        b.store(INT(0), self.unflushed)

    def _run(self, assignments: Sequence[Assignment]) -> None:
        for statement, places in assignments:
            self.b.call(self.nest(statement, len(places) - 1), list(map(self._at, places)))

    def _read(self, array: Any, k: int, column: int, entries: int, rows: list[Any]) -> None:
        """Into the inputs of argument k."""
        (start, stop), is_raw, b = self.inputs[k], k in self.loop.raw_logs, self.b
        reading = self.mover(Move.reading, Move(entries, self.lanes, self.inside, self.outside), is_raw)
        shift = b.call(
            reading, [self._at(Place(Area.ROWS, start + column)), *self._rows(array, rows, stop - start, column)]
        )
        if is_raw:
            place = Place(Area.ROWS, self.loop.function.argument_bounds[-1] + 1 + self.loop.raw_logs.index(k))
            b.store(shift, vector_at(b, self._at(place), INT(0), self.lanes), align=1)

    def _write(
        self, source: Any, kind: Any, j: int, rows: list[Any], column: int = 0, entries: int = 0, live: Any = None
    ) -> None:
        """To result j; by default, all its columns."""
        width = self.outputs[j][1] - self.outputs[j][0]
        targets = self._rows(self.results[j], rows, width, column)
        if live:
            targets = [self.b.select(is_live, x, self.areas["spare row"]) for is_live, x in zip(live, targets)]
        move = Move(entries or width, len(rows), kind, self.outside)
        self.b.call(self.mover(Move.writing, move, self.loop.function.is_linear), [source, *targets])

    def _rows(self, array: Any, rows: list[Any], width: int, column: int) -> list[Any]:
        return [self.b.gep(array, [self.b.add(self.b.mul(row, INT(width)), INT(column))]) for row in rows]

    def _results(self, kind: Kind) -> list[int]:
        return [j for j, (start, stop) in enumerate(self.outputs) if self.loop.results[j] is kind and stop > start]

    def _target(self, j: int) -> Any:
        return self.listing.targets[self.loop.function.result_spans[j].start]

    def _at(self, place: Place) -> Any:
        return self.b.gep(self.areas[place.area], [INT(place.start * (self.lanes if place.area.has_lanes else 1))])

    def _of(self, array: Any, index: Any) -> Any:
        return self.b.sext(self.b.load(self.b.gep(array, [index])), INT)

    def _least(self, x: Any, y: Any) -> Any:
        return call(self.b, "llvm.smin.i64", INT, x, y)

    def _clear(self, *areas: Area | str) -> None:
        for area in areas:
            call(self.b, "memset", _BYTES, self.b.bitcast(self.areas[area], _BYTES), INT32(0), INT(self.bytes[area]))

    def _copy(self, target: Any, source: Any, size: Any) -> None:
        call(self.b, "memcpy", _BYTES, self.b.bitcast(target, _BYTES), self.b.bitcast(source, _BYTES), size)

    def _leave_if_alarmed(self) -> None:
        b = self.b
        with b.if_then(b.icmp_unsigned("!=", call(b, "fetestexcept", INT32, INT32(alarms())), INT32(0))):
            self._leave(0)

    def _leave(self, status: int) -> None:
        call(self.b, "free", ir.VoidType(), self.memory)
        self.b.ret(INT32(status))
