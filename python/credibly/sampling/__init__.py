"""Sets up the core's Markov chains, for a regression or for the user's own density."""
