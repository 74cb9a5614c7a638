"""What every point estimate offers."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from credibly.data.options import tail_probability
from credibly.data.rows import NewRows
from credibly.errors import UndefinedError, counted
from credibly.model.sandwich import Sandwich, Whitening
from credibly.numeric import Array, Generator, norm, read_only, special
from credibly.optimize.problem import Estimate
from credibly.results.base import Result
from credibly.results.summary import Summary, interval_headings, number, probability
from credibly.sampling.ensemble import Draws

if TYPE_CHECKING:
    from credibly.plot.plots import FitPlots

FAILURES = {
    "out of steps": "ran out of steps",
    "stalled": "could make no more progress",
    "diverged": "diverged",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A point estimate, with standard errors where they are valid. Make one with `credibly.fit`.

    Members that need a second pass over the rows are computed when first asked for. Those that
    do not exist for the estimate raise `UndefinedError`.
    """

    _estimate: Estimate | None
    """The search that found it, unless it was solved for directly."""
    _no_errors: str | None
    """Why it has no standard errors, if it has none."""
    _sandwich: Sandwich | None
    _noun: ClassVar[str] = "Fit"

    @property
    @abstractmethod
    def sigma(self) -> float:
        """The scale of the noise."""

    @property
    @abstractmethod
    def r_squared(self) -> float:
        """The share of variation explained: about the mean or, with no intercept, about zero."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimate."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a mean for each row. Gaussian: the residual sum."""

    @property
    @abstractmethod
    def _whitening(self) -> Whitening: ...

    @property
    @abstractmethod
    def _classical_root(self) -> Array:
        """A square root of the model's own covariance, in the whitening's coordinates."""

    @property
    @abstractmethod
    def _test_freedom(self) -> float:
        """The degrees of freedom of tests and intervals: infinite for Normal ones."""

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _notes(self) -> list[str]: ...

    @property
    def _counted_parameters(self) -> int:
        return self.rank

    @property
    def _likelihood_rows(self) -> float:
        return self.n_rows

    @property
    def _without_errors(self) -> list[int]:
        return [*super()._without_errors, *(self._sandwich.unknown if self._sandwich else ())]

    @cached_property
    def params(self) -> Array:
        """The intercept, if there is one, and then the coefficients."""
        return read_only(self._estimates[1 - self._has_intercept :].copy())

    @cached_property
    def stderr(self) -> Array:
        """The standard errors of `params`. NaN where there is none, and the summary says why."""
        self._need_errors()
        return self._mark_aliased(norm(self._whitening.coordinates.to_user(self._root)))

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix of `params`."""
        self._need_errors()
        root = self._mark_aliased(self._whitening.coordinates.to_user(self._root))
        return read_only(root @ root.T)

    @cached_property
    def tvalues(self) -> Array:
        """Each of `params` over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return read_only(self.params / self.stderr)

    @property
    def zvalues(self) -> Array:
        """`tvalues`, by the name that they have beyond least squares."""
        return self.tvalues

    @cached_property
    def pvalues(self) -> Array:
        """Two-sided p-values: from the t distribution for least squares, else from the Normal."""
        return read_only(2 * special().stdtr(self._test_freedom, -np.abs(self.tvalues)))

    def interval(self, level: float = 0.95) -> Array:
        """Confidence intervals for `params`, of shape (k, 2)."""
        reach = -special().stdtrit(self._test_freedom, tail_probability(level)) * self.stderr
        return np.stack([self.params - reach, self.params + reach], axis=1)

    @property
    def odds_ratios(self) -> Array:
        """What a unit of each predictor multiplies the odds by: `np.exp(coef)`."""
        if self.family != "binomial":
            raise UndefinedError("Only a binomial model has odds ratios.")
        return np.exp(self.coef)

    @property
    def rank(self) -> int:
        """How many of `params` were estimated."""
        return len(self.params) - (0 if self._aliasing is None else len(self._aliasing.columns))

    @property
    def df_residual(self) -> int:
        """The rows less the rank."""
        return self.n_rows - self.rank

    @property
    def aic(self) -> float:
        """Akaike's criterion. As in statsmodels, a Gaussian sigma is not counted."""
        return 2 * self._counted_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting parameters as `aic` does."""
        return log(self._likelihood_rows) * self._counted_parameters - 2 * self.log_likelihood

    @property
    def converged(self) -> bool:
        """Whether the solver met its test. Descent with `tol=None` makes none."""
        return self._estimate is None or self._estimate.converged

    @cached_property
    def history(self) -> Array:
        """The mean cost at the start and after each step, or epoch of gradient descent."""
        if self._estimate is None:
            return read_only(np.array([self.deviance / (2 * self.n_rows)]))
        return read_only(self._estimate.history)

    @cached_property
    def path(self) -> Array:
        """`params` at the start and after each epoch of gradient descent."""
        if self._estimate is None or self._estimate.path is None:
            raise UndefinedError("The path needs solver=GradientDescent(keep_path=True).")
        return read_only(self._estimate.problem.params(self._estimate.path))

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for each row that was not dropped."""
        rows = self._all_rows("fitted")
        return read_only(rows.without_dropped(self._fitted(rows)))

    @cached_property
    def residuals(self) -> Array:
        """The response less the fitted value, for each row that was not dropped."""
        rows = self._all_rows("residuals")
        return read_only(rows.without_dropped(self._residuals(rows)))

    @property
    def plot(self) -> "FitPlots":
        """The plots of this fit, such as `plot.fit()`."""
        from credibly.plot.plots import FitPlots

        return FitPlots(self)

    def summary(self, level: float = 0.95) -> Summary:
        notes = self._notes()
        if self._sandwich is not None:
            notes.append(self._sandwich.description)
        if self._failure is not None:
            notes.insert(0, f"NOT CONVERGED: {self._failure}.")
        if self._no_errors is not None:
            cells = [[number(value)] for value in self.params]
            return self._table(
                self._title, ["estimate"], cells, [*notes, f"No standard errors: {self._no_errors}"]
            )
        columns = zip(
            self.params, self.stderr, self.tvalues, self.pvalues, self.interval(level), strict=True
        )
        cells = [
            [number(value, error), number(error), number(t), probability(p)]
            + [number(end, error) for end in ends]
            for value, error, t, p, ends in columns
        ]
        headings = ["estimate", "stderr", "t" if self._test_freedom < np.inf else "z", "p"]
        return self._table(self._title, headings + interval_headings(level), cells, notes)

    @property
    def _failure(self) -> str | None:
        estimate = self._estimate
        if estimate is None or estimate.status not in FAILURES:
            return None
        noun = "epoch" if estimate.by_descent else "step"
        steps = counted(len(estimate.history) - 1, noun)
        return f"the solver {FAILURES[estimate.status]} after {steps}"

    def _need_errors(self) -> None:
        if self._no_errors is not None:
            raise UndefinedError(f"This fit has no standard errors: {self._no_errors}")

    @cached_property
    def _root(self) -> Array:
        if self._sandwich is None:
            return self._classical_root
        return self._whitening.root @ self._sandwich.whitened_root

    def _linear_errors(self, x: Array) -> Array:
        """The standard error of the linear predictor in each row."""
        self._need_errors()
        return self._whitening.coordinates.norms(x, self._root, self._execution)

    @property
    def _has_intervals(self) -> bool:
        return self._no_errors is None

    def _about_estimate(
        self, generator: Generator, scales: Array, auxiliaries: Mapping[str, Array]
    ) -> Draws:
        """A draw from the estimate's Normal approximation, times each of `scales`."""
        origin, first = self._whitening.coordinates.origin, 1 - self._has_intercept
        lines = np.tile(self._line[:, 0], (len(scales), 1))
        lines[:, 0] = self._line_at(NewRows(origin[None]))
        moves = generator.standard_normal((len(scales), self._root.shape[1])) @ self._root.T
        lines[:, first:] += scales[:, None] * moves
        return Draws(lines, origin, auxiliaries, self._family, self._execution)

    @property
    def _ensemble(self) -> Draws:
        """The estimate as a single draw."""
        noise = {name: np.array([value]) for name, value in self._noise_estimates.items()}
        if np.isnan(noise.get("sigma", 0.0)):
            raise UndefinedError("With no rows to spare, the fit says nothing of the noise.")
        origin = np.zeros(self._schema.width)
        return Draws(self._line.T[:1], origin, noise, self._family, self._execution)
