"""Log densities of regressions by SciPy, and posteriors from them by quadrature on a grid."""

import numpy as np
from scipy import special, stats

import credibly as cr

# Proper priors for each family, so that data can be drawn from them.
AUXILIARY_PRIORS = {
    "gaussian": {"sigma": cr.Gamma(4, 4)},
    "binomial": {},
    "poisson": {},
    "negative_binomial": {"dispersion": cr.InverseGamma(5, 2)},
    "student_t": {"sigma": cr.Uniform(0.5, 2), "df": cr.Gamma(6, 1)},
}


def frozen(prior):
    """SciPy's form of a prior."""
    match prior:
        case cr.Normal(loc, scale):
            return stats.norm(loc, scale)
        case cr.StudentT(df, loc, scale):
            return stats.t(df, loc, scale)
        case cr.Cauchy(loc, scale):
            return stats.cauchy(loc, scale)
        case cr.Laplace(loc, scale):
            return stats.laplace(loc, scale)
        case cr.Uniform(low, high):
            return stats.uniform(low, high - low)
        case cr.HalfNormal(scale):
            return stats.halfnorm(0, scale)
        case cr.HalfCauchy(scale):
            return stats.halfcauchy(0, scale)
        case cr.Exponential(rate):
            return stats.expon(0, 1 / rate)
        case cr.Gamma(shape, rate):
            return stats.gamma(shape, 0, 1 / rate)
        case cr.InverseGamma(shape, scale):
            return stats.invgamma(shape, 0, scale)
        case cr.Beta(a, b):
            return stats.beta(a, b)
    raise NotImplementedError(prior)


def log_prior(prior, values):
    if isinstance(prior, cr.HalfStudentT):
        return np.where(values > 0, stats.t.logpdf(values, prior.df, 0, prior.scale), -np.inf)
    return 0 * values if isinstance(prior, cr.Flat) else frozen(prior).logpdf(values)


def response(family, linear, trials=1, sigma=None, df=None, dispersion=None):
    """SciPy's distribution of a response."""
    match family:
        case "gaussian":
            return stats.norm(linear, sigma)
        case "student_t":
            return stats.t(df, linear, sigma)
        case "binomial":
            return stats.binom(trials, special.expit(linear))
        case "poisson":
            return stats.poisson(np.exp(linear))
    return stats.nbinom(1 / dispersion, special.expit(-linear - np.log(dispersion)))


def log_likelihood(family, y, linear, trials=1, **auxiliaries):
    """Of each row, up to a constant."""
    if family == "binomial":
        return y * special.log_expit(linear) + (trials - y) * special.log_expit(-linear)
    if family == "poisson":
        return y * linear - np.exp(np.minimum(linear, 600))
    found = response(family, linear, **auxiliaries)
    return found.logpmf(y) if family == "negative_binomial" else found.logpdf(y)


class Grid:
    """A posterior by the midpoint rule, on cells with the given edges for each parameter."""

    def __init__(self, log_density, *edges):
        self.edges = edges
        self.points = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
        volumes = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
        logs = log_density(*self.points) + np.log(volumes)
        self.log_total = special.logsumexp(logs)
        self.log_mass = logs - self.log_total
        self.mass = np.exp(self.log_mass)

    def expect(self, values):
        return np.sum(self.mass * values)

    @property
    def mean(self):
        return np.array([self.expect(values) for values in self.points])

    @property
    def sd(self):
        return np.sqrt([self.expect(values**2) for values in self.points] - self.mean**2)

    def quantile(self, index, probability):
        others = tuple(axis for axis in range(self.mass.ndim) if axis != index)
        below = np.append(0, np.cumsum(self.mass.sum(axis=others)))
        return np.interp(probability, below, self.edges[index])
