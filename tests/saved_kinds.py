"""One small result of each kind, and what a user can read from it.

Run this file after adding a kind or changing the format, to write the fixtures that `saved/` lacks.
Those that it has stay as they are.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

import credibly as cr

FOLDER = Path(__file__).parent / "saved"
ROW = np.arange(24)
TABLE = {
    "<b>$x$": np.sin(ROW) + 2,
    "z`\"é'": np.cos(3.0 * ROW),
    "g": np.array(["a", "ß", "c"])[ROW % 3],
    "day": np.datetime64("2024-01-01") + (ROW * ROW % 17).astype("m8[D]"),
    "y": np.sin(ROW) + 3 + ROW % 3 + np.cos(7.0 * ROW) / 2,
    "n": ROW * 7 % 5 + ROW % 3 * ROW % 7,
    "won": np.array(["no", "yes"])[ROW * ROW % 7 % 2],
    "w": 1.0 + ROW % 4,
}
X, Z = "`<b>$x$`", "`z\\`\"é'`"
MEASURED = {name: TABLE[name] for name in ("<b>$x$", "y", "n")}
SHORT = {"draws": 40, "chains": 2, "seed": 0, "check": False}
EVERY_PRIOR = cr.Prior(
    intercept=cr.Cauchy(0, 9),
    coef=[
        cr.Laplace(0, 2), cr.Uniform(-9, 9), cr.TruncatedNormal(0, 2, -5, 5), cr.HalfNormal(2),
        cr.HalfStudentT(4, 2), cr.Beta(2, 2), cr.Gamma(2, 1), cr.Flat(),
    ],
    sigma=cr.HalfCauchy(1),
)  # fmt: skip


def fit(formula, **options):
    return lambda: cr.fit(formula, TABLE, **options)


def posterior(formula, **options):
    return lambda **more: cr.posterior(formula, TABLE, **SHORT | options | more)


KINDS = {
    "least_squares": fit(f"log(y) ~ g * scale({X}) + day + poly({Z}, 2)", weights="w", cov="HC3"),
    "aliased": fit(f"y ~ bs({X}, 4) + {Z} + I(2 * {Z}) + poly(w, 2, raw=True)", cluster="g"),
    "descent": fit(f"y ~ {X}", solver=cr.GradientDescent(keep_path=True, seed=0)),
    "logistic": fit(f"won ~ {X} + C(n > 3)", family="binomial"),
    "set_aside": fit("I(n * (g != 'c') / 2) ~ g", family="poisson", frequencies="w", cov="HC1"),
    "repeated": posterior(f"y ~ {X}", prior="evidence", weights="<b>$x$", frequencies="w"),
    "penalty": posterior(
        f"y ~ {X}", family="student_t", prior=cr.Prior(penalty=[[0, 0.5]]), method="laplace"
    ),
    "negative_binomial": fit("n ~ g + offset(log(w))", family="negative_binomial"),
    "huber": fit(f"y ~ {X} + {Z}", loss="huber", basis={"<b>$x$": cr.GaussianBasis(2)}),
    "categorical": fit(f"g ~ {X}", family="categorical", cov="HC1"),
    "ordinal": posterior(f"w ~ {X}", family="ordinal", prior=cr.Prior(thresholds=cr.Normal(0, 3))),
    "censored": fit(f"y ~ {X}", family="weibull", censored=ROW % 5 == 0, vary={"shape": "~ g"}),
    "horseshoe": posterior(f"y ~ {X} + {Z} + w", prior=cr.Prior(coef=cr.Horseshoe(1))),
    "quantile": fit(f"y ~ {X}", loss=cr.Quantile(0.7)),
    "tweedie": fit(f"n ~ {X}", family="tweedie", exposure="w", prior=cr.Prior(power=1.5)),
    "absorbed": fit(f"y ~ {X} + {Z}", absorb=["g", "day"], weights="w", cov="HC1"),
    "absorbed_counts": fit(f"n ~ {X}", absorb=["g", "w"], family="poisson", cluster="day"),
    "mixed": fit(f"y ~ {X} + (scale({Z}) || g) + (1 | day)", weights="w"),
    "mixed_counts": fit(f"n ~ {X} + (1 | g)", family="poisson"),
    "exact": posterior(f"y ~ g + {X}", basis=cr.Spline(2)),
    "known_noise": posterior(f"y ~ {X}", prior=cr.Prior(sigma=0.5)),
    "vague_noise": posterior(f"y ~ {X}", prior=cr.Prior(sigma=cr.InverseGamma(2, 1))),
    "log_normal_noise": posterior(f"y ~ {X}", prior=cr.Prior(sigma=cr.LogNormal(0, 1))),
    "conjugate": posterior(f"y ~ {X}", prior=cr.NormalInverseGamma(0, 0.1, 2, 1)),
    "student_intercept": posterior(f"y ~ {X}", prior=cr.Prior(intercept=cr.StudentT(30, 0, 9))),
    "mean_field": posterior(
        f"y ~ {X}",
        method="variational",
        prior=cr.Prior(sigma=cr.NormalInverseGamma(0, 1, 2, 1).sigma),
    ),
    "sampled": posterior(f"won ~ {X} + g", family="binomial"),
    "sampled_gaussian": posterior(f"y ~ poly({X}, 3) + g + {Z} + w + n", prior=EVERY_PRIOR),
    "simplex": posterior(f"y ~ {X} + w", prior=cr.Prior(coef=cr.Dirichlet([1, 2]))),
    "multilevel": posterior(f"y ~ {X} + ({X} | g) + (1 | day)", weights="w"),
    "multilevel_counts": posterior("n ~ (1 | g)", family="poisson", prior=cr.Prior(group_sd=0.5)),
    "laplace": posterior(f"n ~ {X}", family="negative_binomial", method="laplace"),
    "mixture": lambda: cr.GaussianMixture(2).fit(MEASURED, frequencies=TABLE["w"]),
    "mixture_posterior": lambda: cr.GaussianMixture(2).posterior(MEASURED, **SHORT),
    "markov": lambda: cr.HiddenMarkov(2, "categorical").fit(TABLE["won"], sequences=TABLE["g"]),
    "markov_posterior": lambda: cr.HiddenMarkov(2, "poisson").posterior(
        TABLE["n"], sequences=TABLE["g"], prior=cr.Prior(initial=[0.5, 0.5]), **SHORT
    ),
    "factors": lambda: cr.FactorAnalysis(1).fit(MEASURED),
    "factor_posterior": lambda: cr.FactorAnalysis(1, "promax").posterior(
        MEASURED, method="variational", **SHORT
    ),
    "samples": lambda: cr.sample(
        lambda p: -0.5 * (p["a"] ** 2 + p["b"] @ p["b"]), {"a": 0.0, "b": [0.0, 1.0]}, **SHORT
    ),
    "statistics": lambda: cr.SufficientStatistics.from_data(f"y ~ g + {X}", TABLE),
}
WITH_ROWS = ("least_squares", "exact", "sampled", "repeated", "absorbed", "mixed", "multilevel")
LATENT_WITH_ROWS = "mixture", "markov_posterior"


def readings(result):
    """Its names, and its numbers by what they are."""
    if isinstance(result, cr.SufficientStatistics):
        result = cr.fit(result)
    if hasattr(result, "logpdf") and hasattr(result, "columns"):
        rows = {1: TABLE["won" if result.model.training.columns.classes else "n"]}
        found = {"logpdf": result.logpdf(rows.get(len(result.columns), MEASURED))}
        found |= {"means": result.means, "rows": np.array(result.n_rows)}
        return list(result.names), {name: values.tolist() for name, values in found.items()}
    found = {"interval": result.interval(), "cov": result.cov}
    if not isinstance(result, cr.Samples):
        new = {name: values[:3] for name, values in TABLE.items()}
        found |= {"coef": result.coef, "mean": result.predict(new)}
        for noise in False, True:
            with suppress(cr.UndefinedError):
                found[f"predictive, noise={noise}"] = result.predictive(new, noise).interval()
    return list(result.names), {name: values.tolist() for name, values in found.items()}


if __name__ == "__main__":
    from credibly.io.archive import VERSION

    folder = FOLDER / f"format-{VERSION}"
    folder.mkdir(exist_ok=True)
    record = folder / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for kind in (kind for kind in KINDS if kind not in expected):
        result = KINDS[kind]()
        options = {"rows": True} if kind in WITH_ROWS + LATENT_WITH_ROWS else {}
        result.save(folder / f"{kind}.credibly", **options)
        expected[kind] = readings(result)
    record.write_text(json.dumps(expected) + "\n")
