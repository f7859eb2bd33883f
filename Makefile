BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
# Without uv on the machine, any Python can fetch one into .uv. uv then finds or fetches the Python that marl needs.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable
RUN_PATH := $(BIN)/python -c 'import json, sys; print(json.load(sys.stdin)["path"])'
# A .venv that is of another Python, or whose Python is gone, is replaced.
VENV_VERSION := $(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)
STALE := $(if $(filter $(PYTHON_VERSION),$(VENV_VERSION)),,stale)

.PHONY: train test lint docs stale

# Options go through ARGS, as in: make train ARGS="--minutes 2"
train: .venv/installed
	result=$$($(BIN)/marl train pong --json $(ARGS)) && $(BIN)/marl match "$$(printf %s "$$result" | $(RUN_PATH))" console

# Tests share the cores, so torch's idle threads must sleep and not spin.
test: .venv/installed-for-tests
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/generate_settings.py
	$(BIN)/python benchmarks/results.py

.uv/bin/uv:
	python3 -m pip install --quiet --target .uv uv || { python3 -m venv --clear .uv && .uv/bin/pip install --quiet uv; }

.venv/pyvenv.cfg: $(STALE) | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) '.[test]'
	touch $@ .venv/installed
