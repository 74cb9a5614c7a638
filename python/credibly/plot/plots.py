"""The plots that each kind of regression offers."""

from typing import TYPE_CHECKING

from credibly.plot.calibration import CalibrationPlots
from credibly.plot.descent import DescentPlots
from credibly.plot.draws import DrawPlots
from credibly.plot.intervals import CoefficientPlots
from credibly.plot.residuals import ResidualPlots
from credibly.plot.response import ResponsePlots
from credibly.plot.simulations import SimulationPlots
from credibly.plot.survival import SurvivalPlots

if TYPE_CHECKING:
    from credibly.results.posterior import Posterior


class Plots(
    ResponsePlots, CoefficientPlots, ResidualPlots, SimulationPlots, CalibrationPlots, SurvivalPlots
):
    """Each plot draws on `ax`, or on a new figure, and returns the axes."""


class FitPlots(DescentPlots, Plots):
    """The plots of a point estimate. `label` names its line in a legend."""


class PosteriorPlots(Plots, DrawPlots):
    """The plots of a regression's posterior."""

    def __init__(self, result: "Posterior") -> None:
        Plots.__init__(self, result)
        DrawPlots.__init__(self, result)
