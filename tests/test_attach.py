"""`attach`, on real jobs that the tests start."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from conftest import JOBS, LOADPROF, line_of
from damage import check_damaged
from hypothesis import given
from hypothesis import strategies as st

from loadprof.observe.attach.family import is_worker
from loadprof.observe.attach.py_spy import parse_speedscope

PR_CAPBSET_DROP, CAP_SYS_PTRACE = 24, 19


@contextlib.contextmanager
def running(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([str(word) for word in command], **pipes) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def job(*arguments, launcher=(), ranks=1):
    with running(sys.executable, *launcher, JOBS / "endless.py", *arguments) as process:
        assert [process.stdout.readline() for _ in range(ranks)] == ["ready\n"] * ranks
        yield process


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children(recursive=True) if is_worker(child)]


@pytest.fixture(scope="module", params=[0, 2])
def causes(request):
    with running(sys.executable, JOBS / "causes.py", request.param, "serve") as process:
        yield process


@pytest.mark.parametrize(
    ("cause", "bottleneck"),
    [
        *[("HiddenRead", "read"), ("SlowDecode", "decode"), ("SlowAugment", "augment"), ("SlowDataset", "dataset")],
        *[("SlowCollate", "collate"), ("SlowSampler", "sampler"), ("PrefetchedAhead", "none"), ("ManyTensors", "ipc")],
        ("Restarts", "startup"),
    ],
)
def test_each_cause_is_named(shell, causes, cause, bottleneck):
    if "0" in causes.args and bottleneck in ("ipc", "startup"):
        pytest.skip("it takes workers")
    print(cause, file=causes.stdin, flush=True)
    assert causes.stdout.readline() == "ready\n"
    result = shell.loadprof("attach", causes.pid, "--seconds", 2, "--rate", 40)
    assert result.loader["bottleneck"] == bottleneck, result.out


@pytest.fixture(scope="module")
def watched(module_shell):
    with job("forkserver", "--token", "hunter2", "a;b") as process:
        result = module_shell.loadprof("attach", workers_of(process)[0].pid, "--seconds", 2)
        listed = module_shell.loadprof("attach", "--json", "-")
        assert process.poll() is None
        return result, process.pid, json.loads(listed.out)["jobs"]


def test_a_worker_leads_to_its_job_and_the_users_line(watched, module_shell):
    result, pid, _ = watched
    loader = result.loader
    assert (loader["name"], loader["workers"]) == (f"endless.py:{line_of('endless.py', '# the loop')}", 2)
    assert (loader["bottleneck"], loader["operations"][0]["name"]) == ("augment", "Blur")
    assert (loader["hot_lines"][0]["line"], loader["processes"][0]["pids"]) == (line_of("endless.py", "# hot"), [pid])
    assert (loader["samples_per_s"], loader["stages"]["augment"]["ms_per_sample"]) == (None, None)
    assert module_shell.loadprof("report").out == result.out


def test_the_pictures_hold_the_stacks_as_text_and_no_secret(watched):
    run = watched[0].run
    titles = [node.text for node in ElementTree.parse(run / "flame.svg").iter() if node.tag.endswith("title")]
    assert any("<lambda> (endless.py" in title for title in titles)
    speedscope = json.loads((run / "speedscope.json").read_text())
    assert "augment" in [frame["name"] for frame in speedscope["shared"]["frames"]]
    assert not any(b"hunter2" in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_without_a_pid_it_lists_jobs(watched):
    _, pid, jobs = watched
    (ours,) = [found for found in jobs if found["pid"] == pid]
    assert (ours["workers"], "endless.py" in ours["command"], "hunter2" in ours["command"]) == (2, True, False)


@given(data=st.data())
def test_a_damaged_run_gives_a_report_or_a_clear_error(watched, tmp_path_factory, data):
    check_damaged(watched[0].run, tmp_path_factory, data)


def test_each_rank_under_a_launcher_is_reported(shell):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    with job("fork", launcher=launcher, ranks=2) as process:
        ranks = psutil.Process(process.pid).children()  # They are in sessions of their own.
        try:
            loaders = shell.loadprof("attach", process.pid, "--seconds", 3).report["loaders"]
        finally:
            for rank in ranks:
                os.killpg(rank.pid, signal.SIGKILL)
    assert sorted((loader["rank"], loader["workers"], loader["bottleneck"]) for loader in loaders) == [
        (0, 2, "augment"),
        (1, 2, "augment"),
    ]


def test_dump_shows_where_a_hung_worker_is(shell):
    with job("fork", "hang") as process:
        time.sleep(1)
        result = shell.loadprof("attach", process.pid, "--dump")
        pids = [str(worker.pid) for worker in workers_of(process)]
    assert (result.status, result.run) == (0, None)
    assert all(pid in result.out for pid in pids)
    for text in ("# stuck", "waiting for a task", "waiting for a batch"):
        assert text in result.out
    assert result.out.count("# the loop") == 1  # Not again among the frames that the workers inherited.


def test_native_frames_can_be_asked_for(shell):
    with job("fork") as process:
        result = shell.loadprof("attach", process.pid, "--seconds", 3, "--native")
        assert psutil.Process(process.pid).status() != psutil.STATUS_STOPPED
    assert result.loader["bottleneck"] == "augment", result.out


def test_without_rights_it_gives_the_resources_and_the_fixes(shell):
    def drop_rights():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)

    with job("fork", "private") as process:
        result = shell.loadprof("attach", process.pid, "--seconds", 1, preexec_fn=drop_rights)
        dumped = shell.loadprof("attach", process.pid, "--dump", preexec_fn=drop_rights)
    assert (result.status, result.loader["bottleneck"], result.loader["workers"]) == (0, None, 2), result.err
    assert result.loader["processes"][1]["rss_bytes"] > 0
    assert dumped.status == 1
    for fix in ("sudo ", "--cap-add SYS_PTRACE", "securityContext"):
        assert fix in result.out
        assert fix in dumped.err


@pytest.mark.parametrize("ending", ["Ctrl-C", "The job ended"])
def test_an_early_end_still_gives_the_report(shell, ending):
    with job("fork") as process:
        attach = shell.start(*LOADPROF, "attach", process.pid, "--seconds", 200)
        while not psutil.Process(attach.pid).children():
            time.sleep(0.05)
        time.sleep(5)  # A verdict needs ten looks at the consumer, which gets about seven a second.
        spies = psutil.Process(attach.pid).children()
        os.killpg(*((attach.pid, signal.SIGINT) if ending == "Ctrl-C" else (process.pid, signal.SIGKILL)))
        result = shell.finish(attach)
        assert (process.poll() is None) == (ending == "Ctrl-C")
    assert (result.status, result.loader["bottleneck"], ending in result.out) == (0, "augment", True), result.err
    assert not any(spy.is_running() for spy in spies)


def test_what_cannot_be_attached_to_gets_one_message(shell):
    allow_tracing = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0); input()"
    with running("cat") as other, running(sys.executable, "-c", allow_tracing) as idle:
        results = {"is not Python": shell.loadprof("attach", other.pid)}
        results["no torch DataLoader"] = shell.loadprof("attach", idle.pid, "--seconds", 1)
    results["no running process"] = shell.loadprof("attach", other.pid)
    for message, result in results.items():
        assert (result.status, message in result.err, result.err.count("\n"), result.run) == (1, True, 1, None)


@given(st.data())
def test_py_spys_output_with_any_one_value_changed_gives_whole_frames_or_none(data):
    frame = {"file": "train.py", "line": 3, "name": "step"}
    profile = {"name": 'Thread 1 "MainThread"', "samples": [[0], [0, 0]]}
    document = {"shared": {"frames": [frame]}, "profiles": [profile]}
    assert sum(parse_speedscope(json.dumps(document).encode(), 1)[0].stacks.values()) == 2
    part = data.draw(st.sampled_from([frame, profile, document]))
    values = st.none() | st.integers() | st.floats() | st.text()
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(values | st.lists(values | st.lists(values)))
    for thread in parse_speedscope(json.dumps(document).encode(), 1):
        assert {tuple(map(type, frame)) for stack in thread.stacks for frame in stack} <= {(str, int, str)}


FIELDS = st.sampled_from(["shared", "frames", "profiles", "name", "file", "line", "samples"])


@given(
    st.recursive(
        st.none() | st.integers(-1, 2) | st.just('Thread 1 "a"'), lambda s: st.lists(s) | st.dictionaries(FIELDS, s)
    )
)
def test_output_that_is_not_py_spys_holds_no_stacks(document):
    assert not any(thread.stacks for thread in parse_speedscope(json.dumps(document).encode(), 1))
