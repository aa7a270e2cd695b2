"""What is done to a few hundred files of one folder at a time, in a worker process."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
from dataclasses import dataclass, field

DRAFT_PREFIX = ".loadprof-draft-"
MOST_NAMED = 5
_READ_AT_ONCE = 1 << 20
_BLOCK = 4096
_BINARY = getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class Chunk:
    source: str
    target: str
    names: list[str]
    is_new: bool  # Its folder was not there before, so nothing in it need be looked for.


@dataclass
class Totals:
    files: int = 0
    bytes: int = 0
    disk_bytes: int = 0
    finished_files: int = 0  # There already.
    different_files: int = 0
    different: list[str] = field(default_factory=list)

    def add(self, other: Totals) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        del self.different[MOST_NAMED:]


def survey(chunk: Chunk) -> Totals:
    totals = Totals()
    for name in chunk.names:
        source, target = chunk.source + name, chunk.target + name
        status = os.stat(source)
        is_same = None if chunk.is_new else _is_same(source, status, target)
        if is_same:
            totals.finished_files += 1
            continue
        if is_same is False:
            totals.different_files += 1
            totals.different.append(target)
        totals.files += 1
        totals.bytes += status.st_size
        totals.disk_bytes += -(-status.st_size // _BLOCK) * _BLOCK
    return totals


def copy(chunk: Chunk, overwrite: bool) -> Totals:
    """A file gets its name only when it is whole."""
    totals, draft = Totals(), f"{chunk.target}{DRAFT_PREFIX}{os.getpid()}"
    try:
        for name in chunk.names:
            source, target = chunk.source + name, chunk.target + name
            is_same = None if chunk.is_new else _is_same(source, os.stat(source), target)
            if is_same is None or (overwrite and not is_same):
                totals.bytes += _write(source, draft)
                os.replace(draft, target)
                totals.files += 1
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise OSError(error.errno, error.strerror, source) from None
    return totals


def _write(source: str, draft: str) -> int:
    """Small files take the fewest system calls; `shutil.copy2` makes about twenty."""
    reading = os.open(source, os.O_RDONLY | _BINARY)
    try:
        status = os.fstat(reading)
        writing = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, status.st_mode & 0o777 | 0o200)
        try:
            data = os.read(reading, status.st_size + 1) if status.st_size < _READ_AT_ONCE else None
            is_done = data is not None and len(data) == status.st_size == os.write(writing, data)
        finally:
            os.close(writing)
    finally:
        os.close(reading)
    if not is_done:
        shutil.copyfile(source, draft)
    os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
    return status.st_size


def _is_same(source: str, status: os.stat_result, target: str) -> bool | None:
    """None if there is no such target. Contents are compared only where the times differ, as after `cp`."""
    try:
        theirs = os.lstat(target)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(theirs.st_mode) or theirs.st_size != status.st_size:
        return False
    return theirs.st_mtime_ns == status.st_mtime_ns or filecmp.cmp(source, target, shallow=False)
