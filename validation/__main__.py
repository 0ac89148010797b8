"""Compare pfcmodels with R's ldr, glmnet and pls, live where possible and recorded otherwise."""

import argparse
import sys
from collections import Counter

from . import ldr_cases, ldr_errors, linear_cases, several_cases
from .session import Live, live_versions, peer

CASES = [*ldr_cases.CASES, *ldr_errors.CASES, *linear_cases.CASES, *several_cases.CASES]
PACKAGES = ("ldr", "glmnet", "pls")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m validation", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--live", action="store_true", help="fail unless glmnet and pls run live")
    mode.add_argument("--recorded", action="store_true", help="use the recordings even if R runs")
    mode.add_argument(
        "--record", action="store_true", help="rewrite the recordings of the packages that run"
    )
    options = parser.parse_args(argv)
    if (options.live or options.record) and not all(map(live_versions, ("glmnet", "pls"))):
        print("glmnet and pls cannot run. Install R, both packages and rpy2.", file=sys.stderr)
        return 2

    peers, tally = {package: peer(package, options.recorded) for package in PACKAGES}, Counter()
    print(f"{'case':38}{'quantity':36}{'difference':>11}{'tolerance':>11}  {'source':10}verdict")
    for case in CASES:
        own = peers[case.package]
        if case.live_only and not isinstance(own, Live):
            print(f"{case.name:38}skipped: the data is R's own")
            continue
        for check in case.run(own):
            verdict = check.verdict if check.passed else "MISMATCH"
            tally[case.package, check.passed] += 1
            print(
                f"{case.name:38}{check.quantity:36}{check.difference:11.1e}"
                f"{check.tolerance:11.0e}  {own.source:10}{verdict}"
            )
    print()
    for package, own in peers.items():
        print(
            f"{package}: {tally[package, True]} checks hold, {tally[package, False]} mismatch; "
            f"{own.source} ({own.versions})"
        )
        if options.record and isinstance(own, Live):
            own.record(tuple(f"{case.name} #" for case in CASES if not case.live_only))
    return int(any(tally[package, False] for package in PACKAGES))


if __name__ == "__main__":
    sys.exit(main())
