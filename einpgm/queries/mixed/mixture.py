"""Between the Gaussian part of a query and its discrete part."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from einpgm.arrays import Array, by_segment, concrete, is_foreign, is_traced, stop_gradient
from einpgm.errors import QueryError
from einpgm.evidence import Codes
from einpgm.gaussian.layouts import Group, Sweep
from einpgm.gaussian.solving import Ending, Rows, networks_of
from einpgm.model import Model
from einpgm.queries.dispatch import unchecked
from einpgm.queries.mixed.choosing import cells_of, model_of, numbers_for, solver_for
from einpgm.runtime.request import Request

_PASSED_ON = "memory_limit", "backend", "lowering"
_VANISHING = 800.0  # the log of a ratio that no float64 holds


class Mixture:
    """A request's Gaussian variables, solved for each state of their switches: the discrete parents with gaps.

    Their densities are log likelihoods for the discrete part, whose posteriors then weigh their moments.
    """

    def __init__(
        self,
        request: Request,
        options: Mapping[str, Any],
        groups: Sequence[Group] = (),
        sweep: Sweep = Sweep.SMOOTH,
        after: Ending | None = None,
        foreign: Sequence[Array] = (),
    ) -> None:
        self.request, self.options, self.model = request, options, model_of(request)
        if isinstance(request.order, tuple) and not request.structure.gaussians.isdisjoint(request.order):
            raise QueryError("order= is for the discrete variables. The planner orders the Gaussian ones.")
        earlier = [*after.last.values(), *(x for x, _ in after.message.values())] if after else []
        self.numbers = numbers_for(request, list(filter(is_foreign, [*earlier, *foreign])))
        self.xp, compiled = self.numbers.xp, options.get("_compiled")
        cells = cells_of(request.evidence, request.rows)
        cells = {v: concrete(x) for v, x in cells.items()} if self.xp is np else cells
        self.rows = Rows(request.rows, cells, request.chain.lengths if request.chain else None, after=after)
        solver = solver_for(request, cells, tuple(groups), sweep, compiled, after)
        if compiled is not None and compiled._is_rehearsing:
            solver.rehearse(self.model, self.rows, self.numbers)
        self.solution, self.layout = solver.solve(self.model, self.rows, self.numbers), solver.layout
        self.structure = self.layout.question.step
        self.has_discrete = len(self.model.continuous) < len(self.model.variables)
        self.penalty: Array | None = None  # for each case; see `_with_atoms`
        self.log_weights: dict[Group, Array] = {}  # (states, rows)
        for switches, logs in self._with_atoms(self.solution.densities()).items():
            self._weigh(switches, logs)
            if (now := self.at_first(switches)) is not None:  # the first step has no use for weights on the one before
                self._weigh(now[0], self.xp.where(self.rows.is_first, logs[now[1]], 0))

    def _weigh(self, switches: Group, logs: Array) -> None:
        self.log_weights[switches] = self.log_weights[switches] + logs if switches in self.log_weights else logs

    def at_first(self, switches: Group) -> tuple[Group, np.ndarray] | None:
        """If the first step lacks some switches: the others, and the state of all that stands for each of theirs."""
        now = tuple(v for v in switches if v not in self.layout.now)
        if now == switches or self.rows.after is not None:
            return None
        return now, np.arange(self.layout.size(now)) * self.layout.size(switches[len(now) :])

    def names(self, group: Group) -> tuple[str, ...]:
        return tuple(self.structure.variables[v] for v in group)

    def by_case(self, values: Array) -> Array:
        """Summed over the steps of each sequence."""
        if self.rows.lengths is None or not self.rows.count:
            return values
        return np.add.reduceat(values, self.rows.starts) if self.xp is np else by_segment(values, self.rows.lengths)

    def by_row(self, values: Array) -> Array:
        return values if self.rows.lengths is None else self.xp.repeat(values, self.rows.lengths, 0)

    def _with_atoms(self, densities: dict[Group, tuple[Array, Array | None]]) -> dict[Group, Array]:
        """A component in which a cell is certain beats any in which it has only a density.

        So each atom that a component lacks costs it a penalty, large enough that nothing else can make up for it within
        float64. Where the evidence leaves no other choice, `log_density` gives the penalty back.
        """
        xp, lacks = self.xp, {}
        for switches, (logs, atoms) in densities.items():
            if switches and atoms is not None:
                atoms = stop_gradient(atoms)
                lack = xp.where(logs > -np.inf, xp.max(xp.where(logs > -np.inf, atoms, 0), 0) - atoms, 0)
                if is_traced(lack) or concrete(lack).any():
                    lacks[switches] = lack
        found = {switches: logs for switches, (logs, _) in densities.items()}
        if not lacks:
            return found
        self.penalty = 2 * self.by_case(self._reach([logs for key, logs in found.items() if key])) + _VANISHING
        return found | {key: found[key] - lack * self.by_row(self.penalty) for key, lack in lacks.items()}

    def _reach(self, logs: list[Array]) -> Array:
        """For each row, a bound on the size of any finite log score."""
        xp, of, evidence = self.xp, self.numbers.of, self.request.evidence

        def largest(x: Array) -> Array:
            return xp.max(xp.where(x > -np.inf, xp.abs(x), 0), 0)

        def log(x: Array) -> Array:
            return xp.log(xp.where(x > 0, x, 1))

        networks = networks_of(self.model._discrete)
        tables = [of(table).reshape(-1) for network in networks for table in network._factorised()._tables]
        bounds = [2 * largest(log(table)) + 2 * math.log(len(table)) for table in tables]  # which may need normalising
        bounds += map(largest, [*logs, *(of(x).T for x in evidence.log_weights.values())])
        return stop_gradient(sum(bounds + [largest(log(of(x).T)) for x in evidence.weights.values()]))

    def penalties(self, discrete: Array) -> Array:
        """How many were taken off each of these log scores of the discrete part."""
        if self.penalty is None:
            return 0
        return stop_gradient(self.xp.round(self.xp.where(discrete > -np.inf, -discrete, 0) / self.penalty))

    @cached_property
    def alone(self) -> Array:
        """For each case, the log density of the parts that have no switches."""
        logs = self.log_weights.get(())
        return self.xp.zeros(self.request.cases, self.numbers.dtype) if logs is None else self.by_case(logs[0])

    def log_density(self, discrete: Array | None) -> Array:
        """For each case, given the discrete part's log score if there is one."""
        if discrete is None:
            return self.alone
        discrete = self.numbers.of(discrete).reshape(-1)
        return self.alone + (discrete if self.penalty is None else discrete + self.penalty * self.penalties(discrete))

    def arguments(self) -> dict[str, Any]:
        """The evidence of the discrete part, as keywords for a verb."""
        evidence, sizes, found = self.request.evidence, self.structure.sizes, dict[str, Any]()
        logs = {site.scope: x for site, x in evidence.log_weights.items()}
        for switches, x in self.log_weights.items():
            if switches:
                logs[switches] = self.numbers.of(logs[switches]) + x.T if switches in logs else x.T
        weights = {site.scope: x for site, x in evidence.weights.items()}
        for key, given in ("likelihoods", weights), ("log_likelihoods", logs):
            found[key] = {
                self.names(group): x.reshape(*x.shape[: len(x) == evidence.rows], *(sizes[v] for v in group))
                for group, x in given.items()
            }
        codes = evidence.codes
        if not evidence.variables and evidence.rows is not None:
            codes = np.zeros((evidence.rows, 0), np.int8)
        found["evidence"] = Codes(
            codes if len(codes) == evidence.rows else codes[0], self.names(tuple(evidence.variables))
        )
        if (chain := self.request.chain) is not None:
            found |= {"lengths": chain.lengths, "_ids": chain.ids}
        return found

    def ask(self, verb: Callable[..., Any], model: Model | None = None, **arguments: Any) -> Any:
        """Of the discrete part. Whether the evidence is possible is left to the caller to say."""
        model, order = model or self.model._discrete, self.request.order
        settled = {key: self.options[key] for key in _PASSED_ON if key in self.options}
        settled |= {"backend": self.numbers.backend} if self.xp is not np else {}
        if isinstance(order, tuple):
            settled["order"] = self.names(order)
        elif order is not None:
            settled["order"] = order
        settled |= {key: arguments.pop(key) for key in arguments.keys() & {"targets", "groups"}}
        given = self.arguments() | arguments
        with unchecked():
            if (compiled := self.options.get("_compiled")) is None:
                return verb(model, **given, **settled)
            return compiled._of_discrete(verb, model, list(map(self.names, filter(None, self.log_weights))), settled)(
                **given
            )

    def wanted(self) -> list[Group]:
        """The groups of switches whose posteriors weigh some moments."""
        groups = list(filter(None, self.layout.switches))
        return list(dict.fromkeys(groups + [now[0] for x in groups if (now := self.at_first(x)) and now[0]]))

    def weights(self, switches: Group, posteriors: Mapping[Group, Array]) -> Array:
        """The posterior of some switches, given those of `wanted`. Those that the first step lacks are in state 0."""
        if (now := self.at_first(switches)) is None:
            return posteriors[switches]
        size, stride = self.layout.size(switches), self.layout.size(switches[len(now[0]) :])
        first = posteriors[now[0]][np.arange(size) // stride] if now[0] else 1
        is_own = (np.arange(size) % stride == 0)[:, None] & self.rows.is_first
        return posteriors[switches] + first * self.numbers.of(is_own)

    def moments(self, g: int, weights: Mapping[Group, Array]) -> Array:
        """The means and then the covariances of group `g`, with a column for each row."""
        each, size = self.solution.moments(g), len(self.layout.question.groups[g])
        if not self.layout.switches[g]:
            return each[0]
        p, means = weights[self.layout.switches[g]][:, None], each[:, :size]
        mean = (p * means).sum(0)
        mean = mean + (p * (means - mean)).sum(0)  # so that a cell that was observed comes back as it was
        apart = means - mean
        spread = (apart[:, :, None] * apart[:, None]).reshape(len(each), size * size, self.rows.count)
        return self.xp.concatenate([mean, (p * (each[:, size:] + spread)).sum(0)])
