"""What every CPU engine offers, and the loop that feeds one with chunks of rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from einpgm import costs
from einpgm.errors import QueryError
from einpgm.program import Op, Program, Role
from einpgm.progress import progress
from einpgm.threads import cores, in_threads, stop_if_failed

LANES = 16  # rows that the tape runs side by side, at least; chunks are multiples of it where memory allows
ALIGNED_ROWS = 64  # from which a matrix's rows start on cache lines
FLOAT64 = np.dtype(np.float64)

Tables = Sequence[np.ndarray]
Feed = Callable[[np.ndarray, slice], None]  # fills a matrix with the inputs of some rows; it has one entry to spare
Worker = Callable[[np.ndarray, np.ndarray, int, int], bool]


class Footprint(NamedTuple):
    """What running a program takes."""

    shared_bytes: int
    thread_bytes: int
    row_bytes: int  # for each row of a chunk
    chunk_seconds: float
    row_seconds: float
    lone_row_seconds: float = 0  # where a row takes longer without others beside it

    @property
    def least_bytes(self) -> int:
        return self.shared_bytes + self.thread_bytes + self.row_bytes

    def split(self, rows: int, limit: int) -> tuple[int, int]:
        """How many threads to use, and how many rows to give each at a time."""
        if rows < 2:
            return 1, 1
        room = limit - self.shared_bytes
        # Threads only overlap while the interpreter is out of the way.
        threads = min(int(rows * self.row_seconds / (costs.STARTING_A_THREAD + 4 * self.chunk_seconds)), rows)
        threads = max(1, min(threads, room // (self.thread_bytes + self.row_bytes), cores()))
        # A chunk should stay in cache, yet outlast the interpreter's share of it, and end soon after Ctrl-C.
        cached = 1 << 20 if self.thread_bytes else 1 << 18  # inputs alone, or all that the rows need
        chunk = max(cached // self.row_bytes, int(60 * self.chunk_seconds / self.row_seconds))
        chunk = min(chunk, int(0.1 / self.row_seconds), -(-rows // threads))
        if self.lone_row_seconds or chunk > LANES:
            chunk += -chunk % (2 * LANES if chunk > 8 * LANES else LANES) if chunk else LANES
        each = (room // threads - self.thread_bytes) * 7 // 8  # the rest is for NumPy's own buffers
        return threads, max(1, min(chunk, rows, each // self.row_bytes))

    def seconds(self, rows: int, limit: int) -> float:
        if rows < LANES and self.lone_row_seconds:
            return self.chunk_seconds + min(rows * self.lone_row_seconds, LANES * self.row_seconds)
        threads, chunk = self.split(rows, limit)
        return -(-rows // chunk) * self.chunk_seconds + rows * self.row_seconds / threads


class Settings(NamedTuple):
    """For a back end that builds its own executables."""

    memory: int  # bytes
    lowering: str = "auto"


class Estimate(NamedTuple):
    footprint: Footprint
    building_seconds: float


class Engine(NamedTuple):
    """What one kind of executable can run."""

    name: str  # as `backend=` spells it
    operations: frozenset[Op] = frozenset(Op)
    derivatives: bool = True
    negative_numbers: bool = True

    def lack(self, program: Program) -> str | None:
        """What the program needs that this engine does not have."""
        if program.is_derivative and not self.derivatives:
            return "derivatives"
        if not self.negative_numbers and any(x.role in (Role.TANGENT, Role.COTANGENT) for x in program.inputs):
            return "negative numbers"
        lacking = {step.op for step in program.steps} - self.operations
        return f"the operation {min(lacking).name}" if lacking else None

    def check(self, program: Program) -> None:
        if lack := self.lack(program):
            raise QueryError(f"This query needs {lack}, which backend={self.name!r} does not support. Use 'auto'.")


class Executable(Protocol):
    """A program with its tables, built for one engine. What it does never depends on earlier calls."""

    engine: Engine
    dtype: np.dtype  # of its outputs
    program: Program
    footprint: Footprint

    def worker(self) -> Worker:
        """A function for one thread, given a chunk's inputs, the whole output matrix, and the chunk's start and length.

        Its outputs are packed as in `program.packing`. It returns whether any may be a log.
        """

    def load(self) -> None:
        """Load now whatever a later call might have to wait for."""


def matrix(entries: int, rows: int, dtype: np.dtype = FLOAT64) -> np.ndarray:
    """Room for at least `rows` columns."""
    if rows < ALIGNED_ROWS:
        return np.empty((entries, rows), dtype)
    # An odd number of cache lines from one entry to the next keeps them out of each other's cache sets.
    line = 64 // dtype.itemsize
    stride = rows + -rows % line | line
    return aligned(entries * stride, dtype).reshape(entries, stride)


def aligned(count: int, dtype: np.dtype = FLOAT64) -> np.ndarray:
    """Uninitialised floats that start on a cache line."""
    memory = np.empty(count + 16, dtype)
    skip = -memory.ctypes.data % 64 // dtype.itemsize
    return memory[skip : skip + count]


def run(executable: Executable, feed: Feed, rows: int, limit: int) -> tuple[np.ndarray, bool]:
    """The output matrix, and whether it may hold logs in place of tiny numbers."""
    program = executable.program
    out = matrix(program.output_starts[-1], rows, executable.dtype)

    def work(chunks: Iterator[slice], most: int) -> bool:
        worker, inputs, packed = executable.worker(), matrix(program.signature.entries + 1, most), False
        for chunk in chunks:
            count = chunk.stop - chunk.start
            feed(inputs[:, :count], chunk)
            packed |= worker(inputs, out, chunk.start, count)
        return packed

    return out[:, :rows], any(in_chunks(executable.footprint, rows, limit, work))


def in_chunks[T](footprint: Footprint, rows: int, limit: int, work: Callable[[Iterator[slice], int], T]) -> list[T]:
    """Calls `work` once in each thread, with that thread's chunks and the length of the longest."""
    threads, size = footprint.split(rows, limit)
    if size == rows:
        return [work(iter([slice(0, rows)]), rows)]
    starts = range(0, rows, size)

    def chunks(k: int, advance: Callable[[int], object]) -> Iterator[slice]:
        # Neighbouring chunks go to one thread, so that two threads do not fault on the same pages.
        for start in starts[len(starts) * k // threads : len(starts) * (k + 1) // threads]:
            stop_if_failed()
            yield slice(start, min(start + size, rows))
            advance(1)

    def share(k: int, threads: int) -> T:
        # The caller's share stands for all of them.
        with progress(len(starts) // threads, "chunks", k == 0 and rows * footprint.row_seconds > 4) as advance:
            return work(chunks(k, advance), size)

    return in_threads(share, threads)
