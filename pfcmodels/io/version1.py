"""The migration from format 1, which named the classes and fields of release 0.1.

Nothing else in the package knows those names.
"""

import pickle
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from types import SimpleNamespace as Old
from typing import Any

import numpy as np
import pandas as pd

from ..data.bases import Cases, Categorical, Linear
from ..data.responses import Simplex, SoftRange
from ..design import Schema
from ..fitting.derived import Derived
from ..fitting.estimator import Fit
from ..fitting.groups import GroupFit, group_importance
from ..fitting.linear.ols import classical
from ..fitting.pfc.automatic import Automatic
from ..fitting.pfc.components import Components
from ..fitting.pfc.isotropic import Isotropic
from ..fitting.reducer import Reducer
from ..inference.errors.standard_errors import StandardErrors
from ..numerics.record import Array
from ..prediction.predictor import Predictor
from ..prediction.reductions import PFCFit
from ..selection.folds import Plan
from .schema import RECORDS, build
from .values import Reader

_BASES = [
    "Linear",
    "Polynomial",
    "Spline",
    "Piecewise",
    "Fourier",
    "Slices",
    "Categorical",
    "Cases",
    "Given",
]
_DESIGN = ["Schema", "Sample", "Encoder", "Factor", "Product", "Expression"]
_SAME_FIELDS = {
    **{name: f"basis.{name.lower()}" for name in _BASES},
    **{name: f"design.{name.lower()}" for name in _DESIGN},
    **{"PFCFit": "fit.pfc", "GroupFit": "fit.groups", "FamilyFit": "fit.families"},
    **{"Covariance": "moments.covariance", "Groups": "moments.groups"},
    **{"LinearRule": "rule.linear", "InverseRule": "rule.inverse"},
    **{"Folds": "cv.folds", "Tuning": "cv.curve", "HeldOut": "cv.held_out"},
    **{"StandardErrors": "inference.errors", "ErrorSizes": "inference.intervals"},
}
_RESULTS = {
    "PFC": "pfc",
    "GPFC": "gpfc",
    "Group": "groups",
    "OLS": "ols",
    "Penalised": "penalised",
    "PLS": "pls",
}

_COLUMN = re.compile(r"""\bQ\(('(\\.|[^'\\])*'|"(\\.|[^"\\])*")\)""")
_AS_FLOATS = r"(\g<0>.astype(float) if \g<0>.dtype.kind == 'i' else \g<0>)"
"""Format 1 read every integer column as floats if the code held a `*` anywhere."""


class Migration(Reader):
    def __init__(self, arrays: Mapping[str, Any], trusted: bool) -> None:
        super().__init__(arrays, trusted)
        self._seen: list[Any] = []
        self._models: dict[int, Old] = {}

    def build(self, kind: str, parts: list[Any]) -> Any:
        if kind == "same":
            return self._seen[parts[0]]
        if kind == "object":
            self._seen.append(self._object(*parts))
            return self._seen[-1]
        # The offset of a fixed zone is known only if its name gives it.
        if kind == "zoned" and (
            own := re.search(r"UTC([-+]\d+:\d+)|[oO]ffset\(.*?(-?\d+)\)", parts[1])
        ):
            unit = "min" if "pytz" in parts[1] else "s"
            parts += [pd.Timedelta(f"{own[1]}:00") if own[1] else pd.Timedelta(int(own[2]), unit)]
        return super().build(kind, parts)

    def _object(self, name: str, state: dict[str, Any]) -> Any:
        old = Old(**state)
        if name == "Sample":
            state |= {"weights": None, "counts": old.weights}  # Its weights were frequencies.
        if name == "Expression" and "*" in old.code:
            state["code"] = _COLUMN.sub(_AS_FLOATS, old.code)
        if name in _SAME_FIELDS:
            return build(_SAME_FIELDS[name], state)
        if name == "SmoothRule":
            low, high, margin = (state.pop(key) for key in ("low", "high", "margin"))
            bounds = Simplex() if len(low) > 1 else SoftRange(low - margin, high + margin, margin)
            return build("rule.smooth", state | {"bounds": bounds})
        if name == "PathFit":
            return build("fit.path", {key: own for key, own in state.items() if key != "tuning"})
        if name == "Selection":
            state["estimators"] = tuple(map(_tuned, state.pop("settings")))
            return build("cv.candidates", state)
        if name.endswith("Model"):
            model = _model(name.removesuffix("Model").lower(), old)
            self._models[id(model)] = old
            return model
        if name.endswith("Results"):
            tag = f"results.{_RESULTS[name.removesuffix('Results')]}"
            return build(tag, _results(old, self._models[id(old.model)]))
        return old  # A Call or Settings, which their results convert.


def _estimator(name: str, options: Mapping[str, Any]) -> Any:
    """The estimator with those of the options that are its own."""
    keys = RECORDS[f"estimator.{name}"][1].split()
    return build(f"estimator.{name}", {key: options[key] for key in keys if key in options})


def _tuned(settings: Old) -> Any:
    plain = _estimator(settings.structure, vars(settings))
    is_plain = settings.loadings == "plain"
    return plain if is_plain else _estimator(settings.loadings, vars(settings) | {"plain": plain})


def _model(name: str, old: Old) -> Any:
    options = {key.lstrip("_"): value for key, value in vars(old).items()}
    basis, kind = options.get("basis"), options.get("structure", name)
    if name == "gpfc":
        kind, options["codes"] = "ising" if old._is_ising else "families", old._families
    estimator = _estimator("components" if isinstance(basis, Cases) else kind, options)
    if options.get("basis_is_default") and isinstance(basis, Linear | Categorical):
        basis = None
    sample = old._sample
    if sample is not None and sample.counts is not None:
        sample = replace(sample, schema=replace(old.schema, row_options={"freq_weights": None}))
    state = {"schema": old.schema, "sample": sample, "estimator": estimator, "basis": basis}
    return build(f"model.{name}", state | {"given": options.get("given")})


def _results(old: Old, old_model: Old) -> dict[str, Any]:
    call, get = old._call.options, vars(old).get
    asked = old.model.estimator
    request = replace(asked, **{key: call[key] for key in call.keys() & vars(asked).keys()})
    tuned = replace(request, ndir=old._fit.ndir) if isinstance(request, Reducer) else request
    if get("settings") and not isinstance(asked, Components):
        tuned = _tuned(old.settings)
    if old._call.name == "fit_regularized":
        request = _estimator(call["method"], call | {"ndir": asked.ndir, "plain": asked})
    elif old._call.name == "fit_auto":
        ndir, given = asked.ndir, None if isinstance(asked, Isotropic) else asked
        request = Automatic(None if ndir == "cv" else ndir, given, not old_model._basis_is_default)
    names, method = get("_basis_names", ()), get("_method", tuned.methods[0])
    beta = get("_beta") if names else None
    fit = Fit(
        tuned, old._fit, method, (), old._tuning, get("_held_out"), get("_selection"), beta, names
    )
    plan = Plan(**{key: call[key] for key in call.keys() & {"cv", "rule", "seed"}})
    state = {"model": old.model, "request": request, "plan": plan, "fit": fit, "nobs": old.nobs}
    return state | {"derived": _derived(old, fit)}


def _derived(old: Old, fit: Fit) -> Derived:
    memo, reduction, methods = old._memo, old._fit, fit.estimator.methods
    rules = {name: memo[name] for name in methods if name in memo}
    intervals = {name: memo[f"{name} errors"] for name in methods if f"{name} errors" in memo}
    activity = reduction.kept if isinstance(reduction, PFCFit) else None
    if old.model.has_rows:
        return Derived(rules, intervals, activity=activity)
    errors = memo.get(
        "errors", StandardErrors(None, np.nan, reason="these results were saved without any")
    )
    covariance, ssr = memo.get("covariance"), memo.get("ssr", np.nan)
    if "root" in memo:
        (intervals["linear"],), errors, covariance = classical(
            Predictor((), reduction), memo["root"], np.array([ssr]), old.nobs, np.ones(1)
        )
    if isinstance(reduction, GroupFit):
        spreads, importance = None, group_importance(reduction)
    else:
        variances = (
            reduction.delta.variances if isinstance(reduction, PFCFit) else memo.get("variances", 0)
        )
        spreads = memo.get("spreads", np.sqrt(variances))
        # The spread of the scores was not saved, so only the order of these is right.
        importance = reduction.importance(spreads, np.ones(reduction.ndir))
    score, misfit = memo.get("score"), memo.get("structure", 1.0)
    return Derived(
        rules,
        intervals,
        errors,
        covariance,
        ssr / old.nobs,
        score,
        spreads,
        None,
        importance,
        activity,
        misfit,
    )


class _ArrayUnpickler(pickle.Unpickler):
    """Format 1 pickled NumPy's variable-width strings. This reads those, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = ("_reconstruct", "ndarray", "_convert_to_stringdtype_kwargs")
        if name not in allowed or module not in (
            "numpy",
            "numpy._core.multiarray",
            "numpy._core._internal",
        ):
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array of text.")
        return super().find_class(module, name)


def read_members(archive: Any) -> dict[str, Array]:
    def read(name: str) -> Array:
        try:
            return archive[name]
        except ValueError:
            with archive.zip.open(f"{name}.npy") as member:
                member.readline()
                return _ArrayUnpickler(member).load().astype(object)

    return {name: read(name) for name in archive}


class _OldSchema(Schema):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, row_options={})


def answer_to_old_names(restore: Callable[..., Any]) -> None:
    """Pickles name modules: that of `restore`, and those of the bases and labels beside results."""
    classes = {name: RECORDS[tag][0] for name, tag in _SAME_FIELDS.items()}
    classes["Schema"] = _OldSchema
    for name in (
        "storage",
        "maths",
        "maths.bases",
        "design.sample",
        "design.encoder",
        "design.expressions",
    ):
        module = sys.modules[f"pfcmodels.{name}"] = ModuleType(f"pfcmodels.{name}")
        vars(module).update(classes, restore=restore, __path__=[])
