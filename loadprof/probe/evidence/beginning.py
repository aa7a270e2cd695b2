"""What the consumer notes as it begins an epoch."""

from __future__ import annotations

import sys
import traceback
from itertools import takewhile
from typing import Any

from loadprof.probe.discovery import is_users_class
from loadprof.probe.evidence.sites import first_user_site, site_at, where_built, where_kept
from loadprof.probe.frameworks import current_role, is_training
from loadprof.probe.identity import registry
from loadprof.probe.journal import guarded, journal
from loadprof.probe.user_code import is_user_file
from loadprof.recording.evidence_events import Began, Drawn

EARLY_EPOCHS = 4
_MOST_INDICES = 32


def samplers_of(loader: Any) -> list[Any]:
    batches = loader.batch_sampler
    return [part for part in (batches, getattr(batches, "sampler", None), loader.sampler) if part is not None]


def has_users_sampler(loader: Any) -> bool:
    return any(is_users_class(type(part)) or type(part).__name__ == "generator" for part in samplers_of(loader))


@guarded("noting how epochs begin")
def record_beginning(loader: Any, key: str, epoch: int) -> None:
    if epoch >= EARLY_EPOCHS:
        return
    parts = samplers_of(loader)
    sampler = next((part for part in parts if type(part).__name__ != "BatchSampler"), loader.sampler)
    name = type(sampler).__name__
    should_reshuffle = name == "RandomSampler" or (
        hasattr(type(sampler), "set_epoch") and bool(getattr(sampler, "__dict__", {}).get("shuffle", True))
    )
    file, _, line = next(iter(registry.sites(loader)), "").rpartition(":")
    # Above the driver there is no loop of the user's.
    stack = takewhile(_is_not_driver, traceback.walk_stack(sys._getframe()))
    loop = first_user_site(stack)
    is_default = name in ("RandomSampler", "SequentialSampler", "_InfiniteConstantSampler")
    code = getattr(getattr(type(loader.dataset), "__iter__", None), "__code__", None)
    journal.add(
        Began(
            loader=key,
            epoch=epoch,
            trains=is_training(current_role()),
            sampler=name,
            should_reshuffle=should_reshuffle,
            built_at=site_at(file, int(line)) if line.isdecimal() else None,
            iterated_at=loop,
            kept_at=loop and where_kept(loop),
            sampler_at=None if is_default or epoch else where_built(name),
            stream_at=site_at(code.co_filename, code.co_firstlineno)
            if code and is_user_file(code.co_filename)
            else None,
        )
    )


def _is_not_driver(entry: tuple[Any, int]) -> bool:
    return bool(entry[0].f_globals.get("__package__") != "loadprof.workloads")


def record_draw(key: str, epoch: int, index: Any) -> None:
    indices = index[:_MOST_INDICES] if type(index) is list else [index]
    if all(type(item) is int and 0 <= item < 2**63 for item in indices):
        journal.add(Drawn(key, epoch, indices))
