"""How much work a run may do: until a time, or a fixed amount, which reads no clock and so can be repeated."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

# Rough seconds, for choices that must be made before there is anything to measure. The engines' are in `costs`.
PER_DRAW = 3e-8  # of one variable of one particle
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
    start: float = field(default_factory=lambda: clock())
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

    def draws(self, variables: int) -> float:
        """About how often it can draw every variable."""
        return self.samples or max(0, self.left) / (PER_DRAW * max(variables, 1))

    def table(self, wanted: float) -> int:
        return int(min(wanted, self.max_table or math.inf))
