"""Gradient descent against the direct solvers, and against its textbook form."""

import pickle

import numpy as np
import pytest
import realdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import credibly as cr


def timestamps():
    """Daily temperatures in New York against Unix time and wind, in their own units."""
    data = realdata.frame("datasets", "airquality")
    seconds = 105_062_400 + 86_400 * np.arange(len(data))
    return np.column_stack([seconds, data["Wind"]]), data["Temp"].to_numpy()


def longley():
    return realdata.columns(
        "datasets",
        "longley",
        ["GNP", "Unemployed", "Armed.Forces", "Population", "Year"],
        "Employed",
    )


SOURCES = pytest.mark.parametrize(
    "source", [realdata.cars, timestamps, realdata.house_prices, longley]
)


@SOURCES
@pytest.mark.parametrize("intercept", [True, False])
def test_full_batch_reaches_the_normal_equations(source, intercept):
    X, y = source()
    fit, exact = (
        cr.fit(X, y, solver=cr.GradientDescent(), intercept=intercept),
        cr.fit(X, y, intercept=intercept),
    )
    assert_allclose([fit.params, fit.stderr], [exact.params, exact.stderr], rtol=1e-6)
    assert_allclose(fit.history[-1], exact.rss / (2 * len(y)))
    assert np.all(np.diff(fit.history) <= 1e-9 * fit.history[:-1])


@SOURCES
@pytest.mark.parametrize("batch_size", [1, 7, 32])
@pytest.mark.parametrize("seed", range(3))
def test_batches_stop_within_a_tenth_of_a_standard_error(source, batch_size, seed):
    X, y = source()
    fit, exact = cr.fit(X, y, solver=cr.GradientDescent(batch_size, seed=seed)), cr.fit(X, y)
    assert fit.converged
    assert np.all(np.abs(fit.params - exact.params) < 0.1 * exact.stderr)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("batch_size", [256, 1000])
def test_batches_of_many_sorted_rows(rng, order, batch_size):
    X = np.asarray(
        np.sort(rng.normal(size=(100_003, 5)), axis=0)
        + rng.normal(size=(100_003, 5)) * [0, 1, 1, 1, 1],
        order=order,
    )
    y = X.sum(axis=1) + np.sin(3 * X[:, 0]) + rng.normal(size=len(X))
    fit, exact = cr.fit(X, y, solver=cr.GradientDescent(batch_size, seed=0)), cr.fit(X, y)
    assert np.all(np.abs(fit.params - exact.params) < 0.1 * exact.stderr)
    assert len(fit.history) < 60
    assert_array_equal(
        fit.params, cr.fit(X, y, solver=cr.GradientDescent(batch_size, seed=0), threads=1).params
    )


MODELS = {
    "binomial": lambda: (realdata.wells(), {"family": "binomial"}),
    "trials": lambda: (
        realdata.menarche()[:2],
        {"family": "binomial", "trials": realdata.menarche()[2]},
    ),
    "poisson": lambda: (
        realdata.insurance_claims()[:2],
        {"family": "poisson", "offset": realdata.insurance_claims()[2]},
    ),
    "negative_binomial": lambda: (realdata.school_absences(), {"family": "negative_binomial"}),
    "student_t": lambda: (realdata.house_prices(), {"family": "student_t"}),
    "huber": lambda: (realdata.cars(), {"loss": "huber"}),
    "cubes": lambda: (realdata.cars(), {"loss": 3}),
    "weights": lambda: (realdata.cars(), {"weights": 1e6 * (np.arange(93) % 4)}),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"momentum": 0.0}, {"momentum": 0.8}, {"batch_size": 16}, {"batch_size": 1}],
    ids=str,
)
def test_every_family_and_smooth_loss(model, settings):
    data, options = model()
    fit, exact = (
        cr.fit(*data, solver=cr.GradientDescent(seed=0, **settings), **options),
        cr.fit(*data, **options),
    )
    allowed = 0.1 if "batch_size" in settings else 1e-6
    assert np.all(np.abs(fit.params - exact.params) < allowed * exact.stderr)
    assert_allclose(fit.stderr, exact.stderr, rtol=allowed)
    assert_allclose(fit.history[-1], exact.history[-1], rtol=allowed / 100)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": 1.5},
        {"prior": cr.Prior(coef=cr.Normal(0, 0.05))},
        {"prior": cr.Prior(coef=cr.Cauchy(0, 0.1), sigma=5)},
    ],
    ids=str,
)
def test_fits_without_standard_errors(options):
    X, y = realdata.cars()
    assert_allclose(
        cr.fit(X, y, solver=cr.GradientDescent(), **options).params,
        cr.fit(X, y, **options).params,
        rtol=1e-6,
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("momentum", [None, 0.6])
def test_a_learning_rate_means_what_the_docs_say(family, momentum):
    X, y = realdata.wells()
    design = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / X.std(axis=0)])
    mean = special.expit if family == "binomial" else np.asarray
    point = previous = np.zeros(4)
    for _ in range(5):
        plain = point - 0.3 * design.T @ (mean(design @ point) - y) / len(y)
        point, previous = plain + (momentum or 0) * (plain - previous), plain
    solver = cr.GradientDescent(
        None, 0.3, momentum, max_epochs=5, tol=None, start=[0, 0, 0, 0], keep_path=True
    )
    fit = cr.fit(X, y, family=family, solver=solver)
    assert_allclose(fit.predict_linear(X), design @ point)
    assert (len(fit.history), fit.converged) == (6, False)
    assert_allclose(fit.path[[0, -1]], [np.zeros(4), fit.params], atol=1e-15)
    cost = (
        cr.metrics.log_loss(y, fit.fitted)
        if family == "binomial"
        else cr.metrics.mse(y, fit.fitted) / 2
    )
    assert_allclose(fit.history[-1], cost)
    with pytest.raises(cr.UndefinedError, match="has not reached"):
        _ = fit.stderr


@pytest.mark.parametrize(
    ("rate", "message"),
    [(1e-4, "ran out.*Raise"), (2.05, "diverged.*too large"), (1e200, "diverged.*too large")],
)
def test_a_rate_that_is_too_small_or_too_large(data, rate, message):
    x, y = data[0][:, 0], data[1]
    solver = cr.GradientDescent(learning_rate=rate, max_epochs=100)
    with pytest.raises(cr.ConvergenceError, match=message) as caught:
        cr.fit(x, y, solver=solver)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert np.isfinite(result.params).all()
    assert_array_equal(result.history, cr.fit(x, y, solver=solver, check=False).history)
    assert "NOT CONVERGED" in result.summary()
    if rate > 2:
        with pytest.raises(cr.ConvergenceError, match="diverged"):
            cr.fit(x, y, solver=cr.GradientDescent(learning_rate=rate, max_epochs=100, tol=None))


def test_a_rate_of_one_solves_simple_regression_in_a_step(data):
    assert (
        len(cr.fit(data[0][:, 0], data[1], solver=cr.GradientDescent(learning_rate=1)).history) == 2
    )


def test_plain_stochastic_descent_hovers_where_the_corrected_one_converges():
    X, y = realdata.house_prices()
    least = cr.fit(X, y).history[-1]
    plain, corrected = (
        cr.fit(
            X,
            y,
            solver=cr.GradientDescent(
                8, 0.05, max_epochs=30, tol=None, seed=0, reduce_variance=reduce
            ),
        )
        for reduce in (False, True)
    )
    assert 1e-4 < plain.history[-10:].mean() / least - 1 < 0.1
    assert corrected.history[-1] / least - 1 < 1e-10


def test_statistics_and_noise_free_data(data):
    X, y = data
    fit = cr.fit(cr.SufficientStatistics.from_data(X, y), solver=cr.GradientDescent())
    assert_allclose(fit.params, cr.fit(X, y).params, rtol=1e-6)
    for batch_size in None, 8:
        assert_allclose(
            cr.fit(X, 1 + X @ [1, 2, 3], solver=cr.GradientDescent(batch_size, seed=0)).params,
            [1, 1, 2, 3],
            rtol=1e-5,
        )


def test_the_plots_show_the_history_and_the_cost(data):
    X, y = data
    fit = cr.fit(
        X[:, 0], y, solver=cr.GradientDescent(learning_rate=0.5, start=[-5, 8], keep_path=True)
    )
    assert_array_equal(fit.plot.history().lines[0].get_ydata(), fit.history)
    ax = fit.plot.path(label="$a$")
    assert_array_equal(ax.lines[0].get_xydata(), fit.path)
    contours = ax.collections[0]
    intercept, slope = contours.get_paths()[6].vertices[0]
    assert_allclose(
        np.mean((y - intercept - slope * X[:, 0]) ** 2) / 2, contours.levels[6], rtol=0.01
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 0},
        {"learning_rate": -1},
        {"momentum": 1},
        {"max_epochs": 0},
        {"tol": 0},
        {"seed": -1},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(cr.InputError, match=next(iter(settings))):
        cr.GradientDescent(**settings)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"family": "student_t"}], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_batches_follow_a_scale_that_falls_a_hundredfold(options, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, 100) if seed % 2 else rng.normal(size=1000)
    y = 100 * x + rng.standard_t(4, len(x))
    fit, exact = (
        cr.fit(x, y, solver=cr.GradientDescent(16, seed=0), **options),
        cr.fit(x, y, **options),
    )
    assert np.all(np.abs(fit.params - exact.params) < 0.1 * exact.stderr)
    assert_allclose(fit.sigma, exact.sigma, rtol=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_tolerance_is_in_standard_errors_for_cubes_too(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 2))
    y = X.sum(axis=1) + rng.standard_t(6, 400)
    fit, exact = cr.fit(X, y, loss=3, solver=cr.GradientDescent(16, seed=0)), cr.fit(X, y, loss=3)
    assert np.all(np.abs(fit.params - exact.params) < 0.03 * exact.stderr)


def test_a_start_of_infinite_cost(data):
    with pytest.raises(cr.ConvergenceError, match="diverged"):
        cr.fit(*data, solver=cr.GradientDescent(start=[1e160, 0, 0, 0]))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("start", [None, [0.5, -0.1, 0.2]])
def test_unstandardised_steps_are_a_textbooks(family, start, rng):
    X, y = rng.normal([3, -1], [2, 0.5], (50, 2)), rng.integers(0, 2, 50)
    design, mean = np.c_[np.ones(50), X], {"binomial": special.expit, "poisson": np.exp}
    path = [np.array(start or [0.0, 0, 0])]
    for _ in range(30):
        residuals = mean.get(family, np.positive)(design @ path[-1]) - y
        path.append(path[-1] - 0.02 * design.T @ residuals / 50)
    settings = {"max_epochs": 30, "tol": None, "keep_path": True, "start": start}
    solver = cr.GradientDescent(learning_rate=0.02, standardize=False, **settings)
    assert_allclose(cr.fit(X, y, family=family, solver=solver).path, path, rtol=0, atol=1e-14)
