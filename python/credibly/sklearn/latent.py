"""The estimators of latent-variable models."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    DensityMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from credibly.api import factors, states
from credibly.errors import InputError, warn
from credibly.model.prior import Prior
from credibly.numeric import Array
from credibly.sklearn.base import seed_of
from credibly.tables.table import Table as ReadTable
from credibly.types import TableLike


@dataclass(eq=False, repr=False)
class _Latent(DensityMixin, BaseEstimator):
    n_components: int = 1
    _: KW_ONLY
    prior: Prior | str | None = None
    missing: str = "raise"
    starts: int | None = None
    random_state: int | np.random.RandomState | None = 0
    threads: int | None = None

    def _table(self, X: Any, is_new: bool = True) -> ReadTable:
        if is_new:
            check_is_fitted(self)
        finite = self.missing == "raise" or "allow-nan"
        rules = {"ensure_all_finite": finite, "ensure_min_samples": 1 if is_new else 2}
        X = validate_data(self, X, reset=not is_new, dtype=[np.float64, np.float32], **rules)
        names = getattr(self, "feature_names_in_", None)
        return ReadTable(X, None if names is None else tuple(names))

    def _fit(self, model: Any, X: Any) -> Any:
        self.__dict__.pop("result_", None)
        options = {name: getattr(self, name) for name in ("prior", "missing", "starts", "threads")}
        found = model.fit(self._table(X, False), seed=seed_of(self.random_state), **options)
        self.result_, self.n_iter_ = found.without_rows(), found.steps
        return found

    def _ask(self, name: str, X: Any) -> Any:
        table = self._table(X)
        return getattr(self.result_, name)(table, missing="integrate")

    def score_samples(self, X: TableLike) -> Array:
        """The log density of each row."""
        return np.asarray(self._ask("logpdf", X))

    def score(self, X: TableLike, y: None = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianMixture(_Latent):
    """`credibly.GaussianMixture`, fitted by EM from many starts.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    prior, missing, starts, threads
        As in `credibly.GaussianMixture.fit`.
    random_state : int or RandomState, optional
        Of the starts.

    Attributes
    ----------
    result_ : MixtureFit
        All that credibly gives, without the training rows.
    weights_, means_, covariances_, n_iter_
        As in scikit-learn's mixture.

    Examples
    --------
    >>> from credibly.sklearn import GaussianMixture
    >>> X = [[1.8], [1.9], [2.0], [2.1], [2.2], [4.0], [4.2], [4.3], [4.4], [4.6]]
    >>> GaussianMixture(2).fit(X).predict([[2.4], [3.9]])
    array([0, 1])
    """

    covariance_type: str = "full"

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Fit the model afresh."""
        kind = "diagonal" if self.covariance_type == "diag" else self.covariance_type
        found = self._fit(states.GaussianMixture(self.n_components, kind), X)
        whole, variances = found.covariances, np.diagonal(found.covariances, 0, 1, 2)
        free = {"full": whole, "tied": whole[0], "spherical": variances[:, 0]}.get(kind, variances)
        self.weights_, self.means_, self.covariances_ = map(
            np.array, (found.weights, found.means, free)
        )
        return self

    def predict(self, X: TableLike) -> NDArray[np.intp]:
        """Each row's likeliest component."""
        return np.asarray(self._ask("predict", X))

    def fit_predict(self, X: TableLike, y: None = None) -> NDArray[np.intp]:
        """The same, for the rows that it is fitted to."""
        return self.fit(X).predict(X)

    def predict_proba(self, X: TableLike) -> Array:
        """The probability of each component, as rows by components."""
        return np.asarray(self._ask("probabilities", X))

    def aic(self, X: TableLike) -> float:
        """Akaike's criterion on these rows."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.result_.n_params)

    def bic(self, X: TableLike) -> float:
        """The Bayesian information criterion on these rows."""
        logs = self.score_samples(X)
        return float(-2 * logs.sum() + np.log(len(logs)) * self.result_.n_params)


class _Unidentified(factors.FactorAnalysis):
    """A pipeline needs only scores, and every maximum gives the rows the same density."""

    def _check_count(self, columns: int) -> None:
        try:
            super()._check_count(columns)
        except InputError as error:
            if self.factors > columns:
                raise
            warn(f"{error} These loadings are one of many that fit equally well.")


@dataclass(kw_only=True, eq=False, repr=False)
class FactorAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Latent):
    """`credibly.FactorAnalysis`, as a transformer from rows to their scores.

    It warns, where that would refuse, if the columns are too few to identify the factors.

    Parameters
    ----------
    n_components : int
        How many factors.
    rotation : {None, "varimax", "promax"}
    prior, missing, starts, threads
        As in `credibly.FactorAnalysis.fit`.
    random_state : int or RandomState, optional
        Of the starts.

    Attributes
    ----------
    result_ : FactorFit
        All that credibly gives, without the training rows.
    components_, noise_variance_, mean_, n_iter_
        As in scikit-learn's factor analysis, in the columns' own units.

    Examples
    --------
    >>> from credibly.sklearn import FactorAnalysis
    >>> marks = [[5, 4, 6], [7, 8, 6], [3, 4, 3], [9, 8, 7], [6, 5, 7], [4, 5, 3]]
    >>> FactorAnalysis(1).fit_transform(marks).shape
    (6, 1)
    """

    rotation: str | None = None

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Fit the model afresh."""
        found = self._fit(_Unidentified(self.n_components, self.rotation), X)
        self.components_, self.mean_ = found.loadings.T * found.sds, np.array(found.means)
        self.noise_variance_ = found.uniquenesses * found.sds**2
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: TableLike) -> Array:
        """Each row's scores on the factors."""
        return np.asarray(self._ask("scores", X))
