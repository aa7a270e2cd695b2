"""What is done to a few hundred files of one folder at a time, in a worker process."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
import sys
from dataclasses import dataclass, field

DRAFT_PREFIX = ".loadprof-draft-"
MOST_NAMED = 5
_READ_AT_ONCE = 1 << 20
_BLOCK = 4096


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
    with _NamelessFiles(chunk.target) as nameless:
        for name in chunk.names:
            source, target = chunk.source + name, chunk.target + name
            try:
                is_same = None if chunk.is_new else _is_same(source, os.stat(source), target)
                if is_same or (is_same is False and not overwrite):
                    continue
                size = nameless.copy(source, name) if is_same is None else None
                totals.bytes += _copy_by_draft(source, draft, target) if size is None else size
                totals.files += 1
            except OSError as error:
                with contextlib.suppress(OSError):
                    os.unlink(draft)
                raise OSError(error.errno, error.strerror, source) from None
    return totals


class _NamelessFiles:
    """Linux's quick way for small files. Creating and renaming would each hold the folder's lock."""

    def __init__(self, folder: str) -> None:
        self._folder = os.open(folder, os.O_RDONLY) if sys.platform == "linux" else None

    def __enter__(self) -> _NamelessFiles:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._folder is not None:
            os.close(self._folder)
        self._folder = None

    def copy(self, source: str, name: str) -> int | None:
        """Its size, or None if it must be copied the other way."""
        if sys.platform != "linux" or self._folder is None:
            return None
        reading = os.open(source, os.O_RDONLY)
        try:
            status = os.fstat(reading)
            data = os.read(reading, status.st_size + 1) if status.st_size < _READ_AT_ONCE else None
        finally:
            os.close(reading)
        if data is None or len(data) != status.st_size:
            return None
        try:
            writing = os.open(".", os.O_TMPFILE | os.O_WRONLY, _mode(status), dir_fd=self._folder)
        except OSError:  # Network file systems have none.
            self.__exit__()
            return None
        try:
            if os.write(writing, data) != len(data):
                return None
            os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.link(f"/proc/self/fd/{writing}", name, dst_dir_fd=self._folder)
        finally:
            os.close(writing)
        return len(data)


def _copy_by_draft(source: str, draft: str, target: str) -> int:
    status = os.stat(source)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _mode(status)))
    shutil.copyfile(source, draft)
    os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.replace(draft, target)
    return status.st_size


def _mode(status: os.stat_result) -> int:
    return status.st_mode & 0o777 | stat.S_IWUSR


def _is_same(source: str, status: os.stat_result, target: str) -> bool | None:
    """None if there is no such target. Contents are compared only where the times differ, as after `cp`."""
    try:
        theirs = os.lstat(target)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(theirs.st_mode) or theirs.st_size != status.st_size:
        return False
    return theirs.st_mtime_ns == status.st_mtime_ns or filecmp.cmp(source, target, shallow=False)
