"""A verb that waits for its evidence, which Dask brings a part at a time."""

from collections.abc import Callable
from typing import Any

from einpgm.evidence import read_evidence
from einpgm.evidence.unknown import Report
from einpgm.model import Model


class Job:
    """A verb, with all its arguments but the evidence."""

    def __init__(self, verb: Callable[..., Any], model: Model, options: dict[str, Any]) -> None:
        self.verb, self.model, self.options = verb, model, options

    def answer(self, part: object, number: int) -> Any:
        seed = {"seed": [*self.options["seed"], number]} if "seed" in self.options else {}
        return self.verb(self.model, evidence=part, **self.options | seed)

    def unknown(self, part: object) -> Report:
        options = {name: self.options[name] for name in self.options.keys() & {"ignore", "missing", "unknown"}}
        return dict(read_evidence(self.model._structure, part, **options).origin.unknown)
