"""Go through the source in chunks, holding no more than one chunk and the folders that are still to come."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from loadprof.errors import LoadprofError
from loadprof.staging.files import DRAFT_PREFIX, MOST_NAMED, Chunk

_CHUNK_FILES = 256


class Walk:
    """Links are followed, since a link would leave the data on the slow storage."""

    def __init__(self, source: Path, target: Path, prepares: bool, chunk_files: int = _CHUNK_FILES) -> None:
        self.passed_over = 0
        self.passed_over_examples: list[str] = []
        self._source, self._target, self._prepares, self._chunk_files = source, target, prepares, chunk_files

    def __iter__(self) -> Iterator[Chunk]:
        pending: list[tuple[str, str, tuple[Path, ...]]] = [(str(self._source), str(self._target), (self._source,))]
        while pending:
            source, target, ancestors = pending.pop()
            is_new = self._enter(target, ancestors)
            folders = os.path.join(source, ""), os.path.join(target, "")
            names: list[str] = []
            with os.scandir(source) as entries:
                for entry in entries:
                    if entry.is_symlink() and not os.path.exists(entry.path):
                        self._pass_over(entry.path)
                    elif entry.is_file():
                        names += [entry.name] * (not entry.name.startswith(DRAFT_PREFIX))
                    elif entry.is_dir() and (real := self._real_folder(entry, ancestors)):
                        pending.append((entry.path, folders[1] + entry.name, (*ancestors, real)))
                    else:
                        self._pass_over(entry.path)
                    if len(names) == self._chunk_files:
                        yield Chunk(*folders, names, is_new)
                        names = []
            if names:
                yield Chunk(*folders, names, is_new)

    def _real_folder(self, entry: os.DirEntry[str], ancestors: tuple[Path, ...]) -> Path | None:
        """None for a link that leads back up, or to the copy."""
        if not entry.is_symlink():
            return ancestors[-1] / entry.name
        real = Path(entry.path).resolve()
        loops = any(folder.is_relative_to(real) for folder in (*ancestors, self._target))
        return None if loops or real.is_relative_to(self._target) else real

    def _enter(self, target: str, ancestors: tuple[Path, ...]) -> bool:
        """True if it is new."""
        if not os.path.lexists(target):
            if self._prepares:
                os.mkdir(target)
            return True
        if not os.path.isdir(target):
            raise LoadprofError(f"{target} is in the way of a folder of that name. Move it, or stage somewhere else.")
        real = Path(target).resolve()
        if any(real.is_relative_to(folder) for folder in ancestors):
            raise LoadprofError(f"{target} leads into the source, which is never written to. Stage somewhere else.")
        if not real.is_relative_to(self._target):
            raise LoadprofError(
                f"{target} is a link to a folder outside DST. Remove the link, or stage somewhere else."
            )
        is_empty = True
        with os.scandir(target) as entries:
            for entry in entries:
                if not entry.name.startswith(DRAFT_PREFIX):
                    is_empty = False
                elif self._prepares:  # From a run that was killed.
                    os.unlink(entry.path)
        return is_empty

    def _pass_over(self, path: str) -> None:
        self.passed_over += 1
        self.passed_over_examples += [path] * (self.passed_over <= MOST_NAMED)
