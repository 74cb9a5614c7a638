"""The estimators of regressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from credibly.api.fit import fit
from credibly.api.posterior import posterior
from credibly.api.statistics import SufficientStatistics
from credibly.data.rows import NewRows
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.real import Flat, Normal
from credibly.errors import ExactFitError, InputError, counted, warn
from credibly.model.descent import GradientDescent
from credibly.model.family import FAMILIES, family_named
from credibly.model.losses import Quantile
from credibly.model.prior import Prior
from credibly.numeric import Array, whole_if_near
from credibly.tables.faults import check_weights
from credibly.tables.table import Table as ReadTable, check_aligned, read_matrix, read_vector
from credibly.types import Column, TableLike

# Up to this many values, sorting the rows costs little beside sampling.
MAX_SORTED_VALUES = 2**16
# As a share of the response's sd.
NO_NOISE = 1e-6
_READING: dict[str, Any] = {"accept_sparse": ["csr", "csc"], "dtype": [np.float64, np.float32]}


class _Aligned:
    """It goes before scikit-learn's mixins, whose `score` would pair rows by position."""

    def score(self, X: TableLike, y: TableLike, sample_weight: Column | None = None) -> float:
        """R² or the accuracy, once any pandas indexes are seen to agree."""
        _check_indexes(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


class _Estimator(BaseEstimator):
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

    def _new(self, X: Any) -> ReadTable:
        check_is_fitted(self)
        return self._table(validate_data(self, X, reset=False, **_READING))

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
        rows, result = self._new(X), self.result_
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


class _Regressor(_Aligned, RegressorMixin, _Estimator):
    def _is_exact(self) -> bool:
        """Whether the statistics of the rows are all that a fit needs."""
        return self.family in FAMILIES and family_named(self.family).has_statistics

    def _regress(self, X: Any, y: Any, sample_weight: Any, weights: Any = None) -> Self:
        self._forget()
        rows = _weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_READING)
        result = self._fit(X, y, self._for_response(y, rows))
        if self._is_exact():
            found = result.model.statistics
            self.statistics_ = SufficientStatistics(found.sums, found.schema, found.n_dropped)
        return self

    def _call(self, X: Any, y: Any = None, **more: Any) -> Any:
        """A pipeline needs a model even if the columns fit every row. It gets that of no noise."""
        try:
            return super()._call(X, y, **more)
        except ExactFitError:
            if self.prior is not None or not self._is_exact():
                raise
        warn(
            "The columns can fit every row exactly, so the model passes through them all, and "
            "has no noise. For one that shrinks, give a prior: Prior(coef=Normal(0, 1), sigma=1)."
        )
        *sds, spread = (X if y is None else SufficientStatistics.from_data(X, y, **more)).sds
        # As the noise vanishes, one Normal prior for all gives the least norm.
        coef = Normal(0, (spread or 1.0) / (max(sds, default=0.0) or 1.0))
        intercept = Flat() if self.fit_intercept else None
        prior = Prior(intercept=intercept, coef=coef, sigma=NO_NOISE * (spread or 1.0))
        return super()._call(X, y, **more, prior=prior)

    def _for_response(self, y: Array, rows: dict[str, Any]) -> dict[str, Any]:
        """The arguments beside the rows, as this response needs them."""
        return rows

    def _add(self, X: Any, y: Any, sample_weight: Any, weights: Any = None) -> Self:
        first, rows = "statistics_" not in vars(self), _weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, reset=first, y_numeric=True, **_READING)
        more = SufficientStatistics.from_data(self._table(X), y, **rows)
        # The solve waits until it is needed, so early batches may be too small for one.
        self.statistics_ = more if first else self.statistics_ + more
        self.__dict__.pop("_result", None)
        return self

    @property
    def coef_(self) -> Array:
        return np.array(self.result_.coef)

    @property
    def intercept_(self) -> float:
        return float(self.result_.intercept)

    def predict(self, X: TableLike, return_std: bool = False) -> Any:
        """The mean response and, with `return_std`, the standard deviation of a new observation."""
        mean = self._predicted(X)
        return (mean, np.array(self.result_.predictive(self._new(X)).sd)) if return_std else mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_known = self.family in FAMILIES
        tags.target_tags.positive_only = is_known and not family_named(self.family).is_additive
        return tags


class _Classifier(_Aligned, ClassifierMixin, _Estimator):
    @property
    def family(self) -> str:  # type: ignore[override]
        return "categorical" if len(getattr(self, "classes_", ())) > 2 else "binomial"

    def _classify(self, X: Any, y: Any, sample_weight: Any, weights: Any = None) -> Self:
        self._forget()
        rows = _weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, **_READING)
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) not in (
            "binary",
            "multiclass",
        ):
            raise InputError(f"Unknown label type: a classifier needs classes, and y is {kind}.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        given = np.asarray(rows.get("frequencies", 1) * rows.get("weights", 1))
        counted = codes[given != 0] if given.shape == codes.shape else codes
        if len(np.unique(counted)) == 1:
            raise InputError("y holds only one class in the rows that count. It needs two.")
        self._fit(X, codes, rows)
        return self

    def _by_class(self, values: Array, absent: float) -> Array:
        """Along the last axis. A class whose rows all had weight zero is not among the result's."""
        found = np.full((*values.shape[:-1], len(self.classes_)), absent)
        found[..., list(self.result_.classes)] = values
        return found

    def _of_classes(self, values: Any) -> Array:
        """As scikit-learn has coefficients: for the second of two, or else summing to zero."""
        if self.family == "binomial":
            return np.array([values])
        every = np.insert(values, 0, 0.0, axis=0)
        return self._by_class((every - every.mean(axis=0)).T, 0.0).T

    @property
    def coef_(self) -> Array:
        return self._of_classes(self.result_.coef)

    @property
    def intercept_(self) -> Array:
        return self._of_classes(self.result_.intercept)

    def predict_proba(self, X: TableLike) -> Array:
        """The probability of each of `classes_`, as rows by classes."""
        found = self._predicted(X)
        return self._by_class(found, 0.0) if found.ndim > 1 else np.column_stack([1 - found, found])

    def predict_log_proba(self, X: TableLike) -> Array:
        """The logarithms of `predict_proba`, with their digits kept for unlikely classes too."""
        rows, draws = NewRows(self._new(X).values), self.result_.predictor.draws()
        codes = range(len(self.result_.classes))
        logs = [draws.log_densities(rows, np.full(len(rows.x), code))[0] for code in codes]
        return self._by_class(np.transpose(logs), -np.inf)

    def predict(self, X: TableLike, return_std: bool = False) -> Any:
        """The likeliest class and, with `return_std`, the standard deviation of its probability."""
        codes = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[codes]
        if not return_std:
            return labels
        sds = np.array(self.result_.predictive(self._new(X), noise=False).sd)
        return labels, sds if sds.ndim == 1 else self._by_class(sds, 0.0)[range(len(codes)), codes]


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


def _weighting(X: Any, y: Any, sample_weight: Any, weights: Any) -> dict[str, Any]:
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
    if indexed:
        check_aligned(indexed)


def _vector(values: Any, label: str) -> Any:
    return values if np.isscalar(values) else read_vector(np.asarray(values), label).values


def seed_of(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return random_state


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(_Regressor):
    """`credibly.fit` for a numeric response. By default, least squares.

    Parameters
    ----------
    family, prior, loss, solver
        As in `credibly.fit`.
    fit_intercept : bool
        Whether the model has an intercept.
    threads : int, optional
        By default, all the cores.

    Attributes
    ----------
    result_ : Fit
        All that credibly gives, without the training rows.
    coef_, intercept_
        As in scikit-learn's linear models.

    Examples
    --------
    >>> from credibly.sklearn import Regressor
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> Regressor().fit(X, y).predict([[4]]).round(1)
    array([9.5])
    """

    _verb = staticmethod(fit)

    family: str = "gaussian"
    prior: Prior | str | None = None
    loss: str | float | Quantile = "squared"
    solver: GradientDescent | None = None
    fit_intercept: bool = True
    threads: int | None = None

    def _is_exact(self) -> bool:
        return super()._is_exact() and self.loss == "squared" and self.solver is None

    def _for_response(self, y: Array, rows: dict[str, Any]) -> dict[str, Any]:
        """Rates are fitted by quasi-likelihood. Their weights are exposures, not repeats."""
        allows_rates = family_named(self.family).support.allows_fractions and self.prior is None
        if not (allows_rates and np.any(y % 1)):
            return rows
        weights = np.broadcast_to(rows.get("frequencies", 1.0) * rows.get("weights", 1.0), len(y))
        mean = weights[weights > 0].mean() if weights.any() else 1
        return {"weights": weights / mean, "cov": "HC0"}

    def fit(self, X: TableLike, y: TableLike, sample_weight: Column | None = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._regress(X, y, sample_weight)

    @available_if(_is_exact)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: TableLike, y: TableLike, sample_weight: Column | None = None) -> Self:
        """Add rows. The result is that of one fit on them all.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._add(X, y, sample_weight)


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianRegressor(_Regressor):
    """`credibly.posterior` for a numeric response.

    Its `weights` are those of `posterior`, and `sample_weight` repeats rows.

    Parameters
    ----------
    family, prior, method, draws, chains
        As in `credibly.posterior`.
    fit_intercept : bool
        Whether the model has an intercept.
    random_state : int or RandomState, optional
        Makes the draws repeatable.
    threads : int, optional
        By default, all the cores.

    Attributes
    ----------
    result_ : Posterior
        All that credibly gives, without the training rows.
    coef_, intercept_
        As in scikit-learn's linear models.

    Examples
    --------
    >>> from credibly.sklearn import BayesianRegressor
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> mean, sd = BayesianRegressor().fit(X, y).predict([[4]], return_std=True)
    >>> mean.round(1), sd.round(1)
    (array([9.4]), array([3.1]))
    """

    _verb = staticmethod(posterior)

    family: str = "gaussian"
    prior: Prior | NormalInverseGamma | str | None = None
    method: str = "auto"
    draws: int = 1000
    chains: int = 4
    fit_intercept: bool = True
    random_state: int | np.random.RandomState | None = None
    threads: int | None = None

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        weights: Column | None = None,
        sample_weight: Column | None = None,
    ) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        weights : array, optional
            As in `credibly.posterior`.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._regress(X, y, sample_weight, weights)

    @available_if(_Regressor._is_exact)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: TableLike,
        y: TableLike,
        weights: Column | None = None,
        sample_weight: Column | None = None,
    ) -> Self:
        """Add rows. The result is that of one fit on them all, default priors included.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        weights : array, optional
            As in `credibly.posterior`.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._add(X, y, sample_weight, weights)


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(_Classifier):
    """Logistic regression by `credibly.fit`, for any number of classes.

    By default it is the mode under the weak default prior. `prior=None` gives maximum likelihood.

    Parameters
    ----------
    link, prior, solver
        As in `credibly.fit`.
    fit_intercept : bool
        Whether the model has an intercept.
    threads : int, optional
        By default, all the cores.

    Attributes
    ----------
    result_ : Fit
        All that credibly gives, without the training rows.
    coef_, intercept_
        As in scikit-learn's linear models.

    Examples
    --------
    >>> from credibly.sklearn import Classifier
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> Classifier().fit(X, y).predict_proba([[5]]).round(2)
    array([[0.21, 0.79]])
    """

    _verb = staticmethod(fit)

    link: str = "logit"
    prior: Prior | str | None = "default"
    solver: GradientDescent | None = None
    fit_intercept: bool = True
    threads: int | None = None

    def fit(self, X: TableLike, y: TableLike, sample_weight: Column | None = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._classify(X, y, sample_weight)

    def decision_function(self, X: TableLike) -> Array:
        """The linear predictor: by default, the log-odds of the second of `classes_`. With more
        than two, it has a column for each."""
        found = self._predicted(X, "predict_linear")
        if found.ndim == 1:
            return found
        return self._by_class(found - found.mean(axis=1, keepdims=True), -np.inf)


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianClassifier(_Classifier):
    """Logistic regression by `credibly.posterior`, for any number of classes.

    Probabilities are averaged over the draws.

    Parameters
    ----------
    link, prior, method, draws, chains
        As in `credibly.posterior`.
    fit_intercept : bool
        Whether the model has an intercept.
    random_state : int or RandomState, optional
        Makes the draws repeatable.
    threads : int, optional
        By default, all the cores.

    Attributes
    ----------
    result_ : Posterior
        All that credibly gives, without the training rows.
    coef_, intercept_
        As in scikit-learn's linear models.

    Examples
    --------
    >>> from credibly.sklearn import BayesianClassifier
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> BayesianClassifier(random_state=0).fit(X, y).predict([[1], [6]]).tolist()
    ['no', 'yes']
    """

    _verb = staticmethod(posterior)

    link: str = "logit"
    prior: Prior | None = None
    method: str = "auto"
    draws: int = 1000
    chains: int = 4
    fit_intercept: bool = True
    random_state: int | np.random.RandomState | None = None
    threads: int | None = None

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        weights: Column | None = None,
        sample_weight: Column | None = None,
    ) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response.
        weights : array, optional
            As in `credibly.posterior`.
        sample_weight : array, optional
            Whole numbers repeat rows. Others are `weights`.

        Returns
        -------
        self
        """
        return self._classify(X, y, sample_weight, weights)

    def _fit(self, X: Any, y: Any, rows: dict[str, Any]) -> Any:
        """scikit-learn expects a seed to give equal answers for repeated and for weighted rows.
        Chains part ways over a rounding error, so a small table's repeats are put in one form."""
        counts = np.asarray(rows.get("frequencies", np.ones(len(y))))
        if "weights" in rows or counts.shape != y.shape or np.prod(X.shape) > MAX_SORTED_VALUES:
            return super()._fit(X, y, rows)
        table = np.column_stack([np.asarray(self._table(X).values), y])[counts > 0]
        table, places = np.unique(table, axis=0, return_inverse=True)
        counts = np.bincount(places.ravel(), counts[counts > 0])
        if counts.max(initial=1) == 1:
            return super()._fit(X, y, rows)
        return super()._fit(table[:, :-1], table[:, -1], {"frequencies": counts})
