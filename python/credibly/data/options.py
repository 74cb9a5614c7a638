"""Moved to `credibly.options`."""

from credibly.options import (
    choice as choice,
    fixed_seed as fixed_seed,
    flag as flag,
    fraction as fraction,
    positive_number as positive_number,
    tail_probability as tail_probability,
    whole_number as whole_number,
)
