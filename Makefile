PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product .venv/.kernels
	$(BIN)/weakstream demo

test: .venv/.dev .venv/.kernels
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

# The tests run the benchmarks, and use torch as their oracle. The demo does without its several GB.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev,torch,benchmarks]"
	touch $@ .venv/.product

# Numba's cache misses a change in another file that a kernel calls, as after a pull.
.venv/.kernels: $(shell find learners -name '*.py') | $(BIN)/python
	find learners pipeline -name '*.nb[ic]' -delete
	touch $@
