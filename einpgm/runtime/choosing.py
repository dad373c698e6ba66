"""Chooses the plan and the engines that should take the least time in all, for the use that is expected."""

import math
import sys
from collections.abc import Mapping
from typing import NamedTuple

from einpgm import costs, loading, machine
from einpgm.backends import numba
from einpgm.backends.base import Engine, Estimate, Tables
from einpgm.backends.numba import NARROW, TAPE, Effort
from einpgm.backends.numpy import dense
from einpgm.backends.numpy.dense import DENSE
from einpgm.errors import TooLargeError
from einpgm.planning import OrderSearch, Plan, Question
from einpgm.program import Program
from einpgm.runtime.limits import SMALL, check_fits, check_result_fits, size_text
from einpgm.runtime.request import Request
from einpgm.runtime.slices import fitted

_MOST_TERMS = 1e9  # that are worth lowering to a tape in the hope that most are zero


class Use(NamedTuple):
    calls: Mapping[int, float]  # how many are expected, by their rows
    seen: float | None = None  # the share of the cells that are there, in columns with gaps, if it is known
    loading: float = 1  # the share of the time of loading compiled code that counts against it
    lasting: bool = False  # whether it is to serve for long, whatever the evidence

    @property
    def rows(self) -> float:
        return sum(rows * calls for rows, calls in self.calls.items())

    def search(self, question: Question, dense: bool = False, density: float = 1) -> OrderSearch:
        """Its price is rounded, so that similar uses share a plan. A tape runs only a `density` of the terms."""
        paid = ((min(rows, costs.BUILDING_ROWS + density * rows), calls) for rows, calls in self.calls.items())
        price = sum(calls * costs.term_seconds(rows, not question.is_joint) for rows, calls in paid)
        return OrderSearch(2.0 ** (round(2 * math.log2(price)) / 2), dense=dense)


class Choice(NamedTuple):
    whole: Plan
    plan: Plan  # the same, cut into slices if one row does not fit
    limit: int  # bytes
    engines: tuple[Engine, ...]  # the narrow one comes first, and leaves some rows to the next
    narrow: Estimate | None = None
    effort: Effort = Effort.NONE


def choose(request: Request, whole: Plan, tables: Tables, use: Use) -> Choice:
    limit = _memory_limit(request, whole.program)
    plan = whole if _is_summed(request) else fitted(request.model._structure, whole, limit)
    program, backend = plan.program, request.backend if loading.numba_works() else "numpy"
    on_numpy, may_tape = Choice(whole, plan, limit, (DENSE,)), sum(program.scalar_work) < _MOST_TERMS
    if backend != "numba" or not may_tape:
        check_fits(dense.estimate(program), limit)
    if backend == "numba" and not may_tape:
        raise tape_too_large(program, limit)

    def seconds(estimate: Estimate, module: str = "") -> float:
        running = (calls * estimate.footprint.seconds(rows, limit) for rows, calls in use.calls.items())
        return estimate.building_seconds + sum(running) + (_loading_seconds(module, plan, use) if module else 0)

    # A tape is built within the limit too, so the slices of a plan that barely fits have no room for one.
    best, choice = seconds(dense.estimate(program)), on_numpy
    if backend == "numpy" or (backend == "auto" and (plan.question.cut or best < _loading_seconds("tape", plan, use))):
        return on_numpy
    density = numba.density(tables, program)
    tape = numba.tape_estimate(program, density)
    if backend == "numba" or (backend == "auto" and may_tape and seconds(tape, "tape") < best):
        best, choice = seconds(tape, "tape"), _on_tape(request, on_numpy, tape, use)
    if backend == "narrow":
        NARROW.check(program)
        return on_numpy._replace(engines=(NARROW, DENSE), narrow=numba.narrow_estimate(program, density, use.seen))
    least = numba.narrow_least(program)
    if backend == "numba" or _is_summed(request) or NARROW.lack(program) or least.least_bytes > limit:
        return choice
    if not use.lasting and 2 * seconds(Estimate(least, 0)) > best:
        return choice
    narrow = numba.narrow_estimate(program, density, use.seen)
    if use.seen is not None and 1.5 * seconds(narrow, "narrow.engine") < best:
        return on_numpy._replace(engines=(NARROW, DENSE), narrow=narrow)
    return choice._replace(engines=(NARROW, *choice.engines), narrow=narrow) if use.lasting else choice


def _loading_seconds(module: str, plan: Plan, use: Use) -> float:
    has_llvm = "einpgm.compiler" in sys.modules or use.search(plan.question).anneals(plan.tree)
    has_kernel = f"einpgm.backends.numba.{module}" in sys.modules
    return use.loading * (costs.LOADING_LLVM * (not has_llvm) + costs.LOADING_A_KERNEL * (not has_kernel))


def _is_summed(request: Request) -> bool:
    """Over time, or over the rows."""
    return request.repeat is not None or request.question.kind == "derivatives"


def _on_tape(request: Request, choice: Choice, tape: Estimate, use: Use) -> Choice:
    rows = sum(calls * max(rows, costs.TAPE_LONE_ROW) for rows, calls in use.calls.items())
    seconds, loading = rows * tape.footprint.row_seconds, use.loading * costs.LOADING_A_KERNEL
    repays = {
        Effort.MERGE: rows > costs.MERGING_ROWS and seconds > 10 * loading,
        Effort.POLISH: use.lasting or (rows > costs.POLISHING_ROWS and seconds > 20 * loading),
        Effort.UNROLL: max(use.calls) > costs.UNROLLING_ROWS,
    }
    effort = Effort.NONE if _is_summed(request) else max(filter(repays.get, repays), default=Effort.NONE)
    return choice._replace(engines=(TAPE,), effort=effort)


def tape_too_large(program: Program, limit: int) -> TooLargeError:
    return TooLargeError(
        f"A tape of up to {sum(program.scalar_work):.2g} terms does not fit in {size_text(limit)}."
        " Use backend='auto', which runs large steps densely, or raise memory_limit."
    )


def _memory_limit(request: Request, program: Program) -> int:
    """By default, half of what the result leaves."""
    check_result_fits(result := 8 * request.rows * (1 if _is_summed(request) else program.output_starts[-1]))
    if request.memory_limit is not None:
        return request.memory_limit
    if 800 * sum(program.scalar_work) < SMALL:  # not worth asking the system
        return SMALL
    return max(SMALL, (machine.available_memory() - result) // 2)
