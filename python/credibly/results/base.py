"""What a fit and a posterior share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.faults import check_finite
from credibly.data.options import flag, fraction
from credibly.data.reading import ROW_ADVICE, read_new_rows
from credibly.data.rows import MAX_REPEATED_ROWS, NewRows, Rows
from credibly.data.table import is_dask
from credibly.distributions.base import Distribution, check_draw_count
from credibly.errors import InputError, UndefinedError, counted
from credibly.families.links import IDENTITY
from credibly.formula.basis import Recurrence
from credibly.model.design import Aliasing, excess
from credibly.numeric import EPSILON, Array, Generator, read_only
from credibly.results.notes import describe
from credibly.results.predictive import Predictive
from credibly.results.summary import Summary
from credibly.results.trained import Trained
from credibly.sampling.ensemble import Draws

if TYPE_CHECKING:
    from credibly.results.influence import Influence

POWER_TOLERANCE = 1e-6
UNFIXED = "Row {} depends on a coefficient that the data do not fix."


@dataclass(frozen=True, eq=False, repr=False)
class Result(Trained, ABC):
    _noun: ClassVar[str]

    @property
    @abstractmethod
    def _line(self) -> Array:
        """The constant and the coefficients, each as two floats to be added."""

    @abstractmethod
    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        """`noise` is each row's multiple of sigma, or infinity if nothing is known of the row."""

    @property
    @abstractmethod
    def _noise_estimates(self) -> Mapping[str, float]:
        """One value for each of the auxiliary parameters."""

    @property
    @abstractmethod
    def _ensemble(self) -> Draws: ...

    @abstractmethod
    def _parameter_draws(self, generator: Generator, count: int) -> Draws:
        """From the distribution of the parameters that `_predictive` averages over."""

    @property
    def _estimates(self) -> Array:
        """The constant and the coefficients, as they are reported."""
        return self._line[:, 0]

    @property
    def _unfixed(self) -> Aliasing | None:
        """The dependence among the columns that a new row must keep to have a prediction."""
        return self._aliasing

    if TYPE_CHECKING:
        # A posterior inherits it from `JointPosterior`, which a real method here would hide.
        def interval(self, level: float = 0.95) -> Array: ...

    @abstractmethod
    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, to print or to display in a notebook."""

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every array of them."""
        return ("intercept",) * self._has_intercept + self._schema.names

    @property
    def intercept(self) -> float:
        """The intercept, or 0.0 if the model has none. Of a posterior, its mean."""
        return float(self._estimates[0])

    @cached_property
    def coef(self) -> Array:
        """One coefficient for each predictor. Of a posterior, their means."""
        return read_only(self._estimates[1:].copy())

    def design(self, X: Any) -> Array:
        """The columns that `coef` multiplies, for each row of `X`: dummies, products and so on."""
        if is_dask(X):
            return self._lazily("design", X=X)
        return np.array(read_new_rows(self._schema, X).x, dtype=np.float64)

    @property
    def polynomial(self) -> "np.polynomial.Polynomial":
        """The linear predictor in powers of the one predictor, under a `Polynomial` basis."""
        factors = [] if self._schema.expansion is None else self._schema.expansion.factors
        curve = factors[0].coding if len(factors) == 1 and factors[0].value.tree.column else None
        if not isinstance(curve, Recurrence):
            raise UndefinedError("Only a model of one predictor under Polynomial(degree) has this.")
        x = np.polynomial.Polynomial([0.0, 1.0])
        pairs = zip(self.coef.tolist(), curve.terms(x), strict=True)
        powers = sum((coef * term for coef, term in pairs), 0 * x + self.intercept)
        largest = np.polynomial.Polynomial(np.abs(powers.coef))(abs(curve.middle) + curve.half)
        if not EPSILON * largest <= POWER_TOLERANCE * (
            abs(self.intercept) + np.abs(self.coef).sum()
        ):
            raise UndefinedError(
                "So far from zero, powers of the predictor cancel beyond float64's digits. Use "
                "predict(), or centre the predictor."
            )
        return powers

    def predict(self, X: Any, *, offset: Any = None, trials: Any = None) -> Array:
        """The mean response for each row of `X`. Named columns are matched by name.

        For a binomial model it is the probability of success, times `trials` if they are given.
        It is on the scale of `response`: a formula's `log(price)` is predicted, not `price`.
        It is NaN for a row that the data do not fix, such as one in a cell that they lack.
        For a Dask collection it is a lazy Dask array, as are the other predictions.
        """
        if is_dask(X):
            return self._lazily("predict", X=X, offset=offset, trials=trials)
        side = {} if trials is None else self._family.support.trial_argument(trials)
        return self._predicted(
            read_new_rows(self._schema, X, self._predicts_by_line, offset=offset, **side)
        )

    def predict_linear(self, X: Any, *, offset: Any = None) -> Array:
        """The linear predictor: the log-odds of a binomial model, the log mean of a count."""
        if is_dask(X):
            return self._lazily("predict_linear", X=X, offset=offset)
        rows = read_new_rows(self._schema, X, True, offset=offset)
        return self._where_fixed(rows.x, self._linear_predictor(rows), np.asarray)

    def predict_class(self, X: Any, *, offset: Any = None, threshold: float = 0.5) -> NDArray[Any]:
        """The second of `classes` where its probability is above `threshold`, else the first."""
        classes = np.array(self.classes)
        if is_dask(X):
            return self._lazily("predict_class", X=X, offset=offset, threshold=threshold)
        probabilities = self.predict(X, offset=offset)
        if (unknown := np.isnan(probabilities)).any():
            raise UndefinedError(UNFIXED.format(unknown.argmax()))
        return classes[(probabilities > fraction("threshold", threshold)).astype(np.intp)]

    def predictive(
        self,
        X: Any,
        noise: bool = True,
        *,
        offset: Any = None,
        weights: Any = None,
        trials: Any = None,
    ) -> Distribution:
        """The distribution of the response at each row of `X`.

        Parameters
        ----------
        noise : bool
            True for a new observation, False for the mean response.
        offset : array, optional
            Required if the model was fitted with one.
        weights : array or float, optional
            For a Gaussian model, the precisions of the new observations. By default they are in
            the frame's own column of weights, or else are the training rows' average.
        trials : array or int, optional
            For a binomial model. A new observation needs them if the model was fitted with them.
        """
        if is_dask(X):
            side = {"offset": offset, "weights": weights, "trials": trials}
            return cast(Distribution, self._lazily("predictive", X=X, noise=noise, **side))
        return Predictive.of(self, *self._new_rows(X, noise, offset, weights, trials), bool(noise))

    def save(self, path: "str | PathLike[str]", *, rows: bool = False) -> None:
        """Write the result to one file, for `credibly.load`. An earlier file stays whole until the
        new one is complete.

        The training rows are stored only with `rows=True`. Residuals, `loo` and the like need them.
        """
        from credibly.io.archive import save

        save(self, path, rows)

    @property
    def _has_intervals(self) -> bool:
        return True

    def _lazily(self, method: str, **arguments: Any) -> Array:
        """Its Dask array stands in for a NumPy one."""
        from credibly.interop.dask.prediction import lazily

        return cast(Array, lazily(self, method, arguments))

    def _influence(self) -> "Influence":
        from credibly.results.influence import Influence

        return Influence(self, self._all_rows("The plot").repeated(MAX_REPEATED_ROWS))

    def _simulated(self, rows: NewRows, count: int, generator: Generator) -> Array:
        check_draw_count(count * max(len(rows.x), 1))
        picks = generator.integers(len(self._ensemble.lines), size=count)
        return self._ensemble.data_sets(rows, picks, generator)

    def _new_rows(
        self, X: Any, noise: bool, offset: Any, weights: Any, trials: Any
    ) -> tuple[NewRows, Array]:
        """The rows, and each one's multiple of sigma: infinity if nothing is known of the row."""
        # The mean of a binomial model is a probability, whatever columns the frame has.
        side = self._family.support.trial_argument(trials) if noise or trials is not None else {}
        if self.family != "gaussian" and weights is not None:
            raise InputError(f"Weights do not change the noise of a {self.family} observation.")
        if flag("noise", noise) and self.family == "gaussian":
            side["weights"] = weights
        rows = read_new_rows(self._schema, X, offset=offset, **side)
        if noise and self._schema.has_trials and rows.trials is None:
            raise InputError("A new count of successes needs its number of trials. Pass trials=.")
        if "weights" in side and rows.weights is None and self._schema.weighted:
            rows = rows._replace(weights=np.full(len(rows.x), self._statistics.mean_weight))
        multiple = rows.noise() * noise
        if self._unfixed is not None:
            multiple[self._unfixed.broken_by(rows.x)] = np.inf
        return rows, multiple

    def _predicted(self, rows: NewRows) -> Array:
        mean = self._where_fixed(rows.x, self._expected(rows), self._family.mean)
        mean = mean if rows.trials is None else mean * rows.trials
        return _representable(mean, np.isinf(mean))

    def _where_fixed(self, x: Array, values: Array, of_linear: Callable[[Array], Array]) -> Array:
        """`values`, with NaN in the rows that the data do not fix. `of_linear` makes such values
        from the linear predictor."""
        return (
            values
            if self._unfixed is None
            else np.where(self._unfixed.broken_by(x), np.nan, values)
        )

    @property
    def _predicts_by_line(self) -> bool:
        """Whether `_expected` starts from `_linear_predictor`."""
        return True

    def _expected(self, rows: NewRows) -> Array:
        """The mean response for one trial."""
        return self._family.mean(self._linear_predictor(rows))

    def _line_at(self, rows: Rows | NewRows) -> Array:
        """The linear predictor, unchecked: training rows that do not count may hold NaN."""
        return _core.evaluate_linear(self._line, rows.x, rows.offset, None, self._execution)

    def _fitted(self, rows: Rows) -> Array:
        mean = self._family.mean(self._line_at(rows))
        return mean if rows.trials is None else mean * rows.trials

    def _residuals(self, rows: Rows) -> Array:
        if self._family.link != IDENTITY:
            return rows.y - self._fitted(rows)
        above = excess(self._line, self._execution, rows)
        return np.negative(above, out=above)

    def _linear_predictor(self, rows: NewRows) -> Array:
        linear = self._line_at(rows)
        if (faulty := ~np.isfinite(linear)).any():
            check_finite(rows.x, self._schema.label, self._schema.columns, advice=ROW_ADVICE)
        return _representable(linear, faulty)

    def _mark_aliased(self, values: Array) -> Array:
        """Put NaN along the first axis for the parameters with no error, and freeze the array."""
        values[self._without_errors] = np.nan
        return read_only(values)

    @property
    def _without_errors(self) -> list[int]:
        return [column + self._has_intercept for column in self.aliased]

    def _describe_rows(self) -> str:
        text = counted(self.n_rows, "row")
        if self._schema.weighted:
            text += ", weighted"
        if self._schema.has_offset:
            text += ", with an offset"
        if self.n_dropped:
            text += f" ({self.n_dropped:,} dropped for missing values)"
        return text

    def _table(
        self, title: str, headings: list[str], cells: list[list[str]], notes: list[str]
    ) -> Summary:
        """A summary with a row of `cells` for each parameter, and marks on those left out."""
        rows = [[name, *row] for name, row in zip(self.names, cells, strict=True)]
        for column in self.aliased:
            rows[column + self._has_intercept][0] += " (aliased)"
        if self.aliased:
            notes = [*notes, "Aliased columns depend on others, and are left out."]
        if self._schema.response is not None:
            title += f" of {self._schema.response}"
        if self._schema.classes not in (None, (0, 1)):
            notes = [*notes, "The odds are those of {1!r} against {0!r}.".format(*self.classes)]
        notes = [*notes, *describe(self._schema, self.family)]
        return Summary(f"{title}: {self._describe_rows()}", ["", *headings], rows, notes)

    def __repr__(self) -> str:
        size = f"{counted(self.n_rows, 'row')}, {counted(len(self.names), 'parameter')}"
        return f"<{self._noun} of {size}; see .summary()>"


def _representable(predictions: Array, faulty: NDArray[np.bool_]) -> Array:
    if faulty.any():
        raise InputError(f"The prediction for row {faulty.argmax()} is too large for float64.")
    return predictions
