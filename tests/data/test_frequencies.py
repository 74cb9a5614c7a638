"""A row with a frequency, or with a whole-number weight beyond the Gaussian family, is as many."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame

import credibly as cr
from credibly.sklearn import BayesianClassifier, BayesianRegressor, Classifier, Regressor

MEMBERS = "params stderr pvalues n_rows n_dropped df_residual log_likelihood aic bic deviance sigma"
MEMBERS += " r_squared adjusted_r_squared f_test"


@pytest.fixture
def table(rng):
    x, g = rng.normal(size=40), rng.choice(list("abc"), 40)
    columns = {"x": x, "g": g, "f": rng.integers(0, 5, 40), "w": rng.uniform(0.5, 2, 40)}
    columns |= {"y": x + rng.standard_t(3, 40), "n": rng.negative_binomial(2, 0.3, 40)}
    return pd.DataFrame(columns | {"won": rng.logistic(size=40) < x, "site": np.arange(40) % 9})


def expanded(table, by="f"):
    return table.loc[table.index.repeat(table[by])].reset_index(drop=True)


def assert_same_members(found, expected):
    for name in MEMBERS.split():
        try:
            value = getattr(expected, name)
        except (cr.UndefinedError, AttributeError):
            continue
        assert_allclose(getattr(found, name), value, rtol=2e-6, err_msg=name)


@pytest.mark.parametrize(
    "errors", [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "site"}], ids=str
)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ poly(x, 2) + scale(w)", {"weights": "w"}),
        ("scale(y) ~ bs(x, 5)", {}),
        ("y ~ x", {"basis": cr.Spline(3), "loss": "huber"}),
        ("y ~ x + g", {"family": "student_t"}),
        ("won ~ x + g", {"family": "binomial", "weights": "w"}),
        ("n ~ x + offset(w)", {"family": "poisson"}),
        ("n ~ x + g", {"family": "negative_binomial"}),
    ],
    ids=str,
)
def test_fits_equal_those_of_the_expanded_table(table, formula, options, errors):
    table.loc[table["f"].idxmax(), "x"] = np.nan
    options = options | errors | {"missing": "drop"}
    found = cr.fit(formula, table, frequencies="f", **options)
    assert_same_members(found, cr.fit(formula, expanded(table), **options))


def test_each_row_has_the_values_of_one_of_its_copies(table):
    found = cr.fit("y ~ x", table, frequencies="f", weights="w")
    expected = cr.fit("y ~ x", expanded(table), weights="w")
    for name in "residuals", "leverage", "cooks_distance":
        assert_allclose(np.repeat(getattr(found, name), table["f"]), getattr(expected, name))
    for name in "residuals", "fit":
        drawn = (
            getattr(one.plot, name)().collections[0].get_offsets() for one in (found, expected)
        )
        assert_allclose(*drawn)


@pytest.mark.parametrize("prior", [None, "evidence"])
def test_an_exact_posterior(table, prior, tmp_path):
    found = cr.posterior("y ~ x + g", table, frequencies="f", weights="w", prior=prior, seed=0)
    found.save(tmp_path / "model", rows=True)
    found, every = cr.load(tmp_path / "model"), expanded(table)
    expected = cr.posterior("y ~ x + g", every, weights="w", prior=prior, seed=0)
    assert_allclose(found.interval(), expected.interval(), rtol=1e-7)
    assert_allclose(found.log_evidence, expected.log_evidence)
    for name in "elpd", "se", "p_loo":
        assert_allclose(getattr(found.loo(), name), getattr(expected.loo(), name), rtol=1e-6)
    assert_allclose(found.predictive_check().observed, expected.predictive_check().observed)
    assert_allclose(found.update(table).mean, expected.update(every).mean, rtol=1e-7)
    with pytest.raises(cr.InputError, match="takes its frequencies from the column 'f'"):
        found.update(table.drop(columns="f"))


def test_statistics_and_partitions(table):
    formula, parts = "y ~ scale(x) + g", dd.from_pandas(table, 3)
    statistics = cr.SufficientStatistics.from_data(formula, table, frequencies="f")
    assert_same_members(cr.fit(statistics), cr.fit(formula, expanded(table)))
    found = cr.fit("won ~ poly(x, 2)", parts, family="binomial", frequencies="f", cov="HC2")
    assert_same_members(
        found, cr.fit("won ~ poly(x, 2)", expanded(table), family="binomial", cov="HC2")
    )


@pytest.mark.parametrize("argument", ["weights", "frequencies"])
def test_admissions_are_compared_by_applicant(argument):
    table = frame("datasets", "UCBAdmissions")
    options = {"family": "binomial", argument: "Freq"}
    formulas = {"dept": "Admit ~ Dept", "null": "Admit ~ 1"}
    ranked = cr.compare(
        {k: cr.posterior(one, table, seed=0, **options) for k, one in formulas.items()}
    )
    every = expanded(table, "Freq")
    expected = cr.compare(
        {k: cr.posterior(one, every, family="binomial", seed=0) for k, one in formulas.items()}
    )
    assert ranked.best == "dept"
    assert_allclose(ranked.elpd_diff, [0, -422.5], atol=0.5)
    assert_allclose(ranked.diff_se, expected.diff_se, rtol=0.01)
    bic = cr.fit("Admit ~ Dept", every, family="binomial").bic
    assert cr.fit("Admit ~ Dept", table, **options).bic == pytest.approx(bic)


def test_horse_kicks_are_checked_by_corps_and_year():
    post = cr.posterior(
        "nDeaths ~ 1", frame("vcd", "HorseKicks"), family="poisson", weights="Freq", seed=0
    )
    check = post.predictive_check(seed=0)
    assert check.observed[0] == pytest.approx(0.61)
    assert np.all((check.pvalues > 0.05) & (check.pvalues < 0.95))
    assert post.simulate(draws=3).shape == (3, 200)
    assert post.to_arviz().log_likelihood["nDeaths"].shape == (4, 1000, 200)


def test_whole_weights_beside_robust_errors_are_ambiguous():
    table = frame("datasets", "UCBAdmissions")

    def error(**options):
        return cr.fit(
            "Admit ~ Gender + Dept", table, family="binomial", cov="HC0", **options
        ).stderr[1]

    with pytest.raises(cr.InputError, match=r"frequencies=.*divided by their mean"):
        error(weights="Freq")
    assert error(frequencies="Freq") == pytest.approx(0.0803, abs=1e-4)
    assert error(weights=table["Freq"] / table["Freq"].mean()) == pytest.approx(0.962, abs=1e-3)


@pytest.mark.parametrize(
    ("value", "text"),
    [(1.5, "not a count.*weights="), (-1, "not a count"), (np.nan, "Missing"), (1e17, "more rows")],
)
def test_frequencies_that_are_no_counts(data, value, text):
    with pytest.raises(cr.InputError, match=text):
        cr.fit(*data, frequencies=np.append(value, np.ones(39)))


def test_a_table_of_trillions(data):
    post = cr.posterior(*data, frequencies=10**11)
    assert post.n_rows == post.loo().n_rows == 4 * 10**12
    assert_allclose(post.coef, cr.fit(*data).coef, rtol=1e-9)
    with pytest.raises(cr.InputError, match="too many"):
        post.predictive_check()


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(),
        Regressor(prior=cr.Prior(coef=cr.Laplace(0, 0.1))),
        Regressor(loss="huber"),
        BayesianRegressor(),
        Classifier(),
        BayesianClassifier(random_state=0),
    ],
    ids=str,
)
def test_sample_weights_repeat_rows(table, estimator):
    classifies, every = hasattr(estimator, "predict_proba"), expanded(table)
    columns, y = ["x", "w"], "won" if classifies else "y"
    with_sd = {"return_std": estimator.prior is None and getattr(estimator, "loss", "") != "huber"}
    weighted = estimator.fit(table[columns], table[y], sample_weight=table["f"])
    found = weighted.predict(table[columns], **with_sd)
    expected = estimator.fit(every[columns], every[y]).predict(table[columns], **with_sd)
    assert_allclose(found, expected, rtol=1e-5)


def test_the_noise_of_new_rows_ignores_the_units_of_the_weights(table):
    for verb in cr.fit, cr.posterior:
        one, hundred = (
            verb("y ~ x", table.assign(w=table["w"] * k), weights="w") for k in (1, 100)
        )
        average = one.predictive({"x": [0.0]}, weights=table["w"].mean()).interval()
        assert_allclose(hundred.predictive({"x": [0.0]}).interval(), average)
        assert_array_equal(
            one.predictive(table).sd, one.predictive(table[["x"]], weights=table["w"]).sd
        )


def test_counts_that_carry_rounding_are_whole():
    table = frame("datasets", "UCBAdmissions")
    counts = table["Freq"].to_numpy() * (1 + 2e-16)
    assert np.any(counts % 1)
    expected = cr.fit("Admit ~ Dept", table, family="binomial", frequencies="Freq").bic
    for name in "weights", "frequencies":
        fit = cr.fit("Admit ~ Dept", table, family="binomial", **{name: counts})
        assert fit.bic == pytest.approx(expected)


def test_a_check_follows_fractional_weights():
    y, weights = np.repeat([0, 4], 50), np.repeat([1.5, 0.5], 50)
    post = cr.posterior("y ~ 1", {"y": y}, family="poisson", weights=weights, seed=0)
    assert post.predictive_check(np.mean, seed=0).observed == np.average(y, weights=weights)
