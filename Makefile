# Every target installs what it needs first. `make` lists them.

BIN := .venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
PIP_INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python
BYTECODE := $(BIN)/python -m compileall -q proto libs services
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins" pyproject.toml --extra server
WORKERS ?= 4
export REPO
# Tests and benchmarks build environments of their own with uv.
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: help install demo test lint format sim chaos bench test-model pins servers

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1 /p' Makefile | awk '{printf "make %-12s", $$1; $$1 = ""; print}'

install: .venv/.server ## Put dure in .venv/bin, and install nats-server
	@scripts/install nats-server

demo: install ## Review this repository, or REPO=path, from one sentence
	@scripts/install git
	@scripts/demo "$$REPO"

test: servers ## Run the tests; ARGS goes to pytest
	@scripts/install git chromium node
	$(BIN)/python -m pytest -q -n $(WORKERS) $(ARGS)

lint: .venv/.dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.dev ## Format the code and sort its imports
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

sim: .venv/.dev ## Simulate faults against the pure core, on 10,000 seeds
	$(BIN)/python -m tests.sim --seeds 10000 $(ARGS)

chaos: servers ## Kill and freeze real processes under load
	$(BIN)/python -m tests.chaos $(ARGS)

bench: servers ## Measure speed beside the peers
	$(BIN)/python -m tests.bench $(ARGS)

test-model: servers ## Send requests to a real, tiny model (installs PyTorch under ~/.cache/dure)
	$(BIN)/python -m tests.real_model $(ARGS)

pins: $(BIN)/python ## Write the pinned requirements; ARGS=--upgrade moves them on
	$(COMPILE) --group dev -o requirements-dev.txt $(ARGS)
	$(COMPILE) -c requirements-dev.txt -o requirements.txt $(ARGS)

servers: .venv/.dev
	@scripts/install nats-server postgres

$(BIN)/python:
	@scripts/install uv
	$(UV) venv --quiet --allow-existing --python ">=3.11" .venv

# The example's lint agent runs ruff.
.venv/.server: pyproject.toml requirements.txt | $(BIN)/python
	@scripts/install uv
	$(PIP_INSTALL) -c requirements-dev.txt -e ".[server]" ruff
	@$(BYTECODE)
	@touch $@

.venv/.dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	@scripts/install uv
	$(PIP_INSTALL) -c requirements-dev.txt -e ".[server]" --group dev
	@$(BYTECODE)
	@touch $@
