"""Runs that go on for long, change on the way, are still going, or are written to a slow disk."""

import json
import os
import random
import sys
import time

import numpy as np
import pytest
from conftest import JOBS, LOADPROF, line_of
from hypothesis import given
from hypothesis import strategies as st

from loadprof.analysis.loader_data import Table
from loadprof.analysis.phases import changes_of_pace
from loadprof.analysis.throughput import measure, timeline_of
from loadprof.probe.folding import BatchLog
from loadprof.probe.gauge import Gauge
from loadprof.probe.thinning import thinned
from loadprof.recording.events import ORDINARY

MS = 1_000_000


def batches_of(waits_ns, step_ns, epoch=0, now_ns=MS):
    for wait_ns in waits_ns:
        yield epoch, 4, now_ns, now_ns + wait_ns
        now_ns += wait_ns + step_ns


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 2000))
def test_folding_keeps_the_counts_the_rate_and_the_worst_wait(seed, workers, per_flush):
    dice, log = random.Random(seed), BatchLog(workers, ranks=1000)
    waits_ns = [dice.randrange(1, 9 * MS) if at % workers == 0 else 1000 for at in range(5040)]
    waits_ns[dice.randrange(3000, 5000)] = 5000 * MS
    rows, tables = list(batches_of(waits_ns, 2 * MS)), {"batches": [], "folded": []}
    log.begin_epoch(0, 0, 0, is_old=False)
    for start in range(0, len(rows), per_flush + 50):
        log.rows.extend(value for row in rows[start : start + per_flush + 50] for value in row)
        log.take()
        for name, values in log.fold([log], spacing_ns=3000 * MS).items():
            tables.get(name, []).extend(values)
    kept, folded = (Table(name, values) for name, values in tables.items())
    assert len(kept) + folded["batches"].sum() == len(rows) > 1.5 * len(kept)
    assert max([*folded["worst_wait_ns"], *(kept["delivered_ns"] - kept["asked_ns"])]) == 5000 * MS
    timeline = timeline_of(kept, folded)
    assert set(timeline.step_ns[1:].tolist()) == {2 * MS}
    assert (timeline.wait_ns[timeline.position % workers > 0] == 1000).mean() > 0.999 if workers > 1 else True
    truth = measure(timeline_of(Table("batches", rows)), workers, 2)
    assert measure(timeline, workers, 2, folded=folded).samples_per_s == pytest.approx(truth.samples_per_s, rel=0.005)


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(1, 1000)), min_size=1, max_size=30))
def test_thinning_keeps_the_weight_and_the_longest_row_and_is_unbiased(calls):
    values = [value for weight, wall_ns in calls for value in (0, ORDINARY, weight, 4, 0, wall_ns, 0, 0)]
    whole, dice = Table("load", values), random.Random(0)
    draws = [Table("load", thinned("load", values, False, dice)) for _ in range(200)]
    assert {(len(rows) <= 4, rows["weight"].sum(), rows["wall_ns"].max()) for rows in draws} == {
        (True, whole["weight"].sum(), whole["wall_ns"].max())
    }
    mean_ns = np.mean([rows["weight"] @ rows["wall_ns"] for rows in draws])
    assert abs(mean_ns - whole["weight"] @ whole["wall_ns"]) / whole["weight"].sum() < 40


def changes_in(waits_ns, workers=1):
    timeline = timeline_of(Table("batches", list(batches_of(waits_ns, 50 * MS))))
    changes_ns = changes_of_pace(timeline, Table("folded", []), workers, 1, False)
    return np.searchsorted(timeline.asked_ns, changes_ns).tolist()


@given(st.integers(0, 999), st.integers(300, 1700))
def test_a_change_of_pace_is_found_where_it_is(seed, at):
    dice = random.Random(seed)
    waits_ns = [round(dice.expovariate(1) * (5 if number < at else 150) * MS) + 1 for number in range(2000)]
    assert changes_in(waits_ns) == [pytest.approx(at, abs=40)]


@given(st.integers(0, 999), st.sampled_from([1, 4, 16]))
def test_noise_bursts_and_stalls_are_no_change(seed, workers):
    dice = random.Random(seed)
    waits_ns = [round(dice.uniform(20, 80) * MS * workers) * (number % workers == 0) + 1 for number in range(2000)]
    for _ in range(4):
        waits_ns[dice.randrange(2000)] = 20_000 * MS
    assert changes_in(waits_ns, workers) == []


def test_a_cache_that_runs_out_shows_as_a_change(shell):
    result = shell.job("lasting.py", "cache_runs_out")
    loader, (before, after) = result.loader, result.loader["phases"]
    assert (before["bottleneck"], after["bottleneck"], loader["bottleneck"]) == ("none", "read", "read")
    assert (before["batches"], loader["batches"]) == (pytest.approx(125, abs=8), 200)
    assert loader["samples_per_s"] == after["samples_per_s"] < before["samples_per_s"] / 1.8
    lines = {one["id"]: one["location"] and one["location"]["line"] for one in result.report["findings"]}
    assert lines["slow-storage"] == line_of("lasting.py", "# no longer cached")
    assert "before, it kept up" in result.err


def test_many_batches_are_counted_exactly_in_a_small_recording(shell):
    result = shell.job("lasting.py", "many_batches")
    loader = result.loader
    assert (result.out, loader["samples"], loader["batches"], loader["epochs"]) == ("300003\n", 300_003, 150_003, 3)
    assert sum(path.stat().st_size for path in result.run.glob("recording/*")) < 1_500_000


def test_one_stall_does_not_put_a_fast_loader_under_lasting_scrutiny(shell):
    result = shell.job("lasting.py", "stalls_once")
    assert result.out == "400000\n"
    assert result.report["overhead"]["probe_ms"] < 1500


def test_a_workers_first_full_collection_allows_for_the_probes_objects_and_then_comes(shell):
    assert shell.job("lasting.py", "nearly_due").out == "False True True\n"


@pytest.mark.parametrize("workers", ["new", "persistent"])
def test_of_many_epochs_in_an_old_run_all_count_and_few_leave_files(shell, workers):
    result = shell.job("lasting.py", "many_epochs", workers, env={"HURRY": "1000"})
    loader = result.loader
    assert (result.out, loader["samples"], loader["batches"], loader["epochs"]) == ("2200\n", 2200, 600, 100)
    assert len(list(result.run.glob("recording/worker-*"))) < 80
    assert loader["stages"]["ipc"]["ms_per_sample"] > 0
    assert (loader["bottleneck"] == "startup") == (workers == "new"), result.err


def test_validation_within_an_epoch_is_neither_a_wait_nor_a_step(shell):
    training = shell.job("lasting.py", "validates").report["loaders"][0]
    assert (training["samples"], training["bottleneck"]) == (30, "read")
    # The three validations take longer than the rest of the job.
    assert training["lost_share_of_job"] < 0.45 < 0.65 < training["wait_share"]


def test_a_run_can_be_read_and_followed_while_it_goes_on(shell):
    job = shell.start(*LOADPROF, "run", "-o", "live", "--", sys.executable, JOBS / "lasting.py", "until_told")
    try:
        while not list(shell.folder.glob("live/recording/worker-*")):
            time.sleep(0.1)
        follower = shell.start(*LOADPROF, "report", "live", "--follow")
        lines = iter(follower.stdout.readline, "")
        assert next(line for line in lines if "read is the cause" in line) != next(lines)
        so_far = json.loads(shell.loadprof("report", "live", "--json", "-").out)
    finally:
        (shell.folder / "stop").touch()
    assert (so_far["run"]["has_ended"], so_far["loaders"][0]["bottleneck"]) == (False, "read")
    assert shell.finish(job).status == 0
    assert "Next: loadprof" in follower.stdout.read()
    assert shell.finish(follower).status == 0


def test_a_disk_that_hangs_holds_up_no_process_of_the_job(shell):
    """Opening a named pipe that nobody reads blocks, as a write to a lost file server does."""
    script = """if True:
        import glob, os, time, torch
        for step, _ in enumerate(torch.utils.data.DataLoader(range(300), num_workers=2)):
            time.sleep(0.01)
            if step == 50:
                for path in glob.glob("run/recording/[mw]*"):
                    os.mkfifo(path + ".pipe")
                    os.replace(path + ".pipe", path)
        print("done", flush=True)"""
    process = shell.start(*LOADPROF, "run", "-o", "run", "--", sys.executable, "-c", script)
    try:
        assert process.stdout.readline() == "done\n"
        assert process.poll() is None
    finally:
        readers = [os.open(path, os.O_RDONLY | os.O_NONBLOCK) for path in shell.folder.glob("run/recording/[mw]*")]
        shell.finish(process)
    written = b"".join(os.read(reader, 1 << 20) for reader in readers)
    list(map(os.close, readers))
    assert b'"table":"batches"' in written
    assert b'"table":"load"' in written


def test_without_its_launcher_a_job_writes_for_itself(shell):
    process = shell.start(*LOADPROF, "run", "-o", "run", "--", sys.executable, JOBS / "lasting.py", "until_told")
    while not list(shell.folder.glob("run/recording/worker-*")):
        time.sleep(0.1)
    process.kill()
    time.sleep(2)
    (shell.folder / "stop").touch()
    shell.finish(process)
    report = json.loads(shell.loadprof("report", "run", "--json", "-").out)
    assert (report["loaders"][0]["batches"] > 8, report["loaders"][0]["bottleneck"]) == (True, "read")


def test_a_brief_call_that_lost_the_cpu_does_so_only_once():
    gauge = Gauge("brief", "sampler", 0)
    gauge._rows = rows = []
    for wall_ns, queued_ns, weight in [(2_000, 0, 1), (2_000, 0, 1), (5_002_000, 5_000_000, 1000)]:
        gauge.start()
        account = gauge.stop()
        account.wall_ns, account.queued_ns, account.blocked_ns = wall_ns, queued_ns, 0
        gauge.record(account, 1, weight)
    _, _, weight, _, _, wall_ns, queued_ns, _ = rows[-8:]
    assert (weight * wall_ns, weight * queued_ns) == (1000 * 2_000 + 5_000_000, 5_000_000)
