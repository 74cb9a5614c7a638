"""Each sampler of group effects against another, or against a closed form."""

import arviz
import numpy as np
import pandas as pd
import pytest
from grouped_data import make_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr

CROSSED = "y ~ x + (x | g) + (1 | h) + (1 | kind)"


@pytest.fixture(scope="module")
def crossed():
    """Too crossed to factorise at each draw. The kinds are nested in h."""
    rng, rows = np.random.default_rng(0), 2500
    g, h, x = rng.integers(100, size=rows), rng.integers(90, size=rows), rng.normal(1, 1, rows)
    a, b, c = rng.normal(size=(3, 100))
    y = rng.normal(x + a[g] + 0.3 * b[g] * x + 0.5 * c[h] + 0.4 * (h % 5))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "kind": h % 5})


def assert_alike(found, expected):
    """Their parameters' means and sds, and their effects' means, within Monte Carlo error."""
    own, other = found.diagnostics, expected.diagnostics
    assert np.all(
        np.abs(found.mean - expected.mean) < 4.5 * np.hypot(own.mcse_mean, other.mcse_mean)
    )
    assert np.all(np.abs(found.sd - expected.sd) < 4.5 * np.hypot(own.mcse_sd, other.mcse_sd))
    for own, other in zip(found.groups.values(), expected.groups.values(), strict=True):
        errors = other.effect_sds * np.sqrt(1 / own.ess + 1 / other.ess)
        assert np.all(np.abs(own.effects - other.effects) < 5 * errors)
        assert_allclose(np.mean(own.effect_sds / other.effect_sds), 1, rtol=0.1)


def test_the_three_samplers_agree(crossed):
    each = [
        cr.posterior(CROSSED, crossed, method=m, seed=1) for m in ("auto", "nuts", "metropolis")
    ]
    assert [one.diagnostics.sampler for one in each] == ["gibbs", "nuts", "independence"]
    assert_alike(each[0], each[2])
    assert_alike(each[1], each[2])


def test_known_variances_of_a_crossed_design_have_a_closed_form(crossed):
    normal = cr.Normal(0, 2)
    prior = cr.Prior(intercept=normal, coef=normal, sigma=1.0, group_sd=0.7)
    post = cr.posterior("y ~ x + (x || g) + (1 | h)", crossed, prior=prior, seed=1)
    assert post.diagnostics.sampler == "gibbs"
    g, h = (np.eye(crossed[name].max() + 1)[crossed[name]] for name in "gh")
    x, y = crossed[["x"]].to_numpy(), crossed.y.to_numpy()
    columns = np.hstack([2 * x**0, 2 * x, 0.7 * g, 0.7 * g * x, 0.7 * h])
    precision = np.eye(columns.shape[1]) + columns.T @ columns
    mean = np.linalg.solve(precision, columns.T @ y)
    assert np.all(np.abs(post.mean - 2 * mean[:2]) < 4.5 * post.diagnostics.mcse_mean)
    evidence = (
        stats.norm.logpdf(y).sum() + (mean @ columns.T @ y - np.linalg.slogdet(precision)[1]) / 2
    )
    assert abs(post.log_evidence - evidence) <= 4.5 * post.log_evidence_error + 1e-6


def test_annealing_and_bridge_sampling_give_one_evidence():
    """A Student-t of so many degrees of freedom is a Normal that takes the other route."""
    found = []
    for coef in cr.Normal(0, 1), cr.StudentT(1e7, 0, 1):
        post = cr.posterior(
            "y ~ x + (x | g) + (1 | h)", make_table(), prior=cr.Prior(coef=coef), seed=0
        )
        found.append((post.log_evidence, post.log_evidence_error))
    (first, error), (second, other) = found
    assert max(error, other) < 0.05
    assert abs(first - second) < 4.5 * np.hypot(error, other)


def test_many_variances_go_to_nuts():
    post = cr.posterior("y ~ x + (x + z + f | g)", make_table(), seed=0)
    assert (post.diagnostics.sampler, post.diagnostics.divergences) == ("nuts", 0)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_prior_on_calendar_years_does_not_hide_the_slopes(method):
    """The intercepts are those of the year zero. A search from small sds finds a minor mode."""
    rng, g, year = np.random.default_rng(0), np.arange(150) // 10, np.arange(150) % 10 + 2000
    table = {"y": rng.normal((year - 2005) * rng.normal(size=15)[g]), "year": year, "g": g}
    prior = cr.Prior(group_sd=cr.HalfCauchy(5))
    post = cr.posterior("y ~ year + (year | g)", table, prior=prior, method=method, seed=0)
    fit = cr.fit("y ~ year + (year | g)", table)
    assert_allclose(post.groups["g"].sd, fit.groups["g"].sd, rtol=0.1)


@pytest.mark.parametrize("case", ["marginal", "gibbs", "nuts"])
def test_threads_change_no_draw(case, crossed):
    arguments, family = {
        "marginal": (("y ~ x + (x | g)", make_table()), "gaussian"),
        "gibbs": ((CROSSED, crossed), "gaussian"),
        "nuts": (("count ~ x + (1 | g/h)", make_table()), "poisson"),
    }[case]
    options = {"family": family, "draws": 100, "check": False, "seed": 3}
    one, two = (cr.posterior(*arguments, threads=threads, **options) for threads in (1, 2))
    assert_array_equal(one.draws, two.draws)
    assert_array_equal(one.groups["g"].draws, two.groups["g"].draws)


def test_the_effects_diagnostics_are_arviz_s():
    group = cr.posterior("won ~ x + (1 | g)", make_table(), family="binomial", seed=0).groups["g"]
    each = np.moveaxis(group.draws[..., 0], -1, 0)
    assert_allclose(group.r_hat[:, 0], [arviz.rhat(one, method="split") for one in each], rtol=1e-9)
    # Eighty batches give each size to about a sixth.
    ratios = group.ess[:, 0] / [arviz.ess(one, method="mean") for one in each]
    assert_allclose(np.log(ratios).mean(), 0, atol=0.2)


@pytest.mark.parametrize("options", [{}, {"method": "nuts"}, {"family": "gamma"}])
def test_effects_that_fit_every_row_are_refused(options):
    g = np.arange(60) // 5
    table = {"y": np.random.default_rng(0).normal(9, size=12)[g], "g": g}
    with pytest.raises(cr.InputError, match="fit every row exactly"):
        cr.posterior("y ~ 1 + (1 | g)", table, seed=0, **options)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_the_response_may_be_in_any_unit(unit, method):
    table = make_table()
    plain, scaled = (
        cr.posterior("y ~ x + (1 | g)", own, method=method, seed=0)
        for own in (table, table.assign(y=table.y * unit))
    )
    errors = np.hypot(plain.diagnostics.mcse_mean, scaled.diagnostics.mcse_mean / unit)
    assert np.all(np.abs(scaled.mean / unit - plain.mean) < 4.5 * errors)
    assert_allclose(scaled.groups["g"].effect_sds / unit, plain.groups["g"].effect_sds, rtol=0.1)
