"""Damage a copy of a run in a way that hypothesis picks, and open it."""

import io
import json
import shutil

from hypothesis import strategies as st

from loadprof.api import runs
from loadprof.errors import LoadprofError
from loadprof.recording.reader import decode, read_recording
from loadprof.report.json_report import render_json

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=5
)


def check_damaged(run, tmp_path_factory, data):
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
        report = runs.report_of(recording := read_recording(copy))
    except LoadprofError as error:
        assert "Upgrade loadprof" in str(error)
    else:
        assert json.loads(render_json(report))["schema"] == 1
        runs.save_files(recording, report)
        if not runs.is_empty(report):
            runs.show(report, io.StringIO())
