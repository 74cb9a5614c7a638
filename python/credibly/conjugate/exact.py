"""Exact posteriors of the Gaussian linear model, in the coordinates of their prior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly.conjugate.spectrum import Spectrum
from credibly.distributions.base import Distribution
from credibly.distributions.normal_inverse_gamma import log_normaliser
from credibly.distributions.positive import RootInverseGamma
from credibly.distributions.real import Normal, StudentT
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.numeric import Array, Generator, norm

ONE = np.ones(1)


class Linear(NamedTuple):
    """The quantities `design @ parameters + offset + noise * sigma * (a standard Normal)`.

    `noise` is infinite for those that the data leave wholly unknown.
    """

    design: Array
    offset: Array
    noise: Array
    execution: Execution


class Moments(NamedTuple):
    """Means, and a square root of the covariance with a row for each parameter and for sigma."""

    mean: Array
    root: Array
    sigma_row: Array
    unbounded: Array
    """Directions, as columns, along which the variance is infinite."""


class Exact(ABC):
    """The posterior of the intercept and coefficients, and of sigma unless it is known."""

    @property
    @abstractmethod
    def sigma(self) -> Distribution | float: ...

    @property
    @abstractmethod
    def moments(self) -> Moments: ...

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """Meaningful only under proper priors."""

    @abstractmethod
    def mode(self) -> tuple[Array, float]:
        """The parameters and sigma at the joint mode."""

    @abstractmethod
    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        """Independent draws of the parameters, as rows, and of sigma."""

    @abstractmethod
    def marginal(self, linear: Linear) -> Distribution:
        """The distribution of each quantity. With a 1-D design there is just one."""


def draw_given(spectrum: Spectrum, sigma: Array, generator: Generator) -> Array:
    means, sds = spectrum.given(sigma)
    return spectrum.parameters(means + sds * generator.standard_normal(means.shape))


def normal_given(spectrum: Spectrum, sigma: float) -> tuple[Array, Array]:
    """The mean, and a root of the covariance, at one sigma."""
    means, sds = spectrum.given(sigma * ONE)
    return spectrum.parameters(means[0]), spectrum.basis * sds[0]


@dataclass(frozen=True, eq=False)
class KnownNoise(Exact):
    """With sigma known, the posterior is Normal."""

    spectrum: Spectrum
    known: float

    @property
    def sigma(self) -> float:
        return self.known

    @cached_property
    def moments(self) -> Moments:
        mean, root = normal_given(self.spectrum, self.known)
        return Moments(mean, root, np.zeros(root.shape[1]), root[:, :0])

    @property
    def log_evidence(self) -> float:
        with np.errstate(over="ignore"):
            return float(self.spectrum.log_marginal(self.known * ONE)[0])

    def mode(self) -> tuple[Array, float]:
        return self.moments.mean, self.known

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        sigma = np.full(count, self.known)
        return draw_given(self.spectrum, sigma, generator), sigma

    def marginal(self, linear: Linear) -> Distribution:
        spread = np.hypot(norm(linear.design @ self.moments.root), linear.noise * self.known)
        return Normal.computed(linear.design @ self.moments.mean + linear.offset, spread)


@dataclass(frozen=True, eq=False)
class Conjugate(Exact):
    """Under a Normal-inverse-gamma prior, the posterior is one too.

    The prior's spread scales with sigma, so the posterior at sigma = 1 scales to all others.
    """

    spectrum: Spectrum
    prior_shape: float
    prior_scale: float

    @cached_property
    def sigma(self) -> RootInverseGamma:
        with np.errstate(over="ignore"):
            scale = self.prior_scale + self.spectrum.misfit(ONE)[0] / 2
        if not np.isfinite(scale):
            raise InputError("The variance of y is too large for float64. Change its units.")
        return RootInverseGamma(self.prior_shape + self.spectrum.likelihood.count / 2, scale)

    @cached_property
    def _at_unit_sigma(self) -> tuple[Array, Array]:
        return normal_given(self.spectrum, 1.0)

    @cached_property
    def moments(self) -> Moments:
        mean, root = self._at_unit_sigma
        if self.sigma.shape <= 1:
            return Moments(mean, root[:, :0], np.zeros(0), root)
        typical = np.sqrt(self.sigma.scale / (self.sigma.shape - 1))
        return Moments(mean, root * typical, np.zeros(root.shape[1]), root[:, :0])

    @property
    def log_evidence(self) -> float:
        before = log_normaliser(self.prior_shape, self.prior_scale)
        after = log_normaliser(self.sigma.shape, self.sigma.scale)
        return float(self.spectrum.log_normaliser(ONE)[0] + after - before)

    def mode(self) -> tuple[Array, float]:
        mean = self._at_unit_sigma[0]
        return mean, float(np.sqrt(2 * self.sigma.scale / (2 * self.sigma.shape + len(mean) + 1)))

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        mean, root = self._at_unit_sigma
        sigma = self.sigma.draw(generator, (count,))
        return mean + sigma[:, None] * generator.standard_normal((count, len(mean))) @ root.T, sigma

    def marginal(self, linear: Linear) -> Distribution:
        mean, root = self._at_unit_sigma
        spread = np.hypot(norm(linear.design @ root), linear.noise)
        spread *= np.sqrt(self.sigma.scale / self.sigma.shape)
        return StudentT.computed(2 * self.sigma.shape, linear.design @ mean + linear.offset, spread)
