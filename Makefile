# Needs only Python 3.11 or later, and make. Everything else goes into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ENGINE_SOURCES := $(shell find workers/engine_build workers/guests workers/licenses -type f -not -name '*.pyc')

.PHONY: install demo test lint bench dist clean

install: $(VENV)/installed

# Installing builds the engines: some minutes the first time, then seconds from the build's cache.
$(VENV)/installed: pyproject.toml $(ENGINE_SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/testable: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[dask,mcp]" --group test
	touch $@

demo: install
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: $(VENV)/testable
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/testable
	$(BIN)/python -m pip install --quiet --group bench
	$(BIN)/python -m bench

dist: install
	$(BIN)/python -m pip install --quiet build
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) dist workers/sandpool_workers/binaries
