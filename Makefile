# Every target but gpu-check sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SETUP := $(VENV)/.installed
PEERS := $(VENV)/.peers
CUDA := $(VENV)/.cuda
STUB := opsmith/runtime/core/tensor_methods.pyi
PYTEST := $(BIN)/pytest -q $(if $(CORE),--core) -n auto --dist worksteal --maxprocesses

.PHONY: demo gen test lint test-all test-slow test-peers test-cuda test-cuda-slow fuzz gpu-check bench clean

demo: gen ## Train an MLP on handwritten digits, eagerly and as a program
	$(BIN)/python examples/digits_mlp.py

gen: $(SETUP) ## Render the specs into opsmith/generated, the op reference, the JSON Schema and Tensor's stub
	$(BIN)/opsmith gen .
	$(BIN)/opsmith docs --out docs/ops.md
	$(BIN)/opsmith schema > opsmith/spec.schema.json
	$(BIN)/python -m opsmith.tensor.stub | $(BIN)/ruff format --stdin-filename $(STUB) > $(STUB)

test: $(SETUP) ## Check every op in its usual dtype, and run the other quick tests
	$(PYTEST) 8 -m "not slow"

lint: $(SETUP) ## Check style, types, import layers, and that generated code is current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/opsmith gen . --check
	$(BIN)/opsmith docs --out docs/ops.md --check

test-all: test test-slow test-peers test-cuda test-cuda-slow ## Run every test that needs no GPU

test-slow: $(SETUP) ## Run what `make test` leaves out: the other dtypes, second orders, bad calls and long runs
	$(PYTEST) 8 -m slow

test-peers: $(PEERS) ## Compare with PaddlePaddle and PyTorch
	$(PYTEST) 8 tests/peers

test-cuda: $(CUDA) ## Run the CUDA kernels on the emulator, compile them to cubins, and try Numba's simulator
	$(PYTEST) 8 --device emulator -m "not slow" tests/conformance tests/cuda/device tests/cuda/emulator
	$(PYTEST) 8 tests/cuda/compiled
	NUMBA_ENABLE_CUDASIM=1 $(PYTEST) 8 --device gpu -m simulator tests/cuda/device

test-cuda-slow: $(CUDA) ## Run the rest of the conformance suite on the emulator: other dtypes, second orders and bad calls
	$(PYTEST) 8 --device emulator -m slow tests/conformance

fuzz: $(SETUP) ## Feed the parsers, loaders and bindings new damaged input; ROUNDS=200 goes on for longer
	FUZZ_ROUNDS=$(or $(ROUNDS),30) $(PYTEST) 8 tests/fuzz

gpu-check: ## Test and time a GPU with $(PYTHON) as it is; ARGS="smoke" picks stages, and ARGS=--help says more
	$(PYTHON) -m tests.gpu_check $(ARGS)

bench: $(PEERS) ## Time opsmith beside its peers; ONLY="matmul ops" picks suites, and RECORD=1 updates the docs
	$(BIN)/python -m benchmarks $(ONLY) $(if $(RECORD),--record)
	$(if $(ONLY),,$(BIN)/python -m benchmarks.ranks $(if $(RECORD),--record))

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

$(CUDA): $(SETUP)
	$(BIN)/pip install --quiet --editable ".[cuda]"
	@touch $@
