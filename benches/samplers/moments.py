"""What draws are worth, and whether they are right, by ArviZ."""

import arviz

# Its compiled Monte Carlo errors fail under recent NumPy.
arviz.Numba.disable_numba()


def effective_draws(draws):
    return min(arviz.ess(draws[..., j]) for j in range(draws.shape[-1]))


def assert_moments(draws, mean, sd):
    """Within five Monte Carlo errors, plus 3% of a standard deviation for the reference's."""
    for j in range(len(mean)):
        own = draws[..., j]
        assert abs(own.mean() - mean[j]) < 5 * arviz.mcse(own) + 0.03 * sd[j]
        assert abs(own.std() - sd[j]) < 5 * arviz.mcse(own, method="sd") + 0.03 * sd[j]
