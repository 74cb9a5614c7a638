"""What users ask of a regression: effects, means, contrasts and tests."""
