"""A Gaussian likelihood and a Normal prior, diagonalised together once for every sigma.

The parameters are `base + basis @ w`. Given sigma, the elements of `w` are independent Normals
a posteriori. Along a direction with a proper prior, `w` is standard Normal a priori and the data
say that `signal = strength * w + noise`. Along a flat one, `w` is the noise itself.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import InputError
from credibly.numeric import LOG_ROOT_TWO_PI, Array

# Up to this ratio of singular values, the usual SVD finds the small ones to eleven digits.
ORDINARY_CONDITION = 1e5


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Squared residuals sum to `|target - factor @ (parameters - centre)|² + residual_norm²`."""

    factor: Array
    target: Array
    centre: Array
    residual_norm: float
    count: int
    log_weight: float


@dataclass(frozen=True, eq=False)
class Spectrum:
    likelihood: Likelihood
    base: Array
    basis: Array
    """Its columns are the flat directions, then those that the data inform, then the rest."""
    flat: int
    strength: Array
    signal: Array
    log_flat_volume: float
    """The log of the volume that a unit cube of the flat directions takes in the parameters."""

    @classmethod
    def of(cls, likelihood: Likelihood, flat: NDArray[np.bool_], prior_root: Array) -> "Spectrum":
        """For a prior about the likelihood's `centre`, flat where marked.

        `prior_root`, with a row for each parameter, is a square root of the covariance of the rest.
        """
        count = int(flat.sum())
        design, target = likelihood.factor @ prior_root, likelihood.target
        flat_basis, log_volume = np.zeros((len(flat), count)), 0.0
        if count:
            rotation, triangle = np.linalg.qr(likelihood.factor[:, flat], mode="complete")
            design, target = rotation.T @ design, rotation.T @ target
            flat_basis[flat] = np.linalg.inv(triangle[:count])
            log_volume = -float(np.log(np.abs(np.diag(triangle))).sum())
        left, strength, right = _singular_values(design[count:])
        proper_basis = (prior_root - flat_basis @ design[:count]) @ right
        base = likelihood.centre + flat_basis @ target[:count]
        basis = np.hstack([flat_basis, proper_basis])
        return cls(likelihood, base, basis, count, strength, left.T @ target[count:], log_volume)

    @property
    def residual_freedom(self) -> int:
        """How many dimensions of the response no column reaches."""
        return self.likelihood.count - self.flat - len(self.strength)

    def given(self, sigma: Array) -> tuple[Array, Array]:
        """The posterior means and standard deviations of `w`, a row for each sigma."""
        sigma = sigma[:, None]
        means = np.zeros((len(sigma), self.basis.shape[1]))
        sds = np.ones_like(means)
        total = np.hypot(sigma, self.strength)
        informed = slice(self.flat, self.flat + len(self.strength))
        means[:, informed] = (self.strength / total) * (self.signal / total)
        sds[:, informed] = sigma / total
        sds[:, : self.flat] = sigma
        return means, sds

    def parameters(self, w: Array) -> Array:
        return self.base + w @ self.basis.T

    def misfit(self, sigma: Array) -> Array:
        """The least sum of squared residuals over sigma², plus squared distance from the prior."""
        conflict = self.signal / np.hypot(sigma[:, None], self.strength)
        return np.asarray((self.likelihood.residual_norm / sigma) ** 2 + (conflict**2).sum(axis=1))

    def log_normaliser(self, sigma: Array) -> Array:
        """What `log_marginal` would be with no misfit."""
        likelihood = self.likelihood
        constant = 0.5 * likelihood.log_weight - (likelihood.count - self.flat) * LOG_ROOT_TWO_PI
        constant += self.log_flat_volume
        log_volume = np.log(np.hypot(sigma[:, None], self.strength)).sum(axis=1)
        return np.asarray(constant - log_volume - self.residual_freedom * np.log(sigma))

    def log_marginal(self, sigma: Array) -> Array:
        """The log-likelihood of sigma, with the other parameters integrated out."""
        return np.asarray(self.log_normaliser(sigma) - 0.5 * self.misfit(sigma))

    def log_profile(self, sigma: Array) -> Array:
        """The log of likelihood times prior at the best other parameters, up to a constant."""
        return np.asarray(-self.likelihood.count * np.log(sigma) - 0.5 * self.misfit(sigma))


def _singular_values(matrix: Array) -> tuple[Array, Array, Array]:
    """`left, values, right` of a matrix of full row rank. `right` is square."""
    rows, columns = matrix.shape
    if not rows:
        return np.eye(0), np.zeros(0), np.eye(columns)
    if not np.isfinite(matrix).all():
        raise InputError("The prior's scales are too large for these data in float64. Use Flat().")
    # NumPy's SVD leaves BLAS threads spinning, which would halve the speed of the next fit.
    largest = np.abs(matrix).max()
    left, values, right = _core.singular_values(matrix / largest)
    if values[0] <= ORDINARY_CONDITION * values[-1]:
        return left, values * largest, right
    # Priors in the user's units can scale rows and columns far apart. Jacobi's method, after
    # full pivoting, keeps every singular value accurate even then (Drmač and Veselić, 2008).
    from scipy.linalg.lapack import dgejsv

    # Its right vectors are the accurate ones, so a wide matrix is padded rather than transposed.
    square = np.pad(matrix, ((0, columns - rows), (0, 0)))
    values, left, right, work, _, failure = dgejsv(square, joba=2, jobr=0, jobt=0, jobp=0)
    if failure:
        raise InputError("The prior and the data differ too much in scale. Rescale the columns.")
    return left[:rows, :rows], values[:rows] * (work[0] / work[1]), right
