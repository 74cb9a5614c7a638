"""The examples run, and say what they should."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_example(name):
    variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert Path(f"{name}.png").stat().st_size > 10_000
    return variables


def test_the_taxi_recovers_its_fares():
    post = run_example("taxi")["post"]
    assert all(abs(post.mean[:2] - [6.6, 0.8]) < 3 * post.sd[:2])
    assert post.sd[0] < 0.05


def test_power_raises_the_price_of_a_car():
    assert run_example("car_prices")["post"].marginal("Horsepower").cdf(0) < 0.01


def test_arsenic_makes_households_switch_and_distance_deters_them():
    post = run_example("wells")["post"]
    assert (
        post.probability("arsenic", above=0) == post.probability("distance (100 m)", below=0) == 1
    )


def test_counties_of_few_houses_are_pooled_the_most():
    variables = run_example("radon")
    county = variables["post"].groups["county"]
    few, many = (county.effect_sds[county.levels.index(one), 0] for one in ("MURRAY", "ST LOUIS"))
    assert many < 0.7 * few
    assert variables["comparison"].best == "by county"


def test_the_penguins_components_are_their_species():
    variables = run_example("penguins")
    assert variables["comparison"].best == "3"
    assert variables["counts"].max().sum() > 0.95 * 344


def test_the_market_is_turbulent_in_the_autumn_of_1997():
    variables = run_example("regimes")
    chances = variables["post"].probabilities()[:, variables["turbulent"]]
    assert chances[abs(variables["years"] - 1997.82) < 0.02].min() > 0.95


def test_each_trait_has_its_own_factor():
    factors = abs(run_example("personality")["fit"].loadings).argmax(axis=1).reshape(5, 5)
    assert (factors == factors[:, :1]).all()
    assert len(set(factors[:, 0])) == 5


def test_both_ways_of_pricing_agree():
    variables = run_example("insurance")
    assert variables["in_two_parts"] == pytest.approx(variables["directly"].mean, rel=0.25)


def test_tenants_with_influence_are_more_satisfied():
    variables = run_example("ratings")
    assert variables["post"].probability("influence[T.High]", above=0) == 1
    assert variables["comparison"].best == "ordinal"


def test_women_live_longer_with_lung_cancer():
    variables = run_example("survival")
    assert variables["comparison"].best == "weibull"
    assert variables["after_a_year"] == pytest.approx([0.37, 0.55], abs=0.03)


def test_the_coins_modes_follow_their_priors():
    assert run_example("coin")["modes"] == pytest.approx(
        [3 / 4, 2.5 / 3, 2.5 / 4.5, 4 / 6, 4 / 6.5]
    )


def test_the_village_is_nearer_one_half_than_its_sample():
    post = run_example("village")["post"]
    assert (post.mle, post.map) == pytest.approx((0.8, 57 / 108))


def test_heights_move_from_the_prior_to_the_sample():
    shares = run_example("heights")["shares"]
    assert shares == pytest.approx([n / (n + 49 / 9) for n in (1, 3, 10, 30, 300)])


def test_the_new_page_probably_converts_better():
    variables = run_example("ab_test")
    assert 0.9 < variables["new"].probability_above(variables["old"]) < 0.99


def test_the_evidence_resists_overfitting():
    variables = run_example("curve")
    assert variables["degree"] in (3, 4, 5)
    assert variables["errors"]["least squares"] > 3 * variables["errors"]["posterior"]
    assert variables["widths"][0] > 1.5 * variables["widths"][1]


def test_descent_meets_the_normal_equations():
    variables = run_example("gradient_descent")
    assert variables["automatic"].params == pytest.approx(variables["exact"].params, rel=1e-6)
