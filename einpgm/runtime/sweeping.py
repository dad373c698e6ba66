"""A sweep as one pure function of a framework's arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from einpgm.arrays import Array, concrete, is_jax, is_traced, stop_gradient
from einpgm.backends.wide import RESOLVED
from einpgm.program import Name, Role
from einpgm.program.loops import Kind, loop_of
from einpgm.program.packing import joined, split
from einpgm.program.repeat import Repeat, message_names
from einpgm.runtime.traced import WEIGHTS, Arrays, Recipe, scaled


class Shape(NamedTuple):
    """What is fixed about a sweep, beside its recipe."""

    repeat: Repeat
    rows: int
    stride: int
    kept: int  # entries of each row
    ends: bool  # whether nothing is carried on
    has_answers: bool  # whether the query has any beside ln Z
    keeps_messages: bool  # which stay split into weights and log weights, as `before` has them


def swept(
    run: Callable[..., Any],
    xp: Any,
    recipe: Recipe,
    shape: Shape,
    arrays: Arrays,
    starts: Array,
    lengths: Array,
    carry: Array,
    before: Array | None,
) -> tuple[Array, Array, Array]:
    """Each sequence's ln Z and its last carry, and each row's first answers. Messages and posteriors are packed."""
    program, decodes, dtype = recipe.plan.program, recipe.plan.question.decodes, recipe.dtype
    repeat, rows, stride, kept, ends, has_answers, keeps_messages = shape
    weights = [name for name in program.signature.spans if name[0] in WEIGHTS]
    shared, noise = arrays.shared(weights, rows), [name for name in program.signature.spans if name[0] is Role.NOISE]
    raw_logs = [name for name in weights if name not in shared and name[0] is Role.LOG_WEIGHTS]  # see `Loop.raw_logs`
    groups = [[name] for name in weights if name not in (*shared, *raw_logs)] + [noise] * bool(noise)
    coded = [v for v in program.signature.codes if v not in repeat.carried_codes]
    given = scaled(xp, recipe, arrays, coded, [names[:1] for names in groups], shared)

    def each_row(x: Array) -> Array:
        return xp.asarray(x, dtype) if x.shape[0] == rows else xp.broadcast_to(xp.asarray(x, dtype), (rows, x.shape[1]))

    def message(packed: Array) -> Array:
        return xp.concatenate(split(stop_gradient(packed) if decodes else packed), 1)

    inputs: list[tuple[Any, Kind, Array]] = [(names, Kind.ROW, each_row(x)) for names, x in zip(groups, given.vectors)]
    inputs += [([name], Kind.ROW, each_row(xp.asarray(arrays.vectors[name]))) for name in raw_logs]
    if coded:
        inputs.append(([(Role.CODE, v) for v in coded], Kind.ROW, each_row(given.codes)))
    if repeat.earlier is not None:
        inputs.append(
            (
                message_names(repeat.earlier),
                Kind.ROW,
                xp.roll(stop_gradient(before) if decodes else before, abs(stride), 0),
            )
        )
    carry, kind = xp.asarray(carry, dtype), Kind.SEQUENCE if ends else Kind.CARRIED
    if repeat.carried_codes:
        inputs.append(([(Role.CODE, v) for v in repeat.carried_codes], kind, carry))
    elif repeat.carried is not None:
        inputs.append((message_names(repeat.carried), kind, message(carry)))
    inputs.append((shared, Kind.SHARED, given.shared))

    layout: tuple[tuple[tuple[Name, ...], Kind], ...] = tuple((tuple(names), kind) for names, kind, _ in inputs)
    loop = loop_of(program, recipe.constants, layout, kept, 0 if ends else carry.shape[1], stride, decodes)
    course = each_row(given.bound.reshape(-1, 1)), xp.asarray(starts, np.int32), xp.asarray(lengths, np.int32)
    arguments = each_row(given.level[:, None]), *(x for _, _, x in inputs)
    totals, answers, last = run(*course, *arguments, loop=loop, settings=recipe.settings)
    if not decodes:
        answers, last = answers if keeps_messages else _packed(answers), _packed(last)
    return _total(xp, totals[:, 0], totals[:, 1], has_answers), carry if ends else last, answers


def _packed(both: Array) -> Array:
    half = both.shape[1] // 2
    return joined(both[:, :half], both[:, half:]) if half else both


def _total(xp: Any, first: Array, level: Array, has_answers: bool) -> Array:
    """ln Z. Where the evidence forces logs so large that rounding would decide the rest, its derivative is NaN.

    So is it, if there are answers, which are then NaN too.
    """
    total = first + level
    if (
        not is_jax(total)
        and not is_traced(total)
        and abs(concrete(first)).max() <= RESOLVED
        and not xp.isnan(total).any()
    ):
        return total
    is_unresolved = xp.isfinite(first) & (xp.abs(first) > RESOLVED)
    poison = xp.astype(xp.where(is_unresolved | xp.isnan(level), np.nan, 1), total.dtype)
    return total * poison if has_answers else xp.where(is_unresolved, stop_gradient(total), total * poison)
