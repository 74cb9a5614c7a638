"""Fits in every family, and through every interface. Each gives its slopes."""

import glum
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyfixest as pf
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import linalg, optimize, sparse, stats
from sklearn import linear_model, preprocessing
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from survey import MODERATE, call

import credibly as cr
import credibly.sklearn

NEWTON = {"solver": "newton-cholesky", "tol": 1e-8}


def normal_equations(X, y, weights=None):
    """Slopes and their errors. Centring keeps the digits of columns such as years."""
    X = X - np.average(X, axis=0, weights=weights)
    y = y - np.average(y, weights=weights)
    weighted = X if weights is None else X * weights[:, None]
    inverse = np.linalg.inv(weighted.T @ X)
    coef = inverse @ (weighted.T @ y)
    squares = y @ (y if weights is None else y * weights) - coef @ (weighted.T @ y)
    return coef, np.sqrt(np.diag(inverse) * squares / (len(X) - len(coef) - 1))


def with_errors(fit):
    return fit.coef, fit.stderr[1:]


def dummies(labels):
    codes, levels = pd.factorize(labels, sort=True)
    return codes[:, None] == np.arange(1, len(levels))


def least_squares_of(kind, convert, to_numpy):
    @call(f"Least squares of {kind}", "NumPy")
    def _(t):
        X, y = convert(t), t.y["gaussian"]
        return lambda: with_errors(cr.fit(X, y)), lambda: normal_equations(to_numpy(X), y)


least_squares_of("an array", lambda t: t.X, np.asarray)
least_squares_of("float32", lambda t: t.X.astype(np.float32), lambda X: X.astype(float))
least_squares_of("a pandas frame", lambda t: t.frame[t.names], pd.DataFrame.to_numpy)
least_squares_of("a polars frame", lambda t: pl.from_numpy(t.X), pl.DataFrame.to_numpy)
least_squares_of("a pyarrow table", lambda t: pa.table(t.frame[t.names]), np.asarray)


@call("Least squares of nested lists", "NumPy", MODERATE)
def _(t):
    X, y = t.X.tolist(), t.y["gaussian"].tolist()
    return lambda: with_errors(cr.fit(X, y)), lambda: normal_equations(np.array(X), np.array(y))


@call("Least squares with weights", "NumPy")
def _(t):
    X, y, w = t.X, t.y["gaussian"], t.weights
    return lambda: with_errors(cr.fit(X, y, weights=w)), lambda: normal_equations(X, y, w)


@call("Least squares, dropping missing rows", "NumPy")
def _(t):
    X, y = t.X.copy(), t.y["gaussian"]
    X[::17, 0] = np.nan

    def peer():
        kept = ~np.isnan(X).any(axis=1)
        return normal_equations(X[kept], y[kept])

    return lambda: with_errors(cr.fit(X, y, missing="drop")), peer


@call("Least squares by a formula with a factor", "NumPy")
def _(t):
    frame, formula = t.frame, f"gaussian ~ {t.terms} + g"

    def peer():
        X = np.column_stack([frame[t.names], dummies(frame.g)])
        return normal_equations(X, frame.gaussian.to_numpy())

    return lambda: with_errors(cr.fit(formula, frame)), peer


@call("A formula with an interaction and a square", "pyfixest")
def _(t):
    frame, formula = t.frame, "gaussian ~ x0 + x1 + I(x2 ** 2) + x0:C(ordinal)"
    return (
        lambda: cr.fit(formula, frame).fitted,
        lambda: pf.feols(formula, frame, copy_data=False, store_data=False).predict(),
    )


@call("Least squares of a cubic polynomial", "NumPy", tolerance=1e-4)
def _(t):
    x, y = t.X[:, 0].copy(), t.y["gaussian"]
    return (
        lambda: cr.fit(x, y, basis=cr.Polynomial(3)).fitted,
        lambda: np.polynomial.Polynomial.fit(x, y, 3)(x),
    )


@call("Least squares of a sparse matrix", "SciPy")
def _(t):
    X, y = sparse.csr_array(dummies(t.firm % 40) * t.weights[:, None]), t.y["gaussian"]

    def peer():
        return linalg.solve((X.T @ X).toarray(), X.T @ y, assume_a="pos")

    return lambda: cr.fit(X, y, intercept=False).coef, peer


@call("Least squares of a stream of 20 chunks", "NumPy", tolerance=1e-5)
def _(t):
    chunks = list(zip(np.array_split(t.Z, 20), np.array_split(t.y["gaussian"], 20), strict=True))

    def ours():
        first, *others = (cr.SufficientStatistics.from_data(*one) for one in chunks)
        return cr.fit(sum(others, first)).coef

    def peer():
        blocks = (np.column_stack([np.ones(len(y)), X, y]) for X, y in chunks)
        gram = sum(one.T @ one for one in blocks)
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[1:]

    return ours, peer


def robust(work, ours, theirs):
    @call(f"Least squares with {work}", "statsmodels", tolerance=1e-4)
    def _(t):
        y = t.y["gaussian"]
        return (
            lambda: cr.fit(t.X, y, **ours(t)).stderr,
            lambda: sm.OLS(y, t.with_ones).fit(method="qr", **theirs(t)).bse,
        )


robust("HC1 errors", lambda t: {"cov": "HC1"}, lambda t: {"cov_type": "HC1"})
robust(
    "clustered errors",
    lambda t: {"cluster": t.firm},
    lambda t: {"cov_type": "cluster", "cov_kwds": {"groups": t.firm}},
)
robust(
    "Newey-West errors",
    lambda t: {"cov": cr.NeweyWest(8)},
    lambda t: {"cov_type": "HAC", "cov_kwds": {"maxlags": 8, "use_correction": True}},
)


@call("Least squares with two-way clusters", "pyfixest", ("real", "large"), tolerance=1e-3)
def _(t):
    frame, formula = t.frame.assign(day=np.arange(t.rows) % 97), f"gaussian ~ {t.terms}"
    options = {"vcov": {"CRV1": "firm + day"}, "ssc": pf.ssc(G_df="conventional")}
    return (
        lambda: cr.fit(formula, frame, cluster=["firm", "day"]).stderr,
        lambda: pf.feols(formula, frame, copy_data=False, **options).se().to_numpy(),
    )


def absorbed(family, response, peer):
    @call(f"Absorbed factors, `{family}`", "pyfixest", tolerance=1e-4)
    def _(t):
        formula, frame = f"{response} ~ {t.terms}", t.frame
        options = {"copy_data": False, "store_data": False, "lean": True}
        return (
            lambda: cr.fit(formula, frame, family=family, absorb=["firm", "g"]).coef * t.scale,
            lambda: peer(f"{formula} | firm + g", frame, **options).coef().to_numpy() * t.scale,
        )


absorbed("gaussian", "grouped", pf.feols)
absorbed("poisson", "poisson", pf.fepois)


@call("Random intercepts by REML", "statsmodels", MODERATE, tolerance=2e-3)
def _(t):
    y = t.y["grouped"]
    return (
        lambda: cr.fit(t.Z, y, groups=t.firm).coef,
        lambda: sm.MixedLM(y, sm.add_constant(t.Z), t.firm).fit().fe_params[1:],
    )


def segments(form, slopes):
    @call(f"Least squares in each segment, {form}", "NumPy", ("medium",))
    def _(t):
        frame = t.frame.assign(part=np.arange(t.rows) % (t.rows // 100))

        def peer():
            x, y = frame[["x0"]].to_numpy(), frame.gaussian.to_numpy()
            rows = frame.groupby("part").indices.values()
            return [normal_equations(x[one], y[one])[0][0] for one in rows]

        return lambda: slopes(cr.fit("gaussian ~ x0", frame, by="part")), peer


segments("as a table", lambda fits: fits.table()["estimate"][1::2])
segments("one result at a time", lambda fits: [fit.coef[0] for fit in fits.values()])


def family_beside(name, peer_name, peer, sizes=("small", "real", "large"), **options):
    """The columns are standardised, without which the peers' searches stop short."""

    @call(f"Fit, `{name}` {options.get('link', '')}".strip(), peer_name, sizes, tolerance=5e-3)
    def _(t):
        y = t.y[name]
        return lambda: cr.fit(t.Z, y, family=name, **options).coef, lambda: peer(t.Z, y)


def estimator(kind, **options):
    return lambda X, y: kind(**options).fit(X, y).coef_.ravel()


def model(kind, **options):
    def slopes(X, y):
        return kind(y, sm.add_constant(X)).fit(disp=0, **options).params[1 : X.shape[1] + 1]

    return slopes


def against_the_first_class(X, y):
    coef = linear_model.LogisticRegression(C=np.inf, **NEWTON).fit(X, y).coef_
    return coef[1:] - coef[0]


def ordered(X, y):
    return OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0).params[: X.shape[1]]


def student(X, y):
    def loss(point):
        residuals = (y - point[2] - X @ point[3:]) / np.exp(point[0])
        return point[0] - stats.t.logpdf(residuals, np.exp(point[1])).mean()

    return optimize.minimize(loss, np.r_[0, 1.5, np.zeros(X.shape[1] + 1)]).x[3:]


LOGISTIC = estimator(linear_model.LogisticRegression, C=np.inf, **NEWTON)
family_beside("binomial", "scikit-learn", LOGISTIC)
family_beside("binomial", "statsmodels", model(sm.Probit), link="probit")
family_beside(
    "poisson", "scikit-learn", estimator(linear_model.PoissonRegressor, alpha=0, **NEWTON)
)
family_beside("gamma", "scikit-learn", estimator(linear_model.GammaRegressor, alpha=0, **NEWTON))
family_beside(
    "tweedie",
    "scikit-learn",
    estimator(linear_model.TweedieRegressor, power=1.5, alpha=0, **NEWTON),
    prior=cr.Prior(power=1.5),
)
family_beside("lognormal", "NumPy", lambda X, y: normal_equations(X, np.log(y))[0])
family_beside("categorical", "scikit-learn", against_the_first_class)
family_beside("negative_binomial", "statsmodels", model(sm.NegativeBinomial, maxiter=200))
family_beside("beta", "statsmodels", model(BetaModel, maxiter=200), MODERATE)
family_beside("ordinal", "statsmodels", ordered, MODERATE)
family_beside("student_t", "SciPy", student, MODERATE)


@call("Fit, `zero_inflated_poisson`", "statsmodels", MODERATE, tolerance=5e-3)
def _(t):
    y = t.y["zero_inflated_poisson"]
    return (
        lambda: cr.fit(t.Z, y, family="zero_inflated_poisson").coef,
        lambda: sm.ZeroInflatedPoisson(y, sm.add_constant(t.Z)).fit(disp=0, maxiter=200).params[2:],
    )


@call("Fit, `weibull` with censoring", "SciPy", tolerance=5e-3)
def _(t):
    y, seen, X = t.y["weibull"], ~t.censored, sm.add_constant(t.Z)

    def peer():
        logs = np.log(y)

        def loss(point):
            z = np.exp(point[0]) * (logs - X @ point[1:])
            hazard = np.exp(z)
            slope = hazard - seen
            gradient = np.r_[slope @ z - seen.sum(), -np.exp(point[0]) * (slope @ X)]
            return (hazard.sum() - seen @ (z + point[0])) / t.rows, gradient / t.rows

        return optimize.minimize(loss, np.zeros(X.shape[1] + 1), jac=True).x[2:]

    return lambda: cr.fit(t.Z, y, family="weibull", censored=t.censored).coef, peer


@call("Poisson by a formula with a factor and exposures", "glum", tolerance=5e-3)
def _(t):
    frame, p = t.frame.assign(years=t.weights), len(t.names)
    frame[t.names] = t.Z

    def ours():
        return cr.fit(f"poisson ~ {t.terms} + g", frame, family="poisson", exposure="years").coef[
            :p
        ]

    def peer():
        X = frame[[*t.names, "g"]].astype({"g": "category"})
        regressor = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
        return regressor.fit(X, frame.poisson, offset=np.log(frame.years)).coef_[:p]

    return ours, peer


@call("Logistic by a formula, with its summary", "statsmodels", MODERATE, tolerance=1e-4)
def _(t):
    formula, frame = f"binomial ~ {t.terms} + g", t.frame

    def ours():
        fit = cr.fit(formula, frame, family="binomial")
        return fit.log_likelihood if str(fit.summary()) else None

    def peer():
        fit = smf.logit(formula, frame).fit(disp=0)
        return fit.llf if str(fit.summary()) else None

    return ours, peer


@call("Ridge", "NumPy")
def _(t):
    y, prior = t.y["gaussian"], cr.Prior(coef=cr.Normal(0, 0.1), sigma=1)

    def peer():
        X = t.X - t.X.mean(axis=0)
        return np.linalg.solve(X.T @ X + 100 * np.eye(X.shape[1]), X.T @ y)

    return lambda: cr.fit(t.X, y, prior=prior).coef, peer


@call("Lasso", "scikit-learn", tolerance=1e-3)
def _(t):
    y, prior = t.y["gaussian"], cr.Prior(coef=cr.Laplace(0, 50 / t.rows), sigma=1)
    lasso = estimator(linear_model.Lasso, alpha=0.02, tol=1e-8, precompute=True)
    return lambda: cr.fit(t.Z, y, prior=prior).coef, lambda: lasso(t.Z, y)


@call("Logistic lasso", "glum", tolerance=1e-2)
def _(t):
    y, prior = t.y["binomial"], cr.Prior(coef=cr.Laplace(0, 200 / t.rows))
    lasso = estimator(glum.GeneralizedLinearRegressor, family="binomial", alpha=0.005, l1_ratio=1)
    return lambda: cr.fit(t.Z, y, family="binomial", prior=prior).coef, lambda: lasso(t.Z, y)


@call("Huber's loss", "statsmodels", tolerance=0.05)
def _(t):
    y = t.y["student_t"]
    return (
        lambda: cr.fit(t.Z, y, loss="huber").coef,
        lambda: sm.RLM(y, sm.add_constant(t.Z)).fit().params[1:],
    )


@call("Quantile regression", "statsmodels", MODERATE, tolerance=0.05)
def _(t):
    y = t.y["student_t"]
    return (
        lambda: cr.fit(t.Z, y, loss=cr.Quantile(0.8)).coef,
        lambda: sm.QuantReg(y, sm.add_constant(t.Z)).fit(0.8).params[1:],
    )


@call("100 steps of gradient descent", "NumPy", tolerance=1e-5)
def _(t):
    y, X = t.y["gaussian"], t.Z
    solver = cr.GradientDescent(
        learning_rate=0.01, momentum=0, max_epochs=100, tol=None, standardize=False
    )

    def peer():
        coef = np.zeros(X.shape[1])
        for _ in range(100):
            coef -= 0.01 / t.rows * (X.T @ (X @ coef - y))
        return coef

    return lambda: cr.fit(X, y, solver=solver, intercept=False, check=False).coef, peer


def estimators(work, ours, theirs, family, method):
    """Our estimator and scikit-learn's, to fit and to predict."""

    @call(f"scikit-learn's interface: fit {work}", "scikit-learn", tolerance=1e-3)
    def _(t):
        y = t.y[family]
        return lambda: ours().fit(t.Z, y).coef_, lambda: theirs().fit(t.Z, y).coef_

    def predictions(rows, sizes):
        @call(f"scikit-learn's interface: `{method}` of {rows}", "scikit-learn", sizes, 1e-3)
        def _(t):
            X = pd.DataFrame(t.Z, columns=t.names)
            new = X if rows == "a frame" else X[:1]
            mine, other = (getattr(one().fit(X, t.y[family]), method) for one in (ours, theirs))
            return lambda: mine(new), lambda: other(new)

    predictions("a frame", ("small", "real", "large"))
    predictions("one row", ("small",))


estimators(
    "a regressor", credibly.sklearn.Regressor, linear_model.LinearRegression, "gaussian", "predict"
)
estimators(
    "a classifier",
    lambda: credibly.sklearn.Classifier(prior=cr.Prior(coef=cr.Normal(0, 1))),
    lambda: linear_model.LogisticRegression(**NEWTON),
    "binomial",
    "predict_proba",
)


def of_sparse_counts(t, y, scale):
    rng = np.random.default_rng(t.rows)
    words = (rng.zipf(1.3, (t.rows, 40)) + 3 * y[:, None].astype(int)) % 20_000
    X = sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 40, words.ravel())))
    X = preprocessing.normalize(X)
    ours = credibly.sklearn.Classifier(prior=cr.Prior(coef=cr.Normal(0, scale)))
    theirs = linear_model.LogisticRegression(tol=1e-6, max_iter=1000)
    return lambda: ours.fit(X, y).predict_proba(X), lambda: theirs.fit(X, y).predict_proba(X)


@call("A classifier of sparse counts", "scikit-learn", ("small", "medium"), tolerance=0.02)
def _(t):
    return of_sparse_counts(t, t.y["binomial"], 1)


@call(
    "A classifier of sparse counts, in four classes",
    "scikit-learn",
    ("small", "medium"),
    tolerance=0.02,
)
def _(t):
    return of_sparse_counts(
        t, 2 * t.y["binomial"] + (t.y["gaussian"] > np.median(t.y["gaussian"])), 2**0.5
    )
