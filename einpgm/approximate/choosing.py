"""Takes one case to the method that should answer it."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from einpgm.approximate import enumeration, gibbs, particles, populations, search
from einpgm.approximate.budget import PER_TABLE_BOUNDED, Budget
from einpgm.approximate.collapsing import collapsed
from einpgm.approximate.estimates import Estimate, exactly
from einpgm.approximate.product import Product, product_of
from einpgm.approximate.splitting import orders
from einpgm.planning.tree import Einsum
from einpgm.runtime.request import Request


def estimate(request: Request, method: str, budget: Budget, rng: np.random.Generator, draws: int = 0) -> Estimate:
    """Of a request with one row. Samplers leave barren variables to the end, since those can be drawn exactly."""
    kind = request.question.kind
    if (product := product_of(request, prune=kind != "map")) is None:
        return exactly(-math.inf)
    whole, tried, untried = None, list[list[int]](), iter(list[list[int]]())
    if method == "auto":
        whole = product_of(request, prune=False) if kind == "marginals" and product.barren else product
        assert whole is not None
        tried = _some(untried := orders(_einsum(request, whole)), budget.share(0.05))
        if exact := _enumerated(request, whole, tried, budget.share(0.7), rng, draws):
            return exact
    if (product := collapsed(product, budget)) is None:
        return exactly(-math.inf)
    particles.load(product.dtype)
    einsum = _einsum(request, product)
    found_orders = chain(tried, untried) if product is whole else orders(einsum)
    if kind == "map":
        return search.estimate(product, einsum, found_orders, budget, rng)
    # Where there is no time for mini-buckets, chains can start without them, unless there are zeros to get past.
    is_huge = 3 * PER_TABLE_BOUNDED * len(product.scopes) > budget.seconds and not product.has_zeros
    by_chains = method == "gibbs" or (method == "auto" and kind != "joint" and is_huge and product.sizes)
    if by_chains:
        return gibbs.estimate(product, found_orders, budget, rng, draws)
    return populations.estimate(product, found_orders, budget, rng, kind, draws)


def _einsum(request: Request, product: Product) -> Einsum:
    """Under a maximum, the variables that are neither targets nor follow from them are summed first."""
    question = request.question
    if question.kind != "map":
        return product.einsum
    chosen = request.model._structure.implied_by(question.targets + question.sliced).union(question.targets)
    return product.einsum._replace(stages=(frozenset(k for k, v in enumerate(product.variables) if v in chosen),))


def _some(found_orders: Iterator[list[int]], budget: Budget) -> list[list[int]]:
    tried = [next(found_orders)]
    while not budget.is_spent and (order := next(found_orders, None)):
        tried.append(order)
    return tried


def _enumerated(
    request: Request,
    product: Product,
    tried: list[list[int]],
    budget: Budget,
    rng: np.random.Generator,
    draws: int,
) -> Estimate | None:
    einsum = _einsum(request, product)
    if (cutset := enumeration.cheapest(einsum, tried, budget)) is None:
        return None
    rows = enumeration.Enumeration(product, cutset, budget)
    match request.question.kind:
        case "marginals":
            return rows.marginals()
        case "map":
            return rows.best(einsum.stages[0])
        case "sample":
            return rows.draws(draws, rng)
    return rows.log_partition()
