"""A linear regression's posterior, by formulas and quadrature."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.conjugate.exact import Exact, Linear
from credibly.conjugate.integrated import Mixed
from credibly.conjugate.model import Solved, solve
from credibly.data.columns import COPIED_BYTES
from credibly.data.rows import NewRows, Rows
from credibly.data.statistics import Summarised
from credibly.data.training import TrainingData
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import InputError, UndefinedError, silenced
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.model.design import Coordinates
from credibly.model.prior import Prior
from credibly.numeric import Array, Generator, filled, norm, read_only
from credibly.results.diagnostics import Diagnostics
from credibly.results.posterior import Posterior
from credibly.results.summary import Summary
from credibly.sampling.ensemble import Draws
from credibly.sampling.importance import Integral
from credibly.sampling.plan import SamplerOptions


@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior(Posterior):
    """Moments, intervals and the evidence are computed exactly, not from the draws."""

    @classmethod
    def _of(
        cls,
        data: Summarised,
        family: Family,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        plan: SamplerOptions,
        execution: Execution,
        asked: Prior | str | None = None,
    ) -> "ExactPosterior":
        solved = cls._solve(data, prior, intercept, execution)
        check_draw_count(plan.chains * plan.draws * (solved.coordinates.size + 1))
        # Integrating now raises any fault of the posterior where the user asked for it.
        if not np.isfinite(solved.exact.moments.mean).all():
            raise InputError("The posterior is out of float64's range. Change the units of X or y.")
        result = cls(
            data.statistics,
            family,
            intercept,
            solved.aliasing,
            data.kept,
            execution,
            prior,
            plan,
            _asked=asked,
        )
        vars(result)["_solved"] = solved
        if plan.check and plan.method == "variational":
            result._check("")
        return result

    @classmethod
    def _solve(
        cls,
        data: Summarised,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        execution: Execution,
    ) -> Solved:
        return solve(data, prior, intercept, execution)

    @cached_property
    def _solved(self) -> Solved:
        """A file holds only the statistics and the prior, from which all else follows."""
        data = Summarised(self._statistics, None, ())
        with silenced():
            return self._solve(data, self.prior, self._has_intercept, self._execution)

    @property
    def _truth(self) -> Exact:
        return self._solved.exact

    @property
    def method(self) -> str:
        return "exact"

    @property
    def names(self) -> tuple[str, ...]:
        """The intercept, the coefficients, and sigma unless it is known."""
        return super().names + ("sigma",) * len(self._auxiliaries)

    @cached_property
    def mean(self) -> Array:
        """The posterior means. Sigma's is infinite if very few rows meet a flat prior."""
        line = self._line[1 - self._has_intercept :, 0]
        return read_only(np.append(line, [sigma.mean for sigma in self._auxiliaries]))

    @cached_property
    def sd(self) -> Array:
        root, unbounded = self._roots
        sd = np.where(unbounded.any(axis=1), np.inf, norm(root))
        return self._mark_aliased(np.append(sd, [sigma.sd for sigma in self._auxiliaries]))

    @cached_property
    def cov(self) -> Array:
        if np.isinf(self.sd).any():
            raise UndefinedError(
                "With so few rows, the posterior's tails are too heavy for a covariance. "
                "Use interval(), or give sigma a prior with lighter tails."
            )
        sigma_rows = [self._solved.exact.moments.sigma_row] * len(self._auxiliaries)
        root = self._mark_aliased(np.vstack([self._roots[0], *sigma_rows]))
        cov = root @ root.T
        np.fill_diagonal(cov, self.sd**2)
        return read_only(cov)

    @cached_property
    def map(self) -> Array:
        parameters, sigma = self._solved.exact.mode()
        user = self._solved.coordinates.to_user(parameters)
        return read_only(np.append(user, [sigma] * len(self._auxiliaries)))

    @cached_property
    def draws(self) -> Array:
        """Independent draws, of shape (chain, draw, parameter)."""
        ensemble = self._ensemble
        parameters, sigma = (
            ensemble.lines[:, 1 - self._has_intercept :],
            ensemble.auxiliaries["sigma"],
        )
        user = self._solved.coordinates.to_user(parameters.T).T
        table = np.column_stack([user, *[sigma] * len(self._auxiliaries)])
        return read_only(table.reshape(self._plan.chains, self._plan.draws, -1))

    @cached_property
    def _ensemble(self) -> Draws:
        plan = self._plan
        return self._parameter_draws(np.random.default_rng(plan.seed), plan.chains * plan.draws)

    def _parameter_draws(self, generator: Generator, count: int) -> Draws:
        (parameters, sigma), origin = (
            self._solved.exact.draw(generator, count),
            self._solved.coordinates.origin,
        )
        lines = np.pad(parameters, [(0, 0), (1 - self._has_intercept, 0)])
        return Draws(lines, origin, {"sigma": sigma}, self._family, self._execution)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of_exact(self.names, self._present, self.draws, self._execution)

    @property
    def _improper(self) -> tuple[str, ...]:
        return self._solved.improper

    @property
    def _evidence(self) -> Integral:
        return Integral(self._truth.log_evidence, 0.0)

    def _leave_out(self, rows: Rows) -> Array:
        counted = np.flatnonzero(rows.mask)
        table = np.full((len(counted), 4), np.nan)
        # Taking only the rows that count copies them, so it is done a chunk at a time.
        for part in self._execution.chunks("leaving out", len(counted), len(self.names) // 8 + 2):
            some, y = rows.as_new(counted[part]), rows.y[counted[part]].astype(np.float64)
            linear = self._linear(some, some.noise())
            table[part, 0] = self._truth.leave_out(linear, y)
            table[part, 1] = self._truth.marginal(linear).logpdf(y)
        table[:, 3] = np.isnan(table[:, 0])
        return table

    def _score_by(self, others: Posterior, row: Rows) -> float:
        """An outlier's density lies beyond the others' nodes. It is also a ratio of evidences."""
        if isinstance(self._truth, Mixed) and not self._truth.is_normal:
            return self._evidence.log_value - others._evidence.log_value
        return super()._score_by(others, row)

    def _refitted(self, data: Summarised) -> Posterior:
        plan = self._plan._replace(method="exact")
        return ExactPosterior._of(
            data, self._family, self.prior, self._has_intercept, plan, self._execution
        )

    def _marginal(self, index: int) -> Distribution:
        size = self._solved.coordinates.size
        return self._marginals(index) if index < size else self._auxiliaries[index - size]

    def interval(self, level: float = 0.95) -> Array:
        parts = [self._marginals(slice(None)), *self._auxiliaries]
        return self._mark_aliased(np.vstack([part.interval(level) for part in parts])).copy()

    def hdi(self, level: float = 0.95) -> Array:
        parts = [self._marginals(slice(None)), *self._auxiliaries]
        return self._mark_aliased(np.vstack([part.hdi(level) for part in parts])).copy()

    def summary(self, level: float = 0.95) -> Summary:
        evidence = [] if self._solved.improper else [f"log evidence {self.log_evidence:.2f}"]
        return self._tabulate("Exact posterior", level, [], [], evidence)

    @property
    def _auxiliaries(self) -> list[Distribution]:
        sigma = self._solved.exact.sigma
        return [sigma] if isinstance(sigma, Distribution) else []

    @cached_property
    def _line(self) -> Array:
        return self._solved.coordinates.line(self._solved.exact.moments.mean)

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        moments, to_user = self._solved.exact.moments, self._solved.coordinates.to_user
        return to_user(moments.root), to_user(moments.unbounded)

    def _marginals(self, index: int | slice) -> Distribution:
        coordinates = self._solved.coordinates
        design = coordinates.to_user(np.eye(coordinates.size))[index]
        x, own = np.atleast_2d(design), Coordinates(False, np.zeros(coordinates.size))
        zeros = np.zeros(len(x))
        linear = Linear(own, x, zeros, zeros, self._execution, design.shape[:-1])
        return self._solved.exact.marginal(linear)

    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        if rows.x.nbytes <= COPIED_BYTES:
            linear = self._linear(NewRows(rows.x.copy(), rows.offset), noise)
        else:
            source = TrainingData.of(Rows(self._schema, rows.x, noise), self._execution)
            linear = replace(self._linear(rows, noise), source=source)
        return self._solved.exact.marginal(linear)

    def _linear(self, rows: NewRows, noise: Array) -> Linear:
        offset = filled(rows.offset, 0.0, len(noise))
        return Linear(self._solved.coordinates, rows.x, offset, noise, self._execution, noise.shape)
