"""The fits and posteriors of mixtures and of hidden Markov models."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.finite_mixture import CountMixture, FiniteMixture
from credibly.errors import InputError, UndefinedError
from credibly.io.records import record
from credibly.latent.observations import Observations
from credibly.latent.states import StateModel
from credibly.latent.variables import free_entries
from credibly.numeric import Array, read_only
from credibly.options import fixed_seed, flag, whole_number
from credibly.results.latent import LatentFit, LatentPosterior, LatentResult
from credibly.results.summary import Columns, Summary, formatted, numbers
from credibly.types import Column, TableLike

if TYPE_CHECKING:
    from credibly.plot.latent import MarkovPlots, MixturePlots

FIT, POSTERIOR = "model reports outcome log_likelihood", "model reports outcome diagnostics mode"


@dataclass(frozen=True, eq=False, repr=False)
class StateResult(LatentResult):
    model: StateModel

    @property
    def means(self) -> Array:
        """By component or state, and column. For classes, their probabilities."""
        return self._mean_of("means")

    @property
    def covariances(self) -> Array:
        """A whole matrix for each component or state, whatever their structure."""
        model, (states, width) = self.model, self.means.shape
        if model.shape.is_dense:
            return np.broadcast_to(model.matrices(self._centre), (states, width, width))
        found = model.variances(self._centre)[..., None] * np.eye(width)
        if model.kind == "categorical":
            found -= self.means[..., None] * self.means[:, None] * (1 - np.eye(width))
        return read_only(found)

    def _simulated(self, starts: Array | None, length: int, count: int, seed: Any) -> Array:
        check_draw_count(count * length * len(self.columns))
        sizes = count, length, fixed_seed(seed)
        return self.model.core.simulate(self._some, starts, *sizes, self._execution)

    def _marginals(
        self, chances: Array, shape: tuple[int, ...], starts: Array | None
    ) -> Distribution:
        """From the states' `chances` by step and draw."""
        model, width = self.model, len(self.columns)
        means = model.variables["means"].of(self._some).reshape(-1, width)
        sds = np.sqrt(model.variances(self._some)).reshape(-1, width)
        weights = chances.reshape(len(chances), -1) / len(self._some)
        parts = shape, partial(self._simulated, starts, len(chances)), self._execution
        if model.kind == "poisson":
            return CountMixture(weights, means, None, *parts)
        return FiniteMixture(weights, means, sds, *parts)


class MixtureResult(StateResult):
    @property
    def weights(self) -> Array:
        """The components' shares of the rows."""
        return self._mean_of("weights")

    def probabilities(self, X: TableLike | None = None, *, missing: str | None = None) -> Array:
        """The probability that each row is from each component, averaged over any draws.

        Parameters
        ----------
        X, missing : optional
            As in `logpdf`.

        Returns
        -------
        ndarray
            Rows by components.
        """
        return self._predicted("table", self.read(X, missing))

    def predict(
        self, X: TableLike | None = None, *, missing: str | None = None
    ) -> NDArray[np.intp]:
        """Each row's likeliest component.

        Parameters
        ----------
        X, missing : optional
            As in `logpdf`.

        Returns
        -------
        ndarray
        """
        return np.asarray(self.probabilities(X, missing=missing).argmax(axis=1))

    def predictive(self) -> Distribution:
        """The distribution of each column in a new row. Its samples are whole rows."""
        chances = self.model.variables["weights"].of(self._some)[None]
        return self._marginals(chances, (len(self.columns),), None)

    def simulate(self, n: int, *, seed: int | None = None) -> Array:
        """New rows. From a posterior, each has its own draw of the parameters.

        Parameters
        ----------
        n : int
            How many.
        seed : int, optional
            Makes them repeatable.

        Returns
        -------
        ndarray
            Rows by columns.
        """
        return self._simulated(None, 1, whole_number("n", n, least=0), seed)

    @property
    def plot(self) -> "MixturePlots":
        """The plots, such as `plot.components()`, which `plot()` also draws."""
        from credibly.plot.latent import MixturePlots

        return MixturePlots(self)


class MarkovResult(StateResult):
    @property
    def initial(self) -> Array:
        """The probabilities of a sequence's first state."""
        return self._mean_of("initial")

    @property
    def transitions(self) -> Array:
        """Row i has the probabilities of the state that follows state i."""
        return self._mean_of("transitions")

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of a categorical model's classes, in the order of `means`."""
        if (classes := self.model.training.columns.classes) is None:
            raise UndefinedError('Only family="categorical" has classes.')
        return classes

    def probabilities(
        self,
        X: TableLike | None = None,
        *,
        filtered: bool = False,
        sequences: Column | None = None,
        missing: str | None = None,
    ) -> Array:
        """The probability of each state at each row, averaged over any draws.

        Parameters
        ----------
        X, sequences, missing : optional
            As in `logpdf`.
        filtered : bool
            Whether to use only the rows up to each one, and not its whole sequence.

        Returns
        -------
        ndarray
            Rows by states.
        """
        name = "filtered" if flag("filtered", filtered) else "table"
        return self._predicted(name, self.read(X, missing, sequences))

    def smoothed(self, x: Array) -> Array:
        """The same, for one sequence as the core reads it."""
        return self._predicted("table", Observations(x, None, True, np.array([len(x)])))

    def predict(
        self,
        X: TableLike | None = None,
        *,
        sequences: Column | None = None,
        missing: str | None = None,
    ) -> NDArray[np.int64]:
        """The likeliest path of states, by Viterbi's algorithm. A posterior uses its means.

        Parameters
        ----------
        X, sequences, missing : optional
            As in `logpdf`.

        Returns
        -------
        ndarray
        """
        rows = self.read(X, missing, sequences)
        return self.model.core.viterbi(self._centre, rows, self._execution)

    def forecast_states(
        self, X: TableLike | None = None, steps: int = 1, *, missing: str | None = None
    ) -> Array:
        """The probabilities of the states at the steps after a sequence.

        Parameters
        ----------
        X, steps, missing : optional
            As in `forecast`.

        Returns
        -------
        ndarray
            Steps by states.
        """
        return np.asarray(self._ahead(X, steps, missing).mean(axis=1))

    def forecast(
        self, X: TableLike | None = None, steps: int = 1, *, missing: str | None = None
    ) -> Distribution | Array:
        """The distribution of the rows that follow a sequence.

        Parameters
        ----------
        X : array or data frame, optional
            One sequence. By default, the training rows.
        steps : int
            How far ahead.
        missing : {"raise", "integrate"}, optional
            As in `logpdf`.

        Returns
        -------
        Distribution or ndarray
            One for each step, or each step and column if there are several. Its samples are whole
            paths. A categorical model gives the classes' probabilities at each step.
        """
        chances, width = self._ahead(X, steps, missing), len(self.columns)
        if self.model.kind == "categorical":
            means = self.model.variables["means"].of(self._some)
            return np.asarray(np.einsum("tds,dsc->tc", chances, means) / len(means))
        return self._marginals(chances, (steps, width) if width > 1 else (steps,), chances[0])

    def _ahead(self, X: Any, steps: int, missing: str | None) -> Array:
        """By step, draw and state."""
        if isinstance(X, int):
            raise InputError(f"X is the series so far. To look ahead, pass steps={X}.")
        check_draw_count(whole_number("steps", steps) * len(self._some) * self.model.states)
        rows, transitions = (
            self.read(X, missing),
            self.model.variables["transitions"].of(self._some),
        )
        if rows.counts is not None and len(rows.counts) > 1:
            raise UndefinedError("The rows are several sequences. Pass the one to continue.")
        found = [self.model.core.last_states(self._some, rows, self._execution)]
        for _ in range(steps):
            found.append(np.einsum("di,dij->dj", found[-1], transitions))
        return np.array(found[1:])

    def simulate(self, n: int, *, seed: int | None = None) -> NDArray[Any]:
        """A new sequence. From a posterior, it is at one draw of the parameters.

        Parameters
        ----------
        n : int
            Its length.
        seed : int, optional
            Makes it repeatable.

        Returns
        -------
        ndarray
            Rows by columns. For a categorical model, a vector of labels.
        """
        rows = self._simulated(None, whole_number("n", n, least=0), 1, seed)
        is_categorical = self.model.kind == "categorical"
        return np.array(self.classes)[rows[:, 0].astype(int)] if is_categorical else rows

    @property
    def plot(self) -> "MarkovPlots":
        """The plots, such as `plot.states()`, which `plot()` also draws."""
        from credibly.plot.latent import MarkovPlots

        return MarkovPlots(self)


@dataclass(frozen=True, eq=False, repr=False)
class StateFit(LatentFit, StateResult):
    model: StateModel

    def summary(self) -> Summary:
        """A table with a column for each component or state."""
        model, labels = self.model, self.model.variables["means"].axes["column"]
        shares = [("initial" if model.is_markov else "weight", self._mean_of(model.shape.first))]
        if model.is_markov:
            shares += [(f"to state {k}", to) for k, to in enumerate(self._mean_of("transitions").T)]
        sds, rows = np.sqrt(model.variances(self._centre)), []
        if model.kind == "categorical":
            shares += zip(map("probability of {}".format, labels), self.means.T, strict=True)
        else:
            shown = {"mean": self.means} | ({"sd": sds} if model.shape.is_gaussian else {})
            rows = [
                [f"{word} of {name}", *numbers(values[:, j], sds[:, j])]
                for word, values in shown.items()
                for j, name in enumerate(labels)
            ]
        rows = [[name, *formatted(values, ".4f")] for name, values in shares] + rows
        headings = ["", *(f"{model.noun} {k}" for k in range(model.states))]
        columns: Columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
        return Summary(self._title(), columns, self._notes())


@dataclass(frozen=True, eq=False, repr=False)
class StatePosterior(LatentPosterior, StateResult):
    model: StateModel

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters. The covariances of different columns are only in `table()`.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        variables = dict(self.model.variables)
        if (matrices := variables.get("covariances")) is not None:
            diagonal = matrices.free & np.eye(matrices.shape[-1], dtype=bool)
            variables["covariances"] = matrices._replace(free=diagonal)
        shown = np.searchsorted(free_entries(self.model.variables), free_entries(variables))
        columns = {"": self.names, **self._moment_columns(level)}
        if self.method != "variational":
            columns |= self.diagnostics.columns()
        columns = {heading: [cells[j] for j in shown] for heading, cells in columns.items()}
        return Summary(self._title(), columns, self._notes())


@record("mixture_fit", FIT)
@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(StateFit, MixtureResult):
    """What `GaussianMixture.fit` returns."""


@record("mixture_posterior", POSTERIOR)
@dataclass(frozen=True, eq=False, repr=False)
class MixturePosterior(StatePosterior, MixtureResult):
    """What `GaussianMixture.posterior` returns. Its arrays of parameters are posterior means."""


@record("markov_fit", FIT)
@dataclass(frozen=True, eq=False, repr=False)
class MarkovFit(StateFit, MarkovResult):
    """What `HiddenMarkov.fit` returns."""


@record("markov_posterior", POSTERIOR)
@dataclass(frozen=True, eq=False, repr=False)
class MarkovPosterior(StatePosterior, MarkovResult):
    """What `HiddenMarkov.posterior` returns. Its arrays of parameters are posterior means."""
