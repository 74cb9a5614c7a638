"""`to_arviz`, under whichever ArviZ is installed."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr
from credibly.interop import arviz

MODERN = not az.__version__.startswith("0.")
# ArviZ's plots use what matplotlib and pandas are retiring.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module", params=["gaussian", "poisson", "binomial", "student_t"])
def post(request):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=80), rng.choice(["a", "b/c"], 80)
    y = {"poisson": rng.poisson(np.exp(x / 2)), "binomial": rng.logistic(size=80) < x}
    table = {"sigma": x, "chain": g, "y": y.get(request.param, x + rng.normal(size=80))}
    weights = np.arange(80) % 3 / 2
    return cr.posterior("y ~ .", table, family=request.param, weights=weights, seed=0)


def test_summary_and_loo_agree_with_ours(post):
    data = post.to_arviz()
    assert type(data).__name__ == ("DataTree" if MODERN else "InferenceData")
    table = az.summary(data, round_to="none")
    assert list(table.index[:3]) == ["intercept", "coef[sigma]", "coef[chain[T.b/c]]"]
    assert_allclose(table["mean"], post.draws.mean(axis=(0, 1)))
    assert_allclose(table["ess_bulk"], post.diagnostics.ess_bulk)
    loo = az.loo(data, pointwise=True)
    # An exact posterior's is a formula, and ArviZ's has Monte Carlo error.
    tolerance = 0.1 if post.method == "exact" else 2e-3
    assert_allclose(loo.elpd_i if MODERN else loo.loo_i, post.loo().pointwise, atol=tolerance)
    assert_array_equal(data.observed_data["row"], np.flatnonzero(np.arange(80) % 3))


def test_the_plots_take_it(post):
    data = post.to_arviz()
    checks = az.plot_ppc_rootogram if MODERN and post.family == "poisson" else None
    checks = az.plot_ppc_pava if MODERN and post.family == "binomial" else checks
    drawn = [az.plot_trace(data), az.plot_forest(data)]
    drawn += [(checks or az.plot_ppc_dist)(data) if MODERN else az.plot_ppc(data, num_pp_samples=9)]
    for one in drawn:
        figure = one.viz["figure"].item() if MODERN else np.ravel(one)[0].figure
        assert any(ax.has_data() for ax in figure.axes)


def test_the_log_likelihood_is_that_of_each_draw(data):
    X, y = data
    post = cr.posterior(X, y, offset=X[:, 0] ** 2, weights=X[:, 1] ** 2, seed=0)
    first, *coef, sigma = post.draws[2, 7]
    expected = stats.norm.logpdf(y, first + X @ coef + X[:, 0] ** 2, sigma / np.abs(X[:, 1]))
    assert_allclose(post.to_arviz().log_likelihood["y"][2, 7], expected)


def test_rows_are_left_out_when_absent_or_too_many(data, monkeypatch):
    post = cr.posterior(cr.SufficientStatistics.from_data(*data))
    with pytest.warns(cr.CrediblyWarning, match="needs the training rows"):
        assert not hasattr(post.to_arviz(), "log_likelihood")
    with pytest.raises(cr.UndefinedError):
        post.to_arviz(pointwise=True)
    monkeypatch.setattr(arviz, "USUAL_VALUES", 100)
    with pytest.warns(cr.CrediblyWarning, match="pointwise=True"):
        assert not hasattr(cr.posterior(*data).to_arviz(), "log_likelihood")
    assert hasattr(cr.posterior(*data).to_arviz(pointwise=True), "log_likelihood")


@pytest.mark.parametrize(
    ("key", "rows"), [("m", ["a", "m[0]"]), ("m/s", ["value[a]", "value[m/s[0]]"])]
)
def test_samples_keep_their_names_and_shapes(key, rows):
    draws = cr.sample(
        lambda p: -0.5 * (p["a"] ** 2 + p[key] @ p[key]), {"a": 0, key: [0, 1]}, seed=0
    )
    table = az.summary(draws.to_arviz(), round_to="none")
    assert list(table.index[:2]) == rows
    assert_allclose(table["mean"], draws.mean)


def test_the_response_keeps_its_name(rng):
    table = {"x": rng.normal(size=20), "mpg": rng.uniform(1, 2, 20), "row": rng.normal(size=20)}
    for response, name in {"mpg": "mpg", "log(mpg)": "log(mpg)", "row": "row (response)"}.items():
        data = cr.posterior(f"{response} ~ x", table).to_arviz()
        assert list(data.log_likelihood.data_vars) == list(data.observed_data.data_vars) == [name]


def test_divergences_are_marked():
    def gradient(p):
        return [0.5 * p[1] ** 2 * np.exp(-p[0]) - 0.5 - p[0] / 25, -p[1] * np.exp(-p[0])]

    with np.errstate(all="ignore"):
        funnel = cr.sample(
            lambda p: -0.5 * (p[0] ** 2 / 25 + p[0] + p[1] ** 2 * np.exp(-p[0])),
            [0.0, 1.0], gradient=gradient, draws=200, seed=0, check=False,
        )  # fmt: skip
    assert 0 < funnel.to_arviz().sample_stats["diverging"].sum() <= funnel.diagnostics.divergences
