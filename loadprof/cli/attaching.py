"""The three things that `attach` does: list jobs, dump one's stacks, and watch one."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from loadprof.analysis.results import SCHEMA
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.attach import family
from loadprof.observe.attach.dumping import DumpedThread, dump_job
from loadprof.observe.attach.py_spy import NoRights
from loadprof.observe.attach.watching import Watch
from loadprof.observe.launch import launched_now
from loadprof.recording import events
from loadprof.recording.reader import read_recording
from loadprof.recording.redaction import redact_command
from loadprof.recording.run_folder import create_run, discard_run
from loadprof.report.screen import Screen, clipped, new_table
from loadprof.report.writing import write_text
from loadprof.workloads.progress import Status

_USUAL_S, _LONGER_S = 15, 30
_DOING = {
    events.IDLE: "waiting for a task",
    events.NEXT: "waiting for a batch",
    events.FETCH: "loading",
    events.POOL: "loading",
    events.COLLATE: "collating",
    events.SAMPLER: "in the sampler",
    events.PICKLE: "sending a batch",
    events.RECEIVE: "receiving a batch",
    events.PIN_RECEIVE: "receiving a batch",
    events.PIN: "pinning",
    events.START: "starting or stopping workers",
}


def _screen_after_json(fields: dict[str, Any], json_path: str | None) -> Screen:
    if json_path:
        write_text(json.dumps({"schema": SCHEMA, **fields}, indent=1) + "\n", json_path)
    return Screen(sys.stderr if json_path == "-" else sys.stdout)


def list_jobs(json_path: str | None) -> None:
    jobs = [
        (job.consumer.pid, len(job.workers), redact_command(family.command_of(job.consumer)))
        for job in family.own_jobs()
    ]
    listed = [{"pid": pid, "workers": workers, "command": command} for pid, workers, command in jobs]
    screen = _screen_after_json({"jobs": listed}, json_path)
    if not jobs:
        screen.line("None of your processes has loader workers now. For a job without workers, give its PID.")
        return
    table = new_table("PID", "workers", "<command")
    for pid, workers, command in jobs:
        program, space, arguments = command.partition(" ")
        table.add_row(str(pid), str(workers), clipped(os.path.basename(program) + space + arguments, screen.width - 18))
    screen.table(table)
    screen.line(f"Next: loadprof attach {jobs[0][0]}")


def dump_stacks(pid: int, native: bool, json_path: str | None) -> None:
    try:
        threads = dump_job(family.find_root(pid), native)
    except NoRights as error:
        for text in (f"loadprof: {error}", *error.fixes):
            Screen(sys.stderr).line(text)
        raise SystemExit(1) from None
    screen = _screen_after_json({"threads": [dataclasses.asdict(thread) for thread in threads]}, json_path)
    alike: dict[tuple[Any, ...], list[DumpedThread]] = defaultdict(list)
    for thread in threads:
        alike[(thread.role, thread.thread, *thread.frames)].append(thread)
    for first, *others in alike.values():
        pids = ", ".join(str(thread.pid) for thread in (first, *others))
        doing = f": {_DOING[first.doing]}" if first.doing in _DOING else ""
        screen.line(f"{first.role}{'s' * bool(others)} {pids}, {first.thread or 'a thread'}{doing}", "bold")
        for frame in first.frames:
            screen.line(f"  {frame.file}:{frame.line} in {frame.function}", "" if frame.is_users else "dim")
            if frame.source and (frame.is_users or frame is first.frames[-1]):
                screen.line(f"      {frame.source}", "bold" if frame.is_users else "dim")
        screen.line()


def watch(
    pid: int, seconds: float | None, rate: int | None, native: bool, output: Path | None, json_path: str | None
) -> int:
    root = family.find_root(pid)
    keep_folder = bool(output and output.exists())
    run = create_run(f"attach-{root.pid}", output)
    if run is None:
        return 1
    watching = Watch(root, run, launched_now("attach", family.command_of(root), is_command=True), rate, native)
    is_whole = _watch_for(watching, seconds or _USUAL_S, f"Watching process {root.pid}")

    # Only now: importing numpy would take a CPU from the job for a moment.
    from loadprof.analysis.attached import summarise_attached
    from loadprof.api.runs import Opened
    from loadprof.cli.measuring import deliver

    report = summarise_attached(recording := read_recording(run))
    if is_whole and not seconds and report.loaders and (rival := report.loaders[0].close_second):
        say(f"{report.loaders[0].bottleneck} and {rival} are close, so watching {_LONGER_S} s more. Ctrl-C ends it.")
        _watch_for(watching, _LONGER_S, f"Watching process {root.pid}")
        report = summarise_attached(recording := read_recording(run))
    if not report.loaders:
        discard_run(run, keep_folder)
        raise LoadprofError(
            f"no torch DataLoader was at work in process {root.pid} or under it. {' '.join(report.notes)} "
            f"`loadprof attach {root.pid} --dump` shows what it is doing.".replace("  ", " ")
        )
    return int(not deliver(Opened(recording, report), json_path))


def _watch_for(watching: Watch, seconds: float, text: str) -> bool:
    with contextlib.closing(Status()) as status:
        return watching.run(seconds, lambda done: status.update(text, done))
