"""A Student-t prior on the intercept, as a mixture of Normal priors.

The t distribution is a Normal whose precision is multiplied by a Gamma(df / 2, df / 2) variable.
The trapezoid rule over that variable's logarithm converges geometrically.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count as naturals
from typing import Any

import numpy as np

from credibly.conjugate.exact import ONE, KnownNoise, Moments
from credibly.conjugate.integrated import Mixed, Part, UnknownNoise, centred, compact
from credibly.conjugate.sigma import SigmaPosterior
from credibly.distributions.base import Distribution
from credibly.distributions.positive import Gamma
from credibly.distributions.real import Student
from credibly.errors import InputError
from credibly.numeric import Array, Generator, log_sum_exp, norm

NEGLIGIBLE = 27.0
MAX_NODES = 2000
# A multiple of the precision small enough to be as good as flat.
LOG_FLAT = -120.0
MAX_MODE_STEPS = 500

Member = KnownNoise | UnknownNoise


@dataclass(frozen=True, eq=False, repr=False)
class SigmaMixture(Distribution):
    """The posteriors of sigma under the mixture's priors, together."""

    members: tuple[SigmaPosterior, ...]
    weights: Array

    def __repr__(self) -> str:
        return repr(self.members[0])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def support(self) -> tuple[Any, Any]:
        return self.members[0].support

    @property
    def tail_power(self) -> Any:
        return self.members[0].tail_power

    def _mean(self) -> Any:
        return self.weights @ [member.mean for member in self.members]

    def _sd(self) -> Any:
        if self.tail_power <= 3:
            return np.inf
        mean = self._mean()
        return norm(np.sqrt(self.weights) * [np.hypot(m.sd, m.mean - mean) for m in self.members])

    def _logpdf(self, x: Array) -> Any:
        return log_sum_exp(
            np.stack([m._logpdf(x) for m in self.members], -1) + np.log(self.weights)
        )

    def _cdf(self, x: Array) -> Any:
        return np.stack([member._cdf(x) for member in self.members], -1) @ self.weights

    def _quantile(self, probability: Array) -> Any:
        from scipy.optimize import brentq

        def solve(wanted: float) -> float:
            ends = [member.quantile(wanted) for member in self.members]
            low, high = min(ends), max(ends)
            if low == high or not self.cdf(low) < wanted < self.cdf(high):
                return float(np.median(ends))
            return float(
                np.exp(brentq(lambda x: self.cdf(np.exp(x)) - wanted, *np.log([low, high])))
            )

        return np.vectorize(solve, otypes=[float])(probability)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        counts = generator.multinomial(size[0], self.weights)
        draws = [m.draw(generator, (n,)) for m, n in zip(self.members, counts, strict=True)]
        return generator.permutation(np.concatenate(draws))


@dataclass(frozen=True, eq=False)
class StudentIntercept(Mixed):
    prior: Student
    under_normal: Callable[[float], Member]
    """The posterior when the intercept's prior is Normal, with the given scale."""

    def _member(self, log_precision: float) -> Member:
        return self.under_normal(self.prior.scale * np.exp(-log_precision / 2))

    @cached_property
    def _is_unbounded(self) -> bool:
        """Whether the tails of the prior and of the noise together leave the variance infinite."""
        sigma = self._member(0.0).sigma
        return isinstance(sigma, Distribution) and self.prior.freedom + sigma.tail_power <= 3

    @cached_property
    def _rule(self) -> tuple[list[Member], Array, float]:
        """The members that matter, their probabilities, and the log evidence."""
        half = self.prior.freedom / 2
        step = min(0.4, 0.6 / np.sqrt(half + 0.5))
        # Evidence over the root of the precision only grows as the precision falls.
        ceiling = self._member(LOG_FLAT).log_evidence - LOG_FLAT / 2
        members: list[Member] = []
        terms: list[float] = []
        # The intercept's variance may rest on members too improbable to matter otherwise.
        spreads: list[float] = []
        for direction, start in (1, 0), (-1, 1):
            for index in naturals(start):
                node = direction * index * step
                log_prior = Gamma(half, half).logpdf(np.exp(node)) + node + np.log(step)
                members.append(self._member(node))
                terms.append(log_prior + members[-1].log_evidence)
                bound = terms[-1] if direction > 0 else log_prior + node / 2 + ceiling
                spread = 1.0 if self._is_unbounded else norm(members[-1].moments.root[0])
                spreads.append(terms[-1] + 2 * np.log(spread))
                if bound < max(terms) - NEGLIGIBLE and spreads[-1] < max(spreads) - NEGLIGIBLE:
                    break
                if len(terms) > MAX_NODES or node < LOG_FLAT:
                    raise InputError(
                        f"The data put the intercept too far out in its prior, {self.prior!r}. "
                        "Widen the prior, or centre the predictors."
                    )
        total = float(log_sum_exp(np.array(terms)))
        matters = np.flatnonzero(
            (np.array(terms) > total - NEGLIGIBLE) | (np.array(spreads) > max(spreads) - NEGLIGIBLE)
        )
        weights = np.exp(np.array(terms)[matters] - total)
        return [members[index] for index in matters], weights / weights.sum(), total

    @cached_property
    def sigma(self) -> Distribution | float:
        members, weights, _ = self._rule
        if isinstance(members[0], KnownNoise):
            return members[0].known
        return SigmaMixture(tuple(m.sigma for m in members if isinstance(m, UnknownNoise)), weights)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        parts = []
        for member, weight in zip(*self._rule[:2], strict=True):
            if isinstance(member, KnownNoise):
                parts.append(Part(member.spectrum, member.known * ONE, weight * ONE))
            else:
                parts.append(member.parts[0]._replace(weights=weight * member.parts[0].weights))
        return tuple(parts)

    @cached_property
    def moments(self) -> Moments:
        members, weights, _ = self._rule
        means = np.array([[*m.moments.mean, _finite_mean(m.sigma)] for m in members])
        mean, between = centred(means, weights)
        blocks = [between]
        for member, weight in zip(members, weights, strict=True):
            blocks.append(
                np.sqrt(weight) * np.vstack([member.moments.root, member.moments.sigma_row])
            )
        root = compact(np.hstack(blocks))
        unbounded = np.hstack(
            [members[0].moments.unbounded, np.eye(len(root) - 1, int(self._is_unbounded))]
        )
        return Moments(mean[:-1], root[:-1], root[-1], unbounded)

    @property
    def log_evidence(self) -> float:
        return self._rule[2]

    def mode(self) -> tuple[Array, float]:
        """Iterated reweighting from the tightest and the loosest member, as modes may be two."""
        return max((self._climb(start) for start in (0.0, LOG_FLAT)), key=lambda peak: peak[2])[:2]

    def _climb(self, log_precision: float) -> tuple[Array, float, float]:
        df = self.prior.freedom
        for _ in range(MAX_MODE_STEPS):
            member = self._member(log_precision)
            parameters, sigma = member.mode()
            z = (parameters[0] - self.prior.loc) / self.prior.scale
            previous, log_precision = log_precision, np.log((df + 1) / (df + z * z))
            if abs(log_precision - previous) < 1e-8:
                break
        if isinstance(member, KnownNoise):
            height = float(member.spectrum.log_profile(member.known * ONE)[0])
        else:
            height = member.sigma.joint_mode()[1]
        # The member's Normal prior gives way to the Student one.
        height += np.exp(previous) * z * z / 2 + self.prior.logpdf(parameters[0])
        return parameters, sigma, height

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        members, weights, _ = self._rule
        counts = generator.multinomial(count, weights)
        draws = [member.draw(generator, n) for member, n in zip(members, counts, strict=True) if n]
        order = generator.permutation(count)
        parameters, sigma = (np.concatenate(values)[order] for values in zip(*draws, strict=True))
        return parameters, sigma


def _finite_mean(sigma: Distribution | float) -> float:
    """Sigma's mean, or zero in place of one that is infinite and so has no covariances."""
    mean = sigma.mean if isinstance(sigma, Distribution) else sigma
    return float(mean) if np.isfinite(mean) else 0.0
