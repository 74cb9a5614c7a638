"""Each peer's sampler for one regression, compiled and at its best settings.

Each function returns a call that samples, and one that turns its result into draws by chain, draw
and parameter. Unless given, coefficients are Normal(0, 2.5), and sigma is HalfNormal(2.5).
"""

import numpy as np

SCALE = 2.5
CHAINS, DRAWS, WARM_UP = 4, 1000, 500


def stacked(parts):
    return np.concatenate([np.reshape(part, (CHAINS, DRAWS, -1)) for part in parts], axis=-1)


def pymc_model(X, y, family):
    import pymc as pm

    with pm.Model() as model:
        linear = pm.Normal("a", 0, SCALE) + X @ pm.Normal("b", 0, SCALE, shape=X.shape[1])
        if family == "binomial":
            pm.Bernoulli("y", logit_p=linear, observed=y)
        else:
            pm.Normal("y", linear, pm.HalfNormal("sigma", SCALE), observed=y)
    return model


def with_nutpie(X, y, family):
    return nutpie_on(pymc_model(X, y, family), low_rank=True)


def with_nutpie_levels(X, codes, y, loc, scale, origin, low_rank):
    """A logistic model whose factors are looked up, under Normal priors of these parameters.

    The intercept is sampled at `origin`, where its prior is, and reported at zero.
    """
    import pymc as pm

    with pm.Model() as model:
        b, first = pm.Normal("b", loc[1:], scale[1:]), X.shape[1]
        linear = pm.Deterministic("a", pm.Normal("centred", loc[0], scale[0]) - origin @ b)
        if first:
            linear += X @ b[:first]
        for one in codes:
            linear += pm.math.concatenate([[0.0], b[first : first + one.max()]])[one]
            first += one.max()
        pm.Bernoulli("y", logit_p=linear, observed=y)
    return nutpie_on(model, low_rank)


def nutpie_on(model, low_rank):
    import nutpie
    from threadpoolctl import threadpool_limits

    compiled = nutpie.compile_pymc_model(model)

    def run():
        with threadpool_limits(1, "blas"):
            return nutpie.sample(
                compiled,
                chains=CHAINS,
                tune=WARM_UP,
                seed=1,
                low_rank_modified_mass_matrix=low_rank,
                save_warmup=False,
                progress_bar=False,
            ).posterior

    return run, lambda found: stacked(found[k].values for k in ("a", "b", "sigma") if k in found)


def with_rustmc(X, y, family):
    import rustmc

    model = rustmc.ModelBuilder()
    linear = model.normal_prior("a", 0.0, SCALE)
    linear += model.vector_normal_prior("b", X.shape[1], 0.0, SCALE) @ "X"
    names = ["a", *(f"b[{column}]" for column in range(X.shape[1]))]
    if family == "binomial":
        model.bernoulli_logit_likelihood("outcome", linear, "y")
    else:
        model.normal_likelihood("outcome", linear, model.half_normal_prior("sigma", SCALE), "y")
        names.append("sigma")
    compiled = model.compile()

    def run():
        return compiled.sample({"X": X, "y": y}, chains=CHAINS, warmup=WARM_UP, show_progress=False)

    return run, lambda found: stacked(map(found.get_samples_2d().get, names))


def with_numpyro(X, y, family):
    def model(X, y):
        import numpyro
        from numpyro import distributions

        prior = distributions.Normal(0, SCALE)
        linear = numpyro.sample("a", prior) + X @ numpyro.sample("b", prior.expand([X.shape[1]]))
        if family == "binomial":
            numpyro.sample("y", distributions.BernoulliLogits(linear), obs=y)
        else:
            sigma = numpyro.sample("sigma", distributions.HalfNormal(SCALE))
            numpyro.sample("y", distributions.Normal(linear, sigma), obs=y)

    return numpyro_on(model, X, y)


def numpyro_on(model, X, y):
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    import jax
    from numpyro import infer

    def chain(key, X, y):
        kernel = infer.NUTS(model, dense_mass=True)
        mcmc = infer.MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, X, y)
        return mcmc.get_samples()

    # MCMC.run would trace the model again in each call.
    arguments = jax.random.split(jax.random.key(0), CHAINS), X, y
    compiled = jax.pmap(chain, in_axes=(0, None, None)).lower(*arguments).compile()
    return (
        lambda: jax.block_until_ready(compiled(*arguments)),
        lambda found: stacked(found[k] for k in ("a", "b", "sigma") if k in found),
    )


PEERS = {"nutpie": with_nutpie, "rustmc": with_rustmc, "NumPyro": with_numpyro}
