import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as peer

import credibly as cr


@pytest.mark.parametrize("weighted", [False, True])
def test_against_peers(rng, weighted):
    observed = rng.normal(size=30) + 5
    predicted = observed + rng.normal(size=30)
    weights = rng.random(30) if weighted else None
    covariance = np.cov(observed, predicted, aweights=weights)
    mse = peer.mean_squared_error(observed, predicted, sample_weight=weights)
    for name, expected in {
        "mae": peer.mean_absolute_error(observed, predicted, sample_weight=weights),
        "mse": mse,
        "rmse": mse**0.5,
        "rss": mse * (weights.sum() if weighted else 30),
        "r_squared": peer.r2_score(observed, predicted, sample_weight=weights),
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
    }.items():
        assert_allclose(
            getattr(cr.metrics, name)(observed, predicted[:, None], weights=weights), expected
        )


def test_unsigned_integers_do_not_wrap():
    assert cr.metrics.mae(np.uint8([1, 2]), np.uint8([3, 2])) == 1


@pytest.mark.parametrize(
    ("observed", "predicted", "message"),
    [
        ([1, 2], [1], "equal length"),
        ([1, 2], [1, np.nan], "predicted, row 1"),
        ([], [], "no rows"),
        ([0.1] * 3, [1, 2, 3], "all equal"),
    ],
)
def test_refusals(observed, predicted, message):
    with pytest.raises(cr.InputError, match=message):
        cr.metrics.r_squared(observed, predicted)
