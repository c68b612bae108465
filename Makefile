PYTHON ?= python3
BIN = .venv/bin
PINS = $(CURDIR)/constraints/dev.txt
# Through the environment, so that the pins also hold for the build.
PINNED = PIP_CONSTRAINT="$(PINS)" PIP_BUILD_CONSTRAINT="$(PINS)"
COMPILE = $(BIN)/uv pip compile -q --upgrade --no-header --no-annotate setup.cfg

# The tests start many Pythons, and without bytecode each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-all test-newest bench docs pins

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv/ready
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Frameworks, tracers, the oldest and newest Python, and the slow tests. All are pinned.
test-all: .venv/ready
	$(BIN)/tox run-parallel --recreate --parallel auto --parallel-no-spinner

# Nothing is pinned here, so an upstream release can turn it red.
test-newest: .venv/ready
	PINS=/dev/null $(BIN)/tox --recreate -m newest

bench: .venv/ready
	$(BIN)/tox -q -e bench

docs: .venv/ready
	$(BIN)/python docs/write_rules.py > docs/rules.md

# Moves every pin to the newest release that fits.
pins: .venv/ready
	$(COMPILE) constraints/dev.in --extra dev --universal --python-version 3.10 -o constraints/dev.txt
	$(COMPILE) constraints/oldest.in --extra test --python-version 3.10 -o constraints/oldest.txt
	set -e; for name in integrations aioboto3 bench; do \
	  $(COMPILE) constraints/$$name.in --extra test --universal --python-version 3.11 -o constraints/$$name.txt; \
	done

.venv/ready: setup.cfg setup.py constraints/dev.txt
	$(PYTHON) -m venv .venv
	$(PINNED) $(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv-demo/ready: setup.cfg setup.py
	$(PYTHON) -m venv .venv-demo
	$(PINNED) .venv-demo/bin/pip install -q -e ".[images,testing]"
	touch $@
