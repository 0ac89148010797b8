"""Principal Fitted Components: likelihood-based dimension reduction for regression."""

from . import basis, datasets, simulate, spectra
from .comparison import compare
from .design import Surv
from .io.archive import load
from .models.gpfc import GPFCModel, gpfc
from .models.groups import COREModel, LADModel, core, lad
from .models.linear import LassoModel, OLSModel, PLSModel, RidgeModel, lasso, ols, pls, ridge
from .models.pfc import PFCModel, pfc
from .prediction.watch import OutsideWarning
from .results.pfc import PFCResults

__version__ = "0.1.0"
__all__ = [
    "COREModel",
    "GPFCModel",
    "LADModel",
    "LassoModel",
    "OLSModel",
    "OutsideWarning",
    "PFCModel",
    "PFCResults",
    "PLSModel",
    "RidgeModel",
    "Surv",
    "basis",
    "compare",
    "core",
    "datasets",
    "gpfc",
    "lad",
    "lasso",
    "load",
    "ols",
    "pfc",
    "pls",
    "ridge",
    "simulate",
    "spectra",
]
