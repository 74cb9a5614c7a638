"""The largest errors against the reference data and exact arithmetic, for the table."""

import numpy as np
import oracles
import pytest
import reference
from conjugate.test_reference_posterior import posteriordb_prior
from core.test_elementary import worst_errors
from model.test_accuracy import problem
from model.test_reference_least_squares import nist_design

import credibly as cr

needs_data = pytest.mark.skipif(reference.FOLDER is None, reason=reference.ABSENT.kwargs["reason"])


@needs_data
def test_nist(benchmark, limit):
    def errors(case):
        fit = cr.fit(nist_design(case), case["y"], intercept=case["fit_intercept"])
        stderr = np.array(case["certified"]["stderr"])
        relative = np.abs(fit.stderr - stderr) / np.where(stderr > 0, stderr, 1)
        return np.abs(fit.params / case["exact_float64_coef"] - 1).max(), relative.max()

    cases = reference.records("nist/*.json")
    coef, stderr = np.max(benchmark.pedantic(lambda: [errors(case) for case in cases]), axis=0)
    limit(f"NIST's {len(cases)} problems, relative error of coefficients", coef, 1e-12, "")
    limit(f"NIST's {len(cases)} problems, relative error of standard errors", stderr, 1e-7, "")


def test_large_problems(benchmark, limit):
    def error(gap, noise):
        X, y = problem(gap, noise)
        return oracles.worst_error(cr.fit(X, y), oracles.least_squares(X, y))

    grid = [(10.0**-gap, 10.0**-noise) for gap in range(11) for noise in range(-1, 17)]
    worst = max(benchmark.pedantic(lambda: [error(*pair) for pair in grid]))
    limit(f"{len(grid)} larger problems, error of coefficients and sigma", worst, 1e-9, "")


@needs_data
def test_posteriordb(benchmark, limit):
    def error(case):
        post = cr.posterior(
            case["X"], case["y"], prior=posteriordb_prior(case), intercept=case["fit_intercept"]
        )
        exact = case["exact"]
        return np.max(np.abs([post.mean - exact["mean"], post.sd - exact["sd"]]) / exact["sd"])

    cases = reference.records("posteriordb/*", family="gaussian")
    worst = max(benchmark.pedantic(lambda: [error(case) for case in cases]))
    limit(f"posteriordb's {len(cases)} linear models, error of mean and sd", worst, 1e-6, "sd")


@pytest.mark.parametrize("instructions", ["best", "scalar"])
def test_exp_and_log(benchmark, limit, instructions):
    worst = max(benchmark.pedantic(worst_errors, (instructions,)))
    limit(f"exp, log and log1p, {instructions} instructions", worst, 2, "ulp")
