"""Simulation-based calibration of each Gibbs sampler, on quantities that no labelling changes."""

import os

import numpy as np
import pytest
from monte_carlo import uniformity
from scipy import stats
from scipy.special import logsumexp

import credibly as cr

RUNS = int(os.environ.get("CREDIBLY_CALIBRATION_RUNS", "100"))
KEPT, THIN, FALSE_ALARM = 40, 40, 1e-4
OPTIONS = {"method": "gibbs", "chains": 1, "draws": KEPT * THIN, "check": False, "starts": 2}
OPTIONS |= {"threads": 1, "missing": "integrate"}


def assert_calibrated(one_run):
    """A run gives the true value of some quantities, and then their draws."""
    rng, ranks = np.random.default_rng(0), []
    for _ in range(RUNS):
        truth, *draws = one_run(rng)
        ranks.append(
            (np.sum(np.array(draws) < truth, axis=0) + rng.random(len(truth))) / (KEPT + 1)
        )
    assert uniformity(np.array(ranks)) > FALSE_ALARM


def kept(post, *names):
    return zip(*(post.draws_of(name)[0, THIN - 1 :: THIN] for name in names), strict=True)


def with_gaps(x, share, rng):
    return np.where(rng.random(x.shape) < share, np.nan, x)


def gaussian_logs(x, mean, covariance):
    """Missing values are put at zero, which makes it a function of the rows all the same."""
    gaps = np.nan_to_num(x - mean)
    squares = np.sum(gaps * np.linalg.solve(covariance, gaps.T).T, axis=1)
    return -0.5 * (squares + np.linalg.slogdet(covariance)[1])


def whole(free, kind):
    if kind in ("full", "tied"):
        return np.broadcast_to(free, (2, 2, 2))
    return np.reshape(free, (2, -1, 1)) * np.eye(2)


@pytest.mark.parametrize(
    ("kind", "gaps"),
    [("full", 0), ("full", 0.2), ("tied", 0), ("diagonal", 0.2), ("spherical", 0)],
)
def test_mixtures(kind, gaps):
    is_dense = kind in ("full", "tied")
    spread = cr.InverseWishart(6, [[3, 1], [1, 2]]) if is_dense else cr.InverseGamma(3, 2)
    # The components differ in their priors, so the sampler must also swap them.
    prior = cr.Prior(weights=cr.Dirichlet([2, 3]), means=cr.Normal(0, 1.5), covariances=spread)

    def one_run(rng):
        weights, means = rng.dirichlet([2, 3]), rng.normal(0, 1.5, (2, 2))
        if is_dense:
            free = stats.invwishart(6, spread.scale).rvs(2 if kind == "full" else 1, rng)
        else:
            free = 2 / rng.gamma(3, size=(2, 2) if kind == "diagonal" else 2)
        labels, matrices = rng.choice(2, 15, p=weights), whole(free, kind)
        x = np.array([rng.multivariate_normal(means[k], matrices[k]) for k in labels])
        x = with_gaps(x, gaps, rng)

        def quantities(weights, means, free):
            matrices = whole(free, kind)
            logs = [np.log(weights[k]) + gaussian_logs(x, means[k], matrices[k]) for k in range(2)]
            spreads = np.sort(np.linalg.det(matrices))
            return [weights.max(), *(weights @ means), *spreads, logsumexp(logs, axis=0).sum()]

        post = cr.GaussianMixture(2, kind).posterior(
            x, prior=prior, seed=rng.integers(2**31), **OPTIONS
        )
        draws = kept(post, "weights", "means", "covariances" if is_dense else "variances")
        return [quantities(*one) for one in [(weights, means, free), *draws]]

    assert_calibrated(one_run)


@pytest.mark.parametrize(
    ("family", "lengths"),
    [("gaussian", [30]), ("gaussian", [3] * 8 + [1]), ("poisson", [25, 4]), ("categorical", [30])],
)
def test_hidden_markov_models(family, lengths):
    alpha = np.array([[3, 1], [1, 3]])
    emitting = {
        "gaussian": {"means": cr.Normal(0, 2), "covariances": cr.InverseGamma(3, 2)},
        "poisson": {"means": cr.Gamma(3, 0.5)},
        "categorical": {"means": cr.Dirichlet([2, 2, 2])},
    }[family]
    prior = cr.Prior(initial=cr.Dirichlet([1, 1]), transitions=cr.Dirichlet(alpha), **emitting)

    def one_run(rng):
        initial, transitions = rng.dirichlet([1, 1]), np.array([*map(rng.dirichlet, alpha)])
        states = []
        for step in np.concatenate([*map(range, lengths)]):
            states.append(rng.choice(2, p=transitions[states[-1]] if step else initial))
        if family == "gaussian":
            means = rng.normal(0, 2, (2, 1))
            x = rng.normal(means[states, 0], np.sqrt(2 / rng.gamma(3, size=2))[states])
        elif family == "poisson":
            x = rng.poisson((means := rng.gamma(3, 2, (2, 1)))[states, 0]) * 1.0
        else:
            means = rng.dirichlet([2, 2, 2], 2)
            x = np.array([rng.choice(3, p=means[k]) for k in states]) * 1.0
        x = with_gaps(x, 0.1, rng)
        if len(set(x[~np.isnan(x)])) < 3:
            # To choose by the rows alone leaves each posterior as it is.
            return one_run(rng)

        def quantities(initial, transitions, means):
            order = np.argsort(means[:, 0])
            ahead = initial @ transitions @ means[:, 0]
            return [initial[order[0]], *np.diag(transitions)[order], *means[order, 0], ahead]

        options = {
            "sequences": np.repeat(range(len(lengths)), lengths),
            "seed": rng.integers(2**31),
        }
        post = cr.HiddenMarkov(2, family).posterior(x, prior=prior, **options, **OPTIONS)
        draws = kept(post, "initial", "transitions", "means")
        return [quantities(*one) for one in [(initial, transitions, means), *draws]]

    assert_calibrated(one_run)


@pytest.mark.parametrize(
    ("rows", "factors", "gaps"), [(30, 1, 0), (20, 2, 0), (5, 2, 0), (25, 1, 0.15)]
)
def test_factor_analyses(rows, factors, gaps):
    """The means' prior is flat, so any true means will do."""

    def one_run(rng):
        loadings, noise = rng.normal(0, 0.8, (5, factors)), 2 / rng.gamma(3, size=5)
        covariance = loadings @ loadings.T + np.diag(noise)
        x = with_gaps(rng.multivariate_normal(np.zeros(5), covariance, rows), gaps, rng)
        # The prior is of the standardised columns.
        sds = np.nanstd(x, axis=0)
        prior = cr.Prior(
            loadings=cr.Normal(0, 0.8 / sds), uniquenesses=cr.InverseGamma(3, 2 / sds**2)
        )

        def quantities(loadings, shares, means, sds):
            matrix = (loadings @ loadings.T + np.diag(shares)) * np.outer(sds, sds)
            return [*matrix[0, :2], shares[2], means[3], gaussian_logs(x, means, matrix).sum()]

        post = cr.FactorAnalysis(factors).posterior(
            x, prior=prior, seed=rng.integers(2**31), **OPTIONS
        )
        own = np.sqrt(np.diag(covariance))
        truth = loadings / own[:, None], noise / own**2, np.zeros(5), own
        return [
            quantities(*one)
            for one in [truth, *kept(post, "loadings", "uniquenesses", "means", "sds")]
        ]

    assert_calibrated(one_run)
