"""How far a posterior can be trusted, given the number of cases behind the tables."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from einpgm.analysis.case import MOST_HELD, Cases, batches
from einpgm.errors import ModelError, QueryError
from einpgm.model import CPT, BayesianNetwork
from einpgm.queries import query
from einpgm.queries.partitions import is_partitioned
from einpgm.queries.request import Names, Options, check_discrete


def credible_interval(
    net: BayesianNetwork,
    targets: Names,
    evidence: Any = None,
    level: float = 0.9,
    *,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[Options],
) -> tuple[np.ndarray, np.ndarray]:
    """(low, high), each shaped like `query`'s values: where the true posterior lies, with probability `level`.

    Each row of each table is drawn from the Dirichlet distribution of its counts. A table without counts is certain.
    The interval has equal tails, unless one that reaches 0 or 1 is shorter by a tenth.
    """
    if not isinstance(net, BayesianNetwork):
        raise QueryError(f"credible_interval needs a BayesianNetwork; got {type(net).__name__}.")
    check_discrete(net, "credible_interval")
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise QueryError(f"level is a probability between 0 and 1, such as 0.9; got {level!r}.")
    if not all(isinstance(x, Integral) for x in (draws, seed)) or draws < 2 or seed < 0:
        raise QueryError(f"draws is a whole number above 1, and seed one of 0 or more; got {draws!r} and {seed!r}.")
    if is_partitioned(evidence):
        raise QueryError("credible_interval gives arrays, so it takes no Dask table. Use it in map_partitions.")
    if all(counts is None for counts in net._counts):
        raise ModelError("This network has no counts. Fit it, or update it with experience= for an expert's tables.")
    posterior = query(net, targets, evidence, **options)
    names, shape = posterior.variables, tuple(map(len, posterior.states.values()))
    cases = Cases("credible_interval", net, evidence, options)
    firsts, copies = cases.distinct()
    bounds = np.full((2, len(firsts), *shape), np.nan)
    for rows in batches(np.flatnonzero(~np.isin(firsts, posterior.impossible)), draws * int(np.prod(shape))):
        given, logs = {"backend": "numpy"} | cases.at(firsts[rows]), []  # nothing repays compiling these
        for drawn in _drawn_networks(net, [*names, *cases.table.columns, *cases.findings], draws, seed):
            logs.append(np.asarray(query(drawn, [*names, drawn.variables[-1]], **given).log_values))
        bounds[:, rows] = _bounds(np.concatenate(logs, -1), level)
    low, high = bounds[:, copies].reshape(2, *posterior.shape)
    return low, high


def _bounds(logs: np.ndarray, level: float) -> np.ndarray:
    """From ln P(states, draw | row), with the rows first and the draws last."""
    states = tuple(range(1, logs.ndim - 1))
    p = np.exp(logs - logs.max(states, keepdims=True))
    shares = [(1 - level) / 2, (1 + level) / 2, level, 1 - level]
    low, high, below, above = np.quantile(p / p.sum(states, keepdims=True), shares, axis=-1)
    # Equal tails would always leave out a truth that is close enough to 0 or 1.
    is_one_sided = np.minimum(below, 1 - above) < 0.9 * (high - low)
    one_sided = np.where(below < 1 - above, [np.zeros_like(low), below], [above, np.ones_like(low)])
    return np.where(is_one_sided, one_sided, [low, high])


def _drawn_networks(net: BayesianNetwork, needed: Sequence[str], draws: int, seed: int) -> Iterator[BayesianNetwork]:
    """Networks whose last variable picks one of many draws of the tables, so that one query answers for them all."""
    flat, rng = net._factorised(), np.random.default_rng(seed)
    kept = sorted(flat._structure.ancestors(map(flat._structure.index.__getitem__, needed)))
    tables, picker = flat._concrete_tables(), max(flat.variables, key=len) + " draw"
    scopes = flat._structure.scopes
    step = max(1, MOST_HELD // sum(tables[i].size for i in kept))
    for start in range(0, draws, step):
        count = min(step, draws - start)
        drawn = {
            i: _dirichlet(counts, net._concrete_table(i), count, rng)
            for i, counts in enumerate(net._counts)
            if counts is not None and i in kept
        }
        if drawn.keys() & net._noisy:
            drawn = _factorised(net, drawn, count, kept)
        cpts = [
            CPT(
                name,
                flat.states[name],
                drawn.get(i, tables[i]),
                [picker] * (i in drawn) + [*flat._names(scopes[i][:-1])],
            )
            for i, name in zip(kept, flat._names(kept))
        ]
        yield BayesianNetwork([*cpts, CPT(picker, range(count), np.full(count, 1 / count))])


def _factorised(
    net: BayesianNetwork, drawn: Mapping[int, np.ndarray], count: int, kept: Sequence[int]
) -> dict[int, np.ndarray]:
    tables = net._concrete_tables()
    nets = (net._replaced(drawn[i][k] if i in drawn else x for i, x in enumerate(tables)) for k in range(count))
    flat = [one._factorised()._tables for one in nets]
    return {i: np.stack([one[i] for one in flat]) for i in kept}


def _dirichlet(counts: np.ndarray, table: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """A row with no counts at all could be any distribution over the states that it allows."""
    counts = np.where(counts.any(-1, keepdims=True), counts, table > 0)
    shape = (draws, *counts.shape)
    # In logs, since a gamma variate of a small count underflows.
    logs = np.log(rng.standard_gamma(counts + 1, shape)) - rng.exponential(size=shape) / counts.clip(1e-300)
    weights = np.exp(logs - logs.max(-1, keepdims=True)).clip(1e-100) * (counts > 0)
    return weights / weights.sum(-1, keepdims=True)
