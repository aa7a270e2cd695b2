"""Write the job's events for it. One thread takes them at once, and another waits for the disk."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import socket
import sys
import threading
from collections.abc import Callable

from loadprof.messages import say
from loadprof.recording import events, handover, writer
from loadprof.recording.reader import decode

_MOST_WAITING_BYTES = 256_000_000
_GPU = b'{"event":"Gpu",'


class Collector:
    """Without one, each process writes its own file."""

    def __init__(self, folder: str) -> None:
        self.gpus: set[str] = set()  # The UUIDs of those that the job has said it uses.
        self._folder = folder
        self._listener: socket.socket | None = None
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._taken_bytes = self._written_bytes = 0
        self._failed: set[str] = set()
        self._is_closing = self._has_dropped = False
        self._threads = [
            threading.Thread(target=run, name="loadprof collector", daemon=True) for run in (self._listen, self._work)
        ]

    def __enter__(self) -> Collector:
        if sys.platform == "linux":
            listener = socket.socket(socket.AF_UNIX)
            try:
                listener.settimeout(None)
                listener.bind(handover.address_of(self._folder))
                listener.listen(socket.SOMAXCONN)
            except OSError:
                listener.close()
            else:
                self._listener = listener
                for thread in self._threads:
                    thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._listener:
            self._is_closing = True
            handover.hand_over(self._folder, "", b"")
            with contextlib.suppress(OSError):  # Forked workers may hold it too.
                self._listener.shutdown(socket.SHUT_RDWR)
            self._tasks.put(None)
            self._threads[1].join()
            self._listener.close()

    def _listen(self) -> None:
        while self._listener:
            try:
                connection = self._listener.accept()[0]
            except OSError:  # From now on, senders are refused and write for themselves.
                with contextlib.suppress(OSError):
                    self._listener.shutdown(socket.SHUT_RDWR)
                return
            name, _, data = _read_all(connection).partition(b"\n")
            if name:
                connection.close()
                if data.endswith(b"\n"):  # Otherwise its sender gave up, and writes it itself.
                    self._take(os.path.basename(os.fsdecode(name)), data)
            else:
                self._tasks.put(functools.partial(_answer, connection))
                if self._is_closing:
                    return

    def _take(self, name: str, data: bytes) -> None:
        if _GPU in data:
            found = (decode(line) for line in data.splitlines() if line.startswith(_GPU))
            self.gpus = self.gpus | {gpu.uuid for gpu in found if isinstance(gpu, events.Gpu) and gpu.uuid}
        if self._taken_bytes - self._written_bytes < _MOST_WAITING_BYTES:
            self._taken_bytes += len(data)
            self._tasks.put(functools.partial(self._write, name, data))
        elif not self._has_dropped:
            self._has_dropped = True
            say(f"the disk under {self._folder} does not keep up, so the recording has gaps. The job goes on.")

    def _work(self) -> None:
        for task in iter(self._tasks.get, None):
            task()

    def _write(self, name: str, data: bytes) -> None:
        path = os.path.join(self._folder, name)
        try:
            if name not in self._failed:
                writer.append(path, data)
        except OSError as error:
            if not self._failed:
                writer.complain(path, error)
            self._failed.add(name)
        self._written_bytes += len(data)


def _read_all(connection: socket.socket) -> bytes:
    try:
        connection.settimeout(handover.PATIENCE_S)
        return b"".join(iter(lambda: connection.recv(1 << 18), b"")) if handover.is_same_user(connection) else b""
    except OSError:
        return b""


def _answer(connection: socket.socket) -> None:
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
