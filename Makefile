PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/weakstream demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

# The tests use torch as their oracle, and it is several GB; the demo does without.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev,torch]"
	touch $@ .venv/.product
