"""Priors and predictive distributions."""
