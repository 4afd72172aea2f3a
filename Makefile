PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo check test e2e faults pairs lint generate screenshot bench lock

demo: $(READY)
	$(BIN)/landscaper up --example shop --once

check: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup -m "not cluster" --seeds=3 $(ARGS)

# Tests start hundreds of processes, which must not each compile the code again.
test: $(READY)
	$(BIN)/python -m compileall -q landscaper deployers
	$(BIN)/pytest --numprocesses=3 --dist=loadgroup --no-loadscope-reorder $(ARGS)

e2e: $(READY)
	e2e/install-programs
	$(BIN)/python -m e2e $(ARGS)

# The seeds run side by side, because each spends much of its time waiting for restarts and retries.
faults: export LANDSCAPER_FAULTS ?= 1000
faults: export LANDSCAPER_FAULT_SEED ?= 1 2 3
faults: export LANDSCAPER_TEST_PATIENCE ?= 300
faults: $(READY)
	$(BIN)/pytest --numprocesses=3 -raP tests/production/test_faults.py $(ARGS)

pairs: export LANDSCAPER_PAIRS ?= 1000
pairs: $(READY)
	$(BIN)/pytest tests/differential/test_manifests.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.generate --check

generate: $(READY)
	$(BIN)/python -m scripts.generate

# Needs Chromium.
screenshot: $(READY)
	$(BIN)/python -m scripts.screenshot

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Needs uv. The lock holds names and versions only, so it works with any package index.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
