"""Linear discriminant analysis, which is PFC on the classes' indicators with every direction."""

from contextlib import suppress

from ...data.dataset import Data
from ...numerics.checks import Unavailable
from ...selection.folds import Plan
from ..estimator import Estimator, Fitted
from ..pfc.shrunk import Shrunk
from ..pfc.unstructured import Unstructured


class LDA(Estimator):
    """Fisher's, unless the pooled covariance is singular or has under two rows per predictor.

    Then it is shrunk toward its diagonal, by an amount that is cross-validated.
    """

    title = "Linear Discriminant Analysis"

    def check(self, data: Data) -> None:
        if not data.response.is_discrete:
            raise Unavailable(
                f"LDA needs a class response, and {data.response.name!r} is numeric. Wrap it in "
                "C(), or use ols."
            )
        super().check(data)

    def fit(self, data: Data, plan: Plan) -> Fitted:
        if data.n >= 2 * data.p:
            with suppress(Unavailable):
                Unstructured().check(data)
                return Unstructured().fit(data, plan)
        Shrunk().check(data)
        return Shrunk().fit(data, plan)
