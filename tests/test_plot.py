import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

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


def test_a_missing_extra_names_the_install_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(cr.MissingExtraError, match="pip install"):
        cr.fit(*data).plot.fit()
