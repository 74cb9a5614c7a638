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
from credibly.numeric import Array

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
    base: Array
    basis: Array
    """Its columns are the flat directions, then those that the data inform, then the rest."""
    flat: int
    strength: Array
    signal: Array
    residual_norm: float
    count: int
    log_constant: float
    """What the log evidence gains from the weights, and from the volume that a unit cube of the
    flat directions takes in the parameters."""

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
        signal, constant = left.T @ target[count:], 0.5 * likelihood.log_weight + log_volume
        residual_norm = likelihood.residual_norm
        return cls(base, basis, count, strength, signal, residual_norm, likelihood.count, constant)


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
