"""The result of maximum likelihood, of a posterior mode, or of a loss other than squares."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows, RowSet
from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal
from credibly.errors import UndefinedError
from credibly.families.links import IDENTITY
from credibly.families.predictive import predictive
from credibly.model.design import Coordinates
from credibly.model.prior import FrozenMapping
from credibly.model.sandwich import Derivatives, Whitening, sandwich
from credibly.numeric import Array, Generator
from credibly.optimize.limits import Limits
from credibly.optimize.losses import Loss
from credibly.optimize.problem import Estimate
from credibly.results.fit import Fit
from credibly.results.summary import number
from credibly.sampling.ensemble import Draws


@dataclass(frozen=True, eq=False, repr=False)
class OptimizedFit(Fit):
    _estimate: Estimate
    _loss: Loss | None
    _penalised: bool
    auxiliaries: FrozenMapping[float]
    """The other parameters by name: `sigma`, `df` or `dispersion`."""
    _estimated_auxiliaries: int
    _log_likelihood: float
    _saturated: float
    _limits: Limits | None = None
    """Any levels that were set aside. The rest describes the fit to the other rows."""
    _quasi: bool = False
    """Whether a Poisson fit's response is not counts."""
    _sample_size: float | None = None
    """For BIC, if weights that repeat rows or the rows set aside make it more than `n_rows`."""

    @cached_property
    def _line(self) -> Array:
        return self._estimate.problem.line(self._estimate.values)

    @cached_property
    def _estimates(self) -> Array:
        finite, limits = super()._estimates, self._limits
        if limits is None:
            return finite
        unfixed = limits.unfixed(self._aliasing, self._has_intercept)
        return _infinite_at(limits.signs, np.where(unfixed, np.nan, finite))

    @property
    def aliased(self) -> tuple[int, ...]:
        return tuple(j for j in super().aliased if np.isfinite(self._estimates[1 + j]))

    @property
    def _without_errors(self) -> list[int]:
        return [*super()._without_errors, *np.flatnonzero(~np.isfinite(self.params)).tolist()]

    def _where_fixed(self, x: Array, values: Array, of_linear: Callable[[Array], Array]) -> Array:
        values, limits = super()._where_fixed(x, values, of_linear), self._limits
        if limits is None:
            return values
        signs = limits.at(x)
        if limits.aliasing is not None:
            signs[limits.aliasing.broken_by(x)] = 0
        return np.where(signs == 0, values, of_linear(np.copysign(inf, signs)))

    def _fitted(self, rows: Rows) -> Array:
        if self._limits is None:
            return super()._fitted(rows)
        mean = self._family.mean(_infinite_at(self._limits.at(rows.x), self._line_at(rows)))
        return mean if rows.trials is None else mean * rows.trials

    @property
    def _noise_estimates(self) -> Mapping[str, float]:
        return self.auxiliaries

    @property
    def _ensemble(self) -> Draws:
        if self._loss is not None:
            raise UndefinedError("A loss does not describe the noise, so nothing can be simulated.")
        self._refuse_quasi("no distribution to simulate from")
        return super()._ensemble

    def _parameter_draws(self, generator: Generator, count: int) -> Draws:
        known = {name: np.full(count, value) for name, value in self.auxiliaries.items()}
        return self._about_estimate(generator, np.ones(count), known)

    def _refuse_quasi(self, lack: str) -> None:
        if self._quasi:
            raise UndefinedError(
                f"The response is not counts, so this is a quasi-likelihood, which has {lack}."
            )

    def _auxiliary(self, name: str) -> float:
        if name not in self.auxiliaries:
            raise UndefinedError(f"{self._title} has no {name}.")
        return self.auxiliaries[name]

    @property
    def sigma(self) -> float:
        return self._auxiliary("sigma")

    @property
    def df(self) -> float:
        """Student-t's degrees of freedom. Infinite if the residuals' tails are not heavy."""
        return self._auxiliary("df")

    @property
    def dispersion(self) -> float:
        """The negative binomial variance is `mean + dispersion * mean ** 2`. Zero means Poisson."""
        return self._auxiliary("dispersion")

    @property
    def r_squared(self) -> float:
        if self._family.link != IDENTITY:
            raise UndefinedError(f"{self._title} has no R². Compare deviances instead.")
        sums = self._statistics.sums
        null = np.zeros_like(self._line)
        null[0] = sums.means[-1] * self._has_intercept
        if not (total := sums.residual_norm(null)):
            raise UndefinedError("R² is undefined, because y does not vary.")
        return 1 - (sums.residual_norm(self._line) / total) ** 2

    @property
    def log_likelihood(self) -> float:
        if self._loss is not None:
            raise UndefinedError(f"{self._title} has a loss and no likelihood.")
        self._refuse_quasi("no log-likelihood, AIC or BIC")
        return self._log_likelihood

    @property
    def deviance(self) -> float:
        log_likelihood = self._log_likelihood if self._quasi else self.log_likelihood
        if self.family == "gaussian":
            return self._statistics.sums.residual_norm(self._line) ** 2
        return max(2 * (self._saturated - log_likelihood), 0.0)

    @property
    def _counted_parameters(self) -> int:
        if self._penalised:
            raise UndefinedError("AIC and BIC count free parameters, which a prior restrains.")
        # An infinite estimate is fitted too.
        aliasing = self._aliasing if self._limits is None else self._limits.aliasing
        left_out = 0 if aliasing is None else len(aliasing.columns)
        return len(self.params) - left_out + self._estimated_auxiliaries

    @property
    def _likelihood_rows(self) -> float:
        return self._sample_size or self.n_rows

    @property
    def _test_freedom(self) -> float:
        return inf

    @cached_property
    def _whitening(self) -> Whitening:
        problem, root = self._estimate.problem, self._estimate.root
        assert root is not None
        coordinates = Coordinates(self._has_intercept, problem.origin)
        return Whitening(
            coordinates, root[1 - self._has_intercept : 1 + problem.width], self._execution
        )

    @property
    def _classical_root(self) -> Array:
        return self._whitening.root

    def _with_robust_errors(self, rows: RowSet, kind: str) -> "OptimizedFit":
        # The core's derivatives are by the linear predictor in its own unit.
        whitening = replace(
            self._whitening, root=self._whitening.root / self._estimate.problem.unit
        )
        classical = self._estimate.problem.error_length
        found = sandwich(whitening, rows, self._statistics, self._derivatives, kind, classical)
        return replace(self, _sandwich=found)

    def _derivatives(self, rows: Rows) -> Derivatives:
        problem, root = self._estimate.problem, self._estimate.root
        assert root is not None
        table = _core.row_derivatives(
            problem, rows, self._estimate.values.tolist(), self._execution
        )
        others = root[1 + problem.width :]
        auxiliary = (table[:, 2 : 2 + len(others)], others) if len(others) else None
        return Derivatives(table[:, 1], np.maximum(table[:, 0], 0), auxiliary)

    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        errors = np.where(np.isinf(noise), inf, self._linear_errors(rows.x))
        linear = self._linear_predictor(rows)
        if observed and self._loss is not None:
            raise UndefinedError(
                "A loss does not describe the noise, so there is no distribution of a new "
                'observation. Pass noise=False, or fit family="student_t".'
            )
        if observed:
            self._refuse_quasi("no distribution of a new observation. Pass noise=False")
        if self.family == "gaussian" or self.auxiliaries.get("df") == inf:
            return Normal.computed(
                linear, np.hypot(errors, noise * (self.sigma if observed else 1))
            )
        return predictive(
            Normal.computed(linear, errors),
            self._family,
            self.auxiliaries,
            rows.trials,
            observed,
            self._execution,
        )

    @property
    def _title(self) -> str:
        if self._loss is not None:
            return self._loss.title
        title = "Quasi-Poisson regression" if self._quasi else self._family.title
        return title + " (posterior mode)" * self._penalised

    def _notes(self) -> list[str]:
        notes = []
        if self.auxiliaries:
            notes.append(
                "; ".join(f"{name} {number(value)}" for name, value in self.auxiliaries.items())
            )
        if self.auxiliaries.get("dispersion") == 0:
            notes[0] += ": the counts vary no more than Poisson ones, and this is the Poisson fit"
        if self.auxiliaries.get("df") == inf:
            notes[0] += ": the residuals' tails are not heavy, and this is the Gaussian fit"
        df = self._estimate.problem.parameters[-1]
        if df.high > df.low == self.auxiliaries.get("df"):
            notes[0] += ", held at its lower limit"
        if self._loss is None:
            with suppress(UndefinedError):
                notes.append(f"log-likelihood {self.log_likelihood:.2f}")
                notes[-1] += f"; AIC {self.aic:.2f}; BIC {self.bic:.2f}"
            if self._family.link != IDENTITY:
                notes.append(
                    f"deviance {self.deviance:.2f} on {self.df_residual:,} degrees of freedom"
                )
        return notes if self._limits is None else [*notes, self._limits.description]


def _infinite_at(signs: Array, values: Array) -> Array:
    return np.where(signs == 0, values, np.copysign(inf, signs))
