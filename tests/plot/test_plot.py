import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_the_plot_holds_the_data_the_line_and_both_bands(data, verb):
    x, y = data[0][:, 0], data[1]
    result = verb(x, y)
    ax = result.plot.fit(level=0.9, span=(-4, 4))
    points, *bands = ax.collections
    assert_allclose(points.get_offsets(), np.column_stack([x, y]))
    assert_allclose(ax.lines[0].get_ydata(), result.predict(ax.lines[0].get_xdata()))
    for band, noise in zip(bands, [False, True], strict=True):
        vertices = band.get_paths()[0].vertices
        assert_allclose(
            np.unique(vertices[vertices[:, 0] == 4, 1]),
            result.predictive(4, noise).interval(0.9)[0],
        )


def test_other_predictors_are_held_at_their_means(data):
    X, y = data
    fit = cr.fit(pd.DataFrame(X, columns=["a", r"$\cost$", "c"]), y)
    ax = fit.plot.fit(r"$\cost$")
    along, adjusted = ax.collections[0].get_offsets().T
    assert_allclose(adjusted - np.interp(along, *ax.lines[0].get_data()), fit.residuals)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"$\cost$"


def test_updates_add_their_rows_and_many_rows_are_sampled(rng):
    x, y = rng.normal(size=(2, 20_000))
    post = cr.posterior(x[:10], y[:10]).update(x[10:30], y[10:30])
    assert len(post.plot.fit().collections[0].get_offsets()) == 30
    assert (
        post.update(x[30:], y[30:])
        .plot.fit()
        .get_legend_handles_labels()[1][0]
        .endswith("of 20,000 rows")
    )


@pytest.fixture(scope="module", params=["auto", "nuts", "sample"])
def beliefs(request):
    names = ["intercept", r"$\cost$", "sigma"]
    if request.param == "sample":
        return cr.sample(
            lambda x: -0.5 * x @ x, np.ones(3), names=names, bounds={"sigma": (0, None)}, seed=0
        )
    x = np.linspace(0, 1, 12)
    return cr.posterior(pd.DataFrame({names[1]: x}), np.sin(9 * x), method=request.param, seed=0)


def test_traces_hold_each_chain(beliefs):
    panels = beliefs.plot.trace()
    panels[0].figure.canvas.draw()
    assert tuple(panel.get_ylabel() for panel in panels) == beliefs.names
    assert_allclose([line.get_ydata() for line in panels[1].lines], beliefs.draws[..., 1])


def test_ranks_are_among_all_chains(beliefs):
    (panel,) = beliefs.plot.rank("sigma")
    ranks = (stats.rankdata(beliefs.draws[..., 2]).reshape(4, -1) - 0.5) / 4000
    expected = [np.histogram(chain, 20, (0, 1), density=True)[0] for chain in ranks]
    assert_allclose([steps.get_data().values for steps in panel.patches[1:]], expected)


def test_densities_hold_nearly_all_the_mass(beliefs):
    given = pyplot.subplots(1, 3)[1]
    assert list(beliefs.plot.density(ax=given)) == list(given)
    for panel in given:
        assert np.trapezoid(*panel.lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.01)
    with pytest.raises(cr.InputError, match="3 axes"):
        beliefs.plot.density(ax=given[0])


def test_pairs_and_forests(beliefs):
    panels = beliefs.plot.pair(["sigma", 1])
    assert_allclose(panels[1, 0].collections[0].get_offsets()[0], beliefs.draws[0, 0, [2, 1]])
    assert (panels[1, 0].get_xlabel(), panels[1, 0].get_ylabel()) == ("sigma", beliefs.names[1])
    ax = beliefs.plot.forest(level=0.8)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], beliefs.interval(0.8))
    assert tuple(text.get_text() for text in ax.get_yticklabels()) == beliefs.names
    for figure in ax.figure, panels[0, 0].figure:
        figure.canvas.draw()


def test_a_name_that_two_parameters_share_picks_neither(data):
    X, y = data
    fit = cr.fit({"intercept": X[:, 0]}, y, solver=cr.GradientDescent(keep_path=True))
    with pytest.raises(cr.InputError, match="More than one parameter is named 'intercept'"):
        fit.plot.path("intercept", 1)
    assert_allclose(fit.plot.path(0, 1).lines[0].get_xydata()[-1], fit.params)


def test_a_missing_extra_names_the_install_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(cr.MissingExtraError, match="pip install"):
        cr.fit(*data).plot.fit()


@pytest.mark.parametrize("saved", [False, True])
def test_a_curve_for_each_value_of_an_indicator(rng, saved, tmp_path):
    table = {"iq": rng.normal(size=50), "hs": np.arange(50) % 2, "y": rng.normal(size=50)}
    fit = cr.fit("y ~ iq * hs", table)
    fit.save(tmp_path / "fit")
    lines = (cr.load(tmp_path / "fit") if saved else fit).plot.effect("iq", by="hs").lines
    assert [line.get_label() for line in lines] == ["0", "1"]
    x, y = lines[1].get_data()
    assert np.allclose(y, fit.predict({"iq": x, "hs": 1}))
