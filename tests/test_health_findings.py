"""Wrong data, growth, hangs and deaths are named, and what only looks like them is not."""

import json
import os
import signal
import sys
import time

import pytest
from conftest import JOBS, LOADPROF, line_of

from loadprof.diagnosis.names import IDS

HEALTH = IDS[IDS.index("memory-growth") :]


def health(report):
    return [found for found in report["findings"] if found["id"] in HEALTH]


def line(finding):
    return finding["location"]["line"]


def start(shell, name, *launcher):
    return shell.start(*LOADPROF, "run", "--", sys.executable, *launcher, JOBS / "broken.py", name)


@pytest.fixture(scope="module")
def wrong(module_shell):
    report = module_shell.job("broken.py", "wrong_data").report
    datasets = {loader["name"]: loader["dataset"] for loader in report["loaders"]}
    assert len(datasets) == 12
    return {datasets[found["loader"]]: found for found in health(report)}


def test_wrong_data_is_told_from_its_lookalikes(wrong):
    assert {dataset: (found["id"], found["severity"]) for dataset, found in wrong.items()} == {
        "Unsplit": ("duplicate-samples", "error"),
        "NoSetEpoch": ("duplicate-samples", "error"),
        "OwnGenerator": ("repeated-randomness", "error"),
        "SeededGlobal": ("repeated-randomness", "error"),
        "SharedOffset": ("inherited-handle", "error"),
    }


def test_wrong_data_is_traced_to_its_line_and_attribute(wrong):
    assert line(wrong["Unsplit"]) == line_of("broken.py", "# every worker reads it all")
    assert line(wrong["OwnGenerator"]) == line_of("broken.py", "# cloned into each worker")
    assert wrong["OwnGenerator"]["evidence"]["generator"] == "dataset.steps[0].rng"
    assert line(wrong["SharedOffset"]) == line_of("broken.py", "# opened before the fork")
    assert wrong["SharedOffset"]["evidence"]["attribute"] == "dataset.archive"


@pytest.mark.parametrize(
    ("name", "finding", "text"),
    [
        ("cache", "memory-growth", "# never evicted"),
        ("captions", "memory-growth", "# copied on read"),
        ("cycle", "memory-growth", "itertools.cycle("),
        ("keep", "descriptor-growth", "# holds a descriptor"),
        ("leak", "leaked-workers", "# a new one each time"),
        ("unpicklable", "unpicklable", "# cannot be pickled"),
        ("corrupt", "bad-sample", "# a torn record"),
    ],
)
def test_one_cause_gives_one_finding(shell, name, finding, text):
    result = shell.job("broken.py", name)
    (only,) = health(result.report)
    assert (only["id"], line(only)) == (finding, line_of("broken.py", text))
    assert finding in result.err
    expected = {
        "keep": {"per_batch": pytest.approx(1, rel=0.2)},
        "leak": {"loaders": 4, "idle_workers": 3},
        "unpicklable": {"path": "dataset.steps['scale']"},
        "corrupt": {"index": 107, "exception": "JSONDecodeError"},
    }.get(name, {})
    assert {key: only["evidence"][key] for key in expected} == expected


@pytest.mark.parametrize("name", ["mapped", "in_turn"])
def test_a_mapped_file_and_loaders_used_in_turn_are_healthy(shell, name):
    result = shell.job("broken.py", name)
    assert (result.status, health(result.report)) == (0, [])


def test_a_hang_is_announced_at_once_with_its_line_and_outlives_loadprof(shell):
    process = start(shell, "hang")
    number = line_of("broken.py", "# held at the fork")
    message = process.stderr.readline()
    assert "worker 1 has made no progress for 5" in message
    assert f"on sample 107, at {JOBS / 'broken.py'}:{number}" in message
    assert process.poll() is None
    while not any('"Stuck"' in path.read_text() for path in shell.folder.glob("profiles/*/*/launcher-*")):
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    shell.finish(process)
    (only,) = health(json.loads(shell.loadprof("report", "--json", "-").out))
    assert (only["id"], line(only), only["evidence"]["index"]) == ("hang", number, 107)
    assert only["evidence"]["stacks"]["1"][0].endswith(f"broken.py:{number} in wait")
    assert "_worker_loop" in only["evidence"]["stacks"]["0"][-1]


def test_a_worker_that_recovers_had_a_slow_sample(shell):
    result = shell.job("broken.py", "recover")
    assert (result.status, "no hang" in result.err) == (0, True)
    first = result.report["findings"][0]
    assert (first["id"], first["evidence"]["indices"], health(result.report)) == ("slow-samples", [107], [])


def test_a_crash_names_the_worker_the_signal_the_samples_and_the_memory(shell):
    (only,) = health(shell.job("broken.py", "segfault").report)
    evidence = only["evidence"]
    assert (only["id"], evidence["worker"], evidence["signal"]) == ("worker-died", 1, "SIGSEGV")
    assert (evidence["indices"], evidence["index"]) == (list(range(104, 112)), 107)
    assert line(only) == line_of("broken.py", "self.fault()")
    assert evidence["rss_bytes"] > 10_000_000


@pytest.mark.parametrize(("launcher", "status"), [([], 143), (["-m", "torch.distributed.run", "--standalone"], 1)])
def test_a_schedulers_sigterm_says_where_the_workers_were(shell, launcher, status):
    process = start(shell, "endless", *launcher)
    while not (shell.folder / "reached").exists():
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGTERM)
    result = shell.finish(process)
    (only,) = health(result.report)
    assert (result.status, only["id"], only["evidence"]["signal"]) == (status, "worker-died", "SIGTERM")
    assert len(only["evidence"]["indices"]) == 8


@pytest.mark.parametrize(
    ("name", "finding"), [("unsharded", "duplicate-samples"), ("uneven", "uneven-ranks"), ("straggling", "slow-rank")]
)
def test_ranks_are_compared(shell, name, finding):
    first = shell.job("broken.py", name).report["findings"][0]
    assert (first["id"], first["rank"]) == (finding, 1)
