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
VERSION_TESTS ?= $(patsubst %,tests/test_%.py,api formats loader_shapes long_runs profilers same_job)
BENCH_DATA := $(if $(DATA),--data "$(DATA)")

.PHONY: demo profile-imagenet mxnet test test-ecosystem test-versions test-gpu lint bench bench-scale bench-gpu bench-diagnosis bench-tune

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
	@echo "  report.html        the verdict, to read or send   any browser"
	@echo "  report.json        every figure                   loadprof report FOLDER"
	@echo "  lines/lines.lprof  time by line                   loadprof report FOLDER/lines"
	@echo "  calls/calls.prof   time by function               snakeviz FILE"
	@echo "  trace/trace.json   the timeline                   https://ui.perfetto.dev"

mxnet: .venv-mxnet/.ready

test: $(VENV)/.dev
	$(BIN)/python -m pytest

test-ecosystem: $(VENV)/.dev $(VENV)/.ecosystem
	$(BIN)/python -m pytest tests/ecosystem

# Each of these has torch and no loadprof. The environment inside it has both.
test-versions: $(VENV)/.dev .venv-oldest/.ready .venv-newest/.ready
	LOADPROF_PYTHONS="$(CURDIR)/.venv-oldest/bin/python:$(CURDIR)/.venv-newest/bin/python" $(BIN)/python -m pytest tests/test_environments.py
	.venv-oldest/inner/bin/python -m pytest $(VERSION_TESTS)
	.venv-newest/inner/bin/python -m pytest $(VERSION_TESTS)

test-gpu: $(VENV)/.dev
	$(BIN)/python -c 'import torch; assert torch.cuda.is_available(), "these tests need a GPU"'
	$(BIN)/python -m pytest tests/test_gpu.py tests/test_starvation.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/sample.py $(BENCH_DATA)
	$(BIN)/python benchmarks/footprint.py $(BENCH_DATA)
	$(BIN)/python benchmarks/accuracy.py $(BENCH_DATA)
	$(BIN)/python benchmarks/rates.py $(BENCH_DATA)
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/attach.py $(BENCH_DATA)
	$(BIN)/python benchmarks/overhead.py $(BENCH_DATA)

bench-scale: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python benchmarks/lasting.py

# For a machine with a GPU and 16 CPUs.
bench-gpu: $(VENV)/.bench
	$(BIN)/loadprof run $(if $(DATA),"$(DATA)") -j 4 --pin-memory --model resnet50
	$(BIN)/loadprof sweep $(if $(DATA),"$(DATA)") -j 0,1,2,4,8,16,32
	$(BIN)/loadprof placement $(if $(DATA),"$(DATA)") -j 8 --device cuda
	$(BIN)/python benchmarks/overhead.py $(BENCH_DATA) --workloads imagenet-j7-gpu,32x32-j7-gpu --pairs 6 --seconds 5

bench-diagnosis: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python benchmarks/diagnosis/score.py

bench-tune: $(VENV)/.bench
	$(BIN)/python benchmarks/whatif.py $(BENCH_DATA)
	$(BIN)/python benchmarks/tuning.py $(BENCH_DATA)

# MXNet's last release needs an old numpy, which has no wheels after Python 3.11.
.venv-mxnet/.ready:
	$(MXNET_BASE) -m venv .venv-mxnet
	.venv-mxnet/bin/python -m pip install mxnet==1.9.1 numpy==1.23.5 line_profiler rich
	touch $@

.venv-oldest/.ready: VERSIONS = python=3.10 pytorch-cpu=2.4
.venv-newest/.ready: VERSIONS = python=3.13 pytorch-cpu
.venv-oldest/.ready .venv-newest/.ready: setup.cfg
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge $(VERSIONS) "torchvision=*=cpu*"
	$(@D)/bin/python -m venv --system-site-packages $(@D)/inner
	$(@D)/inner/bin/python -m pip install --quiet --editable . hypothesis pytest pytest-timeout
	touch $@

$(VENV)/.base: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.ecosystem: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
