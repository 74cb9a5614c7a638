"""What the core is asked about mixtures, hidden Markov models and factor analyses."""
