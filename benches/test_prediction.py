"""Predictive intervals and simulations beside careful NumPy. Every answer is checked."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import size
from scipy import integrate, special, stats

import credibly as cr

COLUMNS, ENDS = 5, np.array([0.025, 0.975])
with_numpy = pytest.mark.contestants("credibly", "NumPy")


def new_rows(count):
    return np.random.default_rng(1).normal(size=(count, COLUMNS))


@cache
def training(family, mean=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, COLUMNS))
    linear = X @ np.linspace(-0.3, 0.3, COLUMNS)
    return X, {
        "gaussian": linear + rng.normal(size=1000),
        "student_t": linear + rng.standard_t(4, 1000),
        "binomial": rng.random(1000) < special.expit(linear),
        "poisson": rng.poisson(mean * np.exp(linear)),
        "negative_binomial": rng.poisson(mean * np.exp(linear) * rng.gamma(3, 1 / 3, 1000)),
    }[family]


@cache
def fit_of(family, mean=5):
    return cr.fit(*training(family, mean), family=family)


@cache
def posterior_of(family, mean=5):
    return cr.posterior(*training(family, mean), family=family, seed=0)


def linear_and_error(fit, new):
    moves = new @ (root := np.linalg.cholesky(fit.cov))[1:] + root[0]
    return fit.intercept + new @ fit.coef, np.sqrt(np.einsum("ij,ij->i", moves, moves))


def linear_draws(post, new, picks=slice(None)):
    """As rows by draws, with the draws of the other parameters."""
    table = post.draws.reshape(-1, len(post.names))[picks].T
    return table[0] + new @ table[1 : 1 + COLUMNS], table[1 + COLUMNS :]


def normal_rule(count):
    nodes, weights = special.roots_hermitenorm(count)
    return nodes, weights / weights.sum()


def student_by_interpolation(fit, new):
    """The half-width is a smooth function of the standard error, so a few of them give all."""
    (linear, errors), (nodes, weights) = linear_and_error(fit, new), normal_rule(12)
    grid = np.linspace(errors.min(), errors.max(), 64)
    reach = np.hypot(special.stdtrit(fit.df, 0.975) * fit.sigma, 1.96 * grid)
    for _ in range(4):
        z = (reach[:, None] - grid[:, None] * nodes) / fit.sigma
        density = stats.t.pdf(z, fit.df) @ weights / fit.sigma
        reach -= (special.stdtr(fit.df, z) @ weights - 0.975) / density
    reach = np.interp(errors, grid, reach)
    return np.column_stack([linear - reach, linear + reach])


def assert_student_ends(fit, new, ends, tolerance):
    for (centre, error), both in zip(np.transpose(linear_and_error(fit, new)), ends, strict=True):

        def integrand(t, centre=centre, error=error, both=both):
            return stats.t.pdf(t, fit.df) * stats.norm.cdf(both, centre + fit.sigma * t, error)

        found = integrate.quad_vec(integrand, -np.inf, np.inf, epsabs=1e-12)[0]
        assert_allclose(found, ENDS, atol=tolerance, rtol=0)


@with_numpy
def test_student_t_fit(race, contestant):
    fit, new = fit_of("student_t"), new_rows(100_000)
    calls = {
        "credibly": lambda: fit.predictive(new).interval(),
        "NumPy": lambda: student_by_interpolation(fit, new),
    }
    ends = race("Student-t fit, intervals for 100,000 rows", 1, calls)
    assert_student_ends(fit, new[:3], ends[:3], 1e-9 if contestant == "credibly" else 1e-6)


@pytest.mark.contestants("together", "the far row apart")
def test_one_far_row(race):
    fit, new = fit_of("student_t"), new_rows(1000)
    new[0] *= 1000
    calls = {
        "together": lambda: fit.predictive(new).interval(),
        "the far row apart": lambda: np.vstack(
            [fit.predictive(part).interval() for part in (new[:1], new[1:])]
        ),
    }
    ends = race("The same for 1,000 rows, of which one is far out", 1 / 1.5, calls)
    assert_student_ends(fit, new[:3], ends[:3], 1e-9)


@with_numpy
@pytest.mark.parametrize("kind", ["interval", "hdi"], scope="module")
def test_student_t_posterior(race, contestant, kind):
    post, new = posterior_of("student_t"), new_rows(1000)

    def by_simulation():
        linear, (sigma, df) = linear_draws(post, new)
        values = linear + sigma * np.random.default_rng(0).standard_t(df, linear.shape)
        values.sort()
        if kind == "interval":
            return values[:, [100, -100]]
        start = np.argmin(values[:, -200:] - values[:, :200], axis=1)
        return np.take_along_axis(values, start[:, None] + [0, 3800], axis=1)

    calls = {"credibly": lambda: getattr(post.predictive(new), kind)(), "NumPy": by_simulation}
    ends = race(f"Student-t posterior, `{kind}` for 1,000 rows", 1 / 3, calls)[:20]
    linear, (sigma, df) = linear_draws(post, new[:20])
    mixture = stats.t(df, linear, sigma)
    low, high = mixture.cdf(ends.T[..., None]).mean(axis=2)
    assert_allclose(high - low, 0.95, atol=1e-9 if contestant == "credibly" else 0.015)
    if contestant == "credibly" and kind == "hdi":
        assert_allclose(*mixture.pdf(ends.T[..., None]).mean(axis=2), rtol=1e-5)
    elif contestant == "credibly":
        assert_allclose(low, 0.025, atol=1e-9)


def counts_by_recurrence(means, weights, dispersion=None):
    """`means` are rows by components. Each block of rows stays in the cache, and stops early."""
    ends, step = np.zeros((len(means), 2)), max(1, 32_768 // len(weights))
    order = np.argsort(means[:, len(weights) // 2])
    for rows in np.split(order, range(step, len(order), step)):
        mean = means[rows]
        if dispersion is None:
            mass, ratio = np.exp(-mean), mean
        else:
            odds = dispersion * mean
            mass, ratio = np.exp(-np.log1p(odds) / dispersion), odds / (1 + odds)
        total, count, found = mass @ weights, 0, np.zeros((len(rows), 2))
        while (below := total[:, None] < ENDS).any():
            found, count = found + below, count + 1
            mass *= ratio
            mass *= (1 if dispersion is None else count - 1 + 1 / dispersion) / count
            total += mass @ weights
        ends[rows] = found
    return ends


counts = pytest.mark.parametrize(
    ("family", "mean"),
    [("poisson", 5), ("poisson", 50), ("negative_binomial", 5), ("negative_binomial", 50)],
    scope="module",
)


@with_numpy
@counts
def test_count_fit(race, family, mean):
    fit, new = fit_of(family, mean), new_rows(100_000)

    def by_recurrence(count=6, new=new):
        (linear, errors), (nodes, weights) = linear_and_error(fit, new), normal_rule(count)
        means = np.exp(linear[:, None] + errors[:, None] * nodes)
        return counts_by_recurrence(means, weights, fit.auxiliaries.get("dispersion"))

    calls = {"credibly": lambda: fit.predictive(new).interval(), "NumPy": by_recurrence}
    ends = race(f"`{family}` fit of mean {mean}, intervals for 100,000 rows", 2, calls)
    assert_array_equal(ends[:2000], by_recurrence(40, new[:2000]))


@with_numpy
@counts
def test_count_posterior(race, family, mean):
    post, new = posterior_of(family, mean), new_rows(1000)

    def by_recurrence():
        linear, others = linear_draws(post, new)
        return counts_by_recurrence(np.exp(linear), np.full(4000, 1 / 4000), *others)

    calls = {"credibly": lambda: post.predictive(new).interval(), "NumPy": by_recurrence}
    ends = race(f"`{family}` posterior of mean {mean}, intervals for 1,000 rows", 2, calls)
    linear, others = linear_draws(post, new[:20])
    mixture = distribution(family, linear, others)
    at, below = (mixture.cdf(ends[:20].T[..., None] - k).mean(axis=2).T for k in (0, 1))
    assert np.all((below < ENDS) & (at >= ENDS))


def distribution(family, linear, others):
    if family == "negative_binomial":
        return stats.nbinom(1 / others[0], 1 / (1 + others[0] * np.exp(linear)))
    return stats.poisson(np.exp(linear))


def simulated(family, linear, others):
    rng = np.random.default_rng(0)
    if family == "gaussian":
        return linear + others[0] * rng.standard_normal(linear.shape)
    if family == "binomial":
        return 1.0 * (rng.random(linear.shape) < special.expit(linear))
    return 1.0 * rng.poisson(np.exp(linear))


def assert_like_the_data(means, y):
    """The data sets' means vary twice as much as the data's own."""
    assert abs(np.mean(means) - y.mean()) < 0.5 * stats.sem(y)
    assert 0.8 < np.std(means) / stats.sem(y) < 1.7


families = pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"], scope="module")


@with_numpy
@families
def test_simulate(race, family):
    post, (X, y) = posterior_of(family), training(family)
    calls = {
        "credibly": lambda: post.simulate(draws=1000, seed=0),
        "NumPy": lambda: simulated(family, *linear_draws(post, X, slice(1000))).T,
    }
    data_sets = race(f"`simulate`, `{family}`, {size(1000, 1000)}", 1, calls)
    assert_like_the_data(data_sets.mean(axis=1), y)


@with_numpy
@families
def test_predictive_check(race, family):
    post, (X, y) = posterior_of(family), training(family)

    def by_numpy():
        values = simulated(family, *linear_draws(post, X, slice(1000)))
        means = values.mean(axis=0)
        if family == "binomial":
            return means[:, None]
        squares = (centred := values - means) * centred
        others = [np.sqrt(squares.mean(axis=0)), values.max(axis=0)]
        if family == "poisson":
            return np.column_stack([means, *others, np.mean(values == 0, axis=0)])
        return np.column_stack(
            [means, *others, values.min(axis=0), np.vecdot(squares.T, centred.T)]
        )

    calls = {"credibly": lambda: post.predictive_check(seed=0).replicated, "NumPy": by_numpy}
    assert_like_the_data(race(f"`predictive_check`, `{family}`", 1, calls)[:, 0], y)


@with_numpy
@families
def test_to_arviz(race, family):
    import arviz

    post, (X, y) = posterior_of(family), training(family)

    def by_numpy():
        (linear, others), column = linear_draws(post, X), y[:, None]
        if family == "gaussian":
            logs = -0.5 * ((column - linear) / others[0]) ** 2
            logs -= np.log(np.sqrt(2 * np.pi) * others[0])
        elif family == "binomial":
            logs = column * linear - np.log1p(np.exp(linear))
        else:
            logs = column * linear - np.exp(linear) - special.gammaln(column + 1)
        return arviz.from_dict(
            posterior={"coef": post.draws},
            log_likelihood={"y": logs.T.reshape(4, 1000, -1)},
            posterior_predictive={"y": simulated(family, linear, others).T.reshape(4, 1000, -1)},
        )

    calls = {"credibly": post.to_arviz, "NumPy": by_numpy}
    found = race(f"`to_arviz`, `{family}`, {size(4000, 1000)}", 1, calls)
    assert_allclose(found.log_likelihood["y"], by_numpy().log_likelihood["y"], atol=1e-10)
    assert_like_the_data(found.posterior_predictive["y"].values.mean(axis=2), y)
