"""A scikit-learn classifier. Importing this module imports scikit-learn."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from einpgm.errors import EvidenceError, ImpossibleEvidenceWarning, ModelError, QueryError, listing
from einpgm.evidence import Codes, match_columns
from einpgm.evidence.columns import encode_column
from einpgm.labels.cells import DEFAULT_MARKS, MISSING, UNKNOWN, codes_of, is_null, label_of, lost_by_pandas, marks_of
from einpgm.labels.frames import Column, Frame, aligned, columns_of, factorise, index_of, is_frame
from einpgm.learning.checks import known
from einpgm.learning.fitting import fit
from einpgm.learning.search import spanning_tree
from einpgm.learning.skeletons import uniform
from einpgm.learning.structure import LIKELIHOOD, learn_structure, rows_of, searched
from einpgm.model import BayesianNetwork, Label
from einpgm.queries import query
from einpgm.queries.request import check_discrete

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("einpgm.Classifier needs scikit-learn 1.6 or later: pip install 'einpgm[sklearn]'.") from error


class Classifier(ClassifierMixin, BaseEstimator):
    """P(class | the cells that a row has), from a Bayesian network. Measurements are binned, guided by the class.

    Missing cells are summed out, in training and in prediction. So is a state that training did not show, unless
    most of a column is such states. The classes are the labels of `y`, exactly as they are.

    structure: "naive", "tan" (naive Bayes with a tree among the features), "learned", or a BayesianNetwork to refit.
    target: the name of the class variable. By default that of `y`, or else "class".
    prior, bins, missing, seed: as for `fit`.
    max_parents: for a learned structure.

    After `fit`, `network_` is the model and `target_` is its class variable.
    """

    bins: Any = None
    _keys: Sequence[Hashable] = ()  # the columns of the frame that was trained on
    _gappy: Sequence[str] = ()  # the features that had nulls then, beside a state such as None

    def __init__(
        self,
        structure: str | BayesianNetwork = "tan",
        *,
        target: str | None = None,
        prior: Any = 1.0,
        bins: Any = None,
        max_parents: int | None = None,
        missing: Any = None,
        seed: Any = 0,
    ) -> None:
        self.structure, self.target, self.prior = structure, target, prior
        self.max_parents, self.missing, self.seed, self.bins = max_parents, missing, seed, bins

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row whose class is missing is used too."""
        name = getattr(y, "name", None)
        self.target_ = self.target or (name if name and isinstance(name, str) else "class")
        if self.max_parents is not None and self.structure != "learned":
            raise QueryError("max_parents= is for structure='learned'. The other structures have their own parents.")
        features = self._columns(X, reset=True)
        if self.target_ in features:
            raise EvidenceError(f"X has a column called {self.target_!r}, as the class is. Drop it, or set target=.")
        y, weights = _paired(X, y, sample_weight)
        classes, y = self._classes(y)
        self.network_ = self._learned({self.target_: y, **features}, classes, weights)
        doubtful = (name for name in features if lost_by_pandas(self.network_.states.get(name, ())))
        self._gappy = [name for name in doubtful if _has_nulls(name, features[name])]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return super().score(X, *_paired(X, y, sample_weight))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        net, codes = self.network_, self._encoded(self._columns(X, reset=False))
        with warnings.catch_warnings(action="ignore", category=ImpossibleEvidenceWarning):
            logs = query(net, self.target_, codes).log_values
        classes = codes_of(self.classes_, net.states[self.target_])
        logs = np.asarray(logs)[:, classes]
        logs[~(logs > -np.inf).any(1)] = query(net, self.target_).log_values[classes]  # rows that no class explains
        return logs - np.logaddexp.reduce(logs, 1, keepdims=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    def _classes(self, y: Any) -> tuple[list[Label], np.ndarray]:
        """Sets `classes_`. Gives their states, and `y` with None for each class that is missing."""
        y = np.array(y.tolist(), object) if np.ma.isMaskedArray(y) else y
        y = column_or_1d(y if y is None else np.asarray(y, None if hasattr(y, "__array__") else object), warn=True)
        values, index = factorise(self.target_, y)
        if isinstance(self.structure, BayesianNetwork):
            states = self.structure.states[known(self.structure.variables, [self.target_], "target")[0]]
            codes = codes_of(values, states, marks_of(self.missing))
            if len(found := [code for code in codes if code >= 0]) > len(set(found)):
                raise EvidenceError(f"y has two spellings of one state of {self.target_!r}: {listing(values)}.")
        else:  # NA may be a continent
            codes = codes_of(values, (), ("", "?") if self.missing is None else marks_of(self.missing))
        labels = {x: str(x) if isinstance(x, str) else label_of(x) for x, k in zip(values, codes) if k != MISSING}
        if not 0 < len(labels) <= max(16, len(y) / 2) or not all(isinstance(x, str | int) for x in labels.values()):
            raise EvidenceError("Unknown label type: y must hold classes, but it is empty or looks continuous.")
        order = sorted(labels, key=lambda label: (isinstance(label, str), label))
        self.classes_ = np.array(order, y.dtype)
        if len(kinds := set(map(type, labels.values()))) == 1 and y.dtype == object and kinds != {str}:
            self.classes_ = self.classes_.astype(kinds.pop())  # scikit-learn's metrics refuse numbers held as objects
        return [labels[x] for x in order], np.array([*map(labels.get, values), None], object)[index]

    def _encoded(self, columns: dict[str, Column]) -> Codes:
        """A new state counts as missing. A column of them has been coded in another way."""
        structure, rows = self.network_._structure, len(next(iter(columns.values())))
        matches = match_columns(structure, [name for name in columns if name not in self._left_out])
        codes = np.empty((len(matches), rows), structure.code_dtype(matches.values()))
        for out, (name, v) in zip(codes, matches.items()):
            # Training has shown that these columns' nulls are gaps, not states that pandas lost.
            missing = DEFAULT_MARKS if self.missing is None and name in self._gappy else self.missing
            encode_column(name, columns[name], structure.domain(v), missing, out, strict=False)
        new, old = (codes == UNKNOWN).sum(1), (codes >= 0).sum(1)
        for k, (name, v) in enumerate(matches.items()):
            if new[k] > old[k] and (new[k] > 1 or new.sum() > old.sum()):
                values, index = factorise(name, columns[name])
                raise EvidenceError(
                    f"Most values of the column {name!r}, such as {label_of(values[index[codes[k].argmin()]])!r}, are"
                    f" unknown: its states are {listing(structure.states[v])}. Code it as in training."
                )
        return Codes(codes.clip(MISSING).T, [structure.variables[v] for v in matches.values()])

    def _learned(self, table: dict[str, Any], classes: Sequence[Label], weights: Any) -> BayesianNetwork:
        options: dict[str, Any] = {"weights": weights, "missing": self.missing, "seed": self.seed}
        declared = {self.target_: classes}
        if isinstance(self.structure, BayesianNetwork):
            check_discrete(self.structure, "A Classifier")
            self._left_out = set()
            return fit(self.structure, table, self.prior, bins=self.bins, **options)
        if self.structure == "learned":
            net = learn_structure(
                table,
                max_parents=self.max_parents,
                prior=self.prior,
                states=declared,
                bins=self.bins,
                target=self.target_,
                **options,
            )
        elif self.structure in ("naive", "tan"):
            rows = rows_of(table, declared, self.bins, self.target_, weights, (), self.missing)
            if self.structure == "tan" and len(rows.states) > 2:
                start = searched(rows, LIKELIHOOD, lambda scorer, _: spanning_tree(scorer, 1, [0]), self.seed)
            else:
                start = uniform(rows.states, dict.fromkeys(list(rows.states)[1:], (self.target_,)))
            net = fit(start, rows.codes, self.prior, weights=rows.weights)
        else:
            raise QueryError(f"structure is 'naive', 'tan', 'learned' or a BayesianNetwork; got {self.structure!r}.")
        if len(net.variables) == 1:
            raise ModelError("Every feature is empty, or looks like an id. To keep one, name it in bins=.")
        self._left_out = table.keys() - set(net.variables)
        return net

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """By the names that they had in training."""
        if hasattr(X, "toarray"):
            raise EvidenceError("Sparse input is not supported: a zero is a state here. Pass X.toarray().")
        if is_frame(X):
            columns = columns_of(X)
        else:
            X = X if np.ma.isMaskedArray(X) else np.asarray(X, None if hasattr(X, "__array__") else object)
            columns = dict(enumerate(X.T)) if X.ndim == 2 else {}
        if not columns:
            raise EvidenceError(
                "X must be a data frame or a 2-D array, with a column for each feature. Reshape your data."
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._keys, names = list(columns) if is_frame(X) else (), list(map(str, columns))
            is_named = names == self._keys or (
                is_frame(X) and set(names) <= set(getattr(self.structure, "variables", ()))
            )
            self._names = names if is_named else self._default_names(len(columns))
        elif is_frame(X):  # scikit-learn checks only names that are text, and only if both tables have them
            for keys in self._keys, self._names:
                if set(keys) == set(columns):
                    return {name: columns[key] for name, key in zip(self._names, keys)}
            if self._keys and list(columns) != list(range(len(columns))):
                raise EvidenceError(f"X has the columns {listing(list(columns))}; training had {listing(self._keys)}.")
        return dict(zip(self._names, columns.values()))

    def _default_names(self, count: int) -> list[str]:
        if not isinstance(self.structure, BayesianNetwork):
            return [f"x{k}" for k in range(count)]
        known(self.structure.variables, [self.target_], "target")
        names = [name for name in self.structure.variables if name != self.target_]
        if len(names) != count:
            raise EvidenceError(f"X has {count} unnamed columns; the network has {len(names)} variables but the class.")
        return names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _paired(X: Frame, y: Any, weights: Any) -> tuple[Any, Any]:
    """In the order of the rows of X."""
    index = index_of(y) if index_of(X) is None else index_of(X)
    return aligned(y, index, "y"), aligned(weights, index, "sample_weight")


def _has_nulls(name: str, column: Column) -> bool:
    values, index = factorise(name, column)
    return index.min(initial=0) < 0 or any(map(is_null, values))
