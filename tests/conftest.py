import os
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import frame

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def df():
    return frame()


@pytest.fixture
def published_data():
    """Reads data sets whose licences keep them out of this repository."""
    folder = os.environ.get("PFCMODELS_DATA")
    if not folder:
        pytest.skip("PFCMODELS_DATA does not name a folder of the published data sets")
    return lambda name: pd.read_csv(Path(folder, f"{name}.csv"))
