"""Runs that were saved in each format must keep opening, whole. Never remake those in saved/; add to them."""

import json
from pathlib import Path

import pytest
from damage import check_damaged
from hypothesis import given, settings
from hypothesis import strategies as st

from loadprof.api import runs
from loadprof.recording.reader import read_recording
from loadprof.report.json_report import render_json

SAVED = sorted(Path(__file__).parent.glob("saved/format-*/*"))
each_saved_run = pytest.mark.parametrize("run", SAVED, ids=[f"{run.parent.name}-{run.name}" for run in SAVED])


def value_at(report, path):
    for step in path.split("."):
        report = report[int(step) if step.isdecimal() else step]
    return report


@each_saved_run
def test_a_saved_run_opens_whole(run):
    recording = read_recording(run)
    assert sum(stream.damaged_records for stream in recording.streams) == 0
    report, expected = (
        json.loads(render_json(runs.open_run(recording).report)),
        json.loads((run / "expected.json").read_text()),
    )
    for path, value in expected.items():
        assert value_at(report, path) == (pytest.approx(value, rel=0.02) if type(value) is float else value), path


@each_saved_run
@settings(max_examples=40)
@given(data=st.data())
def test_damaged_it_gives_a_report_or_a_clear_error(run, tmp_path_factory, data):
    check_damaged(run, tmp_path_factory, data)


@pytest.mark.parametrize(
    "content",
    [b"", b"\x80\x04cos\nsystem\n(S'touch attacked'\ntR.", b'{"traceEvents": []}\n', b"[" * 99_999],
    ids=["empty", "pickle", "other", "deep"],
)
def test_a_foreign_folder_gets_one_message_and_runs_nothing(shell, content):
    (shell.folder / "run/recording").mkdir(parents=True)
    for name in ("recording/launcher-1.jsonl", "lines.lprof", "calls.prof"):
        (shell.folder / "run" / name).write_bytes(content)
    for words in (["report", "run"], ["whatif", "run"], ["compare", "run", "run"]):
        result = shell.loadprof(*words)
        assert (result.status, result.err.count("\n"), "holds no batches" in result.err) == (1, 1, True)
    assert not (shell.folder / "attacked").exists()
