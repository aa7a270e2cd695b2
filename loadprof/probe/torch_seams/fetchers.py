"""Where batches are fetched and pinned."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from loadprof.probe.config import session
from loadprof.probe.deep.fetching import meter_class
from loadprof.probe.deep.inspector import inspected
from loadprof.probe.fetching import FetchMeter
from loadprof.probe.hooks import Function
from loadprof.probe.journal import guarded, journal
from loadprof.probe.tag import Tag
from loadprof.probe.transport import in_transit
from loadprof.recording import events


def worker_number() -> int | None:
    """None in the consumer's process, also where threads of it pass for workers."""
    info = sys.modules["torch.utils.data._utils.worker"].get_worker_info()
    return None if info is None or journal.is_consumer else int(info.id)


def is_iterable(kind: Any) -> bool:
    return bool(kind == sys.modules["torch.utils.data.dataloader"]._DatasetKind.Iterable)


class Adoption:
    """Unpickles as `message`, and on the way has the worker's next fetcher measured."""

    tag: Tag | None = None

    def __init__(self, tag: Tag, message: Any) -> None:
        self._parts = tag, message

    def __reduce__(self) -> tuple[Any, ...]:
        return _be_adopted, self._parts


def _be_adopted(tag: Tag, message: Any) -> Any:
    Adoption.tag = tag
    return message


def create_fetcher(original: Function) -> Function:
    def create(kind: Any, dataset: Any, auto_collation: Any, collate_fn: Any, drop_last: Any) -> Any:
        tag = collate_fn if type(collate_fn) is Tag else None
        if Adoption.tag and dataset is sys.modules["torch.utils.data"].get_worker_info().dataset:
            Adoption.tag.collate, tag = tag.collate if tag else collate_fn, Adoption.tag
        meter = _meter_for(tag, kind, auto_collation) if tag and tag.folder == session.folder else None
        if meter is None:
            return original(kind, dataset, auto_collation, collate_fn, drop_last)
        fetcher = meter.create_fetcher(
            lambda: original(kind, dataset, auto_collation, meter.collate, drop_last), dataset
        )
        fetcher._loadprof = meter
        return fetcher

    return create


@guarded("measuring fetches")
def _meter_for(tag: Tag, kind: Any, auto_collation: bool) -> FetchMeter:
    if tag.threads:  # They all share one tag.
        tag = replace(tag, seats=None, pins=False, meter=None)
    return meter_class()(tag, is_iterable(kind), auto_collation, worker_number())


def pin_memory(original: Function) -> Function:
    def pin(*args: Any, **kwargs: Any) -> Any:
        if not in_transit.pinning:
            return original(*args, **kwargs)
        (gauge, samples, weight, mark), in_transit.pinning = in_transit.pinning, None  # It calls itself.
        return gauge.call(samples, weight, inspected(events.PIN, mark, original), *args, **kwargs)

    return pin
