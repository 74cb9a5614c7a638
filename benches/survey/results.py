"""What people ask of a fit: predictions, residuals, tests, effects, scores and files."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from sklearn import metrics
from survey import MODERATE, ONCE, call

import credibly as cr

INVERSE_LINKS = {"gaussian": lambda linear: linear, "binomial": special.expit, "poisson": np.exp}


def predictions(family):
    @call(f"`predict`, `{family}`", "NumPy")
    def _(t):
        fit, inverse = cr.fit(t.X, t.y[family], family=family), INVERSE_LINKS[family]
        coef, intercept = fit.coef, fit.intercept
        return lambda: fit.predict(t.X), lambda: inverse(t.X @ coef + intercept)


for name in INVERSE_LINKS:
    predictions(name)


@call("`predict` of one row", "NumPy", ONCE)
def _(t):
    fit, row = cr.fit(t.X, t.y["gaussian"]), t.X[:1]
    return lambda: fit.predict(row), lambda: row @ fit.coef + fit.intercept


@call("`predict` of 100 rows, one at a time", "statsmodels", ONCE)
def _(t):
    y, formula = t.y["binomial"], f"binomial ~ {t.terms} + g"
    ours, peer = (
        cr.fit(formula, t.frame, family="binomial"),
        smf.logit(formula, t.frame).fit(disp=0),
    )
    rows = [t.frame[[*t.names, "g"]].iloc[[j % len(y)]] for j in range(100)]
    return (
        lambda: [ours.predict(row) for row in rows],
        lambda: [peer.predict(row).to_numpy() for row in rows],
    )


@call("`predict` through a formula", "pandas")
def _(t):
    frame, p = t.frame, len(t.names)
    fit = cr.fit(f"gaussian ~ {t.terms} + g", frame)
    levels, effects = pd.Index(np.unique(t.labels)), np.r_[0, fit.coef[p:]] + fit.intercept
    return (
        lambda: fit.predict(frame),
        lambda: frame[t.names].to_numpy() @ fit.coef[:p] + effects[levels.get_indexer(frame.g)],
    )


@call("`predict` with group effects", "pandas")
def _(t):
    fit = cr.fit(t.X, t.y["grouped"], groups=t.firm)
    (group,) = fit.groups.values()
    levels, effects = pd.Index(np.array(group.levels).astype(int)), group.effects[:, 0]
    return (
        lambda: fit.predict(t.X, groups=t.firm),
        lambda: t.X @ fit.coef + fit.intercept + effects[levels.get_indexer(t.firm)],
    )


@call("`predict` with absorbed factors", "pandas")
def _(t):
    frame = t.frame
    fit = cr.fit(f"grouped ~ {t.terms}", frame, absorb="firm")
    firms = fit.absorbed["firm"]
    levels = pd.Index(np.array(firms.levels).astype(int))
    return (
        lambda: fit.predict(frame),
        lambda: frame[t.names].to_numpy() @ fit.coef + firms.effects[levels.get_indexer(t.firm)],
    )


@call("`predict`, `categorical`", "SciPy")
def _(t):
    fit = cr.fit(t.X, t.y["categorical"], family="categorical")
    coef, intercept = np.vstack([0 * t.scale, fit.coef]).T, np.r_[0, fit.intercept]
    return lambda: fit.predict(t.X), lambda: special.softmax(t.X @ coef + intercept, axis=1)


@call("`predict`, `ordinal`", "SciPy")
def _(t):
    fit = cr.fit(t.X, t.y["ordinal"], family="ordinal")

    def peer():
        below = special.expit(fit.thresholds - (t.X @ fit.coef)[:, None])
        return np.diff(below, axis=1, prepend=0, append=1)

    return lambda: fit.predict(t.X), peer


@call("`predict_class`", "NumPy")
def _(t):
    fit = cr.fit(t.X, t.y["binomial"], family="binomial")
    return lambda: fit.predict_class(t.X), lambda: 1.0 * (t.X @ fit.coef + fit.intercept > 0)


@call("Least squares, intervals for new rows", "statsmodels")
def _(t):
    fit, peer = cr.fit(t.X, t.y["gaussian"]), sm.OLS(t.y["gaussian"], t.with_ones).fit()
    return (
        lambda: fit.predictive(t.X).interval(),
        lambda: peer.get_prediction(t.with_ones).conf_int(obs=True),
    )


@call("Logistic, intervals for the mean", "statsmodels", tolerance=1e-4)
def _(t):
    y = t.y["binomial"]
    fit, peer = cr.fit(t.X, y, family="binomial"), sm.Logit(y, t.with_ones).fit(disp=0)
    return (
        lambda: fit.predictive(t.X, noise=False).interval(),
        lambda: peer.get_prediction(t.with_ones).conf_int(),
    )


def by_quadrature(family, distribution):
    """The distribution of a new row, over the Normal error of its linear predictor."""

    @call(f"`{family}` fit, `cdf` of new rows", "SciPy", MODERATE, tolerance=0.01)
    def _(t):
        y = t.y[family]
        fit, X = cr.fit(t.X, y, family=family), t.with_ones
        nodes, weights = np.polynomial.hermite_e.hermegauss(5)

        def peer():
            error = np.sqrt(np.einsum("ij,ij->i", X @ fit.cov[: X.shape[1], : X.shape[1]], X))
            mean = np.exp(X @ fit.params + np.outer(nodes, error))
            return weights @ distribution(fit, mean, y) / weights.sum()

        return lambda: fit.predictive(t.X).cdf(y), peer


by_quadrature("poisson", lambda fit, mean, y: special.pdtr(y, mean))
by_quadrature("gamma", lambda fit, mean, y: special.gammainc(fit.shape, fit.shape * y / mean))
by_quadrature("weibull", lambda fit, mean, y: -np.expm1(-((y / mean) ** fit.shape)))


@call("Residuals, leverage and Cook's distance", "NumPy", tolerance=1e-5)
def _(t):
    y = t.y["gaussian"]

    def ours():
        fit = cr.fit(t.X, y)
        return fit.residuals, fit.leverage, fit.cooks_distance

    def peer():
        X = t.X - t.X.mean(axis=0)
        solved, p = X @ np.linalg.inv(X.T @ X), X.shape[1] + 1
        residuals = y - y.mean() - X @ (solved.T @ y)
        leverage = np.einsum("ij,ij->i", solved, X) + 1 / t.rows
        scale = p * (residuals @ residuals) / (t.rows - p)
        return residuals, leverage, residuals**2 * leverage / (1 - leverage) ** 2 / scale

    return ours, peer


@call("A Wald test", "statsmodels", ONCE)
def _(t):
    formula = f"gaussian ~ {t.terms}"
    fit, peer = cr.fit(formula, t.frame), smf.ols(formula, t.frame).fit()
    return (
        lambda: fit.test(["x0 = x1", "x2 = 0"]).pvalue,
        lambda: peer.f_test("x0 = x1, x2 = 0").pvalue,
    )


@call("`anova`", "statsmodels", MODERATE, tolerance=1e-4)
def _(t):
    formula = "gaussian ~ g + x0 * x2"
    fit, peer = cr.fit(formula, t.frame), smf.ols(formula, t.frame).fit()
    return (
        lambda: np.asarray(fit.anova()["pvalue"]),
        lambda: sm.stats.anova_lm(peer, typ=2)["PR(>F)"].to_numpy()[:-1],
    )


@call("`compare` of nested fits", "statsmodels")
def _(t):
    formulas = "gaussian ~ x0", f"gaussian ~ {t.terms}"
    fits = {one: cr.fit(one, t.frame) for one in formulas}
    peers = [smf.ols(one, t.frame).fit() for one in formulas]
    return (
        lambda: cr.compare(fits).tests["statistic"][0],
        lambda: sm.stats.anova_lm(*peers)["F"][1],
    )


def effects(family, peer):
    @call(f"Average effects, `{family}`", "statsmodels", MODERATE, tolerance=1e-4)
    def _(t):
        y = t.y[family]
        fit = cr.fit(t.X, y, family=family)
        # From its own start, the peer can diverge on unscaled columns.
        other = peer(y, t.with_ones).fit(fit.params, disp=0, maxiter=200)
        return lambda: fit.effect().estimate, lambda: other.get_margeff().margeff


effects("binomial", sm.Logit)
effects("poisson", lambda y, X: sm.Poisson(y, X))


@call("Average effects, `categorical`", "statsmodels", ("small", "real"), tolerance=1e-4)
def _(t):
    y, Z = t.y["categorical"][:3000], t.Z[:3000]
    fit, peer = cr.fit(Z, y, family="categorical"), sm.MNLogit(y, sm.add_constant(Z)).fit(disp=0)
    return lambda: fit.effect().estimate, lambda: peer.get_margeff().margeff.ravel()


@call("Marginal means", "statsmodels")
def _(t):
    formula, frame = f"gaussian ~ {t.terms} + g", t.frame
    fit, other = cr.fit(formula, frame), smf.ols(formula, frame).fit()

    def peer():
        grid = pd.DataFrame({"g": np.sort(frame.g.unique())} | frame[t.names].mean().to_dict())
        return other.get_prediction(grid).conf_int()

    return lambda: fit.means("g").interval(), peer


@call("Pairs of means, with Tukey's adjustment", "SciPy", ("small",), tolerance=1e-3)
def _(t):
    fit, y = cr.fit("gaussian ~ g", t.frame), t.y["gaussian"]
    samples = [y[t.codes == code] for code in range(t.codes.max() + 1)]
    upper = np.triu_indices(len(samples), 1)
    return lambda: fit.means("g").pairs().pvalues, lambda: stats.tukey_hsd(*samples).pvalue[upper]


@call("A table of coefficients, as a frame", "statsmodels", ONCE)
def _(t):
    fit, peer = cr.fit(t.X, t.y["gaussian"]), sm.OLS(t.y["gaussian"], t.with_ones).fit()
    return lambda: fit.table().to_pandas()["stderr"], lambda: peer.summary2().tables[1]["Std.Err."]


@call("Saving and loading a fit", "statsmodels", ("small", "real"))
def _(t):
    fit, other = cr.fit(t.X, t.y["gaussian"]), sm.OLS(t.y["gaussian"], t.with_ones).fit()
    folder = tempfile.TemporaryDirectory()

    def ours():
        fit.save(Path(folder.name, "ours"))
        return cr.load(Path(folder.name, "ours")).params

    def peer():
        other.save(Path(folder.name, "peer"))
        return sm.load(Path(folder.name, "peer")).params

    return ours, peer


@call("Pickling a fit", "statsmodels")
def _(t):
    fit, other = cr.fit(t.X, t.y["gaussian"]), sm.OLS(t.y["gaussian"], t.with_ones).fit()
    return (
        lambda: pickle.loads(pickle.dumps(fit)).params,
        lambda: pickle.loads(pickle.dumps(other)).params,
    )


def metric(ours, peer, family, predicted):
    @call(f"`metrics.{ours.__name__}`", "scikit-learn", ("small", "large"))
    def _(t):
        y, guess = t.y[family], predicted(t)
        return lambda: ours(y, guess), lambda: peer(y, guess)


metric(cr.metrics.rmse, metrics.root_mean_squared_error, "gaussian", lambda t: t.weights)
metric(cr.metrics.mae, metrics.mean_absolute_error, "gaussian", lambda t: t.weights)
metric(cr.metrics.r_squared, metrics.r2_score, "gaussian", lambda t: t.weights)
metric(cr.metrics.log_loss, metrics.log_loss, "binomial", lambda t: t.y["beta"])
metric(cr.metrics.accuracy, metrics.accuracy_score, "ordinal", lambda t: t.y["categorical"])
