"""Learning the graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from einpgm.errors import EvidenceError, ModelError, QueryError, listing
from einpgm.evidence import Codes, encode
from einpgm.learning.checks import generator, known, refuse_with_network, whole
from einpgm.learning.chunks import prepared
from einpgm.learning.columns import columns_of, states_in
from einpgm.learning.counting import log_product, merged
from einpgm.learning.em import Problem
from einpgm.learning.fitting import fit
from einpgm.learning.mixed import MixedRows, placeholder
from einpgm.learning.priors import checked_sample_size, is_bdeu
from einpgm.learning.scores import BIC, BDeu, Score, Scorer, family_score
from einpgm.learning.search import Limits, Search, hill_climbing, spanning_tree, structural_em
from einpgm.learning.skeletons import States, parents_in, uniform
from einpgm.learning.sources import One, source_of
from einpgm.learning.weights import left_alone, or_default, row_weights
from einpgm.model import BayesianNetwork
from einpgm.queries import sample

LIKELIHOOD = BIC(penalty=0)


@dataclass(frozen=True)
class Rows:
    states: States
    codes: Codes  # with a column for each variable, in order
    weights: np.ndarray | None

    @property
    def total(self) -> float:
        return len(self.codes) if self.weights is None else float(self.weights.sum())


def learn_structure(
    table: Any,
    *,
    method: str = "hill-climbing",
    score: str = "bic",
    sample_size: float | None = None,
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    tabu: int | None = None,
    root: str | None = None,
    prior: Any = 1.0,
    weights: Any = None,
    states: Any = None,
    bins: Any = None,
    continuous: Any = None,
    target: str | None = None,
    ignore: Any = (),
    missing: Any = None,
    seed: Any = 0,
) -> BayesianNetwork:
    """A fitted network over the table's columns, whose graph is a local maximum of the score.

    Rows with missing cells are used too, by structural EM, whose draws come from `seed`.

    method: "hill-climbing"; or "chow-liu", the tree of greatest likelihood, pointing away from `root`.
    score: "bic", "aic" or "log-likelihood"; or, for discrete variables, "bdeu" with its `sample_size`.
    continuous: the columns to keep as Gaussian variables; or True, for all that would be binned by default.
    required, forbidden: lists of (parent, child) edges.
    tabu: how many moves in a row may gain nothing (10). 0 is plain greedy search.
    prior, weights, states, bins, target: as for `fit`.
    """
    rows = _any_rows(table, states, bins, target, weights, ignore, missing, continuous)
    names, measure = list(rows.states), _score_named(score, checked_sample_size(sample_size, score, prior), rows)
    limits = _limits(names, required, forbidden, max_parents)
    is_gaussian = np.array([not labels for labels in rows.states.values()])
    to_discrete = np.outer(is_gaussian, ~is_gaussian)
    search: Search
    if method == "chow-liu":
        if limits.required.any() or limits.forbidden.any() or max_parents == 0:
            raise QueryError("A Chow-Liu tree takes no limits. Use method='hill-climbing' with max_parents=1.")
        if tabu is not None or str(score).lower() != "bic":
            raise QueryError("A Chow-Liu tree has the greatest likelihood, so score= and tabu= do not apply.")
        if to_discrete.any():
            raise QueryError(
                "A Chow-Liu tree is all discrete or all Gaussian. Use method='hill-climbing' with max_parents=1."
            )
        first = 0 if root is None else names.index(known(names, [root], "root")[0])
        measure, search = LIKELIHOOD, lambda scorer, _: spanning_tree(scorer, first)
    elif method != "hill-climbing":
        raise QueryError(f"method is 'hill-climbing' or 'chow-liu'; got {method!r}.")
    elif root is not None:
        raise QueryError("root= goes with method='chow-liu'. Here, forbid the edges into it.")
    else:
        limits = limits._replace(forbidden=limits.forbidden | to_discrete)
        search = partial(hill_climbing, limits=limits, tabu=10 if tabu is None else whole(tabu, "tabu"))
    sample_size = sample_size if is_bdeu(prior) else None
    if isinstance(rows, MixedRows):
        assert isinstance(measure, BIC)
        placeholder(rows.states, rows.parents_of(limits.required))  # refuses a Gaussian parent of a discrete variable
        return rows.fitted(rows.searched(measure, search, limits.required, seed), prior, sample_size=sample_size)
    return fit(searched(rows, measure, search, seed), rows.codes, prior, sample_size=sample_size, weights=rows.weights)


def score(
    model: Any,
    table: Any,
    score: str = "bic",
    *,
    sample_size: float | None = None,
    weights: Any = None,
    states: Any = None,
    bins: Any = None,
    continuous: Any = None,
    target: str | None = None,
    ignore: Any = (),
    missing: Any = None,
) -> float:
    """The score of a network's graph, or of a list of edges over all the columns. In nats; higher is better.

    With missing cells, BIC uses the likelihood of the observed cells, and BDeu is Cheeseman and Stutz's approximation.
    """
    rows: Rows | MixedRows
    if is_network := isinstance(model, BayesianNetwork):
        refuse_with_network({"states": states, "bins": bins, "target": target, "continuous": continuous})
        table = _one(table)
        weights = or_default(weights, table, model.variables, ignore)
        model = model.with_tables({name: model.tables[name] for name in model._names(model._noisy)})
        if model.continuous:
            rows = MixedRows(model, table, weights, left_alone(ignore, weights), missing)
        else:
            rows = _encoded(model, table, weights, ignore, missing)
    else:
        parents = parents_in(model)
        rows = _any_rows(table, states, bins, target, weights, ignore, missing, continuous)
        known(rows.states, parents, "edges")
        model = (placeholder if isinstance(rows, MixedRows) else uniform)(rows.states, parents)
    measure = _score_named(score, checked_sample_size(sample_size, score), rows)
    if isinstance(rows, Rows):
        return _fitted(model, rows, measure, 1e-9)[0]
    assert isinstance(measure, BIC)
    rows.check_variances(model.parents)
    if rows.is_gappy.any():
        return rows.by_em(model if is_network else model.parents, measure, 1e-10)[0]
    total = rows.gaussian_score(model.parents, measure)
    if len(model.continuous) < len(model.variables):
        discrete = model.without(model.continuous)
        total += _fitted(discrete, Rows(discrete.states, rows.discrete_codes(), rows.cells.weights), measure, 1e-9)[0]
    return total


def rows_of(table: Any, states: Any, bins: object, target: str | None, weights: Any, ignore: Any, missing: Any) -> Rows:
    found, table, numbers, unused = _surveyed(table, states, bins, target, weights, ignore, missing, None)
    return _encoded(uniform(found, {}), table, numbers, unused, missing)


def _any_rows(
    table: Any, states: Any, bins: object, target: str | None, weights: Any, ignore: Any, missing: Any, continuous: Any
) -> Rows | MixedRows:
    found, table, numbers, unused = _surveyed(table, states, bins, target, weights, ignore, missing, continuous)
    if all(found.values()):
        return _encoded(uniform(found, {}), table, numbers, unused, missing)
    return MixedRows(placeholder(found, {}), table, numbers, unused, missing)


def _surveyed(
    table: Any, states: Any, bins: object, target: str | None, weights: Any, ignore: Any, missing: Any, continuous: Any
) -> tuple[States, Any, np.ndarray | None, list[Any]]:
    """The variables' states, the table, the weights of its rows, and its other columns."""
    table = _one(table)
    weights = or_default(weights, table, states, ignore)
    numbers = row_weights(table, weights)
    found = states_in(table, states, bins, target, left_alone(ignore, weights), missing, numbers, continuous)
    return {str(name): found[name] for name in found}, table, numbers, [x for x in columns_of(table) if x not in found]


def searched(rows: Rows, measure: Score, search: Search, seed: Any) -> BayesianNetwork:
    """The best graph found, with tables from which EM can start."""
    sizes, codes = list(map(len, rows.states.values())), np.ascontiguousarray(rows.codes.array.T)
    edges = np.zeros((len(sizes), len(sizes)), bool)
    if codes.min() >= 0:
        return _network(rows.states, search(Scorer(measure, codes, rows.weights, sizes), edges))
    # Structural EM: every family is scored on the same rows, completed by draws from the best model so far.
    rng, distinct = generator(seed), merged(codes, rows.weights, sizes)
    weights = rows.weights

    def improved(model: BayesianNetwork, edges: np.ndarray) -> np.ndarray:
        nonlocal codes, weights
        codes, weights = _completed(model, *distinct, rng)
        return search(Scorer(measure, codes, weights, sizes), edges)

    def refitted(edges: np.ndarray) -> tuple[float, BayesianNetwork]:
        start = fit(_network(rows.states, edges), Codes(codes.T, list(rows.states)), "bdeu", weights=weights)
        return _fitted(start, rows, measure, 1e-6)

    return structural_em(_fitted(_network(rows.states, edges), rows, measure, 1e-6)[1], edges, improved, refitted)


def _completed(
    model: BayesianNetwork, codes: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight is shared among its draws. A small table gets several draws a row, to quieten their noise."""
    gappy = (codes.min(0) < 0) & (weights > 0)
    total = weights[gappy].sum()
    budget = np.clip(total, min(50_000, 20 * max(total, gappy.sum())), 1_000_000)
    copies = np.ceil(weights[gappy] * budget / max(total, 1e-300) - 1e-9).astype(int).clip(1)
    drawn = sample(model, 1, Codes(codes[:, gappy].repeat(copies, 1).T, model.variables), seed=rng).codes[:, 0].T
    complete = codes.min(0) >= 0
    return np.hstack([codes[:, complete], drawn]), np.r_[weights[complete], (weights[gappy] / copies).repeat(copies)]


def _fitted(model: BayesianNetwork, rows: Rows, measure: Score, tolerance: float) -> tuple[float, BayesianNetwork]:
    """The score of the expected counts, plus the entropy of the missing cells; and the model that gave them."""
    # BIC is about the greatest likelihood. Its slight prior only keeps EM off the zeros, which it could not leave.
    sample_size = measure.sample_size if isinstance(measure, BDeu) else 1e-9
    priors = [np.full(table.shape, sample_size / max(table.size, 1)) for table in model._tables]
    problem = Problem(model, One(prepared(model, rows.codes, rows.weights, {})), priors)
    start = next(problem.starts(0, np.random.default_rng(0)))
    for _, model in islice(problem.iterate(start, tolerance), 1000):  # noqa: B007
        pass
    likelihood, counts = problem.expected(model)
    return math.fsum(family_score(measure, n) for n in counts if n.size) + likelihood - log_product(
        model._tables, counts
    ), model


def _one(table: Any) -> Any:
    if not isinstance(source := source_of(table), One):
        raise EvidenceError("A graph is learned and scored from one table in memory. Join the chunks, or sample them.")
    return source.table


def _encoded(model: BayesianNetwork, table: Any, weights: Any, ignore: Any, missing: Any) -> Rows:
    codes = encode(model, table, ignore=left_alone(ignore, weights), missing=missing)
    rows = Rows({**model.states, **model.intervals}, codes, row_weights(table, weights, len(codes)))
    if not rows.total:
        raise EvidenceError("There is nothing to learn from: there are no rows, or every weight is zero.")
    return rows


def _network(states: States, edges: np.ndarray) -> BayesianNetwork:
    names = list(states)
    return uniform(states, {name: [names[u] for u in np.flatnonzero(into)] for name, into in zip(names, edges.T)})


def _score_named(name: object, sample_size: float, rows: Rows | MixedRows) -> Score:
    if is_bdeu(name):
        if isinstance(rows, MixedRows):
            raise QueryError(
                "The score 'bdeu' has no form for Gaussian variables. Use 'bic', 'aic' or 'log-likelihood'."
            )
        return BDeu(sample_size)
    penalties = {"bic": math.log(max(rows.total, 1)) / 2, "aic": 1.0, "log-likelihood": 0.0}
    if str(name).lower() not in penalties:
        raise QueryError(f"score is 'bic' or 'bdeu', or else 'aic' or 'log-likelihood'; got {name!r}.")
    return BIC(penalties[str(name).lower()])


def _limits(names: Sequence[str], required: Any, forbidden: Any, max_parents: Any) -> Limits:
    def matrix(parents: Mapping[str, Sequence[str]], role: str) -> np.ndarray:
        edges = np.zeros((len(names), len(names)), bool)
        for name in known(names, parents, role):
            edges[list(map(names.index, parents[name])), names.index(name)] = True
        return edges

    needed, barred = parents_in(required, "required=", lone=False), parents_in(forbidden, "forbidden=", lone=False)
    most = len(names) if max_parents is None else whole(max_parents, "max_parents")
    limits = Limits(matrix(needed, "required"), matrix(barred, "forbidden"), most)
    uniform(dict.fromkeys(needed, (0,)), needed)  # refuses a cycle
    for u, v in np.argwhere(limits.required & limits.forbidden):
        raise ModelError(f"The edge {(names[u], names[v])} is both required and forbidden.")
    for name in (name for name, parents in needed.items() if len(parents) > most):
        raise ModelError(f"{name!r} has the required parents {listing(needed[name])}, but max_parents is {most}.")
    return limits
