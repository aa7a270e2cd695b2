"""Notice workers that share a file's position. Only they can move it while the consumer waits for its first batch."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterator

from loadprof.probe.discovery import Holding, is_users_class
from loadprof.probe.evidence.sites import where_assigned
from loadprof.probe.journal import guarded, journal
from loadprof.recording.evidence_events import SharedOffset

if sys.platform == "linux":
    import fcntl

# They open files themselves, and do not say under which descriptor.
_NATIVE_READERS = ("SoundFile", "VideoCapture", "InputContainer", "VideoDecoder", "AudioDecoder", "VideoReader")
# Only these: asking a spooled file for its descriptor would move it to disk.
PLAIN_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom, io.TextIOWrapper)
_MOST_DESCRIPTORS = 1024


class Offsets:
    """Made just before forking."""

    def __init__(self, loader: str, holdings: list[Holding]) -> None:
        self._loader = loader
        # A lock that the workers share may well be there for this.
        is_guarded = any(type(held.value).__module__ == "multiprocessing.synchronize" for held in holdings)
        found = sorted(_descriptors(holdings), key=lambda entry: type(entry[1].value) is int)
        candidates = {} if is_guarded else dict(reversed(found))
        self._before = {number: (held, _offset(number)) for number, held in candidates.items()}

    @guarded("watching inherited files")
    def check(self) -> None:
        before, self._before = self._before, {}
        for number, (held, offset) in before.items():
            if offset is not None and _offset(number) not in (None, offset):
                file = os.readlink(f"/proc/self/fd/{number}")
                own = held.outermost_in_library()
                journal.add_now(SharedOffset(self._loader, file, own.path, where_assigned(own)))
                return


def _descriptors(holdings: list[Holding]) -> Iterator[tuple[int, Holding]]:
    native = None
    for held in holdings:
        kind = type(held.value)
        if kind in PLAIN_FILES:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                yield held.value.fileno(), held
        elif kind.__name__ in _NATIVE_READERS:
            native = native or held
        elif is_users_class(kind):
            for name, value in list(getattr(held.value, "__dict__", {}).items()):
                if type(value) is int:  # From os.open, if it is an open file's number.
                    yield value, Holding(value, held, name, is_attribute=True)
    if native:
        yield from ((int(number), native) for number in os.listdir("/proc/self/fd")[:_MOST_DESCRIPTORS])


def _offset(number: int) -> int | None:
    """For a regular file that is open only for reading, or for updating in place."""
    if sys.platform == "linux" and number > 2:
        with contextlib.suppress(OSError, OverflowError):
            status, flags = os.fstat(number), fcntl.fcntl(number, fcntl.F_GETFL)
            if stat.S_ISREG(status.st_mode) and status.st_size and not flags & (os.O_WRONLY | os.O_APPEND):
                return os.lseek(number, 0, os.SEEK_CUR)
    return None
