"""Drop a dataset's files from the page cache. This needs no privileges, and changes no file."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from loadprof.errors import BadUsage

_FRESH_S = 120


def evict(descriptor: int) -> None:
    if sys.platform != "linux":
        raise BadUsage("--cold needs Linux. Leave it out.")
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def evict_files(paths: Sequence[str], progress: Callable[[float], None] = lambda done: None) -> None:
    for done, path in enumerate(paths):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            if time.time() - os.fstat(file.fileno()).st_mtime < _FRESH_S:
                os.fsync(file.fileno())  # Pages that are not on the disk yet cannot be dropped.
            evict(file.fileno())
        progress(done / len(paths))


def files_of(dataset: Any) -> list[str]:
    """The files that a dataset's attributes name, or else those in the folders that they name."""
    named = list(dict.fromkeys(_paths_in(dataset, depth=0)))
    files = [path for path in named if os.path.isfile(path)]
    roots = [] if len(files) > len(named) / 2 else [path for path in named if os.path.isdir(path)]
    files += [os.path.join(folder, name) for root in roots for folder, _, names in os.walk(root) for name in names]
    if not files:
        raise BadUsage(
            f"--cold found no files to evict: no attribute of {type(dataset).__name__} names a file or a folder. "
            "Keep the paths or their folder on the dataset, or leave --cold out."
        )
    return files


def _paths_in(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, (str, os.PathLike)):
        path = os.fspath(value)
        if isinstance(path, str) and path.strip("./") and "\0" not in path:
            yield path
    elif depth < 6:
        is_dataset = depth == 0 or any(base.__name__ == "Dataset" for base in type(value).__mro__)
        inner = getattr(value, "__dict__", value) if is_dataset else value
        if isinstance(inner, (dict, list, tuple)):
            for item in inner.values() if isinstance(inner, dict) else inner:
                yield from _paths_in(item, depth + 1)
