"""The Gaussian linear model on its sufficient statistics: least squares, exact posteriors."""
