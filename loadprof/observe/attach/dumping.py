"""What each process of a job is doing at this moment."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from loadprof.observe.attach import family, py_spy
from loadprof.observe.attach.labelling import Sources, module_of
from loadprof.observe.attach.threads import consumer_doing, own_frames, worker_doing
from loadprof.recording.redaction import redact_source

_AT_ONCE = 8


@dataclass(frozen=True)
class DumpedFrame:
    file: str
    line: int
    function: str
    source: str
    is_users: bool


@dataclass(frozen=True)
class DumpedThread:
    pid: int
    role: str
    thread: str
    doing: str | None
    frames: list[DumpedFrame]  # Innermost last.


def dump_job(root: psutil.Process, native: bool) -> list[DumpedThread]:
    """Each process by itself, since py-spy's JSON leaves out children. Idle helper threads are left out."""
    tree = family.tree_of(root)
    jobs = family.jobs_among(tree)
    roles = {process.pid: "main" for process in tree if family.is_python(process) and not jobs}
    for job in jobs:
        roles.update({job.consumer.pid: "main", **{worker.pid: "worker" for worker in job.workers}})
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        dumps = [pool.submit(py_spy.dump, pid, native) for pid in roles]
    threads = [thread for dump in dumps if not dump.exception() for thread in dump.result()]
    if not threads:  # Otherwise, a process that failed has only just ended.
        raise next(filter(None, (dump.exception() for dump in dumps)), py_spy.SpyFailed("the job has ended."))
    sources, dumped = Sources(root.pid), []
    for thread in sorted(threads, key=lambda thread: (list(roles).index(thread.pid), thread.name != "MainThread")):
        (stack,) = thread.stacks
        doing = (worker_doing if roles[thread.pid] == "worker" else consumer_doing)(stack, sources)
        frames = [
            DumpedFrame(*frame, source=redact_source(sources.line(frame)), is_users=module_of(frame.file) is None)
            for frame in own_frames(stack)
        ]
        if doing or thread.name == "MainThread" or any(frame.is_users for frame in frames):
            dumped.append(DumpedThread(thread.pid, roles[thread.pid], thread.name, doing and doing.part, frames))
    return dumped
