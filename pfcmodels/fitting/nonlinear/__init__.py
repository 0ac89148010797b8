"""PFC on learned features of the predictors."""
