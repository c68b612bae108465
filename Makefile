PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint test-all bench docs

demo: .venv/ready
	$(BIN)/python examples/stuck_conversation.py

test: .venv/ready
	$(BIN)/pytest -q

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Frameworks, tracers, the oldest and newest versions, and the slow tests.
test-all: .venv/ready
	$(BIN)/tox --recreate

bench: .venv/ready
	$(BIN)/tox -q -e bench

docs: .venv/ready
	$(BIN)/python docs/write_rules.py > docs/rules.md

.venv/ready: setup.cfg setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
