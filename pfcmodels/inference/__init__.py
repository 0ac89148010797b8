"""Tests, standard errors and resampling for the fits in `maths`. Arrays in, arrays out."""
