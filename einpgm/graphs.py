"""Our functions inside `torch.compile`, which must see their tensors without tracing their Python.

A call is described by constants, and is made by one function of tensors that the compiler takes as it is.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

_TENSORS = frozenset("codes entropy log_evidence log_partition log_score log_values stacked values".split())
_MOMENTS = "mean", "variance"
_PLAIN = str, int, float, range, type(None)
_known: dict[int, object] = {}  # by id; they last as long as a graph may need them


class Pending:
    """A model or a result that the graph makes when a tensor is read from it. Outside the graph, it stands for it."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], kind: str
    ) -> None:
        self._call, self._kind = (function, args, keywords), kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        is_tensor = name in _TENSORS or name in _MOMENTS
        is_method = self._kind == "Marginals" and name in ("values", "entropy", *_MOMENTS)
        return called(_attribute, (self, name), {}, "Tensor" if is_tensor and not is_method else None)

    def __getitem__(self, key: Any) -> Any:
        return called(_item, (self, key), {}, {"Marginals": "Distribution", "Distribution": "Tensor"}.get(self._kind))

    def __iter__(self) -> Any:
        return iter(called(list, (self,), {}, None))

    def __len__(self) -> int:
        return called(len, (self,), {}, None)

    def __repr__(self) -> str:
        return called(repr, (self,), {}, None)


def called(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], kind: str | None) -> Any:
    """`kind` names the class of the result. Without one, or if an argument could change unseen, the graph breaks."""
    tensors: list[Any] = []
    call = Pending(function, args, keywords, kind or "")
    description = _described(call, tensors) if kind and torch.compiler.is_dynamo_compiling() else None
    if description is None or not tensors:
        return _outside(call)
    return _inside(description, *tensors) if kind == "Tensor" else call


def _attribute(x: Any, name: str) -> Any:
    return getattr(x, name)


def _item(x: Any, key: Any) -> Any:
    return x[key]


@torch.compiler.disable
def _outside(x: Any) -> Any:
    if not isinstance(x, Pending):
        return x
    function, args, keywords = x._call
    return function(*map(_outside, args), **keywords)


def _described(x: Any, tensors: list[Any]) -> tuple[Any, ...] | None:
    if isinstance(x, torch.Tensor):
        tensors.append(x)
        return "tensor", len(tensors) - 1
    if isinstance(x, _PLAIN):
        return ("list", *[("plain", k) for k in x]) if isinstance(x, range) else ("plain", x)
    if isinstance(x, Pending):
        kind, parts = "call", list(x._call)
    elif type(x).__name__ == "Codes":
        kind, parts = "call", [type(x), (x.array, x.columns), {}]
    elif type(x) in (list, tuple, dict):
        kind, parts = type(x).__name__, list(x.items() if isinstance(x, dict) else x)
    elif callable(x) or hasattr(type(x), "_foreign_tables"):
        key = _key_of(x)
        return ("known", key) if key else None
    else:
        return None
    descriptions = [_described(part, tensors) for part in parts]
    return None if None in descriptions else (kind, *descriptions)


@torch.compiler.assume_constant_result
def _key_of(x: Any) -> int:
    """Of a function or a model, which never changes unless it holds tensors."""
    if getattr(getattr(x, "model", x), "_foreign_tables", None):
        return 0
    _known[id(x)] = x
    return id(x)


@torch.compiler.allow_in_graph
def _inside(description: tuple[Any, ...], *tensors: Any) -> Any:
    kind, *parts = description
    if kind == "tensor":  # a plan is for one shape, so no size stays a symbol
        return tensors[parts[0]].view(list(map(int, tensors[parts[0]].shape)))
    if kind == "plain":
        return guard_scalar(parts[0]) if isinstance(parts[0], torch.SymInt | torch.SymFloat) else parts[0]
    if kind == "known":
        return _known[parts[0]]
    parts = [_inside(part, *tensors) for part in parts]
    return (
        parts[0](*parts[1], **parts[2]) if kind == "call" else {"list": list, "tuple": tuple, "dict": dict}[kind](parts)
    )
