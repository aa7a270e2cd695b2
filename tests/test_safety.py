"""However a job ends, there is a report and no process is left (`Shell.finish` checks that)."""

import json
import os
import resource
import signal
import sys
import time

import psutil
import pytest
from conftest import JOBS, LOADPROF


def start_running(shell, fault, **options):
    process = shell.start(*LOADPROF, "run", "--", sys.executable, JOBS / "trainer.py", fault, **options)
    assert process.stdout.readline() == "running\n"
    return process


def wait_for(condition):
    while not condition():
        time.sleep(0.05)


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["to the group", "to loadprof alone"])
def test_an_interrupt_reaches_the_job_exactly_once(shell, send):
    process = start_running(shell, "endless")
    send(process.pid, signal.SIGINT)
    result = shell.finish(process)
    assert (result.status, result.out) == (130, "saved on interrupt\n")
    assert result.loader["batches"] > 30


def test_ctrl_c_on_a_source_gives_a_report_and_no_traceback(shell):
    (shell.folder / "data.py").write_text("import time\ndef slow():\n while True: time.sleep(0.01); yield [1]")
    process = shell.start(*LOADPROF, "run", "data.py:slow", "--seconds", "200")
    wait_for(lambda: sum(path.read_text().count('"batches"') for path in shell.folder.glob("profiles/*/*/main-*")) > 6)
    os.killpg(process.pid, signal.SIGINT)
    result = shell.finish(process)
    assert (result.status, result.err) == (130, "")
    assert result.loader["bottleneck"] == "read"


def test_an_exception_in_the_script_keeps_its_traceback_and_status(shell):
    result = shell.job("trainer.py", "exception")
    assert result.status == 1
    assert "ValueError: loss is nan" in result.err
    assert (result.loader["batches"], result.loader["bottleneck"]) == (31, "read")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_killed_worker_is_named(shell, method):
    result = shell.job("trainer.py", "killed-worker", env={"METHOD": method})
    assert result.status == 1
    (finding,) = [found for found in result.report["findings"] if found["severity"] == "error"]
    assert (finding["id"], finding["evidence"]["worker"], finding["evidence"]["signal"]) == (
        "worker-died",
        0,
        "SIGKILL",
    )
    assert result.loader["bottleneck"] == "read"


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_hung_worker_does_not_outlive_its_killed_consumer(shell, method):
    process = start_running(shell, "hung-worker", env={"METHOD": method})
    wait_for((shell.folder / "hung").exists)
    (job,) = [child for child in psutil.Process(process.pid).children() if "hung-worker" in child.cmdline()]
    job.kill()
    result = shell.finish(process)
    assert result.status == 137
    assert result.loader["batches"] > 0


def test_a_torn_recording_still_gives_a_report(shell):
    run = shell.job("trainer.py", "none").run
    for path in run.glob("recording/*.jsonl"):
        whole = path.read_bytes()
        path.write_bytes(whole[: whole.index(b"\n", len(whole) * 3 // 4) - 3])
    result = shell.loadprof("report", "--json", "-")
    report = json.loads(result.out)
    assert report["loaders"][0]["bottleneck"] == "read"
    assert "Skipped 4 damaged records" in report["notes"][0]


def test_an_unwritable_folder_does_not_stop_the_job(shell):
    (shell.folder / "file").touch()  # Not a permission, which root would ignore.
    result = shell.job("trainer.py", "none", before=["-o", "file/run"], env={"TMPDIR": str(shell.folder)})
    assert (result.status, result.out) == (0, "running\nepoch over\n")
    assert "cannot write to file/run" in result.err
    assert len(list(shell.folder.glob("loadprof-*/report.json"))) == 1


def test_a_disk_that_is_full_from_the_start_does_not_stop_the_job(shell):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = shell.job("trainer.py", "none", preexec_fn=limit_files, env={"TMPDIR": str(shell.folder)})
    assert (result.status, result.out) == (0, "running\nepoch over\n")
    assert "Nothing will be recorded" in result.err


def test_a_disk_that_fills_up_does_not_stop_the_job(shell):
    script = """if True:
        import glob, os, time, torch
        total = 0
        for step, batch in enumerate(torch.utils.data.DataLoader(range(200))):
            total += int(batch)
            time.sleep(0.005)
            if step == 100:
                (path,) = glob.glob("profiles/*/recording/main-*")
                os.rename(path, path.replace("main-", "kept-"))
                os.symlink("/dev/full", path)
        print(total)"""
    result = shell.loadprof("run", "--", sys.executable, "-c", script)
    assert (result.status, result.out) == (0, "19900\n")
    assert result.err.count("No space left on device") == 1
    assert 0 < result.loader["batches"] <= 101


def test_an_existing_run_is_never_overwritten(shell):
    assert shell.job("trainer.py", "none", before=["-o", "kept"]).status == 0
    before = {path: path.read_bytes() for path in (shell.folder / "kept").rglob("*") if path.is_file()}
    again = shell.job("trainer.py", "none", before=["-o", "kept"])
    assert (again.status, again.out) == (1, "")
    assert "already holds a run" in again.err
    assert {path: path.read_bytes() for path in (shell.folder / "kept").rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("fault", "limit", "method"),
    [("saving", "--batches=10", "spawn"), ("threaded", "--batches=10", "fork"), ("endless", "--seconds=0.5", "fork")],
)
def test_stopping_saves_no_model_and_loses_no_output(shell, fault, limit, method):
    result = shell.job("trainer.py", fault, before=[limit], env={"METHOD": method})
    assert result.status == 0
    assert result.err.startswith("loadprof: stopping the command")
    assert "Warning" not in result.err
    assert "epoch over" not in result.out
    assert [path.name for path in shell.folder.glob("*.pt")] == ["background.pt"] * (fault == "saving")
    assert len((shell.folder / "log.txt").read_text().split()) == result.loader["batches"]
    assert limit != "--batches=10" or result.loader["batches"] == 10


def test_worker_settings_can_be_tried_on_a_command(shell):
    loader = shell.job("trainer.py", "none", before=["-j", "1", "--prefetch", "3"]).loader
    assert (loader["workers"], loader["prefetch"], loader["batch_size"], loader["samples"]) == (1, 3, 4, 240)
