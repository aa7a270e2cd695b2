"""Reading recordings, whole and damaged, and keeping secrets out of them."""

import json
import shutil
import sys

import pytest
from damage import check_damaged
from hypothesis import given
from hypothesis import strategies as st

from loadprof.api import runs
from loadprof.errors import LoadprofError
from loadprof.recording import events
from loadprof.recording.reader import decode, read_recording
from loadprof.recording.redaction import redact_command, redact_source
from loadprof.recording.run_folder import create_run, find_run
from loadprof.report.json_report import render_json


def report_of(run):
    return runs.open_run(read_recording(run)).report


@pytest.fixture(scope="module", params=["run", "lines", "calls", "trace"])
def run(request, module_shell):
    script = "import torch; l = torch.utils.data.DataLoader(range(90), 3, num_workers=2); list(l); list(l)"
    return module_shell.loadprof(request.param, "--", sys.executable, "-c", script, "--token", "hunter2").run


@given(data=st.data())
def test_a_damaged_run_gives_a_report_or_a_clear_error(run, tmp_path_factory, data):
    check_damaged(run, tmp_path_factory, data)


def test_a_run_survives_being_copied_through_other_systems(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "résultats [1] de l'été")
    for path in list(copy.glob("recording/*.jsonl")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert render_json(report_of(copy)).replace(json.dumps(str(copy)), json.dumps(str(run))) == render_json(
        report_of(run)
    )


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
    made = [create_run("../a b:c", None) for _ in range(3)]
    assert len(set(made)) == 3
    assert {run.parent.name for run in made} == {"profiles"}
    assert find_run(None) == made[-1]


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
        ["--header", "Authorization: Basic hunter2"],
        ["--password=two words hunter2"],
        ["--db-pass", "hunter2"],
        ["--aws-access-key-id", "hunter2"],
        ["-u", "me:hunter2"],
        ["--opts", "DATA.PASSWORD", "hunter2"],
        ["pipe:curl -u me:hunter2 https://example.com/0.tar"],
        ["--header", "Cookie: session=hunter2"],
        ["--query", "sv=1&sig=hunter2"],
        ["postgres://me:a/b@hunter2@example.com/db"],
        ["https://hooks.example.com/services/T0/hunter2"],
        ["eyJhbGciOiJIUzI1NiJ9.e30.hunter2"],
    ],
)
def test_secrets_are_redacted(words):
    assert "hunter2" not in redact_command(words)


def test_ordinary_options_are_not_redacted():
    words = [
        "python",
        "-u",
        "train.py",
        "--tokenizer",
        "gpt2",
        "--max-tokens=5",
        "--lr",
        "0.1",
        "--eos_token",
        "end",
        "server.key",
        "next",
        "--bypass",
        "1",
        "--path",
        "http://a:80/b@c",
    ]
    assert redact_command(words) == " ".join(words)


@pytest.mark.parametrize(
    "line",
    [
        'rows = sorted(rows, key=len)[row["key"] == "a"]',
        'read(key="image", pad_token="<pad>", password=password, user="me")',
        'connect(f"host=h password={password}")',
    ],
)
def test_source_keeps_its_code(line):
    assert redact_source(line) == line


@pytest.mark.parametrize(
    "line",
    [
        'connect(password="hunter2", url="https://me:hunter2@example.com")',
        'os.environ["HF_TOKEN"] = "hunter2"',
        'os.environ.get("API_KEY", "hunter2")',
        "password: str = 'hunter2'",
        'get(url, auth=("admin", "hunter2"))',
        'connect("host=h password=hunter2")',
        'headers = {"Authorization": "Bearer hunter2"}',
    ],
)
def test_source_loses_its_secrets(line):
    assert "hunter2" not in redact_source(line)
    assert redact_source(line)[-1] in (line[-1], '"')
