"""The result of sampling any density."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.errors import InputError, UndefinedError, counted
from credibly.execution import Execution
from credibly.io.archive import save
from credibly.io.records import record
from credibly.numeric import Array, read_only
from credibly.results.chains import Chains, FromChains
from credibly.results.summary import ShownAsSummary, Summary
from credibly.sampling.density import Density
from credibly.sampling.layout import Layout

if TYPE_CHECKING:
    from credibly.plot.draws import DrawPlots

# The search for the mode starts from the best of this many draws.
TRIED_DRAWS = 100


@record("samples", "chains layout first_value warmup")
@dataclass(frozen=True, eq=False, repr=False)
class Samples(FromChains, ShownAsSummary):
    """Draws from a density, and their summaries. Make one with `credibly.sample`.

    Examples
    --------
    >>> import credibly as cr
    >>> samples = cr.sample(lambda p: -abs(p["a"] - 2), {"a": 0.0}, seed=0)
    >>> samples.names, samples.median.round()
    (('a',), array([2.]))
    """

    _chains: Chains
    _layout: Layout
    _first_value: float
    """The log density at the first draw, which shows whether the function has changed since."""
    _warmup: Array | None = None
    _density: Density | None = None
    """None once saved or pickled, because few functions can be."""
    _execution: Execution = field(default_factory=Execution)

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every array of them."""
        return self._layout.names

    @property
    def warmup(self) -> Array:
        """Where each chain was from its start until its draws, by chain, step and parameter.

        The steps are those of the climb and of the tuning, thinned where that is long.
        """
        if self._warmup is None:
            raise UndefinedError("The warm-up needs sample(..., keep_warmup=True).")
        return read_only(self._warmup)

    @cached_property
    def map(self) -> Array:
        """The mode near the best draws. It is searched for on first use, by calling the density."""
        from scipy.optimize import minimize

        density, draws = self._unchanged_density("map"), self._columns.T
        start = max(draws[:: -(-len(draws) // TRIED_DRAWS)], key=density.at)
        low, high = np.nextafter(np.transpose(density.bounds), start)
        scales = np.linalg.qr((draws - self.mean) / len(draws) ** 0.5, mode="r")
        height = density.at(start)

        def place(z: Array) -> Array:
            return np.asarray(np.clip(start + z @ scales, low, high))

        def cost(z: Array) -> float:
            # Beyond a bound, the cost rises as if the density were a Gaussian's.
            outside = (start + z @ scales - place(z)) / self.sd
            return float(min(height - density.at(place(z)), 1e100) + outside @ outside)

        with np.errstate(all="ignore"):
            found = minimize(cost, np.zeros(len(scales)), method="Powell", tol=1e-10)
        if not found.success or found.fun < -(100 + 10 * len(start)):
            raise UndefinedError(
                "The search for the mode did not reach one. The density may be unbounded."
            )
        return read_only(place(found.x))

    @property
    def log_evidence(self) -> float:
        """The logarithm of the integral of `exp(log_density)`, by bridge sampling on first use."""
        return self._evidence[0]

    @property
    def log_evidence_error(self) -> float:
        """Its Monte Carlo standard error."""
        return self._evidence[1]

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        density = self._unchanged_density("log_evidence")
        self._need_convergence("evidence")
        return density.log_integral(self.draws, self._execution)

    def _unchanged_density(self, purpose: str) -> Density:
        density = self._density
        need = f"{purpose} needs the density"
        if density is None:
            raise UndefinedError(f"{need}, and saving or pickling left it out.")
        if self.diagnostics.sampler == "custom":
            raise UndefinedError(f"{need}, and only your proposal can move in it.")
        if not np.isclose(density.at(self.draws[0, 0]), self._first_value, rtol=1e-12, atol=1e-9):
            raise InputError(
                f"log_density has changed since it was sampled, and {purpose} needs it."
            )
        return density

    @property
    def plot(self) -> "DrawPlots":
        """The plots of the draws, such as `plot.trace()`."""
        from credibly.plot.draws import DrawPlots

        return DrawPlots(self, self._warmup)

    def to_arviz(self) -> Any:
        """The draws for ArviZ: an `InferenceData` before its version 1, and a `DataTree` since."""
        from credibly.interop.arviz import from_samples

        return from_samples(self, self._layout)

    def save(self, path: "str | PathLike[str]") -> None:
        """Write the draws, but not the density, to one file for `credibly.load`. It is atomic.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced.
        """
        save(self, self.summary(), path)

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, to print or to display in a notebook.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        columns = {"": self.names, **self._moment_columns(level), **self.diagnostics.columns()}
        return Summary("Draws from a density", columns, self._chain_notes())

    def _by_name(self) -> Any:
        if self._layout.shapes is None:
            return super()._by_name()
        return super()._by_name() | self._layout.unpack(self._columns.T)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_density": None}

    def __repr__(self) -> str:
        return f"<Samples of {counted(len(self.names), 'parameter')}; see .summary()>"
