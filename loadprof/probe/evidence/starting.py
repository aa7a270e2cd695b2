"""A worker's life before its first fetch: imports, unpickling, and `worker_init_fn`."""

from __future__ import annotations

import os
import threading
from time import perf_counter_ns
from typing import Any

from loadprof.probe import board
from loadprof.probe.journal import journal
from loadprof.probe.stacks import offer_stacks


class _Start(threading.local):
    """The consumer's thread sets `forking` while it starts workers. The rest is each worker's own."""

    forking: tuple[board.Seats | None, str, int] | None = None
    forks = 0
    import_ns = unpickle_ns = init_began_ns = 0
    packed_ns = arrived_ns = 0


start = _Start()


class Herald(int):
    """Stands in for the number that a new worker unpickles just before its dataset."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (int(self), perf_counter_ns())


def _arrive(value: int, packed_ns: int) -> int:
    start.packed_ns, start.arrived_ns = packed_ns, perf_counter_ns()
    return value


def dataset_arrived(sent_ns: int) -> None:
    """`sent_ns` is when the consumer had pickled it, which counts with unpickling."""
    if start.arrived_ns:
        start.init_began_ns = perf_counter_ns()
        start.import_ns = start.arrived_ns - sent_ns
        start.unpickle_ns = start.init_began_ns - start.arrived_ns + sent_ns - start.packed_ns
        start.arrived_ns = 0


def record_start(loader: str, epoch: int) -> None:
    if start.init_began_ns:
        parts = start.import_ns, start.unpickle_ns, perf_counter_ns() - start.init_began_ns
        journal.table(loader, "starts").extend((epoch, *(max(0, ns) for ns in parts)))


def _count_fork() -> None:
    start.forks += 1


def _begin_forked_worker() -> None:
    """From here on, since `worker_init_fn` may hang."""
    if start.forking:
        (seats, loader, epoch), start.forking = start.forking, None
        start.import_ns, start.unpickle_ns, start.init_began_ns = 0, 0, perf_counter_ns()
        if seats and start.forks < seats.slots:
            slot = board.slot_of(seats, start.forks)
            slot.claim(loader, start.forks, epoch)
            slot.words[board.STARTED] = start.init_began_ns
            offer_stacks(os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_count_fork, after_in_child=_begin_forked_worker)
