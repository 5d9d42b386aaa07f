PYTHON ?= python3
BIN := .venv/bin
# The release that the tests are run on; users may have any in the extra's range.
TORCH ?= torch==2.13.0

.PHONY: demo test lint docs

demo: .venv/.core
	$(BIN)/fourfold demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.core
	$(BIN)/python docs/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

# pip finds the build of torch that this machine is set up for. uv installs the rest in a fraction of pip's time.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps '$(TORCH)' uv
	UV_NATIVE_TLS=1 $(BIN)/uv pip install --quiet --python $(BIN)/python '$(TORCH)' --editable '.[dev]'
	touch $@ .venv/.core

.PHONY: bench figures

# For some cases only: make bench CASES="groups lime"
bench: .venv/.dev
	$(BIN)/python benchmarks/bench.py $(CASES)

figures: .venv/.core
	$(BIN)/python benchmarks/bench.py --figures

.PHONY: bench-gpu

# At a tiny size, with or without a GPU: make bench-gpu GPU=--smoke
bench-gpu: .venv/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check nvidia-ml-py
	$(BIN)/python benchmarks/gpu.py $(GPU)

.PHONY: fuzz

# Longer, or for some targets only: make fuzz FUZZ="--seconds 600 records"
fuzz: .venv/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check atheris
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/fuzz.py $(FUZZ)

.PHONY: gates

# For some tables only: make gates GATES="compas german"
gates: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.gates $(GATES)

.PHONY: trust

# For some pillars or faults only, or anew: make trust TRUST="fairness --again"
trust: .venv/.dev
	$(BIN)/python -m benchmarks.trust $(TRUST)

.PHONY: unseen

# For some areas or jobs only: make unseen UNSEEN="ranking survival"
unseen: .venv/.dev
	$(BIN)/python -m benchmarks.unseen $(UNSEEN)
