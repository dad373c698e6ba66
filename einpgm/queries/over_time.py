"""A verb's evidence for a dynamic model, and the sequences that it makes up."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from einpgm.errors import EvidenceError, QueryError
from einpgm.evidence import Evidence, read_evidence
from einpgm.evidence.likelihoods import log_factors
from einpgm.evidence.padding import padded_origin, unpadded
from einpgm.evidence.sequences import Chain, checked_lengths, runs_of
from einpgm.labels.names import names_in
from einpgm.model import Dynamic


def names_of(groups: Iterable[Any]) -> list[Any]:
    return [name for group in groups for name in names_in(group)]


def read(
    model: Dynamic, given: Any, options: Mapping[str, Any], past: Iterable[object], goes_on: bool
) -> tuple[Evidence, Chain]:
    """The chain's step reads every variable of the previous step that is among the `past`, or that has weights.

    If it `goes_on` from earlier steps, its first row has a previous step too.
    One case with `lengths` holds at every step.
    """
    get, ids = options.get, options.get("_ids")
    lengths: Any = get("lengths")
    sequence, ignore = get("sequence"), get("ignore")
    if sequence is not None:
        if lengths is not None:
            raise QueryError("Give either lengths= or sequence=, not both.")
        (ids, lengths), ignore = (
            runs_of(given, sequence),
            names_in(ignore) + [sequence] * (sequence not in model.states),
        )
    weights = [get("likelihoods"), get("log_likelihoods")]
    model = model._reading(
        [*past, *names_of(key for by_key in weights if isinstance(by_key, Mapping) for key in by_key)]
    )
    if padded := unpadded(model, given, weights, lengths, goes_on):
        if sequence is not None:
            raise QueryError("sequence= is for a table with a row for each step. A padded batch takes lengths=.")
        given, weights = padded.given, padded.weights
    try:
        cells: Any = ignore, get("missing"), get("unknown", "error"), model._step._structure
        evidence = read_evidence(model._structure, given, weights[0], weights[1], *cells)
    except EvidenceError as error:
        raise (padded.located(error) if padded else error) from None
    evidence.log_weights |= log_factors(model._step)
    if evidence.origin.grid is not None:
        if len(evidence.origin.grid.shape) > 1:
            raise QueryError("A dynamic network takes a table with a row for each step, or padded Codes, not a raster.")
        evidence.origin = replace(evidence.origin, grid=None)
    if padded:
        origin, unknown = padded_origin(len(padded.lengths), padded.steps), evidence.origin.unknown
        evidence.origin = replace(origin, unknown=unknown) if unknown else origin
        return evidence, Chain(model, padded.lengths, False, padded.steps)
    rows = 1 if evidence.rows is None else evidence.rows
    checked = checked_lengths([rows] * (rows > 0) if lengths is None else lengths, evidence.rows, given)
    evidence.rows = int(checked.sum())
    only = np.ndim(lengths) == 0 and not isinstance(lengths, Mapping) and rows > 0
    return evidence, Chain(model, checked, only, ids=None if ids is None else tuple(ids))
