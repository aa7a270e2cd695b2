"""The events of `sweep` and `placement`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    """Of a sweep."""

    number: int
    backend: str
    workers: int
    batch_size: int | None
    prefetch: int | None
    pin_memory: bool
    start_method: str | None


@dataclass(frozen=True)
class Trial:
    point: int
    samples_per_s: float
    bottleneck: str | None
    cpus_used: float | None
    memory_bytes: int | None
    cpu_wait_share: float | None


@dataclass(frozen=True)
class Unmeasured:
    point: int
    status: str
    reason: str


@dataclass(frozen=True)
class Placed:
    """How `placement` was set up."""

    device: str
    is_gpu: bool
    workers: int
    batch_size: int
    samples: int  # In a trial.
    names: list[str]  # Of the pipeline's own transforms; none for multiplies.
    looped: list[str]
    difference: float  # Between the two sides' values, as a share of the largest.


@dataclass(frozen=True)
class PlacementTrial:
    where: str
    operations: int
    repeat: int
    wall_ns: int
