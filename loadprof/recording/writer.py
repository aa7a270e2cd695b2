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


class Writer:
    """Appends events, and gives up for good at the first error, so that a full disk never stops a job."""

    def __init__(self, folder: str, role: str) -> None:
        self.path = os.path.join(folder, f"{role}-{socket.gethostname()}-{os.getpid()}-{time.time_ns()}{SUFFIX}")
        self.failed = False
        # Workers come and go; their consumer meets the same error and says it once.
        self._speaks = role != "worker"

    def write(self, events: Iterable[Any]) -> None:
        if self.failed:
            return
        data = "".join(map(encode, events)).encode()
        try:
            # Opened each time: the job could close a descriptor that we kept, and reuse its number.
            descriptor = os.open(self.path, _FLAGS, 0o666)
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            finally:
                os.close(descriptor)
        except OSError as error:
            self.failed = True
            if self._speaks:
                say(f"cannot write {self.path} ({error.strerror}). The job goes on; this file ends here.")
