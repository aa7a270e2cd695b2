"""One append-only file per process."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterable
from typing import Any

from loadprof.messages import say
from loadprof.recording.events import encode

SUFFIX = ".jsonl"
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


def append(path: str, data: bytes) -> None:
    # Opened each time: the job could close a descriptor that we kept, and reuse its number.
    descriptor = os.open(path, _FLAGS, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def complain(path: str, error: OSError) -> None:
    say(f"cannot write {path} ({error.strerror}). The job goes on; this file ends here.")


class Writer:
    """Appends events, and gives up for good at the first error, so that a full disk never stops a job."""

    def __init__(self, folder: str, role: str) -> None:
        self.folder, self.name = folder, f"{role}-{socket.gethostname()}-{os.getpid()}-{time.time_ns()}{SUFFIX}"
        self._failed = False
        # Workers come and go; their consumer meets the same error and says it once.
        self._speaks = role != "worker"

    def write(self, events: Iterable[Any]) -> None:
        self.write_bytes("".join(map(encode, events)).encode())

    def write_bytes(self, data: bytes) -> None:
        path = os.path.join(self.folder, self.name)
        try:
            if not self._failed:
                append(path, data)
        except OSError as error:
            self._failed = True
            if self._speaks:
                complain(path, error)
