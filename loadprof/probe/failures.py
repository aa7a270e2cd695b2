"""Record what went wrong in a fetch, and leave the job's traceback as it would be without us."""

from __future__ import annotations

import contextlib
import operator
import os
import re
import traceback
from collections.abc import Callable, Iterator
from itertools import pairwise
from types import CodeType, FrameType, TracebackType
from typing import Any

from loadprof.probe import catalog
from loadprof.probe.evidence.samples import file_of, path_of
from loadprof.probe.evidence.sites import first_user_site
from loadprof.probe.hooks import is_trampoline
from loadprof.probe.journal import guarded, journal
from loadprof.profilers.profiler import GUEST_FOLDERS
from loadprof.recording import events
from loadprof.recording.redaction import redact

_MOST_FAILURES = 100
_OUT_OF_SHARED_MEMORY = re.compile(r"(shared memory|/torch_\w+).*No space left on device", re.DOTALL)


def hide_own_frames(error: BaseException) -> None:
    keep_frames(error, lambda code: not code.co_filename.startswith(GUEST_FOLDERS) and not is_trampoline(code))


def keep_frames(error: BaseException | None, wanted: Callable[[CodeType], bool]) -> None:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        kept: TracebackType | None = None
        for entry in reversed(list(_entries(error))):
            if wanted(entry.tb_frame.f_code):
                entry.tb_next, kept = kept, entry
        error.__traceback__ = kept
        error = error.__cause__ or error.__context__


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def is_out_of_shared_memory(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and bool(_OUT_OF_SHARED_MEMORY.search(str(error)))


@guarded("recording errors")
def record_failure(
    loader: str, worker: int | None, error: Exception, dataset: Any = None, in_sending: bool = False
) -> None:
    if not journal.has_room_for(events.Failure, _MOST_FAILURES):  # A job may catch one in every batch.
        return
    entries = list(traceback.walk_tb(error.__traceback__))
    frames = [frame for frame, _ in entries]
    out_of_shared_memory = is_out_of_shared_memory(error)
    path = _file_behind(error, frames) if _is_about_a_file(error, frames) and not out_of_shared_memory else None
    # Other errors' messages can quote a sample's contents.
    reason = redact(str(error))[:200] if path else None
    index = _index_behind(frames)
    if path is None and index is not None:
        path = path_of(dataset, index)
    where = index, first_user_site(reversed(entries)), in_sending
    journal.add_now(
        events.Failure(
            loader, worker, type(error).__name__, out_of_shared_memory, path and redact(path), reason, *where
        )
    )


def _index_behind(frames: list[FrameType]) -> int | None:
    """What torch was asking the dataset for."""
    for frame, callee in pairwise(frames):
        if (
            frame.f_globals.get("__name__", "").startswith("torch.utils.data")
            and callee.f_code.co_name == "__getitem__"
        ):
            with contextlib.suppress(TypeError):
                return max(-1, operator.index(frame.f_locals.get("idx", frame.f_locals.get("possibly_batched_index"))))  # type: ignore[arg-type]
    return None


def _is_about_a_file(error: Exception, frames: list[FrameType]) -> bool:
    """An OSError, or any error that came out of a decoder."""
    modules = {str(frame.f_globals.get("__name__")) for frame in frames} | {type(error).__module__}
    return isinstance(error.__cause__ or error, OSError) or any(
        module.startswith(catalog.DECODER_MODULES) for module in modules
    )


def _file_behind(error: Exception, frames: list[FrameType]) -> str | None:
    """A truncated image's error does not say which. The innermost frame that holds a path does."""
    if isinstance(error, OSError) and isinstance(error.filename, str):
        return error.filename
    for frame in reversed(frames):
        if frame.f_code.co_filename.startswith(GUEST_FOLDERS):
            continue
        for value in list(frame.f_locals.values()):
            path = file_of(value)
            if path and os.path.isfile(path):
                return path
    return None
