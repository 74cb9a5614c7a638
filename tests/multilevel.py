"""A Gaussian multilevel posterior by dense algebra, and quadrature over its variances."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

SCALE = 3.0


def normal_logs(y, covariances):
    """Of y under each of some covariance matrices, about zero."""
    squares = np.linalg.solve(covariances, y) @ y
    return -(np.linalg.slogdet(2 * np.pi * covariances)[1] + squares) / 2


def same(labels):
    labels = np.asarray(labels)
    return 1.0 * (labels[:, None] == labels)


class Grid:
    """All coefficients have Normal(0, SCALE) priors. Each variance multiplies one of `kernels`,
    and its sd is a number or has a SciPy prior. The last is the noise. Only the `seen` rows have
    a response, and the others are to be predicted."""

    def __init__(self, X, y, kernels, sds, points=36):
        axes = [self.axis(one, points) for one in sds]
        self.sds = np.stack(np.meshgrid(*(a for a, _ in axes), indexing="ij"), -1).reshape(
            -1, len(sds)
        )
        self.prior = sum(np.meshgrid(*(b for _, b in axes), indexing="ij")).ravel()
        self.cov = SCALE**2 * X @ X.T + np.tensordot(self.sds**2, kernels, 1)
        self.X, self.y, self.seen = X, np.asarray(y), np.arange(len(y))

    @staticmethod
    def axis(prior, points):
        if isinstance(prior, float):
            return np.array([prior]), np.zeros(1)
        nodes, weights = np.polynomial.legendre.leggauss(points)
        top, share = np.sqrt(prior.isf(1e-5)), (nodes + 1) / 2
        values = (top * share) ** 2
        return values, prior.logpdf(values) + np.log(weights * share * top**2)

    def logs(self, rows):
        return self.prior + normal_logs(self.y[rows], self.cov[:, rows][:, :, rows])

    def evidence(self, rows=None):
        return logsumexp(self.logs(self.seen if rows is None else rows))

    def left_out(self, labels):
        """The log density of the rows of each label, given the others."""
        whole, labels = self.evidence(), np.asarray(labels)
        return np.array(
            [whole - self.evidence(self.seen[labels != one]) for one in np.unique(labels)]
        )

    @property
    def weights(self):
        return np.exp(self.logs(self.seen) - self.evidence())

    def new_rows(self):
        """Their means and covariances, at each point of the grid."""
        n = len(self.y)
        gain = np.linalg.solve(self.cov[:, :n, :n], self.cov[:, :n, n:]).mT
        return gain @ self.y, self.cov[:, n:, n:] - gain @ self.cov[:, :n, n:]

    def predicted(self):
        (means, covs), weights = self.new_rows(), self.weights
        mean = weights @ means
        return mean, np.tensordot(weights, covs, 1) + (weights * (means - mean).T) @ (means - mean)

    def each(self, function, values):
        """The "cdf" or the "pdf" of each new row."""
        means, covs = self.new_rows()
        sds = np.sqrt(np.diagonal(covs, axis1=1, axis2=2))
        return self.weights @ getattr(stats.norm, function)(values, means, sds)
