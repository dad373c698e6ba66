"""Exact queries about the variables that a cutset leaves. Particles are their rows of evidence."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from einpgm.approximate.cutsets import Cutset
from einpgm.approximate.product import Product
from einpgm.backends import base
from einpgm.errors import TooLargeError
from einpgm.evidence import Evidence
from einpgm.model import MarkovNetwork, Network, Structure
from einpgm.planning import Plan, Question
from einpgm.planning.elimination import tree_of
from einpgm.planning.expression import express
from einpgm.planning.lowering import lower
from einpgm.program import Role, Site
from einpgm.program.packing import values_of
from einpgm.runtime.choosing import Use
from einpgm.runtime.prepared import prepare
from einpgm.runtime.request import Request
from einpgm.runtime.streams import STREAMS
from einpgm.threads import stop_if_failed

Kind = Literal["marginals", "sample", "map", "joint"]
_PLAIN = 300.0  # the size of a log, up to which tables are held as plain numbers


class Weights(NamedTuple):
    """The tables, each divided by a level that keeps products near one, and so off the engines' slow paths."""

    entries: np.ndarray  # side by side; logs, if the product's are large
    level: float  # the log of all that was taken off


def weights_of(product: Product, logs: np.ndarray, levels: np.ndarray) -> Weights:
    entries = logs - np.repeat(levels, product.table_sizes)
    return Weights(entries if product.spread > _PLAIN else np.exp(entries), product.constant + levels.sum())


def plain_weights(product: Product) -> Weights:
    """For when there are no particles to go by. If the tables were independent, these levels would make Z one."""
    share = min(np.log(product.sizes).sum() / max(1, len(product.logs)), 100)
    levels = np.array([np.log(np.exp(x).mean()) + share for x in product.logs])
    return weights_of(product, np.concatenate([[], *(x.ravel() for x in product.logs)]), levels)


def markov_network(sizes: Sequence[int], scopes: Sequence[tuple[int, ...]], tables: Sequence[np.ndarray]) -> Network:
    """From tables that are known to be valid."""
    names, states = tuple(map(str, range(len(sizes)))), tuple(tuple(range(size)) for size in sizes)
    return MarkovNetwork._from(Structure(names, states, tuple(scopes), directed=False), tables, True)


class Block:
    """One prepared query. Without `weights` to build in, it takes them in each call."""

    def __init__(
        self,
        product: Product,
        cutset: Cutset,
        kind: Kind,
        use: tuple[int, float],
        weights: Weights | None,
        targets: Sequence[int] | None = None,
    ) -> None:
        """`use` is the rows of a call, and the number of calls."""
        self.weights, self.fixed = weights, sorted(cutset.fixed)
        self.targets = sorted(cutset.order if targets is None else targets) if kind != "joint" else []
        self.is_free = np.repeat(np.isin(np.arange(len(product.sizes)), self.targets), product.sizes)  # by state
        question = Question(kind, tuple(self.targets), tuple(self.fixed))
        if weights is None or product.spread > _PLAIN:
            sites, model = tuple(map(Site, product.scopes)), markov_network(product.sizes, (), ())
            is_plain = product.spread <= _PLAIN
            question = question._replace(weighted=sites) if is_plain else question._replace(log_weighted=sites)
        else:
            parts = np.split(weights.entries, np.cumsum(product.table_sizes))
            tables = [part.reshape(x.shape) for part, x in zip(parts, product.logs)]
            model = markov_network(product.sizes, product.scopes, tables)
        structure, nothing = model._structure, Evidence(np.empty((1, 0), np.int8), [], [])
        operands, einsum = express(structure, question)
        tree = tree_of(einsum, cutset.order)
        plan = Plan(question, operands, tree, lower(structure, question, operands, tree))
        request = Request(structure, model, nothing, question, None, None, "auto", "auto", None, STREAMS, model)
        prepared = prepare(request, plan, Use(dict([use]), loading=0))
        if prepared.choice.plan is not plan:  # it was cut into slices
            raise TooLargeError("The tables of one particle do not fit in memory. Lower max_table.")
        self.executable, self.limit = prepared.for_many, prepared.choice.limit
        roles = np.repeat([x.role for x in plan.program.inputs], plan.program.signature.sizes)
        self._spans = [_span(roles, *some) for some in ([Role.CODE], [Role.WEIGHTS, Role.LOG_WEIGHTS], [Role.NOISE])]

    def run(
        self, particles: np.ndarray, rng: np.random.Generator | None = None, weights: Weights | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each particle, ln Z given its fixed variables; and the answers. It stays in the caller's thread."""
        executable, rows, (codes, tables, noise) = self.executable, particles.shape[1], self._spans
        weights = self.weights or weights
        assert weights is not None
        size = executable.footprint.split(rows, self.limit)[1]
        out = base.matrix(executable.program.output_starts[-1], rows)
        inputs, worker, packed = base.matrix(executable.program.signature.entries + 1, size), executable.worker(), False
        inputs[tables] = weights.entries[: tables.stop - tables.start, None]
        for first in range(0, rows, size):
            stop_if_failed()
            count = min(size, rows - first)
            inputs[codes, :count] = particles[self.fixed, first : first + count]
            if rng is not None:
                rng.random(out=inputs[noise])
            packed |= worker(inputs, out, first, count)
        totals, answers = out[0, :rows] + weights.level, out[1:, :rows]
        with np.errstate(all="ignore"):
            answers[:, totals == -np.inf] = 0
            return totals, values_of(answers) if packed else answers

    def move(
        self, particles: np.ndarray, rng: np.random.Generator | None = None, weights: Weights | None = None
    ) -> np.ndarray:
        """Give the targets the states that a "sample" or a "map" chooses."""
        totals, particles[self.targets] = self.run(particles, rng, weights)
        return totals


def _span(roles: np.ndarray, *wanted: Role) -> slice:
    """The inputs of one role lie together."""
    places = np.flatnonzero(np.isin(roles, wanted))
    return slice(places[0], places[-1] + 1) if len(places) else slice(0, 0)
