"""Sends a request to its back end."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from einpgm.arrays import Array, concrete, is_traced, with_usual_promotion
from einpgm.errors import OUR_FILES, ImpossibleEvidenceError, ImpossibleEvidenceWarning, listing
from einpgm.loading import is_in_graph
from einpgm.queries import on_host
from einpgm.queries.answer import Answer
from einpgm.queries.chains import answering
from einpgm.runtime.request import FRAMEWORKS, Request
lazy from einpgm.queries.tracing import framework_of

_is_checked = ContextVar("is_checked", default=True)


def answer(request: Request) -> Answer:
    if request.backend not in FRAMEWORKS:
        return on_host.answer(request) if request.chain is None else answering.answer(request, request.chain)
    if is_in_graph():  # which must not trace planning and kernels
        return sys.modules["torch"].compiler.disable(_on_a_framework)(request)
    return _on_a_framework(request)


@with_usual_promotion
def _on_a_framework(request: Request) -> Answer:
    if request.chain is None:
        return framework_of(request.backend).answer(request)
    return answering.answer(request, request.chain)


@contextmanager
def unchecked() -> Iterator[None]:
    """For a query that is part of another, which will say whether the evidence is possible."""
    token = _is_checked.set(False)
    try:
        yield
    finally:
        _is_checked.reset(token)


def check_possible(log_partition: Array, rows: int | None) -> None:
    """For a verb that conditions on the evidence: raise for one case, and warn for a table."""
    if is_traced(log_partition) or not _is_checked.get():
        return
    if rows is None:
        if log_partition == -np.inf:
            raise ImpossibleEvidenceError("The evidence has probability zero in this model, so there is no posterior.")
    elif len(bad := np.flatnonzero(concrete(log_partition) == -np.inf)):
        warnings.warn(
            f"{len(bad):,} of {rows:,} rows have probability zero in this model, so they have no answer."
            f" They are rows {listing(bad[:12].tolist())}{' and more' if len(bad) > 12 else ''};"
            " the result's .impossible lists them all.",
            ImpossibleEvidenceWarning,
            skip_file_prefixes=OUR_FILES,
        )
