"""Sampled posteriors against quadrature, where they are far from Gaussian."""

from functools import partial

import numpy as np
import pytest
from densities import Grid, log_likelihood, log_prior
from monte_carlo import assert_moments, assert_quantiles
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr

X15 = np.linspace(-1.4, 1.4, 15) + 0.3
RARE_X = stats.norm.ppf((np.arange(300) + 0.5) / 300)
DATA = {
    "15 rows, logistic": ("binomial", X15, np.array([0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1])),
    "15 rows, Poisson": ("poisson", X15, np.array([0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 1, 3])),
    "rare events, logistic": ("binomial", RARE_X, np.isin(np.arange(300), [200, 290]) * 1),
    "rare events, Poisson": ("poisson", RARE_X, np.isin(np.arange(300), [120]) * 1),
    "separated, logistic": ("binomial", X15, (X15 > 0) * 1),
    "separated, Poisson": (
        "poisson",
        np.arange(15) // 10 * 1.0,
        np.array([1, 0, 2, 3, 1] * 2 + [0] * 5),
    ),
}
# Cells that widen geometrically reach far enough for Cauchy tails.
WIDE = np.sinh(np.linspace(-13, 13, 701))


def line_grid(family, x, y, intercept, coef, edges):
    def log_density(a, b):
        rows = sum(log_likelihood(family, one, a + b * at) for at, one in zip(x, y, strict=True))
        return rows + log_prior(intercept, a) + log_prior(coef, b)

    return Grid(log_density, *edges)


def assert_marginals(post, grid):
    for index in range(len(grid.edges)):
        assert_quantiles(post.draws[..., index], partial(grid.quantile, index))


@pytest.mark.parametrize("name", DATA)
def test_normal_priors(name):
    family, x, y = DATA[name]
    prior = cr.Prior(intercept=cr.Normal(0, 5), coef=cr.Normal(0, 5))
    grid = line_grid(family, x, y, prior.intercept, prior.coef, [np.linspace(-28, 28, 351)] * 2)
    for method in "auto", "metropolis", "random_walk", "nuts":
        post = cr.posterior(x, y, family=family, prior=prior, method=method, seed=0)
        assert_moments(post.draws, grid.mean, grid.sd)
        assert_marginals(post, grid)


@pytest.mark.parametrize("intercept", [cr.Normal(0, 5), cr.Cauchy(0, 10)], ids=repr)
@pytest.mark.parametrize("name", [name for name in DATA if "rare" not in name])
def test_cauchy_priors(name, intercept):
    family, x, y = DATA[name]
    prior = cr.Prior(intercept=intercept, coef=cr.Cauchy(0, 2.5))
    post = cr.posterior(x, y, family=family, prior=prior, seed=0)
    assert_marginals(post, line_grid(family, x, y, intercept, prior.coef, [WIDE] * 2))
    # The slope alone separates the rows, so it keeps the prior's tail on that side.
    expected = {"separated, logistic": np.inf, "separated, Poisson": -np.inf}
    assert post.coef[0] == expected[name] if name in expected else np.isfinite(post.sd).all()


PRIORS = [
    cr.Flat(),
    cr.Uniform(-0.5, 0.6),
    cr.Uniform(-1e12, 1e12),
    cr.Normal(-1, 0.5),
    cr.HalfNormal(0.3),
    cr.StudentT(3, 0.2, 0.1),
    cr.HalfStudentT(3, 0.5),
    cr.Cauchy(0, 0.05),
    cr.HalfCauchy(1),
    cr.Laplace(0.1, 0.2),
    cr.Exponential(4),
    cr.Gamma(3, 4),
    cr.InverseGamma(3, 1),
    cr.Beta(2, 5),
]
RESPONSES = {
    "gaussian": ({"sigma": 1.5}, np.sin(7 * X15) + X15),
    "student_t": ({"sigma": 0.8, "df": 3.0}, np.tan(5 * X15) + X15),
    "binomial": ({}, DATA["15 rows, logistic"][2]),
    "poisson": ({}, DATA["15 rows, Poisson"][2]),
    "negative_binomial": (
        {"dispersion": 0.7},
        np.array([0, 3, 0, 1, 0, 0, 9, 1, 0, 2, 0, 5, 0, 1, 14]),
    ),
}


@pytest.mark.parametrize("coef", PRIORS, ids=repr)
@pytest.mark.parametrize("family", RESPONSES)
def test_every_prior_on_a_coefficient(family, coef):
    known, y = RESPONSES[family]
    prior = cr.Prior(coef=coef, **known)
    post = cr.posterior(X15, y, family=family, prior=prior, intercept=False, seed=0)

    def log_density(b):
        return log_likelihood(family, y, b[:, None] * X15, **known).sum(axis=1) + log_prior(coef, b)

    grid = Grid(log_density, np.linspace(-10, 30, 8001))
    assert_moments(post.draws, grid.mean, grid.sd)
    assert post.map[0] == pytest.approx(grid.points[0][grid.mass.argmax()], abs=0.005)


@pytest.mark.parametrize(
    ("family", "name", "prior"),
    [
        ("gaussian", "sigma", cr.Flat()),
        ("gaussian", "sigma", cr.Uniform(0.9, 1.5)),
        ("gaussian", "sigma", cr.Laplace(1, 0.1)),
        ("gaussian", "sigma", cr.Normal(-1, 0.5)),
        ("gaussian", "sigma", cr.Beta(2, 2)),
        ("student_t", "sigma", cr.HalfCauchy(1)),
        ("student_t", "df", cr.Gamma(2, 0.1)),
        ("student_t", "df", cr.Uniform(1, 5)),
        ("negative_binomial", "dispersion", cr.InverseGamma(1, 1)),
        ("negative_binomial", "dispersion", cr.Gamma(0.5, 0.5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["metropolis", "nuts"])
def test_priors_on_auxiliaries(family, name, prior, method):
    known, y = RESPONSES[family]
    whole = cr.Prior(coef=cr.Normal(0, 1), **known | {name: prior})
    post = cr.posterior(X15, y, family=family, prior=whole, intercept=False, method=method, seed=0)

    def log_density(b, value):
        rows = log_likelihood(family, y, b[..., None] * X15, **known | {name: value[..., None]})
        return rows.sum(axis=-1) + log_prior(whole.coef, b) + log_prior(prior, value)

    low, high = np.clip(prior.support, 1e-3, 300)
    assert post.names == ("x0", name)
    assert_marginals(post, Grid(log_density, np.linspace(-4, 5, 121), np.geomspace(low, high, 301)))


@pytest.mark.parametrize("coef", [cr.Gamma(0.5, 2), cr.Beta(0.5, 0.5)], ids=repr)
def test_priors_with_poles(coef):
    """The grid is in the prior's probabilities, where its density is constant."""
    y = RESPONSES["binomial"][1]
    prior, slope = (
        cr.Prior(coef=coef),
        stats.gamma(0.5, 0, 0.5) if coef.support[1] > 1 else stats.beta(0.5, 0.5),
    )
    post = cr.posterior(X15, y, family="binomial", prior=prior, intercept=False, seed=0)
    grid = Grid(
        lambda u: log_likelihood("binomial", y, slope.ppf(u)[:, None] * X15).sum(axis=1),
        np.linspace(0, 1, 20001),
    )
    assert_quantiles(
        post.draws[..., 0], lambda probability: slope.ppf(grid.quantile(0, probability))
    )
    with pytest.raises(cr.UndefinedError, match="unbounded"):
        _ = post.map


@pytest.mark.parametrize("alpha", [[1, 1, 1], [2, 1.5, 6]], ids=str)
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_coefficients_that_sum_to_one(rng, alpha, method):
    X = rng.normal(size=(20, 3)) * [1, 3, 0.5] + rng.normal(size=(20, 1))
    y = X @ [0.7, 0.3, 0] + rng.normal(size=20)
    prior = cr.Prior(coef=cr.Dirichlet(alpha), sigma=1.0)
    post = cr.posterior(X, y, prior=prior, intercept=False, method=method, seed=0)

    def shares(first, second):
        return np.stack([first, (1 - first) * second, (1 - first) * (1 - second)], axis=-1)

    def log_density(first, second):
        coef = shares(first, second)
        return np.log(coef) @ np.subtract(alpha, 1) - 0.5 * np.sum((coef @ X.T - y) ** 2, axis=-1)

    grid = Grid(lambda a, b: log_density(a, b) + np.log1p(-a), *[np.linspace(0, 1, 401)] * 2)
    coef = np.moveaxis(shares(*grid.points), -1, 0)
    mean = np.array([grid.expect(values) for values in coef])
    assert_moments(post.draws, mean, np.sqrt([grid.expect(values**2) for values in coef] - mean**2))
    assert_allclose(post.draws.sum(axis=-1), 1, rtol=1e-14)
    assert_allclose(
        post.map, coef.reshape(3, -1)[:, log_density(*grid.points).argmax()], atol=0.004
    )


def test_weights_offsets_and_trials(rng):
    trials, weights, offset = (
        rng.integers(0, 6, 15),
        rng.choice([0, 0.5, 2], 15),
        rng.normal(size=15),
    )
    y, prior = rng.binomial(trials, 0.4), cr.Prior(intercept=cr.Normal(0, 2), coef=cr.Normal(0, 2))
    x = np.where(weights == 0, np.nan, X15)
    for single in False, True:
        side = {"weights": np.sign(weights) if single else weights, "offset": offset}
        counts, totals = (np.minimum(y, 1), 1) if single else (y, trials)

        def log_density(a, b, side=side, counts=counts, totals=totals):
            linear = a[..., None] + b[..., None] * X15 + offset
            return (
                log_likelihood("binomial", counts, linear, totals) @ side["weights"]
                - (a**2 + b**2) / 8
            )

        grid = Grid(log_density, *[np.linspace(-8, 8, 201)] * 2)
        for method in "metropolis", "nuts":
            post = cr.posterior(
                x,
                counts,
                family="binomial",
                prior=prior,
                trials=None if single else trials,
                method=method,
                seed=0,
                **side,
            )
            assert_moments(post.draws, grid.mean, grid.sd)


def test_a_second_mode_is_not_overlooked(rng):
    """Under heavy tails, each of two clusters can take the other for outliers."""
    x, noise = rng.normal(size=40), 0.1 * rng.normal(size=40)
    prior = cr.Prior(sigma=0.1, df=1.0)
    for y in np.repeat([-8, 8], 20), np.append(3 * x[:20], -3 * x[:20]):
        rows = np.tile(x[:20], 2), y + np.append(noise[:20], -noise[:20])
        with pytest.raises(cr.ConvergenceError, match="separate modes"):
            cr.posterior(*rows, family="student_t", prior=prior, method="nuts", seed=0)
        # The rows are their own mirror image, so the modes have equal shares.
        post = cr.posterior(*rows, family="student_t", prior=prior, seed=0)
        assert np.all(np.abs(post.mean) < 4 * post.diagnostics.mcse_mean)
        assert post.sd.max() > 2.9


def test_sigma_keeps_its_bounds_beside_a_student_intercept(data):
    prior = cr.Prior(intercept=cr.StudentT(3, 0, 10), sigma=cr.Uniform(0.5, 4))
    assert cr.posterior(*data, prior=prior).marginal("sigma").support == (0.5, 4)
