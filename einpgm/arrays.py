"""Telling the arrays of JAX and PyTorch from others, without importing either."""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, cast

import numpy as np

Array = Any  # a NumPy array, a JAX array, a JAX tracer or a PyTorch tensor
_NATIVE = frozenset([np.ndarray, np.float64])  # which a warm call meets many times


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, getattr(jax, "Array", ()))


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


def is_foreign(value: object) -> bool:
    """Whether it is an array of JAX or PyTorch."""
    return type(value) not in _NATIVE and (is_jax(value) or is_torch(value))


def namespace(*arrays: Array) -> Any:
    """NumPy, or its like in the framework of any of the arrays."""
    for x in filter(is_foreign, arrays):
        return x.__array_namespace__() if is_jax(x) else import_module("einpgm.tensors").on(x.device)
    return np


def is_traced(value: object) -> bool:
    """Whether `value` stands for numbers that are not known yet, so that it cannot be checked."""
    if type(value) in _NATIVE or not is_foreign(value):
        return False
    if is_jax(value):
        return isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ()))
    torch = sys.modules["torch"]
    return torch._C._functorch.is_functorch_wrapped_tensor(value) or torch._subclasses.fake_tensor.is_fake(value)


def kind_of(x: Array) -> str:
    """NumPy's letter for its kind of numbers."""
    if type(x) is np.ndarray or not is_foreign(x):
        return x.dtype.kind
    return next((name[0] for name in ("float", "uint", "int", "bool") if name in str(x.dtype)), "c")


def has_derivative(x: Array) -> bool:
    """Whether one may be taken with respect to it."""
    if is_torch(x) and x.requires_grad and sys.modules["torch"].is_grad_enabled():
        return True
    return is_traced(x) and kind_of(x) == "f"


def concrete(x: Array, dtype: Any = None) -> np.ndarray:
    """An array that is not traced, as NumPy's."""
    if type(x) is not np.ndarray and is_torch(x):
        with sys.modules["torch"]._C._DisableFuncTorch():  # which would wrap each result, if a transform is running
            x = (x.float() if "bfloat" in str(x.dtype) else x).numpy(force=True)
    return np.asarray(x, dtype)


def is_staging() -> bool:
    """Whether a `jit`, or something like it, is tracing this call."""
    jax: Any = sys.modules.get("jax")
    return hasattr(jax, "numpy") and is_traced(jax.lax.stop_gradient(np.float32(0)) + jax.numpy.float32(0))


def stop_gradient(x: Array) -> Array:
    return sys.modules["jax"].lax.stop_gradient(x) if is_jax(x) else x.detach() if is_torch(x) else x


def by_segment(x: Array, counts: np.ndarray, maximum: bool = False) -> Array:
    """The sum, or the maximum, of each run of so many entries, which are not negative."""
    owners = np.repeat(np.arange(len(counts)), counts)
    if is_torch(x):
        return namespace(x).by_segment(x, owners, len(counts), maximum)
    ops = sys.modules["jax"].ops
    return (ops.segment_max if maximum else ops.segment_sum)(x, owners, len(counts), indices_are_sorted=True)


def with_usual_promotion[F: Callable[..., Any]](function: F) -> F:
    """Our JAX code mixes types and ranks as NumPy does, whatever the caller has set for their own."""

    @wraps(function)
    def wrapped(*args: object, **keywords: object) -> object:
        jax: Any = sys.modules.get("jax")
        if not hasattr(jax, "numpy"):  # absent, or still being imported
            return function(*args, **keywords)
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return function(*args, **keywords)

    return cast(F, wrapped)


def fits(x: np.ndarray, dtype: Any) -> bool:
    """Whether that type holds all of these weights as normal numbers."""
    info = np.finfo(dtype)
    return bool(x.max(initial=0) <= info.max and x.min(initial=1, where=x > 0) >= info.tiny)


def largest_derivative(itemsize: int) -> float:
    """A derivative at a zero can have any size. It must stay finite, since it may yet be multiplied by that zero."""
    return float(np.finfo(f"f{itemsize}").max) / 16
