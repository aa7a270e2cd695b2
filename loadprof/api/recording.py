"""`loadprof.record`"""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loadprof.analysis import results
from loadprof.analysis.exhibits import Exhibits
from loadprof.analysis.summary import Summary
from loadprof.api import notebook, runs, saving
from loadprof.diagnosis.findings import diagnose
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.launch import launched_now
from loadprof.observe.sampler import Sampler
from loadprof.probe import torch_seams
from loadprof.probe.config import ENDED_MARK, session
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.recording.handover import hand_over
from loadprof.recording.reader import Recording, read_recording
from loadprof.recording.run_folder import create_run, discard_run, recording_folder, run_of
from loadprof.recording.shared_runs import Share, join_run
from loadprof.recording.writer import Writer
from loadprof.report.json_report import render_json
from loadprof.report.sentences import headline

if TYPE_CHECKING:
    from typing_extensions import Self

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
        notebook.note_shown(self)
        text = io.StringIO()
        runs.show(self, text)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str | None:
        from loadprof.api.pages import run_sheet
        from loadprof.report.page.rendering import render_fragment

        notebook.note_shown(self)
        return render_fragment(run_sheet(self, self.loaders[0], Exhibits())) if self.loaders else None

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
        self._share: Share | None = None

    @property
    def report(self) -> Report:
        if self._report is None:
            raise LoadprofError("there is no report yet. It is made when the `with` block ends.")
        return self._report

    def __enter__(self) -> Self:
        self._report, self._pid, self._share = None, os.getpid(), None
        self._ending = contextlib.ExitStack()
        # Under `loadprof run`, or inside another block, one recording serves both.
        self._is_nested = session.folder is not None
        if session.folder:
            self._folder = Path(session.folder)
            self._run = run_of(self._folder)
            return self
        self._keep_folder = bool(self._output and self._output.exists())
        name = "notebook" if notebook.kernel() else Path(sys.argv[0]).stem if sys.argv else ""
        self._share = join_run(name, self._output)
        self._run = self._share.run if self._share else create_run(name, self._output)
        if self._run:
            self._absolute_run = self._run.absolute()
            folder = self._folder = (self._share.folder if self._share else recording_folder(self._run)).absolute()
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
        journal.flush_all()
        self._ending.close()
        if self._run is None:
            self._report = Report(**vars(diagnose(Recording([Path()], []))))
            return
        if self._is_nested:
            hand_over(str(self._folder), "", b"")
        elif not (self._run.exists() and self._run.samefile(self._absolute_run)):  # The block changed directory.
            self._run = self._absolute_run
        is_last = not self._is_nested and (not self._share or replace(self._share, folder=self._folder).finish())
        recording = read_recording(self._run, only=None if is_last else self._folder)
        self._opened = runs.open_run(recording)
        self._report = Report(**vars(self._opened.report))
        if is_last:
            self._conclude(self._report, self._run, failed=bool(exception[0]))

    def _conclude(self, report: Report, run: Path, failed: bool) -> None:
        if report.loaders or report.findings:
            saving.save_files(self._opened)
        elif not self._share:
            discard_run(run, self._keep_folder)
        if not self._quiet and report.loaders:
            notebook.show_after_cell(report) if notebook.kernel() else runs.show(report, sys.stderr)
        elif not self._quiet and not failed:
            say(_NOTHING)

    def _mark_ended(self, folder: Path) -> None:
        self._writer.write([events.Exited(0)])
        with contextlib.suppress(OSError):
            (folder / ENDED_MARK).touch()


class TrialRecord(record):
    """For an experiment's own trials, of which nothing is saved or shown."""

    @property
    def summary(self) -> Summary:
        assert self._opened.summary
        return self._opened.summary

    def _conclude(self, report: Report, run: Path, failed: bool) -> None:
        pass
