"""Who did what when, for the timeline. Times are seconds from the loader's start."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.measuring import Measured
from loadprof.recording import events
from loadprof.recording.reader import Recording

MOST_LANES = 64
_FIRST_BATCHES, _MOST_BARS, _AROUND_STALL = 1200, 4000, 40
_MOST_STALLS, _STALLS_WITH_A_VIEW = 24, 3
_STALL_FACTOR, _SHORTEST_STALL_NS = 2.5, 20_000_000
_READABLE_BURSTS = 40
_MOST_POINTS = 200


class Bar(NamedTuple):
    lane: int  # 0 is the loop, and then come the workers.
    from_s: float
    until_s: float
    note: str = ""


@dataclass(frozen=True)
class Lanes:
    workers: int
    steps: list[Bar]
    waits: list[Bar]
    starts: list[Bar]
    batches: list[list[Bar]]  # By worker.
    stalls: list[tuple[Bar, Bar | None]]  # A long wait, and the batch that ended it.
    views: tuple[tuple[str, float, float], ...]
    is_partial: bool


@dataclass(frozen=True)
class Series:
    """None breaks the line, between two processes that had one worker's number."""

    worker: int | None
    at_s: list[float | None] = field(default_factory=list)
    cpu_share: list[float | None] = field(default_factory=list)
    read_bytes_per_s: list[float | None] = field(default_factory=list)
    rss_bytes: list[float | None] = field(default_factory=list)


def lanes_of(recording: Recording, whole: Measured) -> Lanes:
    timeline, (origin_ns, end_ns) = whole.timeline, whole.span_ns
    workers = min(max(0, whole.data.settings.workers), MOST_LANES)

    def bars(lane: int, from_ns: Array, until_ns: Array) -> list[Bar]:
        return [Bar(lane, *span) for span in ((np.column_stack([from_ns, until_ns]) - origin_ns) / 1e9).tolist()]

    stalls_ns = _stalls(whole)
    asked_ns = np.sort(timeline.asked_ns)
    order, shown = np.argsort(timeline.asked_ns), _shown(asked_ns, stalls_ns[:, 0], _FIRST_BATCHES, _AROUND_STALL)
    asked_ns, wait_ns, step_ns = asked_ns[shown], timeline.wait_ns[order][shown], timeline.step_ns[order][shown]
    fetches = _fetches(recording, whole)
    stalls = [
        (bars(0, span[:1], span[1:])[0], _cause(span, fetches, whole, origin_ns) if workers else None)
        for span in stalls_ns
    ]
    room = _MOST_BARS // max(1, workers)
    batches = [
        bars(worker + 1, *own[_shown(own[:, 0], stalls_ns[:, 0], room // 2, max(2, room // 4 // _MOST_STALLS))].T)
        for worker, own in sorted(fetches.items())
    ]
    start = whole.data.tables["start"]
    is_partial = len(asked_ns) < whole.batches or (workers > 0 and sum(map(len, batches)) < 0.9 * whole.batches)
    return Lanes(
        workers=workers,
        steps=bars(0, (asked_ns - step_ns)[step_ns > 0], asked_ns[step_ns > 0]),
        waits=bars(0, asked_ns, asked_ns + wait_ns),
        starts=bars(0, start["start_ns"], start["start_ns"] + start["wall_ns"])[:_FIRST_BATCHES],
        batches=batches,
        stalls=stalls,
        views=tuple(_views(whole, [wait for wait, _ in stalls], (end_ns - origin_ns) / 1e9)),
        is_partial=is_partial,
    )


def _stalls(whole: Measured) -> Array:
    """When each began and ended, longest first. It is a wait for far longer than a burst usually takes."""
    timeline, folded, burst = whole.timeline, whole.data.tables["folded"], max(1, whole.data.settings.workers)
    cycles_ns = np.add.reduceat(timeline.wait_ns + timeline.step_ns, np.arange(0, len(timeline.epoch), burst))
    later, in_epochs = timeline.position >= burst, folded["epoch"] != events.UNKNOWN
    # The wait's own part of a burst, where the step hides the rest.
    usual_ns = np.percentile(cycles_ns, 50) - burst * np.percentile(timeline.step_ns, 50) / 2
    asked_ns = np.concatenate([timeline.asked_ns[later], folded["worst_asked_ns"][in_epochs]])
    waits_ns = np.concatenate([timeline.wait_ns[later], folded["worst_wait_ns"][in_epochs]])
    least_ns = np.full(len(waits_ns), max(_SHORTEST_STALL_NS, _STALL_FACTOR * usual_ns))
    for phase in whole.phases:
        phase_ns = _STALL_FACTOR * np.percentile(phase.timeline.wait_ns, 100 - 50 / burst)
        is_inside = (asked_ns >= phase.data.span_ns[0]) & (asked_ns < phase.data.span_ns[1])
        least_ns[is_inside] = np.maximum(least_ns[is_inside], phase_ns)
    worst = np.argsort(-waits_ns * (waits_ns > least_ns))[: min(_MOST_STALLS, np.count_nonzero(waits_ns > least_ns))]
    return np.column_stack([asked_ns[worst], asked_ns[worst] + waits_ns[worst]])


def _shown(times_ns: Array, stalls_ns: Array, first: int, around: int) -> Array:
    is_shown: Array = np.arange(len(times_ns)) < first
    for at in np.searchsorted(times_ns, stalls_ns):
        is_shown[max(0, at - around) : at + around] = True
    return is_shown


def _fetches(recording: Recording, whole: Measured) -> dict[int, Array]:
    """By worker, when each began and ended: all the early ones, and then those that were timed."""
    found: dict[int, list[Array]] = defaultdict(list)
    processes = set(whole.data.workers)
    for stream in recording.streams:
        process = stream.first(events.Process)
        if process in processes and process and process.worker is not None and 0 <= process.worker < MOST_LANES:
            tables = {rows.table: rows.values for rows in stream.all(events.Rows)}
            early, timed = (Table(name, tables.get(name, ())) for name in ("fetches", "load"))
            timed = timed.where((timed["start_ns"] > early["end_ns"].max(initial=0)) & (timed["samples"] > 0))
            found[process.worker].append(np.column_stack([early["start_ns"], early["end_ns"]]))
            found[process.worker].append(np.column_stack([timed["start_ns"], timed["start_ns"] + timed["wall_ns"]]))
    spans = {worker: np.concatenate(parts) for worker, parts in found.items()}
    return {worker: own[np.argsort(own[:, 0])] for worker, own in spans.items()}


def _cause(wait_ns: Array, fetches: Mapping[int, Array], whole: Measured, origin_ns: float) -> Bar | None:
    """The batch that was being made for most of the wait, and that was finished last before it ended."""
    asked_ns, delivered_ns = wait_ns
    candidates = [
        (until_ns, from_ns, worker)
        for worker, own in fetches.items()
        for from_ns, until_ns in own[(own[:, 1] <= delivered_ns) & (own[:, 1] > asked_ns)].tolist()
        if until_ns - max(from_ns, asked_ns) > (delivered_ns - asked_ns) / 2
    ]
    if not candidates:
        return None
    until_ns, from_ns, worker = max(candidates)
    slow = whole.data.tables["slow samples"]
    slow = slow.where((slow["start_ns"] >= from_ns) & (slow["start_ns"] + slow["wall_ns"] <= until_ns))
    index = int(slow["index"][np.argmax(slow["wall_ns"])]) if len(slow) else None
    note = "" if index is None else f"with sample {index} {whole.data.paths.get(index, '')}"
    return Bar(worker + 1, (from_ns - origin_ns) / 1e9, (until_ns - origin_ns) / 1e9, note)


def _views(whole: Measured, stalls: list[Bar], end_s: float) -> Iterator[tuple[str, float, float]]:
    """The one that shows most comes first."""
    timeline, burst = whole.timeline, max(1, whole.data.settings.workers)
    readable = _READABLE_BURSTS * burst
    if is_short := whole.batches <= 2 * readable:
        yield "Whole run", 0, end_s
    for number, stall in enumerate(stalls[:_STALLS_WITH_A_VIEW], 1):
        margin_s = 1.5 * (stall.until_s - stall.from_s)
        yield "Longest stall" if number == 1 else f"Stall {number}", stall.from_s - margin_s, stall.until_s + margin_s
    if not is_short:
        yield "First batches", 0, float(np.sort(timeline.asked_ns)[:readable][-1] - whole.span_ns[0]) / 1e9
        yield "Whole run", 0, end_s


def series_of(lives: Mapping[int | None, list[list[events.Usage]]], origin_ns: float) -> list[Series]:
    """`lives` has each worker's processes, and each of those its looks."""
    everyone = []
    for worker, own in list(lives.items())[: MOST_LANES + 1]:
        series, own = Series(worker), [life for life in own if len(life) > 1]
        own = own[:: 1 + 3 * len(own) // _MOST_POINTS]
        stride = 1 + sum(map(len, own)) // _MOST_POINTS
        for life in own:
            looks = [*life[:-1:stride], life[-1]]
            for before, after in [(looks[0], looks[1]), *pairwise(looks)]:
                look = after if series.at_s and series.at_s[-1] is not None else before
                series.at_s.append((look.at_ns - origin_ns) / 1e9)
                series.rss_bytes.append(look.rss_bytes)
                series.cpu_share.append(_rate(before, after, "cpu_ns", 1))
                has_reaped = before.reaped_cpu_ns != after.reaped_cpu_ns  # It then takes over a child's reads.
                series.read_bytes_per_s.append(None if has_reaped else _rate(before, after, "read_bytes", 1e9))
            for values in (series.at_s, series.rss_bytes, series.cpu_share, series.read_bytes_per_s):
                values.append(None)
        everyone += [series] * bool(own)
    return everyone


def _rate(before: events.Usage, after: events.Usage, name: str, per_ns: float) -> float | None:
    first, last, elapsed_ns = getattr(before, name), getattr(after, name), after.at_ns - before.at_ns
    return None if first is None or last is None or elapsed_ns <= 0 else max(0, last - first) * per_ns / elapsed_ns
