"""Moved to `credibly.tables.faults`."""

from credibly.tables.faults import (
    check_counts as check_counts,
    check_finite as check_finite,
    check_weights as check_weights,
)
