"""The numbers behind a result that has Gaussian variables."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from einpgm.arrays import Array, namespace
from einpgm.errors import QueryError, listing
from einpgm.evidence.sequences import Chain
from einpgm.gaussian.solving import Ending
from einpgm.model import Label, Structure
from einpgm.queries.answer import Answer
from einpgm.queries.results import Distribution, Marginals


class Stream(NamedTuple):
    """Where a filter left each sequence, so that `after=` can go on."""

    ending: Ending
    alone: Array  # the log density so far of the parts that have no switches
    discrete: Marginals | None

    def reordered(self, order: np.ndarray) -> Stream:
        message = {key: (high[order], low[order]) for key, (high, low) in self.ending.message.items()}
        last = {v: x[order] for v, x in self.ending.last.items()}
        return Stream(Ending(message, last), self.alone[order], self.discrete)


@dataclass(eq=False)
class MixedAnswer(Answer):
    parts: dict[int, Distribution]  # by where each starts in `entries`: the discrete posteriors, for their logs
    rows: tuple[Array, Array] | None = None  # if they differ from the parts': which each is, and whether it counts
    stream: Stream | None = None
    step: Structure | None = None  # of the model that made the stream
    ids: tuple[Label, ...] | None = None

    def log_entries(self, span: slice) -> Array:
        part = self.parts[span.start]
        logs, own = part._answer.log_entries(part._span), self.entries[..., span, :]
        xp = namespace(logs, own)
        if self.rows is not None:
            logs = xp.where(self.rows[1] > 0, logs[..., xp.astype(self.rows[0], np.int32)], -np.inf)
        return xp.where(own == own, logs, np.nan)

    def narrowed(self, span: slice) -> MixedAnswer:
        parts = {0: self.parts[span.start]} if span.start in self.parts else {}
        return replace(self, entries=self.entries[..., span, :], parts=parts, stream=None)

    def continued(self, chain: Chain) -> tuple[Stream, tuple[Label, ...] | None]:
        """The stream in the order of these sequences, and their ids."""
        assert self.stream is not None
        if chain.model._step._structure != self.step:
            raise QueryError(
                "The earlier result is of a model with another graph. Use one model, with weights on the same groups."
            )
        if (count := len(self.stream.alone)) != len(chain.lengths):
            raise QueryError(
                f"The earlier result has {count:,} sequences, but the evidence has {len(chain.lengths):,}."
            )
        if self.ids is None or chain.ids is None:
            return self.stream, chain.ids or self.ids
        if set(self.ids) != set(chain.ids):
            raise QueryError(f"The earlier result has the sequences {listing(self.ids)}, not {listing(chain.ids)}.")
        place = {name: k for k, name in enumerate(self.ids)}
        return self.stream.reordered(np.array([place[name] for name in chain.ids])), chain.ids
