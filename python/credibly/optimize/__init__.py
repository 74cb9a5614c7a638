"""Point estimates that take iteration: the problems that the core minimises."""
