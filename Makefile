PYTHON ?= python3
VENV ?= .venv
NEWEST ?= 3.15
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-oldest test-newest lint docs bench

demo: $(VENV)/.base
	$(BIN)/distgssl classify examples/web/edges.tsv examples/web/labels.tsv --top 5

test: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m slow

test-oldest: $(VENV)/.dev
	$(call main_job,oldest,$(BIN)/python,--resolution lowest-direct)

test-newest: $(VENV)/.dev
	command -v python$(NEWEST) >/dev/null && python$(NEWEST) -V || test -d build/python$(NEWEST) \
		|| micromamba create --quiet --yes --prefix "$$PWD/build/python$(NEWEST)" --channel conda-forge python=$(NEWEST)
	PATH="$$PWD/build/python$(NEWEST)/bin:$$PATH"; $(call main_job,newest,$$(command -v python$(NEWEST)),)

# Installs the package afresh into build/$(1), for the Python $(2), and runs the main job outside the checkout.
main_job = $(BIN)/uv venv --quiet --clear --python $(2) build/$(1) \
	&& $(BIN)/uv pip install --quiet --python build/$(1) --reinstall-package distgssl $(3) . \
	&& build/$(1)/bin/python -I tests/main_job.py

docs: $(VENV)/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs/api build/api

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/everything.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
