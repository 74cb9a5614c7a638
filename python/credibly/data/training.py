"""Moved to `statistics`."""

from credibly.data.statistics import TrainingData as TrainingData
