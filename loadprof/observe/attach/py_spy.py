"""Run py-spy, and read what it writes."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loadprof.errors import LoadprofError

_THREAD = re.compile(r'Thread \w+(?: "(.*)")?', re.DOTALL)
_REFUSED = re.compile(r"permission denied|not permitted|requires root|os error (1|13)\b", re.IGNORECASE)
_PATIENCE_S = 20


class Frame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Thread:
    pid: int
    name: str
    stacks: Counter[tuple[Frame, ...]]  # Outermost frame first.


class SpyFailed(LoadprofError):
    fixes: Sequence[str] = ()


class NoRights(SpyFailed):
    def __init__(self, pid: int) -> None:
        super().__init__(f"reading the stacks of process {pid} needs the right to trace it (ptrace).")
        program = shutil.which("loadprof") or f"{sys.executable} -m loadprof"
        self.fixes = [
            f"With sudo:  sudo {program} attach {pid}",
            "In Docker:  start the container with `docker run --cap-add SYS_PTRACE ...`",
            'In Kubernetes:  give the container `securityContext: {capabilities: {add: ["SYS_PTRACE"]}}`',
            "With no rights at all:  start the job as `loadprof run -- COMMAND`",
        ]


class Recorder:
    def __init__(self, pid: int, rate: int, seconds: float, native: bool) -> None:
        self._pid = pid
        self._scratch = tempfile.TemporaryDirectory(prefix="loadprof-")
        self._output, self._log = Path(self._scratch.name, "stacks.json"), Path(self._scratch.name, "log")
        # Idle threads too, or blocked time would vanish. The duration ends it even if loadprof is killed.
        options = ["--idle", "--format", "speedscope", "--output", str(self._output)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [
                    *_command("record", pid, native),
                    *options,
                    "--rate",
                    str(rate),
                    "--duration",
                    str(math.ceil(seconds) + 2),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # A second Ctrl-C would make it quit without writing.
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask_to_finish(self) -> None:
        self._process.send_signal(signal.SIGINT)  # On SIGTERM it writes nothing.

    def finish(self) -> list[Thread]:
        with self._scratch:
            try:
                self._process.wait(_PATIENCE_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            threads = parse_speedscope(self._output.read_bytes(), self._pid) if self._output.exists() else []
            if not threads:
                raise _failure(self._pid, self._log.read_text(errors="replace"))
            return threads


def parse_speedscope(content: bytes, pid: int) -> list[Thread]:
    """Empty if it holds no samples, or is not py-spy's."""
    threads = []
    try:
        document = json.loads(content)
        frames = [_frame(frame["file"], frame["line"], frame["name"]) for frame in document["shared"]["frames"]]
        for profile in document["profiles"]:
            if match := _THREAD.fullmatch(profile["name"]):
                stacks = Counter(tuple(frames[i] for i in sample) for sample in profile["samples"])
                threads.append(Thread(pid, match[1] or "", stacks))
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
        return []
    return threads


def dump(pid: int, native: bool) -> list[Thread]:
    result = subprocess.run([*_command("dump", pid, native), "--json"], capture_output=True, stdin=subprocess.DEVNULL)
    try:
        return [
            Thread(pid, thread["thread_name"] or "", Counter([tuple(reversed(stack))]))
            for thread in json.loads(result.stdout)
            if (stack := [_frame(frame["filename"], frame["line"], frame["name"]) for frame in thread["frames"]])
        ]
    except (ValueError, LookupError, TypeError):
        raise _failure(pid, result.stderr.decode(errors="replace")) from None


def _frame(file: object, line: int | None, function: object) -> Frame:
    return Frame(str(file or ""), min(max(0, int(line or 0)), 2**31), str(function))


def _command(verb: str, pid: int, native: bool) -> list[str]:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0]), os.environ.get("PATH", "")])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        raise SpyFailed(f"py-spy is not installed. Run: {sys.executable} -m pip install py-spy")
    # Native frames can be read only while the process is paused.
    return [program, verb, "--pid", str(pid), "--full-filenames", "--native" if native else "--nonblocking"]


def _failure(pid: int, log: str) -> SpyFailed:
    if _REFUSED.search(log) or not _may_read(pid):
        return NoRights(pid)
    reason = next((line.removeprefix("Error: ") for line in log.splitlines() if line.startswith("Error")), None)
    return SpyFailed(f"py-spy got no stacks from process {pid}{f' ({reason})' if reason else ''}.")


def _may_read(pid: int) -> bool:
    """py-spy does not always say why it has nothing. Opening this file takes the same right."""
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True
