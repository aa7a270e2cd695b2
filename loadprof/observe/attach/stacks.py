"""Turn what py-spy saw of each process into events, while its source files are still at hand."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from loadprof.observe.attach.labelling import Sources, labels_of, module_of
from loadprof.observe.attach.members import Member, Members
from loadprof.observe.attach.py_spy import Frame, Thread
from loadprof.observe.attach.threads import (
    Doing,
    Stack,
    consumer_doing,
    in_worker_loop,
    is_iterating,
    is_starting,
    worker_doing,
)
from loadprof.recording import events
from loadprof.recording.redaction import redact_source

_LABELLED_PARTS = (events.FETCH, events.COLLATE, events.POOL)


def stack_events(members: Members, root: int, ended_s: float) -> Iterator[events.Stacks]:
    everyone = members.by_pid

    def threads_where(test: Callable[[Stack], bool], member: Member) -> set[str]:
        return {thread.name for thread in member.threads if any(map(test, thread.stacks))}

    workers = [member for member in everyone.values() if member.is_worker or threads_where(in_worker_loop, member)]
    consumers = {member.parent for member in workers}
    consumers |= {
        pid for pid, member in everyone.items() if member not in workers and threads_where(is_iterating, member)
    }
    workers += [
        m for m in everyone.values() if m.parent in consumers and m not in workers and threads_where(is_starting, m)
    ]
    if not consumers and not any(member.threads for member in everyone.values()):
        consumers = {root}  # What it used is still worth showing.
    sources = Sources(root)
    for number, pid in enumerate(sorted(consumers & everyone.keys())):
        rank = everyone[pid].rank
        for member in (everyone[pid], *(worker for worker in workers if worker.parent == pid)):
            iterators = threads_where(is_iterating, member)
            yield events.Stacks(
                *(member.process.pid, pid, number if rank is None else rank),
                seconds=max(0.0, min(ended_s, member.until_s or ended_s) - member.since_s),
                rounds=member.rounds,
                most_workers=members.most_workers[member.process.pid],
                is_prefetched=bool(iterators) and not iterators & {"MainThread", ""},
                **_frames_and_rows(member.threads, member.process.pid != pid, sources),
            )


def _frames_and_rows(threads: list[Thread], is_worker: bool, sources: Sources) -> dict[str, Any]:
    counts: Counter[Doing] = Counter()
    for thread in threads:
        for stack, count in thread.stacks.items():
            if doing := (worker_doing if is_worker else consumer_doing)(stack, sources):
                counts[doing] += count
    numbers: dict[Frame, int] = defaultdict(itertools.count().__next__)
    rows = [
        (
            part,
            count,
            numbers[site] if site else events.UNKNOWN,
            [numbers[frame] for frame in frames],
            labels_of(frames, sources, is_worker) if part in _LABELLED_PARTS else [],
        )
        for (part, frames, site), count in counts.items()
    ]
    users = {frame for frame in numbers if module_of(frame.file) is None}
    frames = [
        (*frame, redact_source(sources.line(frame)) if frame in users else "", frame in users) for frame in numbers
    ]
    return {"frames": frames, "rows": rows}
