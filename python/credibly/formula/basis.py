"""Basis functions, which turn one predictor into the columns of a curve."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credibly.errors import InputError
from credibly.numeric import Array, quantiles
from credibly.options import positive_number, whole_number
from credibly.tables.table import read_table

MAX_DEGREE, MAX_FUNCTIONS = 50, 5000
MIN_ORTHOGONAL = 1e-3


class StatefulTransform(ABC):
    """A basis that is fixed to one column's training values."""

    prefix: ClassVar[str]
    """What its columns are named after, if it comes from a `Basis`."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many columns it makes."""

    @property
    def suffixes(self) -> list[str]:
        return [f"[{k}]" for k in range(1, self.size + 1)]

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Rows by functions, in a new array."""

    def covers(self, x: Array) -> Any:
        """Which values it has functions for."""
        return np.isfinite(x)

    def refusal(self, value: float, place: str) -> InputError:
        return InputError(f"{place} is {value:g}, which the basis does not cover.")


class Basis(ABC):
    """A kind of curve, before it is fixed to any values."""

    @abstractmethod
    def learn(self, x: Array, weights: Array | None) -> StatefulTransform:
        """Fix it to finite values `x`, each of which stands for `weights` rows."""

    @property
    def needs_spread(self) -> bool:
        """Whether those values must differ."""
        return True


@dataclass(frozen=True)
class Polynomial(Basis):
    """Polynomials from degree one up, orthogonal and of variance one on the training rows.

    Parameters
    ----------
    degree : int
        The highest power, from 0 to 50. It makes that many columns.

    Examples
    --------
    >>> import numpy as np
    >>> import credibly as cr
    >>> x = np.arange(8.0)
    >>> fit = cr.fit(x, [1, 2, 5, 10, 18, 26, 37, 50], basis=cr.Polynomial(2))
    >>> fit.names
    ('intercept', 'poly(x0)[1]', 'poly(x0)[2]')
    >>> fit.predict([10]).round(1).tolist()
    [100.1]
    """

    degree: int

    def __post_init__(self) -> None:
        whole_number("degree", self.degree, least=0, most=MAX_DEGREE)

    def learn(self, x: Array, weights: Array | None) -> "Recurrence":
        low, high = float(x.min()), float(x.max())
        t = (x - (low / 2 + high / 2)) / (high / 2 - low / 2)
        if len(np.unique(t)) <= self.degree:
            # Too few values define too few orthogonal polynomials, so Chebyshev's points join them.
            t = np.append(t, np.cos(np.linspace(0, np.pi, self.degree + 1)))
            weights = None if weights is None else np.append(weights, np.ones(self.degree + 1))
        mean = partial(np.average, weights=weights)
        centres, sizes, before, now = [], [0.0], np.zeros_like(t), np.ones_like(t)
        terms: list[Array] = []
        for _ in range(self.degree):
            centres.append(float(mean(t * now * now)))
            after = (t - centres[-1]) * now - sizes[-1] * before
            sizes.append(float(mean(after * after)) ** 0.5)
            before, now = now, after / sizes[-1]
            terms.append(now)
        if any(abs(mean(term * now)) > MIN_ORTHOGONAL for term in terms[:-1]):
            raise InputError(
                f"The values are too skewed for {self!r}: at the remote ones, rounding would "
                "decide the curve. Lower the degree, take logarithms, or use a Spline."
            )
        return Recurrence(low / 2 + high / 2, high / 2 - low / 2, tuple(centres), tuple(sizes))


@dataclass(frozen=True)
class Recurrence(StatefulTransform):
    """Orthogonal polynomials by their three-term recurrence, in a variable between -1 and 1."""

    middle: float
    half: float
    centres: tuple[float, ...]
    sizes: tuple[float, ...]
    divisor: float = 1.0
    prefix: ClassVar[str] = "poly"

    @property
    def size(self) -> int:
        return len(self.centres)

    def terms(self, x: Any) -> list[Any]:
        """Each polynomial at `x`, which may itself be a polynomial."""
        t = (x - self.middle) / self.half
        found = [0 * t, 0 * t + 1]
        for degree, centre in enumerate(self.centres):
            after = (t - centre) * found[-1] - self.sizes[degree] * found[-2]
            found.append(after / self.sizes[degree + 1])
        return [term / self.divisor for term in found[2:]]

    def __call__(self, x: Array) -> Array:
        return np.reshape(self.terms(x), (len(self.centres), len(x))).T


@dataclass(frozen=True)
class GaussianBasis(Basis):
    """Gaussian radial basis functions, `exp(-(x - centre) ** 2 / (2 * width ** 2))`.

    Parameters
    ----------
    n : int or list of float
        How many centres to spread evenly from the least training value to the greatest, or the
        centres themselves.
    width : float, optional
        By default, the mean distance between neighbouring centres.

    Examples
    --------
    >>> import numpy as np
    >>> import credibly as cr
    >>> x = np.linspace(0, 6, 50)
    >>> fit = cr.fit(x, np.sin(x), basis=cr.GaussianBasis([0, 3, 6], width=1))
    >>> fit.design([3]).round(3).tolist()
    [[0.011, 1.0, 0.011]]
    """

    n: int | ArrayLike
    width: float | None = None

    def __post_init__(self) -> None:
        if np.iterable(self.n) and not isinstance(self.n, str):
            centres = read_table(self.n, "The centres").values
            if (
                centres.ndim > 1
                or not np.isfinite(centres).all()
                or len(set(centres)) < len(centres)
            ):
                raise InputError("The centres must be a list of distinct, finite numbers.")
            object.__setattr__(self, "n", tuple(centres.tolist()))
        whole_number("n", len(self.n) if isinstance(self.n, tuple) else self.n, most=MAX_FUNCTIONS)
        if self.width is not None:
            positive_number("width", self.width)

    @property
    def needs_spread(self) -> bool:
        return not (isinstance(self.n, tuple) and (self.width or len(self.n) > 1))

    def learn(self, x: Array, weights: Array | None) -> StatefulTransform:
        centres: Any = self.n
        if not isinstance(centres, tuple):
            spread = np.linspace(x.min(), x.max(), centres)
            centres = spread if centres > 1 else [x.min() / 2 + x.max() / 2]
        spacing = np.ptp(centres) / (len(centres) - 1) if len(centres) > 1 else np.ptp(x) / 2
        return RadialBasis(tuple(map(float, centres)), float(self.width or spacing))


@dataclass(frozen=True)
class RadialBasis(StatefulTransform):
    centres: tuple[float, ...]
    width: float
    prefix: ClassVar[str] = "bump"

    @property
    def size(self) -> int:
        return len(self.centres)

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.exp(-0.5 * ((x[:, None] - self.centres) / self.width) ** 2))


@dataclass(frozen=True)
class Spline(Basis):
    """A natural cubic spline of `df` columns, which is straight beyond the training values.

    Its `df + 1` knots are at evenly spaced quantiles. Each coefficient is the curve's height at a
    knot, less its height at the first.

    Parameters
    ----------
    df : int
        How many columns it makes. One is a straight line.

    Examples
    --------
    >>> import numpy as np
    >>> import credibly as cr
    >>> x = np.linspace(0, 6, 50)
    >>> fit = cr.fit({"x": x}, np.sin(x), basis=cr.Spline(6))
    >>> fit.names[:3]
    ('intercept', 'spline(x)[1]', 'spline(x)[2]')
    >>> fit.predict({"x": [np.pi / 2]}).round(2).tolist()
    [1.0]
    """

    df: int

    def __post_init__(self) -> None:
        whole_number("df", self.df, most=MAX_FUNCTIONS)

    def learn(self, x: Array, weights: Array | None) -> StatefulTransform:
        shares = np.linspace(0, 1, int(self.df) + 1)
        for values, frequencies in (x, weights), (np.unique(x), None):
            knots = quantiles(values, shares, frequencies)
            if np.all(np.diff(knots) > 0):
                return Knots(tuple(knots.tolist()))
        raise InputError(f"The values are too close together for the knots of {self!r}.")


@dataclass(frozen=True)
class Knots(StatefulTransform):
    knots: tuple[float, ...]
    prefix: ClassVar[str] = "spline"

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    def __call__(self, x: Array) -> Array:
        from scipy.interpolate import CubicSpline

        first, span = self.knots[0], self.knots[-1] - self.knots[0]
        heights, t = np.eye(len(self.knots))[:, 1:], (x - first) / span
        spline = CubicSpline((np.array(self.knots) - first) / span, heights, bc_type="natural")
        inside, beyond = np.clip(t, 0, 1), np.flatnonzero((t < 0) | (t > 1))
        values = np.asarray(spline(inside))
        values[beyond] += spline(inside[beyond], 1) * (t - inside)[beyond, None]
        return values
