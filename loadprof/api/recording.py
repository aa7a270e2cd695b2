"""`loadprof.record`"""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadprof.analysis import results
from loadprof.api import runs
from loadprof.diagnosis.findings import diagnose
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.launch import launched_now
from loadprof.observe.sampler import Sampler
from loadprof.probe import torch_seams
from loadprof.probe.config import ENDED_MARK, session
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.recording.reader import Recording, read_recording
from loadprof.recording.run_folder import create_run, discard_run, recording_folder
from loadprof.recording.writer import Writer
from loadprof.report.json_report import render_json
from loadprof.report.sentences import headline

_NOTHING = "no DataLoader gave a batch while recording. Its loop, or its iter(), must begin inside the block."


@dataclass(frozen=True, repr=False)
class Report(results.Report):
    """Its fields are those of report.json. `print` shows it as `loadprof run` does."""

    @property
    def verdict(self) -> str | None:
        return headline(self, self.loaders[0]) if self.loaders else None

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(render_json(self))
        return fields

    def __str__(self) -> str:
        if not self.loaders:
            return _NOTHING
        text = io.StringIO()
        runs.show(self, text)
        return text.getvalue().rstrip()

    def __repr__(self) -> str:
        return f"<loadprof report: {self.verdict or _NOTHING}>"


class record:
    """Watch every DataLoader that is iterated in a `with` block, inside its workers. Then read `.report`.

    The run is saved in `output`, or under profiles/. Unless `quiet`, the report goes to standard error.
    """

    def __init__(self, output: str | os.PathLike[str] | None = None, *, quiet: bool = False) -> None:
        self._output, self._quiet = Path(output) if output else None, quiet
        self._report: Report | None = None
        self._run: Path | None = None

    @property
    def report(self) -> Report:
        if self._report is None:
            raise LoadprofError("there is no report yet. It is made when the `with` block ends.")
        return self._report

    def __enter__(self) -> record:
        self._report, self._pid = None, os.getpid()
        self._ending = contextlib.ExitStack()
        # Under `loadprof run`, or inside another block, one recording serves both.
        self._is_shared = session.folder is not None
        if session.folder:
            self._run = Path(session.folder).parent
            return self
        self._keep_folder = bool(self._output and self._output.exists())
        self._run = create_run(Path(sys.argv[0]).stem if sys.argv else "", self._output)
        if self._run:
            self._home = os.getcwd()
            folder = recording_folder(self._run).absolute()
            self._writer = Writer(str(folder), "launcher")
            self._writer.write([launched_now("run", [], is_command=True)])
            self._ending.callback(torch_seams.stop_recording)
            self._ending.callback(self._mark_ended, folder)
            self._ending.enter_context(Sampler(folder, self._writer))
            torch_seams.start_recording(str(folder))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pid != os.getpid():
            return
        journal.flush()
        self._ending.close()
        if self._run is None:
            self._report = Report(**vars(diagnose(Recording(Path(), []))))
            return
        if not self._is_shared and os.getcwd() != self._home:
            self._run = Path(self._home, self._run)
        recording = read_recording(self._run)
        report = self._report = Report(**vars(diagnose(recording)))
        if self._is_shared:
            return
        if report.loaders or report.findings:
            runs.save_files(recording, report)
        else:
            discard_run(self._run, self._keep_folder)
        if not self._quiet and report.loaders:
            runs.show(report, sys.stderr)
        elif not self._quiet and not exception[0]:
            say(_NOTHING)

    def _mark_ended(self, folder: Path) -> None:
        self._writer.write([events.Exited(0)])
        with contextlib.suppress(OSError):
            (folder / ENDED_MARK).touch()
