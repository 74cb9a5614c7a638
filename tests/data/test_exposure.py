"""An exposure is the exponential of an offset, through every interface."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from realdata import frame

import credibly as cr

# Six kinds of ship were never in service.
SHIPS = frame("MASS", "ships")[["type", "year", "period", "service", "incidents"]]
USED = SHIPS.query("service > 0").eval("log_service = log(service)")
MODEL = {"X": "incidents ~ year", "family": "poisson"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"family": "tweedie"},
        {"absorb": "type"},
        {"by": "period"},
        {"X": "incidents ~ (1 | type)"},
    ],
    ids=str,
)
def test_rows_with_none_count_nowhere_and_are_predicted_to_be_zero(options):
    fit = cr.fit(y=SHIPS, exposure="service", **MODEL | options)
    expected = cr.fit(y=USED, offset="log_service", **MODEL | options).predict(USED)
    assert_allclose(fit.predict(SHIPS)[SHIPS["service"] > 0], expected, 1e-6)
    assert not fit.predict(SHIPS)[SHIPS["service"] == 0].any()
    assert_allclose(fit.predict(USED, exposure=1), expected / USED["service"], 1e-6)


def test_a_posterior_takes_it_everywhere():
    post, idle = cr.posterior(y=SHIPS, exposure="service", seed=0, **MODEL), SHIPS["service"] == 0
    assert_allclose(
        post.draws, cr.posterior(y=USED, offset="log_service", seed=0, **MODEL).draws, 1e-5
    )
    assert post.update(SHIPS).n_rows == 2 * post.n_rows == 2 * len(USED)
    assert not post.predictive(SHIPS).interval()[idle].any()
    assert not post.simulate(SHIPS, seed=0)[:, idle].any()
    assert np.isneginf(post.predict_linear(SHIPS)).tolist() == idle.tolist()
    assert not cr.prior_predictive(data=SHIPS, exposure="service", **MODEL).draws[:, idle].any()


def test_partitions_take_it():
    lazy = dd.from_pandas(SHIPS, npartitions=3)
    fit = cr.fit(y=lazy, exposure="service", **MODEL)
    assert_allclose(fit.predict(lazy), cr.fit(y=SHIPS, exposure="service", **MODEL).predict(SHIPS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": [1, 0, 2]}, "Row 1 has no exposure"),
        ({"exposure": [1, -1, 2]}, "exposure, row 1 is -1"),
        ({"exposure": [1, 1, 2], "offset": [0, 0, 0]}, "both"),
        ({"exposure": [1, 1, 2], "family": "gaussian"}, "log link"),
    ],
)
def test_an_impossible_one_is_refused(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit([0, 1, 2], [1, 2, 2], **{"family": "poisson"} | options)
