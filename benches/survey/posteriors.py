"""Exact posteriors, distributions, and what people ask of draws."""

import arviz as az
import numpy as np
from scipy import integrate, linalg, special, stats
from survey import EVERY_SIZE, MODERATE, ONCE, call

import credibly as cr

KNOWN_SIGMA = cr.Prior(intercept=cr.Normal(0, 5), coef=cr.Normal(0, 5), sigma=1)
# Two sets of 4,000 draws agree to about this.
MONTE_CARLO = 0.15


def conjugate(X, y):
    """The mean and covariance under `KNOWN_SIGMA`, of columns that are centred."""
    X = np.column_stack([np.ones(len(X)), X])
    cov = np.linalg.inv(X.T @ X + np.eye(X.shape[1]) / 25)
    return cov @ (X.T @ y), cov


@call("Exact posterior, sigma known", "NumPy")
def _(t):
    y = t.y["gaussian"]

    def ours():
        post = cr.posterior(t.Z, y, prior=KNOWN_SIGMA)
        return post.mean, post.sd

    def peer():
        mean, cov = conjugate(t.Z, y)
        return mean, np.sqrt(np.diag(cov))

    return ours, peer


def over_sigma(X, y, prior):
    """The slopes' means under Normal priors, by quadrature over a half-Cauchy sigma."""
    X, y = (X - X.mean(axis=0)) * prior, y - y.mean()
    values, vectors = np.linalg.eigh(X.T @ X)
    along = vectors.T @ (X.T @ y)
    variance = (y @ y - along**2 @ (1 / values)) / len(y)
    variances = variance * np.exp(np.linspace(-8, 8, 100) * (2 / len(y)) ** 0.5)[:, None]
    means = along / (values + variances)
    logs = (means @ along - y @ y) / variances[:, 0] - np.log(values + variances).sum(axis=1)
    logs = (logs - (len(y) - len(values) - 2) * np.log(variances[:, 0])) / 2
    return prior * (vectors @ (special.softmax(logs - np.log1p(variances[:, 0])) @ means))


@call("Exact posterior, default priors", "NumPy", tolerance=0.01)
def _(t):
    y = t.y["gaussian"]
    return lambda: cr.posterior(t.X, y).coef, lambda: over_sigma(t.X, y, 10 * y.std() / t.scale)


@call("Exact posterior, a Cauchy intercept", "NumPy", ONCE, tolerance=0.05)
def _(t):
    y, prior = t.y["gaussian"], cr.Prior(intercept=cr.Cauchy(0, 10))
    return (
        lambda: cr.posterior(t.Z, y, prior=prior).coef,
        lambda: over_sigma(t.Z, y, 10 * y.std()),
    )


def updates(kind, rows):
    @call(f"`update` with one row of {kind}", "NumPy", ONCE)
    def _(t):
        X, y = rows(t), t.y["gaussian"]
        post, (mean, cov) = cr.posterior(X, y, prior=KNOWN_SIGMA), conjugate(t.Z, y)
        row = X[:1]

        def peer():
            x = np.r_[1, np.asarray(row)[0]]
            gain = cov @ x
            return mean + gain * (y[0] - x @ mean) / (1 + x @ gain)

        return lambda: post.update(row, y[:1]).mean, peer


updates("an array", lambda t: t.Z)
updates("a frame", lambda t: (t.frame[t.names] - t.X.mean(axis=0)) / t.scale)


@call("Exact posterior, `loo`", "NumPy", tolerance=1e-4)
def _(t):
    y = t.y["gaussian"]

    def peer():
        (mean, cov), X = conjugate(t.Z, y), np.column_stack([np.ones(t.rows), t.Z])
        rest = 1 - np.einsum("ij,ij->i", X @ cov, X)
        return -(np.log(2 * np.pi / rest) + (y - X @ mean) ** 2 / rest).sum() / 2

    return lambda: cr.posterior(t.Z, y, prior=KNOWN_SIGMA).loo().elpd, peer


@call("Exact posterior, the evidence", "SciPy")
def _(t):
    y = t.y["gaussian"]

    def peer():
        mean, cov = conjugate(t.Z, y)
        explained = mean @ linalg.solve(cov, mean)
        return (np.linalg.slogdet(cov / 25)[1] + explained - y @ y - t.rows * np.log(2 * np.pi)) / 2

    return lambda: cr.posterior(t.Z, y, prior=KNOWN_SIGMA).log_evidence, peer


def of_draws(work, peer_name, calls, sizes=MODERATE, tolerance=1e-3):
    """`calls` takes a logistic posterior, its draws by chain, its rows and its response."""

    @call(f"Logistic posterior, {work}", peer_name, sizes, tolerance)
    def _(t):
        # A peer holds draws by rows.
        X, y = t.Z[:10_000], t.y["binomial"][:10_000]
        post = cr.posterior(X, y, family="binomial", seed=0)
        return calls(post, post.draws, X, y)


def chances(draws, X):
    flat = draws.reshape(-1, draws.shape[-1])
    return special.expit(flat[:, :1] + flat[:, 1:] @ X.T)


def elpd(draws, X, y):
    logs = np.log(abs(1 - y - chances(draws, X))).reshape(*draws.shape[:2], -1)
    return az.loo(az.from_dict({"b": draws}, log_likelihood={"y": logs})).elpd_loo


def average_slopes(draws, X):
    p = chances(draws, X)
    return (p * (1 - p)).mean(axis=1) @ draws.reshape(len(p), -1)[:, 1:] / len(p)


def simulated_share(draws, X):
    p = chances(draws[:1], X)
    return (np.random.default_rng(0).random(p.shape) < p).mean()


of_draws(
    "`predict`",
    "NumPy",
    lambda post, draws, X, y: (lambda: post.predict(X), lambda: chances(draws, X).mean(axis=0)),
)
of_draws(
    "`predict` of one row",
    "NumPy",
    lambda post, draws, X, y: (lambda: post.predict(X[:1]), lambda: chances(draws, X[:1]).mean(0)),
    ONCE,
)
of_draws(
    "intervals for the mean",
    "NumPy",
    lambda post, draws, X, y: (
        lambda: post.predictive(X, noise=False).interval(),
        lambda: np.quantile(chances(draws, X), [0.025, 0.975], axis=0).T,
    ),
    tolerance=0.01,
)
of_draws(
    "`loo`",
    "ArviZ",
    lambda post, draws, X, y: (lambda: post.loo().elpd, lambda: elpd(draws, X, y)),
    ("small",),
)
of_draws(
    "average effects",
    "NumPy",
    lambda post, draws, X, y: (lambda: post.effect().estimate, lambda: average_slopes(draws, X)),
)
of_draws(
    "`simulate`",
    "NumPy",
    lambda post, draws, X, y: (
        lambda: post.simulate(draws=1000, seed=0).mean(),
        lambda: simulated_share(draws, X),
    ),
    tolerance=0.02,
)
of_draws(
    "a contrast",
    "NumPy",
    lambda post, draws, X, y: (
        lambda: post.contrast("x0 - x1").interval()[0],
        lambda: np.quantile(draws[..., 1] - draws[..., 2], [0.025, 0.975]),
    ),
    ONCE,
    0.01,
)
of_draws(
    "`hdi`",
    "ArviZ",
    lambda post, draws, X, y: (lambda: post.hdi(), lambda: az.hdi(draws, 0.95)),
    ONCE,
    MONTE_CARLO,
)
of_draws(
    "its table",
    "ArviZ",
    lambda post, draws, X, y: (
        lambda: np.asarray(post.table()["sd"]),
        lambda: az.summary({"b": draws}, round_to="none")["sd"].to_numpy(),
    ),
    ONCE,
)


def distribution(ours, peer, density="logpdf"):
    """Each method, beside SciPy's frozen distribution."""

    def method(name, theirs, values):
        @call(f"`{type(ours).__name__}.{name}`", "SciPy", ("small", "large"))
        def _(t):
            x = values(t.y["beta"])
            return lambda: getattr(ours, name)(x), lambda: getattr(peer, theirs)(x)

    def inside(chances):
        return np.resize(peer.ppf(chances[:50_000]), len(chances))

    method(density, density, inside)
    method("cdf", "cdf", inside)
    method("quantile", "ppf", np.asarray)

    @call(f"`{type(ours).__name__}.sample`", "SciPy", ("large",), tolerance=0.01)
    def _(t):
        rng = np.random.default_rng(0)
        return lambda: ours.sample(t.rows, seed=0).mean(), lambda: peer.rvs(t.rows, rng).mean()


distribution(cr.Normal(3, 2), stats.norm(3, 2))
distribution(cr.StudentT(5, 3, 2), stats.t(5, 3, 2))
distribution(cr.Gamma(3.5, 2), stats.gamma(3.5, scale=0.5))
distribution(cr.Beta(12.5, 30.5), stats.beta(12.5, 30.5))
distribution(cr.LogNormal(0, 0.5), stats.lognorm(0.5))
distribution(cr.Poisson(12), stats.poisson(12), "logpmf")
distribution(cr.Binomial(40, 0.3), stats.binom(40, 0.3), "logpmf")


@call("Beta posteriors of many proportions, with intervals", "SciPy", EVERY_SIZE)
def _(t):
    hits = t.y["poisson"][:100_000]
    trials = hits + t.y["negative_binomial"][:100_000]
    return (
        lambda: cr.Beta(1, 1).update(successes=hits, trials=trials).interval(),
        lambda: special.betaincinv(1 + hits, 1 + trials - hits, [[0.025], [0.975]]).T,
    )


def ab_test(work, ours, peer):
    """`peer` has the new rate's shapes and the old rate, and is averaged over the old rate."""

    @call(f"A/B test, {work}", "SciPy", ONCE, tolerance=1e-5)
    def _(t):
        a, b = t.rows // 2, 10 * t.rows
        old, new = cr.Beta(a, b), cr.Beta(a + 9, b)

        def by_quadrature():
            def weighted(x):
                logs = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)
                return np.exp(logs) * peer(a + 9, b, x)

            return integrate.fixed_quad(
                weighted, *special.betaincinv(a, b, [1e-12, 1 - 1e-12]), n=48
            )[0]

        return lambda: ours(new, old), by_quadrature


ab_test(
    "the probability of a gain",
    lambda new, old: new.probability_above(old),
    lambda a, b, x: 1 - special.betainc(a, b, x),
)
ab_test(
    "the probability of a lift of 5%",
    lambda new, old: 1 - new.lift(old).cdf(0.05),
    lambda a, b, x: 1 - special.betainc(a, b, 1.05 * x),
)
ab_test(
    "the expected loss",
    lambda new, old: new.expected_loss(old),
    lambda a, b, x: x * special.betainc(a, b, x) - a / (a + b) * special.betainc(a + 1, b, x),
)
