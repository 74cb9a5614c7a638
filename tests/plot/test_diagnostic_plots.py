"""Residual, coefficient, effect and calibration plots: what they hold, against statsmodels."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import credibly as cr

X, G, Y = r"$\x$ <b>", "_g `\"'", r"$\y$"
LEVELS = [r"$\a$", "_b", "c"]
FAMILIES = ["gaussian", "student_t", "binomial", "poisson", "negative_binomial"]


def simulate(family, n, rng):
    x, g = rng.normal(size=n), rng.integers(3, size=n)
    linear = 0.5 * x + 0.4 * g
    y = {
        "gaussian": linear + rng.normal(size=n),
        "student_t": linear + rng.standard_t(3, size=n),
        "binomial": rng.logistic(size=n) < linear,
        "poisson": rng.poisson(np.exp(linear)),
        "negative_binomial": rng.poisson(np.exp(linear) * rng.gamma(2, 0.5, size=n)),
    }[family]
    return pd.DataFrame({X: x, G: np.array(LEVELS)[g]}), pd.Series(y, name=Y)


def texts(ax):
    ax.figure.canvas.draw()
    legend = [] if ax.get_legend() is None else ax.get_legend().get_texts()
    shown = ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels(), *legend
    return [text.get_text() for text in shown]


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_plot_draws_on_its_axes_with_names_as_typed(rng, family, verb):
    seed = {"seed": 0, "draws": 300} if verb is cr.posterior else {}
    plot, style = (
        verb(*simulate(family, 120, rng), family=family, **seed).plot,
        dict(matplotlib.rcParams),
    )
    calls = [
        (plot.residuals, {}, None),
        (plot.residuals, {"predictor": G}, LEVELS[0]),
        (plot.qq, {}, None),
        (plot.leverage, {}, None),
        (plot.coefficients, {}, f"{G}[T._b]"),
        (plot.fit, {"predictor": G}, G),
        (plot.effect, {"predictor": X, "by": G}, "_b"),
        (plot.predictive_check, {"draws": 5}, Y),
    ] + [(plot.calibration, {}, f"predicted P({Y} = True)")] * (family == "binomial")
    ax = pyplot.subplots(dpi=30)[1]
    for call, options, name in calls:
        ax.clear()
        assert call(**options, ax=ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()
        assert name in [None, *texts(ax)]
    assert dict(matplotlib.rcParams) == style


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_model_has_normal_quantile_residuals(rng, family):
    fit = cr.fit(*simulate(family, 4000, rng), family=family)
    expected, found = fit.plot.qq().collections[0].get_offsets().T
    assert_allclose(expected, stats.norm.ppf((np.arange(4000) + 0.5) / 4000))
    assert stats.kstest(found, "norm").pvalue > 0.01


def test_a_wrong_family_shows(rng):
    fit = cr.fit(*simulate("negative_binomial", 4000, rng), family="poisson")
    assert stats.kstest(fit.plot.qq().collections[0].get_offsets()[:, 1], "norm").pvalue < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_leverage_agrees_with_statsmodels(rng, family):
    (frame, y), weights = simulate(family, 50, rng), rng.uniform(0.5, 2, 50)
    fit = cr.fit(frame, y, family=family, weights=weights)
    kind = getattr(sm.families, family.title())()
    peer = sm.GLM(y * 1.0, sm.add_constant(fit.design(frame)), kind, var_weights=weights).fit(
        tol=1e-13
    )
    influence, ax = peer.get_influence(observed=False), fit.plot.leverage()
    expected = np.column_stack([influence.hat_matrix_diag, influence.resid_studentized])
    assert_allclose(ax.collections[0].get_offsets(), expected, rtol=1e-5)
    assert ax.texts[-1].get_text() == f"row {np.argmax(influence.cooks_distance[0])}"


def test_residuals_and_coefficients_are_the_fits_own(data):
    fit = cr.fit(*data)
    assert_allclose(
        fit.plot.residuals().collections[0].get_offsets().T, [fit.fitted, fit.residuals]
    )
    segments = fit.plot.coefficients(level=0.8).collections[0].get_segments()
    assert_allclose(np.array(segments)[..., 0], fit.interval(0.8)[1:])
    lasso = cr.fit(*data, prior=cr.Prior(coef=cr.Laplace(0, 1)))
    assert not lasso.plot.coefficients().collections
    assert len(cr.fit(*data, loss="absolute").plot.qq().collections[0].get_offsets()) == 40


def test_many_rows_are_thinned_but_keep_their_outliers(rng):
    x, y = rng.normal(size=(2, 100_000))
    y[77_777] = 40
    plot = cr.fit(x, y).plot
    for ax in plot.residuals(), plot.qq(), plot.leverage():
        points = ax.collections[0].get_offsets()
        assert len(points) < 5100
        assert points[:, 1].max() > 39


def test_effects_are_predictions_at_the_values_held(rng):
    frame, y = simulate("poisson", 200, rng)
    frame["day"] = pd.date_range("2024-01-01", periods=200)
    fit = cr.fit(frame, y, family="poisson")
    ax = fit.plot.effect("day", by=G, at={X: 2})
    for line, level in zip(ax.lines, LEVELS, strict=True):
        assert_allclose(line.get_ydata(), fit.predict({"day": line.get_xdata(), G: level, X: 2}))
    ax = fit.plot.effect(G, at={"day": frame["day"][9]}, level=0.8)
    new = {G: LEVELS, X: frame[X].mean(), "day": frame["day"][9]}
    segments = np.array(ax.collections[0].get_segments())
    assert_allclose(segments[..., 1], fit.predictive(new, noise=False).interval(0.8))
    for options in {"by": X}, {"at": {"typo": 1}}, {"at": {G: "d"}}, {"span": (0, 1)}:
        with pytest.raises(cr.InputError):
            fit.plot.effect("day", **options)


def test_numbers_that_the_model_takes_as_levels(rng):
    table = {
        "x": rng.normal(size=90),
        "k": [2, 10, 33] * 30,
        "t": [True, False] * 45,
        "y": rng.normal(size=90),
    }
    fit = cr.fit("y ~ x * t + C(k) + k:x", table)
    ax = fit.plot.effect("k", by="t", at={"x": 1})
    assert [text.get_text() for text in ax.get_xticklabels()] == ["2", "10", "33"]
    assert_allclose(ax.lines[1].get_ydata(), fit.predict({"k": [2, 10, 33], "t": True, "x": 1}))
    assert_allclose(fit.plot.residuals("k").lines[1].get_xdata().astype(float), [0, 1, 2])
    fit = cr.fit("y ~ x + I(k == 10)", table)
    assert np.ptp(fit.plot.effect("k").lines[0].get_ydata()) == pytest.approx(abs(fit.coef[1]))


def test_calibration_on_new_rows(rng):
    frame, y = simulate("binomial", 2000, rng)
    fit = cr.fit(frame[:1000], y[:1000], family="binomial")
    ax = fit.plot.calibration(frame[1000:], y[1000:], bins=5, level=0.9)
    predicted = fit.predict(frame[1000:])
    groups = pd.DataFrame({"p": predicted, "y": y[1000:]}).groupby(pd.qcut(predicted, 5))
    assert_allclose(ax.lines[1].get_xydata(), groups.mean())
    ends = proportion_confint(groups["y"].sum(), groups.size(), 0.1, "wilson")
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1].T, ends)
    with pytest.raises(cr.UndefinedError, match="to calibrate"):
        cr.fit(frame, y).plot.calibration()


def test_a_rootogram_hangs_the_counts_from_the_expected_ones(rng):
    y = rng.poisson(2, 4000) * (rng.uniform(size=4000) < 0.7)
    ax = cr.fit("y ~ 1", {"y": y}, family="poisson").plot.rootogram()
    assert_allclose([bar.get_height() ** 2 for bar in ax.patches[:4]], np.bincount(y)[:4])
    expected = 4000 * stats.poisson(y.mean()).pmf(range(4))
    assert_allclose(ax.lines[0].get_ydata()[:4] ** 2, expected, atol=4 * np.sqrt(1400 / 200))
    assert ax.patches[0].get_y() < 0


def test_zeros_have_a_bin_of_their_own_among_skewed_counts(rng):
    y = rng.negative_binomial(0.3, 0.003, 2000)
    ax = cr.fit("y ~ 1", {"y": y}, family="negative_binomial").plot.predictive_check()
    places, shares = ax.lines[-1].get_data()
    assert (places[0], shares[0]) == (0, pytest.approx(np.mean(y == 0)))
