"""A table in uneven partitions, and the models that the Dask tests fit to it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import credibly as cr

CHUNKS = (400, 0, 1, 299, 200, 0)
CASES = [
    (cr.fit, "y ~ x + z", {"weights": "w", "cov": "HC3"}),
    (
        cr.fit,
        "scale(y) ~ g * scale(x) + center(scale(z) ** 2) + size + day + gaps",
        {"cluster": "site"},
    ),
    (cr.fit, "y ~ 0 + C(count > 1):poly(x, 3) + bs(z, knots=[0, 1]) + C(grade)", {}),
    (cr.fit, "y ~ x + g", {"family": "student_t", "weights": "w"}),
    (cr.fit, "answer ~ x + g + gaps", {"family": "binomial", "weights": "w"}),
    (cr.fit, "won ~ x + z", {"family": "binomial", "trials": "tries"}),
    (cr.fit, "count ~ x + offset(log(tries))", {"family": "negative_binomial", "cov": "HC1"}),
    (cr.posterior, "y ~ x * g + gaps", {"weights": "w"}),
    (cr.posterior, "won ~ x + g", {"family": "binomial", "seed": 0}),
    (cr.posterior, "count ~ x", {"family": "poisson", "method": "laplace", "seed": 0}),
    (cr.posterior, "y ~ x", {"family": "student_t", "seed": 0}),
]


def make_table():
    """One level is in one partition only, and another only in a row that is dropped."""
    rng, n = np.random.default_rng(0), sum(CHUNKS)
    x, z = rng.normal(size=(2, n))
    g, won = rng.choice(["a", "b"], n).astype(object), (rng.logistic(size=n) < x) * 1
    g[750:850] = "late"
    sizes = pd.Categorical(rng.choice(["S", "M", "L"], n), ["S", "M", "L", "XL"])
    sizes[400] = "XL"
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "size": sizes,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
            "gaps": np.where(np.arange(n) % 50 == 0, np.nan, rng.normal(size=n)),
            "site": rng.integers(30, size=n),
            "w": rng.integers(4, size=n) / 2,
            "tries": rng.integers(1, 4, size=n),
            "y": x - z + rng.standard_t(3, size=n),
            "won": won,
            "grade": won + 1,
            "answer": np.where(won, "yes", "no"),
            "count": rng.poisson(np.exp(x / 2) * rng.gamma(2, 1, size=n)),
        }
    )


def assert_same(found, expected):
    assert (found.names, found.n_rows, found.n_dropped) == (
        expected.names,
        expected.n_rows,
        expected.n_dropped,
    )
    if isinstance(expected, cr.Fit):
        assert_allclose(found.params, expected.params, rtol=1e-6, atol=1e-9)
        assert found.summary() == expected.without_rows().summary()
    elif expected.method == "exact":
        assert_allclose(found.interval(), expected.interval(), rtol=1e-8)
    else:
        errors = found.diagnostics
        assert np.all(np.abs(found.mean - expected.mean) < 6 * errors.mcse_mean)
        assert np.all(np.abs(found.sd - expected.sd) < 6 * errors.mcse_sd)
