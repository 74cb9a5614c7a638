"""Exact posteriors that are mixtures of Normals, over sigma and over a Student-t prior's scale."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.conjugate.exact import Conjugate, Exact, Linear, Moments
from credibly.conjugate.marginals import NormalMixture, SigmaPosterior
from credibly.conjugate.spectrum import Spectrum
from credibly.distributions.base import Distribution
from credibly.distributions.real import Flat, Normal, Student
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.prior import positive_share
from credibly.numeric import Array, Generator

# The quadrature's panels end at these quantiles of sigma's prior, so that none hides a spike.
MARKS = np.array([1e-9, 0.1, 0.5, 0.9, 1 - 1e-9])
FAULTS = {
    "improper": "The rows are too few to bound sigma under a flat prior, so the posterior is "
    "improper. Add rows, or give sigma a proper prior such as Exponential(1).",
    "diffuse": "Under the prior {sigma!r}, these rows leave sigma spread over more than a "
    "hundred orders of magnitude. Give it a prior with lighter tails.",
    "truncated": "The data put the intercept too far out in its prior, {student!r}. "
    "Widen the prior, or centre the predictors.",
}


class SigmaPrior(NamedTuple):
    """As the core reads it."""

    logpdf: Callable[[Array], Any]
    log_share: float
    """Of its positive part, which is renormalised."""
    support: tuple[float, float]
    quantiles: list[float]
    tail_power: float

    @classmethod
    def of(cls, prior: Distribution) -> "SigmaPrior":
        (low, high), log_share = prior.support, np.log(positive_share(prior))
        quantiles = [] if isinstance(prior, Flat) else prior.quantile(MARKS).tolist()
        return cls(prior.logpdf, log_share, (max(low, 0.0), high), quantiles, prior.tail_power)


class Mixed(Exact):
    """Normal or flat priors on the intercept and coefficients, and any prior or value for sigma.

    `student` takes the place of the intercept's Normal prior, which has its location and scale.
    """

    def __init__(
        self,
        spectrum: Spectrum,
        prior: Distribution | float,
        execution: Execution,
        student: Student | None = None,
        mean_field: tuple[bool, float] | None = None,
    ) -> None:
        self.spectrum, self.prior = spectrum, prior
        self.is_normal = student is None and not isinstance(prior, Distribution)
        self._execution = execution
        self._core = _core.MixedPosterior(
            spectrum,
            SigmaPrior.of(prior) if isinstance(prior, Distribution) else prior,
            None if student is None else (student.df, student.scale),
            mean_field,
        )
        if fault := self._core.fault:
            raise InputError(FAULTS[fault].format(sigma=prior, student=student))

    @cached_property
    def sigma(self) -> Distribution | float:
        if isinstance(self.prior, Distribution):
            return SigmaPosterior(self._core, self.prior, self._execution)
        return self.prior

    @cached_property
    def moments(self) -> Moments:
        return Moments(*self._core.moments())

    @property
    def log_evidence(self) -> float:
        return self._core.log_evidence

    def mode(self) -> tuple[Array, float]:
        return self._core.mode()

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        w, sigma = self._draw_variables(generator, count)
        return self.spectrum.base + w @ self.spectrum.basis.T, sigma

    def _draw_variables(self, generator: Generator, count: int) -> tuple[Array, Array]:
        w = generator.standard_normal((count, self.spectrum.basis.shape[1]))
        return w, self._core.draw(generator.random((count, 2)), w, self._execution)

    def marginal(self, linear: Linear) -> Distribution:
        if self.is_normal and not isinstance(self.sigma, Distribution):
            return self._normal(linear, self.sigma)
        return NormalMixture(self._core, self.moments, self.sigma, linear)

    def _normal(self, linear: Linear, sigma: float) -> Normal:
        mean, root, *_ = self.moments
        return Normal.computed(linear.at(mean), linear.spread(root, sigma))

    def leave_out(self, linear: Linear, y: Array) -> Array:
        values = y[:, None].copy()
        self._core.predict("leave_out", linear, values)
        return values[:, 0]


class MeanField(Mixed):
    """Variational Bayes, with the coefficients independent of sigma.

    The mode and the evidence are the model's own, from `truth`.
    """

    def __init__(self, truth: Exact, execution: Execution) -> None:
        assert isinstance(truth.sigma, Distribution)
        start = isinstance(truth, Conjugate), truth.sigma.quantile(0.99)
        super().__init__(truth.spectrum, truth.prior, execution, mean_field=start)
        self.truth = truth
        self.history, self.converged = self._core.ascent()

    def log_weights(self, generator: Generator, count: int) -> Array:
        """The posterior's density over the approximation's at new draws, up to a constant."""
        w, sigma = self._draw_variables(generator, count)
        return self._core.log_weights(w, sigma.tolist())

    @property
    def log_evidence(self) -> float:
        return self.truth.log_evidence

    def mode(self) -> tuple[Array, float]:
        return self.truth.mode()

    def marginal(self, linear: Linear) -> Distribution:
        return super().marginal(linear) if linear.noise.any() else self._normal(linear, 0.0)
