"""Each verb as sweeps forward and backward in time, for any back end.

A message is a joint weight over the variables that one step passes to the next. Messages and posteriors are
packed, as in `program.packing`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, namespace
from einpgm.backends.layout import chosen
from einpgm.errors import QueryError
from einpgm.evidence import Evidence
from einpgm.model import Dynamic
from einpgm.planning import Question, Stage
from einpgm.program import Name, Op
from einpgm.program.packing import split, values_of
from einpgm.program.repeat import Repeat, message_names
from einpgm.runtime.request import Request


class Sweep(NamedTuple):
    """Asks one step's question at the rows starts[s] + k * stride, for each k below lengths[s]."""

    request: Request
    starts: np.ndarray
    lengths: Array
    stride: int
    carry: Array  # (sequences, width): replaced at each step by the last answers, and given as the last message
    before: Array | None = None  # (rows, width): the row one step earlier is the first message
    carried_codes: tuple[int, ...] = ()  # the variables whose codes are carried in place of a message
    ends: bool = False  # whether nothing is carried on
    keeps_messages: bool = False  # for another sweep's `before`, so that they may have any form

    @property
    def repeat(self) -> Repeat:
        messages = len(self.request.question.messages)
        carried = None if self.carried_codes or not messages else messages - 1
        return Repeat(None if self.before is None else 0, carried, self.carried_codes)


# Also takes an array of shape (rows, count), and puts each row's first answers into it.
# Returns each sequence's sum of ln Z, its last carry, and that array.
Sweeper = Callable[[Sweep, Array], tuple[Array, Array, Array]]


@dataclass
class Passes:
    """A request's sequences, whose rows are `stride` apart."""

    request: Request
    starts: np.ndarray
    lengths: Array
    stride: int
    sweep: Sweeper
    after: Array | None = None  # the message from the step before each sequence's first, if there is one
    last: Array | None = None  # the message that the sweep forward left

    @property
    def model(self) -> Dynamic:
        assert self.request.chain is not None
        return self.request.chain.model

    @property
    def now(self) -> tuple[int, ...]:
        return self.model._interface

    @property
    def past(self) -> tuple[int, ...]:
        return tuple(range(len(self.model.variables), len(self.model._step.variables)))

    @cached_property
    def shape(self) -> list[int]:
        """Of a message."""
        return [self.model._structure.sizes[v] for v in self.now]

    @cached_property
    def question(self) -> Question:
        """The request's, with nothing sliced that a message has to hold."""
        asked = self.request.question
        gappy = {*asked.gappy, *set(asked.sliced).intersection(self.now)}
        return asked._replace(sliced=tuple(v for v in asked.sliced if v not in gappy), gappy=tuple(sorted(gappy)))

    def answers(self, ahead: int | None, into: Array) -> tuple[Array, Array]:
        """ln Z of each sequence, and `into` with each row's answers. See `Chain` for `ahead`."""
        question = self.question
        if question.kind == "joint" and not question.targets:
            return self.forward(0)[0], into
        if question.decodes:
            return self.decoded(into)
        if ahead is not None:
            return self.filtered(ahead, into)
        logs, _, before = self.forward(math.prod(self.shape))
        if question.kind == "joint":
            question = question._replace(kind="joints", groups=(question.targets,))
        first, later = question._replace(messages=(self.now,)), question._replace(messages=(self.past, self.now))
        if set(self.past).isdisjoint(question.targets):
            return logs, self.backward(first, later._replace(reply=True), self.ones(), before, into)
        _, carry, into = self.sweep(
            self.later(later._replace(reply=True), self.ones(), True)._replace(before=before), into
        )
        return logs, self.with_first_joints(first, carry, into)

    def with_first_joints(self, question: Question, carry: Array, into: Array) -> Array:
        """A group that spans two steps has zeros at the first."""
        sizes, groups = self.model._step._structure.sizes, question.groups
        within = [set(self.past).isdisjoint(group) for group in groups]
        columns = np.repeat(within, [math.prod(sizes[v] for v in group) for group in groups])
        groups = tuple(compress(groups, within))
        found = np.zeros((self.request.rows, columns.sum()))
        if groups:
            question = question._replace(groups=groups, targets=tuple(sorted(set().union(*groups))))
            found = self.sweep(self.first(question, carry)._replace(ends=True), found)[2]
        if (xp := namespace(into)) is np:
            into[self.starts] = 0
            into[np.ix_(self.starts, columns)] = found[self.starts]
            return into
        order = np.where(columns, np.cumsum(columns) - 1, -1)  # the last column is zero
        return into + xp.concatenate([found, 0 * found[:, :1]], 1)[:, order] if groups else into

    def messages(self) -> tuple[Array, Array, Array]:
        """ln Z of each sequence; and for each row, the message forward from it and the message back from it."""
        logs, _, forward = self.forward(math.prod(self.shape))
        question = self.question._replace(kind="joint", targets=self.past, messages=(self.now,))
        return logs, forward, self.sweep(self.later(question, self.ones(), back=True), np.ones(forward.shape))[2]

    def ones(self) -> np.ndarray:
        return np.ones((len(self.starts), math.prod(self.shape)))

    def first(self, question: Question, carry: Array) -> Sweep:
        return Sweep(self.asking(self.model.initial, question), self.starts, np.ones(len(self.starts), int), 1, carry)

    def later(self, question: Question, carry: Array, back: bool = False) -> Sweep:
        request, stride = self.asking(self.model._step, question), self.stride
        starts = self.starts + stride * (self.lengths - 1 if back else 1)
        return Sweep(request, starts, self.lengths - 1, -stride if back else stride, carry)

    def asking(self, network: Any, question: Question) -> Request:
        model, evidence = network._factorised(), self.request.evidence
        noise = evidence.noise[:, : len(model.variables)] if question.kind == "sample" else None  # type: ignore[index]
        count = len(network.variables)  # the first step has no use for weights on the one before it
        weights, logs = (
            {site: x for site, x in given.items() if max(site.scope, default=0) < count}
            for given in (evidence.weights, evidence.log_weights)
        )
        question = question._replace(weighted=tuple(sorted(weights)), log_weighted=tuple(sorted(logs)))
        evidence = replace(evidence, noise=noise, weights=weights, log_weights=logs)
        return replace(self.request, model=model, question=question, evidence=evidence)

    def onward(self, question: Question, into: Array, keeps_messages: bool = False) -> tuple[Array, Array, Array]:
        """Sweep forward with a question whose last answer is the message."""
        stages = tuple(stage._replace(variables=stage.variables + self.past) for stage in question.stages)
        later = question._replace(messages=(self.past,), stages=stages)
        if self.after is None:
            first, carry, into = self.sweep(
                self.first(question, self.ones())._replace(keeps_messages=keeps_messages), into
            )
            sweep = self.later(later, carry)
        else:
            first, sweep = 0, self.later(later, self.after)._replace(starts=self.starts, lengths=self.lengths)
        rest, self.last, into = self.sweep(sweep._replace(keeps_messages=keeps_messages), into)
        if self.request.structure.directed:  # the previous step's variables have uniform tables, which messages replace
            xp = namespace(rest)
            rest = rest + xp.asarray(sweep.lengths, rest.dtype) * math.log(math.prod(self.shape))
        return first + rest, self.last, into

    def forward(self, kept: int, maximised: tuple[int, ...] = ()) -> tuple[Array, Array, Array]:
        stages = (Stage(Op.MAX, maximised),) if maximised else ()
        question = self.question._replace(kind="joint", targets=self.now, groups=(), stages=stages)
        return self.onward(question, np.zeros((self.request.rows, kept)), keeps_messages=True)

    def backward(self, first: Question, later: Question, carry: Array, before: Array, into: Array) -> Array:
        codes = self.now * first.decodes
        _, carry, into = self.sweep(self.later(later, carry, True)._replace(before=before, carried_codes=codes), into)
        return self.sweep(self.first(first, carry)._replace(carried_codes=codes, ends=True), into)[2]

    def filtered(self, ahead: int, into: Array) -> tuple[Array, Array]:
        groups = (*((v,) for v in self.question.targets), self.now)
        targets = tuple(sorted(set().union(*groups)))
        if not ahead:
            logs, _, into = self.onward(self.question._replace(kind="joints", targets=targets, groups=groups), into)
            return logs, into
        logs, carry, _ = self.forward(0)
        request = replace(
            self.request,
            model=self.model._step._factorised(),
            question=Question("joints", targets, groups=groups, messages=(self.past,)),
            evidence=Evidence(np.zeros((1, 0), np.int8), [], [], len(into)),
        )
        steps = np.full(len(self.starts), ahead)
        return logs, self.sweep(Sweep(request, np.arange(len(steps)) * ahead, steps, 1, carry), into)[2]

    def decoded(self, into: Array) -> tuple[Array, Array]:
        """Choose the last step's interface from its message, and each step's other states given the next one's."""
        question, asked, best = self.question, self.request.question, self.question.kind == "map"
        if best and (summed := set(self.now).difference(asked.targets, asked.sliced)):
            raise QueryError(
                f"{self.model.variables[min(summed)]!r} carries over from step to step, so the best sequence can be"
                " found only if it is a target or is observed at every step. For a short sequence, query unroll(steps)."
            )
        logs, last, before = self.forward(math.prod(self.shape), tuple({*asked.targets, *self.now}) * best)
        xp, noise = namespace(last), self.request.evidence.noise
        weights, ends = values_of(last), self.stride * (self.lengths - 1) + self.starts
        uniform = None if noise is None else xp.asarray(noise[:, self.now[0]])[ends]
        codes = xp.unravel_index(xp.astype(chosen(weights.T, uniform), int), self.shape)
        with np.errstate(divide="ignore"):
            logs = logs + xp.log(xp.max(weights, 1)) if best else logs
        gappy = tuple(v for v in question.gappy if v not in self.now)
        first = question._replace(sliced=tuple(sorted(question.sliced + self.now)), gappy=gappy)
        later = first._replace(targets=first.targets + self.past, messages=(self.past,))
        return logs, self.backward(first, later, xp.astype(xp.stack(codes, 1), last.dtype), before, into)


def as_inputs(*messages: Array) -> dict[Name, Array]:
    """Packed messages, in the question's order."""
    return {name: part for k, packed in enumerate(messages) for name, part in zip(message_names(k), split(packed))}
