PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.txt --editable
SEEDS ?= 20

.PHONY: demo install test lint generate pin faults deploy-check

demo: .venv/base
	$(BIN)/tidegate demo $(ARGS)

install: .venv/extras

# Much of the time goes in waiting for brokers and workers.
test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/deploy $(ARGS)

deploy-check: install .tools/ready
	PATH="$(CURDIR)/.tools/bin:$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest --numprocesses 2 --dist loadfile tests/deploy $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m scripts.generate --check

generate: install
	$(BIN)/python -m scripts.generate

pin: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file requirements.txt pyproject.toml
	sed -n 's/^onnxruntime==/onnxruntime-gpu[cuda,cudnn]==/p' requirements.txt | $(BIN)/uv pip compile --quiet \
		--python-platform x86_64-manylinux_2_28 --python-version 3.11 --no-header --no-annotate \
		--constraint requirements.txt --output-file deploy/requirements-gpu.txt -

faults: install
	for seed in $$(seq $(SEEDS)); do $(BIN)/pytest -q tests/stream/test_faults.py --seed $$seed || exit 1; done

# conda-forge's Prometheus has no promtool. Debian's is only unpacked, so that no service starts.
.tools/ready:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge \
		kubernetes-helm kubernetes-server kubernetes-client etcd docker-compose
	cd .tools && apt-get download prometheus && dpkg --extract prometheus_*.deb debian && cp debian/usr/bin/* bin
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt uv

.venv/base: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/extras: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) '.[classical,parquet,train,dev]'
	touch $@ .venv/base
