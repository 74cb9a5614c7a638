"""Moved to `expression`."""

from credibly.formula.expression import Derived as Derived
