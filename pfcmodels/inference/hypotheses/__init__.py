"""Tests of dimension, of predictors and of the form of Δ."""
