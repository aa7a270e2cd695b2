"""Real gloo ranks under each launcher, and runs that several nodes wrote."""

import json
import re
import shutil
import socket
import sys

import pytest
from conftest import JOBS, LOADPROF, line_of
from hypothesis import given
from hypothesis import strategies as st

from loadprof.errors import LoadprofError
from loadprof.recording.run_folder import create_run
from loadprof.recording.shared_runs import join_run
from loadprof.report.jobs import ranges_of

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
JOB = JOBS / "ranks.py"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def check_slow_rank(report, slow, ranks):
    first, job = report["findings"][0], report["job"]
    assert (first["id"], first["rank"], first["location"]["line"]) == (
        "slow-rank",
        slow,
        line_of("ranks.py", "# a slow"),
    )
    assert re.search(f"on rank {slow}.* holds the job back, and read is the cause", report["verdict"])
    assert [(row["rank"], row["batches"]) for row in job["by_rank"]] == [(rank, 40) for rank in range(ranks)]
    assert (job["ranks"], job["missing_ranks"], sum(node["workers"] for node in job["nodes"])) == (ranks, [], ranks)
    assert all(loader["processes"][0]["rss_bytes"] for loader in report["loaders"])


def report_on(shell, *folders):
    result = shell.loadprof("report", *folders, "--json", "-")
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize(
    "command", [[*TORCHRUN, "--standalone", "--nproc-per-node", 2, JOB, 1], [sys.executable, JOB, 1, "spawn"]]
)
def test_one_command_with_several_ranks_gets_one_verdict(shell, command):
    plain = shell.run(*command)
    (shell.folder / "rendezvous").unlink(missing_ok=True)
    result = shell.loadprof("run", "--", *command)
    assert (result.status, result.out) == (0, plain.out), result.err
    check_slow_rank(result.report, 1, 2)
    assert "workers per CPU" in result.err
    assert "(rank 0): 1 worker" in shell.loadprof("report", "--loader", "rank 0").out


def test_ranks_stop_together(shell):
    result = shell.loadprof(
        "run", "--seconds", 1, "--", *TORCHRUN, "--standalone", "--nproc-per-node", 3, JOB, 1, "endless"
    )
    assert (result.status, list(shell.folder.glob("*.pt"))) == (0, []), result.err
    assert len({row["batches"] for row in result.report["job"]["by_rank"]}) == 1


def as_tasks(shell, command, tasks=3):
    place = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": str(tasks)}
    started = [shell.start(*command, env={**place, "SLURM_PROCID": str(rank)}) for rank in range(tasks)]
    return [shell.finish(process) for process in started]


def test_tasks_share_one_folder_and_the_last_reports(shell):
    command = [*LOADPROF, "run", "-o", "shared", "--", sys.executable, JOB, 2]
    results = as_tasks(shell, command)
    assert [result.status for result in results] == [0] * 3
    assert sum("holds the job back" in result.err for result in results) == 1
    saved = (shell.folder / "shared/report.json").read_text()
    check_slow_rank(json.loads(saved), 2, 3)
    assert all("already holds a run" in result.err for result in as_tasks(shell, command))
    assert (shell.folder / "shared/report.json").read_text() == saved


def test_ranks_that_record_from_python_share_one_folder(shell):
    assert [result.status for result in as_tasks(shell, [sys.executable, JOB, 0, "api"], 2)] == [0, 0]
    check_slow_rank(json.loads((shell.folder / "shared/report.json").read_text()), 0, 2)


def run_nodes(shell, outputs):
    launcher = [
        *TORCHRUN,
        "--nnodes",
        2,
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    started = [
        shell.start(*LOADPROF, "run", "-o", output, "--", *launcher, "--node-rank", node, JOB, 3)
        for node, output in enumerate(outputs)
    ]
    for process in started:
        result = shell.finish(process)
        assert result.status == 0, result.err


def test_two_nodes_can_share_a_folder(shell):
    run_nodes(shell, ["both", "both"])
    check_slow_rank(json.loads((shell.folder / "both/report.json").read_text()), 3, 4)


@pytest.fixture(scope="module")
def nodes(module_shell):
    run_nodes(module_shell, ["first", "second"])
    return module_shell


def test_nodes_folders_are_merged(nodes):
    check_slow_rank(report_on(nodes, "first", "second", "first/report.json"), 3, 4)


def a_day_later(text):
    """Moves every number that is within two minutes of the last reading of the clock."""
    now_ns = max(map(int, re.findall(r'_ns":(\d+)', text)))

    def moved(found):
        return str(int(found[0]) + 86_400 * 10**9 * (abs(int(found[0]) - now_ns) < min(now_ns / 2, 120e9)))

    return re.sub(r"\d{10,}(?=[,\]}])", moved, text)


def test_another_clock_and_the_same_process_ids_change_nothing(nodes):
    """The second node is moved to another host, which booted a day earlier."""
    moved = shutil.copytree(nodes.folder / "second", nodes.folder / "moved")
    pids = [
        [json.loads(path.open().readline())["pid"] for path in sorted(folder.glob("recording/*/[mw]*.jsonl"))]
        for folder in (moved, nodes.folder / "first")
    ]
    for path in moved.glob("recording/*/*.jsonl"):
        text = a_day_later(path.read_text())
        for old, new in zip(*pids, strict=True):
            text = text.replace(f'pid":{old},', f'pid":{new},')
        path.write_text(re.sub(r'"host":"[^"]*"', '"host":"other"', text))
    before, after = report_on(nodes, "first", "second"), report_on(nodes, "first", "moved")
    check_slow_rank(after, 3, 4)
    assert [(node["ranks"], node["workers"]) for node in after["job"]["nodes"]] == [([0, 1], 2), ([2, 3], 2)]
    for one, other in zip(before["loaders"], after["loaders"], strict=True):
        assert one["samples_per_s"] == pytest.approx(other["samples_per_s"])
        assert one["processes"][0]["cpu_share"] == pytest.approx(other["processes"][0]["cpu_share"])


def test_missing_ranks_are_named_and_give_no_all_clear(nodes):
    result = nodes.loadprof("report", "first")
    assert "4 ranks, but nothing was recorded of rank 2-3" in result.out
    assert "All clear" not in result.out


def test_two_jobs_are_not_merged(nodes):
    copy = shutil.copytree(nodes.folder / "first", nodes.folder / "again")
    for path in list(copy.glob("recording/*/*.jsonl")):
        path.rename(path.with_suffix(".1.jsonl"))
    result = nodes.loadprof("report", "first", "again")
    assert (result.status, "both hold rank" in result.err) == (2, True)


def test_a_folder_takes_only_tasks_of_its_own_job(tmp_path, monkeypatch):
    def join(output, **place):
        for name, value in {"PROCID": 0, "JOB_ID": 7, "STEP_ID": 0, "NTASKS": 2, "RESTART_COUNT": 0, **place}.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return join_run("train", output)

    monkeypatch.chdir(tmp_path)
    run = tmp_path / "run"
    assert join(run).run == run
    with pytest.raises(LoadprofError, match="already holds"):
        join(run, JOB_ID=8, PROCID=1)
    assert join(run, RESTART_COUNT=1).run == join(run, RESTART_COUNT=1, PROCID=1).run == run / "restart-1"
    assert join(None).run == join(None, PROCID=1).run != join(None, STEP_ID=1).run
    assert join(tmp_path / "alone", NTASKS=1) is None
    (create_run("", tmp_path / "plain") / "recording/launcher-1.jsonl").touch()
    with pytest.raises(LoadprofError, match="already holds"):
        join(tmp_path / "plain")


@given(st.sets(st.integers(0, 11)))
def test_ranges_hold_exactly_their_numbers(numbers):
    spans = (list(map(int, text.split("-"))) for text in ranges_of(numbers).split(", ") if text)
    assert {number for span in spans for number in range(span[0], span[-1] + 1)} == numbers
