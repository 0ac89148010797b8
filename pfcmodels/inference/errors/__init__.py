"""Standard errors and prediction intervals."""
