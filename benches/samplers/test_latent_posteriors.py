"""posteriordb's mixture and hidden Markov model, in time for 1,000 effective draws."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from moments import assert_moments, effective_draws
from peers import CHAINS, DRAWS, WARM_UP, nutpie_on, stacked

import credibly as cr

FOLDER = os.environ.get("CREDIBLY_REFERENCE_DATA")
pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(FOLDER is None, reason="it needs the reference data"),
]


@cache
def case(name):
    found = json.loads(Path(FOLDER, "posteriordb", f"{name}-{name}.json").read_text())
    return np.array(found["data"]["y"]), *(np.array(found["exact"][one]) for one in ("mean", "sd"))


def with_numpyro(model, names):
    """Every chain starts with its means in order, as Stan's constraint has them."""
    import jax
    from numpyro import infer

    def chain(key):
        start = infer.init_to_value(values={"a": np.array(model.start)})
        kernel = infer.NUTS(model, dense_mass=True, init_strategy=start)
        mcmc = infer.MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.key(0), CHAINS)
    compiled = jax.pmap(chain).lower(keys).compile()
    return lambda: jax.block_until_ready(compiled(keys)), lambda d: stacked(d[k] for k in names)


def configured_numpyro():
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    return numpyro.sample, numpyro.distributions, numpyro.factor


@cache
def mixture_sampler(name):
    """The draws are of the means, the first weight and the sds."""
    y = case("low_dim_gauss_mix")[0]
    if name == "credibly":
        # With 1,000 rows, this prior on the variances is as good as the half-Normal on the sds.
        prior = cr.Prior(
            weights=cr.Dirichlet([5, 5]),
            means=cr.Normal(0, 2),
            covariances=cr.InverseGamma(0.1, 0.5),
        )
        return (
            lambda: cr.GaussianMixture(2).posterior(y, prior=prior, seed=1),
            lambda post: np.dstack([post.draws[..., [2, 3, 0]], post.draws[..., 4:] ** 0.5]),
        )
    if name == "nutpie":
        import pymc as pm

        with pm.Model() as model:
            order = pm.distributions.transforms.ordered
            means = pm.Normal("a", 0, 2, shape=2, transform=order, initval=[-2, 2])
            theta, sds = pm.Beta("b", 5, 5), pm.HalfNormal("sigma", 2, shape=2)
            pm.NormalMixture("y", pm.math.stack([theta, 1 - theta]), means, sds, observed=y)
        return nutpie_on(model, low_rank=False)
    sample, distributions, factor = configured_numpyro()
    from jax import numpy as jnp

    def model():
        means = sample("a", distributions.Normal(0, 2).expand([2]))
        theta = sample("b", distributions.Beta(5, 5))
        sds = sample("sigma", distributions.HalfNormal(2).expand([2]))
        first, second = (distributions.Normal(means[k], sds[k]).log_prob(y) for k in range(2))
        factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())

    model.start = [-2.0, 2.0]
    return with_numpyro(model, ["a", "b", "sigma"])


@cache
def markov_sampler(name):
    """The draws are of the means, and the chances of going to the first state."""
    y = case("hmm_example")[0]
    if name == "credibly":
        prior = cr.Prior(initial=[0.5, 0.5], means=cr.Normal([3, 10], 1), covariances=1)
        return (
            lambda: cr.HiddenMarkov(2).posterior(y, prior=prior, seed=1),
            lambda post: post.draws[..., [4, 5, 0, 2]],
        )
    sample, distributions, factor = configured_numpyro()
    from jax import lax, numpy as jnp

    def model():
        means = sample("a", distributions.Normal(np.array([3.0, 10.0]), 1))
        first = sample("b", distributions.Uniform().expand([2]))
        transitions = jnp.column_stack([first, 1 - first])

        def forward(ahead, densities):
            total = ahead @ densities
            return (ahead * densities / total) @ transitions, total

        densities = jnp.exp(-0.5 * (y[:, None] - means) ** 2)
        factor("y", jnp.log(lax.scan(forward, jnp.full(2, 0.5), densities)[1]).sum())

    model.start = [3.0, 10.0]
    return with_numpyro(model, ["a", "b"])


def race_for_draws(race, contestant, name, sampler, order):
    run, as_draws = sampler(contestant)
    found = race(name, 50, {contestant: run}, lambda found: effective_draws(as_draws(found)) / 1000)
    assert_moments(as_draws(found), *(one[order] for one in case(name)[1:]))


@pytest.mark.contestants("credibly", "nutpie", "NumPyro", turns=2)
def test_mixture(race, contestant):
    race_for_draws(race, contestant, "low_dim_gauss_mix", mixture_sampler, [0, 1, 4, 2, 3])


@pytest.mark.contestants("credibly", "NumPyro", turns=2)
def test_hidden_markov_model(race, contestant):
    race_for_draws(race, contestant, "hmm_example", markov_sampler, [4, 5, 0, 2])
