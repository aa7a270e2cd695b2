"""Let the command get each signal exactly once, and stay alive to report.

Ctrl-C and most schedulers signal the whole process group, which the command is in. `kill` signals loadprof
alone. A second SIGINT could cut short a checkpoint, so the two cases must be told apart: an idle witness
process in the same group dies in the first case only.
"""

from __future__ import annotations

import os
import signal
import subprocess
import time
from types import FrameType
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_DELIVERY_S = 0.2


class Relay:
    def __init__(self) -> None:
        self.command: subprocess.Popen[bytes] | None = None
        self.received: set[int] = set()
        self._previous: dict[int, Any] = {}
        self._witnesses: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Relay:
        for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # Under nohup the command must inherit that.
                self._previous[number] = signal.signal(number, self._relay)
        self._start_witness()
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        for witness in self._witnesses:
            witness.communicate()

    def _start_witness(self) -> None:
        if os.name == "posix":  # Windows sends console events to every process, and has no other signals.
            # It ends when its input closes, so also if loadprof is killed.
            quiet = subprocess.DEVNULL
            self._witnesses.append(
                subprocess.Popen(["/bin/sh", "-c", "read _"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
            )

    def _relay(self, number: int, frame: FrameType | None) -> None:
        self.received.add(number)
        if not self._witnesses:
            return
        witness = self._witnesses[-1]
        deadline = time.monotonic() + _DELIVERY_S
        while witness.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        if witness.returncode is not None:
            self._start_witness()
        elif self.command:
            self.command.send_signal(number)
