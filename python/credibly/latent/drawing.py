"""From the modes of any latent-variable model to its draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import check_draw_count
from credibly.execution import Execution
from credibly.latent.search import Outcome, Search, near_modes
from credibly.latent.variables import flat_names, free_entries
from credibly.options import choice
from credibly.results.diagnostics import Diagnostics
from credibly.sampling.options import SamplerOptions


def read_options(
    method: str, chains: int, draws: int, seed: Any, check: bool, starts: Any, max_steps: int
) -> tuple[SamplerOptions, Search]:
    method = choice("method", method, ("auto", "gibbs", "variational"))
    options = SamplerOptions.read(method, chains, draws, seed, check)
    check_draw_count(options.chains * options.draws)
    search = Search.read(starts, max_steps, options.seed)
    return options, replace(search, is_variational=method == "variational")


def drawn(
    model: Any,
    data: Any,
    found: _core.Maxima,
    outcome: Outcome,
    options: SamplerOptions,
    execution: Execution,
) -> tuple[Any, ...]:
    """The fields of a `LatentPosterior`."""
    check_draw_count(options.chains * options.draws * len(found.report))
    checked, is_variational = free_entries(model.variables), options.method == "variational"
    run = model.core.sample(data, (near_modes(found), checked, options, is_variational), execution)
    names = flat_names(model.variables)
    diagnostics = Diagnostics.of_run(names, list(range(len(names))), run)
    if is_variational:
        fault = None if outcome.converged else "unfinished"
        diagnostics = replace(diagnostics, sampler="variational", fault=fault)
    return model, run.draws, outcome, diagnostics, np.array(found.report)
