"""What a fit and a posterior share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.distributions.base import Distribution
from credibly.errors import InputError, UndefinedError, counted
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.gaussian.design import Aliasing
from credibly.gaussian.statistics import SufficientStatistics
from credibly.inputs.basis import Recurrence
from credibly.inputs.kept import KeptRows
from credibly.inputs.options import flag, fraction
from credibly.inputs.rows import NewRows, read_new_rows
from credibly.inputs.schema import Schema
from credibly.numeric import EPSILON, Array, read_only
from credibly.results.summary import Summary

POWER_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    _statistics: SufficientStatistics
    _family: Family
    _has_intercept: bool
    _aliasing: Aliasing | None
    _kept: tuple[KeptRows, ...]
    """The training rows, in batches. There are none if any came as statistics."""
    _execution: Execution
    _noun: ClassVar[str]

    @property
    @abstractmethod
    def _line(self) -> Array:
        """The constant and the coefficients, each as two floats to be added."""

    @abstractmethod
    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        """`noise` is each row's multiple of sigma, or infinity if nothing is known of the row."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, to print or to display in a notebook."""

    @property
    def _schema(self) -> Schema:
        return self._statistics._schema

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every array of them."""
        return ("intercept",) * self._has_intercept + self._schema.names

    @property
    def intercept(self) -> float:
        """The intercept, or 0.0 if the model has none. Of a posterior, its mean."""
        return float(self._line[0, 0])

    @cached_property
    def coef(self) -> Array:
        """One coefficient for each predictor. Of a posterior, their means."""
        return read_only(self._line[1:, 0].copy())

    @property
    def aliased(self) -> tuple[int, ...]:
        """The indices of the columns that were left out because they depend on others."""
        return () if self._aliasing is None else self._aliasing.columns

    @property
    def n_rows(self) -> int:
        """How many rows count: neither dropped nor of weight zero."""
        return self._statistics.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._statistics.n_dropped

    @property
    def family(self) -> str:
        return self._family.name

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of failure and of success. Probabilities are those of the second."""
        if self._schema.classes is None:
            raise UndefinedError("Only a binomial model without trials has classes.")
        return self._schema.classes

    def design(self, X: Any) -> Array:
        """The columns that `coef` multiplies, for each row of `X`: any basis's functions."""
        return np.array(read_new_rows(self._schema, X).x, dtype=np.float64)

    @property
    def polynomial(self) -> "np.polynomial.Polynomial":
        """The linear predictor in powers of the one predictor, under a `Polynomial` basis."""
        parts = () if self._schema.expansion is None else self._schema.expansion.parts
        if len(parts) != 1 or not isinstance(parts[0], Recurrence):
            raise UndefinedError("Only a model of one predictor under Polynomial(degree) has this.")
        x = np.polynomial.Polynomial([0.0, 1.0])
        terms = zip(self.coef.tolist(), parts[0].terms(x), strict=True)
        powers = sum((coef * term for coef, term in terms), 0 * x + self.intercept)
        largest = np.polynomial.Polynomial(np.abs(powers.coef))(
            abs(parts[0].middle) + parts[0].half
        )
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
        """
        rows = read_new_rows(self._schema, X, offset=offset, **self._family.trial_argument(trials))
        mean = self._expected(rows)
        return _representable(mean if rows.trials is None else mean * rows.trials)

    def predict_linear(self, X: Any, *, offset: Any = None) -> Array:
        """The linear predictor: the log-odds of a binomial model, the log mean of a count."""
        return self._linear_predictor(read_new_rows(self._schema, X, offset=offset))

    def predict_class(self, X: Any, *, offset: Any = None, threshold: float = 0.5) -> NDArray[Any]:
        """The second of `classes` where its probability is above `threshold`, else the first."""
        classes = np.array(self.classes)
        return classes[
            (self.predict(X, offset=offset) > fraction("threshold", threshold)).astype(np.intp)
        ]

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
            For a Gaussian model, the precisions of the new observations. By default, one.
        trials : array or int, optional
            For a binomial model. A new observation needs them if the model was fitted with them.
        """
        return self._predictive(*self._new_rows(X, noise, offset, weights, trials), bool(noise))

    def _new_rows(
        self, X: Any, noise: bool, offset: Any, weights: Any, trials: Any
    ) -> tuple[NewRows, Array]:
        """The rows, and each one's multiple of sigma: infinity if nothing is known of the row."""
        side = self._family.trial_argument(trials)
        if self.family != "gaussian" and weights is not None:
            raise InputError(f"Weights do not change the noise of a {self.family} observation.")
        if flag("noise", noise) and self.family == "gaussian":
            side["weights"] = weights
        rows = read_new_rows(self._schema, X, offset=offset, **side)
        if noise and self._schema.has_trials and rows.trials is None:
            raise InputError("A new count of successes needs its number of trials. Pass trials=.")
        multiple = rows.noise(True) * noise
        if self._aliasing is not None:
            multiple[self._aliasing.broken_by(rows.x)] = np.inf
        return rows, multiple

    def _expected(self, rows: NewRows) -> Array:
        """The mean response for one trial."""
        return self._mean_response(self._linear_predictor(rows), None)

    def _mean_response(self, linear: Array, trials: Array | None) -> Array:
        with np.errstate(over="ignore"):
            mean = self._family.link.inverse(linear)
        return mean if trials is None else mean * trials

    def _linear_predictor(self, rows: NewRows) -> Array:
        return _representable(
            _core.evaluate_linear(self._line, rows.x, rows.offset, None, self._execution)
        )

    def _mark_aliased(self, values: Array) -> Array:
        """Put NaN along the first axis for the columns left out, and freeze the array."""
        if self._aliasing is not None:
            values[np.add(self.aliased, self._has_intercept)] = np.nan
        return read_only(values)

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
        return Summary(f"{title}: {self._describe_rows()}", ["", *headings], rows, notes)

    def __repr__(self) -> str:
        size = f"{counted(self.n_rows, 'row')}, {counted(len(self.names), 'parameter')}"
        return f"<{self._noun} of {size}; see .summary()>"


def _representable(predictions: Array) -> Array:
    if not np.isfinite(predictions).all():
        row = int(np.argmin(np.isfinite(predictions)))
        raise InputError(f"The prediction for row {row} is too large for float64.")
    return predictions
