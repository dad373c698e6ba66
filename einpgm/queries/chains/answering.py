"""From the sweeps' packed arrays to an answer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from einpgm import loading
from einpgm.arrays import Array, is_traced, namespace
from einpgm.errors import QueryError, listing
from einpgm.evidence import Evidence
from einpgm.evidence.sequences import Chain, Ending
from einpgm.model import Label
from einpgm.planning import Question
from einpgm.program.packing import logs_of, values_of
from einpgm.queries.answer import labels_of
from einpgm.queries.on_host import HostAnswer
from einpgm.runtime.request import FRAMEWORKS, Request
lazy from einpgm.queries.tracing import framework_of


@dataclass(eq=False)
class ChainAnswer(HostAnswer):
    total: Array | None  # for each row, its sequence's ln Z without the evidence, if the model is undirected
    endings: tuple[Ending, ...]  # of filtering, as `Chain.after` takes them
    carried: tuple[tuple[str, tuple[Label, ...]], ...]  # the variables of their messages, with their states
    ids: tuple[Label, ...] | None

    def log_total(self) -> Array:
        return self.total

    def continued(self, chain: Chain) -> Chain:
        """These sequences, as the continuation of this answer's."""
        if _carried(chain) != self.carried or len(self.endings) != 1 + (not chain.model._structure.directed):
            raise QueryError(
                f"The earlier result carries {listing([name for name, _ in self.carried])}, but this query needs"
                f" {listing([name for name, _ in _carried(chain)])}. Use one model, with weights on the same groups."
            )
        if (count := self.endings[0].logs.shape[0]) != len(chain.lengths):
            raise QueryError(
                f"The earlier result has {count:,} sequences, but the evidence has {len(chain.lengths):,}."
            )
        if self.ids is None or chain.ids is None:
            return replace(chain, after=self.endings, ids=chain.ids or self.ids)
        if set(self.ids) != set(chain.ids):
            raise QueryError(f"The earlier result has the sequences {listing(self.ids)}, not {listing(chain.ids)}.")
        place = {name: k for k, name in enumerate(self.ids)}
        order = np.array([place[name] for name in chain.ids])
        return replace(chain, after=tuple(Ending(x.logs[order], x.message[order]) for x in self.endings))


def _carried(chain: Chain) -> tuple[tuple[str, tuple[Label, ...]], ...]:
    return tuple(chain.model._step.states.items())[len(chain.model.variables) :]


def answer(request: Request, chain: Chain) -> ChainAnswer:
    """Each row has its sequence's ln Z. If that is impossible, none of its rows has an answer."""
    question, sizes = request.question, request.structure.sizes
    groups = [(v,) for v in question.targets] if question.kind == "marginals" else question.groups or [question.targets]
    width = len(question.targets) if question.decodes else sum(math.prod(sizes[v] for v in group) for group in groups)
    ending, packed = _swept(request, chain, width if question.targets else 0, request)
    endings, total = [ending], None
    if chain.needs_total and not question.decodes and not request.structure.directed:
        factors = {site: x for site, x in request.evidence.log_weights.items() if site.factor >= 0}
        nothing = Evidence(np.zeros((1, 0), np.int8), [], [], request.rows, log_weights=factors)
        blank = replace(request, evidence=nothing, question=Question("joint", (), log_weighted=tuple(sorted(factors))))
        endings.append(_swept(blank, replace(chain, after=chain.after[1:]), 0, request)[0])
        total = chain.spread(endings[1].logs)
    xp, by_row, entries, logs = namespace(packed), chain.spread(ending.logs), packed.T, None
    if len(entries):
        if xp is not np or not ending.logs.min(initial=0) > -np.inf:
            entries = xp.where(by_row > -np.inf, entries, np.nan)
        if chain.steps and not chain.ahead:
            entries = xp.where(chain.unpadded, entries, np.nan if question.decodes else 0)
        if not question.decodes and (xp is not np or np.fmin.reduce(entries, None, initial=0) < 0):
            entries, logs = values_of(entries), logs_of(entries)
    if request.backend == "torch" and xp is np:
        tensors, dtype = framework_of("torch").numbers_of(request)
        by_row, entries = tensors.asarray(by_row, dtype), tensors.asarray(entries, dtype)
    kept = tuple(endings) if chain.ahead == 0 else ()
    return ChainAnswer(labels_of(request), by_row, entries, logs, None, None, total, kept, _carried(chain), chain.ids)


def _swept(request: Request, chain: Chain, width: int, whole: Request) -> tuple[Ending, Array]:
    """The ending, and each row's packed answers, as the kind of array that the `whole` request has."""
    back_end = loading.load(f"einpgm.queries.chains.{'traced' if request.backend in FRAMEWORKS else 'on_host'}")
    (logs, message), packed = back_end.answers(replace(request, chain=chain), chain, width, whole)
    if not whole.foreign_arrays and whole.backend == "jax":
        logs, message, packed = map(np.asarray, (logs, message, packed))
    xp = namespace(logs)
    if is_traced(chain.lengths):
        is_valid = xp.repeat((chain.lengths >= 1) & (chain.lengths <= chain.steps), chain.draws, 0)
        logs = logs * xp.astype(xp.where(is_valid, 1, np.nan), logs.dtype)
    return Ending(logs + xp.asarray(chain.after[0].logs) if chain.after else logs, message), packed
