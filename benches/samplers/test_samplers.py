"""Posteriors beside other samplers, in time for 1,000 effective draws. Every answer is checked."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import emcee
import numpy as np
import pytest
from moments import assert_moments, effective_draws
from peers import PEERS, SCALE
from problems import linear, logistic, size
from scipy.special import log_expit

import credibly as cr

# The peers warn of their own deprecations and of the machine's few cores.
pytestmark = pytest.mark.filterwarnings("ignore")

REFERENCE_DRAWS = 20_000


def prior_for(family):
    sigma = cr.HalfNormal(SCALE) if family == "gaussian" else None
    return cr.Prior(intercept=cr.Normal(0, SCALE), coef=cr.Normal(0, SCALE), sigma=sigma)


@cache
def regression(family, rows, columns):
    """The data, and the posterior's moments: exact, or by importance sampling in NumPy."""
    X, y, *_ = (linear if family == "gaussian" else logistic)(rows, columns)
    if family == "gaussian":
        exact = cr.posterior(X, y, prior=prior_for(family))
        return X, y, exact.mean, exact.sd
    signed = np.column_stack([np.ones(rows), X]) * (2 * y - 1)[:, None]
    mean, rng = np.zeros(columns + 1), np.random.default_rng(0)
    for _ in range(20):
        miss = np.exp(log_expit(-signed @ mean))
        cov = np.linalg.inv(
            (signed.T * miss * (1 - miss)) @ signed + np.eye(columns + 1) / SCALE**2
        )
        mean += cov @ (signed.T @ miss - mean / SCALE**2)
    for _ in range(2):
        z = rng.standard_normal((REFERENCE_DRAWS * (10 if rows < 1000 else 1), columns + 1))
        points = mean + z @ np.linalg.cholesky(cov).T
        logs = np.concatenate(
            [log_expit(part @ signed.T).sum(axis=1) for part in np.split(points, 200)]
        )
        logs += 0.5 * np.sum(z**2 - (points / SCALE) ** 2, axis=1)
        weights = np.exp(logs - logs.max())
        mean, cov = np.average(points, 0, weights), np.cov(points.T, aweights=weights)
    return X, y, mean, np.sqrt(np.diag(cov))


@cache
def sampler(name, family, rows, columns):
    X, y, *_ = regression(family, rows, columns)
    if name != "credibly":
        return PEERS[name](X, y, family)
    method = "metropolis" if family == "gaussian" else "auto"
    prior = prior_for(family)
    return (
        lambda: cr.posterior(X, y, family=family, prior=prior, method=method, seed=1),
        lambda post: post.draws,
    )


@pytest.mark.contestants("credibly", *PEERS, turns=2)
@pytest.mark.parametrize(
    ("family", "rows", "columns", "target"),
    [
        ("binomial", 3020, 5, 40),
        ("binomial", 20_000, 25, 30),
        ("binomial", 200, 30, 2),
        ("gaussian", 434, 3, 10),
        ("gaussian", 10**5, 20, 500),
    ],
    scope="module",
)
def test_regression(race, contestant, family, rows, columns, target):
    run, as_draws = sampler(contestant, family, rows, columns)
    work = f"{'Logistic' if family == 'binomial' else 'Linear'} posterior, {size(rows, columns)}"
    found = race(
        work,
        target,
        {contestant: run},
        lambda found: effective_draws(as_draws(found)) / 1000,
        once=rows > 10**4 and contestant in PEERS,
    )
    assert_moments(as_draws(found), *regression(family, rows, columns)[2:])


@pytest.mark.contestants("credibly", "emcee", "emcee, differential evolution", turns=2)
def test_python_density(race, contestant):
    """A correlated Gaussian. emcee's walkers count as chains, which flatters it."""
    cov = 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
    precision = np.linalg.inv(cov)

    def log_density(x):
        return -0.5 * (x @ precision @ x)

    def with_emcee(moves=None):
        ensemble = emcee.EnsembleSampler(32, 5, log_density, moves=moves)
        start = np.random.default_rng(1).normal(0, 0.1, (32, 5))
        ensemble.run_mcmc(
            emcee.State(start, random_state=np.random.RandomState(1).get_state()), 4000
        )
        return ensemble.get_chain(discard=300).swapaxes(0, 1)

    calls = {
        "credibly": lambda: cr.sample(log_density, np.zeros(5), seed=1).draws,
        "emcee": with_emcee,
        "emcee, differential evolution": lambda: with_emcee(emcee.moves.DEMove()),
    }
    draws = race(
        "A Python log density, 5 parameters", 5, calls, lambda d: effective_draws(d) / 1000
    )
    assert_moments(draws, np.zeros(5), np.ones(5))


COLD_STARTS = {
    "credibly": """
import credibly as cr
prior = cr.Prior(intercept=cr.Normal(0, 2.5), coef=cr.Normal(0, 2.5))
post = cr.posterior(X, y, family="binomial", prior=prior)
print(post.summary())
draws = post.draws
""",
    "PyMC with nutpie": """
import arviz, peers
run, as_draws = peers.with_nutpie(X, y, "binomial")
found = run()
print(arviz.summary(found))
draws = as_draws(found)
""",
}


@pytest.mark.contestants(*COLD_STARTS, turns=2)
def test_cold_start(race, contestant, tmp_path):
    """PyMC keeps what it has compiled on disk, and an untimed run fills that cache."""
    X, y, mean, sd = regression("binomial", 3020, 5)
    np.save(tmp_path / "rows.npy", np.column_stack([X, y]))
    script = "\n".join(
        [
            f"import sys, numpy; sys.path.append({str(Path(__file__).parent)!r})",
            "rows = numpy.load('rows.npy'); X, y = rows[:, :-1].copy(), rows[:, -1].copy()",
            COLD_STARTS[contestant],
            "numpy.save('draws.npy', draws)",
        ]
    )

    def run():
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True
        )

    run()
    race(
        f"New process to a printed posterior, {size(3020, 5)}",
        20,
        {contestant: run},
        once=contestant != "credibly",
    )
    assert_moments(np.load(tmp_path / "draws.npy"), mean, sd)
