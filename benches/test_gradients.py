"""Gradient descent beside NumPy and scikit-learn. Every answer is checked."""

from functools import cache

import numpy as np
import pytest
from problems import linear, size
from sklearn.linear_model import SGDRegressor

import credibly as cr

ROWS, COLUMNS, STEPS, RATE = 10**6, 20, 50, 0.3


def numpy_steps(X, y):
    coef = np.zeros(COLUMNS)
    for _ in range(STEPS):
        coef -= RATE / ROWS * (X.T @ (X @ coef - y))
    return coef


@cache
def standardised_steps():
    """The same steps on standardised columns, which is what a learning rate means to credibly."""
    X, y, *_ = linear(ROWS, COLUMNS)
    return numpy_steps((X - X.mean(axis=0)) / X.std(axis=0), y) / X.std(axis=0)


@pytest.mark.contestants("credibly", "NumPy")
def test_full_batch(race, contestant):
    """Ours is a whole fit: it also validates, standardises, and finds the loss at every step."""
    X, y, coef, _ = linear(ROWS, COLUMNS)
    solver = cr.GradientDescent(learning_rate=RATE, max_epochs=STEPS, tol=None)
    calls = {
        "credibly": lambda: cr.fit(X, y, solver=solver).coef,
        "NumPy": lambda: numpy_steps(X, y),
    }
    found = race(f"{STEPS} full-batch gradients, {size(ROWS, COLUMNS)}", 3, calls)
    if contestant == "credibly":
        np.testing.assert_allclose(found, standardised_steps(), rtol=1e-9)
    assert np.abs(found - coef).max() < 0.05


def peer_epoch(X, y):
    return SGDRegressor(penalty=None, max_iter=1, tol=None, random_state=0).fit(X, y)


@cache
def peer_loss():
    X, y, *_ = linear(ROWS, COLUMNS)
    return cr.metrics.mse(y, peer_epoch(X, y).predict(X))


@pytest.mark.benchmark(max_time=0.2, min_rounds=2)
@pytest.mark.contestants("credibly", "SGDRegressor", turns=15)
@pytest.mark.parametrize("batch_size", [256, 1024], scope="module")
def test_mini_batch_epoch(race, contestant, batch_size):
    X, y, *_ = linear(ROWS, COLUMNS)
    solver = cr.GradientDescent(batch_size, max_epochs=1, tol=None, seed=0)

    calls = {
        "credibly": lambda: cr.fit(X, y, solver=solver),
        "SGDRegressor": lambda: peer_epoch(X, y),
    }
    model = race(f"One epoch in batches of {batch_size}, {size(ROWS, COLUMNS)}", 8, calls)
    assert cr.metrics.mse(y, model.predict(X)) <= peer_loss() < 1.01
