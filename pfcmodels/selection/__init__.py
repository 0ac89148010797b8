"""Folds, cross-validation, and the choice of a tuning value or a dimension."""
