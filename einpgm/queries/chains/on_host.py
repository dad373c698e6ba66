"""Sweeps with NumPy or Numba, on batches of sequences whose messages stay in cache."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from einpgm import loading
from einpgm.arrays import Array, concrete
from einpgm.backends.base import LANES
from einpgm.backends.numba import TAPE
from einpgm.backends.numpy.repeating import stepwise
from einpgm.evidence.sequences import Chain, Ending
from einpgm.program import Name, Role, Signature
from einpgm.program.repeat import Scan, Source, message_names
from einpgm.progress import progress
from einpgm.queries import on_host
from einpgm.queries.chains.passes import Passes, Sweep
from einpgm.runtime.binding import feed_of
from einpgm.runtime.levels import check_resolved, levelled
from einpgm.runtime.limits import check_result_fits
from einpgm.runtime.request import Request
from einpgm.threads import cores, in_threads

_BATCH_ENTRIES = 1 << 20


def answers(request: Request, chain: Chain, width: int, _: Request) -> tuple[Ending, np.ndarray]:
    """Where the sweep forward left each sequence, and each row's packed answers."""
    check_result_fits(8 * chain.answered * width)
    out = np.empty((chain.answered, width))
    if not chain.answered:
        return Ending(np.zeros(0), np.zeros((0, 0))), out

    def solve(passes: Passes, sequences: slice, rows: slice) -> tuple[np.ndarray, Array]:
        answered = slice(sequences.start * chain.ahead, sequences.stop * chain.ahead) if chain.ahead else rows
        return passes.answers(chain.ahead, out[answered])[0], passes.last

    logs, messages = in_batches(request, chain, solve)
    return Ending(logs, np.concatenate(messages)), out


def in_batches[T](
    request: Request, chain: Chain, solve: Callable[[Passes, slice, slice], tuple[np.ndarray, T]]
) -> tuple[np.ndarray, list[T]]:
    """`solve` is told which sequences and rows a batch has, and returns their ln Z and something more."""
    on_host.fetch(request.evidence)
    count, sizes = len(chain.lengths), request.structure.sizes
    ends = np.append(0, np.cumsum(chain.spans)) * chain.draws
    width = math.prod(sizes[v] for v in chain.model._interface) + sum(
        x.shape[1] for x in request.evidence.vectors.values()
    )
    longest = width * chain.draws * int(chain.spans.max(initial=1))
    check_result_fits(8 * longest)
    # Lanes stay busy on unequal sequences only if there are several for each.
    size = LANES * max(1 if ends[-1] * width == count * longest else 4, _BATCH_ENTRIES // (LANES * longest))
    size = min(
        size, LANES * -(-count // (LANES * cores())), (request.memory_limit or 1 << 31) // (16 * cores() * longest)
    )
    firsts = range(0, count, max(1, size))

    def batch(first: int) -> tuple[np.ndarray, T]:
        sequences = slice(first, min(first + firsts.step, count))
        rows, part = (
            slice(ends[sequences.start], ends[sequences.stop]),
            replace(chain, lengths=chain.lengths[sequences]),
        )
        evidence, levels = levelled(request.evidence.part(rows, rows.stop - rows.start))
        after = concrete(chain.after[0].message[sequences]) if chain.after else None
        passes = Passes(replace(request, evidence=evidence), *part.layout, partial(_sweep, len(firsts)), after)
        logs, more = solve(passes, sequences, rows)
        if not evidence.log_weights:
            return logs, more
        if request.question.targets:
            check_resolved(logs, "sequence", first)
        level, is_later = np.zeros(rows.stop - rows.start), np.ones(rows.stop - rows.start, bool)
        is_later[passes.starts] = after is not None
        for site, taken in levels.items():
            level += taken if set(passes.past).isdisjoint(site.scope) else np.where(is_later, taken, 0)
        return logs + part.totals(level), more

    def share(k: int, threads: int) -> list[tuple[np.ndarray, T]]:
        mine, done = firsts[len(firsts) * k // threads : len(firsts) * (k + 1) // threads], []
        with progress(len(mine), "batches", k == 0 and ends[-1] * width**2 > 1e10) as advance:
            for first in mine:
                done.append(batch(first))
                advance(1)
        return done

    threads = max(1, min(cores(), len(firsts), ends[-1] * width // 50_000))
    solved = [pair for done in in_threads(share, threads) for pair in done]
    return np.concatenate([np.zeros(0), *(logs for logs, _ in solved)]), [more for _, more in solved]


def _sweep(batches: int, sweep: Sweep, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    request, lengths, firsts = replace(sweep.request, repeat=sweep.repeat), sweep.lengths, np.zeros(len(sweep.starts))
    if not lengths.any():
        return firsts, sweep.carry, kept
    prepared = request.source.prepared(request, len(lengths), batches * max(1, lengths.mean()))
    executable = prepared.executable(len(lengths))
    names, given, before, carry = _sources(executable.program.signature, sweep)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    carried = 0 if sweep.ends else carry.values.shape[1]
    scan = Scan(sweep.starts, lengths, order, sweep.stride, given, before, carry, carried, firsts, kept)
    if executable in prepared.worth_generating and lengths.max() > 1:
        program, tables = prepared.choice.plan.program, request.model._concrete_tables()
        scan = loading.load("einpgm.backends.generated.repeating").run(program, tables, sweep.repeat, names, scan)
    if not len(scan.order):
        return firsts, carry.values, kept
    if executable.engine is TAPE:
        loading.load("einpgm.backends.numba.repeating").run(prepared.without_logs, executable, scan)
    else:
        stepwise(executable, scan, prepared.choice.limit)
    return firsts, carry.values, kept


def _sources(signature: Signature, sweep: Sweep) -> tuple[tuple[Name, ...], Source, Source, Source]:
    """The names of a step's evidence; and what it reads from its row, from the row before, and from the last step."""
    repeat, entries = sweep.repeat, np.arange(signature.entries + 1, dtype=np.uint64)
    none, spare = entries[:0], entries[-1:]
    earlier, carried = (
        [none, none] if k is None else [entries[signature.spans[name]] for name in message_names(k)]
        for k in (repeat.earlier, repeat.carried)
    )
    if repeat.carried_codes:  # codes have no logs
        carried = [entries[[signature.codes[v] for v in repeat.carried_codes]], spare.repeat(len(repeat.carried_codes))]
    evidence = [x for x in signature.inputs if x.role not in (Role.MESSAGE, Role.LOG_MESSAGE)]
    names = [(x.role, x.key) for x in evidence if x.role is not Role.CODE or x.key not in repeat.carried_codes]
    by_row, inputs = np.concatenate([none, *(entries[signature.spans[name]] for name in names)]), signature.only(names)
    is_spared = not inputs.codes.keys() >= set(sweep.request.evidence.variables)  # for a column that it does not read
    given = np.empty((sweep.request.rows, len(by_row) + is_spared))
    rows = sweep.starts[sweep.lengths > 0] if sweep.lengths.max() == 1 else slice(None)  # a first step reads few
    visited = given[rows]
    feed_of(inputs, sweep.request.evidence)(visited.T, rows)
    given[rows] = visited
    before = Source(given if sweep.before is None else sweep.before, *earlier)
    return (
        tuple(names),
        Source(given, by_row, none),
        before,
        Source(np.array(sweep.carry, np.float64, order="C"), *carried),
    )
