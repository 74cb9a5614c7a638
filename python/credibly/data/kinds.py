"""Moved to `credibly.tables.kinds`."""

from credibly.tables.kinds import (
    DATES as DATES,
    DURATIONS as DURATIONS,
    INSTANTS as INSTANTS,
    NUMBERS as NUMBERS,
    Kind as Kind,
    Labels as Labels,
    as_times as as_times,
    recode,
)

settle = recode
