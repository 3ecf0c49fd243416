# Each target makes or updates the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-oldest lint bench protos

demo: $(VENV)/.with-nothing
	$(BIN)/python -m serve.demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -q -rs -n 2 --dist loadfile

test-oldest: $(VENV)/.with-dev
	$(BIN)/uv venv --clear --python $(BIN)/python $(VENV)/oldest
	$(BIN)/uv pip install --quiet --python $(VENV)/oldest --resolution lowest-direct --editable ".[test]"
	$(VENV)/oldest/bin/python -m pytest -q -rs -n 2 --dist loadfile

lint: $(VENV)/.with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks

# Generated code refuses a runtime older than its generator, so that is the oldest supported.
protos: | $(BIN)/python
	$(BIN)/python -m venv $(VENV)/protos
	$(VENV)/protos/bin/python -m pip install --quiet grpcio-tools==1.62.3 mypy-protobuf==3.6.0 "setuptools<80"
	$(VENV)/protos/bin/python protos/generate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter nothing,$*),,[$*])"
	touch $@
