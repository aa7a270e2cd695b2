"""Reading recordings, whole and damaged, and keeping secrets out of them."""

import io
import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprof.cli.output import report_of
from loadprof.errors import LoadprofError
from loadprof.recording import events
from loadprof.recording.reader import decode
from loadprof.recording.redaction import redact_command
from loadprof.recording.run_folder import create_run, find_run
from loadprof.report import terminal
from loadprof.report.json_report import render_json

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=5
)


@pytest.fixture(scope="module")
def run(module_shell):
    script = "import torch; l = torch.utils.data.DataLoader(range(90), 3, num_workers=2); list(l); list(l)"
    return module_shell.loadprof("run", "--", sys.executable, "-c", script, "--token", "hunter2").run


@given(data=st.data())
def test_a_damaged_run_gives_a_report_or_a_clear_error(run, tmp_path_factory, data):
    copy = shutil.copytree(run, tmp_path_factory.mktemp("damaged") / "run")
    for path in data.draw(st.lists(st.sampled_from(sorted(copy.glob("recording/*.jsonl"))), max_size=3)):
        lines = path.read_bytes().splitlines(keepends=True) or [b""]
        at = data.draw(st.integers(0, 999)) % len(lines)
        damage = data.draw(st.sampled_from(["cut", "drop", "field"]))
        if damage == "cut":
            lines[at:] = [lines[at][:20]]
        elif damage == "drop" or not decode(lines[at]):
            del lines[at]
        else:
            fields = json.loads(lines[at])
            fields[sorted(fields)[data.draw(st.integers(0, 99)) % len(fields)]] = data.draw(json_values)
            lines[at] = json.dumps(fields).encode() + b"\n"
        path.write_bytes(b"".join(lines))
    try:
        report = report_of(copy)
    except LoadprofError as error:
        assert "Upgrade loadprof" in str(error)
    else:
        assert json.loads(render_json(report))["schema"] == 1
        for loader in report.loaders:
            terminal.show(report, loader, io.StringIO())


def test_a_run_survives_being_copied_through_other_systems(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "résultats [1] de l'été")
    for path in list(copy.glob("recording/*.jsonl")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert (report_of(copy).loaders, report_of(copy).notes) == (report_of(run).loaders, [])


def test_a_run_from_a_newer_format_is_refused(tmp_path):
    (tmp_path / "recording").mkdir()
    launched = events.Launched(events.FORMAT_VERSION + 1, "9.0", "", "", True)
    (tmp_path / "recording/launcher.jsonl").write_text(events.encode(launched))
    with pytest.raises(LoadprofError, match="Upgrade"):
        report_of(tmp_path)


@given(st.text())
def test_events_round_trip(text):
    assert decode(events.encode(events.Notice(text)).encode()) == events.Notice(text)


@given(st.binary())
def test_garbage_is_no_event(line):
    assert decode(line) is None


def test_runs_made_in_the_same_second_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [create_run("../a b:c", None) for _ in range(3)]
    assert len(set(runs)) == 3
    assert {run.parent.name for run in runs} == {"profiles"}
    assert find_run(None) == runs[-1]


def test_a_secret_on_the_command_line_is_in_no_file(run):
    assert not any(b"hunter2" in path.read_bytes() for path in run.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "words",
    [
        ["--hf-token", "hunter2"],
        ["--api_key=hunter2"],
        ["env", "WANDB_API_KEY=hunter2"],
        ["db.password=hunter2"],
        ["https://me:hunter2@example.com/data"],
        ["s3://bucket/data?X-Amz-Signature=hunter2"],
        ["-c", "python train.py --password hunter2"],
        ['{"secret": "hunter2"}'],
        ["Authorization: Bearer hunter2"],
    ],
)
def test_secrets_are_redacted(words):
    assert "hunter2" not in redact_command(words)


def test_ordinary_options_are_not_redacted():
    words = ["python", "train.py", "--tokenizer", "gpt2", "--max-tokens=5", "--lr", "0.1"]
    assert redact_command(words) == " ".join(words)
