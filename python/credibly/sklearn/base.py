"""What the estimators of regressions share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from credibly.data.rows import NewRows
from credibly.errors import InputError, counted, warn
from credibly.model.prior import Prior
from credibly.numeric import Array, whole_if_near
from credibly.tables.faults import check_weights
from credibly.tables.table import Table as ReadTable, check_aligned, read_matrix, read_vector
from credibly.types import Column, TableLike

READING: dict[str, Any] = {"accept_sparse": ["csr", "csc"], "dtype": [np.float64, np.float32]}


class Aligned:
    """It goes before scikit-learn's mixins, whose `score` would pair rows by position."""

    def score(self, X: TableLike, y: TableLike, sample_weight: Column | None = None) -> float:
        """R² or the accuracy, once any pandas indexes are seen to agree."""
        _check_indexes(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


class Estimator(BaseEstimator):
    _verb: Callable[..., Any]
    family: str
    prior: Any
    fit_intercept: bool

    def _call(self, X: Any, y: Any = None, **more: Any) -> Any:
        """The verb, with the estimator's parameters by the names that credibly has for them."""
        options = self.get_params(deep=False) | {"family": self.family}
        options["intercept"] = options.pop("fit_intercept")
        if "random_state" in options:
            options["seed"] = seed_of(options.pop("random_state"))
        return self._verb(X, y, **options | more)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. Parts of the prior go by names such as `prior__coef__scale`."""
        inner = {key: params.pop(key) for key in sorted(params) if key.startswith("prior__")}
        super().set_params(**params)
        for key, value in inner.items():
            given = Prior() if isinstance(self.prior, str | None) else self.prior
            self.prior = _with_part(given, key.split("__")[1:], value)
        return self

    def _table(self, X: Any) -> ReadTable:
        """With its names, for priors and summaries."""
        names = getattr(self, "feature_names_in_", None)
        return ReadTable(read_matrix(X, "X").values, None if names is None else tuple(names))

    def _new(self, X: Any, **options: Any) -> ReadTable:
        check_is_fitted(self)
        return self._table(validate_data(self, X, reset=False, **READING, **options))

    def _forget(self) -> None:
        """A fit that fails must not leave the last one to answer for it."""
        for name in "_result", "statistics_":
            self.__dict__.pop(name, None)

    def _fit(self, X: Any, y: Any, rows: dict[str, Any]) -> Any:
        if not all(np.any(one) for one in rows.values() if isinstance(one, np.ndarray)):
            raise InputError("Every weight is zero, so there are no rows to fit.")
        self._result = self._call(self._table(X), y, **rows).without_rows()
        return self._result

    def _predicted(self, X: Any, method: str = "predict") -> Array:
        """Pipelines need a number for every row, such as one of a level that a fold lacked."""
        # The result finds any value that is not finite as it predicts, which saves a pass.
        rows, result = self._new(X, ensure_all_finite=False), self.result_
        found: Array = getattr(result, method)(rows)
        if not (unknown := np.isnan(found)).any():
            return found
        warn(
            f"The training rows do not fix {counted(int(unknown.sum()), 'prediction')}, for which "
            "the coefficients that were left out are taken to be 0."
        )
        predict = (
            result.predictor.expected if method == "predict" else result.predictor.shown_linear
        )
        return np.asarray(predict(NewRows(rows.values)))

    @property
    def result_(self) -> Any:
        check_is_fitted(self)
        if "_result" not in vars(self):
            self._result = self._call(self.statistics_)
        return self._result

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self) or "statistics_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _with_part(whole: Any, path: list[str], value: Any) -> Any:
    """A copy, since priors never change."""
    name, *rest = path
    if not (is_dataclass(whole) and name in (one.name for one in fields(whole))):
        raise InputError(
            f"The prior has no {name!r} to set there. Start from one such as "
            "prior=Prior(coef=Normal(0, 1))."
        )
    value = _with_part(getattr(whole, name), rest, value) if rest else value
    return replace(cast(Any, whole), **{name: value})


def weighting(X: Any, y: Any, sample_weight: Any, weights: Any) -> dict[str, Any]:
    """The verbs' `frequencies` and `weights`, once any pandas indexes are seen to agree.

    Sample weights stand for repeated rows if they are all whole.
    """
    _check_indexes(X=X, y=y, sample_weight=sample_weight, weights=weights)
    rows = {} if weights is None else {"weights": _vector(weights, "weights")}
    if sample_weight is None:
        return rows
    check_weights(np.atleast_1d(counts := _vector(sample_weight, "sample_weight")))
    frequencies = whole_if_near(counts)
    if np.any(frequencies % 1):
        return {"weights": rows.get("weights", 1) * counts}
    return rows | {"frequencies": frequencies}


def _check_indexes(**given: Any) -> None:
    indexed = {
        name: ReadTable(one, None, one.index) for name, one in given.items() if hasattr(one, "iloc")
    }
    check_aligned(indexed)


def _vector(values: Any, label: str) -> Any:
    return values if np.isscalar(values) else read_vector(np.asarray(values), label).values


def seed_of(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return random_state
