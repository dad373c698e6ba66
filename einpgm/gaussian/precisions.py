"""The quick way: a sparse LDL' of the precision matrix in the planner's order, then Takahashi's recurrence.

An observed variable gets a pivot whose inverse is zero, so one set of formulas serves every pattern of gaps. They are
in doubt where a variance is zero, or where the matrix is badly conditioned.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations_with_replacement

from einpgm.gaussian.engine.formulas import ONE, ZERO, Formulas, Term, Value
from einpgm.gaussian.layouts import Group
from einpgm.gaussian.terms import Density, Moments, Regression
from einpgm.planning.elimination import min_fill
from einpgm.planning.tree import Einsum

Pattern = dict[int, list[int]]  # in the order of elimination, each variable's later neighbours
_SLACK = 64.0  # beyond what a check allows, since an error here grows with the condition number and not its square


def pattern_of(cliques: Iterable[Group]) -> Pattern | None:
    """None if the graph is too wide for the planner."""
    cliques = list(filter(None, cliques))
    variables = sorted(set().union(*cliques))
    place = {v: k for k, v in enumerate(variables)}  # so that the cost is this part's, not the whole model's
    order, _ = min_fill(
        Einsum(tuple(frozenset(map(place.__getitem__, x)) for x in cliques), frozenset(), [2] * len(place))
    )
    if order is None:
        return None
    rank = {variables[k]: i for i, k in enumerate(order)}
    later = {v: set[int]() for v in rank}
    for clique in cliques:
        later[min(clique, key=rank.__getitem__)].update(clique)
    for v, others in later.items():
        others.discard(v)
        if others:
            later[min(others, key=rank.__getitem__)] |= others
    return {v: sorted(others) for v, others in later.items()}


def eliminate(f: Formulas, pattern: Pattern, nodes: Mapping[int, Regression], density: Density) -> Moments:
    """Adds to the density, from nodes with parents first. Returns every mean, and the covariances of neighbours."""
    minus_one, slack = f.constant(-1.0), f.constant(_SLACK)
    products, pulls = defaultdict[Group, list[Term]](list), defaultdict[int, list[Term]](list)
    # A gap is filled with its prior mean, and what is solved for is the shift from that.
    priors, filled, errors = dict[int, Value](), dict[int, Value](), dict[int, Value]()
    for v, node in nodes.items():
        priors[v] = f.sum(node.intercept, [*node.given, *((x, priors[u]) for u, x in node.weights.items())])
        filled[v] = f.select(node.seen, node.cell, priors[v])
        f.check(f.select(node.variance, ONE, ZERO), ONE)
        row = node.weights | ({v: minus_one} if v in pattern else {})
        scaled = {u: f.times(weight, f.inverse(node.variance, node.variance)) for u, weight in row.items()}
        cells = [(weight, filled[u]) for u, weight in node.weights.items()]
        errors[v] = f.sum(filled[v], (), [(node.intercept, ONE), *node.given, *cells])
        for a, b in combinations_with_replacement(sorted(row), 2):
            products[a, b].append((scaled[a], row[b]))
        for u in row:
            pulls[u].append((scaled[u], errors[v]))
    matrix = {pair: f.sum(ZERO, terms) for pair, terms in products.items()}

    # Evidence can only improve the conditioning, so one test without any serves all rows.
    pivots, inverses, gains = _factorised(f, pattern, matrix, dict.fromkeys(pattern, ONE))
    prior = _covariances(f, pattern, inverses, gains)
    for v in pattern:
        f.check(f.times(pivots[v], slack), matrix[v, v])
        f.check(slack, f.times(matrix[v, v], prior[v, v]))

    missing = {v: f.minus(ONE, nodes[v].seen) for v in pattern}
    pivots, inverses, gains = _factorised(f, pattern, matrix, missing)
    taken, means = defaultdict[int, list[Term]](list), dict[int, Value]()
    for v in pattern:
        means[v] = f.sum(ZERO, pulls[v], taken[v])
        for u, gain in gains[v].items():
            taken[u].append((gain, means[v]))
    for v in reversed(pattern):
        means[v] = f.sum(ZERO, [(inverses[v], means[v])], [(gain, means[u]) for u, gain in gains[v].items()])
    for v, node in nodes.items():  # the residuals at the means, which unlike a difference of squares do not cancel
        shifts = [(weight, means[u]) for u, weight in node.weights.items()]
        residual = f.sum(errors[v], [(means.get(v, ZERO), ONE)], shifts)
        density.squares.append((f.times(residual, f.inverse(node.variance, node.variance)), residual))
        density.variances += (ONE, node.variance), (missing.get(v, ZERO), pivots.get(v, ONE))
        density.dimensions.append(node.seen)
    return {(v,): f.total([means[v], filled[v]]) for v in pattern} | _covariances(f, pattern, inverses, gains)


def _factorised(
    f: Formulas, pattern: Pattern, matrix: Moments, missing: Mapping[int, Value]
) -> tuple[dict[int, Value], dict[int, Value], dict[int, dict[int, Value]]]:
    """D, its inverse where a variable is missing, and the columns of L."""
    taken, pivots, inverses, gains = defaultdict[Group, list[Term]](list), {}, {}, {}
    for v, later in pattern.items():
        column = {u: f.sum(matrix.get(pair(u, v), ZERO), (), taken.pop(pair(u, v), ())) for u in (v, *later)}
        pivots[v], inverses[v] = column[v], f.inverse(missing[v], column[v])
        gains[v] = {u: f.times(column[u], inverses[v]) for u in later}
        for a, b in combinations_with_replacement(later, 2):
            taken[a, b].append((gains[v][a], column[b]))
    return pivots, inverses, gains


def _covariances(
    f: Formulas, pattern: Pattern, inverses: dict[int, Value], gains: dict[int, dict[int, Value]]
) -> Moments:
    found: Moments = {}
    for v, later in reversed(pattern.items()):
        for u in (*later, v):
            terms = [(gain, found[pair(u, other)]) for other, gain in gains[v].items()]
            found[pair(u, v)] = f.sum(inverses[v] if u == v else ZERO, (), terms)
    return found


def pair(a: int, b: int) -> Group:
    return (a, b) if a <= b else (b, a)
