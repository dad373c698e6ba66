"""What the writers share: numbers and labels as text that reads back exactly, or a refusal."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from einpgm.errors import FormatError
from einpgm.model import Model

_TEXT = "[^\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]+"  # what XML allows


def printed_rows(table: np.ndarray, separator: str = " ") -> Iterator[str]:
    """Each row along the last axis, in the shortest digits that give the same float64."""
    for row in table.reshape(-1, table.shape[-1] if table.ndim else 1):
        yield separator.join(map(repr, row.tolist()))


def require(names: Iterable[str], pattern: str, rule: str) -> None:
    for name in names:
        if not re.fullmatch(pattern, name):
            raise FormatError(f"{name!r:.80} would not survive: {rule}. Rename it, or choose another format.")


def labels_of(model: Model) -> dict[str, list[str]]:
    """Each variable's states as text."""
    labels = {name: list(map(str, states)) for name, states in model.states.items()}
    for name in *labels, *getattr(model, "utilities", ()):
        texts = labels.get(name, [])
        if len(set(texts)) < len(texts):
            raise FormatError(f"two states of {name!r} have the same text. Rename one.")
        for text in name, model.display_names.get(name, name), *texts:
            if not re.fullmatch(_TEXT, text):
                raise FormatError(f"{text!r:.80}, in {name!r:.80}, is empty or holds a control character. Rename it.")
    return labels
