"""Check everything first, then copy in parallel."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadprof.errors import BadUsage, LoadprofError
from loadprof.messages import say
from loadprof.staging import files
from loadprof.staging.files import Chunk, Totals
from loadprof.staging.walking import Walk
from loadprof.units import count, size

Progress = Callable[[str, float], None]

_CHUNKS_PER_WORKER = 8
_MOST_CHUNK_FILES = 256


@dataclass(frozen=True)
class Staged:
    copied_files: int
    copied_bytes: int
    skipped_files: int
    passed_over: int  # Dangling or looping links, sockets and devices.
    passed_over_examples: list[str]
    seconds: float


def stage(source: Path, target: Path, workers: int, overwrite: bool, progress: Progress) -> Staged:
    started_s = time.monotonic()
    source, target = _checked_places(source, target)
    try:
        is_made = not target.exists()
        target.mkdir(parents=True, exist_ok=True)
        with _lock(target), multiprocessing.Pool(workers, _end_quietly) as pool:
            walk, needed = Walk(source, target, prepares=False), Totals()
            for _ in _each(pool, workers, files.survey, walk, needed):
                progress(f"Counting: {needed.files + needed.finished_files:,} files", 0)
            try:
                _check_before_copying(needed, target, overwrite)
            except LoadprofError:
                if is_made:
                    target.rmdir()
                raise
            # A few large files must not all fall to one worker.
            chunk_files = max(
                1, min(_MOST_CHUNK_FILES, (needed.files + needed.finished_files) // workers // _CHUNKS_PER_WORKER)
            )
            copied, copy = Totals(), functools.partial(files.copy, overwrite=overwrite)
            for _ in _each(pool, workers, copy, Walk(source, target, True, chunk_files), copied):
                done = (copied.files / max(1, needed.files) + copied.bytes / max(1, needed.bytes)) / 2
                progress(f"Copying: {copied.files:,} of {needed.files:,} files", done)
    except OSError as error:
        raise LoadprofError(
            f"cannot copy {error.filename or source} ({error.strerror}). Mend that, and run this again to go on."
        ) from None
    seconds = time.monotonic() - started_s
    return Staged(
        copied.files, copied.bytes, needed.finished_files, walk.passed_over, walk.passed_over_examples, seconds
    )


def _end_quietly() -> None:
    """For a worker, whose parent deals with Ctrl-C, and may be killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _checked_places(source: Path, target: Path) -> tuple[Path, Path]:
    if not source.is_dir():
        raise LoadprofError(
            f"{source} {'is not a folder' if source.exists() else 'does not exist'}. SRC is the dataset's folder."
        )
    if target.exists() and not target.is_dir():
        raise LoadprofError(f"{target} is a file. DST is the folder that is to hold the copy.")
    source, target = source.resolve(), target.resolve()
    # By identity, which also sees through bind mounts and letter case.
    if any(folder.exists() and folder.samefile(source) for folder in (target, *target.parents)):
        raise BadUsage(f"{target} is inside {source}, which is never written to. Give a DST outside it.")
    return source, target


@contextlib.contextmanager
def _lock(target: Path) -> Iterator[None]:
    """Every task on a node may run the same command. The later ones wait, and find the files finished."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(target, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for another loadprof that is staging into {target}.")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError:  # Some network file systems have no locks.
                pass
        yield


def _each(pool: Any, workers: int, work: Callable[[Chunk], Totals], walk: Walk, totals: Totals) -> Iterator[None]:
    """Yields as each chunk is added to `totals`. `imap` would read the whole walk ahead."""
    running: deque[Any] = deque()
    chunks = iter(walk)
    while (chunk := next(chunks, None)) or running:
        if chunk:
            running.append(pool.apply_async(work, [chunk]))
        if not chunk or len(running) > _CHUNKS_PER_WORKER * workers:
            totals.add(running.popleft().get())
            yield


def _check_before_copying(needed: Totals, target: Path, overwrite: bool) -> None:
    if needed.different_files and not overwrite:
        raise LoadprofError(
            f"{target} holds {count(needed.different_files, 'file')} that the source has with other contents, such as "
            f"{needed.different[0]}. Nothing was copied. Add --overwrite to replace such files."
        )
    free = shutil.disk_usage(target).free
    if needed.disk_bytes > free:
        raise LoadprofError(
            f"the copy needs {size(needed.disk_bytes)}, and {target} has {size(free)} free. Nothing was copied. "
            "Make room, or stage part of the dataset."
        )
    space = os.statvfs(target) if hasattr(os, "statvfs") else None
    if space and space.f_files and needed.files > space.f_favail:
        raise LoadprofError(
            f"{target} has room for {space.f_favail:,} more files, not {needed.files:,}. Nothing was copied."
        )
