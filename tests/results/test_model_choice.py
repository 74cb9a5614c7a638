"""Evidence, cross-validation and the comparison of models."""

import warnings

import arviz
import numpy as np
import pytest
import realdata
from densities import Grid, log_prior, response
from monte_carlo import ERRORS
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import BayesianRidge

import credibly as cr

X = np.linspace(-1.4, 1.4, 20) + 0.3
COUNTS = np.array([0, 3, 0, 1, 0, 0, 4, 1, 0, 2, 0, 5, 0, 1, 3, 2, 6, 1, 4, 7.0])
REAL = 40 * (X + np.sin(9 * X))
MODELS = {
    "binomial": (
        COUNTS,
        {"trials": 8},
        {"intercept": cr.StudentT(4, 0, 1), "coef": cr.Laplace(0, 1)},
    ),
    "poisson": (
        COUNTS,
        {"offset": X / 3},
        {"intercept": cr.Uniform(-1, 0.5), "coef": cr.HalfNormal(1)},
    ),
    "negative_binomial": (
        COUNTS,
        {"weights": 1 + X % 1},
        {"coef": cr.Normal(0, 1), "dispersion": cr.Normal(1, 1)},
    ),
    "student_t": (
        REAL,
        {"weights": 1 + X % 1},
        {"coef": cr.Gamma(2, 0.05), "sigma": cr.Exponential(0.03), "df": 4.0},
    ),
    "gaussian": (
        REAL,
        {"weights": 1 + X % 1},
        {"coef": cr.Cauchy(0, 20), "sigma": cr.InverseGamma(2, 30)},
    ),
}


def fitted(family, **options):
    y, side, priors = MODELS[family]
    options = {"intercept": "intercept" in priors, "seed": 0} | side | options
    return cr.posterior(X, y, family=family, prior=cr.Prior(**priors), **options)


def pointwise(family, first, second):
    """Each row's whole log-likelihood, along a last axis."""
    (y, side, priors), first, second = MODELS[family], first[..., None], second[..., None]
    weights, others = side.get("weights", 1), {}
    linear = first + second * X if "intercept" in priors else first * X
    if "intercept" not in priors:
        others = (
            {"dispersion": second} if family == "negative_binomial" else {"sigma": second, "df": 4}
        )
    if family == "gaussian":
        return stats.norm(linear, second / np.sqrt(weights)).logpdf(y)
    each = response(family, linear + side.get("offset", 0), side.get("trials", 1), **others)
    return weights * (each.logpdf(y) if family == "student_t" else each.logpmf(y))


def by_quadrature(family):
    first, second, *_ = MODELS[family][2].values()
    scale = 40 if MODELS[family][0] is REAL else 1
    edges = [
        np.linspace(*np.clip(one.support, -4 * scale, 5 * scale), 361) for one in (first, second)
    ]
    kept = 1.0
    if family == "negative_binomial":
        edges[1], kept = np.linspace(0, 6, 361), stats.norm.cdf(1)
    return Grid(
        lambda a, b: (
            pointwise(family, a, b).sum(-1)
            + log_prior(first, a)
            + log_prior(second, b)
            - np.log(kept)
        ),
        *edges,
    )


@pytest.mark.parametrize("family", MODELS)
def test_evidence_and_loo_against_quadrature(family):
    grid, post = by_quadrature(family), fitted(family)
    assert post.log_evidence_error < 0.02
    assert post.log_evidence == pytest.approx(
        grid.log_total, abs=ERRORS * post.log_evidence_error + 1e-3
    )
    logs = grid.log_mass[..., None] - pointwise(family, *grid.points)
    wanted = -special.logsumexp(np.where(np.isnan(logs), -np.inf, logs), axis=(0, 1))
    # Each row's Monte Carlo error, from the spread of its importance weights.
    ratios = np.exp(-pointwise(family, *np.moveaxis(post.draws, -1, 0)))
    errors = [
        one.std() / one.mean() / arviz.ess(one, method="mean") ** 0.5
        for one in np.moveaxis(ratios, -1, 0)
    ]
    assert np.all(np.abs(post.loo().pointwise - wanted) < ERRORS * np.array(errors) + 1e-3)


@pytest.mark.parametrize("family", MODELS)
def test_smoothing_agrees_with_arviz(family):
    post = fitted(family, method="nuts")
    logs = pointwise(family, *np.moveaxis(post.draws, -1, 0)).reshape(-1, 20).T
    efficiency = (
        np.mean([arviz.ess(one, method="mean") for one in np.moveaxis(post.draws, -1, 0)]) / 4000
    )
    smoothed, shapes = arviz.psislw(-logs, efficiency)
    with warnings.catch_warnings(action="ignore"):
        found = post.loo(refit=False)
    assert_allclose(found.pareto_k, shapes, atol=1e-7)
    assert_allclose(found.pointwise, special.logsumexp(smoothed + logs, axis=1), atol=1e-8)
    assert_allclose(found.in_sample, special.logsumexp(logs, axis=1) - np.log(4000), atol=1e-10)


@pytest.mark.parametrize(
    "prior", [None, cr.NormalInverseGamma([1, 0, 2, 0], 0.1, 2, 3)], ids=["default", "conjugate"]
)
@pytest.mark.parametrize("rows", [12, 40])
def test_bridge_sampling_against_the_exact_evidence(data, prior, rows):
    X, y = data[0][:rows], data[1][:rows]
    post = cr.posterior(X, y, prior=prior, method="nuts", seed=0)
    assert post.log_evidence == pytest.approx(
        cr.posterior(X, y, prior=prior).log_evidence, abs=ERRORS * post.log_evidence_error
    )


def test_the_stated_error_is_the_real_one():
    runs = [fitted("poisson", seed=seed) for seed in range(40)]
    spread = np.std([one.log_evidence for one in runs], ddof=1) / np.mean(
        [one.log_evidence_error for one in runs]
    )
    assert abs(np.log(spread)) < ERRORS / 78**0.5


def test_the_evidence_of_shares_and_of_any_density():
    columns = np.column_stack([X, np.cos(5 * X)])
    post = cr.posterior(
        columns,
        X / 2,
        prior=cr.Prior(coef=cr.Dirichlet([2, 3]), sigma=0.5),
        intercept=False,
        seed=0,
    )
    grid = Grid(
        lambda a: (
            stats.norm(np.outer(a, X) + np.outer(1 - a, columns[:, 1]), 0.5).logpdf(X / 2).sum(1)
            + stats.beta(2, 3).logpdf(a)
        ),
        np.linspace(0, 1, 2001),
    )
    assert post.log_evidence == pytest.approx(grid.log_total, abs=ERRORS * post.log_evidence_error)
    found = cr.sample(
        lambda x: 3 * np.log(x[0]) - x[0] - 2 * x[1] ** 2, [1, 0], bounds=[(0, None), None], seed=0
    )
    assert found.log_evidence == pytest.approx(
        np.log(6 * (np.pi / 2) ** 0.5), abs=ERRORS * found.log_evidence_error
    )


EXACT_PRIORS = {
    "default": None,
    "known sigma": cr.Prior(sigma=1.5),
    "flat": cr.Prior(intercept=cr.Flat(), coef=cr.Flat(), sigma=cr.Flat()),
    "conjugate": cr.NormalInverseGamma(0, 0.1, 2, 3),
    "Student-t intercept": cr.Prior(intercept=cr.StudentT(3, 0, 5), sigma=1.5),
}


@pytest.mark.parametrize("name", EXACT_PRIORS)
@pytest.mark.parametrize("wild", [0, 1e4])
def test_closed_forms_against_refits(data, rng, name, wild):
    (X, y), weights, offset = data, rng.choice([0, 0.5, 3], 40), rng.normal(size=40)
    weights[7], y = 1, y + wild * (np.arange(40) == 7)
    first = cr.posterior(
        X[:25], y[:25], weights=weights[:25], offset=offset[:25], prior=EXACT_PRIORS[name]
    )
    post, wanted = first.update(X[25:], y[25:], weights=weights[25:], offset=offset[25:]), []
    for row in np.flatnonzero(weights):
        others = cr.posterior(
            X, y, weights=weights * (np.arange(40) != row), offset=offset, prior=post.prior
        )
        wanted += [
            *others.predictive(X[[row]], offset=offset[row], weights=weights[row]).logpdf(y[row])
        ]
    assert_allclose(post.loo().pointwise, wanted, rtol=1e-6)
    assert len(post.loo().refitted) <= bool(wild)


def test_closed_forms_with_more_columns_than_rows(rng):
    X, y = rng.normal(size=(8, 12)), rng.normal(size=8)
    post = cr.posterior(X, y)
    wanted = [
        cr.posterior(np.delete(X, i, 0), np.delete(y, i), prior=post.prior)
        .predictive(X[[i]])
        .logpdf(y[i])[0]
        for i in range(8)
    ]
    assert_allclose(post.loo().pointwise, wanted, atol=1e-4)


def test_an_unreliable_row_is_refitted():
    x, y = np.append(X, 9), np.append(COUNTS, 12)
    prior = cr.Prior(intercept=cr.Normal(0, 2), coef=cr.Normal(0, 2))
    post = cr.posterior(x, y, family="poisson", prior=prior, seed=0)
    with pytest.warns(cr.CrediblyWarning, match="needed a refit"):
        assert "NOT RELIABLE" in repr(post.loo(refit=False))
    grid = Grid(
        lambda a, b: (
            stats.poisson(np.exp(a[..., None] + b[..., None] * X)).logpmf(COUNTS).sum(-1)
            - (a**2 + b**2) / 8
        ),
        *[np.linspace(-1.5, 2, 301)] * 2,
    )
    chances = stats.poisson(np.exp(grid.points[0] + 9 * grid.points[1])).pmf(12)
    wanted = grid.expect(chances)
    error = np.sqrt((grid.expect(chances**2) / wanted**2 - 1) / 400)
    assert (post.loo().refitted, post.loo().unreliable) == ((20,), ())
    assert post.loo().pointwise[20] == pytest.approx(np.log(wanted), abs=ERRORS * error)


@pytest.mark.parametrize("shift", [8, 20, 50])
def test_an_outlier_beyond_the_draws_of_its_refit(rng, shift):
    y = X + rng.normal(size=20) + shift * (np.arange(20) == 4)
    found = cr.posterior(X, y, method="nuts", seed=0).loo()
    assert found.refitted == (4,)
    assert found.pointwise[4] == pytest.approx(
        cr.posterior(X, y).loo().pointwise[4], abs=ERRORS * 0.05
    )


@pytest.mark.parametrize("shift", [8, 50, 1000])
@pytest.mark.parametrize("sd", [5.0, np.inf])
def test_an_outlier_beyond_the_quadrature_of_its_refit(rng, shift, sd):
    x, weights = 30 * X, 1 + X % 1
    y = X + rng.normal(size=20) + shift * (np.arange(20) == 4)
    sigmas = np.geomspace(0.05, 5000, 4000)

    def evidence(rows):
        roots = np.sqrt(weights[rows])
        design, target = np.column_stack([roots, roots * x[rows]]), roots * y[rows]
        precision = design.T @ design / sigmas[:, None, None] ** 2 + np.diag([0, sd**-2])
        pull = design.T @ target / sigmas[:, None] ** 2
        means = np.linalg.solve(precision, pull[..., None])[..., 0]
        logs = stats.norm.logpdf(y[rows], means @ design.T / roots, sigmas[:, None] / roots).sum(1)
        logs -= (np.linalg.slogdet(precision)[1] + (means[:, 1] / sd) ** 2) / 2
        return special.logsumexp(logs - sigmas / 10 + np.log(sigmas))

    coef = cr.Normal(0, sd) if np.isfinite(sd) else cr.Flat()
    prior = cr.Prior(intercept=cr.Flat(), coef=coef, sigma=cr.Exponential(0.1))
    found = cr.posterior(x, y, weights=weights, prior=prior).loo()
    assert found.refitted == (4,)
    expected = evidence(np.arange(20)) - evidence(np.arange(20) != 4)
    assert found.pointwise[4] == pytest.approx(expected, abs=1e-8)
    others = cr.posterior(x, y, weights=weights * (np.arange(20) != 4), prior=prior)
    assert others.predictive(x[4:5], weights=weights[4]).logpdf(y[4]) == pytest.approx(
        expected, abs=1e-7
    )
    sampled = cr.posterior(x, y, weights=weights, prior=prior, method="nuts", seed=0).loo()
    assert sampled.pointwise[4] == pytest.approx(expected, abs=ERRORS * 0.05)


def test_a_close_approximation_needs_no_refits():
    X, y = realdata.wells()
    assert (
        cr.posterior(X[:, :2], y, family="binomial", method="variational", seed=2).loo().refitted
        == ()
    )


def test_sorted_responses_do_not_hide_other_rows():
    first, second = (cr.posterior(X, X > 0, weights=np.arange(20) != row) for row in (0, 1))
    with pytest.raises(cr.InputError, match="different rows"):
        cr.compare({"a": first, "b": second})


def test_what_has_no_score_says_why(data):
    X, y = data
    with pytest.raises(cr.UndefinedError, match="statistics"):
        cr.posterior(cr.SufficientStatistics.from_data(X, y)).loo()
    with pytest.raises(cr.UndefinedError, match="row 3"):
        cr.posterior(np.arange(40) == 3, y, prior=EXACT_PRIORS["flat"]).loo()
    with pytest.raises(cr.UndefinedError, match="improper"):
        _ = cr.posterior(
            X,
            y > np.median(y),
            family="binomial",
            prior=cr.Prior(intercept=cr.Flat()),
            seed=0,
            check=False,
        ).log_evidence
    with pytest.raises(cr.UndefinedError, match="failed their check"):
        fitted("poisson", draws=5, check=False).loo()


@pytest.mark.parametrize("shape", [(60, 4), (30, 20), (1000, 8)], ids=str)
def test_the_most_probable_prior_against_scikit_learn(rng, shape):
    X = rng.normal(size=shape) * rng.uniform(0.5, 3, shape[1])
    y = X @ rng.normal(size=shape[1]) + 2 * rng.normal(size=shape[0])
    hyperpriors = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(
        fit_intercept=False, tol=1e-13, max_iter=5000, compute_score=True, **hyperpriors
    ).fit(X, y)
    post = cr.posterior(X, y, prior="evidence", intercept=False)
    assert_allclose(
        [post.prior.sigma**-2, post.prior.coef.scale**-2], [peer.alpha_, peer.lambda_], rtol=1e-8
    )
    assert_allclose(post.coef, peer.coef_, rtol=1e-8)
    assert_allclose(post.cov, peer.sigma_, rtol=1e-7, atol=1e-14)
    assert post.log_evidence == pytest.approx(peer.scores_[-1])
    assert_allclose(cr.fit(X, y, prior="evidence", intercept=False).coef, peer.coef_, rtol=1e-7)


def test_the_most_probable_prior_with_an_intercept_and_weights(data, rng):
    (X, y), weights = data, 1e4 * rng.random(40)
    post = cr.posterior(X, y, prior="evidence", weights=weights)

    def cost(logs):
        prior = cr.Prior(coef=cr.Normal(0, np.exp(logs[0])), sigma=np.exp(logs[1]))
        return -cr.posterior(X, y, prior=prior, weights=weights).log_evidence

    best = optimize.minimize(cost, [0, 4], method="Nelder-Mead", tol=1e-9)
    assert_allclose(np.log([post.prior.coef.scale, post.prior.sigma]), best.x, atol=1e-5)


def test_the_most_probable_prior_at_its_limits(rng):
    x = np.arange(10.0) - 4.5
    with pytest.warns(cr.CrediblyWarning, match="no effect"):
        assert abs(cr.posterior(x, x**2 + 0.01 * x, prior="evidence").coef[0]) < 1e-10
    with pytest.warns(cr.CrediblyWarning, match="no noise"):
        cr.posterior(np.diag([1, 10, 100.0]), [0.5, 10, 100], prior="evidence", intercept=False)
    with pytest.raises(cr.InputError, match="noise-free"):
        cr.posterior(x, 2 * x, prior="evidence")
    with pytest.raises(cr.InputError, match="Gaussian"):
        cr.posterior(x, x > 0, family="binomial", prior="evidence")


def test_a_comparison(data):
    X, y = data
    models = {
        "<one>": cr.posterior(X[:, 0], y),
        "all": cr.posterior(X, y),
        "$t$": cr.posterior(X, y, family="student_t", seed=0),
    }
    found = cr.compare(models)
    assert found.names[-1] == "<one>"
    ranked = [models[name] for name in found.names]
    gaps = ranked[-1].loo().pointwise - ranked[0].loo().pointwise
    assert_allclose([found.elpd_diff[-1], found.diff_se[-1]], [gaps.sum(), stats.sem(gaps) * 40])
    assert_allclose(found.probabilities, special.softmax([one.log_evidence for one in ranked]))
    assert "&lt;one&gt;" in found._repr_html_()
    ax = found.plot()
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[-1].get_xdata(), found.elpd_diff)
    improper = cr.compare(models | {"flat": cr.posterior(X, y, prior=cr.Prior(coef=cr.Flat()))})
    assert "No Bayes factors" in improper.summary()
    with pytest.raises(cr.UndefinedError, match="'flat'"):
        _ = improper.probabilities


@pytest.mark.parametrize(
    ("other", "text"),
    [
        (lambda: cr.posterior(X[1:], COUNTS[1:], family="poisson"), "numbers of rows"),
        (lambda: cr.posterior(X, COUNTS[::-1], family="poisson"), "responses differ"),
        (lambda: cr.posterior(X, COUNTS), "densities"),
        (lambda: cr.posterior(X, COUNTS, family="binomial", trials=9), "trials"),
        (lambda: cr.posterior(X, COUNTS, family="poisson", weights=2), "weight"),
        (lambda: cr.fit(X, COUNTS, family="poisson"), "posterior"),
    ],
)
def test_models_of_other_data_are_refused(other, text):
    with pytest.raises(cr.InputError, match=text):
        cr.compare({"a": fitted("binomial"), "b": other()})


def test_each_row_is_left_out_at_the_higher_of_two_peaks_of_the_evidence():
    cars, formula = realdata.frame("MASS", "Cars93"), "Price ~ 0 + Type + Weight"
    expected = [
        cr.posterior(formula, cars.drop(row), prior="evidence").predictive(cars[row : row + 1])
        for row in cars.index
    ]
    expected = [one.logpdf(price)[0] for one, price in zip(expected, cars["Price"], strict=True)]
    found = cr.posterior(formula, cars, prior="evidence").loo().pointwise
    assert_allclose(found, expected, atol=1e-3)
