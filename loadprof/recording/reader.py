"""Read a recording, skipping whatever a kill or a full disk has damaged."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import re
import types
import typing
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from loadprof.errors import LoadprofError
from loadprof.recording import events
from loadprof.recording.evidence_events import Traced
from loadprof.recording.run_folder import recording_folder
from loadprof.recording.writer import SUFFIX

Event = TypeVar("Event")
_LARGEST_INTEGER = 2**63 - 1
_BYTES_READ_IN_FULL = 80_000_000
_SAMPLED = re.compile(
    rb'\{"event":"(?:Usage","pid":\d+|Levels"|Detail","loader":"[^"]*","table":"\w+","epoch"'
    rb'|Rows","loader":"[^"]*","table":"(?:load|collate|handoff|pickle|receive|pin|payloads|sending|helping|fetches)")'
)


@dataclass
class Stream:
    """The events of one process, by type."""

    events: dict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))
    damaged_records: int = 0
    folder: Path = Path()  # Each loadprof process has its own, in which process ids are unique to a host.

    def all(self, event_type: type[Event]) -> list[Event]:
        return self.events.get(event_type, [])

    def first(self, event_type: type[Event]) -> Event | None:
        return next(iter(self.all(event_type)), None)

    def last(self, event_type: type[Event]) -> Event | None:
        return next(reversed(self.all(event_type)), None)


@dataclass(frozen=True)
class Recording:
    folders: list[Path]  # Several, where each node of a job saved its own.
    streams: list[Stream]
    stride: int = 1  # Of a very large one, only every so many of the sampled timings are read.

    @property
    def folder(self) -> Path:
        return self.folders[0]

    def all(self, event_type: type[Event]) -> list[Event]:
        return [event for stream in self.streams for event in stream.all(event_type)]

    def first(self, event_type: type[Event]) -> Event | None:
        return next((found[0] for stream in self.streams if (found := stream.all(event_type))), None)

    def last(self, event_type: type[Event]) -> Event | None:
        return next(reversed(self.all(event_type)), None)


def files_of(run: Path) -> list[Path]:
    patterns = f"[!.]*{SUFFIX}", f"task-*/[!.]*{SUFFIX}"
    return [path for pattern in patterns for path in sorted(recording_folder(run).glob(pattern)) if path.is_file()]


def read_recording(*runs: Path, only: Path | None = None) -> Recording:
    """`only` is one task's folder. A file that is in two of the runs counts once."""
    collects = gc.isenabled()
    gc.disable()  # It would go through the growing heap of events again and again, and find nothing.
    try:
        paths = [path for run in runs for path in files_of(run) if only is None or only.name == path.parent.name]
        sizes = {path: path.stat().st_size for path in paths}
        longest = {path.name: path for path in sorted(sizes, key=sizes.__getitem__)}
        stride = 1 + sum(sizes.values()) // _BYTES_READ_IN_FULL
        streams = [_read_stream(path, stride) for path in sizes if longest[path.name] == path]
        recording = Recording(list(runs), streams, stride)
    except OSError as error:
        raise LoadprofError(f"cannot read {error.filename}: {error.strerror}.") from None
    finally:
        if collects:
            gc.enable()
    for launched in recording.all(events.Launched):
        if launched.format > events.FORMAT_VERSION:
            raise LoadprofError(f"{runs[0]} was saved by loadprof {launched.loadprof}. Upgrade loadprof to open it.")
    return recording


def verb_of(run: Path) -> str:
    """Without reading the whole run."""
    with contextlib.suppress(OSError):
        for role in ("launcher", "attach", "task-*/launcher"):
            for path in recording_folder(run).glob(f"{role}-*{SUFFIX}"):
                if isinstance(launched := next(read_events(path), None), events.Launched):
                    return launched.verb
    return "run"


def _read_stream(path: Path, stride: int) -> Stream:
    """Each table's rows become one event, and so do the costs."""
    stream, tables, costs = Stream(folder=path.parent), {}, []
    with path.open("rb") as lines:
        for event in map(decode, _thinned(lines, stride) if stride > 1 else filter(bytes.strip, lines)):
            if event is None:
                stream.damaged_records += 1
            elif type(event) is events.Cost:
                costs.append(event.ns)
            elif type(event) is not events.Rows:
                stream.events[type(event)].append(event)
            elif (key := (event.loader, event.table)) not in tables:
                tables[key] = array("q", event.values)
            else:
                tables[key].fromlist(event.values)
    stream.events[events.Rows] = [events.Rows(*key, values) for key, values in tables.items()]  # type: ignore[arg-type]
    stream.events[events.Cost] = [events.Cost(sum(costs))] if costs else []
    return stream


def _thinned(lines: Iterable[bytes], stride: int) -> Iterator[bytes]:
    """Of each kind of line that only feeds averages, the first, the last, and every so many."""
    seen: Counter[bytes] = Counter()
    skipped: dict[bytes, bytes] = {}
    for line in filter(bytes.strip, lines):
        if sampled := _SAMPLED.match(line):
            kind = sampled[0]
            seen[kind] += 1
            if (seen[kind] - 1) % stride:
                skipped[kind] = line
                continue
            skipped.pop(kind, None)
        yield line
    yield from skipped.values()


def read_events(path: Path) -> Iterator[Any]:
    """Each event in one file, and None for each damaged record."""
    with path.open("rb") as lines:
        yield from (decode(line) for line in lines if line.strip())


def decode(line: bytes) -> Any:
    try:
        fields = json.loads(line)
        event_type = events.EVENT_TYPES[fields.pop("event")]
        event = event_type(**fields)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    checks = _field_checks(event_type)
    for name, value in fields.items():
        if not checks[name](value):
            return None
    return event if _is_whole(event) else None


def _is_whole(event: Any) -> bool:
    if isinstance(event, events.Rows):
        return event.table in events.COLUMNS and len(event.values) % len(events.COLUMNS[event.table]) == 0
    if isinstance(event, events.Detail):
        return _is_tree(event.spans)
    if isinstance(event, Traced):
        known = set(map(str, range(len(event.lines))))
        has_lines = all(name in known for _, kind, name, *_ in event.spans if kind == events.LINE)
        return has_lines and _is_tree(event.spans) and _is_tree(event.lines)
    if isinstance(event, events.Stacks):
        numbers = [number for _, _, site, frames, _ in event.rows for number in (site, *frames)]
        is_known = all(number >= 0 for row in event.rows for number in (row[1] - 1, *row[3]))
        return is_known and event.rounds >= 0 and max(numbers, default=-1) < len(event.frames)
    return True


def _is_tree(rows: list[Any]) -> bool:
    return all(-1 <= row[0] < position for position, row in enumerate(rows))


@functools.cache
def _field_checks(event_type: type) -> dict[str, Callable[[Any], bool]]:
    return {name: _check_for(hint) for name, hint in typing.get_type_hints(event_type).items()}


def _are_integers(value: Any) -> bool:
    is_list = type(value) is list and set(map(type, value)) <= {int}
    return is_list and (not value or (min(value) >= events.UNKNOWN and max(value) <= _LARGEST_INTEGER))


def _are_spans(value: Any) -> bool:
    if type(value) is not list or not set(map(type, value)) <= {list} or not set(map(len, value)) <= {7}:
        return False
    parents, kinds, names, *times = zip(*value, strict=True) if value else [()] * 7
    return set(map(type, kinds + names)) <= {str} and _are_integers(list(sum(times, parents)))


def _check_for(hint: Any) -> Callable[[Any], bool]:
    if hint == list[int]:  # Nearly all of a recording, so these are checked without a call per value.
        return _are_integers
    if hint == list[events.Span]:
        return _are_spans
    if hint == int | None:
        return lambda value: value is None or (type(value) is int and events.UNKNOWN <= value <= _LARGEST_INTEGER)
    origin = typing.get_origin(hint)
    parts = [_check_for(part) for part in typing.get_args(hint)]
    if origin in (types.UnionType, typing.Union):
        return lambda value: any(check(value) for check in parts)
    if origin is list:
        return lambda value: type(value) is list and all(map(parts[0], value))
    if origin is tuple:
        return lambda value: (
            type(value) is list
            and len(value) == len(parts)
            and all(check(item) for check, item in zip(parts, value, strict=True))
        )
    if hint in (int, float):
        return lambda value: type(value) in (int, hint) and events.UNKNOWN <= value <= _LARGEST_INTEGER
    return lambda value: type(value) is hint
