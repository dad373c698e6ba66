"""The verbs that only a dynamic network has: its state now and later, given the past alone."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack

from einpgm.errors import QueryError
from einpgm.evidence.padding import padded_origin
from einpgm.loading import in_graph
from einpgm.model import Dynamic, DynamicNetwork
from einpgm.queries.chains.answering import ChainAnswer
from einpgm.queries.dispatch import answer, check_possible
from einpgm.queries.request import Names, Options, has_gaussians, positions, request_of
from einpgm.queries.results import Marginals
lazy from einpgm.queries.mixed import posteriors as mixed
lazy from einpgm.queries.mixed.answers import MixedAnswer
lazy from einpgm.queries.mixed.rows import asked


@in_graph("Marginals")
def filtering(
    model: Dynamic,
    evidence: Any = None,
    *,
    targets: Names | None = None,
    after: Marginals | None = None,
    **options: Unpack[Options],
) -> Marginals:
    """P(v at step t | evidence up to step t) for each target v, with a row for each step.

    `after` is an earlier result of this, whose sequences the evidence continues. The log evidence is then that of both.
    """
    earlier = getattr(after, "_answer", None)
    if has_gaussians(model):
        if after is not None and (not isinstance(earlier, MixedAnswer) or earlier.stream is None):
            raise QueryError(f"after= takes an earlier result of filtering this model; got {type(after).__name__}.")
        given = asked(model, evidence, targets, options)
        _check_dynamic(given.request)
        result = mixed.filtering(filtering, given, earlier)
        check_possible(result.log_partition, given.request.rows)
        return Marginals(result, given.request.question.targets)
    if after is None:
        return _ahead(request_of(model, evidence, "marginals", targets, options), 0)
    if not isinstance(earlier, ChainAnswer) or not earlier.endings:
        raise QueryError(f"after= takes an earlier result of filtering; got {type(after).__name__}.")
    request = request_of(model, evidence, "marginals", targets, options, [name for name, _ in earlier.carried], True)
    if request.chain is not None:
        request.chain = earlier.continued(request.chain)
    return _ahead(request, 0)


@in_graph("Marginals")
def forecast(
    model: DynamicNetwork, steps: int, evidence: Any = None, *, targets: Names | None = None, **options: Unpack[Options]
) -> Marginals:
    """The marginals at each of the `steps` steps after the evidence ends: that many rows for each sequence."""
    if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1:
        raise QueryError(f"steps is a whole number, at least 1; got {steps!r}.")
    given = asked(model, evidence, None, options) if has_gaussians(model) else None
    request = given.request if given else request_of(model, evidence, "marginals", None, options)
    _check_dynamic(request)
    if not request.structure.directed:
        raise QueryError(
            "An undirected chain has no forecast, since every later step changes the earlier ones."
            " Use marginals, with a longer sequence."
        )
    if targets is not None:  # their past may well be observed
        request.question = request.question._replace(targets=positions(model._structure, targets, "targets"))
    padded = padded_origin(request.cases, int(steps)).grid if request.evidence.origin.grid else None
    request.evidence.origin = replace(request.evidence.origin, index=None, grid=padded)
    if given is None:
        return _ahead(request, int(steps))
    result = mixed.forecast(filtering, given, int(steps))
    check_possible(result.log_partition, request.cases * int(steps))
    return Marginals(result, request.question.targets)


def _check_dynamic(request: Any) -> None:
    if request.chain is None:
        raise QueryError("This needs a DynamicNetwork. For another model, use marginals.")


def _ahead(request: Any, steps: int) -> Marginals:
    _check_dynamic(request)
    request.chain = replace(request.chain, ahead=steps)
    result = answer(request)
    check_possible(result.log_partition, request.chain.answered)
    return Marginals(result, request.question.targets)
