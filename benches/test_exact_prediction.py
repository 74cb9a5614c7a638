"""The exact posterior's predictive intervals beside classical ones. Every answer is checked."""

import numpy as np
import pytest
import statsmodels.api as sm
from problems import size
from scipy import stats

import credibly as cr

NEW_ROWS = 100_000


def exact_cdf(post, X, y, new, ends):
    """By the textbook formulas, on a grid of sigmas."""
    priors = [post.prior.intercept, *post.prior.coef]
    locs, scales = np.transpose([(one.loc, one.scale) for one in priors])
    design, new = (sm.add_constant(one - X.mean(axis=0)) for one in (X, new))
    logs, cdfs = [], []
    for sigma in post.mean[-1] * np.exp(np.linspace(-8, 8, 81) / len(y) ** 0.5):
        cov = np.linalg.inv(design.T @ design / sigma**2 + np.diag(scales**-2))
        mean = cov @ (design.T @ y / sigma**2 + locs / scales**2)
        log_joint = stats.norm.logpdf(y, design @ mean, sigma).sum() + post.prior.sigma.logpdf(
            sigma
        )
        log_joint += stats.norm.logpdf(mean, locs, scales).sum()
        logs.append(log_joint + np.linalg.slogdet(cov)[1] / 2 + np.log(sigma))
        sds = np.sqrt(np.sum(new @ cov * new, axis=1) + sigma**2)
        cdfs.append(stats.norm.cdf(ends.T, new @ mean, sds).T)
    return np.average(cdfs, axis=0, weights=np.exp(logs - np.max(logs)))


@pytest.mark.contestants("credibly", "statsmodels")
@pytest.mark.parametrize(("rows", "columns"), [(100, 5), (1000, 5), (1000, 20)], scope="module")
def test_predictive_intervals(race, contestant, rows, columns):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(rows, columns)), rng.normal(size=(NEW_ROWS, columns))
    y = X.sum(axis=1) + rng.normal(size=rows)
    post, peer, design = (
        cr.posterior(X, y),
        sm.OLS(y, sm.add_constant(X)).fit(),
        sm.add_constant(new),
    )
    calls = {
        "credibly": lambda: post.predictive(new).interval(),
        "statsmodels": lambda: peer.get_prediction(design).conf_int(obs=True),
    }
    work = f"Exact posterior of {size(rows, columns)}, intervals for {NEW_ROWS:,} rows"
    ends = race(work, 1 / 3, calls)[::100]
    # The classical intervals differ from the posterior's by its prior.
    tolerance = 1e-11 if contestant == "credibly" else 0.005
    assert np.abs(exact_cdf(post, X, y, new[::100], ends) - [0.025, 0.975]).max() < tolerance
