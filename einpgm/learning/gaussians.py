"""EM for a model with Gaussian nodes. Their M step is a regression, which on complete rows is the whole fit."""

import functools
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from einpgm.errors import OUR_FILES, ModelError, QueryError, listing
from einpgm.labels.names import names_in
from einpgm.learning import starts
from einpgm.learning.chunks import BY_ROW, Chunk
from einpgm.learning.em import Expected, Iteration, Problem
from einpgm.learning.expectations import expectations, families_of
from einpgm.learning.regressions import Sums, regressed, together
from einpgm.learning.sources import Source
from einpgm.model import BayesianNetwork

_KINDS = "intercept", "variance", "weights"
_MOST_MOMENTS = 1 << 25  # that are held at once


def checked_learn(continuous: Sequence[str], learn: Any) -> dict[str, list[str]]:
    """Which kinds of number to learn, for each Gaussian variable."""
    by_name = learn if isinstance(learn, Mapping) else dict.fromkeys(continuous, _KINDS if learn is None else learn)
    if learn is not None and not continuous:
        raise QueryError("learn= is for Gaussian nodes, and this model has none. fixed= keeps a table as it is.")
    if wrong := [name for name in by_name if name not in continuous]:
        raise ModelError(f"{wrong[0]!r}, in learn=, is not one of the Gaussian variables: {listing(continuous)}.")
    found = {name: names_in(by_name.get(name, _KINDS)) for name in continuous}
    if wrong := [kind for kinds in found.values() for kind in kinds if kind not in _KINDS]:
        raise QueryError(f"learn= takes some of {listing(_KINDS)}, or a dict of those by variable; got {wrong[0]!r}.")
    return found


class GaussianProblem(Problem[Any]):
    """If it `is_blank`, the Gaussian tables are placeholders, and start from the columns' means and variances."""

    def __init__(
        self,
        model: Any,
        chunks: Source,
        priors: Sequence[np.ndarray],
        fixed: Collection[str],
        learn: Mapping[str, Collection[str]],
        is_blank: bool,
    ) -> None:
        super().__init__(model, chunks, priors, fixed)
        self.families, self.is_blank = families_of(model), is_blank
        self.free = {}  # for each Gaussian table to learn, which of its columns
        for i, family in self.families.items():
            self.idle_counts[i], kinds = None, learn[model._owners[i]]
            if self.even.pop(i, None) is not None:
                del self.priors[i]
                self.free[i] = np.array([kind in kinds for kind in (*_KINDS[:2], *_KINDS[2:] * len(family.regressors))])
        self.columns = _columns(model.continuous, chunks)
        # Where a variance would have collapsed, that of one more case which keeps it above zero.
        self.extra: dict[int, np.ndarray] = {}
        self.start = self.model

    def starts(self, restarts: int, rng: np.random.Generator) -> Iterator[Any]:
        model = self._at_random(self.model, self.free if self.is_blank else (), rng)
        stuck = starts.symmetric(model, self.observed)
        yield self._changed(
            self._at_random(model, stuck, rng), lambda i, x: starts.at_random(x, rng) if i in stuck else x
        )
        for _ in range(restarts):
            yield self._changed(self._at_random(model, self.free, rng), lambda _, x: starts.at_random(x, rng))

    def _at_random(self, model: Any, chosen: Collection[int], rng: np.random.Generator) -> Any:
        """On the scale of the columns, and such that each hidden parent matters."""
        tables = list(model._tables)
        for i in (i for i in self.free if i in chosen):
            family, table = self.families[i], tables[i].reshape(-1, tables[i].shape[-1])
            switches, parents = ([self._name(v) for v in x] for x in (family.switches, family.regressors))
            (mean, variance), *others = (self.columns.get(x, (0.0, 1.0)) for x in (model._owners[i], *parents))
            new = np.where(self.free[i], variance * (table[:, 1:2] > 0) * (np.arange(table.shape[1]) == 1), table)
            for k, (name, (_, own)) in enumerate(zip(parents, others), 2):
                if self.free[i][k] and name not in self.observed:
                    new[:, k] = rng.uniform(0.25, 0.75, len(table)) * np.sqrt(variance / own) / len(parents)
            if self.free[i][0]:
                offsets = rng.permutation(np.linspace(-1, 1, len(table))) + rng.normal(0, 0.2, len(table))
                apart = offsets * np.sqrt(variance) * (not self.observed.issuperset(switches))
                new[:, 0] = mean + apart - new[:, 2:] @ np.array([own for own, _ in others])
            tables[i] = np.where(table[:, 1:2] > 0, new, table).reshape(tables[i].shape)
        return model._replaced(tables)

    def _name(self, v: int) -> str:
        names = self.model.variables
        return names[v if v < len(names) else self.model._interface[v - len(names)]]

    def expected(self, model: Any) -> Expected:
        def of_chunk(chunk: Chunk) -> Expected | None:
            is_whole = not isinstance(model, BayesianNetwork) or chunk.options.keys() & BY_ROW
            found = (expectations(model, x, wanted) for x in ([chunk] if is_whole else chunk.blocks(rows)))
            return functools.reduce(_added, ((float(logs.sum()), x) for logs, x in found)) if len(chunk) else None

        rows = 1 + _MOST_MOMENTS // (1 + sum(model._tables[i].size * model._tables[i].shape[-1] for i in self.free))
        wanted = set(self.free)  # so that Dask sends no more than that
        return functools.reduce(_added, filter(None, self.chunks.each(of_chunk)))

    def iterate(self, model: Any, tolerance: float, restart: int = 0) -> Iterator[tuple[Iteration, Any]]:
        self.start, self.extra = model, {i: np.zeros(model._tables[i][..., 0].size) for i in self.free}
        return super().iterate(model, tolerance, restart)

    def _log_prior(self, model: Any) -> float:
        total = super()._log_prior(model)
        for i, extra in self.extra.items():
            variances = model._tables[i][..., 1].ravel()[extra > 0]
            total -= float((np.log(variances) + extra[extra > 0] / variances).sum()) / 2
        return total

    def _maximised(self, model: Any, counts: Sequence[Any]) -> Any:
        model = super()._maximised(model, counts)
        tables = (self._updated(i, x, counts[i]) if i in self.free else x for i, x in enumerate(model._tables))
        return model._replaced(tables)._with_counts(model._counts)

    def _updated(self, i: int, table: np.ndarray, sums: Sums) -> np.ndarray:
        """A variance of zero is a rule, and stays. The first step stays too, unless it has more cases than numbers."""
        old, extra = table.reshape(-1, table.shape[-1]), self.extra[i]
        new, left, is_rounding = regressed(old, sums, self.free[i])
        is_learned = (old[:, 1] > 0) & (sums.counts > (old.shape[1] - 0.5) * (self.families[i].steps == "first"))
        if self.free[i][1]:
            if (has_collapsed := is_learned & is_rounding & (extra == 0)).any():
                extra[has_collapsed] = self.start._tables[i][..., 1].ravel()[has_collapsed]
                self.has_new_prior = True
                warnings.warn(
                    f"The variance of {self.model._owners[i]!r} would fall to zero, since its cases are too few or fit"
                    " exactly. It counts one more case, with the variance that it started from. If the fit is meant to"
                    " be exact, give the model a variance of zero.",
                    skip_file_prefixes=OUR_FILES,
                )
            new[:, 1] = (left + extra) / np.where(is_learned, sums.counts + (extra > 0), 1)
        return np.where(is_learned[:, None], new, old).reshape(table.shape)


def _added(a: Expected, b: Expected) -> Expected:
    def both(x: Any, y: Any) -> Any:
        if x is None or y is None:
            return None
        return together([x, y], [np.arange(len(x.counts))] * 2, len(x.counts)) if isinstance(x, Sums) else x + y

    return a[0] + b[0], list(map(both, a[1], b[1]))


def _columns(names: Sequence[str], chunks: Source) -> dict[str, tuple[float, float]]:
    """The mean and the variance of each Gaussian variable that has some cells. A constant has the variance 1."""

    def of_chunk(chunk: Chunk) -> dict[str, Sums]:
        cells = {name: x[~np.isnan(x)].astype(np.float64) for name, x in chunk.numbers.items()}
        return {
            name: Sums(np.array([len(x)], float), x.mean().reshape(1, 1), (len(x) * x.var()).reshape(1, 1, 1))
            for name, x in cells.items()
            if len(x)
        }

    found, parts = {}, list(chunks.each(of_chunk))
    for name in names:
        if own := [part[name] for part in parts if name in part]:
            count, mean, scatter = (x.item() for x in together(own, [np.zeros(len(own), int)], 1))
            found[name] = mean, scatter / count if scatter / count > (1e-12 * mean) ** 2 else 1.0
    return found
