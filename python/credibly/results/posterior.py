"""The result of Bayesian regression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.prior import NormalInverseGamma, Prior
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.families import FAMILIES
from credibly.gaussian.design import line_through
from credibly.gaussian.exact import Linear
from credibly.gaussian.model import Solved, solve
from credibly.gaussian.statistics import SufficientStatistics, Summarised, given_alone, summarise
from credibly.inputs.kept import KeptRows
from credibly.inputs.options import whole_number
from credibly.inputs.rows import NewRows, read_rows
from credibly.numeric import Array, norm, read_only
from credibly.plot.plots import Plots
from credibly.results.base import Result
from credibly.results.summary import Summary, interval_headings, number


class Sampling(NamedTuple):
    chains: int
    draws: int
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """A posterior distribution over a regression's parameters. Make one with `credibly.posterior`.

    Moments, intervals and the evidence are computed exactly, not from the draws.
    """

    prior: Prior | NormalInverseGamma
    """The prior, with its defaults filled in. It can be given to another fit."""
    _solved: Solved
    _sampling: Sampling
    _noun: ClassVar[str] = "Posterior"

    @classmethod
    def _of(
        cls,
        data: Summarised,
        kept: tuple[KeptRows, ...],
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        sampling: Sampling,
        execution: Execution,
    ) -> "Posterior":
        solved = solve(data, prior, intercept, execution)
        check_draw_count(sampling.chains * sampling.draws * (solved.coordinates.size + 1))
        # Integrating now raises any fault of the posterior where the user asked for it.
        if not np.isfinite(solved.exact.moments.mean).all():
            raise InputError("The posterior is out of float64's range. Change the units of X or y.")
        return cls(
            data.statistics,
            FAMILIES["gaussian"],
            intercept,
            solved.aliasing,
            kept,
            execution,
            prior,
            solved,
            sampling,
        )

    @property
    def method(self) -> str:
        """How the posterior was computed."""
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
        """The posterior standard deviations. NaN for a column that was left out."""
        root, unbounded = self._roots
        sd = np.where(unbounded.any(axis=1), np.inf, norm(root))
        return self._mark_aliased(np.append(sd, [sigma.sd for sigma in self._auxiliaries]))

    @cached_property
    def cov(self) -> Array:
        """The posterior covariance matrix."""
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
        """The joint mode of the parameters as they are named, with no change of variables."""
        parameters, sigma = self._solved.exact.mode()
        user = self._solved.coordinates.to_user(parameters)
        return read_only(np.append(user, [sigma] * len(self._auxiliaries)))

    @cached_property
    def draws(self) -> Array:
        """Independent draws, of shape (chain, draw, parameter)."""
        chains, draws, seed = self._sampling
        parameters, sigma = self._solved.exact.draw(np.random.default_rng(seed), chains * draws)
        user = self._solved.coordinates.to_user(parameters.T).T
        table = np.column_stack([user, *[sigma] * len(self._auxiliaries)])
        return read_only(table.reshape(chains, draws, -1))

    @property
    def log_evidence(self) -> float:
        """The logarithm of the marginal likelihood of all rows so far."""
        if self._solved.improper:
            raise UndefinedError(
                f"There is no evidence under an improper prior, and {self._solved.improper[0]!r} "
                "has a flat one. Give every parameter a proper prior."
            )
        return self._solved.exact.log_evidence

    def marginal(self, parameter: str | int) -> Distribution:
        """The posterior distribution of one parameter, by its name or its position in `names`."""
        if isinstance(parameter, str):
            if self.names.count(parameter) != 1:
                raise InputError(f"{parameter!r} must name exactly one of {self.names!r:.300}.")
            parameter = self.names.index(parameter)
        index = whole_number("parameter", parameter, least=0, most=len(self.names) - 1)
        if index - self._has_intercept in self.aliased:
            raise UndefinedError(f"{self.names[index]!r} was left out, so it has no posterior.")
        size = self._solved.coordinates.size
        return self._marginals(index) if index < size else self._auxiliaries[index - size]

    def interval(self, level: float = 0.95) -> Array:
        """Equal-tailed credible intervals, of shape (k, 2)."""
        parts = [self._marginals(slice(None)), *self._auxiliaries]
        return self._mark_aliased(np.vstack([part.interval(level) for part in parts])).copy()

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        missing: str = "raise",
    ) -> "Posterior":
        """The posterior after more rows, or their `SufficientStatistics`.

        It equals one fit on all the rows under `prior`, and its cost does not depend on the
        earlier rows. It refers to the rows for plots; statistics leave nothing to refer to.
        """
        if isinstance(X, SufficientStatistics):
            more = given_alone(X, y=y, weights=weights, offset=offset)
        else:
            rows = read_rows(X, y, missing, self._schema, weights=weights, offset=offset)
            more = summarise(rows, self._has_intercept, self._execution)
        data = given_alone(self._statistics + more.statistics)
        kept = self._kept + more.kept if self._kept and more.kept else ()
        return self._of(
            data, kept, self.prior, self._has_intercept, self._sampling, self._execution
        )

    @property
    def plot(self) -> Plots:
        """The plots of this posterior, such as `plot.fit()`."""
        return Plots(self)

    def summary(self, level: float = 0.95) -> Summary:
        cells = [
            [number(mean, sd), number(sd), *(number(end, sd) for end in ends)]
            for mean, sd, ends in zip(self.mean, self.sd, self.interval(level), strict=True)
        ]
        headings, notes = ["mean", "sd", *interval_headings(level)], []
        prior = self.prior
        if isinstance(prior, Prior):
            coef = prior.for_columns(self._schema.names, self._has_intercept)
            shown = [repr(one) for one in [prior.intercept] * self._has_intercept + coef]
            if prior.intercept_at:
                shown[0] += " *"
                point = ", ".join(f"{value:.6g}" for value in prior.origin(self._schema.names)[:8])
                point += ", ..." * (self._schema.width > 8)
                notes.append(f"* This prior is on the mean response at X = [{point}].")
            if self._auxiliaries:
                shown.append(repr(prior.sigma))
            else:
                notes.append(f"sigma is known to be {prior.sigma:.6g}")
            headings.append("prior")
            cells = [[*row, text] for row, text in zip(cells, shown, strict=True)]
        else:
            notes.append(f"prior {prior!r}")
        if not self._solved.improper:
            notes.append(f"log evidence {self.log_evidence:.2f}")
        return self._table("Exact posterior", headings, cells, notes)

    @property
    def _auxiliaries(self) -> list[Distribution]:
        sigma = self._solved.exact.sigma
        return [sigma] if isinstance(sigma, Distribution) else []

    @cached_property
    def _line(self) -> Array:
        mean, coordinates = self._solved.exact.moments.mean, self._solved.coordinates
        level = mean[0] if self._has_intercept else 0.0
        return line_through((level, 0.0), coordinates.origin, mean[self._has_intercept :])

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        moments, to_user = self._solved.exact.moments, self._solved.coordinates.to_user
        return to_user(moments.root), to_user(moments.unbounded)

    def _marginals(self, index: int | slice) -> Distribution:
        coordinates = self._solved.coordinates
        design = coordinates.to_user(np.eye(coordinates.size))[index]
        zeros = np.zeros(design.shape[:-1])
        return self._solved.exact.marginal(Linear(design, zeros, zeros, self._execution))

    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        offset = np.zeros(len(noise)) if rows.offset is None else rows.offset.astype(np.float64)
        design = self._solved.coordinates.design(rows.x)
        return self._solved.exact.marginal(Linear(design, offset, noise, self._execution))
