"""Exact posteriors against posteriordb and the hard inputs."""

import numpy as np
import reference
from numpy.testing import assert_allclose

import credibly as cr

DISTRIBUTIONS = {
    "flat": cr.Flat,
    "normal": cr.Normal,
    "student_t": cr.StudentT,
    "half_normal": cr.HalfNormal,
    "half_cauchy": cr.HalfCauchy,
    "half_student_t": cr.HalfStudentT,
}


def posteriordb_prior(case):
    def distribution(dist, **parameters):
        return DISTRIBUTIONS[dist](**parameters)

    return cr.Prior(**{name: distribution(**spec) for name, spec in case["priors"].items() if spec})


@reference.cases("posteriordb/*", family="gaussian")
def test_posteriordb(case):
    post = cr.posterior(
        case["X"], case["y"], prior=posteriordb_prior(case), intercept=case["fit_intercept"]
    )
    mean, sd = np.array(case["exact"]["mean"]), np.array(case["exact"]["sd"])
    assert np.max(np.abs(post.mean - mean) / sd) < 1e-6
    assert_allclose(post.sd, sd, rtol=1e-6)


@reference.cases("hard-inputs.json", kind="bayesian_linear")
def test_hard_inputs(case):
    prior, expect = cr.NormalInverseGamma(**case["prior"]), case["expect"]
    post = cr.posterior(case["X"], case["y"], prior=prior, intercept=case["fit_intercept"])
    predictive, sigma = post.predictive(case["X_new"]), post.marginal("sigma")
    found = {
        "intercept": post.intercept,
        "coef": post.coef,
        "stderr": post.sd[:-1],
        "fitted": post.predict(case["X"]),
        "shape": sigma.shape,
        "scale": sigma.scale,
        "predictive_mean": predictive.mean,
        "predictive_sd": predictive.sd,
        "predictive_df": predictive.df,
    }
    for name in expect.keys() - {"rtol"}:
        assert_allclose(found[name], expect[name], rtol=expect["rtol"], err_msg=name)
