"""Size a cache and fill it for trials, so that it is judged at the hit rate that the whole dataset would get."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from loadprof.experiments.tune.timing import Timer, drawing, listed
from loadprof.experiments.tune.variants import CACHE, Variant, built
from loadprof.observe.limits import available_memory
from loadprof.remedies.store import TABLE_SHARE, Store
from loadprof.remedies.wrapping import DoesNotFit, Loader, scope_of, with_settings
from loadprof.units import percent, size

_FILLING_S = 1.0
_FEWEST_SAMPLES, _SURELY_FILLED = 64, 256
_MOST_FILLED_BYTES = 1_000_000_000
_SAMPLING_ERROR = 1.1


class Filled(NamedTuple):
    variant: Variant  # With the cache's budget.
    loader: Loader
    unfilled_bytes: int  # What the cache would take beyond what it holds now.
    window: list[Any] | None  # The draws that trials must keep to. None if they cover the dataset.

    def indices(self) -> Iterator[Any] | None:
        return None if self.window is None else _reshuffled(self.window)


def filled(variant: Variant, timer: Timer, budget_bytes: float) -> Filled:
    """A window of samples shows what the dataset would take. The trial's cache then gets its share of that window."""
    loader = timer.subject.loader
    roomy = built(_with_budget(variant, max(1, available_memory() // 4_000_000), ""), loader)
    window, is_whole = _fill_a_while(roomy, timer)
    if timer.is_stream and not is_whole:
        raise DoesNotFit("the stream is too long to fill a cache here, so its hit rate is not known.")
    if not _store(roomy).value_bytes:
        raise DoesNotFit("the dataset uses no decoder that the cache knows.")
    samples = [index for draw in window for index in listed(draw)]
    scale = 1 if is_whole else len(loader.dataset) / len(set(samples))  # type: ignore[arg-type]
    needed = _store(roomy).value_bytes * max(1, scale) / (1 - TABLE_SHARE)
    megabytes = max(1, min(math.ceil(needed * (1.01 if is_whole else _SAMPLING_ERROR) / 1e6), int(budget_bytes // 1e6)))
    hit_rate = min(1.0, megabytes * 1e6 / needed)
    if timer.is_stream and (_store(roomy).is_full or hit_rate < 1):
        raise DoesNotFit("the whole stream does not fit in the cache, so its hit rate is not known.")
    del roomy
    held = f"{percent(hit_rate)} of the {size(needed)} that the dataset takes decoded"
    variant = _with_budget(variant, megabytes, f"The cache holds {held}, and helps from the second epoch on.")
    result = built(variant, loader)
    kept = samples[: round(hit_rate * len(samples))]
    _load(result, timer, kept if loader.batch_sampler is None else [kept[at : at + 8] for at in range(0, len(kept), 8)])
    _store(result).stop_filling()
    return Filled(
        variant, result, megabytes * 10**6 - _store(result).value_bytes, None if is_whole and hit_rate == 1 else window
    )


def _with_budget(variant: Variant, megabytes: int, side_effect: str) -> Variant:
    sized = {"value": f"budget_mb={megabytes}", "side_effect": side_effect}
    return tuple(replace(fix, **sized) if fix.name == CACHE else fix for fix in variant)  # type: ignore[arg-type]


def _store(loader: Loader) -> Store:
    store = scope_of(loader).store
    assert store
    return store


def _fill_a_while(loader: Loader, timer: Timer) -> tuple[list[Any], bool]:
    """The draws that were loaded, and whether they make up the dataset."""
    window: list[Any] = []
    store, began = _store(loader), time.monotonic()
    if timer.is_stream:
        if timer.stream_samples:
            _load(loader, timer, [])
        return window, bool(timer.stream_samples)

    def draws() -> Iterator[Any]:
        samples = 0
        for draw in loader._index_sampler:
            is_late = time.monotonic() > began + _FILLING_S * (1 if samples >= _SURELY_FILLED else 3)
            is_large = store.value_bytes > min(_MOST_FILLED_BYTES, store.capacity / 4)
            if (is_large or (is_late and not timer.epoch_samples)) and samples >= _FEWEST_SAMPLES:
                return
            window.append(draw)
            samples += len(listed(draw))
            yield draw

    _load(loader, timer, draws())
    return window, len({index for draw in window for index in listed(draw)}) >= len(loader.dataset)  # type: ignore[arg-type]


def _load(loader: Loader, timer: Timer, draws: Any) -> None:
    loader = with_settings(loader, persistent_workers=False, timeout=timer.timeout_s)
    for _ in with_settings(loader if timer.is_stream else drawing(loader, draws), collate_fn=_nothing):
        timer.check_time()


def _nothing(samples: Any) -> None:
    return None


def _reshuffled(window: list[Any]) -> Iterator[Any]:
    dice, samples = random.Random(0), [index for draw in window for index in listed(draw)]
    while True:
        dice.shuffle(samples)
        rest = iter(samples)
        for draw in window:
            yield [next(rest) for _ in draw] if type(draw) is list else next(rest)
