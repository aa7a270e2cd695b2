"""Run a program under the probe and the sampler."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from loadprof import __version__
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.observe.sampler import Sampler, Watched
from loadprof.observe.signals import Relay
from loadprof.probe.config import ENTERED_MARK, ProbeOptions, probed_environment
from loadprof.recording import events
from loadprof.recording.redaction import redact_command
from loadprof.recording.writer import Writer

_SILENCE_BEFORE_WARNING_S = 30
_HELPER_EXIT_S = 3


class CannotStart(LoadprofError):
    def __init__(self, program: str, error: OSError) -> None:
        hint = (
            f" For a script, write `-- python {program}`."
            if program.endswith(".py")
            else " Check its spelling and PATH."
        )
        super().__init__(f"cannot run {program}: {error.strerror}.{hint}")
        self.exit_status = 127 if error.errno == errno.ENOENT else 126  # As shells do.


def launch(
    command: Sequence[str],
    folder: Path | None,
    launched: events.Launched,
    options: ProbeOptions,
    stdout: int | None = None,
) -> int:
    """The command's exit status, as a shell gives it. With no `folder` for the recording it still runs, unrecorded."""
    if folder is None:
        return _wait_for(command, dict(os.environ), stdout, None).status
    writer = Writer(str(folder), "launcher")
    writer.write([launched])
    with Sampler(folder, writer) as sampler:
        exited = _wait_for(command, probed_environment(str(folder), options), stdout, folder)
    _end_orphans(sampler.watched.values())
    writer.write([exited])
    return exited.status


def launched_now(verb: str, words: Sequence[str], is_command: bool, targets: Sequence[str] = ()) -> events.Launched:
    started, target = time.strftime("%Y-%m-%dT%H:%M:%S%z"), redact_command(words)
    return events.Launched(events.FORMAT_VERSION, __version__, started, target, is_command, verb, list(targets))


def probe_entered(folder: Path) -> bool:
    return (folder / ENTERED_MARK).exists()


def _wait_for(
    command: Sequence[str], environment: dict[str, str], stdout: int | None, folder: Path | None
) -> events.Exited:
    with Relay() as relay:
        try:
            # Descriptors stay open for such arguments as `<(zcat list.gz)`.
            process = relay.command = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False)
        except OSError as error:
            raise CannotStart(command[0], error) from None
        warning = threading.Timer(_SILENCE_BEFORE_WARNING_S, _warn_if_unprobed, [folder])
        warning.start()
        status = process.wait()
        warning.cancel()
    return events.Exited(128 - status if status < 0 else status, signal.SIGTERM in relay.received)


def _warn_if_unprobed(folder: Path | None) -> None:
    if folder and not probe_entered(folder):
        say("no Python process has loaded the probe so far, so nothing is being recorded. The command goes on.")


def _end_orphans(watched: Iterable[Watched]) -> None:
    """Workers whose consumer is dead would linger for seconds, or for ever if they hang."""
    orphans = [entry for entry in watched if entry.consumer_pid and not _is_alive(entry.consumer_pid)]
    for orphan in orphans:
        with contextlib.suppress(psutil.Error):
            orphan.process.kill()
    # A fork server goes by itself once its last child has.
    servers = [entry.parent for entry in orphans if entry.parent and entry.parent.pid not in (entry.consumer_pid, 1)]
    deadline = time.monotonic() + _HELPER_EXIT_S
    pids = [process.pid for process in (*(orphan.process for orphan in orphans), *servers)]
    while any(map(_is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
