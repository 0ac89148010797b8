"""An estimator that is fitted after some steps on the predictors."""

from ..data.dataset import Data, FeatureMap
from ..selection.folds import Plan
from .estimator import Estimator, Fitted


class Preprocessed(Estimator):
    """The steps are part of the fit, so every refit to a fold learns them again."""

    steps: tuple[FeatureMap, ...]
    inner: Estimator
    title = "preprocess"

    def fit(self, data: Data, plan: Plan) -> Fitted:
        prepared = data.prepared(self.steps)
        self.inner.check(prepared)
        return self.inner.fit(prepared, plan)


def preprocessed(steps: tuple[FeatureMap, ...] | None, estimator: Estimator) -> Estimator:
    return Preprocessed(steps, estimator) if steps else estimator
