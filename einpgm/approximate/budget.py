"""How much work a run may do: until a time, or a fixed amount, which reads no clock and so can be repeated."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

# Rough seconds, for choices that must be made before there is anything to measure. The engines' are in `costs`.
PER_DRAW = 1.5e-8  # of one variable of one particle
PER_CHILD = 1.2e-7  # in one step of a beam
PER_ENTRY_BOUNDED = 1e-6  # of one variable's largest table, in all the passes of all the mini-buckets
PER_TABLE_BOUNDED = 1.5e-4  # in one pass of the mini-buckets
PER_TABLE_BUILT = 6e-4  # in one query of a block
PER_TERM_ENUMERATED = 1.5e-9  # for each entry of each table of each row


def clock() -> float:
    return time.perf_counter()


@dataclass(frozen=True)
class Budget:
    seconds: float  # infinite if the work is fixed
    samples: float | None
    max_table: int | None
    start: float = field(default_factory=clock)
    report: Callable[[], object] = lambda: None  # shows progress

    @property
    def elapsed(self) -> float:
        return clock() - self.start

    @property
    def left(self) -> float:
        self.report()
        return self.seconds - self.elapsed

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def share(self, part: float) -> Budget:
        """So much of the samples, or of the time that is left."""
        return replace(
            self, seconds=part * max(self.left, 1e-9), samples=self.samples and part * self.samples, start=clock()
        )

    def work(self, variables: int) -> float:
        """In rough seconds, for a product with so many variables."""
        return self.samples * max(variables, 1) * PER_DRAW if self.samples else max(0, self.left)

    def table(self, wanted: float) -> int:
        return int(min(wanted, self.max_table or math.inf))
