"""`sample`, on densities whose distributions are known."""

import ctypes
import pickle
import threading
import traceback

import numpy as np
import pytest
from monte_carlo import assert_moments, assert_quantiles, assert_share
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, special, stats

import credibly as cr

MEAN, SD = np.array([1e5, -2e-6, 3.0]), np.array([2.0, 1e-7, 5e3])
PRECISION = np.linalg.inv([[1, 0.999, 0.5], [0.999, 1, 0.5], [0.5, 0.5, 1]])


def awkward(x):
    z = (x - MEAN) / SD
    return -0.5 * np.sum(z @ PRECISION * z, axis=-1)


def awkward_gradient(x):
    return -((x - MEAN) / SD) @ PRECISION / SD


def standard(x):
    return -0.5 * (x @ x)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("gradient", [None, awkward_gradient])
def test_a_far_badly_scaled_ridge(gradient, vectorized):
    found = cr.sample(awkward, [0, 0, 0], gradient=gradient, vectorized=vectorized, seed=0)
    assert found.method == ("nuts" if gradient else "metropolis")
    assert (found.names, found.draws.shape) == (("x0", "x1", "x2"), (4, 1000, 3))
    assert_moments(found.draws, MEAN, SD)
    assert np.all(np.abs(found.map - MEAN) < 1e-3 * SD)


def test_a_vectorized_density_is_called_in_batches():
    sizes = []

    def batch(points):
        sizes.append(len(points))
        return -0.5 * points[:, 0] ** 2

    found = cr.sample(batch, 0.0, vectorized=True, seed=0)
    assert_array_equal(found.draws, cr.sample(lambda x: -0.5 * x[0] ** 2, 0.0, seed=0).draws)
    assert len(sizes) < sum(sizes) / 8


BOUNDED = {
    "above": (
        stats.gamma(0.6, loc=2),
        (2, None),
        lambda x: -0.4 * np.log(x - 2) - x,
        lambda x: -0.4 / (x - 2) - 1,
    ),
    "below": (stats.weibull_max(1, loc=3), (None, 3), lambda x: x, np.ones_like),
    "both": (stats.beta(3, 1, -1, 5), (-1, 4), lambda x: 2 * np.log1p(x), lambda x: 2 / (1 + x)),
    "heavy": (
        stats.halfcauchy(),
        (0, np.inf),
        lambda x: -np.log1p(x * x),
        lambda x: -2 * x / (1 + x * x),
    ),
}


@pytest.mark.parametrize("with_gradient", [False, True])
@pytest.mark.parametrize("name", BOUNDED)
def test_bounds_bring_their_jacobians(name, with_gradient):
    known, bounds, log_density, gradient = BOUNDED[name]
    found = cr.sample(
        log_density, 2.5, bounds=bounds, gradient=gradient if with_gradient else None, seed=0
    )
    assert_quantiles(found.draws[..., 0], known.ppf)


@pytest.mark.parametrize("gradient", [None, np.zeros_like])
def test_minus_infinity_rejects(gradient):
    found = cr.sample(lambda x: 0 if 0 < x[0] < 1 else -np.inf, [0.5], gradient=gradient, seed=0)
    assert_quantiles(found.draws[..., 0], lambda probability: probability)


@pytest.mark.parametrize("seed", range(3))
def test_overflow_far_from_the_mass_is_not_the_users_fault(rng, seed):
    """The textbook form of a logistic likelihood, on incomes, from a start of zero."""
    design = np.column_stack([np.ones(200), rng.uniform(2e4, 2e5, 200)])
    y = rng.random(200) < 1 / (1 + np.exp(2 - 2e-5 * design[:, 1]))

    @np.errstate(all="ignore")
    def log_density(b):
        p = 1 / (1 + np.exp(-design @ b))
        return np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))

    found = cr.sample(
        log_density, [0, 0], gradient=lambda b: (y - special.expit(design @ b)) @ design, seed=seed
    )
    assert_allclose(found.map, cr.fit(design[:, 1], y, family="binomial").params, rtol=1e-4)


def test_a_start_may_be_tiny():
    assert_moments(cr.sample(standard, [1e-300], seed=0).draws, [0], [1])


def test_a_curved_density():
    found = cr.sample(lambda x: -0.5 * (x[0] ** 2 + (x[1] - x[0] ** 2 / 2) ** 2), [0, 0], seed=0)
    assert_moments(found.draws, [0, 0.5], [1, 1.5**0.5])


def test_named_parameters():
    def log_density(p):
        assert (np.shape(p["rate"]), p["w"].shape) == ((), (2, 1))
        return np.log(p["rate"]) - p["rate"] - 0.5 * np.sum((p["w"] - [[1], [-1]]) ** 2)

    starts = [{"rate": 1, "w": [[0], [1]]}, {"w": [[2], [2]], "rate": 5}]
    found = cr.sample(
        log_density, starts, bounds={"rate": (0, None), "w[1, 0]": (-1, None)}, seed=0
    )
    assert found.names == ("rate", "w[0, 0]", "w[1, 0]")
    half = stats.halfnorm(-1)
    assert_moments(found.draws, [2, 1, half.mean()], [2**0.5, 1, half.std()])
    assert_allclose(found.map, [1, 1, -1], atol=1e-4)
    assert found.probability(lambda p: p["w"][:, 0, 0] > 1) == pytest.approx(
        found.probability("w[0, 0]", above=1)
    )
    assert "w[1, 0]" in found.summary()
    assert cr.sample(standard, [0, 0], names=["a", "b"], seed=0).names == ("a", "b")


def test_an_asymmetric_proposal_needs_its_correction():
    def scaling(corrected):
        def proposal(x, rng):
            new = x * np.exp(rng.normal())
            return new, corrected * np.log(new / x)

        return cr.sample(lambda x: 2 * np.log(x[0]) - x[0], [1.0], proposal=proposal, seed=0)

    assert_quantiles(scaling(True).draws[..., 0], stats.gamma(3).ppf)
    assert_quantiles(scaling(False).draws[..., 0], stats.gamma(2).ppf)
    assert_array_equal(scaling(True).draws, scaling(True).draws)


def test_a_proposal_may_be_discrete():
    def step(x, rng):
        x += rng.choice([-1, 1])
        return x, 0

    found = cr.sample(lambda k: k[0] * np.log(0.5), [0], proposal=step, bounds=[(0, 3)], seed=0)
    for value, weight in enumerate([8, 4, 2, 1]):
        assert_share(found.draws[..., 0] == value, weight / 15)
    assert found.probability(0, below=1) == np.mean(found.draws == 0)


def test_compiled_densities():
    numba = pytest.importorskip("numba")

    def compiled(function, result, *arguments, data=None):
        """Machine code with no Python in it."""
        pointer = numba.types.CPointer(numba.float64)
        code = numba.cfunc(result(numba.intc, pointer, *arguments))(function)
        return code, LowLevelCallable(code.ctypes, data)

    def shifted(n, x, data):
        return -0.5 * np.sum((numba.carray(x, n) - numba.carray(data, n, np.float64)) ** 2)

    def slopes(n, x, out):
        for j in range(n):
            out[j] = 3 * j - x[j]

    centre = np.array([0.0, 3.0])
    data = centre.ctypes.data_as(ctypes.c_void_p)
    _first, log_density = compiled(shifted, numba.float64, numba.types.voidptr, data=data)
    _second, gradient = compiled(slopes, numba.void, numba.types.CPointer(numba.float64))
    for options in {}, {"gradient": gradient}:
        found = cr.sample(log_density, [1, 1], seed=0, threads=3, **options)
        assert_moments(found.draws, centre, [1, 1])
        assert_array_equal(
            found.draws, cr.sample(log_density, [1, 1], seed=0, threads=1, **options).draws
        )
    _third, faulty = compiled(lambda n, x: np.log(x[0]) - x[0], numba.float64)
    with pytest.raises(cr.InputError, match=r"NaN at x0=-"):
        cr.sample(faulty, [1.0], seed=0)
    with pytest.raises(cr.InputError, match="signature"):
        cr.sample(gradient, [1.0])


def test_only_compiled_code_leaves_the_calling_thread():
    seen = set()

    def log_density(*arguments):
        seen.add(threading.get_ident())
        return -0.5 * arguments[-1][0] ** 2

    cr.sample(log_density, [0.0], seed=0)
    assert seen == {threading.get_ident()}
    # This one takes the GIL itself, and would hang if the caller held it.
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.POINTER(ctypes.c_double))
    cr.sample(LowLevelCallable(kind(log_density)), [0.0], seed=0, threads=2)
    assert len(seen) > 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_names_its_point(value):
    seen = []

    def log_density(p):
        seen.append(float(p["b"]))
        return value if p["b"] > 3 else -0.5 * (p["a"] ** 2 + p["b"] ** 2)

    with pytest.raises(cr.InputError, match="NaN" if np.isnan(value) else "inf") as caught:
        cr.sample(log_density, {"a": 0, "b": 1}, bounds={"b": (0, None)}, seed=0)
    assert f"b={seen[-1]!r}" in str(caught.value)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("role", ["log_density", "gradient", "proposal"])
def test_the_users_exception_comes_through(role, error):
    calls = []
    working = {
        "log_density": standard,
        "gradient": np.negative,
        "proposal": lambda x, rng: (x + rng.normal(), 0),
    }

    def troublesome(*arguments):
        calls.append(0)
        if len(calls) >= 3000:
            raise error("mine")
        return working[role](*arguments)

    with pytest.raises(error, match="mine") as caught:
        cr.sample(**{"log_density": standard, role: troublesome}, init=[0.0], seed=0)
    assert traceback.extract_tb(caught.tb)[-1].name == "troublesome"
    assert len(calls) == 3000


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"init": [np.nan, 0]}, "finite"),
        ({"init": []}, "0 parameters"),
        ({"init": np.zeros((2, 2, 2))}, "shape"),
        ({"init": np.zeros((3, 2)), "chains": 2}, "3 starts"),
        ({"init": [{"a": 1}, {"b": 1}]}, "keys"),
        ({"names": ["a", "a"]}, "distinct"),
        ({"bounds": (1, 2)}, "not inside"),
        ({"bounds": [(2, 1), None]}, "low below high"),
        ({"bounds": [(0, 2)] * 3}, "each of 2"),
        ({"bounds": {"z": (0, 1)}}, "'z'"),
        ({"log_density": lambda x: -np.inf}, "at the start"),
        ({"log_density": lambda x: -x * x}, "sum missing"),
        ({"log_density": lambda x: None}, "None"),
        ({"log_density": "x"}, "must be a function"),
        ({"log_density": lambda x: -np.sum(x * x), "vectorized": True}, "one value for each"),
        ({"gradient": lambda x: x}, "slope"),
        ({"gradient": lambda x: [0.0]}, "1 value"),
        ({"gradient": lambda x: x * np.nan}, "gradient returned NaN"),
        ({"proposal": lambda x, rng: x}, "Hastings"),
        ({"proposal": lambda x, rng: (x, np.nan)}, "Hastings"),
        ({"proposal": print, "gradient": np.negative}, "no gradient"),
        ({"draws": 10**9}, "limit"),
    ],
)
def test_bad_arguments_are_named(options, text):
    with pytest.raises(cr.InputError, match=text):
        cr.sample(**{"log_density": standard, "init": [0.5, 1.0]} | options)


def test_an_improper_density_fails():
    with pytest.raises(cr.ConvergenceError, match="improper"):
        cr.sample(lambda x: -0.5 * x[0] ** 2, [0, 0], seed=0)


def test_the_result_outlives_its_function():
    centre = np.zeros(1)
    found = cr.sample(lambda x: standard(x - centre), [0.0], seed=0)
    copy = pickle.loads(pickle.dumps(found))
    assert copy.summary() == found.summary()
    with pytest.raises(cr.UndefinedError, match="pickling"):
        _ = copy.map
    centre += 1
    with pytest.raises(cr.InputError, match="changed"):
        _ = found.map


@pytest.mark.parametrize("gradient", [None, lambda x: -2 * x / (1 + x * x)])
@pytest.mark.parametrize("seed", range(3))
def test_a_cauchy_s_far_tails(gradient, seed):
    found = cr.sample(lambda x: -np.log1p(x @ x), [0.0], gradient=gradient, seed=seed)
    beyond = np.mean(np.abs(found.draws) > 63.66)
    assert abs(beyond - 0.01) < 4 * (0.01 / found.diagnostics.ess_tail[0]) ** 0.5
    assert np.ptp(found.interval(0.99)) > 75


def test_a_density_that_returns_a_field_of_packed_records():
    def log_density(points):
        records = np.zeros(len(points), [("flag", "i1"), ("value", "f8")])
        records["value"] = -0.5 * points[:, 0] ** 2
        return records["value"]

    found = cr.sample(log_density, [0.0], vectorized=True, seed=0)
    expected = cr.sample(lambda points: -0.5 * points[:, 0] ** 2, [0.0], vectorized=True, seed=0)
    assert np.array_equal(found.draws, expected.draws)


@pytest.mark.parametrize("gradient", [None, lambda x: 3 - x])
def test_a_kept_warm_up_shows_the_burn_in_and_changes_no_draw(gradient, tmp_path):
    arguments = {"init": [[200.0], [90.0]], "gradient": gradient, "bounds": (-9, None), "seed": 0}
    plain, kept = (
        cr.sample(lambda x: -0.5 * (x[0] - 3) ** 2, keep_warmup=keep, **arguments)
        for keep in (False, True)
    )
    assert_array_equal(kept.draws, plain.draws)
    assert_allclose(kept.warmup[:, 0, 0], [200, 90, 200, 90])
    assert np.all(kept.warmup[:, :3] > 50)
    assert np.all(np.abs(kept.warmup[:, -20:] - 3) < 5)
    kept.save(tmp_path / "kept")
    assert_array_equal(cr.load(tmp_path / "kept").warmup, kept.warmup)
    assert kept.plot.trace()[0].lines[0].get_xdata()[0] == -kept.warmup.shape[1]
    with pytest.raises(cr.UndefinedError, match="keep_warmup"):
        _ = plain.warmup
