"""The posterior of sigma under any prior, by quadrature over its logarithm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.conjugate.quadrature import NEGLIGIBLE, LogDensity, Quadrature, maximise
from credibly.conjugate.spectrum import Spectrum
from credibly.distributions.base import Distribution
from credibly.distributions.real import Flat
from credibly.errors import InputError
from credibly.model.prior import positive_share
from credibly.numeric import Array, chunks, norm

# Distances from the first guess at log sigma, at which the search starts its panels.
REACH = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 320.0])
# Keeps sigma itself within float64.
LOG_LIMIT = 700.0


@dataclass(frozen=True, eq=False, repr=False)
class SigmaPosterior(Distribution):
    """The variable of integration is `x = log(sigma / unit)`."""

    spectrum: Spectrum
    prior: Distribution

    def __post_init__(self) -> None:
        if self.tail_power <= 1:
            raise InputError(
                "The rows are too few to bound sigma under a flat prior, so the posterior is "
                "improper. Add rows, or give sigma a proper prior such as Exponential(1)."
            )

    def __repr__(self) -> str:
        return f"<posterior of sigma under {self.prior!r}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.prior.support
        return max(low, 0.0), high

    @property
    def tail_power(self) -> float:
        return float(self.spectrum.likelihood.count - self.spectrum.flat + self.prior.tail_power)

    @cached_property
    def unit(self) -> float:
        spectrum = self.spectrum
        guess = spectrum.likelihood.residual_norm / np.sqrt(max(spectrum.residual_freedom, 1))
        guess = guess or np.hypot(norm(spectrum.signal), norm(spectrum.strength)) or 1.0
        return float(np.clip(guess, *self.support))

    @cached_property
    def _edges(self) -> Array:
        """Panels also end at the prior's bounds and quantiles, so none hides a kink or a spike."""
        marks = np.array(self.support)
        if not isinstance(self.prior, Flat):
            marks = np.append(marks, self.prior.quantile(np.array([1e-9, 0.1, 0.5, 0.9, 1 - 1e-9])))
        log_unit = np.log(self.unit)
        with np.errstate(divide="ignore"):
            low, high = np.clip(np.log(self.support), -LOG_LIMIT, LOG_LIMIT) - log_unit
        marks = np.log(marks[(marks > 0) & (marks < np.inf)]) - log_unit
        return np.unique(np.clip(np.concatenate([-REACH, REACH, marks]), low, high))

    def at(self, x: Any) -> Array:
        """Sigma at values of the variable of integration."""
        return np.asarray(np.clip(np.exp(x + np.log(self.unit)), *self.support))

    def _log_joint(self, sigma: Array, profile: bool = False) -> Array:
        likelihood = self.spectrum.log_profile if profile else self.spectrum.log_marginal
        values = np.empty(len(sigma))
        with np.errstate(all="ignore"):
            for part in chunks(len(sigma), len(self.spectrum.strength)):
                values[part] = likelihood(sigma[part]) + self.prior._logpdf(sigma[part])
        return values

    @cached_property
    def quadrature(self) -> Quadrature:
        tilt = 2 if self.tail_power > 3 else 1 if self.tail_power > 2 else 0
        found = Quadrature.of(lambda x: self._log_joint(self.at(x)) + x, self._edges, tilt)
        ends = self._edges[[0, -1]]
        leaks = self._log_joint(self.at(ends)) + ends > found.log_integral - NEGLIGIBLE / 2
        if np.any(leaks & (np.array(self.support) == [0, np.inf])):
            raise InputError(
                f"Under the prior {self.prior!r}, these rows leave sigma spread over more than a "
                "hundred orders of magnitude. Give it a prior with lighter tails."
            )
        return found

    @property
    def log_integral(self) -> float:
        """The log evidence, if the priors are proper. The prior's positive part is renormalised."""
        kept = positive_share(self.prior)
        return float(self.quadrature.log_integral + np.log(self.unit) - np.log(kept))

    def log_mean_of(self, log_function: LogDensity) -> float:
        """The log of a function's mean, by a quadrature of its own, since it may be steep."""
        tilted = Quadrature.of(
            lambda x: self._log_joint(self.at(x)) + x + log_function(self.at(x)), self._edges
        )
        return tilted.log_integral - self.quadrature.log_integral

    def joint_mode(self) -> tuple[float, float]:
        """Sigma at the mode of all parameters, and the log density there up to a constant."""
        return self._peak(profile=True)

    def _peak(self, profile: bool) -> tuple[float, float]:
        x, height = maximise(lambda x: self._log_joint(self.at(x), profile), self._edges)
        lowest = self._log_joint(self.at(self._edges[:1]), profile)[0]
        return (self.support[0] if lowest >= height - 1e-9 else float(self.at(x))), height

    def _mode(self) -> Any:
        return self._peak(profile=False)[0]

    def _mean(self) -> Any:
        if self.tail_power <= 2:
            return np.inf
        return self.quadrature.weights @ self.at(self.quadrature.nodes)

    def _sd(self) -> Any:
        if self.tail_power <= 3:
            return np.inf
        deviations = self.at(self.quadrature.nodes) - self._mean()
        return norm(np.sqrt(self.quadrature.weights) * deviations)

    def _logpdf(self, x: Array) -> Any:
        density = self._log_joint(x.ravel()).reshape(x.shape)
        density -= self.quadrature.log_integral + np.log(self.unit)
        return np.where((x > 0) & (x < np.inf), density, -np.inf)

    def _cdf(self, x: Array) -> Any:
        return self.quadrature.cdf(np.log(np.maximum(x, 0)) - np.log(self.unit))

    def _quantile(self, probability: Array) -> Any:
        flat = probability.ravel()
        inner = np.empty(flat.size)
        for part in chunks(flat.size, 32):
            inner[part] = self.at(self.quadrature.quantile(flat[part]))
        return self._with_ends(probability, inner.reshape(probability.shape))
