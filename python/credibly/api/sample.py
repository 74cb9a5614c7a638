"""Draws from any density."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import check_draw_count
from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.numeric import Array, Generator
from credibly.options import flag
from credibly.results.chains import Chains
from credibly.results.diagnostics import Diagnostics
from credibly.results.samples import Samples
from credibly.sampling.density import Density
from credibly.sampling.layout import read_starts
from credibly.sampling.options import SamplerOptions

if TYPE_CHECKING:
    from scipy import LowLevelCallable

Point = ArrayLike | Mapping[str, ArrayLike]
Function = Callable[[Any], Point]
Bounds = tuple[float | None, float | None]

USUAL_CHAINS = 4


def sample(
    log_density: "Function | LowLevelCallable",
    init: Point | Sequence[Point],
    *,
    gradient: "Function | LowLevelCallable | None" = None,
    bounds: Bounds | Sequence[Bounds | None] | Mapping[str, Bounds | None] | Array | None = None,
    proposal: Callable[[Any, Generator], tuple[Point, float]] | None = None,
    vectorized: bool = False,
    names: Iterable[str] | None = None,
    draws: int = 1000,
    chains: int | None = None,
    keep_warmup: bool = False,
    seed: int | None = None,
    check: bool = True,
    threads: int | None = None,
    progress: bool | None = None,
) -> Samples:
    """Draw from the distribution whose density is in proportion to `exp(log_density(x))`.

    Parameters
    ----------
    log_density : function or scipy.LowLevelCallable
        It takes a point in the form of `init`, and returns one number: minus infinity where the
        density is zero. A compiled one is `double (int n, double *x)`, perhaps with a last
        `void *`. It runs without the GIL, on several threads at once.
    init : array or dict, or several of either
        Where to start. A dict names the parameters, and its values may be arrays. Only starts in
        separate modes can reveal that there are several.
    gradient : function or scipy.LowLevelCallable, optional
        Of the log density, for NUTS. A compiled one is `void (int n, double *x, double *out)`.
    bounds : pair, list of pairs or dict, optional
        `(low, high)` for all parameters, for each, or for some by name. None is an open end.
        The density stays that of the parameters as they are given.
    proposal : function, optional
        `proposal(x, rng)` returns a new point and `log q(x | new) - log q(new | x)`.
    vectorized : bool
        Whether `log_density` and `gradient` take many points along a first axis.
    names : list of str, optional
        For an `init` that is an array.
    draws : int
        In each chain.
    chains : int, optional
        By default there are four chains, or one for each start if that is more.
    keep_warmup : bool
        Keeps where the chains were before their draws, as `warmup`. `plot.trace()` shows it.
    seed : int, optional
        Makes the draws repeatable.
    check : bool
        False returns draws that failed their diagnostics, marked in the summary.
    threads, progress
        As in `fit`. Python functions run on the calling thread.

    Returns
    -------
    Samples
        The draws, with their summaries and diagnostics.

    Raises
    ------
    InputError
        If a function returns NaN. The message names the point.
    ConvergenceError
        If the chains fail their diagnostics. Its `result` holds the draws.

    Examples
    --------
    >>> import credibly as cr
    >>> found = cr.sample(lambda x: -0.5 * (x[0] - 3) ** 2, [0.0], seed=0)
    >>> found.draws.shape
    (4, 1000, 1)
    >>> found.mean.round()
    array([3.])
    """
    layout, starts = read_starts(init, names)
    chains = max(USUAL_CHAINS, len(starts)) if chains is None else chains
    options = SamplerOptions.read("auto", chains, draws, seed, check)
    if (count := len(starts)) > chains:
        raise InputError(f"init has {count} starts, but there would be {counted(chains, 'chain')}.")
    size, execution = len(layout.names), Execution(threads, progress)
    check_draw_count(options.chains * options.draws * size)
    density = Density.read(log_density, gradient, flag("vectorized", vectorized), layout, bounds)
    keep_warmup = flag("keep_warmup", keep_warmup)
    run = density.sample(starts, proposal, options, keep_warmup, execution.timed())
    diagnostics = Diagnostics.of_run(layout.names, list(range(size)), run)
    unknown_tails = np.full(size, np.inf), np.zeros(size)
    found = Chains(run.draws, diagnostics, tuple(density.bounds), *unknown_tails)
    warmup = None
    if kept := run.warm_up:
        length = min(map(len, kept))
        warmup = np.reshape([own[:length] for own in kept], (len(kept), -1, size))
    result = Samples(found, layout, density.at(run.draws[0, 0]), warmup, density, execution)
    if options.check:
        hint = ", give a gradient," if gradient is None and proposal is None else ""
        result.require_convergence(
            f"Choose parameters that depend less on each other{hint} or ask for more draws."
        )
    return result
