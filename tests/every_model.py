"""One call for each kind of model beyond the plain regressions, on a table of any size."""

from contextlib import suppress

import numpy as np

import credibly as cr


def table(rows, seed=0, levels=8):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), rng.integers(levels, size=rows)
    linear = (x - z) / 2 + rng.normal(0, 0.5, levels)[g]
    mean, regime = np.exp(linear), np.arange(rows) // 20 % 2
    return {
        "x": x,
        "z": z,
        "g": g,
        "part": np.arange(rows) % 4,
        "real": rng.normal(linear),
        "positive": rng.gamma(3, mean),
        "amount": rng.gamma(rng.poisson(mean), 1.0),
        "share": rng.beta(2 + mean, 3),
        "count": rng.poisson(3 * mean) * (rng.random(rows) < 0.7),
        "won": rng.logistic(linear) > 0,
        "rank": np.digitize(rng.logistic(linear), [-0.5, 0.5]),
        "left": rng.random(rows) < 0.2,
        "signal": rng.normal(5.0 * regime),
    }


def regression(response, terms="", **options):
    return lambda verb, rows, **more: getattr(cr, verb)(
        f"{response} ~ x + z{terms}", rows, **options, **more
    )


def latent(model, *columns):
    return lambda verb, rows, **more: getattr(model, verb)({k: rows[k] for k in columns}, **more)


BOTH_VERBS = {
    "gamma": regression("positive", family="gamma"),
    "tweedie": regression("amount", family="tweedie"),
    "beta": regression("share", family="beta"),
    "censored": regression("positive", family="weibull", censored="left"),
    "lognormal": regression("positive", family="lognormal"),
    "zero-inflated": regression("count", family="zero_inflated_poisson"),
    "ordinal": regression("rank", family="ordinal"),
    "categorical": regression("rank", family="categorical"),
    "vary": regression("real", vary={"sigma": "~ x"}),
    "slopes": regression("real", " + (x | g)"),
    "binary groups": regression("won", " + (1 | g)", family="binomial"),
    "mixture": latent(cr.GaussianMixture(2), "signal", "x"),
    "markov": latent(cr.HiddenMarkov(2), "signal"),
    "factors": latent(cr.FactorAnalysis(1), "real", "x", "z", "share"),
}
FITS = BOTH_VERBS | {
    "absorbed": regression("count", family="poisson", absorb="g"),
    "quantile": regression("real", loss=cr.Quantile(0.8)),
    "two-way": regression("real", cluster=["g", "part"]),
    "Newey-West": regression("real", cov=cr.NeweyWest(2)),
    "segments": regression("real", by="part"),
}
POSTERIORS = BOTH_VERBS | {"horseshoe": regression("real", prior=cr.Prior(coef=cr.Horseshoe(1)))}
CALLS = [(name, "fit") for name in FITS] + [(name, "posterior") for name in POSTERIORS]


def made(name, verb, rows, **more):
    if verb == "fit":
        return FITS[name](verb, rows, **more)
    return POSTERIORS[name](verb, rows, seed=0, **more)


def estimates(result):
    """Its table's first column of numbers."""
    return next(one for one in result.table().values() if one.dtype.kind == "f")


def questioned(result, rows):
    """All the numbers that it gives for the usual questions."""
    asks = [lambda: estimates(result), lambda: len(result.summary())]
    if hasattr(result, "effect"):
        asks += lambda: result.predict(rows), lambda: result.effect().estimate
    elif hasattr(result, "logpdf"):
        asks += [result.logpdf]
    found = []
    for ask in asks:
        with suppress(cr.CrediblyError):
            found.append(np.ravel(ask()))
    return found
