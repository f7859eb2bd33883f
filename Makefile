PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
RUN_PATH := $(BIN)/python -c 'import json, sys; print(json.load(sys.stdin)["path"])'

.PHONY: train test lint docs

# Options go through ARGS, as in: make train ARGS="--minutes 2"
train: .venv/installed
	result=$$($(BIN)/marl train pong --json $(ARGS)) && $(BIN)/marl match "$$(printf %s "$$result" | $(RUN_PATH))" console

test: .venv/installed-for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/generate_settings.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[test]'
	touch $@ .venv/installed
