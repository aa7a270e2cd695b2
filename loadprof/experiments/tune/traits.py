"""Watch a dataset load one batch, for what would make a fix unsafe. This runs in a worker, to leave no trace."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from torch.utils.data import DataLoader, get_worker_info

from loadprof.probe.discovery import Holding, holdings_of
from loadprof.probe.evidence.generators import is_own_generator, state_of
from loadprof.probe.evidence.handles import PLAIN_FILES
from loadprof.probe.user_code import is_user_file
from loadprof.remedies.wrapping import Loader, with_settings
from loadprof.workloads.sharding import random_state

_SEEDING = {"seed", "manual_seed", "set_rng_state", "set_state", "setstate"}
_CONNECTIONS = ("Connection", "Cursor", "SoundFile", "VideoCapture", "InputContainer", "VideoDecoder", "VideoReader")


@dataclass(frozen=True)
class Traits:
    reseeds: bool = False  # It sets the global generators, which threads would share.
    asks_for_worker: bool = False
    own_generator: str | None = None  # Where it keeps one that it draws from.
    inherited_handle: str | None = None  # One that was open beforehand, and that it uses.
    kept_handle: str | None = None  # That, or one that it opened and kept.


class _Watch:
    """One for each process."""

    codes: set[CodeType]
    before: dict[int, Any]
    state: tuple[Any, ...]


def traits_of(loader: Loader) -> Traits:
    """`loader` has one worker."""
    watched = with_settings(loader, worker_init_fn=functools.partial(_begin, loader.worker_init_fn), collate_fn=_end)
    traits: Traits = next(DataLoader.__iter__(watched))
    return traits


def _begin(initialise: Callable[[int], None] | None, worker: int) -> None:
    inherited = {id(held.value) for held in _holdings()}
    if initialise:
        initialise(worker)
    _Watch.before = {id(held.value): _reading(held.value) for held in _holdings() if id(held.value) in inherited}
    _Watch.codes, _Watch.state = set(), random_state()
    sys.setprofile(_note_call)


def _note_call(frame: FrameType, event: str, argument: Any) -> None:
    if event == "call":
        _Watch.codes.add(frame.f_code)


def _end(samples: Any) -> Traits:
    sys.setprofile(None)
    names = {name for code in _Watch.codes if is_user_file(code.co_filename) for name in code.co_names}
    holdings, before = _holdings(), _Watch.before
    used = [held for held in holdings if _reading(held.value) != before.get(id(held.value)) or _is_connection(held)]
    old = [held for held in used if id(held.value) in before]

    def first(found: list[Holding], wants_generator: bool) -> str | None:
        return next(
            (held.outermost_in_library().path for held in found if is_own_generator(held.value) == wants_generator),
            None,
        )

    return Traits(
        reseeds=random_state() != _Watch.state and bool(names & _SEEDING),
        asks_for_worker=any(code.co_name == "get_worker_info" for code in _Watch.codes),
        own_generator=first(old, True),
        inherited_handle=first(old, False),
        kept_handle=first([held for held in used if "pool" not in held.path], False),
    )


def _holdings() -> list[Holding]:
    info: Any = get_worker_info()
    return holdings_of({"dataset": info.dataset})


def _is_connection(held: Holding) -> bool:
    return issubclass(type(held.value), socket.socket) or type(held.value).__name__ in _CONNECTIONS


def _reading(value: Any) -> int | None:
    """What changes when a generator or a file is used."""
    if is_own_generator(value):
        return state_of(value).checksum
    if type(value) in PLAIN_FILES:
        with contextlib.suppress(OSError, ValueError):
            return hash((os.lseek(value.fileno(), 0, os.SEEK_CUR), type(value) is io.TextIOWrapper or value.tell()))
    return None
