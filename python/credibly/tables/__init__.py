"""Arrays, series and data frames of any library as floats. It knows nothing of models."""
