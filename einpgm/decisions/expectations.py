"""Expected utilities as an ordinary query, for each state of some known variables.

The engines multiply weights that are not negative. So each utility u becomes a chance node with three states, whose
probabilities are max(u, 0), max(-u, 0) and the rest, over a bound on u. Nothing is added to a utility, so a huge
penalty that is never paid costs no precision.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from einpgm import machine
from einpgm.arrays import Array, is_foreign, namespace, stop_gradient, with_usual_promotion
from einpgm.decisions.problem import Problem
from einpgm.decisions.relevance import Requisite
from einpgm.errors import TooLargeError, listing
from einpgm.evidence import Evidence
from einpgm.model import BayesianNetwork, Network, Structure
from einpgm.model.decisions import InfluenceDiagram, Scope
from einpgm.planning import Question
from einpgm.program import Site
from einpgm.queries.answer import Answer
from einpgm.queries.dispatch import answer
from einpgm.queries.request import backend_for
from einpgm.runtime.limits import SMALL, size_text

_SIGNS = ("gain", "loss", "neither")
_COPIES = 6  # of a joint and its weights, that are held at once


class Payoff(NamedTuple):
    table: Array  # with an axis for each variable of its scope, then one for the rows, or of size one
    bound: Array  # on the size of its entries


class Expected(NamedTuple):
    values: Array  # (*context, rows or 1); where a context cannot occur, the uncertain payoffs count as zero
    possible: Array  # false for such a context, with the same shape; or just True
    log_partition: Array


@dataclass(frozen=True, eq=False)
class Expectation:
    """Of the sum of some payoffs, given the `context` and the evidence.

    Payoffs are numbered: the diagram's utilities come first, and those after them may differ from row to row.
    """

    model: Network
    utilities: Sequence[Payoff]
    scopes: Mapping[int, Scope]  # of its payoffs
    context: Scope
    needs: Requisite

    @cached_property
    def _uncertain(self) -> list[int]:
        """The payoffs that the context does not settle."""
        return [k for k, scope in self.scopes.items() if not {*scope}.issubset(self.context)]

    @cached_property
    def _place(self) -> dict[int, int]:
        return {v: k for k, v in enumerate(sorted(self.needs.variables.union(self.context)))}

    def _placed(self, variables: Sequence[int]) -> Scope:
        return tuple([self._place[v] for v in variables if v in self._place])

    def _size(self, scope: Scope) -> int:
        return math.prod(self.model._structure.sizes[v] for v in scope)

    @cached_property
    def row_bytes(self) -> int:
        weights = sum(self._size(self.scopes[k]) for k in self._uncertain if k >= len(self.utilities))
        return 8 * _COPIES * len(_SIGNS) * (self._size(self.context) * max(1, len(self._uncertain)) + weights)

    def check_fits(self, limit: int | None) -> None:
        limit = limit or (SMALL if self.row_bytes <= SMALL else machine.available_memory() // 2)
        if self.row_bytes > limit:
            *known, decision = self.model._names(self.context) or ["the first step"]
            raise TooLargeError(
                f"The best choice for {decision!r} depends on {len(known):,} variables ({listing(known, 6)}), which"
                f" needs about {size_text(min(self.row_bytes, 1e300))}; the limit is {size_text(limit)}. Observe some"
                " of them, raise memory_limit, or solve with memory='limited', where a decision sees only its parents."
            )

    @cached_property
    def _structure(self) -> Structure:
        """The requisite tables, a uniform root for each other variable, and a node for each uncertain payoff."""
        whole, count = self.model._structure, len(self._place)
        scopes = [self._placed(whole.scopes[v] if v in self.needs.tables else [v]) for v in self._place]
        for sign, k in enumerate(self._uncertain, count):
            scopes.append((*self._placed(self.scopes[k]), sign) if k < len(self.utilities) else (sign,))
        # A compiled query knows a network by its structure, so the names must say which tables it has.
        own = (whole.variables[v] + " (given)" * (v not in self.needs.tables) for v in self._place)
        names = (*own, *(f"payoff {k}" for k in self._uncertain))
        states = (*(whole.states[v] for v in self._place), *(_SIGNS for _ in self._uncertain))
        return Structure(names, states, tuple(scopes), True)

    @cached_property
    def _network(self) -> BayesianNetwork:
        model, sizes = self.model, self._structure.sizes
        given = {
            k: model._tables[v] if is_foreign(model._tables[v]) else model._concrete_table(v)
            for v, k in self._place.items()
            if v in self.needs.tables
        }
        for sign, k in enumerate(self._uncertain, len(self._place)):
            if k < len(self.utilities):
                given[sign] = _by_sign(self.utilities[k], -1)[..., 0, :]
        tables = [given[k] if k in given else np.full(size, 1 / size) for k, size in enumerate(sizes)]
        return BayesianNetwork._from(self._structure, tables, True)

    def values(self, problem: Problem, payoffs: Mapping[int, Payoff], is_last: bool = False) -> Expected:
        """The last one is a query even if nothing is uncertain, since it must give ln Z for every row."""
        xp, shape = problem.xp, [self.model._structure.sizes[v] for v in self.context]
        total, possible, log_partition = problem.lifted(np.zeros((*shape, 1))), np.True_, None
        for k in self.scopes.keys() - self._uncertain:
            total = total + _spread(problem.lifted(payoffs[k].table), self.scopes[k], self.context)
        if self._uncertain or is_last:
            found = self._answer(problem, payoffs, is_last)
            log_partition, joints = problem.lifted(found.log_partition), problem.lifted(found.entries)
            joints = joints.reshape(len(self._uncertain), self._size(self.context), len(_SIGNS), joints.shape[-1])
            if (logs := getattr(found, "logs", None)) is not None and xp is np:  # a rare context has underflowed
                logs = logs.reshape(joints.shape)
                with np.errstate(invalid="ignore"):
                    joints = np.exp(logs - logs.max(2, keepdims=True))
            for i, k in enumerate(self._uncertain):
                share, possible = (x.reshape(*shape, joints.shape[-1]) for x in _signed_share(joints[i]))
                total = total + share * problem.lifted(_scale(payoffs[k].bound))
            if xp is not np:  # NaN marks traced arguments that are not valid
                total = total * xp.astype(xp.where(xp.isnan(log_partition), np.nan, 1), total.dtype)
        return Expected(total, possible, log_partition)

    def _answer(self, problem: Problem, payoffs: Mapping[int, Payoff], is_last: bool) -> Answer:
        """The joint of the context and the node of each uncertain payoff."""
        request, place, count = problem.request, self._place, len(self._place)
        given, asked = request.evidence, request.question

        def sites(among: Sequence[Site]) -> dict[Site, Site]:
            return {site: Site(self._placed(site.scope)) for site in among if place.keys() >= {*site.scope}}

        weighted, log_weighted = sites(asked.weighted), sites(asked.log_weighted)
        later = {
            Site((sign, *self._placed(self.scopes[k]))): _by_row(_by_sign(payoffs[k], 0))
            for sign, k in enumerate(self._uncertain, count)
            if k >= len(self.utilities)
        }
        columns = [i for i, v in enumerate(given.variables) if v in place]
        evidence = Evidence(
            given.codes if len(columns) == len(given.variables) else given.codes.T[np.array(columns, int)].T,
            list(self._placed(given.variables)),
            [given.complete[i] for i in columns],
            given.rows,
            {weighted[site]: x for site, x in given.weights.items() if site in weighted} | later,
            {log_weighted[site]: x for site, x in given.log_weights.items() if site in log_weighted},
        )
        groups = tuple((*self._placed(self.context), count + i) for i in range(len(self._uncertain)))
        question = Question(
            "joint",
            groups[0] if groups else (),
            self._placed(asked.sliced),
            self._placed(asked.gappy),
            tuple(sorted([*weighted.values(), *later])),
            tuple(sorted(log_weighted.values())),
        )
        if len(groups) > 1:
            question = question._replace(kind="joints", targets=tuple(sorted(set().union(*groups))), groups=groups)
        if not (is_last or columns or any(len(x) != 1 for x in evidence.vectors.values())):
            evidence = replace(evidence, codes=np.zeros((1, 0), np.int8), rows=None)  # one answer serves every row
        network, order = self._network, request.order
        order = self._placed(order) if isinstance(order, tuple) else order
        own = replace(request, structure=network._structure, model=network, stated=network, order=order)
        own = replace(own, evidence=evidence, question=question, backend=problem.backend)
        if foreign := own.foreign_arrays:
            own.backend = backend_for(foreign, problem.backend)
        return answer(own)


@with_usual_promotion
def utilities_of(diagram: InfluenceDiagram) -> list[Payoff]:
    tables = (x if is_foreign(x) else diagram._concrete_payoff(k) for k, x in enumerate(diagram._payoffs))
    return [Payoff(table[..., None], abs(stop_gradient(table)).max()) for table in tables]


def chosen(values: Array, keep: Array | None = None) -> Array:
    """The first position along axis -2 whose value is the greatest but for rounding; or `keep`, if its value is."""
    xp, values = namespace(values), stop_gradient(values)
    top = xp.max(values, -2)[..., None, :]
    is_near = values >= top - abs(top) * (2.0**-47 if values.dtype.itemsize == 8 else 2.0**-21)
    marks = xp.astype(is_near, np.int8)
    return (marks if keep is None else marks + marks * keep).argmax(-2)


def _scale(bound: Array) -> Array:
    """Twice the bound, so that the third state is never a difference of nearly equal numbers."""
    return 2 * bound + (bound == 0)


def _by_sign(payoff: Payoff, axis: int) -> Array:
    xp = namespace(payoff.table)
    share = payoff.table / _scale(payoff.bound)
    gain = xp.where(share < 0, 0, share)
    loss = gain - share  # and not a second maximum, so that the derivative at zero is one
    return xp.stack([gain, loss, 1 - gain - loss], axis)


def _by_row(table: Array) -> Array:
    return table.reshape(math.prod(table.shape[:-1]), table.shape[-1]).T


def _signed_share(joint: Array) -> tuple[Array, Array]:
    """P(gain) - P(loss) in each context, from shape (contexts, signs, rows); and whether the context can occur."""
    xp, weight = namespace(joint), stop_gradient(joint).sum(1)
    possible = weight > 0
    if xp is np:
        return np.divide(joint[:, 0] - joint[:, 1], weight, out=np.zeros_like(weight), where=possible), possible
    # Scaled first, since the derivative of a quotient squares its tiny divisor.
    joint = xp.where(possible[:, None], joint, 1) / xp.where(possible, weight, 1)[:, None]
    return (joint[:, 0] - joint[:, 1]) / joint.sum(1), possible


def _spread(table: Array, scope: Scope, context: Scope) -> Array:
    """With an axis for each variable of the context, and then the rows."""
    table = table.reshape(*[1] * (len(context) - len(scope)), *table.shape)
    axes = [*(k for k, v in enumerate(context) if v not in scope), *map(context.index, scope)]
    return namespace(table).moveaxis(table, tuple(range(len(context))), tuple(axes))
