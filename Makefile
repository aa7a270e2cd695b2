PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A folder of real photographs for the benchmarks. Without it they use the built-in sample.
DATA ?=
BENCH_DATA := $(if $(DATA),--data "$(DATA)")

.PHONY: demo test lint bench

demo: $(VENV)/.base
	$(BIN)/loadprof run

test: $(VENV)/.dev
	$(BIN)/python -m pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/sample.py $(BENCH_DATA)
	$(BIN)/python benchmarks/footprint.py $(BENCH_DATA)
	$(BIN)/python benchmarks/accuracy.py $(BENCH_DATA)
	$(BIN)/python benchmarks/overhead.py $(BENCH_DATA)

$(VENV)/.base: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
