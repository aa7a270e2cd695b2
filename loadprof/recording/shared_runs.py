"""One run that several loadprof processes write, such as one for each task of `srun`. Each has a folder in it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loadprof.messages import say
from loadprof.recording.run_folder import PROFILES, AlreadyHoldsRun, discard_run, recording_folder, slug_of
from loadprof.recording.tasks import place_in

_NODE = re.compile(r"--(?:node|machine)[_-]rank[= ](\d+)")
_NODES = re.compile(r"--(?:nnodes|num[_-]machines)[= ](?:\d+:)?(\d+)")
_DONE = "done"


@dataclass(frozen=True)
class Share:
    run: Path
    folder: Path
    tasks: int | None

    def finish(self) -> bool:
        """True for the one that is to report: the last of those that have begun."""
        try:
            (self.folder / _DONE).touch()
            everyone = list(self.folder.parent.glob("task-*"))
            if not all((folder / _DONE).exists() for folder in everyone):
                return False
            (self.folder.parent / f"reported-{len(everyone)}").touch(exist_ok=False)
        except OSError:
            return False
        return True

    def discard(self) -> None:
        """What shows nothing, so that the same -o can be used again. Other tasks may be yet to come."""
        if not (self.folder / _DONE).exists():
            shutil.rmtree(self.folder, ignore_errors=True)
        elif len(list(self.folder.parent.glob(f"task-*/{_DONE}"))) >= (self.tasks or 1):
            discard_run(self.run, keep_folder=True)


def join_run(name: str, requested: Path | None, command: Sequence[str] = ()) -> Share | None:
    """None if this is no task of a larger job, or if there is no folder that they can share."""
    place = _place_of(command, os.environ)
    run = requested or (_default_run(name, os.environ) if place and place[1] else None)
    if place is None or run is None:
        return None
    restart = os.environ.get("SLURM_RESTART_COUNT", "0")
    job = slug_of(f"{os.environ.get('SLURM_JOB_ID', 'job')}.{restart}")
    try:
        if restart != "0" and _is_foreign(run, job):  # Refusing would end a job that was only preempted.
            run /= f"restart-{slug_of(restart)}"
            say(f"the job was requeued, so this run is saved in {run}.")
        if not _is_foreign(run, job) and (folder := _claim_task(run, job, *place)):
            return Share(run, folder, place[1])
    except OSError:  # `create_run` meets it too, and knows what to do.
        return None
    if requested:
        raise AlreadyHoldsRun(run)
    return None


def _place_of(command: Sequence[str], environment: Mapping[str, str]) -> tuple[int | None, int | None] | None:
    """This task's number, and how many there are. A rendezvous gives a node its number only later."""
    node, nodes = (pattern.search(" ".join(command)) for pattern in (_NODE, _NODES))
    place = place_in(environment)
    if nodes and int(nodes[1]) > 1 and (node or not place or (place[1] or 1) == 1):
        return int(node[1]) if node else None, int(nodes[1])
    return place if place and place[1] != 1 else None


def _default_run(name: str, environment: Mapping[str, str]) -> Path | None:
    job, step, started = (environment.get(f"SLURM_{key}", "") for key in ("JOB_ID", "STEP_ID", "JOB_START_TIME"))
    when = time.strftime("%Y%m%d-%H%M%S", time.localtime(int(started))) if started.isdecimal() else "slurm"
    return PROFILES / f"{when}-{slug_of(name)}-{slug_of(f'{job}.{step}')}" if job and step else None


def _is_foreign(run: Path, job: str) -> bool:
    folder = recording_folder(run)
    names = os.listdir(folder) if folder.is_dir() else []
    return any(
        name.startswith(("task-", "launcher-", "attach-")) and not name.startswith(f"task-{job}-") for name in names
    )


def _claim_task(run: Path, job: str, number: int | None, tasks: int | None) -> Path | None:
    """Making the folder is the lock."""
    recording_folder(run).mkdir(parents=True, exist_ok=True)
    for candidate in range(tasks or 1) if number is None else [number]:
        with contextlib.suppress(FileExistsError):
            (folder := recording_folder(run) / f"task-{job}-{candidate}").mkdir()
            return folder
    return None
