"""Plots of mixtures, hidden Markov models and factor analyses."""

from typing import Any, cast

import numpy as np

from credibly.errors import InputError, UndefinedError, abridged
from credibly.latent.observations import Observations
from credibly.numeric import LOG_ROOT_TWO_PI, Array
from credibly.options import fraction, position, several, whole_number
from credibly.plot.canvas import (
    AS_TYPED,
    DATA_COLOUR,
    GUIDE_COLOUR,
    MAX_POINTS,
    MODEL_COLOUR,
    Axes,
    axes,
    dots,
    grid,
    label,
    legend,
)
from credibly.plot.draws import DrawPlots
from credibly.results.joint import JointPosterior
from credibly.tables.text import label_text
from credibly.types import TableLike

# Loadings below this are too small to print.
SALIENT = 0.3
MAX_LABELS = 100


class LatentPlots(DrawPlots):
    """Each plot draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, result: Any) -> None:
        self._result = result

    @property
    def _joint(self) -> JointPosterior:  # type: ignore[override]
        if not isinstance(self._result, JointPosterior):
            raise UndefinedError("A fit has no draws to plot. Use posterior().")
        return self._result

    def history(self, *, ax: "Axes | None" = None) -> Axes:
        """The objective along the winning start's climb."""
        history, ax = self._result.history, axes(ax)
        ax.plot(history, ".-", color=MODEL_COLOUR)
        text = "log-likelihood" if self._result.prior is None else "log-likelihood plus log prior"
        label(ax, "steps kept", "lower bound" if isinstance(self._result, JointPosterior) else text)
        return ax

    def _rows(self, X: Any) -> Observations:
        rows: Observations = self._result.read(X, None if X is None else "integrate")
        return rows


class MixturePlots(LatentPlots):
    def components(
        self,
        columns: Any = None,
        *,
        X: TableLike | None = None,
        level: float = 0.95,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The components over the rows: their densities in one column, or ellipses in two.

        By default they are the first two columns, and the training rows. Each ellipse holds `level`
        of its component.
        """
        names, level = self._result.columns, fraction("level", level)
        chosen = range(min(len(names), 2)) if columns is None else several(columns)
        chosen = [position(one, names, "column") for one in chosen]
        if len(chosen) not in (1, 2):
            raise InputError(f"columns must be one or two of {abridged(names)}.")
        rows, ax = self._rows(X), axes(ax)
        if len(chosen) == 1:
            self._densities(rows, chosen[0], ax)
        else:
            self._ellipses(rows, chosen, level, ax)
        label(ax, names[chosen[0]], names[chosen[1]] if chosen[1:] else "density")
        legend(ax)
        return ax

    __call__ = components

    def _name(self, k: int) -> str:
        return f"component {k} ({self._result.weights[k]:.0%})"

    def _densities(self, rows: Observations, j: int, ax: Axes) -> None:
        result, seen = self._result, ~np.isnan(rows.x[:, j])
        values, weights = rows.x[seen, j], rows.weights[seen]
        # Bins narrower than the values' own steps would be empty by turns.
        step = np.diff(np.unique(values), append=np.inf).min()
        step = step if np.isfinite(step) else 1.0
        width = step * np.ceil(np.ptp(values) / min(2 * np.sqrt(weights.sum()), 80) / step + 1e-9)
        edges = values.min() - step / 2 + width * np.arange(np.ptp(values) / width + 2)
        ax.hist(
            values,
            edges.tolist(),
            weights=weights,
            density=True,
            color="0.85",
            histtype="stepfilled",
        )
        means, sds = result.means[:, j], np.sqrt(result.covariances[:, j, j])
        along = np.sort(np.ravel(means + np.outer(np.linspace(-4, 4, 161), sds)))
        logs = -0.5 * ((along[:, None] - means) / sds) ** 2 - LOG_ROOT_TWO_PI
        densities = np.exp(logs) * result.weights / sds
        for k, density in enumerate(densities.T):
            ax.plot(along, density, color=f"C{k}", label=self._name(k))
        ax.plot(along, densities.sum(axis=1), "--", color=DATA_COLOUR, linewidth=1, label="mixture")
        ax.set_xlim(edges[0] - 3 * width, edges[-1] + 2 * width)

    def _ellipses(self, rows: Observations, pair: list[int], level: float, ax: Axes) -> None:
        result, x = self._result, np.asarray(rows.x[:: -(-len(rows.x) // MAX_POINTS)])
        likeliest = result.predict(x, missing="integrate")
        dots(ax, x[:, pair[0]], x[:, pair[1]], "_nolegend_").set_color([f"C{k}" for k in likeliest])
        angles = np.linspace(0, 2 * np.pi, 200)
        circle = np.sqrt(-2 * np.log1p(-level)) * np.array([np.cos(angles), np.sin(angles)])
        for k, (mean, covariance) in enumerate(zip(result.means, result.covariances, strict=True)):
            sds = np.sqrt(np.diag(covariance)[pair])
            rho = covariance[*pair] / sds.prod()
            root = sds[:, None] * [[1, 0], [rho, np.sqrt(max(1 - rho**2, 0))]]
            ax.plot(*(mean[pair, None] + root @ circle), color=f"C{k}", label=self._name(k))


class MarkovPlots(LatentPlots):
    def states(
        self,
        column: str | int = 0,
        *,
        X: TableLike | None = None,
        times: Any = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """One sequence, shaded by the probability of each state.

        By default it is the first sequence of the training rows. `times` labels its rows.
        """
        result, rows = self._result, self._rows(X)
        x, j = _first_sequence(rows), position(column, result.columns, "column")
        along = np.arange(len(x)) if times is None else np.asarray(times)
        if along.shape != (len(x),):
            raise InputError(f"times must have one value for each of the {len(x):,} rows.")
        # A long sequence is shaded by the averages of runs of rows.
        starts = np.arange(0, len(x), -(-len(x) // MAX_POINTS))
        shares = np.add.reduceat(result.smoothed(x), starts)
        tops, ax = np.cumsum(shares, axis=1) / shares.sum(axis=1, keepdims=True), axes(ax)
        for k, top in enumerate(tops.T):
            shade: Any = {"color": f"C{k}", "alpha": 0.3, "linewidth": 0, "label": f"state {k}"}
            bottom, height = tops[:, k - 1] if k else 0, ax.get_xaxis_transform()
            ax.fill_between(along[starts], bottom, top, step="mid", transform=height, **shade)
        self._draw(ax, along, x[:, j], j)
        ax.margins(x=0)
        which = " of the first sequence" * (len(x) < len(rows.x))
        label(ax, f"{'row' if times is None else 'time'}{which}", ax.get_ylabel())
        legend(ax)
        return ax

    __call__ = states

    def forecast(
        self,
        steps: int = 20,
        column: str | int = 0,
        *,
        X: TableLike | None = None,
        level: float = 0.95,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The end of a sequence, and then the forecast's mean and its intervals."""
        if self._result.model.kind == "categorical":
            raise UndefinedError("Classes have no intervals. forecast() gives their probabilities.")
        ahead, x = self._result.forecast(X, steps), _first_sequence(self._rows(X))
        j, ax = position(column, self._result.columns, "column"), axes(ax)
        along, shown = np.arange(len(x) + steps), max(4 * whole_number("steps", steps), 50)
        self._draw(ax, along[: len(x)][-shown:], x[-shown:, j], j)
        for share in level, 0.5:
            ends = np.reshape(ahead.interval(share), (steps, -1, 2))[:, j].T
            band: Any = {"color": MODEL_COLOUR, "alpha": 0.2 if share == level else 0.4}
            ax.fill_between(along[-steps:], *ends, linewidth=0, label=f"{100 * share:g}%", **band)
        mean = np.reshape(ahead.mean, (steps, -1))[:, j]
        ax.plot(along[-steps:], mean, color=MODEL_COLOUR, label="mean")
        label(ax, "row", ax.get_ylabel())
        legend(ax)
        return ax

    def _draw(self, ax: Axes, along: Any, series: Array, j: int) -> None:
        result, width = self._result, 1.0 if len(series) < 500 else 0.5
        if result.model.kind == "categorical":
            ax.plot(along, series, "o", color=DATA_COLOUR, markersize=3 * width, clip_on=False)
            ax.set_yticks(
                range(len(result.classes)), [*map(label_text, result.classes)], **AS_TYPED
            )
        else:
            # A value between two gaps has no line to show it.
            style = ".-" if np.isnan(series).any() else "-"
            ax.plot(along, series, style, color=DATA_COLOUR, linewidth=width, markersize=3 * width)
        label(ax, "", result.columns[j])


def _first_sequence(rows: Any) -> Array:
    count = rows.counts[0]
    first = slice(count) if rows.positions is None else rows.positions[:count]
    return cast(Array, rows.x[first])


class FactorPlots(LatentPlots):
    def loadings(self, *, ax: "Axes | None" = None) -> Axes:
        """The loadings as a heat map, with those beyond 0.3 printed."""
        loadings, names = self._result.loadings, self._result.columns
        count, factors = loadings.shape
        inches = 3 + 0.7 * min(factors, 15), 1 + 0.22 * min(count, MAX_LABELS)
        ax = grid(1, 1, inches)[0, 0] if ax is None else ax
        image = ax.imshow(loadings, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        for j, f in np.argwhere((np.abs(loadings) >= SALIENT) & (count <= MAX_LABELS)):
            colour = "white" if abs(loadings[j, f]) > 0.6 else "black"
            ax.text(f, j, f"{loadings[j, f]:.2f}", ha="center", va="center", color=colour, size=8)
        stride = -(-count // MAX_LABELS)
        ax.set_yticks(range(0, count, stride), names[::stride], **AS_TYPED)
        ax.set_xticks(range(factors))
        ax.figure.colorbar(image, ax=ax, label="loading")
        label(ax, "factor", "")
        return ax

    __call__ = loadings

    def scree(self, *, ax: "Axes | None" = None) -> Axes:
        """The eigenvalues of the correlations, beside those of independent columns (Horn, 1965)."""
        eigenvalues, ax = self._result.eigenvalues, axes(ax)
        places = np.arange(1, len(eigenvalues) + 1)
        chance = _chance_eigenvalues(self._result.n_rows, len(places))
        ax.plot(places, eigenvalues, "o-", color=MODEL_COLOUR, markersize=4, label="these columns")
        ax.plot(places, chance, "--", color=GUIDE_COLOUR, label="independent columns")
        ax.locator_params(axis="x", integer=True)
        label(ax, "rank", "eigenvalue of the correlations")
        legend(ax)
        return ax


def _chance_eigenvalues(rows: int, columns: int) -> Array:
    """Their means over some simulated tables, which Bartlett's decomposition spares the rows of."""
    generator, rank, found = np.random.default_rng(0), min(rows - 1, columns), []
    for _ in range(min(max(2000 // columns, 1), 100)):
        root = np.tril(generator.standard_normal((columns, rank)), -1)
        np.fill_diagonal(root, np.sqrt(generator.chisquare(rows - 1 - np.arange(rank))))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        found.append(np.linalg.eigvalsh(root @ root.T)[::-1])
    return np.asarray(np.mean(found, axis=0))
