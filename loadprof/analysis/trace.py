"""Lay a traced window out in lanes, with each span under its stage and an arrow for each batch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from loadprof.analysis.attribution import Place, place_of
from loadprof.recording import events
from loadprof.recording.reader import Recording, Stream

_PART_STAGES = {
    events.SAMPLER: "sampler",
    events.FETCH: "dataset",
    events.COLLATE: "collate",
    events.PICKLE: "ipc",
    events.RECEIVE: "ipc",
    events.PIN: "pin",
    events.NEXT: "wait",
}
_PIDS_PER_HOST = 10_000_000
_PART_NAMES = {events.NEXT: "next()", events.RECEIVE: "unpickle"}


class Slice(NamedTuple):
    name: str
    category: str
    start_ns: int
    end_ns: int
    batch: str = ""


@dataclass(frozen=True)
class Lane:
    pid: int
    process: str
    name: str
    slices: list[Slice]  # Enclosing ones first.


class Arrow(NamedTuple):
    batch: str
    from_lane: int
    from_ns: int
    to_lane: int
    to_ns: int


@dataclass(frozen=True)
class Trace:
    lanes: list[Lane]
    arrows: list[Arrow]


def lay_out(recording: Recording) -> Trace:
    ranks = {loader.loader: loader.rank for loader in recording.all(events.Loader)}
    lanes: list[Lane] = []
    hosts: list[str] = []
    for stream in recording.streams:
        if process := stream.first(events.Process):
            role = "main" if process.worker is None else f"worker {process.worker}"
            loader = stream.first(events.Loader)
            rank = loader.rank if loader else ranks.get(process.loader or "", 0)
            own = _lanes_of(stream, process.pid, f"rank {rank} {role}" if any(ranks.values()) else role)
            lanes, hosts = lanes + own, hosts + [process.host] * len(own)
    lanes = _on_one_clock(lanes, hosts)
    lanes.sort(key=lambda lane: (len(lane.process), lane.process))
    ends = {
        (piece.name, piece.batch): (number, max(piece.start_ns, piece.end_ns - 1000))
        for number, lane in enumerate(lanes)
        for piece in lane.slices
        if piece.batch
    }
    arrows = [
        Arrow(batch, *start, *end)
        for (name, batch), start in ends.items()
        if name == events.FETCH and (end := ends.get((_PART_NAMES[events.NEXT], batch))) and end[0] != start[0]
    ]
    return Trace(lanes, arrows)


def _on_one_clock(lanes: list[Lane], hosts: list[str]) -> list[Lane]:
    """Each host has its own clock and process ids. Ranks open their windows at the same batch."""
    starts: dict[str, int] = {}
    for lane, host in zip(lanes, hosts, strict=True):
        if lane.slices:
            starts[host] = min(starts.get(host, lane.slices[0].start_ns), lane.slices[0].start_ns)
    if len(starts) < 2:
        return lanes

    def moved(lane: Lane, host: str) -> Lane:
        shift_ns = starts[host]
        slices = [one._replace(start_ns=one.start_ns - shift_ns, end_ns=one.end_ns - shift_ns) for one in lane.slices]
        return Lane(lane.pid + _PIDS_PER_HOST * list(starts).index(host), lane.process, lane.name, slices)

    return [moved(lane, host) for lane, host in zip(lanes, hosts, strict=True) if lane.slices]


def _lanes_of(stream: Stream, pid: int, process: str) -> list[Lane]:
    """Operators get lanes of their own: their clock is a few microseconds off ours, which would break the nesting."""
    spans: dict[int, list[tuple[str, str, int, int, str]]] = defaultdict(list)
    names: dict[int, str] = {}
    for intervals in stream.all(events.Intervals):
        spans[intervals.thread] += intervals.rows
        names[intervals.thread] = intervals.thread_name
    operators: dict[tuple[str, int], list[Slice]] = defaultdict(list)
    for activities in stream.all(events.Activities):
        for name, device, thread, start_ns, end_ns in activities.rows:
            operators[device, thread].append(Slice(name, "cpu_op" if device == "cpu" else "kernel", start_ns, end_ns))
    lanes = []
    for device, thread in sorted({*operators, *(("cpu", thread) for thread in spans)}):
        name = names.get(thread, f"thread {thread}") if device == "cpu" else f"{device} stream {thread}"
        if device == "cpu" and thread in spans:
            lanes.append(Lane(pid, process, f"{name}: stages", _staged(spans[thread])))
        if slices := operators.get((device, thread)):
            slices.sort(key=lambda piece: (piece.start_ns, -piece.end_ns))
            lanes.append(Lane(pid, process, f"{name}: operators", slices))
    return lanes


def _staged(rows: list[tuple[str, str, int, int, str]]) -> list[Slice]:
    """Where the stage changes, a slice with the stage's name goes around the span."""
    slices = []
    enclosing: list[tuple[int, Place]] = []
    for kind, name, start_ns, end_ns, batch in sorted(rows, key=lambda row: (row[2], -row[3])):
        while enclosing and enclosing[-1][0] < end_ns:
            enclosing.pop()
        outer = enclosing[-1][1] if enclosing else Place("")
        if kind == events.PART:
            place, name = Place(_PART_STAGES.get(name, "")), _PART_NAMES.get(name, name)
        else:
            place = place_of(kind, name, outer if outer.stage or kind == events.LABELLED else Place("dataset"))
        if place.stage not in (outer.stage, name, "", "wait"):
            slices.append(Slice(place.stage, place.stage, start_ns, end_ns))
        slices.append(Slice(name, place.stage or "span", start_ns, end_ns, batch))
        enclosing.append((end_ns, place))
    return slices
