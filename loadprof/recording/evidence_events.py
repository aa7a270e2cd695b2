"""The events that findings rest on, beyond timings."""

from __future__ import annotations

from dataclasses import dataclass

Site = tuple[str, int, str]  # A file of the user's, a line number, and that line with secrets masked.
# The index of its parent in the same list (-1 for none), kind, name, calls, and self time.
Span = tuple[int, str, str, int, int, int, int]


@dataclass(frozen=True)
class Traced:
    """A `Detail` with spans of kind `line` too. The name of each is its position in `lines`."""

    loader: str
    table: str
    stratum: int
    spans: list[Span]
    lines: list[tuple[int, Site]]  # Each with the position of the user's line that called it, or -1.
    returned_at: Site | None
    at_ns: int = 0


@dataclass(frozen=True)
class Examined:
    """What one batch read, decoded and returned."""

    loader: str
    samples: int
    reads: list[tuple[str, int, int, int, int]]  # Mount or host, calls, bytes, blocked ns, of which in large reads.
    decodes: int
    decoded_values: int
    decoded_planes: int  # A picture has one for each channel.
    largest_decode: str
    chunks: str | None  # HDF5's, where they made more be decoded than was asked for.
    decoded_files: int
    returned_values: int
    returned_planes: int
    transforms: list[tuple[str, str, Site | None]]  # Name, input, and where a library's was built.
    fields: list[tuple[str, str, str, int, int, int]]  # Path, route, dtype, arrays, their bytes, bytes sent.
    at_ns: int = 0


@dataclass(frozen=True)
class Began:
    """One of a loader's first epochs, as its consumer began it."""

    loader: str
    epoch: int
    trains: bool  # Gradients were on.
    sampler: str
    should_reshuffle: bool
    built_at: Site | None
    iterated_at: Site | None
    kept_at: Site | None  # A line of the loop that stores part of the batch.
    sampler_at: Site | None
    stream_at: Site | None  # An iterable dataset's `__iter__`.


@dataclass(frozen=True)
class Drawn:
    """The first indices of one of a loader's first epochs."""

    loader: str
    epoch: int
    indices: list[int]


@dataclass(frozen=True)
class Fingerprints:
    """Checksums of early samples, by field."""

    loader: str
    worker: int | None
    fields: list[tuple[str, list[int]]]


@dataclass(frozen=True)
class Generator:
    """A random generator that a worker drew from. The states are checksums."""

    loader: str
    worker: int
    epoch: int
    path: str
    is_global: bool
    before: int
    after: int
    continued: bool  # `after` is known to follow from `before`, with no seeding in between.
    site: Site | None


@dataclass(frozen=True)
class SharedOffset:
    """Workers moved the position of a file that they inherited."""

    loader: str
    file: str
    path: str
    site: Site | None


@dataclass(frozen=True)
class Container:
    """One that the dataset holds: a very large one, or one that grows."""

    loader: str
    path: str
    items: int
    bytes: int | None
    grows: bool
    site: Site | None


@dataclass(frozen=True)
class Levels:
    """What the process that wrote it holds."""

    at_ns: int
    rss_bytes: int
    anonymous_bytes: int  # Not files, which a memory map adds to RSS.
    descriptors: int
    descriptor_limit: int
    first_cpu: int
    cpus: int


@dataclass(frozen=True)
class SamplePath:
    loader: str
    index: int
    path: str


@dataclass(frozen=True)
class StillAlive:
    """Earlier loaders from the same line whose workers were alive when this one started its own."""

    loader: str
    loaders: int
    workers: int
    latest: list[str]


@dataclass(frozen=True)
class Unpicklable:
    loader: str
    path: str
    kind: str
    site: Site | None


@dataclass(frozen=True)
class Progress:
    """Where a worker was when it died or hung, or when the job ended around it."""

    loader: str
    worker: int | None
    pid: int
    epoch: int
    batches: int  # Those that it fetched in this epoch.
    is_fetching: bool
    indices: list[int]  # Of its latest batch.
    index: int | None  # The sample that it was loading.
    crashed_at: Site | None


@dataclass(frozen=True)
class Stuck:
    """Its `Progress` is beside it. Stacks are by worker, innermost frame first."""

    loader: str
    worker: int
    pid: int
    stuck_ns: int
    usual_ns: int | None
    stacks: list[tuple[int, list[str]]]
    site: Site | None


@dataclass(frozen=True)
class Recovered:
    loader: str
    pid: int
    stuck_ns: int


EVIDENCE_TYPES = (
    *(Traced, Examined, Began, Drawn, Fingerprints, Generator, SharedOffset, Container, Levels, SamplePath),
    *(StillAlive, Unpicklable, Progress, Stuck, Recovered),
)
