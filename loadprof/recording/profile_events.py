"""The events of `lines`, `calls`, `trace` and `attach`."""

from __future__ import annotations

from dataclasses import dataclass

# File, line, function, the line's text if it is the user's, and whether it is.
StackFrame = tuple[str, int, str, str, bool]


@dataclass(frozen=True)
class Fetches:
    """What a process has fetched under a profiler, and before that without one. Its last for a loader holds."""

    loader: str
    batches: int
    samples: int
    work_ns: int
    plain_samples: int
    plain_work_ns: int


@dataclass(frozen=True)
class CallTimes:
    """From cProfile. A process's last holds all."""

    # File, line and name of a function, then of its caller (empty for all of them); calls, those that were not
    # recursive, own time and total time.
    rows: list[tuple[str, int, str, str, int, str, int, int, int, int]]


@dataclass(frozen=True)
class LineTimes:
    """From line_profiler. A process's last holds all."""

    # A function's file, first line and name; a line, its hits, its time, the part in other followed functions,
    # and the part that the profilers are estimated to have added.
    lines: list[tuple[str, int, str, int, int, int, int, int]]
    # A function's file and first line; the transform and the user's file and line that led to it; its time.
    routes: list[tuple[str, int, str, str, int, int]]
    # A transform, the file and line at which it decoded, and the time.
    decoding: list[tuple[str, str, int, int]]
    seen: list[tuple[str, str]]  # Each target that would have matched, and a function in it.


@dataclass(frozen=True)
class Source:
    """A followed function's."""

    file: str
    first_line: int
    target: str
    is_users: bool
    text: str


@dataclass(frozen=True)
class Intervals:
    thread: int
    thread_name: str
    rows: list[tuple[str, str, int, int, str]]  # Kind, name, start, end, and the batch if it is a part.


@dataclass(frozen=True)
class Activities:
    """From torch's profiler."""

    rows: list[tuple[str, str, int, int, int]]  # Name, device, thread or stream, start, end.


@dataclass(frozen=True)
class Watched:
    seconds: float
    native: bool


@dataclass(frozen=True)
class Stacks:
    """What `attach` saw of one process. Its last for a process holds all."""

    pid: int
    consumer_pid: int
    rank: int
    seconds: float  # That it lived while the job was watched.
    rounds: int  # How often it was sampled.
    most_workers: int  # At one time.
    is_prefetched: bool  # Only background threads iterate loaders.
    frames: list[StackFrame]
    # A part, how often it was seen, the frame that iterates the loader, its own frames, and its spans' kinds and names.
    rows: list[tuple[str, int, int, list[int], list[tuple[str, str]]]]
