"""Find a running job's processes, and tell workers from their consumers."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

from loadprof.errors import LoadprofError

_WORKER_NAME = "pt_data_worker"  # torch gives it to each worker's main thread.


@dataclass(frozen=True)
class Job:
    consumer: psutil.Process
    workers: list[psutil.Process]


def find_root(pid: int) -> psutil.Process:
    """The process whose tree is to be watched: for a worker, its consumer."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(pid)
        root = (consumer_of(process) if is_worker(process) else None) or process
    except psutil.NoSuchProcess:
        raise LoadprofError(
            f"there is no running process {pid}. `loadprof attach` lists the jobs it can see."
        ) from None
    if not any(map(is_python, tree_of(root))):
        raise LoadprofError(
            f"process {pid} ({_name(root)}) is not Python, and has no Python process under it. "
            "`loadprof attach` lists the jobs it can see."
        )
    return root


def tree_of(root: psutil.Process) -> list[psutil.Process]:
    """Without ourselves, who may be under the same shell."""
    try:
        members = [root, *root.children(recursive=True)]
    except psutil.Error:
        return []
    return [member for member in members if member.pid != os.getpid()]


def is_worker(process: psutil.Process) -> bool:
    """Before 2.5, torch does not name them. The signals that it catches there, and in the consumer, tell as well."""
    if _name(process) == _WORKER_NAME:
        return True
    with contextlib.suppress(psutil.Error, OSError):
        if _catches(process, "SIGBUS", "SIGFPE", "SIGSEGV", "SIGTERM") and (parent := process.parent()):
            command = process.cmdline()
            return _catches(parent, "SIGCHLD") and (command == parent.cmdline() or "--multiprocessing-fork" in command)
    return False


def _catches(process: psutil.Process, *signals: str) -> bool:
    mask = re.search(rb"^SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_bytes(), re.MULTILINE)
    return bool(mask and all(int(mask[1], 16) >> (getattr(signal, name) - 1) & 1 for name in signals))


def consumer_of(worker: psutil.Process) -> psutil.Process | None:
    """None for a process that a worker forked, which inherits its name."""
    with contextlib.suppress(psutil.Error):
        parent = worker.parent()
        if parent and not is_worker(parent):
            return parent.parent() if _is_fork_server(parent) else parent
    return None


def _is_fork_server(process: psutil.Process) -> bool:
    """What it forks has the same command line."""

    def runs_it(candidate: psutil.Process | None) -> bool:
        return bool(candidate and any("multiprocessing.forkserver" in word for word in candidate.cmdline()))

    return runs_it(process) and not runs_it(process.parent())


def is_helper(process: psutil.Process) -> bool:
    try:
        is_tracker = any("multiprocessing.resource_tracker" in word for word in process.cmdline())
        return is_tracker or _is_fork_server(process) or not is_python(process)
    except psutil.Error:
        return True


def is_python(process: psutil.Process) -> bool:
    """Where we may not look, it is given the benefit of the doubt."""
    try:
        if any("python" in os.path.basename(word).lower() for word in [*process.cmdline()[:1], process.exe()]):
            return True
        return hasattr(process, "memory_maps") and any("libpython" in area.path for area in process.memory_maps())
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False


def jobs_among(processes: list[psutil.Process]) -> list[Job]:
    workers: dict[psutil.Process, list[psutil.Process]] = defaultdict(list)
    for process in processes:
        if is_worker(process) and (consumer := consumer_of(process)):
            workers[consumer].append(process)
    return [Job(consumer, own) for consumer, own in workers.items()]


def own_jobs() -> list[Job]:
    user = psutil.Process().username()
    return jobs_among([process for process in psutil.process_iter(["username"]) if process.info["username"] == user])


def command_of(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def rank_of(process: psutil.Process) -> int | None:
    try:
        rank = process.environ().get("RANK", "")
    except psutil.Error:
        return None
    return int(rank) if rank.isdecimal() else None


def _name(process: psutil.Process) -> str:
    try:
        return psutil.Process(process.pid).name()  # Afresh: a worker names itself after it has started.
    except psutil.Error:
        return ""
