"""The estimators, one to a file: arrays in, frozen records out."""
