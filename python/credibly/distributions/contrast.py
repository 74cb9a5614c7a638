"""Differences and ratios of two independent variables, by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.distributions.inversion import invert
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, legendre_rule

STEP, REACH = 1 / 16, 3.125
# Within these distances of zero and of one, a Beta or Gamma density is a plain power.
TINY, NEAR_ONE = 1e-250, 2.0**-36


@cache
def _rule() -> tuple[Array, Array]:
    """The tanh-sinh rule between 0 and 1, whose nodes crowd to the ends, where poles may be."""
    steps = np.arange(-REACH, REACH + STEP / 2, STEP)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(steps)))
    weights = np.cosh(steps) * nodes * nodes[::-1]
    return nodes, weights / weights.sum()


def _along(values: Array, dimensions: int) -> Array:
    """Along a new first axis."""
    return values.reshape(-1, *[1] * dimensions)


def nodes_of(over: Distribution, first: Array, share: Any) -> Any:
    """Quantiles, along a new first axis, that cover `share` of probability from `first` on."""
    probabilities = first + share * _along(_rule()[0], first.ndim)
    return over._quantile(np.clip(probabilities, 1e-300, 1 - 1e-16))


def average(at_nodes: Array) -> Any:
    return np.tensordot(_rule()[1], np.where(np.isfinite(at_nodes), at_nodes, 0), 1)


def _integrate(over: Distribution, low: Any, high: Any, function: Callable[[Array], Any]) -> Any:
    """The integral of `function` under the density of `over`, from `low` to `high`."""
    first, last = over._cdf(low), over._cdf(high)
    first, share = np.broadcast_arrays(first, last - first)
    return share * average(function(nodes_of(over, first, share)))


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Distribution):
    """`first - second`. The integral is over the narrower, against which the other is smooth."""

    first: Parametric
    second: Parametric

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} - {self.second!r}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.first.batch_shape, self.second.batch_shape)

    @property
    def support(self) -> tuple[Any, Any]:
        (low, high), (least, most) = self.first.support, self.second.support
        return self._of(low, most), self._of(high, least)

    def _of(self, first: Any, second: Any) -> Any:
        return np.subtract(first, second)

    def _first_at(self, second: Any, x: Array) -> Any:
        return second + x

    def _second_at(self, first: Any, x: Array) -> Any:
        return first - x

    def _slopes(self, first: Any, second: Any, x: Array) -> tuple[Any, Any]:
        """The sizes of the derivatives of `_first_at` and `_second_at` by `x`."""
        return 1.0, 1.0

    @cached_property
    def _second_is_narrower(self) -> Any:
        with np.errstate(all="ignore"):
            first, second = (
                self._of(one._quantile(np.array(0.75)), one._quantile(np.array(0.25)))
                for one in (self.first, self.second)
            )
        return np.asarray(second <= first)

    def _to_line(self, x: Array) -> Array:
        """The scale on which quantiles are searched for."""
        return x

    def _from_line(self, t: Array) -> Array:
        return t

    def _over_first(self, low: Array, high: Array, function: Callable[[Array], Any]) -> Any:
        return _integrate(self.first, low, high, function)

    def _either(self, x: Array, density: bool) -> Any:
        first, second = self.first, self.second
        x = self._broadcast(x)
        inner = np.where((x > self.support[0]) & (x < self.support[1]), x, np.nan)

        def of_first(value: Array) -> Any:
            at = self._first_at(value, inner)
            if density:
                return np.exp(first._logpdf(at)) * self._slopes(at, value, inner)[0]
            return first._cdf(at)

        def of_second(value: Array) -> Any:
            at = self._second_at(value, inner)
            if density:
                return np.exp(second._logpdf(at)) * self._slopes(value, at, inner)[1]
            return 1 - second._cdf(at)

        # Each integral stops where the other variable's support does, so it holds no kink.
        found = np.zeros(x.shape)
        if self._second_is_narrower.any():
            low, high = (self._second_at(end, inner) for end in first.support)
            found = _integrate(second, low, high, of_first)
            found = found + (not density) * (1 - second._cdf(high))
        if not self._second_is_narrower.all():
            low, high = (self._first_at(end, inner) for end in second.support)
            over_first = self._over_first(low, high, of_second) + (not density) * first._cdf(low)
            found = np.where(self._second_is_narrower, found, over_first)
        return np.where(np.isnan(inner), (not density) & (x >= self.support[1]), found)

    def _cdf(self, x: Array) -> Any:
        return np.clip(self._either(x, density=False), 0, 1)

    def _logpdf(self, x: Array) -> Any:
        return np.log(self._either(x, density=True))

    def _quantile(self, probability: Array) -> Any:
        inner = np.clip(self._broadcast(probability), 1e-15, 1 - 1e-15)
        # If each variable is beyond a quantile with half the probability, so is their contrast.
        below = self._of(self.first._quantile(inner / 2), self.second._quantile(1 - inner / 2))
        above = self._of(
            self.first._quantile((1 + inner) / 2), self.second._quantile((1 - inner) / 2)
        )
        below, above = self._to_line(below), self._to_line(above)
        centre, width = (below + above) / 2, np.fmax((above - below) / 2, 1e-300)
        found = invert(lambda t: self._cdf(self._from_line(t)), inner, centre, width, whole=False)
        return self._with_ends(probability, self._from_line(found))

    def _mean(self) -> Any:
        return self.first._mean() - self.second._mean()

    def _sd(self) -> Any:
        return np.hypot(self.first._sd(), self.second._sd())

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._of(self.first.draw(generator, size), self.second.draw(generator, size))


class Lift(Difference):
    """`first / second - 1`, for positive variables."""

    def __init__(self, first: Parametric, second: Parametric) -> None:
        if not hasattr(second, "_reciprocal_moments") or np.any(first.support[0] < 0):
            raise InputError(
                "A relative lift needs Beta or Gamma distributions. Pass relative=False."
            )
        if np.any(first.cdf(TINY) * second.cdf(TINY) > 1e-9):
            raise UndefinedError(
                "Both may be too near zero for float64 to hold their ratio. Pass relative=False."
            )
        super().__init__(first, second)

    def _to_line(self, x: Array) -> Array:
        return np.clip(np.log1p(x), -40, 710)

    def _from_line(self, t: Array) -> Array:
        return np.expm1(t)

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} / {self.second!r} - 1>"

    def _of(self, first: Any, second: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.divide(first, second) - 1

    def _first_at(self, second: Any, x: Array) -> Any:
        return second * (1 + x)

    def _second_at(self, first: Any, x: Array) -> Any:
        return first / (1 + x)

    def _slopes(self, first: Any, second: Any, x: Array) -> tuple[Any, Any]:
        return second, second / (1 + x)

    @property
    def _reciprocal(self) -> tuple[Any, Any]:
        with np.errstate(divide="ignore"):
            mean, sd = self.second._reciprocal_moments()  # type: ignore[attr-defined]
        return mean, sd

    def _mean(self) -> Any:
        return self.first._mean() * self._reciprocal[0] - 1

    def _sd(self) -> Any:
        mean, sd = self._reciprocal
        return np.hypot(
            np.hypot(self.first._mean(), self.first._sd()) * sd, self.first._sd() * mean
        )


def exceeds(first: Parametric, second: Parametric) -> Any:
    """The probability that `first` is the greater. Where both crowd so near an edge that float64
    could not tell them apart, the powers of their densities decide."""
    with np.errstate(all="ignore"):
        if not (hasattr(first, "_edge_powers") and hasattr(second, "_edge_powers")):
            return Difference(second, first)._cdf(np.zeros(()))
        low = np.array(TINY)
        high = np.array(1 - NEAR_ONE if first.support[1] == second.support[1] == 1 else np.inf)

        def chance(upper: Any, lower: Any) -> Any:
            """By an integral over `lower`."""
            (rises, falls), (other_rises, other_falls) = upper._edge_powers, lower._edge_powers
            at_low = 1 - upper._cdf(low) * other_rises / (rises + other_rises)
            at_high = (1 - upper._cdf(high)) * other_falls / (falls + other_falls)
            start = np.broadcast_to(low, np.broadcast_shapes(upper.batch_shape, lower.batch_shape))
            between = _integrate(lower, start, high, lambda value: 1 - upper._cdf(value))
            return lower._cdf(low) * at_low + between + (1 - lower._cdf(high)) * at_high

        narrower = Difference(first, second)._second_is_narrower
        return np.clip(np.where(narrower, chance(first, second), 1 - chance(second, first)), 0, 1)


def expected_excess(first: Parametric, second: Parametric) -> Any:
    """The mean of `max(first - second, 0)`: the integral of the chance of lying between them."""
    shape = np.broadcast_shapes(first.batch_shape, second.batch_shape)
    shares, (nodes, weights) = _along(_rule()[0], len(shape)), legendre_rule(8)
    with np.errstate(all="ignore"):
        marks = [
            np.broadcast_to(one._quantile(shares), (len(shares), *shape)) for one in (first, second)
        ]
        edges = np.sort(np.concatenate(marks), axis=0)
        widths = np.diff(edges, axis=0)
        points = edges[:-1] + widths * _along(nodes, edges.ndim)
        between = second._cdf(points) * (1 - first._cdf(points))
        return np.sum(widths * np.tensordot(weights, between, 1), axis=0)
