"""Read a recording, skipping whatever a kill or a full disk has damaged."""

from __future__ import annotations

import functools
import json
import types
import typing
from collections import defaultdict
from collections.abc import Callable, Iterator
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


@dataclass
class Stream:
    """The events of one process, by type."""

    events: dict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))
    damaged_records: int = 0

    def all(self, event_type: type[Event]) -> list[Event]:
        return self.events.get(event_type, [])

    def first(self, event_type: type[Event]) -> Event | None:
        return next(iter(self.all(event_type)), None)

    def last(self, event_type: type[Event]) -> Event | None:
        return next(reversed(self.all(event_type)), None)


@dataclass(frozen=True)
class Recording:
    folder: Path
    streams: list[Stream]

    def all(self, event_type: type[Event]) -> list[Event]:
        return [event for stream in self.streams for event in stream.all(event_type)]

    def first(self, event_type: type[Event]) -> Event | None:
        return next(iter(self.all(event_type)), None)

    def last(self, event_type: type[Event]) -> Event | None:
        return next(reversed(self.all(event_type)), None)


def read_recording(run: Path) -> Recording:
    try:
        paths = sorted(recording_folder(run).glob(f"[!.]*{SUFFIX}"))
        recording = Recording(run, [_read_stream(path) for path in paths if path.is_file()])
    except OSError as error:
        raise LoadprofError(f"cannot read {error.filename}: {error.strerror}.") from None
    launched = recording.first(events.Launched)
    if launched and launched.format > events.FORMAT_VERSION:
        raise LoadprofError(f"{run} was saved by loadprof {launched.loadprof}. Upgrade loadprof to open it.")
    return recording


def _read_stream(path: Path) -> Stream:
    stream = Stream()
    for event in read_events(path):
        if event is None:
            stream.damaged_records += 1
        else:
            stream.events[type(event)].append(event)
    return stream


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
    return event if all(checks[name](value) for name, value in fields.items()) and _is_whole(event) else None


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


def _check_for(hint: Any) -> Callable[[Any], bool]:
    if hint == list[int]:  # Nearly all of a recording, so it is checked without a call per value.
        return lambda value: (
            type(value) is list
            and set(map(type, value)) <= {int}
            and events.UNKNOWN <= min(value, default=0) <= max(value, default=0) <= _LARGEST_INTEGER
        )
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
