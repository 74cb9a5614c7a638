"""Basis functions, which turn one predictor into the columns of a curve."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credibly import _core
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import positive_number, whole_number
from credibly.tables.table import read_table

MAX_DEGREE, MAX_FUNCTIONS = 50, 5000


class StatefulTransform:
    """A basis that is fixed to one column's training values. The core reads its fields."""

    prefix: ClassVar[str]
    """What its columns are named after, if it comes from a `Basis`."""

    @property
    def suffixes(self) -> list[str]:
        return [f"[{k}]" for k in range(1, _core.coding_size(self) + 1)]

    def arguments(self, x: Array) -> Array:
        """What the core evaluates its functions at. NaN for a value that it has none for."""
        return x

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
        if (found := _core.orthogonal_polynomials(x, weights, self.degree)) is None:
            raise InputError(
                f"The values are too skewed for {self!r}: at the remote ones, rounding would "
                "decide the curve. Lower the degree, take logarithms, or use a Spline."
            )
        middle, half, centres, sizes = found
        return Recurrence(middle, half, tuple(centres), tuple(sizes))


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
    def in_powers(self) -> Array:
        """A column for each polynomial: its coefficients on the predictor's powers."""
        return _core.in_powers(self)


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
            is_finite_vector = centres.ndim == 1 and np.isfinite(centres).all()
            if not is_finite_vector or len(set(centres)) < len(centres):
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
        knots = _core.quantile_knots(x, weights, self.df, 1)
        if not np.all(np.diff(knots) > 0):
            raise InputError(f"The values are too close together for the knots of {self!r}.")
        return Knots(tuple(knots))


@dataclass(frozen=True)
class Knots(StatefulTransform):
    knots: tuple[float, ...]
    prefix: ClassVar[str] = "spline"
