"""Each family's posterior beside nutpie and NumPyro, in time for 1,000 effective draws."""

from functools import cache

import numpy as np
import pytest
from moments import assert_moments, effective_draws
from peers import SCALE, numpyro_on, nutpie_on
from scipy import special

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS, COLUMNS, LIMIT = 3000, 5, 2.0
# Any positive parameter beside the linear predictor, which the peers call sigma.
POSITIVE = {
    "gamma": "shape",
    "beta": "precision",
    "lognormal": "sigma",
    "weibull": "shape",
    "ordinal": "gap",
}
FAMILIES = [*POSITIVE, "zero_inflated_poisson", "categorical"]


@cache
def problem(family):
    """The Weibull times are censored at the limit."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    linear = 0.5 + X @ rng.normal(0, 0.3, COLUMNS)
    mean, share = np.exp(linear), special.expit(linear)
    utilities = np.column_stack([0 * linear, linear, X[:, 0]]) + rng.gumbel(size=(ROWS, 3))
    responses = {
        "gamma": rng.gamma(2, mean / 2),
        "beta": rng.beta(6 * share, 6 * (1 - share)),
        "lognormal": rng.lognormal(linear),
        "weibull": np.minimum(mean * rng.weibull(1.5, ROWS), LIMIT),
        "ordinal": np.digitize(linear + rng.logistic(size=ROWS), [-0.7, 0.7]),
        "zero_inflated_poisson": rng.poisson(mean) * (rng.random(ROWS) < 0.7),
        "categorical": utilities.argmax(axis=1),
    }
    return X, responses[family]


def ours(family, **options):
    (X, y), normal = problem(family), cr.Normal(0, SCALE)
    others = {POSITIVE[family]: cr.HalfNormal(SCALE)} if family in POSITIVE else {}
    options |= {"censored": y == LIMIT} if family == "weibull" else {}
    prior = cr.Prior(intercept=normal, coef=normal, **others)
    return cr.posterior(X, y, family=family, prior=prior, seed=1, **options)


def with_nutpie(family):
    import pymc as pm

    (X, y), several = problem(family), (2,) * (family == "categorical")
    with pm.Model() as model:
        a, b = (
            pm.Normal(k, 0, SCALE, shape=(*size, *several))
            for k, size in [("a", ()), ("b", (COLUMNS,))]
        )
        linear, extra = a + X @ b, pm.HalfNormal("sigma", SCALE) if family in POSITIVE else None
        mean = pm.math.exp(linear)
        match family:
            case "gamma":
                pm.Gamma("y", extra, extra / mean, observed=y)
            case "beta":
                pm.Beta("y", mu=pm.math.sigmoid(linear), nu=extra, observed=y)
            case "lognormal":
                pm.LogNormal("y", linear, extra, observed=y)
            case "weibull":
                z = extra * (np.log(y) - linear)
                pm.Potential("y", (y < LIMIT) * (pm.math.log(extra) + z) - pm.math.exp(z))
            case "ordinal":
                pm.OrderedLogistic(
                    "y", linear, extra * np.array([-0.5, 0.5]), compute_p=False, observed=y
                )
            case "categorical":
                pm.Categorical(
                    "y", logit_p=pm.math.concatenate([np.zeros((ROWS, 1)), linear], 1), observed=y
                )
            case _:
                pm.ZeroInflatedPoisson("y", 1 - pm.Uniform("sigma"), mean, observed=y)
    return nutpie_on(model, low_rank=True)


def with_numpyro(family):
    def model(X, y):
        import numpyro
        from jax import nn, numpy as jnp
        from numpyro import distributions as d

        several, normal = (2,) * (family == "categorical"), d.Normal(0, SCALE)
        a, b = (
            numpyro.sample(k, normal.expand((*size, *several)))
            for k, size in [("a", ()), ("b", (COLUMNS,))]
        )
        linear = a + X @ b
        extra = (
            None
            if several
            else numpyro.sample("sigma", d.HalfNormal(SCALE) if family in POSITIVE else d.Uniform())
        )
        if family == "weibull":
            z = extra * (jnp.log(y) - linear)
            return numpyro.factor("y", (y < LIMIT) * (jnp.log(extra) + z) - jnp.exp(z))
        likelihoods = {
            "gamma": lambda: d.Gamma(extra, extra * jnp.exp(-linear)),
            "beta": lambda: d.BetaProportion(nn.sigmoid(linear), extra),
            "lognormal": lambda: d.LogNormal(linear, extra),
            "ordinal": lambda: d.OrderedLogistic(linear, extra * jnp.array([-0.5, 0.5])),
            "categorical": lambda: d.CategoricalLogits(jnp.pad(linear, [(0, 0), (1, 0)])),
            "zero_inflated_poisson": lambda: d.ZeroInflatedPoisson(extra, jnp.exp(linear)),
        }
        return numpyro.sample("y", likelihoods[family](), obs=y)

    return numpyro_on(model, *problem(family))


@cache
def sampler(name, family):
    if name == "credibly":
        return lambda: ours(family), lambda post: post.draws
    return (with_nutpie if name == "nutpie" else with_numpyro)(family)


@pytest.mark.contestants("credibly", "nutpie", "NumPyro", turns=1)
@pytest.mark.parametrize("family", FAMILIES, scope="module")
def test_family(race, contestant, family):
    run, as_draws = sampler(contestant, family)
    work, worth = f"Posterior, {family}", lambda found: effective_draws(as_draws(found)) / 1000
    draws = as_draws(race(work, 20, {contestant: run}, worth, once=contestant != "credibly"))
    # All must agree with a long run of NUTS on the first linear predictor's slopes.
    long = ours(family, method="nuts", draws=2500)
    own = slice(COLUMNS) if family == "ordinal" else slice(1, 1 + COLUMNS)
    theirs = slice(2, None, 2) if family == "categorical" else slice(1, 1 + COLUMNS)
    slopes = draws[..., own if contestant == "credibly" else theirs]
    assert_moments(slopes, long.mean[own], long.sd[own])


def numpy_gibbs(X, y, scale, rng):
    """Park and Casella's sampler, with Bhattacharya's draw of the coefficients. The intercept is
    flat, and sigma is InverseGamma(4, 4), which takes an independence step."""
    from scipy.linalg import cho_factor, cho_solve

    X, y, draws = X - X.mean(axis=0), y - y.mean(), np.empty((4, 1150, X.shape[1] + 1))
    for chain in draws:
        coef, sigma = rng.laplace(0, scale, X.shape[1]), 1.0
        for draw in chain:
            variances = 1 / rng.wald(1 / (scale * np.abs(coef)), scale**-2)
            coef, scaled = np.sqrt(variances) * rng.standard_normal(len(coef)), X * variances
            factor = cho_factor(scaled @ X.T + sigma**2 * np.eye(len(y)), check_finite=False)
            misses = y - X @ coef - sigma * rng.standard_normal(len(y))
            coef += cho_solve(factor, misses, check_finite=False) @ scaled
            squares = np.sum((y - X @ coef) ** 2)
            proposed = np.sqrt(squares / 2 / rng.gamma((len(y) + 3) / 2))
            sigma = proposed if np.log(rng.random()) < 4 / sigma - 4 / proposed else sigma
            draw[:-1], draw[-1] = coef, sigma
    return draws[:, 150:]


@pytest.mark.contestants("credibly", "NumPy", turns=2)
def test_laplace_priors(race, contestant):
    from threadpoolctl import threadpool_limits

    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 150))
    y = X[:, :5] @ [3, -2, 2, 1.5, -1] + rng.normal(size=60)
    prior = cr.Prior(intercept=cr.Flat(), coef=cr.Laplace(0, 0.3), sigma=cr.InverseGamma(4, 4))
    calls = {
        "credibly": lambda: cr.posterior(X, y, prior=prior, seed=1).draws[..., 1:],
        "NumPy": lambda: numpy_gibbs(X, y, 0.3, rng),
    }
    with threadpool_limits(1, "blas"):
        draws = race(
            "Posterior under Laplace priors, 60 x 150",
            10,
            calls,
            lambda d: effective_draws(d) / 1000,
        )
    long = cr.posterior(X, y, prior=prior, draws=10_000, seed=2)
    assert_moments(draws, long.mean[1:], long.sd[1:])
