"""Searching for, and scoring, a graph in which some variables are Gaussian."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from einpgm.errors import OUR_FILES, EvidenceError, ModelError, QueryError, listing
from einpgm.evidence import Codes
from einpgm.learning.checks import generator
from einpgm.learning.chunks import encoded
from einpgm.learning.continuous import with_gaussians
from einpgm.learning.em import Iteration
from einpgm.learning.fitting import fit
from einpgm.learning.gaussian_scores import Cells, MixedScorer
from einpgm.learning.scores import BIC
from einpgm.learning.search import Search, structural_em
from einpgm.learning.skeletons import States, parents_in, uniform
from einpgm.model import BayesianNetwork, previous
from einpgm.queries import sample

Parents = Mapping[str, Sequence[str]]
_SLIGHT = 1e-9  # a pseudo-count that only keeps EM off the zeros, which it could not leave


def placeholder(states: States, parents: Parents) -> BayesianNetwork:
    """A network with that graph and no knowledge. A variable with no states is Gaussian."""
    if lagged := [name for name in states if name.endswith(previous(""))]:
        raise ModelError(f"{lagged[0]!r} is the name of a previous step, but these rows are independent. Rename it.")

    def discrete(edges: Any, _: object) -> BayesianNetwork:
        return uniform({name: labels for name, labels in states.items() if labels}, parents_in(edges))

    model = with_gaussians(_edges(states, parents), [name for name in states if not states[name]], None, discrete)
    assert isinstance(model, BayesianNetwork)
    return model


def _edges(states: States, parents: Parents) -> list[Any]:
    return [*states, *((parent, name) for name in parents for parent in parents[name])]


class MixedRows:
    """A table, read as the variables of a model that has Gaussian nodes."""

    def __init__(self, model: BayesianNetwork, table: Any, weights: Any, ignore: Any, missing: Any) -> None:
        self.model, self.table, self.states = model, table, {**model.states, **model.intervals}
        self.options = {"ignore": ignore, "missing": missing}
        chunk = encoded(model, table, weights, self.options)
        self.weights = np.ones(len(chunk)) if chunk.weights is None else chunk.weights
        self.total = float(self.weights.sum())
        if not self.total:
            raise EvidenceError("There is nothing to learn from: there are no rows, or every weight is zero.")
        values, index = np.full((len(model.variables), len(chunk)), np.nan), model._structure.index
        for name, codes in zip(chunk.codes.columns, chunk.codes.array.T):
            values[index[name]] = np.where(codes < 0, np.nan, codes)
        for name, numbers in chunk.numbers.items():
            values[index[name]] = numbers
        self._used = self.weights > 0
        self.cells = Cells(values[:, self._used], self.weights[self._used], list(map(len, model.states.values())))
        self.is_gappy = np.isnan(self.cells.values).any(0)

    def fitted(self, parents: Parents, prior: Any, **options: Any) -> BayesianNetwork:
        continuous = self.model.continuous
        states = {name: labels for name, labels in self.states.items() if name not in continuous}
        options |= self.options | {"states": states, "continuous": continuous, "weights": self.weights}
        fitted: BayesianNetwork = fit(_edges(self.states, parents), self.table, prior, **options)
        return fitted

    def searched(self, measure: BIC, search: Search, required: np.ndarray, seed: Any) -> Parents:
        """The best graph found."""
        rng = generator(seed)
        if empty := [name for name, x in zip(self.states, self.cells.values) if np.isnan(x).all()]:
            raise EvidenceError(f"The column {empty[0]!r} is empty, so it shows no edges. Name it in ignore=.")
        self.check_variances(self.parents_of(required))
        self._warn_of_collinear()
        if not self.is_gappy.any():
            return self.parents_of(search(MixedScorer(measure, self.cells), required))

        def improved(model: BayesianNetwork, edges: np.ndarray) -> np.ndarray:
            return search(MixedScorer(measure, self._completed(model, rng), self.cells), edges)

        def refitted(edges: np.ndarray) -> tuple[float, BayesianNetwork]:
            return self.by_em(self.parents_of(edges), measure, 1e-6)

        return structural_em(refitted(required)[1], required, improved, refitted).parents

    def gaussian_score(self, parents: Parents, measure: BIC) -> float:
        """Of the Gaussian variables' families, on complete rows."""
        cells, index = self.cells, self.model._structure.index
        families = [(index[name], [index[x] for x in parents[name]]) for name in self.model.continuous]
        return sum(cells.likelihood(v, given) - measure.penalty * cells.parameters(given) for v, given in families)

    def discrete_codes(self) -> Codes:
        """Of the rows that have a weight, if they are complete."""
        discrete = list(self.cells.split(range(len(self.states)))[0])
        return Codes(self.cells.values[discrete].T.astype(np.intp), self.model._names(discrete))

    def by_em(self, start: Parents | BayesianNetwork, measure: BIC, tolerance: float) -> tuple[float, BayesianNetwork]:
        """The score of the observed cells, and the model that has it."""
        history: list[Iteration] = []
        options: dict[str, Any] = {"tolerance": tolerance, "max_iterations": 1000, "callback": history.append}
        if isinstance(start, BayesianNetwork):
            if rules := [name for name in start.continuous if not start.tables[name][..., 1].all()]:
                raise QueryError(f"{rules[0]!r} has a variance of zero, which EM cannot leave. Score a list of edges.")
            prior = {x: _SLIGHT for x, table in zip(start.variables, start._tables) if start.states[x] and table.size}
            model = fit(start, self.table, prior or _SLIGHT, weights=self.weights, **self.options, **options)
        else:
            model = self.fitted(start, _SLIGHT, **options)
        # Each row of a discrete table sums to one.
        free = sum(x.size - (x.size // size if size else 0) for x, size in zip(model._tables, self.cells.sizes))
        return history[-1].log_likelihood - measure.penalty * free, model

    def _completed(self, model: BayesianNetwork, rng: np.random.Generator) -> Cells:
        """Each row's weight is shared among its draws. A small table gets several a row, to quieten their noise."""
        cells, is_gappy = self.cells, self.is_gappy
        copies, rows = int(np.clip(50_000 // len(self.weights), 1, 20)), np.flatnonzero(self._used)[is_gappy]
        samples, drawn = sample(model, copies, self.table, seed=rng, **self.options), []
        for name, labels in model.states.items():
            column = samples[name][rows].ravel()
            drawn.append(np.argmax([column == label for label in labels], 0) if labels else column)
        weights = np.r_[cells.weights[~is_gappy], (cells.weights[is_gappy] / copies).repeat(copies)]
        return Cells(np.hstack([cells.values[:, ~is_gappy], drawn]), weights, cells.sizes)

    def parents_of(self, edges: np.ndarray) -> Parents:
        return {name: self.model._names(np.flatnonzero(into).tolist()) for name, into in zip(self.states, edges.T)}

    def check_variances(self, parents: Parents) -> None:
        index = self.model._structure.index
        for name in self.model.continuous:
            if self.cells.likelihood(index[name], []) == -np.inf:
                raise EvidenceError(
                    f"The column {name!r} is constant, so it has no variance. Leave it out, or make it discrete."
                )
            if self.cells.likelihood(index[name], [index[x] for x in parents[name]]) == -np.inf:
                raise EvidenceError(
                    f"The parents {listing(parents[name])} fit {name!r} exactly, in all its rows or in those of one"
                    " state, so its likelihood has no maximum. Give it fewer parents, or join the rare states."
                )

    def _warn_of_collinear(self) -> None:
        left = self.cells.roots(self.cells.split(range(len(self.states)))[1])
        if (~self.is_gappy).sum() <= len(self.model.continuous):  # so few rows are always collinear
            return
        redundant = []
        for k, name in enumerate(self.model.continuous):
            if left.likelihoods(k, left.columns[:, k, None])[0] == -np.inf:
                redundant.append(name)
            left = left.given([k])
        if redundant:
            warnings.warn(
                f"These columns are exact linear functions of earlier ones: {listing(redundant)}. The network will not"
                " hold that rule, since no variance is learned as zero. Name them in ignore=.",
                skip_file_prefixes=OUR_FILES,
            )
