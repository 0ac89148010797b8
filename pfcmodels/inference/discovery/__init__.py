"""Which predictors matter: alone, or given the others."""
