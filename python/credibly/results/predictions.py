"""What a fit or a posterior predicts of new rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from credibly.data.groups import as_unseen
from credibly.data.new_rows import read_new_rows
from credibly.data.rows import NewRows
from credibly.data.schema import Schema
from credibly.distributions.base import Distribution
from credibly.errors import InputError, UndefinedError
from credibly.execution import ReadingWith
from credibly.model.family import family_named
from credibly.model.model import Model
from credibly.numeric import Array
from credibly.options import fixed_seed, flag, whole_number
from credibly.prediction.classes import UNFIXED, class_labels, likeliest
from credibly.prediction.predictive import Predictive, of_classes
from credibly.prediction.predictor import Predictor
from credibly.tables.table import is_dask
from credibly.types import Column, Groups, TableLike


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(ABC):
    model: Model
    """The family, the columns and the training rows, for the library's other parts."""

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """What predicts rows once they have been read, for the library's other parts."""

    @property
    def _schema(self) -> Schema:
        return self.model.schema

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the response's classes. A binomial model predicts the second of its two."""
        if self._schema.classes is None:
            raise UndefinedError(
                "Only a categorical, an ordinal or a binomial model without trials has classes."
            )
        return self._schema.classes

    def design(self, X: TableLike) -> Array:
        """The columns that `coef` multiplies, for each row of `X`: dummies, products and so on.

        Parameters
        ----------
        X : array or data frame
            New rows, with the columns of the training rows.

        Returns
        -------
        ndarray
            Rows by coefficients.

        Examples
        --------
        >>> import credibly as cr
        >>> fit = cr.fit("y ~ shop", {"y": [1, 2, 6, 7], "shop": ["east", "east", "west", "west"]})
        >>> fit.design({"shop": ["west", "east"]}).tolist()
        [[1.0], [0.0]]
        """
        if is_dask(X):
            return self._lazily("design", X=X)
        return np.array(self._read(X, groups=False).x, np.float64)[:, : self._schema.mean_width]

    def predict(
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        groups: Groups = True,
    ) -> Array:
        """The mean response for each row of `X`. Named columns are matched by name.

        For a binomial model it is the probability of success, times `trials` if they are given.
        With several classes it is their probabilities, as rows by `classes`.
        It is on the scale of `response`: a formula's `log(price)` is predicted, not `price`.
        It is NaN for a row that the data do not fix, such as one in a cell that they lack.
        For a Dask collection it is a lazy Dask array, as are the other predictions.

        Parameters
        ----------
        X : array or data frame
            New rows, with the columns of the training rows.
        offset, exposure : array or column name, optional
            Required if the model was fitted with one.
        trials : array, int or column name, optional
            For a binomial model, to predict successes.
        groups : bool, or labels
            For a model with group effects. False treats every row's levels as unseen. Labels stand
            in for the grouping columns of `X`.

        Returns
        -------
        ndarray
            A value for each row.

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> fit = cr.fit("score ~ hours", table)
        >>> fit.predict({"hours": [0, 7]}).round(1)
        array([47.9, 76.5])
        """
        if is_dask(X):
            return self._lazily(
                "predict", X=X, offset=offset, exposure=exposure, trials=trials, groups=groups
            )
        side = {} if trials is None else self.model.family.support.trial_argument(trials)
        is_linear = not self.predictor.averages_draws
        rows = self._read(X, is_linear, groups, offset=offset, exposure=exposure, **side)
        return self.predictor.predicted(rows)

    def predict_linear(
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        groups: Groups = True,
    ) -> Array:
        """The linear predictor: the log-odds of a binomial model, the log mean of a count.

        A categorical model has a column for each class, and its first is zero.

        Parameters
        ----------
        X : array or data frame
            New rows, with the columns of the training rows.
        offset, exposure : array or column name, optional
            Required if the model was fitted with one.
        groups : bool, or labels
            For a model with group effects. False treats every row's levels as unseen. Labels stand
            in for the grouping columns of `X`.

        Returns
        -------
        ndarray
            A value for each row.

        Examples
        --------
        >>> import credibly as cr
        >>> fit = cr.fit([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1], family="binomial")
        >>> fit.predict_linear([1, 6]).round(2)
        array([-3.04,  3.04])
        """
        if is_dask(X):
            return self._lazily(
                "predict_linear", X=X, offset=offset, exposure=exposure, groups=groups
            )
        rows = self._read(X, True, groups, offset=offset, exposure=exposure)
        return self.predictor.where_fixed(rows.x, self.predictor.shown_linear(rows), np.asarray)

    def predict_auxiliary(self, name: str, X: TableLike) -> Array:
        """The value in each row of a parameter that `vary` gave a predictor of its own.

        Of a posterior, it is that at the mean of the parameter's linear predictor.

        Parameters
        ----------
        name : str
            Such as "sigma" or "zero".
        X : array or data frame
            New rows, with the columns of the training rows.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"shop": list("aaaabbbb"), "sales": [4, 6, 4, 6, 2, 8, 2, 8]}
        >>> fit = cr.fit("sales ~ 1", table, vary={"sigma": "~ shop"})
        >>> fit.predict_auxiliary("sigma", {"shop": ["a", "b"]}).round(2)
        array([1., 3.])
        """
        family = self.model.family
        if name not in family.varied:
            raise UndefinedError(f"{name!r} does not vary. Those that do are {family.varied!r}.")
        if is_dask(X):
            return self._lazily("predict_auxiliary", name=name, X=X)
        rows, k = self._read(X, groups=False), family.varied.index(name)
        (low, high), linear = family.varying[k].range, self.predictor.further_linear(rows)[k]
        link = family_named("poisson" if high == np.inf else "binomial")
        return Predictor.where_fixed(
            self.predictor, rows.x, low + link.mean(linear, ()), np.asarray
        )

    def predict_class(
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        threshold: float = 0.5,
        groups: Groups = True,
    ) -> NDArray[Any]:
        """The likeliest of `classes`. For a binomial model, it is the second where its probability
        is above `threshold`.

        Parameters
        ----------
        X : array or data frame
            New rows, with the columns of the training rows.
        offset : array or column name, optional
            Required if the model was fitted with one.
        threshold : float
            Between 0 and 1.
        groups : bool, or labels
            For a model with group effects. False treats every row's levels as unseen. Labels stand
            in for the grouping columns of `X`.

        Returns
        -------
        ndarray
            A label for each row.

        Examples
        --------
        >>> import credibly as cr
        >>> passed = ["no", "no", "yes", "no", "yes", "yes"]
        >>> fit = cr.fit([1, 2, 3, 4, 5, 6], passed, family="binomial")
        >>> fit.predict_class([1, 6]).tolist()
        ['no', 'yes']
        """
        classes = self.classes
        if is_dask(X):
            return self._lazily(
                "predict_class", X=X, offset=offset, threshold=threshold, groups=groups
            )
        return likeliest(classes, self.predict(X, offset=offset, groups=groups), threshold)

    def predictive(
        self,
        X: TableLike,
        noise: bool = True,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        weights: Column | None = None,
        trials: Column | None = None,
        groups: Groups = True,
    ) -> Distribution:
        """The distribution of the response at each row of `X`.

        Parameters
        ----------
        X : array or data frame
            New rows, with the columns of the training rows.
        noise : bool
            True for a new observation, False for the mean response. With several classes, that is
            each one's probability, as rows by classes.
        offset, exposure : array, optional
            Required if the model was fitted with one.
        weights : array or float, optional
            For a Gaussian model, the precisions of the new observations. By default they are in
            the frame's own column of weights, or else are the training rows' average.
        trials : array or int, optional
            For a binomial model. A new observation needs them if the model was fitted with them.
        groups : bool, or labels
            For a model with group effects. False treats every row's levels as unseen. Labels stand
            in for the grouping columns of `X`.

        Returns
        -------
        Distribution
            One for each row, which allows for the uncertainty of the parameters.

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> fit = cr.fit("score ~ hours", table)
        >>> fit.predictive({"hours": [7]}).interval(0.9).round(1)
        array([[72.7, 80.2]])
        """
        side = {"offset": offset, "exposure": exposure, "weights": weights, "trials": trials}
        if is_dask(X):
            lazy = self._lazily("predictive", X=X, noise=noise, **side, groups=groups)
            return cast(Distribution, lazy)
        rows, multiples = self._new_rows(X, noise, groups, **side)
        if self.model.family.class_count:
            return of_classes(self.predictor, rows, multiples, bool(noise))
        marginals = self._marginals_of(rows, multiples, bool(noise))
        return Predictive.of(marginals, self.predictor, rows, multiples, bool(noise))

    def _marginals_of(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        return self.predictor.marginals(rows, noise, observed)

    def simulate(
        self,
        X: TableLike | None = None,
        *,
        draws: int = 200,
        offset: Column | None = None,
        exposure: Column | None = None,
        weights: Column | None = None,
        trials: Column | None = None,
        groups: Groups = True,
        seed: int | None = None,
    ) -> Array:
        """Whole data sets: each from one draw of a posterior, or all from a fit's estimate.

        Each has fresh effects for any unseen levels.

        Parameters
        ----------
        X : array or data frame, optional
            By default, the training rows that count, each as often as it is repeated. Those of a
            level that was set aside do not count.
        draws : int
            How many data sets.
        offset, exposure, weights, trials
            As in `predictive`. They go with `X`.
        groups : bool, or labels
            As in `predict`. False gives every level fresh effects, which its rows share.
        seed : int, optional
            Makes the simulation repeatable.

        Returns
        -------
        ndarray
            Draws by rows. With several classes, it holds their labels. A binomial model gives
            successes, so 1 stands for the second of its `classes`.

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> post = cr.posterior("score ~ hours", table, seed=0)
        >>> post.simulate(draws=50, seed=0).shape
        (50, 6)
        """
        side = {"offset": offset, "exposure": exposure, "weights": weights, "trials": trials}
        if X is None:
            if any(one is not None for one in side.values()):
                raise InputError(
                    "offset, exposure, weights and trials go with X. "
                    "The training rows have their own."
                )
            trained, chosen = self.model.every_row("simulate")
            rows = trained.as_new(chosen)
            if not flag("With no X, groups", groups):
                rows = rows._replace(grouped=as_unseen(rows.grouped))
        else:
            rows, noise = self._new_rows(X, True, groups, **side)
            if np.isinf(noise).any():
                raise UndefinedError(UNFIXED.format(np.isinf(noise).argmax()))
        generator = np.random.default_rng(fixed_seed(seed))
        found = self.predictor.simulated(rows, whole_number("draws", draws), generator)
        return class_labels(self.classes, found) if self.model.family.class_count else found

    def _lazily(self, method: str, **arguments: Any) -> Array:
        """Its Dask array stands in for a NumPy one."""
        from credibly.interop.dask.prediction import lazily

        return cast(Array, lazily(self, method, arguments))

    def _read(self, X: Any, linear: bool = False, groups: Any = True, **side: Any) -> NewRows:
        self.model.family.need_log_link(side.get("exposure"))
        with ReadingWith(self.model.execution):
            return read_new_rows(self._schema, X, linear, groups, **side)

    def _new_rows(
        self, X: Any, noise: bool, groups: Any = True, *, weights: Any, trials: Any, **offsets: Any
    ) -> tuple[NewRows, Array]:
        """The rows, and each one's multiple of sigma: infinity if nothing is known of the row."""
        # The mean of a binomial model is a probability, whatever columns the frame has.
        family = self.model.family
        side = family.support.trial_argument(trials) if noise or trials is not None else {}
        family.need_precisions(weights)
        if flag("noise", noise) and family.has_precisions:
            side["weights"] = weights
        rows = self._read(X, False, groups, **offsets, **side)
        if noise and self._schema.has_trials and rows.trials is None:
            raise InputError("A new count of successes needs its number of trials. Pass trials=.")
        if "weights" in side and rows.weights is None and self._schema.weighted:
            rows = rows._replace(weights=np.full(len(rows.x), self.model.statistics.mean_weight))
        multiple = rows.noise() * noise
        if self.predictor.unfixed is not None:
            multiple[self.predictor.unfixed.broken_by(rows.x)] = np.inf
        return rows, multiple
