"""Differences and ratios of two independent variables, by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric, along_first_axis
from credibly.distributions.inversion import LARGEST, invert
from credibly.distributions.quadrature import NODES, Quadrature
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, legendre_rule

# Within these distances of zero and of one, a Beta or Gamma density is a plain power.
TINY, NEAR_ONE = 1e-250, 2.0**-36


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Distribution):
    """`first - second`. The integral is over the narrower, against which the other is smooth."""

    first: Parametric
    second: Parametric

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} - {self.second!r}>"

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.first.batch_shape, self.second.batch_shape)

    @cached_property
    def support(self) -> tuple[Any, Any]:
        (low, high), (least, most) = self.first.support, self.second.support
        return self._of(low, most), self._of(high, least)

    def _of(self, first: Any, second: Any) -> Any:
        return np.subtract(first, second)

    def _first_at(self, second: Any, x: Array) -> Any:
        return second + x

    def _second_at(self, first: Any, x: Array) -> Any:
        return first - x

    def _derivative(self, value: Any, x: Array) -> Any:
        """The size of the derivative by `x` of either of those two, where it equals `value`."""
        return 1.0

    def _to_search_scale(self, x: Array) -> Array:
        return x

    def _from_search_scale(self, t: Array) -> Array:
        return t

    @cached_property
    def _quadratures(self) -> tuple[Quadrature, Quadrature]:
        return Quadrature(self.first), Quadrature(self.second)

    @cached_property
    def _second_is_narrower(self) -> Any:
        first, second = (
            self._of(one.quantile(0.75), one.quantile(0.25)) for one in (self.first, self.second)
        )
        return second <= first

    def _over_narrower(self, integral: Callable[[bool], Any]) -> Any:
        """`integral(over_second)`, each entry's over whichever variable is the narrower there."""
        choice = self._second_is_narrower
        if np.count_nonzero(choice) in (0, choice.size):
            return integral(bool(choice.all()))
        return np.where(choice, integral(True), integral(False))

    def _cdf_or_density(self, x: Array, density: bool) -> Any:
        (low, high), x = self.support, self._broadcast(x)
        inside = (x > low) & (x < high)
        beyond, x = False if density else x >= high, np.where(inside, x, 0.0)

        def integral(over_second: bool) -> Any:
            over, other = (self.second, self.first) if over_second else (self.first, self.second)
            maps = self._first_at, self._second_at
            to_other, from_other = maps if over_second else maps[::-1]

            def integrand(value: Array) -> Any:
                at = to_other(value, x)
                if density:
                    return np.exp(other.logpdf(at)) * self._derivative(at, x)
                return other.cdf(at) if over_second else 1 - other.cdf(at)

            # The integral stops where the other variable's support does, so it holds no kink.
            start, stop = (over.cdf(from_other(end, x)) for end in other.support)
            found = self._quadratures[over_second].integrate(integrand, start, stop)
            return found if density else found + (1 - stop if over_second else start)

        return np.where(inside, self._over_narrower(integral), beyond)

    def _cdf(self, x: Array) -> Any:
        return self._cdf_or_density(x, density=False).clip(0, 1)

    def _logpdf(self, x: Array) -> Any:
        return np.log(self._cdf_or_density(x, density=True))

    def _quantile(self, probability: Array) -> Any:
        inner = self._broadcast(probability).clip(1e-15, 1 - 1e-15)
        # If each variable is beyond a quantile with half the probability, so is their contrast.
        below, above = (
            self._to_search_scale(self._of(self.first.quantile(p), self.second.quantile(1 - p)))
            for p in (inner / 2, (1 + inner) / 2)
        )
        centre, width = (below + above) / 2, np.fmax((above - below) / 2, 1e-300)
        found = invert(lambda t: self._cdf(self._from_search_scale(t)), inner, centre, width, False)
        return self._with_ends(probability, self._from_search_scale(found))

    def _mean(self) -> Any:
        return self.first.mean - self.second.mean

    def _sd(self) -> Any:
        return np.hypot(self.first.sd, self.second.sd)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._of(self.first.draw(generator, size), self.second.draw(generator, size))

    def probability_positive(self) -> Any:
        """The probability that `first` is the greater. Where both crowd so near a bound that
        float64 could not tell them apart, the powers of their densities decide."""
        pair: tuple[Any, Any] = self.first, self.second
        if not all(hasattr(one, "edge_powers") for one in pair):
            return Difference(self.second, self.first).cdf(0.0)
        low = np.full(self.batch_shape, TINY)
        high = 1 - NEAR_ONE if self.first.support[1] == self.second.support[1] == 1 else np.inf

        def integral(over_second: bool) -> Any:
            upper, lower = pair if over_second else pair[::-1]
            (rises, falls), (other_rises, other_falls) = upper.edge_powers, lower.edge_powers
            at_low = 1 - upper.cdf(low) * other_rises / (rises + other_rises)
            at_high = (1 - upper.cdf(high)) * other_falls / (falls + other_falls)
            start, stop = lower.cdf(low), lower.cdf(high)
            between = Quadrature(lower).integrate(lambda x: 1 - upper.cdf(x), start, stop)
            chance = start * at_low + between + (1 - stop) * at_high
            return chance if over_second else 1 - chance

        return np.clip(self._over_narrower(integral), 0, 1)

    def expected_excess(self) -> Any:
        """The mean of `max(first - second, 0)`: the integral of the chance of lying between."""
        pair, shape = (self.first, self.second), self.batch_shape
        shares, (nodes, weights) = along_first_axis(NODES, len(shape)), legendre_rule(8)
        marks = [np.broadcast_to(one.quantile(shares), (len(shares), *shape)) for one in pair]
        edges = np.sort(np.concatenate(marks).clip(-LARGEST, LARGEST), axis=0)
        widths = np.diff(edges, axis=0)
        points = edges[:-1] + widths * along_first_axis(nodes, edges.ndim)
        between = self.second.cdf(points) * (1 - self.first.cdf(points))
        found = np.sum(widths * np.tensordot(weights, between, 1), axis=0)
        return np.where(np.minimum(*(one.tail_power for one in pair)) <= 2, np.inf, found)


class Lift(Difference):
    """`first / second - 1`, for positive variables."""

    second: Any

    def __init__(self, first: Parametric, second: Parametric) -> None:
        if not hasattr(second, "reciprocal_moments") or np.any(first.support[0] < 0):
            raise InputError(
                "A relative lift needs Beta or Gamma distributions. Pass relative=False."
            )
        if np.any(first.cdf(TINY) * second.cdf(TINY) > 1e-9):
            raise UndefinedError(
                "Both may be too near zero for float64 to hold their ratio. Pass relative=False."
            )
        super().__init__(first, second)

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} / {self.second!r} - 1>"

    def _of(self, first: Any, second: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.divide(first, second) - 1

    def _first_at(self, second: Any, x: Array) -> Any:
        return second * (1 + x)

    def _second_at(self, first: Any, x: Array) -> Any:
        return first / (1 + x)

    def _derivative(self, value: Any, x: Array) -> Any:
        return value / (1 + x)

    def _to_search_scale(self, x: Array) -> Array:
        return np.clip(np.log1p(x), -40, 710)

    def _from_search_scale(self, t: Array) -> Array:
        return np.expm1(t)

    def _mean(self) -> Any:
        return self.first.mean * self.second.reciprocal_moments[0] - 1

    def _sd(self) -> Any:
        mean, sd = self.second.reciprocal_moments
        return np.hypot(np.hypot(self.first.mean, self.first.sd) * sd, self.first.sd * mean)
