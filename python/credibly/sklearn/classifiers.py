"""The estimators of classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from credibly.api.fit import fit
from credibly.api.posterior import posterior
from credibly.data.rows import NewRows
from credibly.errors import InputError
from credibly.model.descent import GradientDescent
from credibly.model.prior import Prior
from credibly.numeric import Array
from credibly.sklearn.base import READING, Aligned, Estimator, weighting
from credibly.tables.text import python_label
from credibly.types import Column, TableLike

# Up to this many values, sorting the rows costs little beside sampling.
MAX_SORTED_VALUES = 2**16


class _Classifier(Aligned, ClassifierMixin, Estimator):
    @property
    def family(self) -> str:  # type: ignore[override]
        return "categorical" if len(getattr(self, "classes_", ())) > 2 else "binomial"

    def _classify(self, X: Any, y: Any, sample_weight: Any, weights: Any = None) -> Self:
        self._forget()
        rows = weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, **READING)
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
        result = self._fit(X, codes, rows)
        self._seen = list(result.classes)
        self._result = _labelled(result, tuple(map(python_label, self.classes_[self._seen])))
        return self

    def _by_class(self, values: Array, absent: float) -> Array:
        """Along the last axis. A class whose rows all had weight zero is not among the result's."""
        found = np.full((*values.shape[:-1], len(self.classes_)), absent)
        found[..., self._seen] = values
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


def _labelled(result: Any, classes: tuple[Any, ...]) -> Any:
    """With the user's labels in place of their codes."""
    statistics = result.model.statistics
    statistics = replace(statistics, schema=replace(statistics.schema, classes=classes))
    return replace(result, model=replace(result.model, statistics=statistics))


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
