"""Launch a target, then report on it, or say why there is nothing to report."""

from __future__ import annotations

import sys
from pathlib import Path

from loadprof.analysis.results import Report
from loadprof.cli.output import report_of, write_json
from loadprof.cli.target import Target
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.launch import CannotStart, launch, probe_entered
from loadprof.recording.run_folder import REPORT_JSON, create_run, discard_run
from loadprof.report import terminal
from loadprof.workloads.plan import EXPLAINED

_STANDARD_ERROR = 2


def measure_and_report(target: Target, output: Path | None, json_path: str | None) -> int:
    """Returns the exit status."""
    is_command = target.launched.is_command
    keep_folder = bool(output and output.exists())
    run = create_run(target.name, output)
    if run is None and not is_command:
        return 1
    # Whatever a SOURCE's code prints must not end up in the JSON.
    stdout = _STANDARD_ERROR if json_path == "-" and not is_command else None
    try:
        status = launch(target.program, run, target.launched, target.probe, stdout)
    except CannotStart:
        if run:
            discard_run(run, keep_folder)
        raise
    if run is None:
        return status
    explained = not is_command and status in (EXPLAINED + 1, EXPLAINED + 2)
    status -= EXPLAINED * explained
    try:
        report = report_of(run)
    except LoadprofError as error:
        say(str(error))
        return status or 1
    if not report.loaders or (explained and not report.loaders[0].steady_state):
        if not explained:
            _explain_absence(report, run, status)
        if not report.findings or explained:
            discard_run(run, keep_folder)
            # A recording with no end means a full disk, which has been said, and is no fault of the job's.
            return status or int(report.run.exit_status is not None or not is_command)
    written = [_try_writing(report, path) for path in (run / REPORT_JSON, json_path) if path]
    if not report.loaders:
        return status or 1
    terminal.show(report, report.loaders[0], sys.stderr if is_command or json_path == "-" else sys.stdout)
    # A job that succeeded stays a success, whatever became of our files.
    return status or int(not is_command and not written[-1] and json_path is not None)


def _try_writing(report: Report, path: str | Path) -> bool:
    try:
        write_json(report, path)
    except LoadprofError as error:
        say(str(error))
        return False
    return True


def _explain_absence(report: Report, run: Path, status: int) -> None:
    if report.findings:
        for finding in report.findings:
            say(terminal.finding_text(finding))
    elif not report.run.is_command:
        if status > 128:  # Otherwise the user's own traceback has said it all.
            say(f"ended by signal {status - 128} before the first batch, so there is nothing to report.")
    elif not probe_entered(run):
        say(
            "the probe never entered the command. It comes in through PYTHONPATH, so the command must start "
            "Python 3.10 or newer without -I, -E or -S, and keep that variable (env -i, sudo, ssh and docker drop it)."
        )
    elif status:
        say(f"the command failed with status {status} before a DataLoader gave a batch, so there is nothing to report.")
    elif not report.notes:  # A full disk or an unknown torch has been explained already.
        say(
            "the command never iterated a torch DataLoader that loadprof could see, so there is nothing to report. "
            "For another kind of loader, use `loadprof run file.py:name`."
        )
