"""Where batches are fetched and pinned."""

from __future__ import annotations

import sys
from typing import Any

from loadprof.probe.fetching import FetchMeter, Tag
from loadprof.probe.hooks import Function
from loadprof.probe.journal import guarded
from loadprof.probe.transport import in_transit


def worker_number() -> int | None:
    info = sys.modules["torch.utils.data._utils.worker"].get_worker_info()
    return None if info is None else int(info.id)


def is_iterable(kind: Any) -> bool:
    return bool(kind == sys.modules["torch.utils.data.dataloader"]._DatasetKind.Iterable)


def create_fetcher(original: Function) -> Function:
    def create(kind: Any, dataset: Any, auto_collation: Any, collate_fn: Any, drop_last: Any) -> Any:
        meter = _meter_for(collate_fn, kind, auto_collation) if type(collate_fn) is Tag else None
        if meter is None:
            return original(kind, dataset, auto_collation, collate_fn, drop_last)
        fetcher = meter.create_fetcher(lambda: original(kind, dataset, auto_collation, meter.collate, drop_last))
        fetcher._loadprof = meter
        return fetcher

    return create


@guarded("measuring fetches")
def _meter_for(tag: Tag, kind: Any, auto_collation: bool) -> FetchMeter:
    return FetchMeter(tag, is_iterable(kind), auto_collation, worker_number())


def pin_memory(original: Function) -> Function:
    def pin(*args: Any, **kwargs: Any) -> Any:
        if not in_transit.pinning:
            return original(*args, **kwargs)
        (gauge, samples, weight), in_transit.pinning = in_transit.pinning, None  # It calls itself for each field.
        return gauge.call(samples, weight, original, *args, **kwargs)

    return pin
