"""Posteriors against posteriordb and the hard inputs."""

import numpy as np
import pytest
import reference
from monte_carlo import assert_moments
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


@pytest.mark.parametrize("method", ["metropolis", "random_walk", "nuts"])
@reference.cases("posteriordb/*", family="gaussian")
def test_posteriordb_by_mcmc(case, method):
    options = {"prior": posteriordb_prior(case), "intercept": case["fit_intercept"]}
    post = cr.posterior(case["X"], case["y"], method=method, seed=0, **options)
    assert post.method == ("nuts" if method == "nuts" else "metropolis")
    assert_moments(post.draws, case["exact"]["mean"], case["exact"]["sd"])


@pytest.mark.parametrize("with_gradient", [False, True])
@reference.cases("posteriordb/*", family="hierarchical_normal")
def test_eight_schools(case, with_gradient):
    y, sigma = np.array(case["data"]["y"]), np.array(case["data"]["sigma"])

    def log_density(p):
        misses = (y - p["mu"] - p["tau"] * p["z"]) / sigma
        return -0.5 * (misses @ misses + p["z"] @ p["z"] + p["mu"] ** 2 / 25) - np.log(
            25 + p["tau"] ** 2
        )

    def gradient(p):
        pulls = (y - p["mu"] - p["tau"] * p["z"]) / sigma**2
        by_tau = pulls @ p["z"] - 2 * p["tau"] / (25 + p["tau"] ** 2)
        return {"z": pulls * p["tau"] - p["z"], "mu": pulls.sum() - p["mu"] / 25, "tau": by_tau}

    start = {"z": np.zeros(8), "mu": 0, "tau": 1}
    found = cr.sample(
        log_density,
        start,
        gradient=gradient if with_gradient else None,
        bounds={"tau": (0, None)},
        seed=0,
    )
    z, mu, tau = np.split(found.draws, [8, 9], axis=-1)
    assert_moments(np.dstack([mu + tau * z, mu, tau]), case["exact"]["mean"], case["exact"]["sd"])
