"""The complementary log-log link, against R, SciPy and mpmath."""

from numpy.testing import assert_allclose
from oracles import mp
from reference import cases
from reference_families import (
    assert_far_tails_match,
    assert_fit_matches,
    assert_posterior_matches,
    binomial_log_likelihood,
)
from scipy import stats


@cases("families/cloglog_*.json")
def test_the_fit_is_that_of_r(case):
    assert_allclose(assert_fit_matches(case).deviance, case["results"]["deviance"])


@cases("families/cloglog_*.json")
def test_the_posterior_is_that_of_importance_sampling(case):
    assert_posterior_matches(case, binomial_log_likelihood(case, stats.gumbel_l))


def test_far_tails_keep_their_digits():
    assert_far_tails_match("cloglog", lambda x: (-mp.expm1(-mp.exp(x)), mp.exp(-mp.exp(x))))
