"""The conjugate prior of a Normal mean, or of a regression, together with its unknown noise."""

from dataclasses import dataclass
from math import lgamma
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Joint, Parameters, number_or_array, show_parameter
from credibly.distributions.conjugate import Updatable, defined_estimate
from credibly.distributions.contrast import Comparable
from credibly.distributions.observed import Measurements, common_shape
from credibly.distributions.positive import RootInverseGamma
from credibly.distributions.real import StudentT
from credibly.errors import InputError, counted
from credibly.numeric import LOG_ROOT_TWO_PI, Array
from credibly.plot.canvas import Axes
from credibly.plot.update import draw_update
from credibly.types import Numbers, Parameter


def log_normaliser(shape: Any, scale: Any) -> Any:
    """The logarithm of an inverse-gamma density's divisor."""
    return np.vectorize(lgamma)(shape) - shape * np.log(scale)


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Updatable[Measurements], Comparable, Joint, Parameters):
    """The conjugate prior of a Gaussian regression, or of one Normal mean.

    Sigma squared is `InverseGamma(shape, scale)`. Given sigma, the intercept and coefficients
    are Normal about `mean`, with precision matrix `precision / sigma ** 2`.

    Outside a regression, vectors broadcast as separate problems. Moments, intervals and draws are
    then of the Normal mean, and `sigma` is the distribution of the noise.

    Parameters
    ----------
    mean : float or array
        One value for all parameters or one for each, the intercept first.
    precision : float, array or matrix
        Likewise, or a symmetric positive definite matrix.
    shape, scale : float

    Examples
    --------
    >>> import credibly as cr
    >>> cr.NormalInverseGamma(0, 1, 2, 1).interval(0.9).round(3)
    array([-1.507,  1.507])
    """

    mean: Parameter
    precision: Parameter
    shape: Parameter
    scale: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in ("mean", 1), ("precision", 2), ("shape", 1), ("scale", 1):
            if np.ndim(getattr(self, name)) > most:
                raise InputError(f"NormalInverseGamma's {name} has too many dimensions.")
        self._precision_factor(len(np.atleast_1d(self.precision)))

    def update(self, values: ArrayLike) -> "NormalInverseGamma":
        """The posterior of a Normal mean and its noise, from `values` along the last axis.

        Parameters
        ----------
        values : array_like
            A vector, or a matrix with a row for each problem.

        Returns
        -------
        NormalInverseGamma

        Examples
        --------
        >>> import credibly as cr
        >>> cr.NormalInverseGamma(0, 1, 2, 1).update([1, 2, 3])
        NormalInverseGamma(1.5, 4, 3.5, 3.5)
        """
        data = Measurements.read(values)
        if len(common_shape(prior=self.marginals, rows=data.mean)) > 1:
            raise InputError("values must be a vector, or a matrix with a row for each problem.")
        return self.condition_on(data)

    def _posterior(self, data: Measurements) -> "NormalInverseGamma":
        both = data.with_prior(self.mean, np.sqrt(self.precision))
        with np.errstate(over="ignore"):
            scale = self.scale + both.residual_norm**2 / 2
        return NormalInverseGamma(
            both.mean, self.precision + data.count, self.shape + data.count / 2, scale
        )

    def _student(self, noise: float) -> StudentT:
        if np.ndim(self.precision) == 2:
            raise InputError(
                "A precision matrix describes a regression. Use posterior(X, y, prior=)."
            )
        common_shape(**self.parameters)
        spread = np.sqrt(self.scale / self.shape * (noise + 1 / self.precision))
        return StudentT.computed(2 * self.shape, self.mean, spread)

    @property
    def marginals(self) -> StudentT:
        """The distribution of the Normal mean, with the noise averaged over."""
        return self._student(0.0)

    def predictive(self) -> StudentT:
        """The distribution of a new value.

        Returns
        -------
        StudentT

        Examples
        --------
        >>> import credibly as cr
        >>> cr.NormalInverseGamma(0, 1, 2, 1).predictive()
        StudentT(4, 0, 1)
        """
        return self._student(1.0)

    @property
    def sigma(self) -> RootInverseGamma:
        """The distribution of the noise's standard deviation."""
        return RootInverseGamma(self.shape, self.scale)

    @property
    def map(self) -> Numbers:
        return self.marginals.map

    @property
    def mle(self) -> Numbers:
        """The mean of all the values so far."""
        return defined_estimate(self._observed.mle)

    @property
    def sigma_mle(self) -> Numbers:
        """Their standard deviation, which divides by their count."""
        data = self._observed
        return defined_estimate(data.residual_norm / data.count**0.5 if data.count else np.nan)

    def logpdf(self, x: ArrayLike) -> Numbers:
        """The logarithm of the Normal mean's density.

        Parameters
        ----------
        x : float or array_like
            It broadcasts against the distributions.

        Returns
        -------
        float or ndarray
        """
        return self.marginals.logpdf(x)

    def sample(self, n: int = 1, *, seed: int | None = None) -> Array:
        """`n` independent draws of the Normal mean, along the first axis.

        Parameters
        ----------
        n : int
            How many draws.
        seed : int, optional
            Makes them repeatable.

        Returns
        -------
        ndarray
        """
        return self.marginals.sample(n, seed=seed)

    @property
    def log_evidence(self) -> Numbers:
        """The logarithm of the prior's density of all the values so far."""
        prior, count = self.prior, 0.0 if self._history is None else self._observed.count
        noise = log_normaliser(self.shape, self.scale) - log_normaliser(prior.shape, prior.scale)
        return number_or_array(
            noise + 0.5 * np.log(prior.precision / self.precision) - count * LOG_ROOT_TWO_PI
        )

    def plot(self, *, label: str = "mean", ax: "Axes | None" = None) -> "Axes":
        """The mean's prior, posterior, and likelihood with sigma averaged over, together.

        Parameters
        ----------
        label : str
            The name of the quantity.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        prior, posterior = self.prior.marginals, self.marginals
        if posterior.batch_shape:
            raise InputError("This is an array of distributions, and a plot shows one.")
        if self._history is None:
            return draw_update(prior, None, None, label, ax)
        return draw_update(
            prior, lambda x: posterior.logpdf(x) - prior.logpdf(x), posterior, label, ax
        )

    def _precision_factor(self, size: int) -> Array:
        """The lower Cholesky factor of the precision."""
        precision = np.asarray(self.precision)
        if precision.ndim < 2:
            if np.all(precision > 0):
                return np.diag(np.broadcast_to(np.sqrt(precision), size))
        elif precision.shape == (size, size):
            scales = np.sqrt(np.abs(np.diag(precision)))
            try:
                if np.all(np.abs(precision - precision.T) <= 1e-8 * np.outer(scales, scales)):
                    return np.asarray(np.linalg.cholesky(precision), dtype=np.float64)
            except np.linalg.LinAlgError:
                pass
        raise InputError(
            "NormalInverseGamma's precision must be positive, or a symmetric positive definite "
            f"matrix, not {show_parameter(precision)}."
        )

    def mean_and_factor(self, size: int) -> tuple[Array, Array]:
        """For `size` parameters, the mean and the lower Cholesky factor of the precision."""
        if np.ndim(self.shape) or np.ndim(self.scale):
            raise InputError("A regression has one sigma, so shape and scale must be numbers.")
        for name in "mean", "precision":
            values = getattr(self, name)
            if np.ndim(values) and len(values) != size:
                raise InputError(
                    f"NormalInverseGamma's {name} has length {len(values)}, but the model has "
                    f"{counted(size, 'parameter')}. Any intercept counts, and comes first."
                )
        return np.broadcast_to(self.mean, size).copy(), self._precision_factor(size)
