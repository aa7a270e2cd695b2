"""Launch a target, then report on it, or say why there is nothing to report."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from loadprof.analysis.deep_results import DeepReport, LinesReport
from loadprof.analysis.results import Finding, Report
from loadprof.analysis.tuning import TuneReport
from loadprof.api import runs, saving
from loadprof.cli.target import Target
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.launch import CannotStart, launch, probe_entered
from loadprof.recording.run_folder import create_run, discard_run, recording_folder
from loadprof.recording.shared_runs import join_run
from loadprof.report.screen import finding_text
from loadprof.workloads.plan import EXPLAINED

_STANDARD_ERROR = 2


class Outcome(NamedTuple):
    status: int
    shown: Path | None = None  # The run, if it had something to show.
    findings: Sequence[Finding] = ()


def measure_and_report(target: Target, output: Path | None, json_path: str | None) -> Outcome:
    is_command = target.launched.is_command
    keep_folder = bool(output and output.exists())
    share = join_run(target.name, output, target.program) if is_command else None
    run = share.run if share else create_run(target.name, output)
    if run is None and not is_command:
        return Outcome(1)
    folder = share.folder if share else run and recording_folder(run)
    # Whatever a SOURCE's code prints must not end up in the JSON.
    stdout = _STANDARD_ERROR if json_path == "-" and not is_command else None

    def discard() -> None:
        if share:
            share.discard()
        elif run:
            discard_run(run, keep_folder)

    try:
        status = launch(target.program, folder, target.launched, target.probe, stdout)
    except CannotStart:
        discard()
        raise
    if run is None or folder is None:
        return Outcome(status)
    if share and not share.finish():
        if share.folder.name.endswith("-0"):
            say(f"the last task to end reports on them all. So does: loadprof report {shlex.quote(str(run))}")
        return Outcome(status)
    explained = not is_command and status in (EXPLAINED + 1, EXPLAINED + 2)
    status -= EXPLAINED * explained
    try:
        recording = runs.parts_of_job([run])
    except LoadprofError as error:
        say(str(error))
        return Outcome(status or 1)
    opened = runs.open_run(recording)
    report = opened.report
    is_empty = runs.is_empty(report)
    is_empty |= explained and isinstance(report, Report) and not is_empty and not report.loaders[0].steady_state
    if is_empty:
        if not explained:
            _explain_absence(report, target, folder, status)
        findings = getattr(report, "findings", [])
        if not any(finding.id == "bad-sample" or not explained for finding in findings):
            discard()
            # A recording with no end means a full disk, which has been said, and is no fault of the job's.
            return Outcome(status or int(report.run.exit_status is not None or not is_command))
        saving.save_files(opened)
        _write_json(report, json_path)
        return Outcome(status or 1, findings=findings)
    is_written = deliver(opened, json_path, to_error=is_command)
    # A job that succeeded stays a success, whatever became of our files.
    return Outcome(status or int(not is_command and not is_written), run, getattr(report, "findings", ()))


def deliver(opened: runs.Opened, json_path: str | None, to_error: bool = False) -> bool:
    """Saves and shows a new run's report. False if the JSON that was asked for could not be written."""
    saving.save_files(opened)
    is_written = _write_json(opened.report, json_path)
    runs.show(opened.report, sys.stderr if to_error or json_path == "-" else sys.stdout)
    return is_written


def _write_json(report: runs.AnyReport, path: str | None) -> bool:
    try:
        if path:
            saving.write_json(report, path)
    except LoadprofError as error:
        say(str(error))
        return False
    return True


def _explain_absence(report: runs.AnyReport, target: Target, folder: Path, status: int) -> None:
    if findings := getattr(report, "findings", []):
        for finding in findings:
            say(finding_text(finding))
    elif isinstance(report, TuneReport) and report.run.stopped:
        for note in report.notes:
            say(note)
    elif isinstance(report, TuneReport) and not status and probe_entered(folder):
        say("the command never trained on a torch DataLoader that could be tuned. `loadprof run` lists its loaders.")
    elif isinstance(report, DeepReport) and not status and (reason := _why_no_profile(report, target)):
        say(reason)
    elif not report.run.is_command:
        if status > 128:  # Otherwise the user's own traceback has said it all.
            say(f"ended by signal {status - 128} too early, so there is nothing to report.")
    elif not probe_entered(folder):
        say(
            "the probe never entered the command. It comes in through PYTHONPATH, so the command must start "
            "Python 3.10 or newer without -I, -E or -S, and keep that variable (env -i, sudo, ssh and docker drop it)."
        )
    elif status:
        before = "any batch was profiled" if target.probe.is_deep else "a DataLoader gave a batch"
        say(f"the command failed with status {status} before {before}, so there is nothing to report.")
    elif not report.notes:  # A full disk or an unknown torch has been explained already.
        say(
            "the command never iterated a torch DataLoader that loadprof could see, so there is nothing to report. "
            f"For another kind of loader, use `loadprof {target.probe.verb} file.py:name`."
        )


def _why_no_profile(report: DeepReport, target: Target) -> str | None:
    if isinstance(report, LinesReport) and report.window.batches:
        from loadprof.report.lines_terminal import no_match_text

        return no_match_text(report)
    if not report.window.other_loaders and report.run.is_command:
        return None
    if any("profiling failed" in note for note in report.notes):
        return "nothing was profiled."
    if target.probe.only_loader:
        choices = ", ".join(report.window.other_loaders)
        return f"no batch of --loader {target.probe.only_loader} was profiled. The loaders are: {choices}."
    return "the batches ran out during the warm-up, so none was profiled. Add --warm-up 0."
