"""JSON read strictly: each field has its type, none is repeated, and none goes unread."""

import json
from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import TypeVar, cast

import numpy as np

from einpgm.errors import FormatError, ModelError, listing
from einpgm.formats.source import MOST_ENTRIES, MOST_PARTS, MOST_STATES
from einpgm.formats.text_file import TextFile

Json = object
T = TypeVar("T")
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}
_INFINITE = ("inf", "-inf")  # JSON has no such numbers


def check_size(text: str) -> None:
    """Before parsing, since a few characters can make an object of a hundred bytes."""
    for count, most, what in [
        (text.count("[") + text.count("{"), MOST_PARTS, "lists and objects"),
        (text.count('"') // 2, 2 * MOST_STATES, "strings"),
        (text.count(","), MOST_ENTRIES, "entries"),
    ]:
        if count > most:
            raise ModelError(f"the file is over the limit of {most:,} {what}.")


def loaded(file: TextFile) -> Json:
    check_size(text := "".join(file.pieces()))
    if file.has_stray(text):
        raise ModelError(file.blaming_the_encoding("a byte cannot be decoded."))
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise FormatError(f"{file.name}, line {error.lineno}: bad JSON at column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise ModelError("the JSON is nested too deeply.") from None
    except ValueError as error:  # such as an integer of thousands of digits
        raise ModelError(str(error)) from None


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ModelError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.80} is given twice.")
    return fields


class Record:
    """A JSON object whose fields are taken one by one."""

    def __init__(self, fields: Json, place: str) -> None:
        self.place, self._inner = place, list[Record]()
        if not isinstance(fields, dict):
            raise self.error("must be an object")
        self._fields: dict[str, Json] = fields
        if isinstance(name := fields.get("name"), str):
            self.place += f" ({name!r:.80})"

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def error(self, cause: str) -> ModelError:
        return ModelError(f"{self.place} {cause}.")

    def take(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self._fields.pop(key, default)
        if kind not in (type(value), object):
            raise self.error(f"needs {key!r}, which is {_KINDS[kind]}")
        return cast(T, value)

    def choice(self, key: str, options: Sequence[str]) -> str:
        if (value := self.take(key, str)) not in options:
            raise self.error(f"has the {key} {value!r:.80}, but this release knows only {listing(options)}")
        return value

    def items(self, key: str, kind: type[T]) -> list[T]:
        if not set(map(type, found := self.take(key, list))) <= {kind}:
            raise self.error(f"needs {_KINDS[kind]} for each of its {key!r}")
        return found

    def labels(self, key: str) -> list[Json]:
        infinite = [{"number": text} for text in _INFINITE]
        return [float(x["number"]) if x in infinite else x for x in self.take(key, list)]

    def floats(self, key: str) -> np.ndarray:
        found = self.take(key, list)
        if (kinds := set(map(type, found)) - {int, float}) and not (
            kinds == {str} and all(x in _INFINITE for x in found if type(x) is str)
        ):
            raise self.error(f"needs a number for each entry of {key!r}")
        try:
            return np.fromiter(map(float, found), np.float64, len(found))
        except OverflowError:
            raise self.error(f"has a number in {key!r} that is too large") from None

    def array(self, key: str, shape: Sequence[int], signed: bool = False) -> np.ndarray:
        """With the last axis fastest."""
        if (found := self.floats(key)).size != prod(shape):
            raise self.error(f"needs {prod(shape):,} numbers in {key!r}, not {found.size:,}")
        if not ((found >= (-np.inf if signed else 0)) & (found < np.inf)).all():
            raise self.error(f"has a number in {key!r} that is {'infinite' if signed else 'negative or not finite'}")
        return found.reshape(shape)

    def record(self, key: str) -> Record | None:
        if key not in self:
            return None
        self._inner.append(Record(self.take(key, dict), f"{key!r} in {self.place}"))
        return self._inner[-1]

    def records(self, key: str) -> list[Record]:
        found = [Record(fields, f"{key}[{k}]") for k, fields in enumerate(self.take(key, list))]
        self._inner += found
        return found

    def finish(self) -> None:
        """A field that nothing took, here or further in, may have a meaning that would be lost."""
        if self._fields:
            raise self.error(f"has fields that this release does not know there: {listing(list(self._fields)):.200}")
        for inner in self._inner:
            inner.finish()
