"""The estimators of a numeric response."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from credibly.api.fit import fit
from credibly.api.posterior import posterior
from credibly.api.statistics import SufficientStatistics
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.real import Flat, Normal
from credibly.errors import ExactFitError, warn
from credibly.model.descent import GradientDescent
from credibly.model.family import FAMILIES, family_named
from credibly.model.losses import Quantile
from credibly.model.prior import Prior
from credibly.numeric import Array
from credibly.sklearn.base import READING, Aligned, Estimator, weighting
from credibly.types import Column, TableLike

# As a share of the response's sd.
NO_NOISE = 1e-6


class _Regressor(Aligned, RegressorMixin, Estimator):
    def _is_exact(self) -> bool:
        """Whether the statistics of the rows are all that a fit needs."""
        return self.family in FAMILIES and family_named(self.family).has_statistics

    def _regress(self, X: Any, y: Any, sample_weight: Any, weights: Any = None) -> Self:
        self._forget()
        rows = weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **READING)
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
        first, rows = "statistics_" not in vars(self), weighting(X, y, sample_weight, weights)
        X, y = validate_data(self, X, y, reset=first, y_numeric=True, **READING)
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
