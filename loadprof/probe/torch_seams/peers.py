"""This process's rank, and how ranks agree to stop together. One that went alone would make the others fail."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback
from collections import Counter
from typing import Any

from loadprof.recording.tasks import place_in

_STOP_AT, _STOPPED = "loadprof/stop at", "loadprof/stopped"
_POLL_NS = 100_000_000
_NOTICE_S, _LEAST_NOTICE_BATCHES = 0.5, 4
_PATIENCE_S = 10


def _group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def place() -> tuple[int, int | None]:
    """The rank, and how many there are."""
    if group := _group():
        return int(group.get_rank()), int(group.get_world_size())
    if "RANK" not in os.environ:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_name == "_wrap" and frame.f_globals.get("__name__") == "torch.multiprocessing.spawn":
                return int(frame.f_locals["i"]), None
    return place_in(os.environ) or (0, None)


def has_peers() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" or bool(_group())


def shared_store() -> Any:
    group = _group()
    return group.distributed_c10d._get_default_store() if group and group.get_world_size() > 1 else None


class Agreement:
    """The first rank whose time is up names a batch a little ahead, in the process group's own store."""

    def __init__(self) -> None:
        self._asks: Counter[str] = Counter()
        self._trains = False
        self._agreed = ""
        self._polled_ns = 0

    def is_reached(self, store: Any, line: str, trains: bool, is_due: bool, elapsed_s: float) -> bool:
        """At each call of `next`. Only a loader that trains is sure to be on every rank."""
        now_ns = time.perf_counter_ns()
        self._trains |= trains
        self._asks[line] += 1
        if not self._agreed and is_due and trains == self._trains:
            ahead = _LEAST_NOTICE_BATCHES + round(self._asks[line] * _NOTICE_S / elapsed_s)
            self._agreed = store.compare_set(_STOP_AT, "", f"{self._asks[line] + ahead} {line}").decode()
        elif not self._agreed and now_ns - self._polled_ns > _POLL_NS:
            self._polled_ns = now_ns
            self._agreed = store.get(_STOP_AT).decode() if store.check([_STOP_AT]) else ""
        asks, _, agreed_line = self._agreed.partition(" ")
        return line == agreed_line and self._asks[line] >= int(asks)


def meet() -> None:
    """Before exiting, since the others' last collective call may still need this rank."""
    if (store := shared_store()) is None:
        return
    deadline, (rank, ranks) = time.monotonic() + _PATIENCE_S, place()
    with contextlib.suppress(RuntimeError):  # The store may have gone with its rank.
        arrived = store.add(_STOPPED, 1)
        while arrived < ranks and time.monotonic() < deadline:
            time.sleep(0.02)
            arrived = store.add(_STOPPED, 0)
        if arrived >= ranks and (cuda := sys.modules["torch"].cuda).is_initialized():
            cuda.synchronize()
        if not rank:
            time.sleep(0.2)
