# Each target makes or updates the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint bench protos

demo: $(VENV)/.with-nothing
	$(BIN)/python -m serve.demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks

protos: $(VENV)/.with-dev
	$(BIN)/python protos/generate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter nothing,$*),,[$*])"
	touch $@
