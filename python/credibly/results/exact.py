"""A linear regression's posterior, by formulas and quadrature."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from credibly.conjugate.exact import Exact, Linear
from credibly.conjugate.integrated import Mixed
from credibly.conjugate.model import Solved, solve
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import InputError, UndefinedError, silenced
from credibly.execution import Execution
from credibly.io.records import record
from credibly.model.design import Coordinates
from credibly.model.model import Model
from credibly.model.prior import Prior
from credibly.numeric import Array, norm, read_only
from credibly.prediction.exact import ExactPredictor
from credibly.results.diagnostics import Diagnostics
from credibly.results.posterior import Posterior
from credibly.results.summary import Summary
from credibly.sampling.options import SamplerOptions


@record("exact_posterior", "model prior options asked")
@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior(Posterior):
    """Moments, intervals and the evidence are computed exactly, not from the draws."""

    @classmethod
    def of(
        cls,
        model: Model,
        data: Summarised,
        prior: Prior | NormalInverseGamma,
        options: SamplerOptions,
        asked: Prior | str | None = None,
    ) -> Self:
        solved = solve(data, prior, model.intercept, model.execution)
        solved = cls._described(solved, model.execution)
        check_draw_count(options.chains * options.draws * (solved.coordinates.size + 1))
        # Integrating now raises any fault of the posterior where the user asked for it.
        if not np.isfinite(solved.exact.moments.mean).all():
            raise InputError("The posterior is out of float64's range. Change the units of X or y.")
        result = cls(replace(model, aliasing=solved.aliasing), prior, options, _asked=asked)
        vars(result)["_solved"] = solved
        if options.check and options.method == "variational":
            result.require_convergence("")
        return result

    @classmethod
    def _described(cls, solved: Solved, execution: Execution) -> Solved:
        """With the distribution that the result's members describe."""
        return solved

    @cached_property
    def _solved(self) -> Solved:
        """A file holds only the statistics and the prior, from which all else follows."""
        data = Summarised(self.model.statistics, None, ())
        with silenced():
            solved = solve(data, self.prior, self.model.intercept, self.model.execution)
        return self._described(solved, self.model.execution)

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
        line = self.predictor.coefficients[1 - self.model.intercept :, 0]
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
        ensemble = self.predictor.draws()
        parameters, sigma = (
            ensemble.coefficients[:, 1 - self.model.intercept :],
            ensemble.auxiliaries["sigma"],
        )
        user = self._solved.coordinates.to_user(parameters.T).T
        table = np.column_stack([user, *[sigma] * len(self._auxiliaries)])
        return read_only(table.reshape(self._options.chains, self._options.draws, -1))

    @cached_property
    def predictor(self) -> ExactPredictor:
        line = self._solved.coordinates.line(self._solved.exact.moments.mean)
        model = self.model.without_rows()
        return ExactPredictor(model, line, self._unfixed, self._solved, self._options)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of_exact(self.names, self.present, self.draws, self.model.execution)

    @property
    def _evidence(self) -> tuple[float, float]:
        return self._truth.log_evidence, 0.0

    def _leave_out(self, rows: Rows) -> Array:
        counted = np.flatnonzero(rows.mask)
        table = np.full((len(counted), 4), np.nan)
        # Taking only the rows that count copies them, so it is done a chunk at a time.
        for part in self.model.execution.chunks(
            "leaving out", len(counted), len(self.names) // 8 + 2
        ):
            some, y = rows.as_new(counted[part]), rows.y[counted[part]].astype(np.float64)
            linear = self.predictor.quantities(some, some.noise())
            table[part, 0] = self._truth.leave_out(linear, y)
            table[part, 1] = self._truth.marginal(linear).logpdf(y)
        table[:, 3] = np.isnan(table[:, 0])
        return table

    def _score_by(self, others: Self, row: Rows) -> float:
        """An outlier's density lies beyond the others' nodes. It is also a ratio of evidences."""
        if isinstance(self._truth, Mixed) and not self._truth.is_normal:
            return self._evidence[0] - others._evidence[0]
        return super()._score_by(others, row)

    def _refitted(self, data: Summarised) -> Any:
        model = Model.of(data, self.model.family, self.model.intercept, self.model.execution)
        return ExactPosterior.of(model, data, self.prior, replace(self._options, method="exact"))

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
        evidence = [] if self._improper else [f"log evidence {self.log_evidence:.2f}"]
        return self._tabulate("Exact posterior", level, {}, [], evidence)

    @property
    def _auxiliaries(self) -> list[Distribution]:
        sigma = self._solved.exact.sigma
        return [sigma] if isinstance(sigma, Distribution) else []

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        moments, to_user = self._solved.exact.moments, self._solved.coordinates.to_user
        return to_user(moments.root), to_user(moments.unbounded)

    def _marginals(self, index: int | slice) -> Distribution:
        coordinates = self._solved.coordinates
        design = coordinates.to_user(np.eye(coordinates.size))[index]
        x, own = np.atleast_2d(design), Coordinates(False, np.zeros(coordinates.size))
        zeros = np.zeros(len(x))
        linear = Linear(own, x, zeros, zeros, self.model.execution, design.shape[:-1])
        return self._solved.exact.marginal(linear)
