"""Distributions of counts."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.distributions.inversion import LARGEST, invert
from credibly.numeric import Array, Generator, special

HALVINGS = 40
STIRLING_COUNT = 1e4


def log_choose(trials: Any, successes: Any) -> Any:
    """The logarithm of the binomial coefficient."""
    return -np.log1p(trials) - special().betaln(successes + 1, trials - successes + 1)


class Discrete(Distribution):
    """A distribution of whole numbers from zero up. Its `logpdf` is its `logpmf`."""

    def logpmf(self, x: Any) -> Any:
        """The logarithm of the probability of each count."""
        return self.logpdf(x)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def _quantile(self, probability: Array) -> Any:
        inner = np.clip(self._broadcast(probability), 1e-300, 1 - 1e-13)
        return self._with_ends(probability, invert(self._cdf, inner, *self._guess(), whole=True))

    def _densest(self, level: float) -> tuple[Any, Any]:
        """Halves the range of the probability below the interval, towards ends that are equally
        likely. The last intervals tried on its two sides differ by a count, and one is the best."""
        least, most = np.zeros(self.batch_shape), np.full(self.batch_shape, 1 - level)
        early, late = (
            np.array(self._interval_from(least, level)),
            np.array(self._interval_from(most, level)),
        )
        for _ in range(HALVINGS):
            if np.all(np.abs(late - early).sum(axis=0) <= 1):
                break
            middle = (least + most) / 2
            ends = np.array(self._interval_from(middle, level))
            rising = self._logpdf(ends[0]) < self._logpdf(ends[1])
            least, early = np.where(rising, middle, least), np.where(rising, ends, early)
            most, late = np.where(rising, most, middle), np.where(rising, late, ends)
        extra = np.ptp(late, axis=0) - np.ptp(early, axis=0)
        likelier = self._logpdf(late[1]) > self._logpdf(early[0])
        low, high = np.where((extra < 0) | ((extra == 0) & likelier), late, early)
        return low, high


class Count(Parametric, Discrete):
    @abstractmethod
    def _log_probability(self, count: Array) -> Any: ...

    @abstractmethod
    def _up_to(self, count: Array) -> Any: ...

    def _logpdf(self, x: Array) -> Any:
        possible = (x >= 0) & (x <= self.support[1]) & (x == np.floor(x)) & (x < np.inf)
        return np.where(possible, self._log_probability(x), -np.inf)

    def _cdf(self, x: Array) -> Any:
        return np.where(x < 0, 0.0, np.where(x >= self.support[1], 1.0, self._up_to(np.floor(x))))


def _draw_poisson(generator: Generator, mean: Any, size: tuple[int, ...]) -> Array:
    """NumPy refuses means near the limit of its integers, where the noise is negligible anyway."""
    return np.where(mean < 1e18, generator.poisson(np.minimum(mean, 1e18), size), np.floor(mean))


@dataclass(frozen=True, eq=False, repr=False)
class Binomial(Count):
    trials: Any
    probability: Any

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def _mean(self) -> Any:
        return self.trials * self.probability

    def _sd(self) -> Any:
        return np.sqrt(self._mean() * (1 - self.probability))

    def _log_probability(self, count: Array) -> Any:
        of_successes = special().xlogy(count, self.probability)
        of_failures = special().xlog1py(self.trials - count, -self.probability)
        return log_choose(self.trials, count) + of_successes + of_failures

    def _up_to(self, count: Array) -> Any:
        return special().betainc(self.trials - count, count + 1, 1 - self.probability)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.binomial(trials, self.probability, size).astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class LogitBinomial(Binomial):
    """With the log-odds too, which keep the chance of failure once `probability` rounds to one."""

    log_odds: Any

    def _surprises(self) -> tuple[Any, Any]:
        """Minus the log probabilities of a success and of a failure."""
        finite = np.clip(self.log_odds, -LARGEST, LARGEST)
        return np.logaddexp(0, -finite), np.logaddexp(0, finite)

    def _sd(self) -> Any:
        return np.sqrt(self.trials) * np.exp(-sum(self._surprises()) / 2)

    def _log_probability(self, count: Array) -> Any:
        success, failure = self._surprises()
        return log_choose(self.trials, count) - count * success - (self.trials - count) * failure


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Count):
    rate: Any

    def _mean(self) -> Any:
        return self.rate

    def _sd(self) -> Any:
        return np.sqrt(self.rate)

    def _log_probability(self, count: Array) -> Any:
        found = special().xlogy(count, self.rate) - self.rate - special().gammaln(count + 1)
        if np.any(large := count >= STIRLING_COUNT):
            # Those terms then cancel to nothing, so Stirling's series takes the factorial's place.
            size = np.maximum(count, STIRLING_COUNT)
            excess = (self.rate - size) / size
            deviance = size * (
                excess - np.where(excess < -0.5, np.log(self.rate / size), np.log1p(excess))
            )
            found = np.where(
                large, -deviance - 0.5 * np.log(2 * np.pi * size) - 1 / (12 * size), found
            )
        return np.where(self.rate == np.inf, -np.inf, found)

    def _up_to(self, count: Array) -> Any:
        return special().gammaincc(count + 1, self.rate)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return _draw_poisson(generator, self.rate, size)


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Count):
    """Counts of mean `rate` and variance `rate + dispersion * rate ** 2`."""

    rate: Any
    dispersion: Any

    def _mean(self) -> Any:
        return self.rate

    def _sd(self) -> Any:
        return np.sqrt(self.rate) * np.sqrt(1 + self.dispersion * self.rate)

    def _log_probability(self, count: Array) -> Any:
        size, odds, functions = 1 / self.dispersion, self.dispersion * self.rate, special()
        ways = -np.log(size + count) - functions.betaln(size, count + 1)
        found = ways - functions.xlog1py(count, np.reciprocal(odds)) - size * np.log1p(odds)
        return np.where(odds == np.inf, -np.inf, found)

    def _up_to(self, count: Array) -> Any:
        # SciPy gives NaN beyond 1e154. Long before, only the count's ratio to the mean matters.
        unit = np.maximum(count / 1e100, 1)
        odds = self.dispersion * (self.rate / unit)
        return special().betainc(1 / self.dispersion, count / unit + 1, 1 / (1 + odds))

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        multiple = generator.gamma(1 / self.dispersion, self.dispersion, size)
        return _draw_poisson(generator, np.where(multiple > 0, self.rate * multiple, 0.0), size)
