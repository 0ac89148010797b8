"""One entry point for every kind of PFC fit, so that resampling can repeat any of them."""

from ...data.dataset import Data
from ...numerics.checks import require_variation
from ...numerics.moments import Detail
from ...numerics.record import Record
from ...numerics.subspaces import STARTS
from . import likelihood as pfc
from .bayes import bayes
from .components import principal_components
from .envelope import envelope
from .factor import factor_fits
from .likelihood import PFCFit
from .shrunk import shrunk
from .threshold import thresholded

DETAIL = {
    "isotropic": Detail.TRACE,
    "diagonal": Detail.DIAGONAL,
    "unstructured": Detail.ROOT,
    "envelope": Detail.ROOT,
    "shrunk": Detail.DIAGONAL,
    "factor": Detail.DIAGONAL,
}
"""The structures, and how much of X′X each needs."""
TUNED_STRUCTURES = ("shrunk", "factor")


class Settings(Record):
    """Everything that defines a fit, once all tuning is done."""

    structure: str
    ndir: int
    loadings: str = "plain"
    """Or "threshold", or "bayes"."""
    threshold: float = 0.0
    shrinkage: float = 0.0
    target: str = "residual"
    """The diagonal that a shrunk Δ is pulled toward; or "total", or "identity"."""
    sparsity: int = 0
    """How many relevance updates the target has had."""
    nfactors: int = 0
    starts: int = STARTS
    seed: int | None = 0

    @property
    def is_maximum_likelihood(self) -> bool:
        return self.loadings == "plain" and self.structure not in TUNED_STRUCTURES


def estimate(data: Data, settings: Settings) -> PFCFit:
    """The fit. Its dimension is lower than asked only if a resample cannot support more."""
    structure = settings.structure
    if not data.f.shape[1]:
        return principal_components(data, [settings.ndir])[0]
    m = data.moments(DETAIL[structure])
    ndir = min(settings.ndir, m.max_ndir)
    require_variation(m.max_ndir)
    if settings.loadings == "bayes":
        return bayes(data, ndir, structure)
    if settings.loadings == "threshold":
        return thresholded(m, ndir, structure, settings.threshold)
    if structure == "shrunk":
        return shrunk(data, ndir, settings.shrinkage, settings.target, settings.sparsity)
    if structure == "factor":
        return factor_fits(data, ndir, [settings.nfactors])[0]
    if structure == "envelope":
        return envelope(m, ndir, settings.starts, settings.seed)
    closed = {
        "isotropic": pfc.isotropic,
        "diagonal": pfc.diagonal,
        "unstructured": pfc.unstructured,
    }
    return closed[structure](m, ndir)
