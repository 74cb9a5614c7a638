"""Draws of a regression's parameters, and the responses that they imply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from credibly import _core
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.discrete import Binomial
from credibly.execution import Execution
from credibly.families import simulated
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOGIT
from credibly.gaussian.design import Coordinates
from credibly.inputs.rows import NewRows
from credibly.numeric import Array, Generator

Kind = TypeVar("Kind", bound=simulated.FromDraws)


@dataclass(frozen=True, eq=False)
class Ensemble:
    lines: Array
    """For each draw, the linear predictor at `origin` and then the coefficients."""
    origin: Array
    auxiliaries: Mapping[str, Array]
    family: Family
    execution: Execution

    def expected(self, rows: NewRows) -> Array:
        """The mean response for one trial, under a link other than the identity."""
        link, origin = self.family.link.name, self.origin.tolist()
        return _core.mean_response(self.lines, origin, link, rows.x, rows.offset, self.execution)

    def _at(self, kind: type[Kind], rows: NewRows, noise: Array) -> Kind:
        offset, trials = (
            np.full(len(noise), absent) if values is None else values.astype(np.float64)
            for values, absent in [(rows.offset, 0.0), (rows.trials, 1.0)]
        )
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
            found = self._at(
                simulated.SimulatedCount if discrete else simulated.SimulatedObservation,
                rows,
                noise,
            )
        if not unknown.any():
            return found
        return (simulated.PartlyUnknownCount if discrete else simulated.PartlyUnknown)(
            found, unknown
        )

    def means(self, rows: NewRows, picks: Any) -> Array:
        """The mean responses under some draws, as draws by rows."""
        return (
            self._at(simulated.SimulatedMean, rows, np.zeros(len(rows.x)))
            ._values(slice(None), picks)
            .T
        )

    def log_densities(self, rows: NewRows, y: Array) -> Array:
        """Of the responses `y` under every draw, as rows by draws, with the rows' weights."""
        some = self._at(
            simulated.SimulatedObservation, rows, rows.noise(self.family.name == "gaussian")
        )
        with np.errstate(all="ignore"):
            logs = some._components(slice(None))._logpdf(y[:, None].astype(np.float64))
        if rows.weights is not None and self.family.name != "gaussian":
            logs = logs * rows.weights[:, None]
        return np.asarray(logs)

    def responses(self, rows: NewRows, picks: Any, generator: Generator) -> Array:
        """A whole data set from each of some draws, as draws by rows."""
        check_draw_count(len(picks) * len(rows.x))
        noise, found = (
            rows.noise(self.family.name == "gaussian"),
            np.empty((len(picks), len(rows.x))),
        )
        for part in self.execution.chunks("simulating", len(noise), len(picks)):
            some = self._at(simulated.SimulatedObservation, rows.take(part), noise[part])
            with np.errstate(all="ignore"):
                parts = some._components(slice(None), picks)
                found[:, part] = parts._draw(generator, parts.batch_shape).T
        return found
