PYTHON ?= python3
BIN := .venv/bin

DATA ?= data

.PHONY: setup demo quick test lint bench data results gpu cluster

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/selfpretrain demo

quick: setup
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test: setup
	$(BIN)/pytest -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup
	$(BIN)/pip install --quiet --no-deps electra-pytorch==0.1.2
	$(BIN)/python benchmarks/speed

data: setup
	$(BIN)/python benchmarks/fetch_data --data "$(DATA)"

results: setup
	$(BIN)/python benchmarks/results --data "$(DATA)"

cluster: setup
	tests/cluster/run

# No `setup`: it would need a network, and would not use the machine's own torch.
gpu:
	@$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) tests/gpu $(if $(CPU),--cpu)
