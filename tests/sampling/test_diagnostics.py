"""Diagnostics against ArviZ, and on chains that must fail."""

import arviz
import numpy as np
import pytest
from monte_carlo import assert_mean
from numpy.testing import assert_allclose
from scipy import signal, stats

import credibly as cr
from credibly import _core
from credibly.execution import Execution


def diagnose(values):
    return _core.diagnose(values[..., None], Execution())[0]


def by_arviz(values):
    squares = (values - values.mean()) ** 2
    return [
        arviz.rhat(values),
        arviz.ess(values, method="bulk"),
        arviz.ess(values, method="tail"),
        values.std(ddof=1) / np.sqrt(arviz.ess(values, method="mean")),
        np.sqrt(squares.var() / arviz.ess(squares, method="mean") / squares.mean() / 4),
    ]


SHAPES = {
    "plain": lambda x: x,
    "heavy": lambda x: np.tan(x),
    "skewed": lambda x: np.exp(x / x.std() * 3),
    "tied": lambda x: np.round(x / x.std() * 2),
    "one chain apart": lambda x: x + (np.arange(len(x)) == 0)[:, None] * x.std(),
    "one chain wide": lambda x: x * (1 + 2 * (np.arange(len(x)) == 0)[:, None]),
    "trend": lambda x: x + np.linspace(0, 2 * x.std(), x.shape[1]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("correlation", [-0.7, 0, 0.6, 0.995])
@pytest.mark.parametrize("size", [(4, 1000), (2, 333), (7, 50), (3, 9)], ids=str)
def test_agreement_with_arviz(rng, shape, correlation, size):
    values = SHAPES[shape](signal.lfilter([1], [1, -correlation], rng.normal(size=size)))
    assert_allclose(diagnose(values), by_arviz(values), rtol=1e-8)


@pytest.mark.parametrize("method", ["auto", "independence", "random_walk", "nuts"])
def test_a_result_reports_those_of_its_own_draws(data, method):
    post = cr.posterior(*data, method=method, seed=0, check=False)
    found = post.diagnostics
    table = np.transpose(
        [found.r_hat, found.ess_bulk, found.ess_tail, found.mcse_mean, found.mcse_sd]
    )
    assert_allclose(table, [by_arviz(post.draws[..., j]) for j in range(5)], rtol=1e-8)
    assert found.sampler == ("exact" if method == "auto" else method)
    assert "R-hat" in repr(found)


def test_the_acceptance_rate_is_the_share_of_moves():
    found = cr.sample(lambda x: -0.5 * x @ x, [0.0], seed=0)
    assert found.diagnostics.thin == 1
    assert found.diagnostics.acceptance == pytest.approx(
        np.mean(np.diff(found.draws[..., 0]) != 0), abs=0.002
    )


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-60, 2.0**900])
def test_units_do_not_matter(rng, scale):
    values = signal.lfilter([1], [1, -0.9], rng.normal(size=(4, 200)))
    assert_allclose(
        diagnose(values * scale) / [1, 1, 1, scale, scale], diagnose(values), rtol=1e-12
    )


@pytest.mark.parametrize("frozen", [slice(0, 1), slice(None)], ids=["one", "all"])
def test_frozen_chains_fail(rng, frozen):
    values = rng.normal(size=(16, 500))
    values[frozen] = 0.67
    assert list(diagnose(values)[:3]) == [np.inf, 0, 0]


def test_a_proposal_that_never_moves_fails():
    with pytest.raises(cr.ConvergenceError, match="frozen"):
        cr.sample(lambda x: -0.5 * x @ x, [0.0], proposal=lambda x, _: (x + 1e6, 0.0), seed=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("distance", [5, 20])
@pytest.mark.parametrize("with_gradient", [False, True])
def test_separate_modes_do_not_pass(seed, distance, with_gradient):
    def log_density(x):
        return -0.5 * (abs(x[0]) - distance) ** 2

    def gradient(x):
        return np.sign(x) * distance - x

    options = {"gradient": gradient if with_gradient else None, "seed": seed}
    with pytest.raises(cr.ConvergenceError, match="separate modes") as caught:
        cr.sample(log_density, [[-distance], [distance]], **options)
    assert not caught.value.result.diagnostics.converged
    assert "NOT CONVERGED" in caught.value.result.summary()


def test_a_mode_that_every_chain_has_left_does_not_pass():
    """The proposal drags all chains to one mode, and then never leaves it."""

    def proposal(x, rng):
        return (-x if x[0] < 0 else x + rng.normal(0, 2)), 0.0

    with pytest.raises(cr.ConvergenceError, match="none of their draws"):
        cr.sample(lambda x: -0.5 * (abs(x[0]) - 50) ** 2, [[-50], [50]], proposal=proposal, seed=0)


@pytest.mark.parametrize(("centre", "sd"), [(100, 20), (60, 10), (1000, 200)])
def test_modes_of_unequal_width_are_shared_rightly_or_fail(centre, sd):
    def log_density(x):
        return np.logaddexp(-0.5 * x[:, 0] ** 2, -0.5 * ((x[:, 0] - centre) / sd) ** 2 - np.log(sd))

    for seed in range(4):
        found = cr.sample(log_density, [[0], [centre]], vectorized=True, seed=seed, check=False)
        assert not found.diagnostics.converged or 0.4 < found.probability(0, above=5) < 0.6


def test_a_start_in_a_funnels_empty_neck_is_no_mode(rng):
    y = rng.normal(0, 22, 50)

    def log_density(p):
        return -0.5 * np.sum(
            (y - p["effect"]) ** 2 / 100 + (p["effect"] / p["tau"]) ** 2
        ) - 50 * np.log(p["tau"])

    def gradient(p):
        effect, tau = p["effect"], p["tau"]
        return {
            "effect": (y - effect) / 100 - effect / tau**2,
            "tau": (effect @ effect / tau**2 - 50) / tau,
        }

    found = cr.sample(
        log_density,
        {"effect": 0 * y, "tau": 1},
        gradient=gradient,
        bounds={"tau": (0, None)},
        seed=0,
    )
    tau = np.linspace(1, 60, 1000)
    weights = stats.norm(0, np.hypot(tau, 10)).pdf(y[:, None]).prod(axis=0)
    assert_mean(found.draws[..., -1], np.average(tau, weights=weights))


@pytest.mark.parametrize(
    ("log_density", "bounds"),
    [
        (lambda x: 0.0, (0, None)),
        (lambda x: -np.log(x) - x, (0, None)),
        (lambda x: -0.98 * np.log(x * (1 - x)), (0, 1)),
    ],
)
def test_mass_beyond_float64_does_not_pass(log_density, bounds):
    with pytest.raises(cr.ConvergenceError, match="float64"):
        cr.sample(log_density, 0.5, bounds=bounds, seed=0)


def test_divergences_in_a_funnel_do_not_pass():
    def log_density(x):
        return (
            -(x[0] ** 2) / 50 - x[0] - 0.5 * x[1] ** 2 * np.exp(-2 * x[0])
            if x[0] > -300
            else -np.inf
        )

    def gradient(x):
        return [-x[0] / 25 - 1 + x[1] ** 2 * np.exp(-2 * x[0]), -x[1] * np.exp(-2 * x[0])]

    found = cr.sample(
        log_density, [0.0, 1.0], gradient=gradient, chains=2, draws=400, seed=0, check=False
    )
    assert "diverged" in found.diagnostics.failure
