"""What holds of every maximum: it is one, in any units, from rows in any form."""

from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame
from scipy import optimize, stats
from scipy.special import logsumexp, multigammaln

import credibly as cr

FAITHFUL = frame("datasets", "faithful")[["eruptions", "waiting"]]
AIR = frame("datasets", "airquality")[["Ozone", "Solar.R", "Wind", "Temp"]]
ITEMS = frame("psych", "bfi").loc[:399, "A1":"C5"]
COUNTS = frame("datasets", "discoveries")[["value"]]
CASES = {
    **{
        kind: (cr.GaussianMixture(2, kind), AIR)
        for kind in ("full", "tied", "diagonal", "spherical")
    },
    "markov": (cr.HiddenMarkov(2), AIR),
    "poisson": (cr.HiddenMarkov(2, "poisson"), COUNTS),
    "categorical": (cr.HiddenMarkov(2, "categorical"), ITEMS[["A1"]]),
    "factors": (cr.FactorAnalysis(2, "promax"), ITEMS),
}
every_case = pytest.mark.parametrize(("model", "X"), CASES.values(), ids=CASES)
INDEPENDENT = [(cr.GaussianMixture(2), FAITHFUL), (cr.FactorAnalysis(2), ITEMS.dropna())]
independent_rows = pytest.mark.parametrize(("model", "X"), INDEPENDENT, ids=["mixture", "factors"])


def log_densities(X, mean, covariance):
    """Of the values that each row has."""
    x, found = np.asarray(X), np.zeros(len(X))
    for seen in np.unique(~np.isnan(x), axis=0):
        rows = (~np.isnan(x) == seen).all(axis=1)
        normal = stats.multivariate_normal(mean[seen], covariance[seen][:, seen])
        found[rows] = normal.logpdf(x[rows][:, seen])
    return found


@every_case
@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_and_the_bound_never_fall(model, X, seed):
    options = {"missing": "integrate", "starts": 1, "seed": seed}
    for result in (
        model.fit(X, **options),
        model.fit(X, prior="default", **options),
        model.posterior(X, method="variational", draws=10, **options),
    ):
        assert np.diff(result.history).min() > -1e-9
    fit = model.fit(X, missing="integrate")
    assert fit.logpdf().sum() == pytest.approx(fit.log_likelihood, abs=1e-7) == fit.history[-1]


@pytest.mark.parametrize("kind", ["full", "tied", "diagonal", "spherical"])
def test_no_optimiser_improves_a_mixture_of_incomplete_rows(kind):
    X = AIR[["Ozone", "Solar.R"]] / 50
    fit = cr.GaussianMixture(2, kind).fit(X, missing="integrate")

    def log_likelihood(moves):
        changes = {
            "full": moves[5:].reshape(2, 2, 2),
            "tied": np.tile(moves[5:9].reshape(2, 2), (2, 1, 1)),
            "diagonal": moves[5:9].reshape(2, 2, 1) * np.eye(2),
            "spherical": moves[5:7].reshape(2, 1, 1) * np.eye(2),
        }[kind] + np.eye(2)
        weights, means = fit.weights * np.exp([moves[0], 0]), fit.means + moves[1:5].reshape(2, 2)
        matrices = changes @ fit.covariances @ changes.mT
        logs = [
            log_densities(X[X.notna().any(axis=1)], *one)
            for one in zip(means, matrices, strict=True)
        ]
        return logsumexp(np.transpose(logs), axis=1, b=weights / weights.sum()).sum()

    assert log_likelihood(np.zeros(13)) == pytest.approx(fit.log_likelihood, abs=1e-9)
    assert np.abs(optimize.approx_fprime(np.zeros(13), log_likelihood, 1e-7)).max() < 0.01
    assert fit.n_params == {"full": 11, "tied": 8, "diagonal": 9, "spherical": 7}[kind]


def test_no_optimiser_improves_the_factors_of_incomplete_rows():
    fit = cr.FactorAnalysis(1).fit(AIR, missing="integrate")

    def log_likelihood(moves):
        loadings, noise = fit.loadings[:, 0] + moves[:4], fit.uniquenesses + moves[4:8]
        matrix = (np.outer(loadings, loadings) + np.diag(noise)) * np.outer(fit.sds, fit.sds)
        return log_densities(AIR, fit.means + fit.sds * moves[8:], matrix).sum()

    assert log_likelihood(np.zeros(12)) == pytest.approx(fit.log_likelihood, abs=1e-9)
    assert np.abs(optimize.approx_fprime(np.zeros(12), log_likelihood, 1e-7)).max() < 0.01


def test_scores_are_the_factors_regression_on_the_values_that_a_row_has():
    fit = cr.FactorAnalysis(2, "promax").fit(ITEMS, missing="integrate")
    structure = fit.loadings @ fit.factor_correlations
    matrix = structure @ fit.loadings.T + np.diag(fit.uniquenesses)
    assert_allclose(np.diag(matrix), 1, 1e-9)
    for z, found in zip(((ITEMS - fit.means) / fit.sds).to_numpy(), fit.scores(), strict=True):
        seen = ~np.isnan(z)
        assert_allclose(found, np.linalg.solve(matrix[seen][:, seen], z[seen]) @ structure[seen])


def test_promax_follows_its_definition():
    X = ITEMS.dropna()
    varimax, found = (cr.FactorAnalysis(2, name).fit(X).loadings for name in ("varimax", "promax"))
    change = np.linalg.lstsq(varimax, varimax**3 * np.abs(varimax))[0]
    assert_allclose(
        found, varimax @ change * np.sqrt(np.diag(np.linalg.inv(change.T @ change))), 1e-6
    )


def test_the_bound_of_one_component_is_its_evidence():
    """A mean that is all but known leaves the inverse Wishart's closed form."""
    x, scale = FAITHFUL.to_numpy() - [3.5, 71], np.diag([1.0, 100])
    prior = cr.Prior(means=cr.Normal(0, 1e-7), covariances=cr.InverseWishart(5, scale))
    post = cr.GaussianMixture(1).posterior(x, prior=prior, method="variational", seed=0)

    def normaliser(df, matrix):
        return multigammaln(df / 2, 2) - df / 2 * np.linalg.slogdet(matrix)[1]

    evidence = (
        normaliser(5 + len(x), scale + x.T @ x) - normaliser(5, scale) - len(x) * np.log(np.pi)
    )
    assert post.elbo == pytest.approx(evidence, abs=1e-6)


@pytest.mark.parametrize("name", ["full", "tied", "diagonal", "markov", "factors"])
@pytest.mark.parametrize("method", ["fit", "default", "variational"])
def test_units_and_origins_change_nothing(name, method):
    (model, X), units = CASES[name], np.resize([1 / 1440, 1e12, 1e-30, 7], CASES[name][1].shape[1])

    def run(X):
        if method == "variational":
            return model.posterior(X, missing="integrate", method=method, seed=0, draws=50)
        return model.fit(X, missing="integrate", prior=None if method == "fit" else method)

    plain, changed = run(X), run((X + 1e5) * units)
    shifts = X.notna() @ np.log(units)
    if method == "variational":
        assert changed.elbo == pytest.approx(plain.elbo - shifts.sum(), abs=1e-4)
    else:
        assert_allclose(changed.means / units - 1e5, plain.means, 1e-4)
        assert_allclose(changed.logpdf(), plain.logpdf() - shifts, atol=2e-3)


@independent_rows
def test_frequencies_repeat_rows(model, X, rng):
    counts = rng.poisson(1.5, len(X))
    repeated = X.loc[X.index.repeat(counts)]
    found, expected = model.fit(X.assign(n=counts), frequencies="n"), model.fit(repeated)
    assert (found.n_rows, found.bic) == pytest.approx((expected.n_rows, expected.bic))
    assert_allclose(found.params, expected.params, atol=1e-4)
    gaps = X.mask(rng.random(X.shape) < 0.1)
    options = {"missing": "integrate", "seed": 0}
    found = model.posterior(gaps, frequencies=counts, **options)
    expected = model.posterior(gaps.loc[X.index.repeat(counts)], prior=found.prior, **options)
    errors = np.hypot(found.diagnostics.mcse_mean, expected.diagnostics.mcse_mean)
    assert np.all(np.abs(found.mean - expected.mean) < 4.5 * errors)
    assert np.all(np.abs(found.sd - expected.sd) < 4.5 * errors)


@independent_rows
def test_rows_in_any_form_give_one_fit(model, X):
    expected, x = model.fit(X), X.to_numpy()
    forms = [x.tolist(), np.asfortranarray(x), x[::-1], pl.from_pandas(X), X.convert_dtypes()]
    forms += [da.from_array(x, (50, -1)), dd.from_pandas(X, npartitions=3)]
    if isinstance(model, cr.FactorAnalysis):
        forms.append(iter(np.array_split(x, [1, 1, 90])))
    for form in forms:
        found = model.fit(form)
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-7)
        assert_allclose(found.params, expected.params, 1e-4, 1e-5)


def test_dask_is_read_once_for_factors_and_once_a_step_for_a_mixture(rng):
    x, passes = rng.normal(size=(60_000, 4)) + 3 * (rng.random((60_000, 1)) < 0.4), []

    def counted(block):
        passes.append(len(block) / len(x))
        return block

    lazy = da.from_array(x, (20_000, 4)).map_blocks(counted, meta=x[:0])
    cr.FactorAnalysis(1).fit(lazy)
    assert sum(passes) == pytest.approx(1)
    found, expected = cr.GaussianMixture(2).fit(lazy), cr.GaussianMixture(2).fit(x)
    assert sum(passes) == pytest.approx(2 + found.steps)
    assert_allclose(found.params, expected.params, atol=1e-5)
    options = {"method": "variational", "draws": 10}
    bounds = [cr.GaussianMixture(2).posterior(one, **options).elbo for one in (lazy, x)]
    assert bounds[0] == pytest.approx(bounds[1], abs=1e-3)


@every_case
def test_threads_change_no_bit(model, X):
    one, two = (
        model.posterior(
            X, missing="integrate", seed=1, draws=50, check=False, method="gibbs", threads=n
        )
        for n in (1, 2)
    )
    assert_array_equal(one.draws, two.draws)


def test_a_tight_cluster_of_many_rows_is_real(rng):
    x = np.concatenate([rng.normal(0, 1, 300), rng.normal(50, 1e-6, 100)])
    for result in cr.GaussianMixture(2).fit(x), cr.GaussianMixture(2).posterior(x, seed=0):
        assert_allclose(np.sqrt(result.covariances.ravel()), [x[:300].std(), x[300:].std()], 0.03)


def test_a_maximum_that_few_starts_reach_is_found():
    X = frame("datasets", "quakes")[["lat", "long", "depth", "mag"]]
    best = cr.GaussianMixture(4).fit(X, starts=2000).log_likelihood
    found = [cr.GaussianMixture(4).fit(X, seed=seed).log_likelihood for seed in range(20)]
    assert np.sum(np.isclose(found, best, rtol=0, atol=0.01)) >= 18


def test_a_few_rows_are_a_component_only_if_they_stand_apart():
    arrests = frame("datasets", "USArrests").iloc[:, 1:]
    assert cr.GaussianMixture(3).fit(arrests).weights.min() * len(arrests) > 8
    speeds = frame("MASS", "galaxies").iloc[:, -1]
    assert_allclose(cr.GaussianMixture(3).fit(speeds).weights * len(speeds), [7, 72, 3], 1e-3)


def test_a_column_of_sequences_is_found_again():
    panel = frame("AER", "Fatalities")[["state", "fatal"]]
    fit = cr.HiddenMarkov(3, "poisson").fit(panel, sequences="state")
    assert fit.logpdf(panel).sum() == pytest.approx(fit.log_likelihood)


def test_a_small_far_cluster_among_many_rows_is_found(rng):
    x = rng.normal(size=(400_000, 2))
    x[:200_000, 0] += 4
    x[777:837] += 30
    assert_allclose(cr.GaussianMixture(3).fit(x).weights[2] * len(x), 60, 1e-6)


def test_ties_that_leave_no_maximum_give_the_mode_under_the_default_prior():
    hours = frame("Ecdat", "Mroz")[["wagew"]]
    with pytest.warns(cr.CrediblyWarning, match="no maximum"):
        fit = cr.GaussianMixture(2).fit(hours)
    assert fit.weights[0] == pytest.approx(np.mean(hours == 0), abs=0.03)
    assert_allclose(
        fit.params, cr.GaussianMixture(2).fit(hours, prior=fit.prior).params, 1e-4, 1e-3
    )


@pytest.mark.parametrize(
    ("name", "columns", "factors"),
    [("ISLR/Smarket", slice("Lag1", "Today"), 2), ("datasets/attitude", slice("rating", None), 3)],
)
def test_a_slow_approach_to_the_bound_converges(name, columns, factors):
    fit = cr.FactorAnalysis(factors).fit(frame(*name.split("/")).loc[:, columns])
    assert fit.at_bound
    assert fit.steps < 2000


@every_case
def test_running_out_of_steps_is_an_error(model, X):
    with pytest.raises(cr.ConvergenceError, match="max_steps") as caught:
        model.fit(X, missing="integrate", max_steps=2)
    assert "NOT CONVERGED" in caught.value.result.summary()
    with pytest.raises(cr.ConvergenceError, match="max_steps"):
        model.posterior(X, missing="integrate", max_steps=2, method="variational")


def test_bic_and_prediction_choose_the_size():
    model = cr.GaussianMixture(1)
    fits = {k: replace(model, components=k).fit(FAITHFUL) for k in (1, 2, 3)}
    comparison = cr.compare(fits)
    assert comparison.names == ("2", "3", "1")
    assert comparison.bic[0] == pytest.approx(11 * np.log(272) - 2 * fits[2].log_likelihood)
    posteriors = {k: cr.HiddenMarkov(k).posterior(FAITHFUL["waiting"], seed=0) for k in (1, 2)}
    assert cr.compare(posteriors).best == "2"
    for other, cause in [
        (model.fit(FAITHFUL[1:]), "numbers of rows"),
        (model.fit(np.log(FAITHFUL)), "columns differ"),
        (posteriors[1], "only fits"),
    ]:
        with pytest.raises(cr.InputError, match=cause):
            cr.compare({"a": fits[2], "b": other})


TIES = np.tile([[0.0, 1], [1, 0], [2, 2]], (9, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.GaussianMixture(4).fit(TIES), "3 distinct rows, too few for 4 components"),
        (lambda: cr.HiddenMarkov(4).posterior(TIES), "3 distinct rows, too few for 4 states"),
        (lambda: cr.GaussianMixture(2).fit(FAITHFUL.assign(year=2020)), "'year' is constant"),
        (lambda: cr.FactorAnalysis(1).fit(ITEMS.dropna().assign(k=0.1)), "'k' is constant"),
        (lambda: cr.GaussianMixture(2).fit(FAITHFUL.eval("s = 60 * waiting")), "'s' is a comb"),
        (
            lambda: cr.FactorAnalysis(2).fit(AIR.dropna()),
            "cannot identify 2 factors. The most is 1",
        ),
        (lambda: cr.HiddenMarkov(2, "poisson").fit(FAITHFUL), "'eruptions'"),
        (lambda: cr.HiddenMarkov(2, "poisson").fit([3, 1, -1, 4]), "row 2"),
        (lambda: cr.GaussianMixture(2).fit(AIR), 'missing="integrate"'),
        (lambda: cr.HiddenMarkov(2).fit(AIR, missing="drop"), "neighbours"),
        (lambda: cr.GaussianMixture(2).fit([1, 2, np.inf], missing="integrate"), "Infinite"),
        (lambda: cr.GaussianMixture(2).fit(frame("datasets", "iris")), "Species"),
        (lambda: cr.GaussianMixture(2).fit(np.empty((0, 2))), "no rows"),
        (lambda: cr.GaussianMixture(2).fit(TIES, prior=cr.Prior(sigma=1)), "prior on sigma"),
        (lambda: cr.fit([1, 2, 4], [1, 2, 3], prior=cr.Prior(means=cr.Normal(0, 1))), "means"),
        (lambda: cr.GaussianMixture(2).fit(FAITHFUL).logpdf(np.ones((3, 3))), "2 columns"),
        (lambda: cr.GaussianMixture(2).posterior(da.from_array(FAITHFUL.values)), "variational"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()
