"""The simulation study of Pai and Adragni, "Prediction Performance of Single Index Principal
Fitted Component Model". `published.csv` holds the figures of its Tables 4.4 to 4.12."""

from .generator import SCENARIOS, Scenario, generate, lower_bound, prediction_error
from .runner import published, study

__all__ = [
    "SCENARIOS",
    "Scenario",
    "generate",
    "lower_bound",
    "prediction_error",
    "published",
    "study",
]
