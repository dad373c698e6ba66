"""A table made ready for EM: encoded once, its complete rows counted, and its repeated rows merged."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from einpgm.arrays import concrete
from einpgm.errors import OUR_FILES, ImpossibleEvidenceError, QueryError
from einpgm.evidence import Codes, read_evidence
from einpgm.evidence.likelihoods import key_of
from einpgm.evidence.sequences import checked_lengths, ids_for, runs_of
from einpgm.learning.counting import counted, log_product, merged
from einpgm.learning.weights import left_alone, or_default, row_weights, sequence_weights
from einpgm.model import BayesianNetwork, Model
from einpgm.queries.counts import expected_counts

BY_ROW = ("likelihoods", "log_likelihoods", "lengths", "sequence")  # options that tie the rows to their places


@dataclass(frozen=True)
class Chunk:
    counts: list[np.ndarray] | None  # of the rows that need no inference
    codes: Codes  # the other rows
    weights: np.ndarray | None
    options: Mapping[str, Any]
    observed: frozenset[str]  # the variables that some row says something about
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)  # the columns of the Gaussian variables

    def __len__(self) -> int:
        return len(self.codes)

    def blocks(self, rows: int) -> Iterator[Chunk]:
        """Of so many rows each, which must stand alone and have no counts."""
        for start in range(0, len(self), rows):
            block = slice(start, start + rows)
            weights = None if self.weights is None else self.weights[block]
            numbers = {name: x[block] for name, x in self.numbers.items()}
            yield replace(self, codes=self.codes[block], weights=weights, numbers=numbers)

    def expected(self, model: Model) -> tuple[float, list[np.ndarray]]:
        """The log likelihood, and the expected counts of every table."""
        counts = self.counts or [np.zeros(table.shape) for table in model._tables]
        total = log_product(model._tables, counts) if self.counts else 0.0
        if len(self):
            logs, more = self._inferred(model)
            total, counts = total + float(logs.sum()), list(map(np.add, counts, more))
        return total, counts

    def check_possible(self, model: Model, advice: str, logs: np.ndarray | None = None) -> None:
        for at in np.flatnonzero((self._inferred(model)[0] if logs is None else logs) == -np.inf)[:1].tolist():
            if isinstance(model, BayesianNetwork):
                raise ImpossibleEvidenceError(f"In row {at}, the evidence {advice}", at)
            raise ImpossibleEvidenceError(f"Sequence {at} {advice}")

    def _inferred(self, model: Model) -> tuple[np.ndarray, list[np.ndarray]]:
        logs, counts = expected_counts(model, self.codes, self.weights, **self.options)
        return logs if self.weights is None else self.weights * np.where(self.weights > 0, logs, 0), counts


def encoded(model: Model, table: Any, weights: object, options: Mapping[str, Any]) -> Chunk:
    """Every row, in its place. Whatever has labels is read here, since the codes will have no index and no ids."""
    options = {name: value for name, value in options.items() if value is not None}
    sequence, lengths, ignore = (options.pop(name, None) for name in ("sequence", "lengths", "ignore"))
    if sequence is not None and lengths is not None:
        raise QueryError("Give either lengths= or sequence=, not both.")
    weights = or_default(weights, table, model.variables, ignore)
    ignore = left_alone(ignore, weights) + [sequence] * (sequence not in (None, *model.variables))
    given = options.get("likelihoods"), options.get("log_likelihoods")
    cells = ignore, options.pop("missing", None), options.pop("unknown", "error")
    evidence = read_evidence(model._structure, table, *given, *cells)
    for key, odd in evidence.origin.unknown:
        warnings.warn(
            f"In the column {key!r}, took for missing the unknown values of {odd}.", skip_file_prefixes=OUR_FILES
        )
    rows, names = evidence.rows or 0, model.variables
    array = evidence.codes if evidence.variables else np.empty((rows, 0))
    codes = Codes(array, [names[v] for v in evidence.variables])
    observed = {name for name, column in zip(codes.columns, codes.array.T) if column.max(initial=-1) >= 0}
    columns = {names[v]: concrete(x) for v, x in evidence.numbers.items()}
    observed.update(name for name, x in columns.items() if not np.isnan(x).all())
    for key, vectors in ("likelihoods", evidence.weights), ("log_likelihoods", evidence.log_weights):
        options.pop(key, None)
        for site, x in vectors.items():
            x = x.reshape(len(x), *(model._structure.sizes[v] for v in site.scope))
            options.setdefault(key, {})[key_of(model._structure, site)] = x if len(x) == rows else x[0]
            observed.update(names[v] for v in site.scope)
    ids, lengths = (ids_for(weights, table), lengths) if sequence is None else runs_of(table, sequence)
    if lengths is not None:
        options["lengths"] = checked_lengths(lengths, rows, table)
    if isinstance(model, BayesianNetwork):
        if lengths is not None:
            raise QueryError("lengths= and sequence= are for a DynamicNetwork. In this model, rows are independent.")
        numbers = row_weights(table, weights, rows, evidence.origin.index)
    else:
        numbers = sequence_weights(table, weights, options.get("lengths", np.full(min(rows, 1), rows)), ids)
    return Chunk(
        None, codes, numbers, options, frozenset(observed if numbers is None or numbers.any() else ()), columns
    )


def prepared(model: Model, table: Any, weights: Any, options: Mapping[str, Any]) -> Chunk:
    """With the shortcuts that independent rows allow."""
    chunk = encoded(model, table, weights, options)
    if not isinstance(model, BayesianNetwork) or chunk.options.keys() & BY_ROW or model.continuous:
        return chunk
    structure, names, counts = model._structure, chunk.codes.columns, None
    codes, numbers = np.ascontiguousarray(chunk.codes.array.T), chunk.weights
    if len(names) == len(structure.variables) and not structure.compact:
        complete = codes.min(0) >= 0
        by_variable, used = _part(codes[np.argsort([structure.index[name] for name in names])], numbers, complete)
        counts = [counted(by_variable, used, structure.sizes, scope) for scope in structure.scopes]
        codes, numbers = _part(codes, numbers, ~complete)
    codes, numbers = merged(codes, numbers, [structure.sizes[structure.index[name]] for name in names])
    return Chunk(counts, Codes(codes.T, names), numbers, chunk.options, chunk.observed)


def _part(codes: np.ndarray, weights: np.ndarray | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return (codes, weights) if rows.all() else (codes.compress(rows, 1), None if weights is None else weights[rows])
