"""Other interpreters, which `make test-versions` provides, and systems that are not Linux."""

import os
import sys

import pytest
from conftest import JOBS, line_of

PYTHONS = list(filter(None, os.environ.get("LOADPROF_PYTHONS", "").split(os.pathsep)))

# Takes from Python what macOS or Windows lacks, before loadprof is imported. torch has been, and keeps Linux.
ELSEWHERE = """if True:
    import os, signal, socket, sys, time, torch, psutil, numpy, multiprocessing.queues, rich.console
    rows = torch.utils.data.TensorDataset(torch.ones(64, 4))
    loader = torch.utils.data.DataLoader(rows, 4, num_workers=1)
    list(loader)
    for module, names in {
        os: "sched_getaffinity sched_setaffinity memfd_create posix_fadvise preadv",
        socket: "SO_PEERCRED MSG_NOSIGNAL",
        __import__("resource"): "RUSAGE_THREAD",
        psutil.Process: "io_counters memory_maps cpu_affinity",
    }.items():
        for name in names.split():
            delattr(module, name)
    sys.platform = "darwin"
    import importlib, pkgutil, loadprof
    for module in pkgutil.walk_packages(loadprof.__path__, "loadprof."):
        if ".cli" in module.name or ".observe" in module.name or ".probe" in module.name:
            importlib.import_module(module.name)
    with loadprof.record(quiet=True) as run:
        for _ in loader:
            time.sleep(0.03)
    report = run.report.loaders[0]
    print(report.samples, report.stages["dataset"].cpu_wait_ms_per_sample, report.processes[0].read_bytes)
    print(run.report.notes)
"""


def test_without_linuxs_names_it_still_reports_and_leaves_their_figures_out(shell):
    result = shell.run(sys.executable, "-c", ELSEWHERE)
    assert (result.status, result.out) == (0, "64 None None\n[]\n"), result.err


@pytest.fixture(params=PYTHONS)
def python(request, shell):
    assert "No module named" in shell.run(request.param, "-c", "import loadprof").err
    return request.param


@pytest.mark.parametrize("verb", ["run", "calls", "trace"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_job_in_an_interpreter_without_loadprof_is_recorded_unchanged(shell, python, verb, method):
    command, env = [python, JOBS / "trainer.py", "none"], {"METHOD": method}
    limits = ["--batches", 1000, "--warm-up", 0] * (verb != "run")
    result = shell.loadprof(verb, *limits, "--", *command, env=env)
    assert (result.status, result.out, result.report["notes"]) == (0, "running\nepoch over\n", []), result.err
    assert (result.loader if verb == "run" else result.report["window"])["samples"] == 240


def test_its_ranks_get_their_verdict_and_their_line(shell, python):
    launcher = [python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
    first = shell.loadprof("run", "--", *launcher, JOBS / "ranks.py", 1).report["findings"][0]
    assert (first["id"], first["rank"], first["location"]["line"]) == ("slow-rank", 1, line_of("ranks.py", "# a slow"))


@pytest.mark.parametrize("what", ["transform", "thread"])
def test_its_compiler_makes_the_same_graphs(shell, python, what):
    command = [python, JOBS / "compiled.py", what, 0]
    result = shell.loadprof("run", "--", *command)
    assert (result.status, result.out) == (0, shell.run(*command).out), result.err
