"""Damage a copy of a run in a way that hypothesis picks, and open it."""

import io
import json
import shutil

from hypothesis import strategies as st

from loadprof.api import runs, saving
from loadprof.errors import LoadprofError
from loadprof.recording.reader import decode, read_recording
from loadprof.report.json_report import render_json

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=5
)


def check_damaged(run, tmp_path_factory, data):
    copy = tmp_path_factory.getbasetemp() / "damaged"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(run / "recording", copy / "recording")
    for path in data.draw(st.lists(st.sampled_from(sorted(copy.rglob("*.jsonl"))), max_size=3)):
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
        opened = runs.open_run(read_recording(copy))
    except LoadprofError as error:
        assert "Upgrade loadprof" in str(error)
    else:
        report = opened.report
        assert json.loads(render_json(report))["schema"] == 1
        saving.save_files(opened)
        if not runs.is_empty(report):
            runs.show(report, io.StringIO())
            assert saving.rendered(opened, ".md").startswith("## loadprof")
