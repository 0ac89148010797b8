"""Predict the fat in meat from its near-infrared spectrum: `python -m pfcmodels.demo`."""

from . import datasets
from .comparison import compare
from .models.pfc import pfc

FORMULA = "fat ~ . - water - protein"


def main() -> None:
    meat = datasets.tecator()
    model = pfc(FORMULA, meat)
    print(f'>>> model = pm.pfc("{FORMULA}", pm.datasets.tecator())')
    print(f">>> model.fit().summary()\n{model.fit().summary()}\n")
    print(f">>> model.fit_auto().summary(top=5)\n{model.fit_auto().summary(top=5)}\n")
    comparison = compare(FORMULA, meat, ["pfc", "auto_pfc", "ols", "ridge", "pls"])
    print(f">>> pm.compare(...).summary()\n{comparison.summary()}")
    print('Here "pfc" is the isotropic model, and not the default fit above.')


if __name__ == "__main__":
    main()
