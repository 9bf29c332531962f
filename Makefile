# The environment is made by the first of these that is Python 3.14 or later.
PYTHON ?= python3 python3.14 python3.15
BIN := .venv/bin

# Each is also tried from outside the clone: inside, pyenv offers only what .python-version names,
# even on a machine that lacks it.
WHERE := import os, sys; assert sys.version_info >= (3, 14); print(os.path.realpath(sys.executable))
FOUND := $(shell for folder in . /; do for name in $(PYTHON); do \
	(cd $$folder && $$name -c '$(WHERE)' 2> /dev/null) && exit; done; done)
OURS := $(shell grep -sFx 'executable = $(FOUND)' .venv/pyvenv.cfg)

.PHONY: demo test test-bounds soak lint another-python

demo: .venv/.product .venv/.kernels
	$(BIN)/weakstream demo

# Two at a time, since the tests on Kafka mostly wait.
test: .venv/.dev .venv/.kernels
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Kernels check no bounds, and Numba's cache does not tell those that do from the others.
test-bounds: .venv/.dev
	cache=$$(mktemp -d) && trap 'rm -r "$$cache"' EXIT && \
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$$cache $(BIN)/pytest tests/learners tests/stages tests/formats

soak: .venv/.dev .venv/.kernels
	$(BIN)/python -m tests.faults.harness --faults 200 --events 2000000
	$(BIN)/pytest tests/estate/real_debezium.py
	.ci/image

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/pyvenv.cfg: $(if $(OURS),,another-python)
	$(if $(FOUND),,$(error Weakstream needs Python 3.14 or later. Tried PYTHON=$(PYTHON)))
	"$(FOUND)" -m venv --clear .venv

.venv/.product: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable .
	touch $@

# The tests run the benchmarks, and use torch as their oracle. The demo does without its several GB.
.venv/.dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[dev,text,torch,benchmarks]"
	touch $@ .venv/.product

# Numba's cache misses a change in another file that a kernel calls, as after a pull.
.venv/.kernels: $(shell find learners -name '*.py') .venv/pyvenv.cfg
	find learners pipeline -name '*.nb[ic]' -delete
	touch $@
