"""The data of Hugin's continuous nodes: `normal (3 - 0.5 * D, 0.25)` for each state of the discrete parents."""

import math
import re
from collections.abc import Sequence

import numpy as np

from einpgm.formats.braces import Statement
from einpgm.formats.builder import Builder

_NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_NAME = r"[^\W0-9]\w*+"
_NORMAL = re.compile(rf"[\s(),]*+normal\s*+\(([^(),]*+),\s*+([-+]?+{_NUMBER})\s*+\)", re.IGNORECASE)
_TERM = re.compile(
    rf"([-+\s]*+)(?:(?P<a>{_NUMBER})(?:\s*+\*\s*+(?P<x>{_NAME}))?|(?P<y>{_NAME})(?:\s*+\*\s*+(?P<b>[-+]?{_NUMBER}))?)\s*+"
)


def normals(builder: Builder, data: Statement, name: str, inputs: Sequence[str], shape: Sequence[int]) -> np.ndarray:
    """With a last axis for the intercept, the variance and the weight of each of `inputs`."""
    rows, end, count = list[list[float]](), 0, math.prod(shape)
    column = {own: k for k, own in enumerate(inputs, 2)}
    while len(rows) <= count and (match := _NORMAL.match(data.text, end)):
        end, row = match.end(), [0.0, float(match[2]), *[0.0] * len(inputs)]
        for variable, weight in _terms(builder, data.place, name, match[1]):
            if variable is not None and variable not in column:
                raise builder.error(
                    data.place, f"the mean of {name!r} has {variable!r:.80}, which is no continuous parent."
                )
            row[0 if variable is None else column[variable]] += weight
        if row[1] < 0 or not all(map(math.isfinite, row)):
            raise builder.error(data.place, f"{name!r} needs finite numbers, and a variance that is not negative.")
        rows.append(row)
    if len(rows) <= count and (rest := data.text[end:].lstrip("(), \t\r\n")):
        raise builder.error(data.place, f"expected 'normal (mean, variance)' for {name!r}, but found {rest[:40]!r}.")
    if len(rows) != count:
        found = "more" if len(rows) > count else len(rows)
        raise builder.error(data.place, f"{name!r} needs {count} normal distributions here, not {found}.")
    return np.array(rows).reshape(*shape, -1)


def _terms(builder: Builder, place: int, name: str, mean: str) -> list[tuple[str | None, float]]:
    """Each variable, or None for a constant, with its weight."""
    terms, end = list[tuple[str | None, float]](), 0
    while end < len(mean) or not terms:
        match = _TERM.match(mean, end)
        if not match or (end and not match[1].strip()):
            raise builder.error(
                place, f"the mean of {name!r} is not a sum of terms like 0.5 * x: {mean.strip()!r:.80}."
            )
        terms.append((match["x"] or match["y"], (-1) ** match[1].count("-") * float(match["a"] or match["b"] or 1)))
        end = match.end()
    return terms
