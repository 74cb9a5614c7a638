"""The result of least squares."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import log, nan, sqrt
from typing import NamedTuple

import numpy as np

from credibly import _core
from credibly.data.rows import RowSet
from credibly.errors import UndefinedError
from credibly.io.records import record
from credibly.model.dependence import Dependence, with_dependence
from credibly.model.design import Coordinates
from credibly.model.sandwich import Whitening, sandwich
from credibly.numeric import LOG_ROOT_TWO_PI, Array, filled, norm, read_only
from credibly.prediction.estimate import EstimatePredictor
from credibly.questions.hypotheses import Test
from credibly.results.fit import Fit
from credibly.results.summary import number, probability


class FTest(NamedTuple):
    """The test that every coefficient but the intercept is zero."""

    statistic: float
    pvalue: float
    df_model: int
    df_residual: int


@record("least_squares", "coefficients root unit_errors effects residual_norm least_norm")
class LeastSquares(NamedTuple):
    """The parts of the core's solution that a result keeps."""

    coefficients: Array
    root: Array
    unit_errors: Array
    effects: Array
    residual_norm: float
    least_norm: float


@record("least_squares_fit", "model search no_errors sandwich solution")
@dataclass(frozen=True, eq=False, repr=False)
class LeastSquaresFit(Fit):
    _solution: LeastSquares

    @cached_property
    def predictor(self) -> EstimatePredictor:
        model, errors, no_noise = self.model.without_rows(), self._errors, None
        if not self.df_residual:
            errors = "A predictive distribution needs more rows than the fit has parameters."
            no_noise = "With no rows to spare, the fit says nothing of the noise."
        estimate = self._solution.coefficients, model.aliasing, {"sigma": self.sigma}
        return EstimatePredictor(model, *estimate, errors, self._test_freedom, no_noise)

    @property
    def _estimates(self) -> Array:
        return self._solution.coefficients[:, 0]

    @cached_property
    def stderr(self) -> Array:
        if self.sandwich is not None or self._no_errors is not None:
            return super().stderr
        return read_only(self.sigma * self._solution.unit_errors[1 - self.model.intercept :])

    @property
    def deviance(self) -> float:
        return self.rss

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return self._solution.residual_norm * self._solution.residual_norm

    @property
    def sigma(self) -> float:
        """The residual standard error, `sqrt(rss / df_residual)`."""
        freedom = self.df_residual
        return self._solution.residual_norm / sqrt(freedom) if freedom else nan

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood estimate of sigma, `sqrt(rss / n_rows)`."""
        return self._solution.residual_norm / sqrt(self.n_rows)

    @property
    def r_squared(self) -> float:
        explained, least = float(norm(self._solution.effects)), self._solution.least_norm
        total = float(np.hypot(explained, least))
        if not total:
            raise UndefinedError("R² is undefined, because y does not vary.")
        # Gradient descent may stop short of the least residuals.
        shortfall = (self._solution.residual_norm / total) ** 2 - (least / total) ** 2
        return (explained / total) ** 2 - shortfall

    @property
    def adjusted_r_squared(self) -> float:
        """R² with each sum of squares divided by its degrees of freedom."""
        self._need_spare_rows("Adjusted R²")
        return 1 - (1 - self.r_squared) * (self.n_rows - self._has_constant) / self.df_residual

    @cached_property
    def f_test(self) -> FTest:
        """The F test of all coefficients but the intercept. With robust errors, a Wald test."""
        self._need_spare_rows("The F test")
        self._need_errors()
        effects = self._solution.effects
        if not len(effects) or not (effects.any() or self._solution.residual_norm):
            raise UndefinedError("The F test needs a predictor, and a response that varies.")
        unknown = () if self.sandwich is None else self.sandwich.unknown
        if max(unknown, default=-1) >= self.model.intercept:
            raise UndefinedError("The F test needs an error for every coefficient.")
        if self.sandwich is None:
            distance = float(norm(effects)) / self.sigma if self.sigma else np.inf
        else:
            # The effects are the coefficients in whitened coordinates.
            spread = self.sandwich.whitened_root[self.model.intercept :]
            solution, _, rank, _ = np.linalg.lstsq(spread, effects, rcond=1e-7)
            if rank < len(effects):
                raise UndefinedError(
                    "The robust covariance is singular, so there is no F test. "
                    "It needs more clusters than coefficients."
                )
            distance = float(norm(np.asarray(solution, dtype=np.float64)))
        return FTest._make(Test.of(distance * distance, len(effects), self._test_freedom))

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at `params` and `sigma_ml`. Infinite for a perfect fit."""
        if not self.sigma_ml:
            return np.inf
        per_row = LOG_ROOT_TWO_PI + log(self.sigma_ml) + 0.5
        return self.model.statistics.sums.log_weight / 2 - self.n_rows * per_row

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix, for each row that was not dropped."""
        rows = self.model.rows("leverage")
        return read_only(rows.without_dropped(_core.leverage(self._whitening, rows)))

    @cached_property
    def cooks_distance(self) -> Array:
        """How far leaving each row out would move the fit. NaN for a row of leverage one."""
        self._need_spare_rows("Cook's distance")
        if not self.sigma:
            raise UndefinedError("Cook's distance is undefined for a perfect fit.")
        rows = self.model.rows("cooks_distance")
        weights = rows.without_dropped(filled(rows.single_weights, 1.0, len(rows)))
        leverage = self.leverage
        with np.errstate(divide="ignore", invalid="ignore"):
            standard = self.residuals * np.sqrt(weights, dtype=np.float64) / self.sigma
            distance = (standard / (1 - leverage)) ** 2 * leverage / self.rank
        return read_only(np.select([leverage == 0, leverage == 1], [0.0, np.nan], distance))

    @property
    def _has_constant(self) -> bool:
        return self.model.intercept

    @property
    def _title(self) -> str:
        by_descent = self.search is not None and self.search.by_descent
        return "Least squares by gradient descent" if by_descent else "Least squares"

    def _notes(self) -> list[str]:
        if not self.df_residual:
            return ["With as many parameters as rows, nothing is left to estimate the noise from."]
        notes = [f"sigma {number(self.sigma)} on {self.df_residual:,} degrees of freedom"]
        with suppress(UndefinedError):
            kind = "R²" if self._has_constant else "uncentred R²"
            notes[0] += f"; {kind} {self.r_squared:.4f}, adjusted {self.adjusted_r_squared:.4f}"
        with suppress(UndefinedError):
            statistic, pvalue, above, below = self.f_test
            notes.append(f"F({above:,}, {below:,}) {number(statistic)}, p {probability(pvalue)}")
        return [*notes, self._likelihood_note()]

    @property
    def _test_freedom(self) -> int:
        clusters = None if self.sandwich is None else self.sandwich.clusters
        return self.df_residual if clusters is None else clusters - 1

    @cached_property
    def _whitening(self) -> Whitening:
        sums, intercept = self.model.statistics.sums, self.model.intercept
        origin, root = _core.whitening(sums, self._solution.root, intercept)
        return Whitening(Coordinates(intercept, origin), root, self.model.execution)

    @property
    def _error_scale(self) -> float:
        return self.sigma

    def with_robust_errors(
        self, rows: RowSet, kind: str, dependence: Dependence
    ) -> "LeastSquaresFit":
        sums, coefficients = self.model.statistics.sums, self._solution.coefficients
        robust = partial(sandwich, self._whitening, sums, coefficients, self.sigma)
        return replace(self, sandwich=with_dependence(dependence, rows, kind, robust))

    def _need_spare_rows(self, subject: str) -> None:
        if not self.df_residual:
            raise UndefinedError(f"{subject} needs more rows than the fit has parameters.")
