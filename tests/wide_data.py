"""Tables with more columns than rows, of the kinds that are hard in different ways."""

import numpy as np
from scipy import sparse

KINDS = "plain", "smooth", "binary", "repeats", "low rank", "units", "centred"


def table(kind, rows=40, columns=90, seed=0):
    """The predictors, a Gaussian response, and a linear predictor of sd one."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    if kind == "smooth":
        X = X.cumsum(axis=1).cumsum(axis=1) / columns
    elif kind == "binary":
        X = (X > 1.2) * 1.0
    elif kind == "repeats":
        X[-3:], X[:, 5], X[:, 7] = X[:3], X[:, 6], 3.0
    elif kind == "low rank":
        X = X[:, :6] @ rng.normal(size=(6, columns)) / 2
    signal = X[:, rng.choice(columns, 5)] @ rng.normal(0, 2, 5)
    if kind == "units":
        X *= 10 ** rng.uniform(-3, 4, columns)
        X[:, 0], X[:, 1] = rng.integers(2000, 2020, rows), rng.normal(1.7e9, 1e5, rows)
    elif kind == "centred":
        X -= X.mean(axis=0)
    return X, signal + rng.normal(size=rows), (signal - signal.mean()) / signal.std()


def response(family, linear, seed=1):
    rng = np.random.default_rng(seed)
    mean = np.exp(linear / 2 + 1.5)
    draw = {
        "gaussian": lambda: 3 * linear + rng.normal(size=len(linear)),
        "binomial": lambda: 2 * linear + rng.logistic(size=len(linear)) > 0,
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }
    return draw[family]() * 1.0


def text(rows, columns, seed=0):
    """Counts of 30 to 50 words a row, by Zipf's law, and a linear predictor."""
    rng = np.random.default_rng(seed)
    lengths, frequencies = rng.integers(30, 51, rows), 1 / np.arange(10.0, columns + 10)
    ranks = rng.choice(columns, lengths.sum(), p=frequencies / frequencies.sum())
    words, starts = rng.permutation(columns)[ranks], np.r_[0, lengths.cumsum()]
    parts = np.ones(len(words)), words.astype(np.int32), starts.astype(np.int32)
    X = sparse.csr_array(parts, (rows, columns))
    X.sum_duplicates()
    linear = X @ (rng.normal(size=columns) * (rng.random(columns) < 0.05))
    return X, (linear - linear.mean()) / linear.std()
