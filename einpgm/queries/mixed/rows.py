"""A request on a model with Gaussian nodes, and ways to rearrange its rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, is_traced, namespace
from einpgm.errors import EvidenceError, QueryError
from einpgm.evidence import Codes, Evidence
from einpgm.evidence.padding import Padded, checked_padded_lengths, padded_origin
from einpgm.labels.frames import is_frame
from einpgm.labels.names import names_in
from einpgm.model import Dynamic, Model
from einpgm.queries.answer import Labels, labels_of
from einpgm.queries.request import Options, any_request
from einpgm.runtime.request import Request


class Asked(NamedTuple):
    request: Request  # without any padding
    options: Mapping[str, Any]
    steps: int | None = None  # of each sequence, if they were padded

    def shown(self, log_partition: Array, entries: Array, blank: float, draws: int = 1) -> tuple[Labels, Array, Array]:
        """The parts of an answer, padded again if the evidence was."""
        labels, chain = labels_of(self.request), self.request.chain
        if self.steps is None or chain is None:
            return labels, log_partition, entries
        steps = chain.ahead or self.steps
        origin = replace(padded_origin(len(chain.lengths), steps), unknown=labels.origin.unknown)
        origin = origin if origin.unknown else padded_origin(len(chain.lengths), steps)
        labels = replace(labels, origin=origin, firsts=replace(chain, steps=steps).firsts)
        if chain.ahead:
            return labels, log_partition, entries
        return labels, log_partition[self.places(draws)[0]], self.padded(entries, blank, draws)

    def places(self, draws: int) -> tuple[np.ndarray, np.ndarray]:
        """For each padded row, the row to read, which is in the same sequence; and whether it is more than padding."""
        assert self.request.chain is not None and self.steps is not None
        lengths, step = self.request.chain.lengths[:, None], np.arange(self.steps)
        rows = np.cumsum(lengths, 0) - lengths + np.minimum(step, lengths - 1)
        return (rows[..., None] * draws + np.arange(draws)).ravel(), (step < lengths).repeat(draws)

    def padded(self, entries: Array, blank: float, draws: int = 1) -> Array:
        rows, is_live = self.places(draws)
        return namespace(entries).where(is_live, entries[..., rows], blank)


def asked(
    model: Model, given: Any, targets: Any, options: Options, past: Iterable[object] = (), goes_on: bool = False
) -> Asked:
    if not isinstance(model, Dynamic) or (padded := _unpadded(given, options)) is None:
        return Asked(any_request(model, given, "marginals", targets, options, past, goes_on), options)
    own: Any = {**options, "lengths": padded.lengths} | dict(zip(["likelihoods", "log_likelihoods"], padded.weights))
    try:
        request = any_request(model, padded.given, "marginals", targets, own, past, goes_on)
    except EvidenceError as error:
        if error.row is None:
            raise
        row = int(np.flatnonzero(np.arange(padded.steps) < padded.lengths[:, None])[error.row])
        raise padded.located(error.at_row(row)) from None
    return Asked(request, options, padded.steps)


def _unpadded(given: Any, options: Options) -> Padded | None:
    """Only the steps that count, if any array has an axis for the sequences and one for their steps."""
    weights = [options.get("likelihoods"), options.get("log_likelihoods")]
    arrays: dict[tuple[int, Any], Array] = {}
    if isinstance(given, Codes) and given.array.ndim == 3:
        arrays[-1, "the Codes"] = given.array
    for k, by_key in enumerate([*weights, given]):
        for key, x in by_key.items() if isinstance(by_key, Mapping) else ():
            if getattr(x, "ndim", 0) == 2 + (k < 2) * len(names_in(key)) and not is_frame(x) and not hasattr(x, "dims"):
                arrays[k, key] = x
    if not arrays:
        return None
    ((_, first), (count, steps)), *others = ((key, tuple(x.shape[:2])) for key, x in arrays.items())
    for (_, name), shape in others:
        if shape != (count, steps):
            raise EvidenceError(f"The (sequences, steps) are {shape} for {name!r}, but {(count, steps)} for {first!r}.")
    if options.get("sequence") is not None:
        raise QueryError("sequence= is for a table with a row for each step. A padded batch takes lengths=.")
    if is_traced(lengths := options.get("lengths")):
        raise QueryError("With Gaussian nodes, lengths cannot be traced. Leave it out, and pad with NaN.")
    lengths = checked_padded_lengths(np.full(count, steps) if lengths is None else lengths, count, steps)
    rows = np.flatnonzero(np.arange(steps) < lengths[:, None]) if (lengths < steps).any() else slice(None)
    flat = {key: x.reshape(count * steps, *x.shape[2:])[rows] for key, x in arrays.items()}
    *weights, given = (
        {key: flat.get((k, key), x) for key, x in by_key.items()} if isinstance(by_key, Mapping) else by_key
        for k, by_key in enumerate([*weights, given])
    )
    return Padded(
        Codes(flat[-1, "the Codes"], given.columns)
        if isinstance(given, Codes) and (-1, "the Codes") in flat
        else given,
        weights,
        lengths,
        steps,
    )


def extended(request: Request, steps: int) -> tuple[Request, np.ndarray]:
    """With so many rows that say nothing after each sequence; and the positions of those."""
    evidence, chain = request.evidence, request.chain
    assert chain is not None
    is_given = np.tile([True, False], len(chain.lengths)).repeat(
        np.stack([chain.lengths, 0 * chain.lengths + steps], 1).ravel()
    )
    source = np.cumsum(is_given) - 1

    def longer(x: Array, blank: float) -> Array:
        xp = namespace(x)
        return xp.where(is_given.reshape(-1, *[1] * (x.ndim - 1)), x[source * (len(x) > 1)], blank)

    xp = namespace(evidence.codes)
    evidence = Evidence(
        longer(xp.astype(evidence.codes, np.int32), -1),
        evidence.variables,
        [False] * len(evidence.variables),
        len(source),
        {site: longer(x, 1.0) for site, x in evidence.weights.items()},
        {site: longer(x, 0.0) for site, x in evidence.log_weights.items()},
        numbers={v: longer(x, np.nan) for v, x in evidence.numbers.items()},
    )
    chain = replace(chain, lengths=chain.lengths + steps)
    return replace(request, evidence=evidence, chain=chain), np.flatnonzero(~is_given)
