"""Comparisons of draws with known answers, within their Monte Carlo error by ArviZ."""

import arviz
import numpy as np
from scipy import stats

# Among thousands of comparisons, one in a million is this many errors out.
ERRORS = 4.9


def assert_mean(values, expected, label=""):
    """`values` are by chain and draw."""
    error = values.std() / np.sqrt(arviz.ess(values, method="mean"))
    assert abs(values.mean() - expected) <= ERRORS * error, (label, values.mean(), expected, error)


def assert_moments(draws, mean, sd):
    assert draws.shape[-1] == len(mean) == len(sd)
    for index in range(len(mean)):
        z = (draws[..., index] - mean[index]) / sd[index]
        assert_mean(z, 0, f"mean of {index}")
        assert_mean(z**2, 1, f"variance of {index}")


def assert_share(holds, probability, label=""):
    error = np.sqrt(probability * (1 - probability) / arviz.ess(1.0 * holds, method="mean"))
    assert abs(holds.mean() - probability) <= ERRORS * error, (label, holds.mean(), probability)


def assert_quantiles(values, quantile):
    for probability in 0.025, 0.25, 0.5, 0.75, 0.975:
        assert_share(values <= quantile(probability), probability)


def uniformity(ranks):
    """The p-value that each column is uniform in place and in spread, by Bonferroni's bound."""
    uniforms = np.hstack([ranks, 2 * np.abs(ranks - 0.5)]).T
    return len(uniforms) * min(stats.kstest(values, "uniform").pvalue for values in uniforms)
