"""Formulas and bases: from the columns that the user has to those of the model."""
