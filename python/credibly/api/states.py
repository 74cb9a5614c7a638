"""Gaussian mixtures and hidden Markov models."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from credibly.distributions.positive import Gamma
from credibly.distributions.proportions import Dirichlet
from credibly.errors import InputError, warn
from credibly.execution import Execution
from credibly.latent.drawing import drawn, read_options
from credibly.latent.observations import Reader
from credibly.latent.search import MAX_STEPS, Search, read_prior
from credibly.latent.state_priors import StateShape
from credibly.latent.states import VALUES, StateModel, StateSearch
from credibly.latent.training import read_training
from credibly.model.prior import Prior
from credibly.options import choice, flag, whole_number
from credibly.results.states import MarkovFit, MarkovPosterior, MixtureFit, MixturePosterior
from credibly.sampling.options import SamplerOptions
from credibly.types import Column, TableLike

STRUCTURES = "full", "tied", "diagonal", "spherical"
MAX_COMPONENTS, MAX_STATES = 1000, 200

# The first fields of a `StateModel`.
Shape = tuple[str, int, bool]
Fitted = TypeVar("Fitted", MixtureFit, MarkovFit)
Sampled = TypeVar("Sampled", MixturePosterior, MarkovPosterior)


@dataclass(frozen=True)
class GaussianMixture:
    """Rows that each come from one of several Gaussian components.

    Parameters
    ----------
    components : int
        How many. They are ordered by their means in the first column.
    covariance : {"full", "tied", "diagonal", "spherical"}
        Each component has its own matrix, all share one, or each has independent columns, which
        are of one variance if it is spherical. Only that last depends on the columns' units.

    Examples
    --------
    >>> import credibly as cr
    >>> minutes = [1.8, 1.9, 2.0, 2.1, 2.2, 4.0, 4.2, 4.3, 4.4, 4.6]
    >>> fit = cr.GaussianMixture(2).fit(minutes)
    >>> fit.weights.round(2), fit.means.round(2).ravel()
    (array([0.5, 0.5]), array([2. , 4.3]))
    >>> fit.predict([2.4, 3.9])
    array([0, 1])
    """

    components: int
    covariance: str = "full"

    def __post_init__(self) -> None:
        count = whole_number("components", self.components, most=MAX_COMPONENTS)
        object.__setattr__(self, "components", count)
        choice("covariance", self.covariance, STRUCTURES)

    @property
    def _shape(self) -> Shape:
        return self.covariance, self.components, False

    def fit(
        self,
        X: TableLike,
        *,
        frequencies: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> MixtureFit:
        """The highest maximum of the likelihood that EM finds from many starts.

        If a component collapses from every start, it warns, and gives the mode under the default
        prior.

        Parameters
        ----------
        X : array or data frame
            The observed columns, in memory or on Dask.
        frequencies : array or column name, optional
            How many equal rows each stands for.
        missing : {"raise", "drop", "integrate"}
            The last keeps the values that a row has, and takes the rest to be missing at random.
        prior : Prior or "default", optional
            Gives the posterior mode. What a Prior leaves unset is flat.
        starts : int, optional
            How many random starts. By default, from 24 to 100 by their cost. Rounds of a third as
            many, near the best maximum, follow while they improve on it. By default, the search is
            repeated if few starts agree.
        max_steps : int
            The limit on the steps of one climb.
        check : bool
            Whether to raise `ConvergenceError` at that limit.
        seed : int, optional
            Of the starts. None takes a fresh one.
        threads, progress : optional
            As in `credibly.fit`.

        Returns
        -------
        MixtureFit
        """
        search, execution = Search.read(starts, max_steps, seed), Execution(threads, progress)
        rows = _read(self._shape, X, missing, prior, execution, frequencies=frequencies)
        return _fitted(MixtureFit, rows, prior, search).checked(flag("check", check))

    def posterior(
        self,
        X: TableLike,
        *,
        frequencies: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        method: str = "auto",
        chains: int = 4,
        draws: int = 1000,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> MixturePosterior:
        """The posterior, with the draws relabelled so that their components correspond.

        Parameters
        ----------
        X, frequencies, missing, starts, max_steps, threads, progress
            As in `fit`. The chains begin at the best modes that its search finds.
        prior : Prior, optional
            On `weights`, `means` and `covariances`. What is unset gets a weak default.
        method : {"auto", "gibbs", "variational"}
            The first two are Gibbs sampling, and the first adds draws if they are too few.
        chains, draws : int
            How many chains, and how many draws to keep from each.
        check : bool
            Whether to raise `ConvergenceError` if the chains disagree.
        seed : int, optional
            Makes the draws repeatable.

        Returns
        -------
        MixturePosterior
        """
        options, search = read_options(method, chains, draws, seed, check, starts, max_steps)
        execution = Execution(threads, progress)
        rows = _read(self._shape, X, missing, prior, execution, frequencies=frequencies)
        return _sampled(MixturePosterior, rows, options, search)


@dataclass(frozen=True)
class HiddenMarkov:
    """Rows in order, each drawn given a hidden state that follows a Markov chain.

    Parameters
    ----------
    states : int
        How many. They are ordered by their means in the first column.
    family : {"gaussian", "poisson", "categorical"}
        Of a row given its state. Poisson columns are independent, and a categorical model has one
        column of labels.
    covariance : {"full", "tied", "diagonal", "spherical"}
        Of Gaussian columns, as in `GaussianMixture`.

    Examples
    --------
    >>> import credibly as cr
    >>> faults = [0, 1, 0, 2, 1, 9, 12, 8, 11, 1, 0, 2]
    >>> fit = cr.HiddenMarkov(2, family="poisson").fit(faults)
    >>> fit.means.round(1).ravel()
    array([ 0.9, 10. ])
    >>> fit.predict(faults)
    array([0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0])
    """

    states: int
    family: str = "gaussian"
    covariance: str = "full"

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", whole_number("states", self.states, most=MAX_STATES))
        choice("family", self.family, ("gaussian", *VALUES))
        choice("covariance", self.covariance, STRUCTURES)
        if self.family != "gaussian" and self.covariance != "full":
            raise InputError(f"The {self.family} family has no covariance to choose.")

    @property
    def _shape(self) -> Shape:
        return self.covariance if self.family == "gaussian" else self.family, self.states, True

    def fit(
        self,
        X: TableLike,
        *,
        sequences: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> MarkovFit:
        """The highest maximum of the likelihood that Baum and Welch's EM finds from many starts.

        Parameters
        ----------
        X : array or data frame
            The observed columns, with the rows of each sequence in the order of time.
        sequences : array or column name, optional
            The label of each row's sequence. By default, all the rows are one.
        missing : {"raise", "integrate"}
            The latter keeps a row's place in its sequence, with whatever values it has.
        prior, starts, max_steps, check, seed, threads, progress : optional
            As in `GaussianMixture.fit`.

        Returns
        -------
        MarkovFit
        """
        search, execution = Search.read(starts, max_steps, seed), Execution(threads, progress)
        rows = _read(self._shape, X, missing, prior, execution, sequences=sequences)
        return _fitted(MarkovFit, rows, prior, search).checked(flag("check", check))

    def posterior(
        self,
        X: TableLike,
        *,
        sequences: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        method: str = "auto",
        chains: int = 4,
        draws: int = 1000,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> MarkovPosterior:
        """The posterior, with the draws relabelled so that their states correspond.

        Parameters
        ----------
        X, sequences, missing
            As in `fit`.
        prior : Prior, optional
            On `initial`, `transitions`, `means` and `covariances`. What is unset gets a default.
        method, chains, draws, starts, max_steps, check, seed, threads, progress : optional
            As in `GaussianMixture.posterior`.

        Returns
        -------
        MarkovPosterior
        """
        options, search = read_options(method, chains, draws, seed, check, starts, max_steps)
        execution = Execution(threads, progress)
        rows = _read(self._shape, X, missing, prior, execution, sequences=sequences)
        return _sampled(MarkovPosterior, rows, options, search)


def _read(
    shape: Shape, X: Any, missing: str, prior: Any, execution: Execution, **side: Any
) -> StateSearch:
    kind, states, is_markov = shape
    prior = read_prior(prior, StateShape(kind, states, 0, is_markov).fields, "this model")
    reader = Reader(VALUES.get(kind, "numbers"), is_markov, missing, execution.timed())
    training, totals, rows = read_training(reader, X, False, **side)
    return StateSearch(StateModel(*shape, training, prior), totals, rows, reader.execution)


def _fitted(kind: type[Fitted], rows: StateSearch, asked: Any, search: Search) -> Fitted:
    model, prior = rows.model, rows.model.prior
    for name in model.shape.fields:
        given = getattr(prior, name)
        may_have_pole = isinstance(given, Dirichlet | Gamma)
        if may_have_pole and np.min(next(iter(given.parameters.values()))) < 1:
            raise InputError(
                f"The prior on {name} is infinite at zero, so there is no mode. Use posterior()."
            )
    found = None
    if not isinstance(asked, str):
        found, outcome = rows.run(prior, search)
    if found is None or not found.points:
        prior, search = rows.completed(search, found)
        if found is not None:
            warn(
                f"The likelihood has no maximum: from every start, a {model.noun} collapsed onto a "
                "few rows or onto tied values. This is the mode under the default prior, which "
                'prior="default" asks for.'
            )
        found, outcome = rows.under(prior, search)
    report, is_flat = np.array(found.report), prior == Prior()
    log_likelihood = found.objectives[0] if is_flat else rows.log_likelihood(report)
    model = replace(model, prior=prior)
    return kind(model, report[None, None], outcome, log_likelihood, _execution=rows.execution)


def _sampled(
    kind: type[Sampled], rows: StateSearch, options: SamplerOptions, search: Search
) -> Sampled:
    training = rows.model.training
    if training.rows is None and not search.is_variational:
        raise InputError(
            "With Dask, Gibbs sampling would take a pass over the partitions for each of its "
            'thousands of steps. Use method="variational", or X.compute().'
        )
    prior, search = rows.completed(search)
    found, outcome = rows.under(prior, search)
    model = replace(rows.model, prior=prior)
    observed = None if search.is_variational else training.rows
    parts = drawn(model, observed, found, outcome, options, rows.execution)
    return kind(*parts, _execution=rows.execution).checked(options.check, f"{model.noun}s")
