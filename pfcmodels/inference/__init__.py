"""Tests, standard errors and resampling. Arrays in, arrays out."""
