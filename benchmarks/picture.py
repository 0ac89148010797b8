"""Draw the README's picture, with the calls that it shows."""

import pfcmodels as pm

from .tables import DOCS

if __name__ == "__main__":
    figure = pm.pfc("cultivar ~ .", pm.datasets.wine()).fit().plot_summary()
    figure.set_size_inches(5.6, 3.4)
    figure.savefig(DOCS / "wine.png", dpi=90)
