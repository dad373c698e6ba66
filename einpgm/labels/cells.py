"""Which state a cell means. Training, scoring and labelled tables all go by this one rule."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from einpgm.errors import EvidenceError, listing

Label = Hashable
MISSING, UNKNOWN = -1, -2
DEFAULT_MARKS = ("", "?", "*", "NA", "N/A")

# What pandas' readers turn into nulls by default.
_PANDAS_NULLS = (
    "#N/A|#N/A N/A|#NA|-1.#IND|-1.#QNAN|-NaN|-nan|1.#IND|1.#QNAN|<NA>|N/A|NA|NULL|NaN|None|n/a|nan|null".split("|")
)


def marks_of(missing: object) -> tuple[Label, ...]:
    if missing is None:
        return DEFAULT_MARKS
    marks = tuple(missing) if isinstance(missing, Iterable) and not isinstance(missing, str | Mapping) else (missing,)
    if not all(isinstance(mark, Hashable) for mark in marks):
        raise EvidenceError(f"missing= is one list of marks for all the columns; got {missing!r:.80}.")
    return marks


def code_of(value: object, states: Sequence[Label], marks: Sequence[Label] = ()) -> int:
    """The index of the one state that `value` can mean, else MISSING or UNKNOWN."""
    return states.index(value) if type(value) is str and value in states else codes_of([value], states, marks)[0]


def codes_of(values: Iterable[object], states: Sequence[Label], marks: Sequence[Label] = ()) -> list[int]:
    """`code_of` each value, in time linear in the values and the states."""
    exact, codes, loose = {state: i for i, state in enumerate(states)}, [], None
    for value in values:
        if is_null(value):
            codes.append(MISSING)
        elif isinstance(value, Hashable) and value in exact:
            codes.append(exact[value])
        else:
            loose = loose or (_by_spelling(*states), _by_spelling(*marks))
            codes.append(_loosely(value, *loose))
    return codes


def is_null(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def number_in(value: object) -> float | None:
    """The number that a cell is or spells, if any. A float32 gives the number that it prints as."""
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, str | Real | Decimal):
        return None
    if isinstance(value, str) and "_" in value:
        return None
    try:
        return float(str(value) if isinstance(value, np.float32 | np.float16) else value)
    except ValueError, OverflowError:
        return None


def label_of(value: object) -> Label:
    """A cell as a state: a plain Python value, without what its column's type did to it."""
    if isinstance(value, str):
        return str(value.strip() or value)
    if isinstance(value, float | np.floating | Decimal):
        if float(value).is_integer():  # gaps turn integers into floats
            return int(value)
        number = float(str(value))
        was_float32 = len(str(number)) > 13 and float(np.float32(number)) == number
        return float(str(np.float32(number))) if was_float32 else number
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def one_for_each_state(labels: Iterable[Label]) -> tuple[Label, ...]:
    """One of each group of labels that `code_of` would take for each other, whatever their order."""
    groups: dict[object, list[Label]] = {}
    for label in labels:
        text, folded, number = _spellings(label, as_cell=False)
        is_code = re.match(r"0\d", str(text))  # 007 beside 7 is another code
        groups.setdefault(folded if number is None or is_code else number, []).append(label)
    return tuple(label for key, group in groups.items() for label in _kept(key, group))


def _kept(key: object, group: list[Label]) -> list[Label]:
    if len(group) == 1:
        return group
    if re.fullmatch(r"(([a-z])\2)+", str(key)) and not all(str(x).isupper() or str(x).islower() for x in group):
        return group  # genotypes, such as AA, Aa and aa
    return [min(group, key=lambda label: (isinstance(label, str), len(str(label)), str(label).swapcase()))]


@lru_cache(maxsize=4096)
def lost_by_pandas(states: tuple[Label, ...]) -> tuple[int, ...]:
    """The states that a cell of a file can mean, and that pandas would have read as a null."""
    return tuple(sorted({code for code in codes_of(_PANDAS_NULLS, states, DEFAULT_MARKS) if code >= 0}))


Spellings = list[dict[object, list[int]]]


def _loosely(value: object, states: Spellings, marks: Spellings) -> int:
    if type(value).__name__ == "Interval":  # of pandas, whose text is the label of the state made from it
        value = str(value)
    if not isinstance(value, str | int | float | Decimal | np.generic):
        return UNKNOWN
    for spelling, state_level, mark_level in zip(_spellings(value), states, marks):
        if spelling is None:
            continue
        if found := state_level.get(spelling):
            return found[0] if len(found) == 1 else UNKNOWN
        if spelling in mark_level and (spelling != "na" or mark_level is marks[0]):  # Na is sodium
            return MISSING
    return UNKNOWN


def _spellings(value: object, as_cell: bool = True) -> tuple[str | None, str | None, Decimal | None]:
    """Ever looser forms of a label: without the spaces around it, without letter case, and as a number.

    A cell that a reader has parsed no longer shows how it was spelled, so it has only the looser forms.
    """
    text = str(value).strip()
    folded, number = unicodedata.normalize("NFC", text.casefold()), _number(text)
    if isinstance(value, str) or not as_cell:
        return text, folded, number
    return None, folded if number is None else None, number


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or "_" in text:
        return None
    if not -30 < number.adjusted() < 7:
        return number
    # Undo a float's rounding: a float32 0.1 widens to 0.10000000149011612, and 0.1 + 0.2 is 0.30000000000000004.
    is_rounded = len(number.as_tuple().digits) > max(12, number.adjusted() + 9)
    return Decimal(str(single)) if float(single := np.float32(number)) == float(number) or is_rounded else number


@lru_cache(maxsize=4096, typed=True)
def _by_spelling(*labels: Label) -> Spellings:
    levels: Spellings = [{}, {}, {}]
    for i, label in enumerate(labels):
        for level, spelling in zip(levels, _spellings(label, as_cell=False)):
            level.setdefault(spelling, []).append(i)
    return levels


def unknown_state(column: object, value: Any, states: Sequence[Label], row: int | None = None) -> EvidenceError:
    value = value.item() if isinstance(value, np.generic) else value
    where = f"Evidence for {column!r}" if row is None else f"In row {row}, the column {column!r}"
    return EvidenceError(f"{where} has {value!r}, which is not exactly one of its states: {listing(states, 40)}.", row)


def labelled(states: Sequence[Label], codes: np.ndarray) -> Any:
    """A label for each code, with None for -1."""
    return np.array([*states, None], object)[codes]
