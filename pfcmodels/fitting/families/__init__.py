"""PFC for predictors that are binary or counts."""
