"""A mixture or a hidden Markov model of one table, and the searches for its maxima."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Parameters
from credibly.errors import ConvergenceError, InputError, counted
from credibly.execution import Execution
from credibly.io.records import record
from credibly.latent.observations import Observations, Reader
from credibly.latent.search import Outcome, Search, near_modes
from credibly.latent.state_priors import StatePrior, StateShape, rough_covariances, with_defaults
from credibly.latent.training import Totals, Training
from credibly.latent.variables import Variable, free_entries, laid_out
from credibly.model.prior import Prior
from credibly.numeric import Array, reserve
from credibly.tables.text import label_text

# A sample has the rows that this many multiplications a step pay for, and enough for each state.
SAMPLE_COST = 1_500_000
SAMPLED_ROWS_FOR_EACH_MEAN = 25
# Of all the parameters, by the starts.
HELD_POINTS = 400
# A maximum of the likelihood that is this far below the best is not worth climbing from again.
FAR_BELOW = 25.0
VALUES = {"poisson": "counts", "categorical": "classes"}
SHARES = 0.0, 1.0


@record("state_model", "kind states is_markov training prior")
@dataclass(frozen=True, eq=False)
class StateModel:
    kind: str
    states: int
    is_markov: bool
    training: Training
    prior: Prior

    @cached_property
    def shape(self) -> StateShape:
        columns = self.training.columns
        return StateShape(
            self.kind, self.states, len(columns.classes or columns.names), self.is_markov
        )

    @property
    def is_discrete(self) -> bool:
        return not self.shape.is_gaussian

    @property
    def noun(self) -> str:
        return "state" if self.is_markov else "component"

    @property
    def title(self) -> str:
        name = "hidden Markov model" if self.is_markov else "mixture"
        family = "Gaussian" if self.shape.is_gaussian else self.kind.title()
        title = f"{family} {name} with {counted(self.states, self.noun)}"
        is_plain = not self.shape.is_gaussian or (self.kind == "full" and self.shape.width == 1)
        return title if is_plain else f"{title}, {self.kind} covariances"

    def reader(self, missing: str, execution: Execution) -> Reader:
        values = VALUES.get(self.kind, "numbers")
        return Reader(values, self.is_markov, missing, execution, self.training.columns)

    @property
    def core(self) -> _core.States:
        centres, sds = self.training.centres.tolist(), self.training.sds.tolist()
        if self.kind == "categorical":
            centres = sds = [1.0] * self.shape.width
        prior = StatePrior.of(self.prior, self.shape)
        return _core.States(self.kind, self.states, self.is_markov, centres, sds, prior)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        shape, columns = self.shape, self.training.columns
        own: dict[str, Any] = {self.noun: range(self.states)}
        names = columns.names if columns.classes is None else [*map(label_text, columns.classes)]

        def is_free(name: str) -> bool:
            is_trivial = name != "covariances" and self.states == 1
            return isinstance(getattr(self.prior, name), Parameters | None) and not is_trivial

        entries: dict[str, Any] = {shape.first: (own, is_free(shape.first), SHARES)}
        if self.is_markov:
            axes = own | {"next_state": range(self.states)}
            entries["transitions"] = axes, is_free("transitions"), SHARES
        bounds = {"poisson": (0.0, np.inf), "categorical": SHARES}.get(self.kind, (-np.inf, np.inf))
        entries["means"] = own | {"column": names}, True, bounds
        if shape.is_dense:
            axes = (own if self.kind == "full" else {}) | {"column": names, "other_column": names}
            upper = np.tri(shape.width, dtype=bool).T
            entries["covariances"] = axes, upper & is_free("covariances")
        elif shape.is_gaussian:
            axes = own | ({"column": names} if self.kind == "diagonal" else {})
            entries["variances"] = axes, is_free("covariances"), (0.0, np.inf)
        return laid_out(**entries)

    @property
    def n_params(self) -> int:
        """Probabilities that sum to one have one fewer than they are."""
        sets = (one for one in self.variables.values() if one.bounds == SHARES and one.free)
        return len(free_entries(self.variables)) - sum(prod(one.shape[:-1]) for one in sets)

    def matrices(self, reports: Array) -> Array:
        """The free covariances, with an axis of states even if they are tied."""
        variable = self.variables["covariances" if self.shape.is_dense else "variances"]
        shape = (1,) * (self.kind == "tied") + self.shape.matrices
        return variable.of(reports).reshape(*reports.shape[:-1], *shape)

    def variances(self, reports: Array) -> Array:
        """By state and column."""
        means = self.variables["means"].of(reports)
        if not self.shape.is_gaussian:
            return means if self.kind == "poisson" else means * (1 - means)
        found = np.diagonal(self.matrices(reports), axis1=-2, axis2=-1)
        return np.broadcast_to(found[..., 0] if self.kind == "diagonal" else found, means.shape)


class StateSearch:
    """The rows of a model, wherever they are, with any sample that stands for them at first."""

    def __init__(self, model: StateModel, totals: Totals, rows: Any, execution: Execution) -> None:
        self.model, self.rows, self.execution = model, rows, execution
        shape, training = model.shape, model.training
        size = prod(shape.matrices) + shape.states * (shape.width + shape.states)
        reserve(HELD_POINTS * size, "A model of {:,} parameters", size)
        core = model.core
        most = SAMPLE_COST // (core.cost(1) - core.cost(0))
        most = max(most, 2048, SAMPLED_ROWS_FOR_EACH_MEAN * shape.states * shape.width)
        self.sample: Observations = totals.sample or rows
        if len(self.sample.x) > 2 * most:
            self.sample = self.sample.sampled(most, training.centres, training.sds)
        if self.sample is not rows and self.sample.frequencies is not None:
            # Its maxima are then told apart no more finely than its own rows allow.
            weights = self.sample.frequencies
            self.sample = replace(self.sample, frequencies=weights / weights.mean())
        self._check_distinct(totals.sample or rows)

    def _check_distinct(self, rows: Observations) -> None:
        model, count = self.model, int(self.model.training.total)
        firsts = rows.x[: 8 * model.states][:, 0]
        if model.shape.is_gaussian and len(set(firsts.tolist())) < model.states:
            count = len(np.unique(np.nan_to_num(np.asarray(rows.x), nan=np.inf), axis=0))
        if count < model.states:
            raise InputError(
                f"X has {counted(count, 'distinct row')}, too few for {model.states:,} "
                f"{model.noun}s. Ask for fewer."
            )

    def run(self, prior: Prior, search: Search) -> tuple[_core.Maxima, Outcome]:
        model = replace(self.model, prior=prior)
        core, is_restarted = model.core, search.starts != 0
        if isinstance(self.rows, Observations):
            sample = self.sample if self.sample is not self.rows and is_restarted else None
            found = core.search(self.rows, sample, search, self.execution)
            return found, Outcome.of(found)
        rough = core.search(self.sample, None, search, self.execution)
        search = replace(search, starts=0, given=near_modes(rough, FAR_BELOW, 3))

        def ask(point: list[float], is_variational: bool) -> Any:
            return self.rows.reduce(partial(_sums, model, point, is_variational))

        found = core.search_partitions(ask, model.training.total, search)
        return found, Outcome.of(found, rough)

    def completed(self, search: Search, flat: _core.Maxima | None = None) -> tuple[Prior, Search]:
        """The prior with its defaults, and a search from the maxima that those came from."""
        model, fitted = self.model, None
        if model.shape.is_gaussian and model.prior.covariances is None:
            flat = flat or self.run(Prior(), replace(search, is_variational=False))[0]
            if flat.points:
                # Those of one maximum alone would rule out another that is as high.
                fitted = np.concatenate(model.matrices(np.array(near_modes(flat))))
            else:
                self._check_rank()
                fitted = rough_covariances(model.shape, model.training, self.sample)
        if flat is not None:
            # The default prior hardly moves a maximum, but makes a mode of what collapsed.
            is_enough = model.prior == Prior() and not (flat.collapsed or search.is_variational)
            given = near_modes(flat, FAR_BELOW, 8)
            search = replace(search, given=given, starts=0 if is_enough else search.starts)
        return with_defaults(model.prior, model.shape, model.training, fitted), search

    def under(self, prior: Prior, search: Search) -> tuple[_core.Maxima, Outcome]:
        """As `run`, under a prior that leaves no excuse for finding nothing."""
        found, outcome = self.run(prior, search)
        if not found.points:
            raise ConvergenceError(
                f"Every start ran into a {self.model.noun} with no rows or no spread. Ask for "
                f'fewer {self.model.noun}s, or use prior="default".'
            )
        return found, outcome

    def _check_rank(self) -> None:
        training, shape = self.model.training, self.model.shape
        if not shape.is_dense or self.sample.has_gaps:
            return
        advice = 'use covariance="diagonal"'
        if training.total <= shape.width:
            rows = counted(int(training.total), "row")
            raise InputError(
                f"The covariances of {shape.width:,} columns need more than {rows}: {advice}."
            )
        totals = self.rows.reduce(partial(Totals.of, True, False, Execution()))
        products = totals.summary.products() / np.outer(training.sds, training.sds) / training.total
        is_dependent = np.abs(np.diag(np.linalg.qr(products, mode="r"))) < 1e-12
        if is_dependent.any():
            raise InputError(
                f"Column {training.columns.names[is_dependent.argmax()]!r} is a combination of the "
                f"earlier ones, so their covariance is singular. Leave it out, or {advice}."
            )

    def log_likelihood(self, report: Array) -> float:
        return float(self.rows.reduce(partial(_log_likelihood, self.model, report)))


def _sums(model: StateModel, point: list[float], is_variational: bool, rows: Observations) -> Any:
    return model.core.sums(rows, point, is_variational, Execution()) if len(rows.x) else 0.0


def _log_likelihood(model: StateModel, report: Array, rows: Observations) -> float:
    if not len(rows.x):
        return 0.0
    logs = model.core.predict(report[None], rows, "logpdf", Execution())[:, 0]
    return float(np.sum(logs * rows.weights))
