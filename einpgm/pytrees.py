"""Makes models, codes and results pytrees as soon as JAX is imported, without importing it."""

import importlib.util
import json
import sys
from functools import partial
from typing import Any

from einpgm.evidence import Codes
from einpgm.model import BayesianNetwork, DynamicMarkovNetwork, DynamicNetwork, MarkovNetwork, Model
from einpgm.model.decisions import InfluenceDiagram
from einpgm.queries import Assignment, Distribution, Marginals, Moments, Samples
from einpgm.queries.answer import Answer
from einpgm.queries.chains.answering import ChainAnswer
from einpgm.queries.on_host import HostAnswer
from einpgm.queries.results import posterior_of
lazy from einpgm.queries.mixed.answers import MixedAnswer


def register(jax: Any) -> None:
    # This import adds to the key of jit's cache. Left until a query, it would make the caller's function compile twice.
    importlib.import_module("jax.extend")
    tree = jax.tree_util

    def flattened(model: Model) -> Any:
        return ((), model) if model._is_frozen else (model._tables, model._skeleton)

    def with_keys(model: Model) -> Any:
        is_named = isinstance(model, BayesianNetwork | InfluenceDiagram)
        keys = map(tree.DictKey, model._owners if is_named else range(len(model._tables)))
        tables, static = flattened(model)
        return list(zip(keys, tables)), static

    for kind in BayesianNetwork, MarkovNetwork, DynamicNetwork, DynamicMarkovNetwork, InfluenceDiagram:
        tree.register_pytree_with_keys(kind, with_keys, partial(_model, kind), flattened)
    tree.register_pytree_node(Codes, lambda codes: ((codes.array,), codes.columns), _codes)
    importlib.import_module("jax.export").register_pytree_node_serialization(
        Codes,
        serialized_name="einpgm.Codes",
        serialize_auxdata=lambda columns: json.dumps(columns).encode(),
        deserialize_auxdata=lambda text: tuple(json.loads(text)),
    )
    leaves, static = ["log_partition", "entries", "logs"], ["labels", "model", "memory_limit"]
    tree.register_dataclass(HostAnswer, leaves, static)
    tree.register_dataclass(ChainAnswer, [*leaves, "total", "endings"], [*static, "carried", "ids"])
    tree.register_pytree_node(
        Marginals, lambda x: ((x._answer,), x._targets), lambda targets, answer: Marginals(answer[0], targets)
    )
    tree.register_dataclass(Answer, ["log_partition", "entries"], ["labels"])
    tree.register_dataclass(
        MixedAnswer, ["log_partition", "entries", "parts", "rows", "stream"], ["labels", "step", "ids"]
    )
    for result in Distribution, Moments:
        tree.register_pytree_node(result, _own_entries, lambda targets, answer: posterior_of(answer[0], targets, 0))
    tree.register_pytree_node(
        Assignment,
        lambda x: ((x._answer, x.log_score), x._targets),
        lambda targets, leaves: Assignment(leaves[0], targets, leaves[1]),
    )
    tree.register_pytree_node(
        Samples, lambda x: ((x._answer,), (x._targets, x._shape)), lambda static, answer: Samples(answer[0], *static)
    )


def _model(kind: type[Model], static: Any, tables: Any) -> Model:
    return static if isinstance(static, Model) else kind._from(static, tables, checked=False)


def _codes(columns: tuple[str, ...], leaves: Any) -> Codes:
    codes = object.__new__(Codes)
    vars(codes).update(array=leaves[0], columns=columns)
    return codes


def _own_entries(x: Distribution) -> Any:
    """One of several marginals leaves the others' entries behind."""
    return (x._answer.narrowed(x._span) if x._is_part else x._answer,), x._targets


class _AfterJax:
    """An import hook that lets JAX load as usual, and then registers with it."""

    searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "jax" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    register(module)

            spec.loader.exec_module = exec_module
        return spec


def register_when_possible() -> None:
    if sys.modules.get("jax") is not None:
        register(importlib.import_module("jax"))  # which waits, if another thread is still importing it
    else:
        sys.meta_path.insert(0, _AfterJax())
