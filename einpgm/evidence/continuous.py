"""The cells of a Gaussian variable, as numbers with NaN for a gap."""

from collections.abc import Callable, Hashable

import numpy as np

from einpgm.arrays import Array, concrete, is_foreign, is_traced, kind_of, namespace, with_usual_promotion
from einpgm.errors import EvidenceError
from einpgm.evidence.unknown import Report, plain, set_aside
from einpgm.labels.cells import MISSING, UNKNOWN, codes_of, marks_of, number_in
from einpgm.labels.frames import Column, factorise, numbers_of


@with_usual_promotion
def read_numbers(
    name: Hashable, column: Column, missing: object, report: Report | None, is_case: bool = False
) -> Array:
    """A cell that is no finite number goes into the `report` if there is one."""
    marks = marks_of(missing)
    cell: Callable[..., object]
    if is_foreign(column) and kind_of(column) in "iuf":
        numbers = column * 1.0
    else:
        column = concrete(column) if is_foreign(column) else column
        if isinstance(column, list | tuple) and set(map(type, column)) <= {int, float}:
            column = np.array(column)
        numbers = numbers_of(column, [mark for mark in marks if isinstance(mark, str)])
    if numbers is None:
        values, keys = factorise(name, column)
        found = [np.inf if number is None else number for number in map(number_in, values)]
        by_key = np.append(np.where(np.equal(codes_of(values, (), marks), MISSING), np.nan, found), np.nan)
        numbers, cell = by_key[keys], values.__getitem__
    else:
        keys, cell = None, float
        for mark in filter(lambda x: x is not None, map(number_in, marks)) if missing is not None else ():
            numbers = namespace(numbers).where(numbers == mark, np.nan, numbers)
    if is_traced(numbers) or not (is_wrong := np.isinf(concrete(numbers))).any():
        return numbers
    keys, row = concrete(numbers) if keys is None else keys, int(is_wrong.argmax())
    if report is None:
        where = f"Evidence for {name!r}" if is_case else f"In row {row}, the column {name!r}"
        message = f"{where} has {plain(cell(keys[row]))!r}, but the variable is Gaussian, so it takes a finite number."
        raise EvidenceError(message, None if is_case else row)
    set_aside(report, name, np.where(is_wrong, UNKNOWN, 0), keys, cell)
    return namespace(numbers).where(is_wrong, np.nan, numbers)


def has_no_gaps(numbers: Array) -> bool:
    if is_traced(numbers):
        return False
    numbers = concrete(numbers)
    return not (np.isnan(numbers[:256]).any() or np.isnan(numbers).any())  # the first few usually settle it
