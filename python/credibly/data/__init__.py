"""The way from a call's arguments to the rows and statistics of a model."""
