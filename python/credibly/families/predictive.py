"""What a Normal linear predictor implies about the mean response and about a new observation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.distributions.discrete import Discrete
from credibly.distributions.inversion import invert
from credibly.distributions.mixture import Mixture, mixed_cdf
from credibly.distributions.real import Normal
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOG, Link
from credibly.numeric import LOG_ROOT_TWO_PI, Array, Generator, chunks, filled, log_sum_exp

# The trapezoid rule over a standard Normal reaches this far, in steps of between these sizes.
REACH = 7.0
COARSEST_STEP, FINEST_STEP = 0.7, 0.004
# Up to these sharpnesses, Gauss-Hermite rules of so many nodes do as well.
HERMITE_RULES = ((0.03, 4), (0.2, 8))
FURTHEST_PEAK = 4096.0


def normal_rule(sharpness: Array) -> tuple[Array, Array]:
    """Nodes and weights for functions that change over `1 / sharpness` standard deviations."""
    sharpest = np.max(sharpness[np.isfinite(sharpness)], initial=0.0)
    for most, count in HERMITE_RULES:
        if sharpest <= most:
            nodes, weights = np.polynomial.hermite_e.hermegauss(count)
            return nodes, weights / weights.sum()
    step = max(COARSEST_STEP / max(sharpest, 1), FINEST_STEP)
    nodes = step * np.arange(-(REACH // step), REACH // step + 1)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


@dataclass(frozen=True, eq=False, repr=False)
class MeanResponse(Distribution):
    """`multiple` times the inverse link of a Normal."""

    linear: Normal
    link: Link
    multiple: Array

    def __repr__(self) -> str:
        return f"<distribution of the mean response, batch_shape={self.batch_shape}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.linear.batch_shape

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and standard deviation for a multiple of one."""
        loc, scale = self.linear.loc, self.linear.scale
        with np.errstate(over="ignore", invalid="ignore"):
            if self.link == LOG:
                mean = np.exp(loc + scale**2 / 2)
                return mean, mean * np.sqrt(np.expm1(scale**2))
            nodes, weights = normal_rule(scale)
            mean, sd = np.empty((2, len(loc)))
            for rows in chunks(len(loc), len(nodes)):
                values = self.link.inverse(
                    loc[rows, None] + np.nan_to_num(scale[rows, None] * nodes)
                )
                mean[rows] = values @ weights
                sd[rows] = np.sqrt((values - mean[rows, None]) ** 2 @ weights)
        return mean, sd

    def _mean(self) -> Any:
        return self.multiple * self.moments[0]

    def _sd(self) -> Any:
        return self.multiple * self.moments[1]

    def _linear_at(self, x: Array) -> Array:
        return self.link.forward(
            np.clip(np.nan_to_num(x / self.multiple, nan=1.0), self.link.low, self.link.high)
        )

    def _logpdf(self, x: Array) -> Any:
        linear = self._linear_at(x)
        density = self.linear._logpdf(linear) - self.link.log_slope(linear) - np.log(self.multiple)
        return np.where(np.isfinite(linear), density, -np.inf)

    def _cdf(self, x: Array) -> Any:
        return self.linear._cdf(self._linear_at(x))

    def _quantile(self, probability: Array) -> Any:
        return self.multiple * self.link.inverse(self.linear._quantile(probability))


@dataclass(frozen=True, eq=False, repr=False)
class Observation(Mixture):
    """A family's noise about a Normal linear predictor, with its other parameters as known."""

    linear: Normal
    family: Family
    auxiliaries: Mapping[str, float]
    trials: Array
    execution: Execution

    def __repr__(self) -> str:
        return (
            f"<distribution of a new {self.family.name} response, batch_shape={self.batch_shape}>"
        )

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.linear.batch_shape

    def _given(self, linear: Array, trials: Array) -> Parametric:
        return self.family.given(linear, self.auxiliaries, trials)

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        loc, scale = self.linear.loc, self.linear.scale
        if self.family.link == IDENTITY:
            return normal_rule(1.5 * scale / self.auxiliaries["sigma"])
        # The noise on the scale of the linear predictor, where the mean is large but likely.
        with np.errstate(all="ignore"):
            where = (
                loc + 3 * scale
                if self.family.link == LOG
                else np.clip(0, loc - 3 * scale, loc + 3 * scale)
            )
            noise = self._given(where, self.trials)._sd() / (
                self.trials * np.exp(self.family.link.log_slope(where))
            )
            return normal_rule(np.fmax(scale / noise, 1.5 * scale))

    @property
    def _weights(self) -> Array:
        return self._rule[1]

    def _components(self, rows: Any) -> Parametric:
        spread = np.nan_to_num(self.linear.scale[rows, None] * self._rule[0])
        return self._given(self.linear.loc[rows, None] + spread, self.trials[rows, None])

    def _logpdf(self, x: Array) -> Any:
        nodes = self._rule[0]

        def log_density(x: Array, rows: Any) -> Array:
            terms = self._log_terms(x, rows)
            density = log_sum_exp(terms)
            # A surprising count is best explained by a linear predictor beyond the nodes.
            pull = np.abs(np.exp(terms - density[:, None]) @ nodes)
            far = np.flatnonzero(pull > nodes[-1] * (0.1 if len(nodes) < 10 else 0.25))
            if isinstance(self, Discrete) and far.size:
                density[far] = self._far_logpdf(x[far, None], rows[far, None])
            return density

        return self._each(log_density, x)

    def _far_logpdf(self, x: Array, rows: Any) -> Array:
        """The trapezoid rule about the peak of each value's own integrand, which is log-concave."""

        def integrand(z: Array) -> Array:
            given = self._given(
                self.linear.loc[rows] + self.linear.scale[rows] * z, self.trials[rows]
            )
            return np.asarray(given._logpdf(x) - 0.5 * z * z - LOG_ROOT_TWO_PI)

        peak, step = np.zeros_like(x), FURTHEST_PEAK
        while (step := step / 2) > 1e-5:
            above, below = integrand(peak + step / 64), integrand(peak - step / 64)
            peak += step * np.where(above == below, -np.sign(peak), np.sign(above - below))
        probe = 0.1 / np.hypot(1, self.linear.scale[rows] * np.sqrt(x + 1))
        bend = (2 * integrand(peak) - integrand(peak + probe) - integrand(peak - probe)) / probe**2
        spacing = 0.4 / np.fmax(np.sqrt(np.fmax(bend, 1)), self.linear.scale[rows])
        return np.asarray(
            log_sum_exp(integrand(peak + spacing * np.arange(-60, 61))) + np.log(spacing[:, 0])
        )

    def _mean(self) -> Any:
        return self._given(self.linear.loc, self.trials)._mean()

    def _sd(self) -> Any:
        return np.hypot(self.linear.scale, self._given(self.linear.loc, self.trials)._sd())

    def _solve(self, probability: Array, rows: Any) -> Array:
        centre, width = self._given(self.linear.loc[rows], self.trials[rows])._guess()
        whole = isinstance(self, Discrete)
        if not whole:
            width = np.hypot(np.nan_to_num(self.linear.scale[rows], posinf=1.0), width)
        cdf = mixed_cdf(self._components(rows), self._weights)
        return invert(cdf, probability, centre, 2 * width, whole)

    def _quantile(self, probability: Array) -> Any:
        unknown = np.isinf(self.linear.scale) & (probability != 0.5)
        return super()._quantile(np.where(unknown, probability > 0.5, probability))

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._given(self.linear.draw(generator, size), self.trials).draw(generator, size)


class CountObservation(Observation, Discrete):
    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf if self.family.link == LOG else self.trials

    @cached_property
    def _response(self) -> MeanResponse:
        return MeanResponse(self.linear, self.family.link, self.trials)

    def _mean(self) -> Any:
        return self._response.mean

    def _sd(self) -> Any:
        """By the law of total variance. Each family's variance is quadratic in its mean."""
        mean, sd = self._response.moments
        bend = self.auxiliaries.get("dispersion", 0.0) if self.family.link == LOG else -1.0
        with np.errstate(over="ignore", invalid="ignore"):
            noise = self.trials * (mean + (bend and bend * (mean**2 + sd**2)))
            return np.sqrt(np.maximum(noise, 0) + (self.trials * sd) ** 2)


def predictive(
    linear: Normal,
    family: Family,
    auxiliaries: Mapping[str, float],
    trials: Array | None,
    noise: bool,
    execution: Execution,
) -> Distribution:
    trials = filled(trials, 1.0, len(linear.loc))
    if not noise:
        return linear if family.link == IDENTITY else MeanResponse(linear, family.link, trials)
    kind = Observation if family.link == IDENTITY else CountObservation
    return kind(linear, family, auxiliaries, trials, execution)
