"""The best discrete states, and draws of every variable. Each is given the plain verb for the discrete part."""

from typing import Any

import numpy as np

from einpgm.arrays import Array, concrete, is_jax, with_usual_promotion
from einpgm.errors import QueryError, listing
from einpgm.gaussian.layouts import Sweep
from einpgm.gaussian.solving import Rows
from einpgm.queries.answer import Answer, labels_of
from einpgm.queries.dispatch import check_possible
from einpgm.queries.mixed.choosing import normals, solver_for
from einpgm.queries.mixed.mixture import Mixture
from einpgm.queries.mixed.posteriors import Verb
from einpgm.queries.mixed.rows import Asked
from einpgm.queries.states import Assignment
from einpgm.runtime.limits import check_result_fits
from einpgm.runtime.request import Request


def _discrete_targets(request: Request, are_named: bool) -> tuple[int, ...]:
    structure = request.structure
    targets = tuple(v for v in request.question.targets if v not in structure.gaussians)
    continuous = [structure.variables[v] for v in request.question.targets if v in structure.gaussians]
    if (are_named and continuous) or not structure.discrete.variables:
        raise QueryError(
            f"Only discrete variables have a best state; Gaussian ones are integrated out: {listing(continuous, 4)}."
            " For those, use marginals; where no discrete parent is unknown, a mean is also the most probable value."
        )
    return targets


@with_usual_promotion
def map_query(verb: Verb, asked: Asked, are_named: bool) -> Assignment:
    request, targets = asked.request, _discrete_targets(asked.request, are_named)
    mixture = Mixture(request, asked.options)
    best = mixture.ask(verb, targets=mixture.names(targets) if are_named else None)
    by_row = mixture.by_row(mixture.log_density(best.log_score))
    entries = mixture.xp.where(by_row > -np.inf, best._answer.entries, np.nan)
    found = Answer(*asked.shown(by_row[0] if request.evidence.rows is None else by_row, entries, np.nan))
    return Assignment(found, targets, found.per_case(found.log_partition))


@with_usual_promotion
def top_k(verb: Verb, asked: Asked, k: int, are_named: bool) -> list[Assignment]:
    request, targets = asked.request, _discrete_targets(asked.request, are_named)
    mixture = Mixture(request, asked.options)
    best = mixture.ask(verb, k=max(k, 1), targets=mixture.names(targets) if are_named else None)
    scores = [float(concrete(mixture.log_density(x.log_score))[0]) for x in best]
    check_possible(scores[0], None)
    penalties = [float(concrete(mixture.penalties(mixture.numbers.of([x.log_score]))).sum()) for x in best]
    return [
        Assignment(Answer(labels_of(request), score, x._answer.entries), targets, score)
        for x, score, penalty in zip(best[:k], scores, penalties)
        if penalty == penalties[0]  # the others lack an atom, so they have probability zero
    ]


@with_usual_promotion
def sample(verb: Verb, asked: Asked, n: int, seed: Any) -> Answer:
    """The discrete variables first. Given those, the posterior mean under intercepts with noise added is a draw."""
    request, gaussians = asked.request, sorted(asked.request.structure.gaussians)
    count, targets = request.rows, request.question.targets
    check_result_fits(24 * count * n * len(request.structure.variables))
    mixture = Mixture(request, asked.options, foreign=[seed] * is_jax(seed))
    xp, drawn, logs = mixture.xp, dict[int, Array](), None
    if mixture.has_discrete:
        states = mixture.ask(verb, n=n, seed=seed)._answer
        drawn = dict(zip(map(request.structure.index.__getitem__, mixture.model._discrete.variables), states.entries))
        logs = states.log_partition[::n] if n else np.zeros(count)
        logs = logs if request.chain is None else logs[mixture.rows.starts]
    by_row = xp.repeat(mixture.by_row(mixture.log_density(logs)), n, 0)
    if wanted := [v for v in targets if v in request.structure.gaussians]:
        # A result has each row's draws together, but a sequence needs its rows together.
        order = np.arange(count * n).reshape(count, n).T.ravel()
        cells = {v: x[order // max(n, 1)] for v, x in mixture.rows.cells.items()}
        cells |= {v: xp.fmax(x, 0)[order] for v, x in drawn.items()}
        lengths = np.tile(request.chain.lengths, n) if request.chain else None
        rows = Rows(count * n, cells, lengths, dict(zip(gaussians, normals(seed, (len(gaussians), count * n)))))
        compiled = asked.options.get("_compiled")
        solver = solver_for(request, cells, tuple(zip(wanted)), Sweep.SMOOTH, compiled, is_drawn=True)
        if compiled is not None and compiled._is_rehearsing:
            solver.rehearse(mixture.model, rows, mixture.numbers)
        means = solver.solve(mixture.model, rows, mixture.numbers).outputs[: 2 * len(wanted) : 2]
        drawn |= dict(zip(wanted, means.reshape(len(wanted), n, count).swapaxes(1, 2).reshape(len(wanted), count * n)))
    entries = xp.stack([drawn[v] for v in targets]) if targets else xp.zeros((0, count * n), by_row.dtype)
    return Answer(*asked.shown(by_row, xp.where(by_row > -np.inf, entries, np.nan), np.nan, n))
