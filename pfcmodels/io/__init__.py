"""The saved form of models and results: a versioned JSON tree beside NumPy arrays."""
