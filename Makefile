PYTHON ?= python3
MXNET_BASE ?= $(firstword $(shell for p in python3.11 python3.10; do $$p -c "" 2>/dev/null && echo $$p; done) $(PYTHON))
VENV ?= .venv
BIN := $(VENV)/bin
# A folder of real photographs. Without it, the built-in sample is used.
DATA ?=
WORKERS ?=
BATCH ?= 256
PROFILES ?= profiles
# make leaves a leading ~ as it is.
override DATA := $(if $(filter ~/%,$(firstword $(DATA))),$(HOME)$(subst ^~,,^$(DATA)),$(DATA))
SETTINGS = $(if $(DATA),"$(DATA)") -b $(BATCH) $(if $(WORKERS),-j $(WORKERS))
FOLDER := $(PROFILES)/$(shell date +%Y%m%d-%H%M%S)-imagenet
BENCH_DATA := $(if $(DATA),--data "$(DATA)")

.PHONY: demo profile-imagenet mxnet test lint bench bench-diagnosis

demo: $(VENV)/.base
	$(BIN)/loadprof run

profile-imagenet: $(VENV)/.base
	$(BIN)/loadprof run $(SETTINGS) -o "$(FOLDER)"
	$(BIN)/loadprof lines $(SETTINGS) -o "$(FOLDER)/lines"
	$(BIN)/loadprof calls $(SETTINGS) -o "$(FOLDER)/calls"
	$(BIN)/loadprof trace $(SETTINGS) -o "$(FOLDER)/trace"
	@echo
	@echo "Verdict$(if $(DATA),, on the built-in sample (give DATA=folder for your own images)):"
	@$(BIN)/loadprof report "$(FOLDER)" | sed -n 1p
	@echo
	@echo "In $(FOLDER):"
	@echo "  report.json        the verdict and every figure   loadprof report FOLDER"
	@echo "  lines/lines.lprof  time by line                   loadprof report FOLDER/lines"
	@echo "  calls/calls.prof   time by function               snakeviz FILE"
	@echo "  trace/trace.json   the timeline                   https://ui.perfetto.dev"

mxnet: .venv-mxnet/.ready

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
	$(BIN)/python benchmarks/rates.py $(BENCH_DATA)
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/attach.py $(BENCH_DATA)
	$(BIN)/python benchmarks/overhead.py $(BENCH_DATA)

bench-diagnosis: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python benchmarks/diagnosis/score.py

# MXNet's last release needs an old numpy, which has no wheels after Python 3.11.
.venv-mxnet/.ready:
	$(MXNET_BASE) -m venv .venv-mxnet
	.venv-mxnet/bin/python -m pip install mxnet==1.9.1 numpy==1.23.5 line_profiler rich
	touch $@

$(VENV)/.base: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
