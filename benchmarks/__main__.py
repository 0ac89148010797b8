"""Run benchmarks, print their tables, and write them into the docs."""

import argparse
from importlib import import_module

from .tables import publish

NAMES = (
    "peers",
    "grid",
    "sparse",
    "interfaces",
    "cluster",
    "study",
    "bayes",
    "default",
    "prediction",
    "nonlinear",
    "calibration",
    "study_designs",
    "design_intervals",
    "selection",
    "responses",
    "outliers",
    "missing",
    "trust",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=NAMES)
    for name in parser.parse_args().names:
        for title, table in import_module(f"benchmarks.{name}").tables():
            publish(title, table)
