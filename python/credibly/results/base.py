"""What a fit and a posterior share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from credibly.data.groups import as_unseen
from credibly.data.new_rows import read_new_rows
from credibly.data.rows import CENSORING, NewRows
from credibly.data.schema import Schema
from credibly.distributions.base import Distribution
from credibly.errors import CrediblyError, InputError, UndefinedError, counted
from credibly.execution import ReadingWith
from credibly.formula.basis import Recurrence
from credibly.io.archive import save
from credibly.model.family import family_named
from credibly.model.model import Model
from credibly.numeric import EPSILON, Array, read_only
from credibly.options import fixed_seed, flag, fraction, whole_number
from credibly.prediction.classes import class_labels
from credibly.prediction.predictive import Predictive, of_classes
from credibly.prediction.predictor import Predictor
from credibly.questions.asking import Questions
from credibly.questions.dispersion import overdispersion
from credibly.results.notes import describe
from credibly.results.summary import (
    Columns,
    Summary,
)
from credibly.results.table import Table
from credibly.tables.table import is_dask
from credibly.types import Column, Groups, TableLike

POWER_TOLERANCE = 1e-6
OVERDISPERSED_COUNTS = 'family="negative_binomial"'
UNFIXED = "Row {} depends on a coefficient that the data do not fix."


@dataclass(frozen=True, eq=False, repr=False)
class Result(Questions, ABC):
    model: Model
    """The family, the columns and the training rows, for the library's other parts."""

    _noun: ClassVar[str]
    _remedy: ClassVar[str] = ""
    """For overdispersion, beside another model."""

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """What predicts rows once they have been read, for the library's other parts."""

    @property
    def _schema(self) -> Schema:
        return self.model.schema

    @property
    def _estimates(self) -> Array:
        """The constant and the coefficients, as they are reported."""
        return self.predictor.coefficients[:, 0]

    def without_rows(self) -> Self:
        """The same result with no reference to its training rows, as a file holds it by default.

        Returns
        -------
        Fit or Posterior
        """
        return replace(self, model=self.model.without_rows())

    @property
    def aliased(self) -> tuple[int, ...]:
        """The indices of the columns that were left out because they depend on others."""
        return self.model.aliased

    @property
    def n_rows(self) -> int:
        """How many rows count: neither dropped nor of weight zero. Frequencies multiply them."""
        return self.model.statistics.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self.model.statistics.n_dropped

    @property
    def family(self) -> str:
        """Its name, as it was given to `fit` or `posterior`."""
        return self.model.family.name

    @property
    def link(self) -> str:
        """The name of the function that takes the mean response to the linear predictor."""
        return self.model.family.link

    @property
    def formula(self) -> str | None:
        """The formula, if the model was made from one."""
        return self._schema.formula

    @property
    def response(self) -> str | None:
        """The name of what is modelled and predicted, such as "log(price)"."""
        return self._schema.response

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The levels that the model has seen, by categorical column."""
        pairs = zip(self._schema.given.names, self._schema.input_kinds, strict=True)
        return {name: kind.levels for name, kind in pairs if kind.levels}

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the response's classes. A binomial model predicts the second of its two."""
        if self._schema.classes is None:
            raise UndefinedError(
                "Only a categorical, an ordinal or a binomial model without trials has classes."
            )
        return self._schema.classes

    if TYPE_CHECKING:
        # A posterior inherits it from `JointPosterior`, which a real method here would hide.
        def interval(self, level: float = 0.95) -> Array: ...

    @abstractmethod
    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, to print or to display in a notebook.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every array of them."""
        return self.model.names

    @property
    def intercept(self) -> Any:
        """The intercept, or 0.0 if the model has none. Of a posterior, its mean. A categorical
        model has an array, with one for each class after the first."""
        if self.model.family.is_ordinal:
            raise UndefinedError("An ordinal model has thresholds in place of an intercept.")
        return self._by_class[..., 0] if self._by_class.ndim > 1 else float(self._estimates[0])

    @property
    def _by_class(self) -> Array:
        has_several = self.model.family.support.name == "classes"
        return (
            self._estimates.reshape(-1, 1 + self._schema.width) if has_several else self._estimates
        )

    @property
    def thresholds(self) -> Array:
        """An ordinal model's, on the linear predictor's scale. Of a posterior, their means."""
        if not self.model.family.is_ordinal:
            raise UndefinedError("Only an ordinal model has thresholds.")
        return self.estimates[len(self.model.layout.shown) : len(self.model.names)]

    @property
    @abstractmethod
    def estimates(self) -> Array:
        """A value for each of `names`: a fit's `params`, or a posterior's `mean`."""

    @cached_property
    def coef(self) -> Array:
        """One coefficient for each predictor. Of a posterior, their means. A categorical model has
        a row of them for each class after the first."""
        return read_only(self._by_class[..., 1 : 1 + self._schema.mean_width].copy())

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

    @property
    def polynomial(self) -> np.polynomial.Polynomial:
        """The linear predictor in powers of the one predictor, under a `Polynomial` basis."""
        factors = [] if self._schema.expansion is None else self._schema.expansion.factors
        curve = factors[0].coding if len(factors) == 1 and factors[0].value.tree.column else None
        if not (isinstance(curve, Recurrence) and self.model.layout.is_simple):
            raise UndefinedError("Only a model of one predictor under Polynomial(degree) has this.")
        powers = np.polynomial.Polynomial(curve.in_powers @ self.coef) + float(self.intercept)
        largest = np.polynomial.Polynomial(np.abs(powers.coef))(abs(curve.middle) + curve.half)
        if not EPSILON * largest <= POWER_TOLERANCE * np.abs(self._estimates).sum():
            raise UndefinedError(
                "So far from zero, powers of the predictor cancel beyond float64's digits. Use "
                "predict(), or centre the predictor."
            )
        return powers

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
        classes = np.array(self.classes)
        if is_dask(X):
            return self._lazily(
                "predict_class", X=X, offset=offset, threshold=threshold, groups=groups
            )
        probabilities = self.predict(X, offset=offset, groups=groups)
        if (unknown := np.isnan(probabilities)).any():
            raise UndefinedError(UNFIXED.format(np.argwhere(unknown)[0, 0]))
        if probabilities.ndim > 1:
            if threshold != 0.5:
                raise InputError("threshold is for a binomial model. Compare predict(X) with it.")
            return class_labels(self.classes, probabilities.argmax(axis=1))
        return classes.take((probabilities > fraction("threshold", threshold)).view(np.uint8))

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
        if is_dask(X):
            side = {
                "offset": offset,
                "exposure": exposure,
                "weights": weights,
                "trials": trials,
                "groups": groups,
            }
            return cast(Distribution, self._lazily("predictive", X=X, noise=noise, **side))
        rows, multiples = self._new_rows(X, noise, offset, exposure, weights, trials, groups)
        if self.model.family.class_count:
            return of_classes(self.predictor, rows, multiples, bool(noise))
        marginals = self._marginals_of(rows, multiples, bool(noise))
        return Predictive.of(marginals, self.predictor, rows, multiples, bool(noise))

    def _marginals_of(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        return self.predictor.marginals(rows, noise, observed)

    def save(self, path: str | PathLike[str], *, rows: bool = False) -> None:
        """Write the result to one file, for `credibly.load`.

        An earlier file stays whole until the new one is complete.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced.
        rows : bool
            Whether to store the training rows. Residuals, `loo` and the like need them.
        """
        if flag("rows", rows):
            self.model.need_rows("save(rows=True)")
        whole = replace(self, model=replace(self.model, overdispersion=self._overdispersion))
        save(whole if rows else whole.without_rows(), self.summary(), path)

    def _lazily(self, method: str, **arguments: Any) -> Array:
        """Its Dask array stands in for a NumPy one."""
        from credibly.interop.dask.prediction import lazily

        return cast(Array, lazily(self, method, arguments))

    def _read(self, X: Any, linear: bool = False, groups: Any = True, **side: Any) -> NewRows:
        self.model.family.need_log_link(side.get("exposure"))
        with ReadingWith(self.model.execution):
            return read_new_rows(self._schema, X, linear, groups, **side)

    def _new_rows(
        self,
        X: Any,
        noise: bool,
        offset: Any,
        exposure: Any,
        weights: Any,
        trials: Any,
        groups: Any = True,
    ) -> tuple[NewRows, Array]:
        """The rows, and each one's multiple of sigma: infinity if nothing is known of the row."""
        # The mean of a binomial model is a probability, whatever columns the frame has.
        family = self.model.family
        side = family.support.trial_argument(trials) if noise or trials is not None else {}
        family.need_precisions(weights)
        if flag("noise", noise) and family.has_precisions:
            side["weights"] = weights
        rows = self._read(X, False, groups, offset=offset, exposure=exposure, **side)
        if noise and self._schema.has_trials and rows.trials is None:
            raise InputError("A new count of successes needs its number of trials. Pass trials=.")
        if "weights" in side and rows.weights is None and self._schema.weighted:
            rows = rows._replace(weights=np.full(len(rows.x), self.model.statistics.mean_weight))
        multiple = rows.noise() * noise
        if self.predictor.unfixed is not None:
            multiple[self.predictor.unfixed.broken_by(rows.x)] = np.inf
        return rows, multiple

    def _simulated(self, X: Any, draws: int, seed: int | None, groups: Any, *side: Any) -> Array:
        """As `simulate`. The `side` is its offset, exposure, weights and trials."""
        if X is None:
            if any(one is not None for one in side):
                raise InputError(
                    "offset, exposure, weights and trials go with X. "
                    "The training rows have their own."
                )
            trained, chosen = self.model.every_row("simulate")
            rows = trained.as_new(chosen)
            if not flag("With no X, groups", groups):
                rows = rows._replace(grouped=as_unseen(rows.grouped))
        else:
            offset, exposure, weights, trials = side
            rows, noise = self._new_rows(X, True, offset, exposure, weights, trials, groups)
            if np.isinf(noise).any():
                raise UndefinedError(UNFIXED.format(np.isinf(noise).argmax()))
        generator = np.random.default_rng(fixed_seed(seed))
        found = self.predictor.simulated(rows, whole_number("draws", draws), generator)
        return class_labels(self.classes, found) if self.model.family.class_count else found

    def _mark_aliased(self, values: Array) -> Array:
        """Put NaN along the first axis for the parameters with no error, and freeze the array."""
        values[self._without_errors] = np.nan
        return read_only(values)

    @property
    def _without_errors(self) -> list[int]:
        return self.model.layout.positions(self.aliased)

    def _table(self, title: str, columns: Columns, notes: list[str]) -> Summary:
        """A summary with a row for each parameter, and marks on those left out."""
        schema, family, names = self._schema, self.model.family, list(self.names)
        for position in self.model.layout.positions(self.aliased):
            names[position] += " (aliased)"
        if self.aliased:
            notes = [*notes, "Aliased columns depend on others, and are left out."]
        if schema.response is not None:
            title += f" of {schema.response}"
        title += f": {counted(self.n_rows, 'row')}"
        if schema.weighted:
            title += ", weighted"
        if schema.has_censoring:
            title += ", with censoring"
        if schema.has_offset:
            title += (
                ", with exposures"
                if "exposure" in dict(schema.side_columns)
                else ", with an offset"
            )
        if self.n_dropped:
            title += f" ({self.n_dropped:,} dropped for missing values)"
        if self._overdispersion is not None:
            other = "a group effect for each row" if schema.has_trials else OVERDISPERSED_COUNTS
            notes = [
                *notes,
                f"Overdispersed: Pearson's statistic is {self._overdispersion:.1f} times its "
                f"degrees of freedom, so the intervals are too narrow. Use {other}{self._remedy}.",
            ]
        return Summary(title, {"": names, **columns}, notes + describe(schema, family))

    @property
    def _trusts_likelihood(self) -> bool:
        """Whether its intervals rest on the family's variance."""
        return True

    @cached_property
    def _overdispersion(self) -> float | None:
        """A single trial cannot show any. A summary waits for no cluster."""
        model, freedom = self.model, self.n_rows - self.model.rank
        has_counts = self.family == "poisson" or self._schema.has_trials
        if has_counts and self._trusts_likelihood and model.has_rows_in_memory and freedom > 0:
            with suppress(CrediblyError):
                return overdispersion(self.predictor, model.rows("summary"), freedom)
        return model.overdispersion

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for each row that was not dropped."""
        rows = self.model.rows("fitted")
        return read_only(rows.without_dropped(self.predictor.fitted(rows)))

    @cached_property
    def residuals(self) -> Array:
        """The response less the fitted value, for each row that was not dropped."""
        rows = self.model.rows("residuals")
        return read_only(rows.without_dropped(self.predictor.residuals(rows)))

    def by_row(self) -> Table:
        """The fitted value and the residual of every training row, to set beside the frame.

        Returns
        -------
        Table
            It has the rows that `missing="drop"` left out too, as NaN. A censored row has no
            residual. Several classes have a pair of columns each.
            `to_pandas()` has the index of a pandas frame that was fitted.
        """
        rows = self.model.rows("by_row")
        dropped, columns = rows.dropped, dict[str, Array]()
        suffixes = [f" {one}" for one in self.classes] if self.model.family.class_count else [""]
        for heading, values in ("fitted", self.fitted), ("residual", self.residuals):
            every = np.full((len(values if dropped is None else dropped), len(suffixes)), np.nan)
            every[slice(None) if dropped is None else ~dropped] = values.reshape(len(values), -1)
            columns |= {
                heading + suffix: own for suffix, own in zip(suffixes, every.T, strict=True)
            }
        if rows.censoring is not None:
            # A censored row's response is only a bound.
            columns["residual"][rows.censoring != CENSORING[0]] = np.nan
        return Table(columns, index=self.model.row_labels)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        size = f"{counted(self.n_rows, 'row')}, {counted(len(self.names), 'parameter')}"
        return f"<{self._noun} of {size}; see .summary()>"
