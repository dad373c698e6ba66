"""Answers a request with NumPy or Numba."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from einpgm.arrays import Array, concrete, namespace
from einpgm.errors import QueryError
from einpgm.evidence import Evidence
from einpgm.model import Model
from einpgm.queries.answer import Answer, labels_of
from einpgm.queries.request import request_of
from einpgm.runtime import levels, running
from einpgm.runtime.request import Request
from einpgm.runtime.slices import Numbers, log_entries


@dataclass(eq=False)
class HostAnswer(Answer):
    logs: Array | None
    model: Model | None  # for ln Z without the evidence, which a directed model never needs
    memory_limit: int | None

    def log_entries(self, span: slice) -> Array:
        if self.logs is not None:
            return self.logs[..., span, :]
        entries = self.entries[..., span, :]
        with np.errstate(divide="ignore"):
            return namespace(entries).log(entries)

    @cached_property
    def _log_total(self) -> Array:
        assert self.model is not None
        return answer(request_of(self.model, None, "joint", (), {"memory_limit": self.memory_limit})).log_partition

    def log_total(self) -> Array:
        return self._log_total.astype(self.log_partition.dtype)

    def narrowed(self, span: slice) -> HostAnswer:
        logs = None if self.logs is None else self.log_entries(span)
        return replace(self, entries=self.entries[..., span, :], logs=logs)


def fetch(evidence: Evidence) -> None:
    """Bring any JAX arrays to the host."""
    evidence.codes = concrete(evidence.codes)
    for vectors in evidence.weights, evidence.log_weights:
        for v in vectors:
            vectors[v] = concrete(vectors[v], np.float64)


def answer(request: Request) -> HostAnswer:
    fetch(request.evidence)
    if request.evidence.log_weights:
        (log_partition, entries, logs), _, level = levels.resolved(request)
        log_partition = log_partition + level
    else:
        log_partition, entries, logs = running.numbers(request)
    if request.is_single:
        log_partition, entries, logs = _in_float32((log_partition, entries, logs))
    log_partition = log_partition[0] if request.evidence.rows is None else log_partition
    result = HostAnswer(labels_of(request), log_partition, entries, logs, request.stated, request.memory_limit)
    if (total := request.source.log_total()) is not None:
        result._log_total = total
    return result


def _in_float32(numbers: Numbers) -> Numbers:
    """Only the tape computes in it. An entry that it cannot hold keeps its log."""
    log_partition, entries, logs = numbers
    if entries.dtype != np.float32 and ((entries > 0) & (entries < np.finfo(np.float32).tiny)).any():
        logs = log_entries(numbers)
    with np.errstate(under="ignore", over="ignore"):
        short, entries = (x.astype(np.float32, copy=False) for x in (log_partition, entries))
        if (np.isinf(short) & np.isfinite(log_partition)).any():
            raise QueryError("The log likelihoods are too large for float32. Leave out dtype=.")
        return short, entries, None if logs is None else logs.astype(np.float32, copy=False)
