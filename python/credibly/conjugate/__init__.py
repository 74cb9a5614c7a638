"""The exact posteriors of the Gaussian linear model, from its sufficient statistics."""
