"""Likelihoods, state probabilities, paths and forecasts, against enumeration and plain loops."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

import credibly as cr

MODELS = [
    cr.HiddenMarkov(2),
    cr.HiddenMarkov(3, covariance="tied"),
    cr.HiddenMarkov(4, covariance="diagonal"),
    cr.HiddenMarkov(5, covariance="spherical"),
    cr.HiddenMarkov(3, "poisson"),
    cr.HiddenMarkov(2, "categorical"),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def series(model, length, rng, gaps=0.0):
    states = np.cumsum(rng.random(length) < 0.3) % model.states
    x = {
        "gaussian": lambda: rng.normal(states[:, None] * [2, -1], 1) @ [[1, 0.5], [0, 1]],
        "poisson": lambda: rng.poisson(1 + states[:, None] * [4, 1]) * 1.0,
        "categorical": lambda: rng.binomial(2, 0.2 + 0.6 * states[:, None]) * 1.0,
    }[model.family]()
    return np.where(rng.random(x.shape) < gaps, np.nan, x)


def emissions(model, fit, x):
    """Log densities by row and state, of the values that each row has."""
    logs = np.zeros((len(x), model.states))
    for (t, row), k in product(enumerate(x), range(model.states)):
        if not (seen := ~np.isnan(row)).any():
            continue
        if model.family == "categorical":
            logs[t, k] = np.log(fit.means[k, int(row[0])])
        elif model.family == "poisson":
            logs[t, k] = stats.poisson.logpmf(row[seen], fit.means[k, seen]).sum()
        else:
            gap, matrix = (row - fit.means[k])[seen], fit.covariances[k][seen][:, seen]
            logs[t, k] = -np.linalg.slogdet(2 * np.pi * matrix)[1] / 2
            logs[t, k] -= gap @ np.linalg.solve(matrix, gap) / 2
    return logs


def enumerated(fit, logs):
    """Every path, with its log density."""
    paths = np.array(list(product(range(logs.shape[1]), repeat=len(logs))))
    joint = np.log(fit.initial)[paths[:, 0]] + logs[range(len(logs)), paths].sum(axis=1)
    return paths, joint + np.log(fit.transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)


def forward_backward(fit, logs):
    """The log-likelihood, the smoothed probabilities, and the best path's log density."""
    steps, forward, backward = np.log(fit.transitions), logs.copy(), np.zeros_like(logs)
    best = forward[0] = logs[0] + np.log(fit.initial)
    for t in range(1, len(logs)):
        forward[t] += np.logaddexp.reduce(forward[t - 1, :, None] + steps)
        backward[-1 - t] = np.logaddexp.reduce(steps + backward[-t] + logs[-t], axis=1)
        best = (best[:, None] + steps).max(axis=0) + logs[t]
    total = logsumexp(forward[-1])
    return total, np.exp(forward + backward - total), best.max()


@every_model
@pytest.mark.parametrize("length", [1, 2, 6])
def test_short_sequences_match_enumeration(model, length, rng):
    fit = model.fit(series(model, 300, rng), prior="default", starts=3)
    x, options = series(model, length, rng, 0.15), {"missing": "integrate"}
    logs = emissions(model, fit, x)
    paths, joint = enumerated(fit, logs)
    smoothed = np.einsum("p,ptk->tk", np.exp(joint - logsumexp(joint)), np.eye(model.states)[paths])
    assert_allclose(fit.probabilities(x, **options), smoothed, atol=1e-12)
    assert_array_equal(fit.predict(x, **options), paths[joint.argmax()])
    for t in range(length):
        paths, joint = enumerated(fit, logs[: t + 1])
        filtered = np.bincount(paths[:, -1], np.exp(joint - logsumexp(joint)))
        assert_allclose(fit.probabilities(x, filtered=True, **options)[t], filtered, atol=1e-12)
        assert fit.logpdf(x, **options)[: t + 1].sum() == pytest.approx(logsumexp(joint), abs=1e-11)
    ahead = [filtered @ np.linalg.matrix_power(fit.transitions, steps) for steps in (1, 2, 3)]
    assert_allclose(fit.forecast_states(x, 3, **options), ahead, atol=1e-12)


@every_model
def test_interleaved_sequences_of_any_length_match_a_plain_loop(model, rng):
    lengths = [1, 1500, 2, 40, 700, *[9] * 11]
    labels = rng.permutation(np.repeat(range(len(lengths)), lengths))
    x = np.vstack([series(model, length, rng, 0.05) for length in lengths])
    x = x[np.argsort(np.argsort(labels, kind="stable"))]
    fit = model.fit(x, sequences=labels.astype(str), missing="integrate", starts=3)
    logs, path, found, total = emissions(model, fit, x), fit.predict(), fit.probabilities(), 0
    for own in labels == np.arange(len(lengths))[:, None]:
        part, smoothed, best = forward_backward(fit, logs[own])
        assert_allclose(found[own], smoothed, atol=1e-8)
        states, total = path[own], total + part
        joint = (
            np.log(fit.initial[states[0]]) + np.log(fit.transitions[states[:-1], states[1:]]).sum()
        )
        assert joint + logs[own, states].sum() == pytest.approx(best, abs=1e-8)
    assert fit.log_likelihood == pytest.approx(total, abs=1e-8)


def test_a_million_steps_and_a_far_outlier_neither_underflow_nor_cancel(rng):
    """When every row of the transitions is the same, the rows are independent."""
    x = 1e9 + rng.normal(4 * (rng.random(10**6) < 0.5))
    prior = cr.Prior(initial=[0.5, 0.5], transitions=[0.5, 0.5])
    fit = cr.HiddenMarkov(2).fit(x, prior=prior, starts=2)
    assert_allclose(fit.means.ravel() - 1e9, [0, 4], atol=0.1)
    x[123_456] += 1e6
    logs = stats.norm.logpdf(x[:, None], fit.means.T, np.sqrt(fit.covariances.ravel())) - np.log(2)
    assert_allclose(fit.logpdf(x), logsumexp(logs, axis=1), 1e-10)
    expected = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    assert_allclose(fit.probabilities(x), expected, atol=1e-10)


@pytest.mark.parametrize("model", MODELS[::4], ids=str)
@pytest.mark.parametrize("verb", ["fit", "posterior"])
def test_forecasts_are_the_distribution_of_their_own_paths(model, verb, rng):
    result = getattr(model, verb)(x := series(model, 200, rng), seed=0)
    ahead, count = result.forecast(steps=4), 20_000
    paths = ahead.sample(count, seed=0)
    assert paths.shape == (count, 4, 2)
    assert np.all(np.abs(paths.mean(axis=0) - ahead.mean) < 4.5 * ahead.sd / np.sqrt(count))
    for share in 0.05, 0.5, 0.95:
        end = ahead.quantile(share)
        assert_allclose((paths <= end).mean(axis=0), ahead.cdf(end), atol=2.25 / np.sqrt(count))
        assert np.all(ahead.cdf(end) >= share - 1e-9)
        assert np.all(ahead.cdf(end - 1e-6) < share)
    if verb == "fit":
        following = np.vstack([x, [2, np.nan]])
        expected = result.logpdf(following, missing="integrate")[-1]
        assert ahead.logpdf(2)[0, 0] == pytest.approx(expected)
