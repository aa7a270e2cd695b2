"""Run an experiment in this process, and report on as much of it as was done."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from loadprof.api import runs
from loadprof.cli.measuring import deliver
from loadprof.cli.planning import plan_of
from loadprof.cli.target import words_of
from loadprof.errors import BadUsage
from loadprof.messages import say
from loadprof.observe.launch import launched_now
from loadprof.observe.limits import whole_cpus
from loadprof.recording import events
from loadprof.recording.reader import read_recording
from loadprof.recording.run_folder import create_run, discard_run, recording_folder
from loadprof.recording.writer import Writer
from loadprof.workloads import recipes
from loadprof.workloads.building import SAMPLE_NOTICE
from loadprof.workloads.driver import explain
from loadprof.workloads.plan import EXPLAINED, Plan
from loadprof.workloads.progress import Status

Experiment = Callable[[Plan, Path, Writer, Status], None]


def run_sweep(grid: dict[str, list[Any]], repeats: int, options: dict[str, Any]) -> int:
    def experiment(*setting: Any) -> None:
        from loadprof.experiments.sweep import Sweep

        doublings = [2**power for power in range((2 * whole_cpus()).bit_length())]
        Sweep(*setting).run(grid or {"workers": [0, *doublings]}, repeats)

    return _conduct("sweep", experiment, options, grid.get("backend", ["torch"]))


def run_placement(counts: list[int] | None, repeats: int, options: dict[str, Any]) -> int:
    def experiment(*setting: Any) -> None:
        from loadprof.experiments.placement import Placement

        Placement(*setting).run(counts, repeats)

    return _conduct("placement", experiment, options, ["torch"])


def run_tuning(options: dict[str, Any]) -> int:
    def experiment(plan: Plan, run: Path, writer: Writer, status: Status) -> None:
        from loadprof.experiments.tune.driving import subject_of
        from loadprof.experiments.tune.search import tune

        subject = subject_of(plan, run, options["only_loader"], writer, status)
        tune(subject, options["seconds"], options["cache_mb"], writer, status)

    return _conduct("tune", experiment, options, ["torch"])


def _conduct(verb: str, experiment: Experiment, options: dict[str, Any], backends: list[str]) -> int:
    if options["command"]:
        raise BadUsage(f"{verb} builds the loader many times, so it needs a SOURCE, such as my_data.py:make_loader.")
    plan, output = plan_of(verb, options, backends), options["output"]
    keep_folder = bool(output and output.exists())
    run = create_run(f"{verb}-{plan.source.label}", output)
    if run is None:
        return 1
    home = Path.cwd()
    writer = Writer(str(recording_folder(home / run)), "launcher")
    writer.write([launched_now(verb, words_of(options), is_command=False)])
    writer.write([events.Notice(SAMPLE_NOTICE.partition(" with")[0] + ".")] * (plan.source.kind == recipes.SAMPLE))
    status = 0
    try:
        with _output_to_error(options["json_path"] == "-"), contextlib.closing(Status()) as progress:
            experiment(plan, home / run, writer, progress)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
        writer.write([events.Notice("Ctrl-C ended this early.")])
    except Exception as error:
        status = explain(error) % EXPLAINED
    os.chdir(home)  # The user's module may have left it.
    writer.write([events.Exited(status)])
    opened = runs.open_run(read_recording(run))
    report = opened.report
    if runs.is_empty(report):
        for note in [] if status else report.notes:
            say(note)
        discard_run(run, keep_folder)
        return status or 1
    is_written = deliver(opened, options["json_path"])
    has_figures = verb != "sweep" or any(row.status == "measured" for row in getattr(report, "rows", []))
    return status or int(not (is_written and has_figures))


@contextlib.contextmanager
def _output_to_error(is_wanted: bool) -> Iterator[None]:
    """Whatever a SOURCE's code or its workers print must not end up in the JSON."""
    saved = os.dup(1)
    if is_wanted:
        os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
