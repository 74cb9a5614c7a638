"""A linear regression's posterior, by formulas and quadrature."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from credibly import _core
from credibly.conjugate.exact import solve
from credibly.conjugate.marginals import SigmaPosterior, marginals
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.positive import RootInverseGamma
from credibly.distributions.real import Flat
from credibly.errors import UndefinedError
from credibly.io.records import record
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, Asked, Prior
from credibly.numeric import Array, read_only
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
        cls, model: Model, data: Summarised, prior: AnyPrior, options: SamplerOptions, asked: Asked
    ) -> Self:
        if not model.statistics.sums.is_wide:
            check_draw_count(options.chains * options.draws * (model.rank + 1))
        model = model.under(prior, data) if isinstance(prior, Prior) else model
        result = cls(model, prior, options, _asked=asked)
        vars(result)["_exact"] = solve(model, data, prior, result.method == "variational")
        if options.check and options.method == "variational":
            result.require_convergence("")
        return result

    @cached_property
    def _exact(self) -> _core.Exact:
        """A file holds only the statistics and the prior, from which all else follows."""
        data = Summarised(self.model.statistics, None, ())
        return solve(self.model, data, self.prior, self.method == "variational")

    @cached_property
    def _auxiliaries(self) -> list[Distribution]:
        if variance := self._exact.variance:
            return [RootInverseGamma(*variance)]
        prior = self.prior.sigma or Flat()
        return [] if isinstance(prior, float) else [SigmaPosterior(self._exact, prior=prior)]

    @property
    def method(self) -> str:
        return "exact"

    @property
    def names(self) -> tuple[str, ...]:
        """The intercept, the coefficients, and sigma unless it is known."""
        return (*super().names, "sigma") if self._auxiliaries else super().names

    @cached_property
    def mean(self) -> Array:
        """The posterior means. Sigma's is infinite if very few rows meet a flat prior."""
        coefficients = self._estimates[1 - self.model.intercept :]
        return read_only(np.append(coefficients, [sigma.mean for sigma in self._auxiliaries]))

    @cached_property
    def sd(self) -> Array:
        return self._mark_aliased(np.append(self._exact.sds, [one.sd for one in self._auxiliaries]))

    @cached_property
    def cov(self) -> Array:
        if self._exact.size > _core.MAX_SIDE + 1:
            raise UndefinedError(
                f"cov is a matrix of parameters by parameters, and the limit is {_core.MAX_SIDE:,} "
                "columns. Use sd, or predictive(X, noise=False) for combinations of coefficients."
            )
        if np.isinf(self.sd).any():
            raise UndefinedError(
                "With so few rows, the posterior's tails are too heavy for a covariance. "
                "Use interval(), or give sigma a prior with lighter tails."
            )
        return read_only(self._exact.covariance(self.sd))

    @cached_property
    def map(self) -> Array:
        return read_only(self._exact.mode())

    @cached_property
    def draws(self) -> Array:
        """Independent draws, of shape (chain, draw, parameter)."""
        own = self.predictor.draws()
        table = self._exact.named(own.coefficients, own.auxiliaries["sigma"])
        return read_only(table.reshape(self._options.chains, self._options.draws, -1))

    @cached_property
    def predictor(self) -> ExactPredictor:
        model = self.model.without_rows()
        return ExactPredictor(
            model, self._exact.coefficients, self._unfixed, self._exact, self._options
        )

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of_exact(self.names, self.present, self.draws, self.model.execution)

    @property
    def _evidence(self) -> tuple[float, float]:
        return self._exact.log_evidence, 0.0

    def _leave_out(self, rows: Rows) -> Array:
        counted = np.flatnonzero(rows.mask)
        # Taking only the rows that count copies them, so it is done a chunk at a time.
        parts = self.model.execution.chunks(
            "leaving out", len(counted), min(self._exact.size, self.n_rows) // 8 + 2
        )
        picks = (counted[part] for part in parts)
        return np.vstack([self._exact.leave_out(rows.as_new(one), rows.y[one]) for one in picks])

    def _score_by(self, others: Self, row: Rows) -> float:
        """An outlier's density lies beyond the others' nodes. It is also a ratio of evidences."""
        if self._exact.is_mixture:
            return self._evidence[0] - others._evidence[0]
        return super()._score_by(others, row)

    def _refitted(self, data: Summarised) -> Any:
        options = replace(self._options, method="exact")
        return ExactPosterior.of(self.model.with_data(data), data, self.prior, options, None)

    def _marginal(self, index: int) -> Distribution:
        is_linear = index < self._exact.size
        return marginals(self._exact, [index], ()) if is_linear else self._auxiliaries[0]

    @cached_property
    def _parts(self) -> list[Distribution]:
        """The marginals in batches, which is far quicker than one at a time."""
        size = self._exact.size
        return [marginals(self._exact, range(size), (size,)), *self._auxiliaries]

    @property
    def median(self) -> Array:
        return self._mark_aliased(np.hstack([one.quantile(0.5) for one in self._parts])).copy()

    def interval(self, level: float = 0.95) -> Array:
        return self._mark_aliased(np.vstack([one.interval(level) for one in self._parts])).copy()

    def hdi(self, level: float = 0.95) -> Array:
        return self._mark_aliased(np.vstack([one.hdi(level) for one in self._parts])).copy()

    def summary(self, level: float = 0.95) -> Summary:
        evidence = [] if self._improper else [f"log evidence {self.log_evidence:.2f}"]
        return self._tabulate("Exact posterior", level, {}, [], evidence)
