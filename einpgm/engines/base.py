"""What every CPU engine offers, and the loop that feeds one with chunks of rows."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from einpgm.engines.memory import matrix
from einpgm.machine import cores, in_threads
from einpgm.planning.program import Program
from einpgm.progress import progress

LANES = 16  # rows that the tape runs side by side, at least; chunks are multiples of it where memory allows

Feed = Callable[[np.ndarray, slice], None]  # fills a matrix with the inputs of some rows
Worker = Callable[[np.ndarray, np.ndarray, int, int], bool]
T = TypeVar("T")


class Footprint(NamedTuple):
    """What running a program takes."""

    shared_bytes: int
    thread_bytes: int
    row_bytes: int  # for each row of a chunk
    chunk_seconds: float
    row_seconds: float

    @property
    def least_bytes(self) -> int:
        return self.shared_bytes + self.thread_bytes + self.row_bytes

    def split(self, rows: int, limit: int) -> tuple[int, int]:
        """How many threads to use, and how many rows to give each at a time."""
        if rows < 2:
            return 1, 1
        room = limit - self.shared_bytes
        # Threads only overlap while the interpreter is out of the way.
        threads = min(int(rows * self.row_seconds / (4e-4 + 4 * self.chunk_seconds)), rows)
        threads = max(1, min(threads, room // (self.thread_bytes + self.row_bytes), cores()))
        # A chunk should stay in cache, yet outlast the interpreter's share of it, and end soon after Ctrl-C.
        cached = 1 << 20 if self.thread_bytes else 1 << 18  # inputs alone, or all that the rows need
        chunk = max(cached // self.row_bytes, int(30 * self.chunk_seconds / self.row_seconds))
        chunk = min(chunk, int(0.1 / self.row_seconds), -(-rows // threads))
        if self.thread_bytes or chunk > LANES:
            chunk += -chunk % LANES if chunk else LANES
        own = (room // threads - self.thread_bytes) * 7 // 8  # the rest is for NumPy's own buffers
        return threads, max(1, min(chunk, rows, own // self.row_bytes))

    def seconds(self, rows: int, limit: int) -> float:
        threads, chunk = self.split(rows, limit)
        return -(-rows // chunk) * self.chunk_seconds + rows * self.row_seconds / threads


class Engine(Protocol):
    program: Program
    footprint: Footprint

    def worker(self) -> Worker:
        """A function for one thread, given a chunk's inputs, the whole output matrix, and the chunk's start and length.

        It writes a positive output that is too small for float64 as its log, and returns whether it may have.
        """


def run(engine: Engine, feed: Feed, rows: int, limit: int) -> tuple[np.ndarray, bool]:
    """The output matrix, and whether it may hold logs in place of tiny numbers."""
    out = matrix(engine.program.output_starts[-1], rows, recycle=True)

    def work(chunks: Iterator[slice], most: int) -> bool:
        worker, inputs, tiny = engine.worker(), matrix(engine.program.input_starts[-1], most), False
        for chunk in chunks:
            count = chunk.stop - chunk.start
            feed(inputs[:, :count], chunk)
            tiny |= worker(inputs, out, chunk.start, count)
        return tiny

    return out[:, :rows], any(in_chunks(engine.footprint, rows, limit, work))


def in_chunks(footprint: Footprint, rows: int, limit: int, work: Callable[[Iterator[slice], int], T]) -> list[T]:
    """Calls `work` once in each thread, with that thread's chunks and the length of the longest."""
    threads, size = footprint.split(rows, limit)
    starts, stopping = range(0, rows, size), False

    def chunks(own: range, advance: Callable[[int], Any]) -> Iterator[slice]:
        for start in takewhile(lambda _: not stopping, own):
            yield slice(start, min(start + size, rows))
            advance(1)

    def share(k: int, threads: int) -> T:
        # Neighbouring chunks go to one thread, so that two threads do not fault on the same pages.
        own = starts[len(starts) * k // threads : len(starts) * (k + 1) // threads]
        # The caller's share stands for all of them.
        with progress(len(own), "chunks", k == 0 and rows * footprint.row_seconds > 4) as advance:
            return work(chunks(own, advance), size)

    try:
        return in_threads(share, threads)
    finally:
        stopping = True
