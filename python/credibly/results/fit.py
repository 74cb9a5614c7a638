"""What every point estimate offers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal, StudentT
from credibly.errors import UndefinedError, counted
from credibly.io.records import record
from credibly.model.design import Coordinates
from credibly.model.losses import SQUARES, Loss
from credibly.model.prior import FrozenMapping, Prior
from credibly.model.sandwich import Sandwich, Whitening
from credibly.model.specification import Regression
from credibly.numeric import Array, norm, read_only, special
from credibly.options import flag, position, tail_probability
from credibly.questions.hypotheses import Test, null_deviance, type_two, wald_test
from credibly.results.base import Result
from credibly.results.ratios import ratio_heading, with_ratios
from credibly.results.summary import (
    Columns,
    Summary,
    formatted,
    interval_columns,
    numbers,
    probability,
)
from credibly.results.table import Table

if TYPE_CHECKING:
    from credibly.model.absorbed import AbsorbedFactor
    from credibly.plot.plots import FitPlots
    from credibly.results.groups import GroupEffects

FAILURES = {
    "out of steps": "ran out of steps",
    "stalled": "could make no more progress",
    "diverged": "diverged",
    "inexact": "had no approximation of the likelihood that it could trust",
}


@record("search", "status history path by_descent")
@dataclass(frozen=True, eq=False)
class Search:
    """How a solver reached an estimate."""

    status: str
    history: Array
    path: Array | None
    by_descent: bool

    @property
    def failure(self) -> str | None:
        if self.status not in FAILURES:
            return None
        steps = counted(len(self.history) - 1, "epoch" if self.by_descent else "step")
        return f"the solver {FAILURES[self.status]} after {steps}"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A point estimate, with standard errors where they are valid. Make one with `credibly.fit`.

    Members that need a second pass over the rows are computed when first asked for. Those that
    do not exist for the estimate raise `UndefinedError`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> fit = cr.fit("score ~ hours", table)
    >>> fit.names
    ('intercept', 'hours')
    >>> fit.interval(0.9).round(1)
    array([[45.3, 50.4],
           [ 3.4,  4.7]])
    >>> round(fit.r_squared, 3)
    0.978
    """

    search: Search | None
    """None if the estimate was solved for directly."""
    _no_errors: str | None
    """Why it has no standard errors, if it has none."""
    sandwich: Sandwich | None
    """Any robust errors, for the library's other parts."""
    _noun: ClassVar[str] = "Fit"
    _remedy: ClassVar[str] = ', or robust errors with cov="HC1"'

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
    def _error_scale(self) -> float:
        """The classical error of a whitened parameter."""
        return 1.0

    @property
    def _test_freedom(self) -> Any:
        """The degrees of freedom of tests and intervals: infinite for Normal ones."""
        return np.inf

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
        return [*super()._without_errors, *(self.sandwich.unknown if self.sandwich else ())]

    @cached_property
    def params(self) -> Array:
        """The estimates that have `names`: any intercept, the coefficients, and any thresholds."""
        return read_only(self._estimates[1 - self.model.intercept :].copy())

    @property
    def estimates(self) -> Array:
        return self.params

    def _named_root(self) -> Array:
        """Of the covariance of `params`."""
        return self._whitening.coordinates.to_user(self._root)

    @cached_property
    def stderr(self) -> Array:
        """The standard errors of `params`. NaN where there is none, and the summary says why."""
        self._need_errors()
        return self._mark_aliased(norm(self._named_root()))

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix of `params`."""
        self._need_errors()
        root = self._mark_aliased(self._named_root())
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
        """Two-sided p-values: from Student's t where the summary says so, else the Normal."""
        return read_only(2 * special().stdtr(self._test_freedom, -np.abs(self.tvalues)))

    def interval(self, level: float = 0.95) -> Array:
        """Confidence intervals for `params`.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        ndarray
            The lower and upper end for each parameter, of shape (k, 2).
        """
        reach = -special().stdtrit(self._test_freedom, tail_probability(level)) * self.stderr
        return np.stack([self.params - reach, self.params + reach], axis=1)

    @property
    def odds_ratios(self) -> Array:
        """What a unit of each predictor multiplies the odds by: `np.exp(coef)`."""
        if self.model.family.linear_scale != "log-odds":
            raise UndefinedError("Only a model with the logit link has odds ratios.")
        return np.exp(self.coef)

    @property
    def rate_ratios(self) -> Array:
        """What a unit of each predictor multiplies the mean by: `np.exp(coef)`."""
        if not self.model.family.is_multiplicative:
            raise UndefinedError("Only a model with the log link has rate ratios.")
        return np.exp(self.coef)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the model with only its intercept and any offset."""
        return null_deviance(self, self._objective[1])

    @property
    def prior(self) -> Prior | None:
        """The prior whose mode this is, such as the one that "default" or "evidence" chose."""
        return prior if (prior := self._objective[0]).restrains else None

    @property
    def absorbed(self) -> "Mapping[str, AbsorbedFactor]":
        """The factors given as `absorb`, by name. Each has `levels` and their `effects`."""
        return FrozenMapping({})

    @property
    def groups(self) -> "Mapping[str, GroupEffects]":
        """The group effects, such as those of `(1 | school)`, by the name of their group."""
        return FrozenMapping({})

    @property
    def within_r_squared(self) -> float:
        """Of the variation that absorbed effects leave, the share that the predictors explain."""
        raise UndefinedError("Only least squares with absorb= has a within R².")

    @property
    def rank(self) -> int:
        """How many of `params` were estimated."""
        return self.model.rank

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
        return self.search is None or self.search.status == "converged"

    @cached_property
    def history(self) -> Array:
        """The mean cost at the start and after each step, or epoch of gradient descent."""
        if self.search is None:
            return read_only(np.array([self.deviance / (2 * self.n_rows)]))
        return read_only(self.search.history)

    @cached_property
    def path(self) -> Array:
        """`params` at the start and after each epoch of gradient descent."""
        if self.search is None or self.search.path is None:
            raise UndefinedError("The path needs solver=GradientDescent(keep_path=True).")
        return read_only(self.search.path)

    @property
    def params_root(self) -> Array:
        """A matrix that, times its transpose, is `cov`. With no errors, it has no columns."""
        if self._no_errors is not None:
            return np.empty((len(self.params), 0))
        return self._mark_aliased(self._named_root())

    def every_parameter(self) -> tuple[tuple[str, ...], Array, Array]:
        """For contrasts: names, estimates and a root of their covariance. NaN marks one aliased."""
        values = self.params.copy()
        values[self.model.layout.positions(self.aliased)] = np.nan
        return self.names, values, self.params_root

    def freedom_of(self, root: Array) -> Any:
        """The degrees of freedom of quantities whose errors are rows as in `params_root`."""
        return np.full(len(root), float(self._test_freedom))

    @property
    def is_classical(self) -> bool:
        """Whether its errors are those of its likelihood."""
        return self.sandwich is None and self._no_errors is None

    @property
    def _trusts_likelihood(self) -> bool:
        return self.is_classical and not self.absorbed

    @property
    def refitting_prior(self) -> Prior | None:
        """What a likelihood-ratio test would fit smaller models under, if it has such tests."""
        return None

    @property
    def n_params(self) -> int:
        """How many parameters were estimated. Unlike `aic`, it counts a Gaussian sigma."""
        is_free = self.model.family.has_statistics and not isinstance(
            self._objective[0].sigma, float
        )
        return self._counted_parameters + is_free

    def table(self, level: float = 0.95, *, ratios: bool = False) -> Table:
        """A row for each parameter.

        Parameters
        ----------
        level : float
            The probability inside each interval.
        ratios : bool
            Under the logit or the log link, adds `ratio`, `ratio_lower` and `ratio_upper`: the
            odds ratios or the rate ratios.

        Returns
        -------
        Table
            `parameter`, `estimate`, `stderr`, `lower`, `upper` and `pvalue`. What the fit does not
            have is NaN.
        """
        found = np.full((4, len(self.params)), np.nan)
        if self._no_errors is None:
            found[:] = self.stderr, *self.interval(level).T, self.pvalues
        columns: Any = {"parameter": np.array(self.names, object), "estimate": self.params}
        columns |= zip(("stderr", "lower", "upper", "pvalue"), found, strict=True)
        return with_ratios(Table(columns), self.model.family, ratios)

    def marginal(self, parameter: str | int) -> Distribution:
        """The Normal or Student-t distribution whose quantiles are a parameter's confidence limits.

        Parameters
        ----------
        parameter : str or int
            Its name, or its position in `names`.

        Returns
        -------
        Distribution
        """
        j = position(parameter, self.names, "parameter")
        if not np.isfinite(self.stderr[j]):
            raise UndefinedError(f"{self.names[j]!r} has no standard error.")
        parts = self.params[j], self.stderr[j]
        freedom = np.broadcast_to(self._test_freedom, len(self.params))[j]
        return Normal.computed(*parts) if freedom == np.inf else StudentT.computed(freedom, *parts)

    def test(self, hypotheses: str | Sequence[str]) -> Test:
        """A joint Wald test, under the fit's own errors.

        Parameters
        ----------
        hypotheses : str or list of str
            Equations in the parameters, such as `["a = b", "c = 0"]`, written as for `contrast`.

        Returns
        -------
        Test
            An F test if the summary has Student's t, and otherwise a chi-square one.
        """
        return wald_test(self, hypotheses)

    def anova(self, test: str = "auto") -> Table:
        """Type II tests: of each term, after all the others that do not contain it.

        Parameters
        ----------
        test : {"auto", "wald"}
            "auto" gives F tests for least squares, and likelihood-ratio tests for maximum
            likelihood. With robust errors, group effects or `absorb`, it gives Wald tests.

        Returns
        -------
        Table
            A row for each term.
        """
        return type_two(self, test)

    @property
    def plot(self) -> "FitPlots":
        """The plots of this fit, such as `plot.fit()`."""
        from credibly.plot.plots import FitPlots

        return FitPlots(self, self._costs)

    def summary(self, level: float = 0.95, *, ratios: bool = False) -> Summary:
        """A table of the parameters, to print or to display in a notebook.

        Parameters
        ----------
        level : float
            The probability inside each interval.
        ratios : bool
            Under the logit or the log link, shows odds ratios or rate ratios with their intervals.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        notes = self._notes()
        shown: Columns = {"estimate": numbers(self.params)}
        if flag("ratios", ratios):
            table = self.table(level, ratios=True)
            shown = {ratio_heading(self.model.family): numbers(table["ratio"])}
        if self.sandwich is not None:
            notes.append(self.sandwich.description)
        if self.search is not None and self.search.failure is not None:
            notes.insert(0, f"NOT CONVERGED: {self.search.failure}.")
        if self._no_errors is not None:
            notes.append(f"No standard errors: {self._no_errors}")
            return self._table(self._title, shown, notes)
        if ratios:
            ends = np.column_stack([table["ratio_lower"], table["ratio_upper"]])
            shown |= interval_columns(level, ends)
            return self._table(self._title, shown | {"p": [*map(probability, self.pvalues)]}, notes)
        freedom = self._test_freedom
        columns = {
            "estimate": numbers(self.params, self.stderr),
            "stderr": numbers(self.stderr),
            **({"df": formatted(freedom, ",.1f")} if np.ndim(freedom) else {}),
            "z" if np.all(freedom == np.inf) else "t": numbers(self.tvalues),
            "p": list(map(probability, self.pvalues)),
            **interval_columns(level, self.interval(level), self.stderr),
        }
        return self._table(self._title, columns, notes)

    def _likelihood_note(self) -> str:
        note = f"log-likelihood {self.log_likelihood:.2f}"
        with suppress(UndefinedError):
            note += f"; AIC {self.aic:.2f}; BIC {self.bic:.2f}"
        return note

    def _need_errors(self) -> None:
        if self._no_errors is not None:
            raise UndefinedError(self._errors)

    @cached_property
    def _root(self) -> Array:
        if self.sandwich is None:
            return self._error_scale * self._whitening.root
        return self._whitening.root @ self.sandwich.whitened_root

    @property
    def _errors(self) -> tuple[Coordinates, Array] | str:
        if self._no_errors is not None:
            return f"This fit has no standard errors: {self._no_errors}"
        return self._whitening.coordinates, self._root

    @property
    def _objective(self) -> tuple[Prior, Loss | None, list[float]]:
        """What was minimised, and the auxiliary parameters at its minimum."""
        return Prior(), SQUARES, [1.0]

    def _costs(self, params: Array) -> Array:
        """The cost at each row of other `params`, as `history` has it."""
        if not self.model.layout.is_simple:
            raise UndefinedError("The cost's contours need a model of one linear predictor.")
        prior, loss, auxiliaries = self._objective
        needs_rows = loss not in (None, SQUARES) or not self.model.family.has_statistics
        regression = Regression(self.model, prior)
        points = np.pad(params, [(0, 0), (1 - self.model.intercept, 0)])
        with regression.on(self.model.rows("the cost's contours") if needs_rows else None) as given:
            return np.array(regression.core.costs(*given, loss, points, auxiliaries))
