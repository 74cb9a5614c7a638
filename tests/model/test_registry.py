"""What holds of every family under each of its links. A new one inherits all of it."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from differences import extrapolated_derivatives
from monte_carlo import ERRORS, uniformity
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import assert_same
from scipy import integrate, special, stats

import credibly as cr
from credibly.data.rows import NewRows
from credibly.execution import Execution
from credibly.model.family import FAMILIES, family_named
from credibly.prediction.draws import Draws

EVERY = [family_named(name, link) for name, links in FAMILIES.items() for link in links]
EVERY += [
    family_named(name, varied=(varied,))
    for name, varied in [
        ("gaussian", "sigma"),
        ("gamma", "shape"),
        ("zero_inflated_poisson", "zero"),
    ]
]
pytestmark = pytest.mark.parametrize(
    "family", EVERY, ids=lambda one: "-".join([one.name, one.link, *one.varied])
)

COEFFICIENTS, AUXILIARY, TRIALS = [0.4, 0.5, -0.3], 3.0, 4
BOUNDED = {"power": 1.4, "zero": 0.3}
BOUNDED_PRIORS = {"power": cr.Uniform(1.2, 1.7), "zero": cr.Beta(3, 7)}
FALSE_ALARM = 1e-4


def model(family):
    vary = {"vary": dict.fromkeys(family.varied, "~ x0")} if family.varied else {}
    return {"family": family.name, "link": family.link} | vary


def trials(family):
    return {"trials": TRIALS} if family.support.has_trials else {}


def at(family, point):
    """The family at one value of its parameters, as a fit names them."""
    line, others = np.split(np.array(point, dtype=float), [len(coefficients(family))])
    if family.is_ordinal:
        line, others = np.r_[-line[2:].mean(), line[:2]], np.diff(line[2:])
    elif family.varied:
        line = np.r_[line, 0]
    auxiliaries = dict(zip(family.auxiliary_names, others[:, None], strict=True))
    return Draws(line[None], np.zeros(2), auxiliaries, family, Execution())


def rows_of(family, X):
    return NewRows(X, trials=np.full(len(X), float(TRIALS)) if trials(family) else None)


def coefficients(family):
    if family.class_count:
        return [0.5, -0.3, -0.6, 0.7] if family.is_ordinal else [*COEFFICIENTS, -0.2, -0.4, 0.6]
    # Only counts that are seldom zero themselves show how many zeros are extra.
    line = [2.5, *COEFFICIENTS[1:]] if family.name.startswith("zero") else COEFFICIENTS
    return line + [-0.4, 0.3] * len(family.varied)


def names_beside(family):
    return () if family.is_ordinal else family.auxiliary_names


def truth(family):
    usual = 0.3 if "zero" in family.auxiliary_names else AUXILIARY
    return coefficients(family) + [BOUNDED.get(name, usual) for name in names_beside(family)]


def simulate(family, rng, rows=300):
    X = rng.normal(size=(rows, 2))
    return X, at(family, truth(family)).data_sets(rows_of(family, X), rng)[0]


def has_step(family, y):
    return family.support.is_discrete or (family.support.has_zeros and y == 0)


def assert_rate(holds, probability):
    error = np.sqrt(probability * (1 - probability) / np.size(holds))
    assert abs(np.mean(holds) - probability) <= ERRORS * error


def test_estimates_and_errors_follow_from_the_derivatives_of_the_density(family, rng):
    X, y = simulate(family, rng)
    fit = cr.fit(X, y, **model(family), **trials(family))
    # Least squares allows for its degrees of freedom.
    others = (
        [fit.sigma_ml]
        if family.has_statistics
        else [fit.auxiliaries[k] for k in names_beside(family)]
    )
    errors = fit.stderr * (fit.sigma_ml / fit.sigma if family.has_statistics else 1)
    point = np.array([*fit.params, *others])

    def log_likelihood(point):
        return at(family, point).log_likelihoods(rows_of(family, X), y).sum()

    gradient, hessian = extrapolated_derivatives(log_likelihood, point, np.full(len(point), 3e-3))
    cov = np.linalg.inv(-hessian)
    assert_allclose(fit.log_likelihood, log_likelihood(point), rtol=1e-12)
    assert_allclose(point + cov @ gradient, point, rtol=1e-6)
    assert_allclose(errors, np.sqrt(np.diag(cov))[: len(errors)], rtol=1e-6)
    if not family.has_statistics:
        found = [fit.auxiliary_stderr[name] for name in names_beside(family)]
        assert_allclose(found, np.sqrt(np.diag(cov))[len(errors) :], rtol=1e-5)


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_a_predictive_density_has_mass_one(family, verb, rng):
    X, y = simulate(family, rng)
    seed = {"seed": 0} if verb is cr.posterior else {}
    new = verb(X, y, **model(family), **trials(family), **seed).predictive(X[:1], **trials(family))
    # A posterior's own logpdf would refit the model for each value in a far tail.
    low, high = new.quantile([[1e-4], [1 - 1e-4]])[:, 0]
    if family.support.is_discrete:
        values = np.arange(low, high + 1)
        mass = np.exp(new.logpdf(values[:, None])).sum()
        expected = new.cdf(high) - new.cdf(low - 1)
        assert expected >= 1 - 2e-4
        assert_allclose(new.mean, np.sum(1 - new.cdf(np.arange(5000.0)[:, None])), rtol=1e-8)
    else:
        # A density may have a pole at zero, so the steps shrink towards both ends.
        first = new.cdf(0)[0] * family.support.has_zeros
        shares = first + (1 - first) * special.expit(
            np.linspace(-1, 1, 61) * special.logit(1 - 1e-4)
        )
        values = new.quantile(shares[:, None])[:, 0]
        nodes = np.linspace(values[:-1], values[1:], 65)
        heights = np.exp(new.logpdf(nodes.reshape(-1, 1))).reshape(nodes.shape)
        mass, expected = integrate.simpson(heights, x=nodes, axis=0).sum(), np.ptp(shares)
    assert_allclose(mass, expected, rtol=1e-4)


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_draws_follow_the_cdf_and_the_mean(family, verb, rng):
    X, y = simulate(family, rng, rows=60)
    seed = {"seed": 0} if verb is cr.posterior else {}
    new = verb(X, y, **model(family), **trials(family), **seed).predictive(X[:2], **trials(family))
    draws = new.sample(20_000, seed=1)
    assert np.all(np.abs(draws.mean(axis=0) - new.mean) < ERRORS * stats.sem(draws))
    for value in new.quantile([[0.03], [0.3], [0.6], [0.97]]):
        for row, probability in enumerate(new.cdf(value)):
            assert_rate(draws[:, row] <= value[row], probability)


def test_posteriors_are_calibrated(family, rng):
    """Parameters from the prior rank uniformly among the draws from their posterior."""
    X, kept = rng.normal(size=(25, 2)), 40
    others = {
        one.field: BOUNDED_PRIORS.get(one.name, cr.Gamma(12, 4)) for one in family.auxiliaries
    }
    coef = dict.fromkeys(["x0", "x1"], cr.Laplace(0, 0.3))
    coef |= {
        f"{name}/{k}": cr.Normal(0.2, 0.4) for name in family.varied for k in ("intercept", "x0")
    }
    prior = cr.Prior(intercept=cr.Normal(0.4, 0.5), coef=coef, **others)
    classes = {"classes": [0, 1, 2]} if family.class_count else {}
    options = model(family) | trials(family) | {"prior": prior}
    simulated, ranks = cr.prior_predictive(X, draws=200, seed=0, **classes, **options), []
    for seed, (true, y) in enumerate(zip(simulated.parameters, simulated.draws, strict=True)):
        y = pd.Categorical(y.astype(int), classes["classes"], ordered=True) if classes else y
        post = cr.posterior(X, y, chains=1, draws=10 * kept, check=False, seed=seed, **options)
        below = np.sum(post.draws[0, ::10] < true, axis=0)
        ranks.append((below + rng.random(len(true))) / (kept + 1))
    assert uniformity(np.array(ranks)) > FALSE_ALARM


def test_intervals_cover(family, rng):
    covered, predicted = [], []
    for _ in range(400):
        X, y = simulate(family, rng, rows=301)
        fit = cr.fit(X[1:], y[1:], **model(family), **trials(family))
        low, high = fit.interval(0.9).T
        covered.append((low < coefficients(family)) & (high > coefficients(family)))
        # A count's interval holds more than its level, so the last step of its cdf is shared out.
        new = fit.predictive(X[:1], **trials(family))
        step = np.exp(new.logpdf(y[0])) if has_step(family, y[0]) else 0
        predicted.append(abs(new.cdf(y[0]) - step * rng.random() - 0.5) < 0.45)
    for holds in *np.transpose(covered), predicted:
        assert_rate(holds, 0.9)


def test_frequencies_equal_repeated_rows(family, rng):
    (X, y), frequencies = simulate(family, rng, rows=80), rng.integers(4, size=80)
    repeated = np.repeat(X, frequencies, axis=0), np.repeat(y, frequencies)
    options = model(family) | trials(family)
    for extra in {}, {"cov": "HC1" if family.name == "categorical" else "HC3"}:
        found = cr.fit(X, y, frequencies=frequencies, **options, **extra)
        expected = cr.fit(*repeated, **options, **extra)
        assert_allclose(found.interval(), expected.interval(), rtol=1e-6)
        assert_allclose(found.bic, expected.bic)
    found = cr.posterior(X, y, frequencies=frequencies, seed=0, **options)
    assert_same(found, cr.posterior(*repeated, seed=0, **options))


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_a_saved_result_gives_the_same_answers(family, verb, rng, tmp_path):
    X, y = simulate(family, rng)
    result = verb(X, y, **model(family), **trials(family))
    result.save(tmp_path / "result", rows=True)
    loaded = cr.load(tmp_path / "result")
    assert (loaded.family, loaded.link) == (family.name, family.link)
    assert loaded.summary() == result.summary()
    assert_array_equal(
        *(one.predictive(X[:5], **trials(family)).interval() for one in (loaded, result))
    )
    if verb is cr.posterior:
        assert loaded.loo().elpd == result.loo().elpd
        assert loaded.update(X[:9], y[:9], **trials(family)).n_rows == len(y) + 9


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_partitions_give_the_answers_of_memory(family, verb, rng):
    X, y = simulate(family, rng, rows=900)
    options = model(family) | trials(family) | ({"seed": 0} if verb is cr.posterior else {})
    chunks = (400, 0, 1, 499)
    found = verb(da.from_array(X, (chunks, 2)), da.from_array(y, (chunks,)), **options)
    assert_same(found, verb(X, y, **options))


def test_segments_predict_as_their_own_fits_do(family, rng):
    (X, y), labels = simulate(family, rng), np.arange(300) % 2
    options = model(family) | trials(family)
    found = cr.fit(X, y, by=labels, **options).predict(X, by=labels)
    assert_allclose(found[1::2], cr.fit(X[1::2], y[1::2], **options).predict(X[1::2]), 1e-6)


def test_a_response_outside_the_support_is_refused(family, rng):
    X, y = simulate(family, rng)
    y[7] = np.inf if family.is_additive or family.class_count else -1
    with pytest.raises(cr.InputError, match=r"row 7\b"):
        cr.fit(X, y, **model(family), **trials(family))
