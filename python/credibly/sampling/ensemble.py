"""Draws of a regression's parameters, and the responses that they imply."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.discrete import Binomial
from credibly.execution import Execution
from credibly.families import simulated
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOGIT
from credibly.model.design import Coordinates
from credibly.numeric import Array, Generator, filled

Kind = TypeVar("Kind", bound=simulated.FromDraws)


@dataclass(frozen=True, eq=False)
class Draws:
    lines: Array
    """For each draw, the linear predictor at `origin` and then the coefficients."""
    origin: Array
    auxiliaries: Mapping[str, Array]
    family: Family
    execution: Execution

    def take(self, picks: Any) -> "Draws":
        auxiliaries = {name: values[picks] for name, values in self.auxiliaries.items()}
        return replace(self, lines=self.lines[picks], auxiliaries=auxiliaries)

    def expected(self, rows: NewRows) -> Array:
        """The mean response for one trial, under a link other than the identity."""
        link, origin = self.family.link.name, self.origin.tolist()
        return _core.mean_response(self.lines, origin, link, rows.x, rows.offset, self.execution)

    def _at(self, kind: type[Kind], rows: NewRows, noise: Array | None = None) -> Kind:
        """By default the noise follows the weights. Only the Gaussian family reads it."""
        noise = rows.noise() if noise is None else noise
        offset, trials = filled(rows.offset, 0.0, len(noise)), filled(rows.trials, 1.0, len(noise))
        design = Coordinates(True, self.origin).design(rows.x)
        return kind(
            design, offset, trials, noise, self.lines, self.auxiliaries, self.family, self.execution
        )

    def predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        """`noise` is each row's multiple of sigma, or infinity if nothing is known of the row."""
        unknown, discrete = np.isinf(noise), observed and self.family.link != IDENTITY
        noise = np.where(unknown, 1.0, noise)
        found: Distribution
        if not observed:
            found = self._at(simulated.SimulatedMean, rows, noise)
        elif self.family.link == LOGIT and (rows.trials is None or np.all(rows.trials <= 1)):
            # A mixture of single trials is a single trial.
            found = Binomial.computed(
                1.0 if rows.trials is None else rows.trials, self.expected(rows)
            )
        else:
            kind = simulated.SimulatedCount if discrete else simulated.SimulatedObservation
            found = self._at(kind, rows, noise)
        partly = simulated.PartlyUnknownCount if discrete else simulated.PartlyUnknown
        return partly(found, unknown) if unknown.any() else found

    def means(self, rows: NewRows, picks: Any) -> Array:
        """The mean responses under some draws, as draws by rows."""
        return self._at(simulated.SimulatedMean, rows)._values(slice(None), picks).T

    def log_densities(self, rows: NewRows, y: Array) -> Array:
        """Of the responses `y` under every draw, as rows by draws, with the rows' weights."""
        some = self._at(simulated.SimulatedObservation, rows)
        with np.errstate(all="ignore"):
            logs = some._components(slice(None))._logpdf(y[:, None].astype(np.float64))
        if rows.weights is not None and self.family.name != "gaussian":
            logs = logs * rows.weights[:, None]
        return np.asarray(logs)

    def data_sets(self, rows: NewRows, picks: Any, generator: Generator) -> Array:
        """A whole data set from each of some draws, as draws by rows."""
        check_draw_count(len(picks) * len(rows.x))
        found = np.empty((len(picks), len(rows.x)))
        for part in self.execution.chunks("simulating", len(rows.x), len(picks)):
            some = self._at(simulated.SimulatedObservation, rows.take(part))
            with np.errstate(all="ignore"):
                parts = some._components(slice(None), picks)
                found[:, part] = parts.draw(generator, parts.batch_shape).T
        return found
