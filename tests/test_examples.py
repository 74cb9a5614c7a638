"""The examples and the documentation's code run, and say what they should."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text("utf-8")
]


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


def test_descent_meets_the_normal_equations():
    variables = run_example("gradient_descent")
    assert variables["automatic"].params == pytest.approx(variables["exact"].params, rel=1e-6)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_code_in_the_docs(page):
    """A page's blocks share their variables."""
    variables = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, page.name, "exec"), variables)
    assert "cr" in variables
