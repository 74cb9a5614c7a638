"""The maxima and their errors, against likelihoods that are written out in NumPy."""

import numpy as np
import pandas as pd
import pytest
from grouped_data import assert_same, indicators, make_table, with_ones
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import credibly as cr

TABLE = make_table()
RESPONSES = {
    "gaussian": "y",
    "student_t": "heavy",
    "binomial": "won",
    "poisson": "count",
    "negative_binomial": "spread",
    "gamma": "amount",
}
TABLE["heavy"] = TABLE.y + np.random.default_rng(0).standard_t(3, len(TABLE))
TABLE["spread"] = np.random.default_rng(0).poisson(3 * TABLE.amount)
DENSITIES = {
    "student_t": lambda y, linear, sigma, df: stats.t.logpdf(y, df, linear, sigma),
    "binomial": lambda y, linear: special.log_expit((2 * y - 1) * linear),
    "poisson": lambda y, linear: stats.poisson.logpmf(y, np.exp(linear)),
    "negative_binomial": lambda y, linear, dispersion: stats.nbinom.logpmf(
        y, 1 / dispersion, 1 / (1 + dispersion * np.exp(linear))
    ),
    "gamma": lambda y, linear, shape: stats.gamma.logpdf(y, shape, scale=np.exp(linear) / shape),
}


def newton(log_likelihood, point, step=1e-3):
    """The standard errors at a point, and how many of them it is from the maximum."""
    axes, f = step * np.eye(len(point)), lambda move: log_likelihood(point + move)
    gradient = np.array([f(a) - f(-a) for a in axes]) / (2 * step)
    rises = [[f(a + b) - f(a - b) - f(b - a) + f(-a - b) for b in axes] for a in axes]
    cov = np.linalg.inv(-np.array(rises) / (2 * step) ** 2)
    assert np.all(np.linalg.eigvalsh(cov) > 0)
    return np.sqrt(np.diag(cov)), np.sqrt(gradient @ cov @ gradient)


def gaussian_likelihood(table, groups, restricted):
    """Of sigma and then each group's lower-triangular factor, at the best coefficients."""
    X, y = with_ones(table.x), table.y.to_numpy()
    shared = [np.equal.outer(*[table[name].to_numpy()] * 2) for name in groups]

    def at(point):
        V, rest = point[0] ** 2 * np.eye(len(y)), point[1:]
        for is_shared, z in zip(shared, groups.values(), strict=True):
            factor, places = np.zeros([z.shape[1]] * 2), np.tril_indices(z.shape[1])
            factor[places], rest = np.split(rest, [len(places[0])])
            V += is_shared * (z @ factor @ (z @ factor).T)
        solved = np.linalg.solve(V, np.column_stack([X, y]))
        precision, pull = np.hsplit(X.T @ solved, [-1])
        squares = y @ solved[:, -1] - np.vdot(pull, np.linalg.solve(precision, pull))
        of_coefficients = restricted * np.linalg.slogdet(precision / (2 * np.pi))[1]
        return -(np.linalg.slogdet(2 * np.pi * V)[1] + squares + of_coefficients) / 2

    return at


def factors(fit):
    roots = [np.linalg.cholesky(one.cov) for one in fit.groups.values()]
    return np.concatenate([root[np.tril_indices(len(root))] for root in roots])


def crossed(rng, rows, levels, sds):
    table = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    table["linear"] = 0.3 + 0.5 * table.x
    for name, count, sd in zip("gh", levels, sds, strict=True):
        table[name] = rng.permutation(rows) % count
        table["linear"] += rng.normal(0, sd, count)[table[name]]
    return table


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_crossed_and_correlated_gaussian_terms(method):
    table = TABLE[:150]
    fit = cr.fit("y ~ x + (x | g) + (1 | h)", table, method=method)
    groups = {"g": with_ones(table.x), "h": np.ones((150, 1))}
    exact, point = gaussian_likelihood(table, groups, method == "reml"), [fit.sigma, *factors(fit)]
    assert fit.log_likelihood == pytest.approx(exact(np.array(point)), abs=1e-8)
    assert newton(exact, np.array(point))[1] < 2e-4


def test_a_factor_whose_dense_part_has_several_panels(rng):
    table = crossed(rng, 900, (170, 150), (1, 0.7))
    table["y"] = rng.normal(table.linear)
    fit = cr.fit("y ~ x + (1 | g) + (1 | h)", table)
    exact = gaussian_likelihood(table, dict.fromkeys("gh", np.ones((900, 1))), True)
    point = np.array([fit.sigma, *factors(fit)])
    assert fit.log_likelihood == pytest.approx(exact(point), abs=1e-8)
    # A standard error is about 0.05, so this is a thousandth of one.
    assert all(abs(exact(point + a) - exact(point - a)) < 2e-4 * 0.02 for a in 1e-4 * np.eye(3))


@pytest.mark.parametrize("seed", range(6))
def test_no_search_from_elsewhere_beats_a_fit_to_small_unbalanced_groups(seed):
    rng = np.random.default_rng(seed)
    table = crossed(rng, 40, (5, 4), (0.3, 0.1))
    table = table.assign(g=np.repeat(range(5), [22, 11, 4, 2, 1]), y=rng.normal(table.linear))
    fit = cr.fit("y ~ x + (x | g) + (z | h)", table, method="ml")
    exact = gaussian_likelihood(table, {"g": with_ones(table.x), "h": with_ones(table.z)}, False)
    searches = [optimize.minimize(lambda p: -exact(p), p) for p in rng.uniform(0.3, 1, (2, 7))]
    assert fit.is_singular
    assert fit.log_likelihood == pytest.approx(-min(one.fun for one in searches), abs=1e-5)


def normal_grid(count):
    nodes = np.linspace(-6, 6, count)
    return nodes, special.log_softmax(-(nodes**2) / 2)


@pytest.mark.parametrize(
    ("family", "effects"), [*((family, "1") for family in DENSITIES), ("binomial", "x")]
)
def test_one_group_is_integrated_exactly(family, effects):
    fit = cr.fit(f"{RESPONSES[family]} ~ x + ({effects} | g)", TABLE, family=family)
    X, y, group = with_ones(TABLE.x), TABLE[[RESPONSES[family]]].to_numpy(), fit.groups["g"]
    k, by_level = len(group.sd), indicators(TABLE.g, group.levels, X[:, :1]).T
    grid = normal_grid(101 if k == 1 else 31)
    nodes, logs = (np.reshape(np.meshgrid(*[one] * k), (k, -1)) for one in grid)

    def exact(point):
        coef, entries, auxiliaries = np.split(point, [2, 2 + k * (k + 1) // 2])
        factor = np.zeros((k, k))
        factor[np.tril_indices(k)] = entries
        linear = (X @ coef)[:, None] + X[:, :k] @ factor @ nodes
        each = by_level @ DENSITIES[family](y, linear, *np.exp(auxiliaries))
        return special.logsumexp(each + logs.sum(axis=0), axis=1).sum()

    point = np.r_[fit.params, factors(fit), np.log([*fit.auxiliaries.values()])]
    errors, distance = newton(exact, point)
    assert fit.method == "quadrature"
    assert fit.log_likelihood == pytest.approx(exact(point), abs=1e-4)
    assert distance < 1e-3
    assert_allclose(fit.stderr, errors[:2], rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "sds"), [("binomial", (1, 2)), ("binomial", (4, 6)), ("student_t", (1, 1.5))]
)
def test_tiny_nested_groups_against_nested_quadrature(family, sds):
    rng, outer, inner = np.random.default_rng(1), np.arange(600) // 12, np.arange(600) // 2
    x = rng.normal(size=600)
    linear = x + rng.normal(0, sds[0], 50)[outer] + rng.normal(0, sds[1], 300)[inner]
    is_binary = family == "binomial"
    y = 1.0 * (linear > rng.logistic(size=600)) if is_binary else linear + rng.standard_t(2, 600)
    table = {"y": y, "x": x, "g": outer, "h": inner}
    fit = cr.fit("y ~ x + (1 | g) + (1 | h)", table, family=family)
    # Both effects lie on even grids, and their sum does too.
    sums, shared = np.linspace(-9, 9, 141) * np.hypot(*sds), np.linspace(-7, 7, 61) * sds[0]

    def exact(point):
        linear = (point[0] + point[1] * x)[:, None] + sums
        each = DENSITIES[family](y[:, None], linear, *np.exp(point[4:]))
        given = special.softmax(-(((sums[:, None] - shared) / point[3]) ** 2) / 2, axis=0)
        of_inner = np.log(np.exp(each.reshape(300, 2, -1).sum(axis=1)) @ given)
        prior = special.log_softmax(-((shared / point[2]) ** 2) / 2)
        return special.logsumexp(of_inner.reshape(50, 6, -1).sum(axis=1) + prior, axis=1).sum()

    point = np.r_[fit.params, factors(fit), np.log([*fit.auxiliaries.values()])]
    errors, distance = newton(exact, point)
    assert fit.method == "expectation propagation"
    assert fit.log_likelihood == pytest.approx(exact(point), abs=0.05)
    assert distance < 0.05
    assert_allclose(fit.stderr, errors[:2], rtol=0.03)


def test_crossed_binary_rows_against_integration_over_the_smaller_group(rng):
    """Given the four effects of h, the levels of g are independent. Those four are sampled."""
    table = crossed(rng, 450, (150, 4), (2.5, 1))
    table["y"] = 1.0 * (table.linear > rng.logistic(size=450))
    table = table.sort_values("g")
    fit = cr.fit("y ~ x + (1 | g) + (1 | h)", table, family="binomial")
    group, (nodes, logs) = fit.groups["h"], normal_grid(25)
    normals = stats.norm.ppf(stats.qmc.Sobol(4, seed=0).random(512))
    spread = 1.5 * group.effect_sds[:, 0]
    draws = group.effects[:, 0] + spread * normals
    proposal = stats.norm.logpdf(draws, group.effects[:, 0], spread).sum(axis=1)
    x, signs = table.x.to_numpy(), 2 * table.y.to_numpy()[:, None] - 1

    def exact(point):
        linear = (point[0] + point[1] * x + draws[:, table.h])[..., None] + point[2] * nodes
        each = 1 / (1 + np.exp(-signs * linear)).reshape(-1, 150, 3, 25).prod(axis=2)
        prior = stats.norm.logpdf(draws, 0, point[3]).sum(axis=1)
        of_draws = np.log(each @ np.exp(logs)).sum(axis=1) + prior - proposal
        return special.logsumexp(of_draws) - np.log(len(draws))

    point = np.r_[fit.params, factors(fit)]
    errors, distance = newton(exact, point)
    assert fit.method == "expectation propagation"
    assert fit.log_likelihood == pytest.approx(exact(point), abs=0.1)
    assert distance < 0.1
    assert_allclose(fit.stderr, errors[:2], rtol=0.05)


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g) + (1 | h)"])
@pytest.mark.parametrize("method", ["auto", "laplace"])
def test_families_at_their_limits(terms, method, rng):
    mean = TABLE.g / 20 + (TABLE.g % 4) * TABLE.x / 3 + (TABLE.h > "w")
    table = TABLE.assign(y=mean + rng.uniform(-4, 4, 300), n=rng.binomial(9, special.expit(mean)))
    fit = cr.fit(f"y ~ x + {terms}", table, family="student_t", method=method)
    limit = cr.fit(f"y ~ x + {terms}", table, method="ml")
    assert fit.auxiliaries["df"] == np.inf
    assert fit.log_likelihood == pytest.approx(limit.log_likelihood, abs=1e-4)
    assert_allclose(fit.params / limit.stderr, limit.params / limit.stderr, atol=0.01)
    fit = cr.fit(f"n ~ x + {terms}", table, family="negative_binomial", method=method)
    assert fit.dispersion == 0
    limit = cr.fit(f"n ~ x + {terms}", table, family="poisson", method=method)
    assert fit.log_likelihood == pytest.approx(limit.log_likelihood, abs=1e-5)
    assert_allclose(fit.interval(), limit.interval(), atol=1e-4)


def test_a_search_that_passes_the_gaussian_limit_comes_back():
    formula = "y ~ x + (z + x | g) + (1 | h) + (1 | f)"
    fit = cr.fit(formula, TABLE, family="student_t", weights="w")
    limit = cr.fit(formula, TABLE, family="student_t", weights="w", method="laplace")
    assert 0 < fit.log_likelihood - limit.log_likelihood < 0.1


@pytest.mark.parametrize("terms", ["(x | g)", "(x | g) + (1 | h)"])
@pytest.mark.parametrize("family", RESPONSES)
def test_units_origin_and_order_change_nothing(family, terms, rng):
    formula = f"{RESPONSES[family]} ~ x + z + {terms}"
    fit = cr.fit(formula, TABLE, family=family, method="ml")
    moved = TABLE.assign(x=2010 + 3 * TABLE.x, z=1e-7 * TABLE.z, g=-TABLE.g)
    other = cr.fit(formula, moved.iloc[rng.permutation(300)], family=family, method="ml")
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-5)
    assert_allclose(other.stderr[1:] * [3, 1e-7], fit.stderr[1:], rtol=1e-3)
    assert_allclose(other.predict_linear(moved), fit.predict_linear(TABLE), atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "terms", "family"),
    [
        (140_000, "(x | h)", "gaussian"),
        (20_000, "(1 | g) + (1 | h)", "gaussian"),
        (20_000, "(1 | g)", "binomial"),
        (20_000, "(1 | g) + (1 | h)", "binomial"),
    ],
)
def test_threads_change_no_bits(rows, terms, family, rng):
    table = crossed(rng, rows, (5000, 300 if family == "gaussian" else 20), (2, 1))
    table["y"] = 1.0 * (table.linear > rng.logistic(size=rows))
    one, two = (cr.fit(f"y ~ x + {terms}", table, family=family, threads=n) for n in (1, 3))
    assert_array_equal(one.interval(), two.interval())
    assert_array_equal(one.fitted, two.fitted)


def test_sums_in_parts_are_those_of_a_stream(rng):
    table = crossed(rng, 140_001, (50, 2), (1, 0))
    table["y"] = rng.normal(table.linear + table.g % 3 * table.x)
    total = cr.SufficientStatistics.from_data("y ~ x + (x | g)", table[:60_000])
    for part in table[60_000:100_000], table[100_000:]:
        total += cr.SufficientStatistics.from_data(part, like=total)
    assert_same(cr.fit("y ~ x + (x | g)", table), cr.fit(total))
