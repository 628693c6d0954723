# Every target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SETUP := $(VENV)/.installed
PEERS := $(VENV)/.peers

.PHONY: demo gen test lint test-all test-peers bench clean

demo: gen ## Train an MLP on handwritten digits, eagerly and as a program
	$(BIN)/python examples/digits_mlp.py

gen: $(SETUP) ## Render the specs into opsmith/generated, the op reference and the JSON Schema
	$(BIN)/opsmith gen .
	$(BIN)/opsmith docs --out docs/ops.md
	$(BIN)/opsmith schema > opsmith/spec.schema.json

test: $(SETUP) ## Run the tests that need no other framework
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: $(SETUP) ## Check style, types, import layers, and that generated code is current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/opsmith gen . --check
	$(BIN)/opsmith docs --out docs/ops.md --check

test-all: test test-peers ## Run every test

test-peers: $(PEERS) ## Compare with PaddlePaddle and PyTorch
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal tests/peers

bench: $(PEERS) ## Time opsmith beside its peers; ONLY="matmul add" picks suites
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf $(VENV) build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(SETUP): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("opsmith needs Python 3.11+: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing dependencies into $(VENV); the first time takes a minute."
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@

$(PEERS): benchmarks/requirements.txt $(SETUP)
	$(BIN)/pip install --quiet --requirement $<
	@touch $@
