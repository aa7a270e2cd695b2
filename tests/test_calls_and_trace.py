"""`calls` and `trace`, against known counts."""

import json
import pstats
import re
import signal
import sys
import urllib.request
from collections import Counter

import pytest
from conftest import JOBS, LOADPROF, save_image

STARTS = [("none", "fresh"), ("fork", "fresh"), ("spawn", "persistent"), ("forkserver", "persistent")]


def calls_in(path):
    return {name: entry for (_, _, name), entry in pstats.Stats(str(path)).stats.items()}


@pytest.mark.parametrize(("method", "workers"), STARTS)
def test_calls_are_exact_and_merged_without_idle_time(shell, method, workers):
    result = shell.job("counted.py", method, workers, verb="calls", before=["--batches", 10])
    assert (result.status, result.out, result.report["notes"]) == (0, "", []), result.err
    merged = calls_in(result.run / "calls.prof")
    assert [merged[name][1] for name in ("smooth", "rarely")] == [40, 1]
    assert {name for _, _, name in merged["smooth"][4]} == {"__call__"}
    assert merged["smooth"][3] >= 40 * 0.004
    parts = [calls_in(path) for path in result.run.glob("calls-*.prof")]
    assert len(parts) >= (1 if method == "none" else 3)
    assert sum(part["smooth"][1] for part in parts if "smooth" in part) == 40
    assert "<built-in method time.sleep>" in [row["function"] for row in result.report["functions"][:5]]
    assert not {"_worker_loop", "_try_get_data", "_poll"} & merged.keys()
    assert not any("/loadprof/probe/" in (row["file"] or "") for row in result.report["functions"])


def test_view_serves_that_profile_alone_on_loopback(shell):
    target = f"{JOBS / 'counted.py'}:make_loader"
    process = shell.start(
        *LOADPROF, "calls", target, "--batches", 2, "--view", env={"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": ""}
    )
    address = next(found[1] for line in process.stderr if (found := re.search(r"(http://127\.0\.0\.1:\d+)/", line)))
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert "smooth" in fetch(f"{address}/snakeviz/calls.prof").read().decode()
    assert "smooth" in fetch(f"{address}/snakeviz/{shell.folder}").read().decode()
    process.send_signal(signal.SIGINT)
    assert shell.finish(process).status == 0


def holds(outer, inner, slack=0):
    return (
        outer["ts"] - slack <= inner["ts"] and inner["ts"] + inner.get("dur", 0) <= outer["ts"] + outer["dur"] + slack
    )


@pytest.mark.parametrize(("method", "workers"), STARTS)
def test_a_trace_has_every_process_on_one_clock(shell, method, workers):
    result = shell.job("counted.py", method, workers, verb="trace", before=["--batches", 10])
    assert (result.status, result.out, result.report["notes"]) == (0, "", []), result.err
    events = json.loads((result.run / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]

    def named(name):
        return [piece for piece in slices if piece["name"] == name]

    counts = Counter((piece["cat"], piece["name"]) for piece in slices)
    assert (counts["augment", "Blur"], counts["decode", "lookup"], counts["dataset", "fetch"]) == (40, 40, 10)
    assert (counts["cpu_op", "aten::full"], counts["collate", "collate"]) == (40, 10)
    assert counts["span", "step"] >= 9 <= counts["cpu_op", "aten::cumsum"]
    assert {row["name"]: row["calls"] for row in result.report["operators"]}["aten::full"] == 40
    # Two clocks: torch's for the operator, and ours for the span around it.
    for operator in named("aten::full"):
        assert any(span["pid"] == operator["pid"] and holds(span, operator, slack=500) for span in named("lookup"))
    starts, ends = ({event["id"]: event for event in events if event["ph"] == phase} for phase in "sf")
    assert len(starts) == len(ends) == (0 if method == "none" else 10)
    for number, start in starts.items():
        (fetch,) = [piece for piece in named("fetch") if piece["tid"] == start["tid"] and holds(piece, start)]
        (wait,) = [
            piece for piece in named("next()") if piece["tid"] == ends[number]["tid"] and holds(piece, ends[number])
        ]
        assert fetch["pid"] != wait["pid"]
        assert fetch["args"] == wait["args"]
        assert start["ts"] < ends[number]["ts"]


def test_the_jobs_own_profiler_keeps_its_events(shell):
    result = shell.job(
        "counted.py", "fork", "fresh", "profiler", verb="trace", before=["--warm-up", 1, "--seconds", 60]
    )
    assert (result.status, result.out) == (0, "10\n"), result.err
    assert "the job's own torch profiler" in " ".join(result.report["notes"])
    assert result.report["arrows"] == 9


@pytest.mark.parametrize("verb", ["lines", "calls", "trace"])
def test_a_profiled_job_gets_the_same_batches(shell, verb):
    plain = shell.run(sys.executable, JOBS / "styles.py", "fork", "persistent")
    probed = shell.job("styles.py", "fork", "persistent", verb=verb, before=["--batches", 1000, "--warm-up", 0])
    assert (probed.status, probed.out) == (plain.status, plain.out)
    assert (probed.report["window"]["samples"], probed.report["notes"]) == (300, [])


def test_the_make_target_puts_all_four_in_one_folder(shell):
    for number in range(8):
        save_image(shell.folder / f"my images/cats/{number}.jpg")
    settings = [f"DATA={shell.folder / 'my images'}", "WORKERS=1", "BATCH=4", f"PROFILES={shell.folder / 'out'}"]
    environment = [f"VENV={sys.prefix}", "-o", f"{sys.prefix}/.base"]
    result = shell.run("make", "-s", "-C", JOBS.parent.parent, "profile-imagenet", *settings, *environment)
    assert result.status == 0, result.err
    (folder,) = (shell.folder / "out").iterdir()
    for name in ("report.json", "lines/lines.lprof", "calls/calls.prof", "trace/trace.json"):
        assert (folder / name).exists()
        assert name in result.out.rpartition("Verdict")[2]
    assert json.loads((folder / "report.json").read_text())["verdict"] in result.out.rpartition("Verdict")[2]


def test_slow_batches_are_no_hang_under_a_profiler(shell):
    (shell.folder / "job.py").write_text(
        "import time\n"
        "from torch.utils.data import DataLoader\n"
        "class Slow:\n"
        "    def __len__(self):\n"
        "        return 16\n"
        "    def __getitem__(self, index):\n"
        "        time.sleep(0.8)\n"
        "        return index\n"
        "list(DataLoader(Slow(), 8, num_workers=1))\n"
    )
    result = shell.loadprof("calls", "--warm-up", 1, "--batches", 1, "--", sys.executable, "job.py")
    assert (result.status, result.report["window"]["samples"], result.report["findings"]) == (0, 8, [])
    assert "no progress" not in result.err
