"""A worker's stack when it hangs or crashes, from `faulthandler`, which needs neither the GIL nor any lock."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
import re
import signal
import sys

from loadprof.probe.evidence.sites import site_at
from loadprof.probe.user_code import is_own_file, is_user_file
from loadprof.recording.evidence_events import Site

STACKS_NAME = "loadprof-stacks"
_MOST_FRAMES = 30
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")

Frame = tuple[str, int, str]


@functools.cache
def offer_stacks(pid: int) -> None:
    """On SIGURG, which is otherwise ignored."""
    if sys.platform == "linux" and signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
        with contextlib.suppress(OSError, AttributeError, RuntimeError):
            faulthandler.register(signal.SIGURG, os.memfd_create(f"{STACKS_NAME}-{pid}"), all_threads=True)


def leave_stack_on_crash(path: str, offset: int) -> None:
    """torch's handler still runs afterwards."""
    if not faulthandler.is_enabled():
        with contextlib.suppress(OSError, RuntimeError):
            descriptor = os.open(path, os.O_WRONLY)
            os.lseek(descriptor, offset, os.SEEK_SET)
            faulthandler.enable(descriptor, all_threads=False)


def parse_stack(dump: str) -> list[Frame]:
    """Of the last thread in the dump, which is the oldest. A forked one ends where the worker began."""
    frames: list[Frame] = []
    threads = [part for part in dump.split("\n\n") if _FRAME.search(part)]
    for file, line, function in _FRAME.findall(threads[-1] if threads else ""):
        path = _ESCAPE.sub(lambda found: chr(int("".join(found.groups("")), 16)), file)
        # A hooked function appears twice, the outer time as the stub that calls our wrapper.
        is_stub = len(frames) > 0 and (path, function) == (frames[-1][0], frames[-1][2])
        if not is_own_file(path) and not is_stub:
            frames.append((path, int(line), function))
        if function in ("_worker_loop", "_bootstrap"):
            break
    return frames[:_MOST_FRAMES]


def users_site(frames: list[Frame]) -> Site | None:
    return next((site_at(file, line) for file, line, _ in frames if is_user_file(file)), None)
