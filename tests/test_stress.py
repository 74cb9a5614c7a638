"""Every kind of model under odd tables, threads, a fork and Ctrl-C.

`CREDIBLY_EXAMPLES` lengthens the property tests.
"""

import multiprocessing
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from every_model import CALLS, FITS, POSTERIORS, estimates, made, questioned, table
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from test_properties import LAYOUTS, POWERS

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
FEW = settings(max_examples=settings.default.max_examples // 10)


@st.composite
def odd_tables(draw):
    size = draw(st.sampled_from([60, 257, 12, 3, 1, 0]))
    rows = table(size, draw(st.integers(0, 2**32)), draw(st.sampled_from([8, 2, 1, 50])))
    for name in "x", "z":
        column = rows[name]
        column = draw(st.sampled_from([*[column] * 4, 0 * column, rows["x"], column + 1e7]))
        with np.errstate(all="ignore"):
            column = column * 10.0 ** draw(st.sampled_from(POWERS))
            rows[name] = column.astype(draw(st.sampled_from(["f8", "f8", "f4", ">f8", "i8"])))
    unit = 10.0 ** draw(st.sampled_from(POWERS))
    rows |= {name: rows[name] * unit for name in ("real", "positive", "amount", "signal")}
    layout = draw(st.sampled_from(LAYOUTS))
    return {name: layout(column) for name, column in rows.items()}


def answers(name, verb, rows, **options):
    """None if the call is refused. Only a result that warned may hold NaN."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", cr.CrediblyWarning)
        try:
            result = made(name, verb, rows, **options)
        except cr.CrediblyError:
            return None
        found = questioned(result, rows)
    assert warned or not any(np.isnan(one).any() for one in found)
    return found


@pytest.mark.parametrize("name", FITS)
@FEW
@given(odd_tables())
def test_a_fit_ignores_the_layout_or_is_refused(name, rows):
    plain = {k: np.array(v, float if k in "xz" else v.dtype) for k, v in rows.items()}
    found, expected = answers(name, "fit", rows), answers(name, "fit", plain)
    assert found is None or expected is not None
    if found:
        assert_allclose(found[0], expected[0], rtol=1e-6)


@pytest.mark.parametrize("name", POSTERIORS)
@FEW
@given(odd_tables())
def test_a_posterior_has_no_nan_or_is_refused(name, rows):
    assert answers(name, "posterior", rows, draws=100, check=False) != []


def work(call, threads=None):
    options = {"draws": 200, "check": False} if call[1] == "posterior" else {}
    return estimates(made(*call, table(600), threads=threads, **options))


@pytest.fixture(scope="module")
def expected():
    return [work(call, threads=1) for call in CALLS]


def test_many_threads_at_once_change_no_bits(expected):
    with ThreadPoolExecutor(8) as executor:
        assert_equal(list(executor.map(work, CALLS, [3] * len(CALLS))), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="it has no fork")
def test_a_forked_child_gives_its_parents_answers(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_equal(pool.map_async(work, CALLS).get(timeout=300), expected)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
@pytest.mark.parametrize("name", ["tweedie", "ordinal", "binary groups", "horseshoe", "markov"])
def test_ctrl_c_stops_a_long_posterior_and_leaves_the_library_usable(name, expected):
    rows, previous = table(20_000), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            made(name, "posterior", rows, draws=500_000)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert_array_equal(work((name, "posterior")), expected[CALLS.index((name, "posterior"))])
