"""Measurements behind the figures in the docs. Run `python -m benchmarks NAME ...`."""
