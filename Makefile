# Each target makes the virtual environment that it needs.
PYTHON ?= python3
TEST := .venv-test/bin

.PHONY: demo test test-oldest lint validate study docs bench figures

demo: .venv-demo/ready
	.venv-demo/bin/python -m pfcmodels.demo

test: .venv-test/ready
	$(TEST)/python -m pytest

# The same tests with every dependency at the lower bound that setup.cfg gives it.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -nE 's/^(.* )?([a-z-]+)(\[.*\])?>=([0-9.]+)$$/\2==\4/p' setup.cfg > .venv-oldest/pins
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/pins --editable '.[test]'
	.venv-oldest/bin/python -m pytest

lint: .venv-test/ready
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/mypy

validate: .venv-test/ready
	$(TEST)/python -m validation

study: .venv-demo/ready
	.venv-demo/bin/python -m pfcmodels.simulate

# The manual and the API reference, as build/docs/index.html. A warning is an error.
docs: .venv-docs/ready
	rm -rf build/docs docs/generated
	.venv-docs/bin/sphinx-build --quiet --fail-on-warning docs build/docs

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks peers grid sparse interfaces cluster

figures: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks study bayes default prediction nonlinear calibration \
		study_designs design_intervals selection responses outliers missing trust
	.venv-bench/bin/python -m benchmarks.picture

.venv-demo/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable .
	touch $@

.venv-docs/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[docs]'
	touch $@

# rpy2 3.6 needs R 4.5. Where R is absent or rpy2 does not build, the recorded R outputs serve.
RPY2 = $(shell Rscript -e 'cat(if (getRversion() >= "4.5") "rpy2" else "rpy2<3.6")' 2>/dev/null)

.venv-%/ready: setup.cfg $(shell command -v Rscript)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[$*]'
	-$(if $(RPY2),$(@D)/bin/pip install --quiet '$(RPY2)')
	touch $@
