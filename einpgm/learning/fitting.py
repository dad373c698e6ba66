"""Learning the tables."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any, NoReturn

from einpgm.errors import OUR_FILES, EvidenceError, ImpossibleEvidenceError, ModelError, QueryError, listing, suggestion
from einpgm.labels.cells import DEFAULT_MARKS
from einpgm.labels.names import names_in
from einpgm.learning.checks import generator, known, positive, refuse_with_network, whole
from einpgm.learning.chunks import BY_ROW, encoded, prepared
from einpgm.learning.continuous import check_apart, with_gaussians
from einpgm.learning.em import Iteration, Problem
from einpgm.learning.expectations import expectations
from einpgm.learning.gaussians import GaussianProblem, checked_learn
from einpgm.learning.priors import Experience, checked_sample_size, pseudo_counts
from einpgm.learning.skeletons import from_edges
from einpgm.learning.sources import One, Partitions, Source, Stream, source_of
from einpgm.model import Model
from einpgm.model.decisions import InfluenceDiagram
from einpgm.progress import progress
from einpgm.queries.request import Options

_MOST_ITERATIONS = 1000
_IMPOSSIBLE = (
    "has probability zero whatever is learned: a zero in a fixed table, a noisy table or a likelihood rules it out,"
    " or a variance of zero does. Correct that, or give it a weight of 0."
)


def fit(
    model: Any,
    table: Any,
    prior: Any = 1.0,
    *,
    sample_size: float | None = None,
    weights: Any = None,
    fixed: Any = (),
    states: Any = None,
    bins: Any = None,
    target: str | None = None,
    latent: Any = None,
    continuous: Any = None,
    learn: Any = None,
    restarts: int = 0,
    seed: Any = 0,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    callback: Callable[[Iteration], Any] | None = None,
    **options: Any,
) -> Any:
    """A new model whose tables maximise ln P(rows) + the sum of pseudo-count * ln(entry).

    For complete rows that is (count + pseudo-count), normalised. Otherwise EM climbs from the model's own tables.
    A Gaussian node has no prior, so on complete rows it gets its least-squares regression.

    model: a Bayesian or dynamic network, or a list of (parent, child) edges. With a parent that is
        `previous(name)`, the edges make a dynamic network.
    table: a table, a Dask frame, an iterable of tables, or a function that yields them.
    prior: a pseudo-count for each cell that is not zero in the model; "bdeu", which spreads `sample_size` (1) over
        each table; or a dict of numbers or tables by variable, which add to zeros too.
    weights: one for each row, or the name of their column. By default, Netica's NumCases if there is one.
    fixed: the variables whose tables stay as they are.
    states: with edges, variable -> labels, in place of those that its column shows.
    bins: with edges, for the columns of many numbers: a count, a list of edges or False; or a dict of those by column.
    target: with edges, the column whose classes the default bins should tell apart.
    latent: the variables that are never observed; with edges, variable -> labels or a number of states.
    continuous: with edges, the variables to make Gaussian, in place of binning them.
    learn: which numbers of the Gaussian nodes to learn: some of "intercept", "variance" and "weights", or a dict of
        those by variable. By default, all.
    restarts: how many random starts to try besides the given one, from `seed`. The best objective wins.
    max_iterations: of each start. By default 1,000, with a warning if they are not enough.
    tolerance: EM stops when an update raises the objective by no more than this share of it. By default 1e-7,
        or 1e-9 with Gaussian nodes, whose variances settle slowly.
    callback: called with an `Iteration` for each start and each update, as in `callback=history.append`.
    options: those of the queries, such as `missing=`, `likelihoods=` and `lengths=`.
    """
    most = _MOST_ITERATIONS if max_iterations is None else whole(max_iterations, "max_iterations")
    restarts, is_blank = whole(restarts, "restarts"), not isinstance(model, Model)
    tolerance = None if tolerance is None else positive(tolerance, "tolerance", zero=True)
    source, rng, sample_size = source_of(table), generator(seed), checked_sample_size(sample_size, prior)
    if not (callback is None or callable(callback)):
        raise QueryError(f"callback is a function, such as a list's append; got {callback!r:.60}.")
    for_edges = {"states": states, "bins": bins, "target": target, "continuous": continuous}
    _check(model, source, weights, for_edges, latent, options)
    with ExitStack() as cleanup:
        if is_blank:
            if isinstance(source, Stream) and source.once:  # the states take a pass of their own
                source = source.kept(lambda table: table, cleanup)

            check_apart(model, continuous, {"states": states, "bins": bins, "target": target})

            def discrete(edges: Any, hidden: Any) -> Model:
                return from_edges(edges, source, states, bins, target, hidden, weights, options)

            model = (
                with_gaussians(model, continuous, latent, discrete) if names_in(continuous) else discrete(model, latent)
            )
            if states is None and options.get("missing") is None:  # pandas has lost no state that the rows show
                options["missing"] = DEFAULT_MARKS
        options["ignore"] = [*names_in(options.get("ignore")), *known(model.variables, names_in(latent), "latent")]
        priors, fixed = pseudo_counts(model, prior, sample_size), known(model.variables, names_in(fixed), "fixed")
        chunks = source.kept(partial(prepared, model, weights=weights, options=options), cleanup)
        kinds, ends = checked_learn(model.continuous, learn), []
        problem = (
            GaussianProblem(model, chunks, priors, fixed, kinds, is_blank)
            if kinds
            else Problem(model, chunks, priors, fixed)
        )
        tolerance = (1e-9 if kinds else 1e-7) if tolerance is None else tolerance
        if absent := [x for x in kinds if is_blank and x not in problem.observed and x not in names_in(latent)]:
            raise EvidenceError(f"{absent[0]!r} has no cells. If it is never observed, list it in latent=.")
        if not problem.observed and not isinstance(prior, Experience):
            raise EvidenceError("There is nothing to learn from: no row has a cell and a weight above zero.")
        advance = cleanup.enter_context(progress((restarts + 1) * (most + 1), "iterations", not problem.exact))
        for restart, start in enumerate(problem.starts(restarts, rng)):
            end = None
            for end in islice(problem.iterate(start, tolerance, restart), most + 1):
                advance(1)
                if callback:
                    callback(end[0])
            if end is None:
                _refuse_impossible(problem.softened(start), source, weights, options)
            advance(most - end[0].number)
            ends.append(end)
    last, best = max(ends, key=lambda end: end[0].objective)
    if max_iterations is None and not last.converged:
        warnings.warn(
            f"EM had not converged after {most:,} iterations. Set max_iterations or tolerance.",
            skip_file_prefixes=OUR_FILES,
        )
    return best


def _refuse_impossible(model: Any, source: Source, weights: Any, options: Mapping[str, Any]) -> NoReturn:
    """The rows are read again, since merging them lost their numbers."""

    def check(table: Any) -> None:
        chunk = encoded(model, table, weights, options)
        chunk.check_possible(model, _IMPOSSIBLE, expectations(model, chunk, ()).logs if model.continuous else None)

    list(source.each(check))
    raise ImpossibleEvidenceError(f"A row {_IMPOSSIBLE}")


def _check(
    model: Any, source: Source, weights: Any, for_edges: Mapping[str, object], latent: Any, options: Mapping[str, Any]
) -> None:
    if isinstance(model, InfluenceDiagram):
        raise ModelError(
            "An InfluenceDiagram cannot be fitted. Fit a network of its chance nodes, and use with_tables."
        )
    if isinstance(model, Model):
        if not model._structure.directed:
            raise ModelError("fit needs a directed model. A MarkovNetwork can be trained by gradient, under JAX.")
        refuse_with_network(for_edges)
        for name, given in latent.items() if isinstance(latent, Mapping) else ():
            labels = model.states[known(model.variables, [name], "latent")[0]]
            if set(names_in(given)) not in ({len(labels)}, set(labels)):
                raise ModelError(f"latent= cannot change the states of {name!r}, which are {listing(labels)}.")
    for name in options.keys() - Options.__optional_keys__:  # counting would never look at it
        keywords = [*Options.__optional_keys__, *(fit.__kwdefaults__ or ())]
        raise TypeError(f"Unexpected keyword {name!r}.{suggestion(name, keywords)}")
    if isinstance(source, Partitions) and options.get("sequence") is not None:
        raise EvidenceError("A Dask frame may split a sequence. Yield tables of whole sequences from a function.")
    if not isinstance(source, One):
        for name, value in [("weights", weights), *((name, options.get(name)) for name in BY_ROW)]:
            if not isinstance(value, str | None):
                hint = "must be the name of a column" if name in ("weights", "sequence") else "cannot be used"
                raise EvidenceError(f"With rows that come in chunks, {name}= {hint}.")
