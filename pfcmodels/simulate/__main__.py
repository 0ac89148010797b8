"""Run the paper's study and print its tables."""

import argparse

import pandas as pd

from .runner import study


def _cell(row: pd.Series) -> str:
    paper = "" if pd.isna(row["published_pe"]) else f" [{row['published_pe']:g}]"
    return f"{row['pe']:.3g} ({row['se']:.2g}){paper}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m pfcmodels.simulate", description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument(
        "--jobs", type=int, default=-1, help="worker processes (default: all cores)"
    )
    parser.add_argument("--csv", help="also write the table to this file")
    arguments = parser.parse_args()
    table = study(arguments.replications, n_jobs=arguments.jobs)
    print("Mean prediction error (standard error) [published figure]")
    for (case, beta), rows in table.groupby(["case", "beta"], sort=False):
        sizes = [f"n = {n}, p = {p}" for n, p in zip(rows["n"], rows["p"], strict=True)]
        rows = rows.assign(size=sizes, cell=rows.apply(_cell, axis=1))
        shown = rows.pivot(index="method", columns="size", values="cell").loc[
            rows["method"].unique()
        ]
        shown.loc["lower bound"] = rows.groupby("size")["bound"].first().map("{:.3g}".format)
        print(f"\n{case} case, beta = {beta}")
        print(shown.rename_axis(index=None, columns=None).to_string())
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)


if __name__ == "__main__":
    main()
