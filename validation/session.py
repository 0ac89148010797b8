"""Answers from R: live through rpy2, or replayed from a recording of a live run."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from pfcmodels.numerics.record import Array
from pfcmodels.r import as_r, robjects

RECORDINGS = Path(__file__).parent / "recordings"
Answer = dict[str, Array]


@cache
def functions() -> object:
    """An R environment with the functions of peers.R."""
    r = robjects().r
    environment = r["new.env"]()
    r["sys.source"](str(Path(__file__).with_name("peers.R")), environment)
    return environment


@cache
def live_versions(package: str) -> str | None:
    """The versions of R and the package, or None if either cannot run."""
    try:
        r = robjects().r
    except ImportError:
        return None
    if not r["requireNamespace"](package, quietly=True)[0]:
        return None
    r("function(p) suppressMessages(library(p, character.only = TRUE))")(package)
    describe = r("function(p) paste0('R ', getRversion(), ', ', p, ' ', packageVersion(p))")
    return describe(package)[0]


def _digest(function: str, inputs: dict) -> Array:
    """Numbers that change with the question, but hardly with rounding on another machine."""
    parts = [
        np.frombuffer(v.encode(), np.uint8) if isinstance(v, str) else np.ravel(v)
        for v in (function, *inputs.values())
    ]
    return np.array([np.abs(part * 1.0) @ np.sqrt(np.arange(1, len(part) + 1)) for part in parts])


class Live:
    source = "live"

    def __init__(self, package: str) -> None:
        self.package, self.versions = package, live_versions(package)
        self.answers: dict[str, Array] = {}

    def ask(self, key: str, function: str, inputs: dict) -> Answer:
        result = functions()[function](**{name: as_r(value) for name, value in inputs.items()})
        answer = {
            name: np.array(value, float).squeeze() if len(value) == 1 else np.array(value, float)
            for name, value in result.items()
        }
        self.answers |= {f"{key}/{name}": value for name, value in answer.items()}
        self.answers[f"{key} asked"] = _digest(function, inputs)
        return answer

    def record(self, keys: tuple[str, ...]) -> None:
        kept = {name: value for name, value in self.answers.items() if name.startswith(keys)}
        np.savez_compressed(RECORDINGS / f"{self.package}.npz", **kept)
        (RECORDINGS / f"{self.package}.json").write_text(
            json.dumps({"versions": self.versions}) + "\n"
        )


class Recorded:
    source = "recorded"

    def __init__(self, package: str) -> None:
        self.answers = dict(np.load(RECORDINGS / f"{package}.npz"))
        self.versions = json.loads((RECORDINGS / f"{package}.json").read_text())["versions"]

    def ask(self, key: str, function: str, inputs: dict) -> Answer:
        asked, digest = self.answers.get(f"{key} asked"), _digest(function, inputs)
        if asked is None or asked.shape != digest.shape or not np.allclose(asked, digest, 1e-9, 0):
            raise LookupError(
                f"The recording of {key!r} is stale. Run `python -m validation --record`."
            )
        return {
            name[len(key) + 1 :]: value
            for name, value in self.answers.items()
            if name.startswith(f"{key}/")
        }


@cache
def peer(package: str, recorded: bool = False) -> Live | Recorded:
    return Recorded(package) if recorded or live_versions(package) is None else Live(package)
