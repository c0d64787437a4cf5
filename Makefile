PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.txt --editable
SEEDS ?= 20

.PHONY: demo install test lint generate pin faults

demo: .venv/base
	$(BIN)/tidegate demo $(ARGS)

install: .venv/extras

# Much of the time goes in waiting for brokers and workers.
test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/generate.py --check

generate: install
	$(BIN)/python scripts/generate.py

pin: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file requirements.txt pyproject.toml

faults: install
	for seed in $$(seq $(SEEDS)); do $(BIN)/pytest -q tests/stream/test_faults.py --seed $$seed || exit 1; done

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt uv

.venv/base: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/extras: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) '.[train,dev]'
	touch $@ .venv/base
