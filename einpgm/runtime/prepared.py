"""A prepared query: a plan with its executables. It never changes, and running it builds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np

from einpgm import costs, loading
from einpgm.backends import base, numba
from einpgm.backends.base import Executable, Tables
from einpgm.backends.numba import TAPE, Effort
from einpgm.backends.numpy import dense
from einpgm.backends.numpy.dense import DENSE, Dense
from einpgm.evidence import Evidence
from einpgm.model import Structure
from einpgm.planning import Plan, Question
from einpgm.program import Program, Role
from einpgm.program.packing import logs_of, values_of
from einpgm.runtime.binding import feed_of
from einpgm.runtime.choosing import Choice, Use, choose, tape_too_large
from einpgm.runtime.limits import check_fits, check_result_fits
from einpgm.runtime.request import Request
from einpgm.runtime.slices import Numbers, combined
from einpgm.runtime.totals import summing_tape
from einpgm.threads import cores


@dataclass(frozen=True, eq=False)
class Prepared:
    structure: Structure
    choice: Choice
    use: Use
    for_few: Executable
    for_many: Executable
    without_logs: Executable | None = None  # for a repeated block on the tape
    worth_generating: tuple[Executable, ...] = ()  # those that then only take over where plain floats fail

    @property
    def question(self) -> Question:
        return self.choice.whole.question

    @property
    def is_on_numpy(self) -> bool:
        return self.for_many.engine is DENSE

    def answers(self, question: Question) -> bool:
        """Whether its outputs are the question's, with no more."""
        return self.question.kind == question.kind and self.question.targets == question.targets

    def executable(self, rows: int) -> Executable:
        return self.for_few if rows < base.LANES else self.for_many

    def seconds(self, rows: int) -> float:
        return self.executable(rows).footprint.seconds(rows, self.choice.limit)

    @property
    def held_bytes(self) -> int:
        footprints = [executable.footprint for executable in {self.for_few, self.for_many}]
        return sum(x.shared_bytes + cores() * min(x.thread_bytes, 1 << 26) for x in footprints)

    def run(self, evidence: Evidence, rows: int) -> Numbers:
        plan, limit = self.choice.plan, self.choice.limit
        check_result_fits(8 * rows * plan.program.output_starts[-1])
        if plan.question.cut:
            return combined(self.structure, plan, limit, partial(self._slice, evidence, rows), evidence.noise)
        return self._slice(evidence, rows, limit)

    def _slice(self, evidence: Evidence, rows: int, limit: int, cut: Sequence[int] = ()) -> Numbers:
        executable = self.executable(rows)
        feed = feed_of(executable.program.signature, evidence, {(Role.CUT, 0): np.array([cut])} if cut else None)
        matrix, may_be_packed = base.run(executable, feed, rows, limit)
        # A copy, so that keeping the log evidence does not keep every posterior alive.
        log_partition, entries = matrix[0].copy(), matrix[1:]
        if (log_partition[0] if rows == 1 else log_partition.min(initial=0)) == -np.inf:
            entries[:, log_partition == -np.inf] = np.nan
        if may_be_packed and (entries < 0).any():
            with np.errstate(all="ignore"):
                return log_partition, values_of(entries), logs_of(entries)
        return log_partition, entries, None


def prepare(request: Request, plan: Plan, use: Use, unroll: bool = False) -> Prepared:
    tables = request.model._concrete_tables()
    choice = choose(request, plan, tables, use)
    program, limit, repeat = choice.plan.program, choice.limit, request.repeat
    program = repeat.specialised(program) if repeat and repeat.earlier is not None else program
    effort = Effort.UNROLL if unroll and choice.effort else choice.effort
    tape = _tape(request, program, tables, choice._replace(effort=effort))
    if tape is None and request.backend == "numba" and TAPE in choice.engines:
        raise tape_too_large(program, limit)
    if tape is None:
        check_fits(dense.estimate(program), limit)

    def fastest(rows: int) -> Executable:
        """The tape's time was a guess until now."""
        estimate = dense.estimate(program).footprint
        on_numpy = estimate.seconds(rows, limit) if estimate.least_bytes <= limit else np.inf
        best = (
            tape if tape and (request.backend == "numba" or tape.footprint.seconds(rows, limit) < on_numpy) else plain
        )
        least, forced = numba.narrow_least(program) if choice.narrow else None, request.backend == "narrow"
        if least and choice.narrow and (forced or 2 * least.seconds(rows, limit) < best.footprint.seconds(rows, limit)):
            return _numba("narrow.engine").Narrow(program, tables, best, choice.narrow.footprint, forced)
        return best

    plain = Dense(program, tables)
    executables = [fastest(rows) for rows in sorted({min(use.calls), max(use.calls)})]
    if request.is_single and executables[-1] is tape and not choice.plan.question.cut:
        executables.append(_numba("single").Single.of(tape) or tape)
    quick = _tape(request, repeat.specialised(program, logs=False), tables, choice) or tape if repeat and tape else None
    generating = tuple(x for x in executables if repeat and _repays_generating(request, x, use, limit))
    return Prepared(request.model._structure, choice, use, executables[0], executables[-1], quick, generating)


def _repays_generating(request: Request, executable: Executable, use: Use, limit: int) -> bool:
    """The code is compiled once for a structure, so it is expected to serve several calls."""
    program = executable.program
    row_seconds = 2 * (costs.GENERATED_TERM * sum(program.work) + costs.GENERATED_ENTRY * sum(program.entries))
    seconds = sum(calls * executable.footprint.seconds(rows, limit) for rows, calls in use.calls.items())
    seconds += use.rows * costs.TAPE_OUTPUT * program.signature.entries  # which are gathered one by one
    saving = seconds - use.rows * row_seconds
    return request.backend == "auto" and loading.numba_works() and saving > max(seconds / 3, costs.GENERATING / 16)


def _tape(request: Request, program: Program, tables: Tables, choice: Choice) -> Executable | None:
    if TAPE not in choice.engines:
        return None
    if request.question.kind == "derivatives":
        return summing_tape(program, tables, choice.limit)
    tape = _numba("tape").build(program, tables, choice.limit, choice.effort)
    return tape if tape and tape.footprint.least_bytes <= choice.limit else None


def _numba(name: str) -> ModuleType:
    return loading.load(f"einpgm.backends.numba.{name}")
