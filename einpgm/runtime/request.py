"""A verb's arguments, once they are checked."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from einpgm.arrays import Array, is_foreign
from einpgm.evidence import Evidence
from einpgm.evidence.sequences import Chain
from einpgm.model import Model, Network, Structure
from einpgm.planning import Order, Plan, Question
from einpgm.program.repeat import Repeat

if TYPE_CHECKING:
    from einpgm.runtime.prepared import Prepared


FRAMEWORKS = "jax", "torch"  # the back ends that run on arrays of their own


class Source(Protocol):
    """Where a request finds what runs it: the verbs' cache, or one compiled query."""

    def prepared(self, request: Request, rows: int, calls: float) -> Prepared:
        """For so many calls with so many rows each."""

    def plan(self, request: Request) -> Plan:
        """For a framework, which builds its own executables."""

    def log_total(self) -> float | None:
        """ln Z without evidence, if that is known."""


@dataclass
class Request:
    structure: Structure  # as the caller knows it
    model: Network  # factorised, so it may have more variables
    evidence: Evidence
    question: Question
    order: Order | None
    memory_limit: int | None
    backend: str
    lowering: str
    chain: Chain | None
    source: Source
    stated: Model  # as the caller gave it
    is_single: bool = False  # whether float32 is asked for
    repeat: Repeat | None = None  # for one sweep along the chain

    @property
    def rows(self) -> int:
        return 1 if self.evidence.rows is None else self.evidence.rows

    @property
    def cases(self) -> int:
        return self.rows if self.chain is None else len(self.chain.lengths)

    @property
    def foreign_arrays(self) -> list[Array]:
        if "jax" not in sys.modules and "torch" not in sys.modules:
            return []
        given = self.evidence.codes, *self.evidence.vectors.values(), *(self.chain.arrays if self.chain else ())
        return [*(self.chain or self).model._foreign_tables, *filter(is_foreign, given)]
