"""Least squares against NIST's problems and the hard inputs."""

import re
from contextlib import nullcontext

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import credibly as cr


def nist_design(case):
    x = np.array(case["x"])
    return np.vander(x[:, 0], case["degree"] + 1, increasing=True)[:, 1:] if x.shape[1] == 1 else x


@reference.cases("nist/*.json")
@pytest.mark.parametrize("source", ["rows", "statistics"])
def test_nist(case, source):
    data = nist_design(case), case["y"]
    if source == "statistics":
        data = (cr.SufficientStatistics.from_data(*data),)
    fit = cr.fit(*data, intercept=case["fit_intercept"])
    certified = case["certified"]
    assert_allclose(fit.params, case["exact_float64_coef"], rtol=1e-12)
    floor = 1e-14 if case["name"] in ("Wampler1", "Wampler2") else 0
    assert_allclose(fit.stderr, certified["stderr"], rtol=1e-7, atol=floor)
    assert_allclose(fit.sigma, certified["residual_sd"], rtol=1e-7, atol=floor)
    assert_allclose(fit.r_squared, certified["r_squared"], rtol=1e-9)


@reference.cases("nist/*.json")
def test_nist_repeated_until_large(case):
    """Repeating every row changes no coefficient, and takes the paths for large inputs."""
    copies = 200_000 // len(case["y"])
    X, y = np.tile(nist_design(case), (copies, 1)), np.tile(case["y"], copies)
    fit = cr.fit(X, y, intercept=case["fit_intercept"])
    exact = np.array(case["exact_float64_coef"])
    assert np.all(np.abs(fit.params - exact) <= 1e-9 * np.maximum(np.abs(exact), fit.stderr))


@reference.cases("hard-inputs.json", kind="least_squares")
def test_hard_inputs(case):
    expect = case["expect"]

    def fit():
        return cr.fit(
            case["X"], case["y"], weights=case.get("weights"), intercept=case["fit_intercept"]
        )

    if "error" in expect:
        with pytest.raises(cr.InputError) as caught:
            fit()
        for fact in re.split("[:,] ", expect["error"]):
            assert re.search(rf"\b{fact}\b", str(caught.value), re.IGNORECASE)
        return
    with pytest.warns(cr.CrediblyWarning) if "aliased" in expect else nullcontext():
        result = fit()
    assert list(result.aliased) == expect.get("aliased", [])
    assert_allclose(result.predict(case["X"]), expect["fitted"], rtol=expect["rtol"])
    for name in expect.keys() & {"intercept", "coef", "stderr", "fitted"}:
        assert_allclose(getattr(result, name), expect[name], rtol=expect["rtol"])
