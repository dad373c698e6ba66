"""Sums out the hidden variables of noisy tables and gates, as far as small tables allow.

Their chains make exact inference cheaper, but they are nearly deterministic, which traps moves and misleads guides.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from einpgm.approximate.budget import Budget
from einpgm.approximate.product import Product, Table, with_tables

_TABLE, _ALL_TABLES = 1 << 13, 1 << 24  # entries; moves hold a copy of a table for each of its variables


def collapsed(product: Product, budget: Budget) -> Product | None:
    """None if that shows the evidence to be impossible."""
    if not (hidden := range(product.stated, len(product.sizes))):
        return product
    limit, tables = (
        budget.table(min(_TABLE, _ALL_TABLES / len(hidden))),
        dict(enumerate(zip(product.scopes, product.logs))),
    )
    holders, gone = defaultdict(set), set[int]()
    for i, (scope, _) in tables.items():
        for v in scope:
            holders[v].add(i)
    for v in hidden:
        own = sorted(holders[v].intersection(tables))
        if product.einsum.size(joint := sorted({u for i in own for u in tables[i][0]})) <= limit:
            total = sum(_spread(tables.pop(i), joint, product) for i in own)
            tables[own[0]] = tuple(u for u in joint if u != v), np.logaddexp.reduce(total, joint.index(v))
            gone.add(v)
            for u in joint:
                holders[u].add(own[0])
    number = {v: k for k, v in enumerate(v for v in range(len(product.sizes)) if v not in gone)}
    unread = {product.variables[v] for v in gone}  # nothing asks for their states, so any one will do
    domains = tuple(domain[:1] if v in unread else domain for v, domain in enumerate(product.domains))
    smaller = replace(product, variables=tuple(product.variables[v] for v in number), domains=domains)
    return with_tables(smaller, ((tuple(map(number.__getitem__, scope)), x) for scope, x in tables.values()))


def _spread(table: Table, scope: list[int], product: Product) -> np.ndarray:
    return table[1].reshape([product.sizes[v] if v in table[0] else 1 for v in scope])
