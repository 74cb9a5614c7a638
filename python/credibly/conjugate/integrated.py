"""Exact posteriors that are mixtures of Normals, over sigma or over a prior's scale."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from credibly.conjugate.exact import Exact, Linear, Moments, draw_given
from credibly.conjugate.sigma import SigmaPosterior
from credibly.conjugate.spectrum import Spectrum
from credibly.distributions.base import Distribution
from credibly.distributions.mixture import NormalMixture
from credibly.distributions.real import Normal
from credibly.numeric import Array, Generator, chunks, log_sum_exp, norm, read_only

# Beyond this chi-squared distance, a value asks for a sigma that the nodes no longer resolve.
FAR_TILT = 1e4


class Part(NamedTuple):
    """The components of a mixture that share one diagonalisation."""

    spectrum: Spectrum
    sigmas: Array
    weights: Array
    source: SigmaPosterior | None = None
    """What the sigmas stand for, if they are nodes."""

    @classmethod
    def over(cls, sigma: SigmaPosterior, spectrum: Spectrum) -> "Part":
        nodes, weights = sigma.quadrature.compressed
        matters = weights > 1e-16
        return cls(spectrum, sigma.at(nodes[matters]), weights[matters], sigma)


@dataclass(frozen=True, eq=False)
class Components:
    """The Normal components of linear quantities, for `NormalMixture`."""

    parts: tuple[Part, ...]
    linear: Linear

    @cached_property
    def weights(self) -> Array:
        weights = np.concatenate([part.weights for part in self.parts])
        return np.asarray(weights / weights.sum())

    @cached_property
    def _given(self) -> list[tuple[Array, Array]]:
        return [part.spectrum.given(part.sigmas) for part in self.parts]

    def __call__(self, rows: Any) -> tuple[Array, Array]:
        design = np.atleast_2d(self.linear.design)[rows]
        offset, noise = (
            np.atleast_1d(values)[rows, None] for values in (self.linear.offset, self.linear.noise)
        )
        all_means, all_sds = [], []
        for part, (means, sds) in zip(self.parts, self._given, strict=True):
            loadings = design @ part.spectrum.basis
            all_means.append((design @ part.spectrum.base)[:, None] + offset + loadings @ means.T)
            # Both factors are brought near one before they are squared.
            typical = sds[np.argmax(part.weights)]
            loadings *= typical
            unit = norm(loadings)[:, None]
            shares = (loadings / np.where(unit > 0, unit, 1)) ** 2
            spread = unit * np.sqrt(shares @ ((sds / typical) ** 2).T)
            all_sds.append(np.hypot(spread, noise * part.sigmas))
        return np.hstack(all_means), np.hstack(all_sds)


def tilt(log_terms: Array, log_weights: Array) -> Array:
    """How far each row's terms move the weights: one more than their chi-squared distance."""
    shares = log_terms - log_sum_exp(log_terms)[:, None]
    return np.asarray(np.exp(2 * shares - log_weights).sum(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class IntegratedMixture(NormalMixture):
    """Its far tails come from sigmas beyond the nodes, so their densities are integrated anew."""

    components: Components

    def _logpdf(self, x: Array) -> Any:
        return self._each(self._log_densities, x)

    def _log_densities(self, x: Array, rows: Any) -> Array:
        terms = self._log_terms(x, rows)
        found = np.array(log_sum_exp(terms))
        for far in np.flatnonzero(tilt(terms, np.log(self._weights)) > FAR_TILT):
            shares = []
            for part in self.components.parts:
                given = partial(self._given_sigma, part, x[far], rows[far])
                mean = part.source.log_mean_of(given) if part.source else given(part.sigmas)[0]
                shares.append(mean + np.log(part.weights.sum()))
            found[far] = log_sum_exp(np.array(shares))
        return found

    def _given_sigma(self, part: Part, x: float, row: int, sigmas: Array) -> Array:
        # The likeliest sigma goes first, to set the units.
        sigmas = np.append(part.sigmas[np.argmax(part.weights)], sigmas)
        nodes = Part(part.spectrum, sigmas, np.ones(len(sigmas)))
        normals = Normal.computed(*Components((nodes,), self.components.linear)([row]))
        return np.asarray(normals._logpdf(np.asarray(x))[0, 1:])


class Mixed(Exact):
    """A posterior that is Normal given the variables that a quadrature integrates over."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]:
        """Enough components for probabilities and densities."""

    @cached_property
    def _compact_root(self) -> Array:
        return compact(self.moments.root)

    def marginal(self, linear: Linear) -> Distribution:
        moments, design = self.moments, np.atleast_2d(linear.design)
        sigma = self.sigma
        typical = np.hypot(sigma.mean, sigma.sd) if isinstance(sigma, Distribution) else sigma
        spread = np.empty(len(design))
        for rows in chunks(*design.shape):
            unbounded = (design[rows] @ moments.unbounded).any(axis=1)
            spread[rows] = np.where(unbounded, np.inf, norm(design[rows] @ self._compact_root))
        noise = linear.noise * np.where(linear.noise > 0, typical, 0.0)
        return IntegratedMixture(
            Components(self.parts, linear),
            read_only(np.asarray(linear.design @ moments.mean + linear.offset)),
            read_only(np.asarray(np.hypot(spread.reshape(noise.shape), noise))),
            linear.execution,
        )


def centred(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean of rows, and a root of their covariance that is zero if they are equal."""
    typical = values[np.argmax(weights)]
    shift = weights @ (values - typical)
    return typical + shift, (values - typical - shift).T * np.sqrt(weights)


def compact(root: Array) -> Array:
    """A root of the same covariance, with no more columns than rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


@dataclass(frozen=True, eq=False)
class UnknownNoise(Mixed):
    """Normal or flat priors on the intercept and coefficients, and any prior on sigma."""

    spectrum: Spectrum
    prior: Distribution

    @cached_property
    def sigma(self) -> SigmaPosterior:
        return SigmaPosterior(self.spectrum, self.prior)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (Part.over(self.sigma, self.spectrum),)

    @cached_property
    def moments(self) -> Moments:
        nodes, weights = self.sigma.quadrature.compressed
        spectrum, sigmas = self.spectrum, self.sigma.at(nodes)
        means, sds = spectrum.given(sigmas)
        (mean, deviations), roots = centred(means, weights), np.sqrt(weights)
        within = spectrum.basis * norm(sds.T * roots)
        between = spectrum.basis @ deviations
        # Flat directions scale with sigma, so they share its heavy tail.
        heavy = spectrum.flat if self.sigma.tail_power <= 3 else 0
        centre = self.sigma.mean if self.sigma.tail_power > 2 else 0.0
        sigma_row = np.concatenate([np.zeros(len(mean) - heavy), (sigmas - centre) * roots])
        root = np.hstack([within[:, heavy:], between])
        return Moments(spectrum.parameters(mean), root, sigma_row, spectrum.basis[:, :heavy])

    @property
    def log_evidence(self) -> float:
        return self.sigma.log_integral

    def mode(self) -> tuple[Array, float]:
        sigma = self.sigma.joint_mode()[0]
        return self.spectrum.parameters(self.spectrum.given(np.array([sigma]))[0][0]), sigma

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        sigma = self.sigma.draw(generator, (count,))
        return draw_given(self.spectrum, sigma, generator), sigma
