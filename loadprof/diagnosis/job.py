"""A recording as the rules see it: each loader with its figures and its evidence."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.measuring import Measured
from loadprof.analysis.results import Finding, LoaderReport, Location
from loadprof.analysis.summary import Summary
from loadprof.recording import events
from loadprof.recording.evidence_events import EVIDENCE_TYPES, Began, Levels, Site
from loadprof.recording.reader import Recording

Event = TypeVar("Event")


@dataclass(eq=False)
class Subject:
    """One loader on one rank. It has no figures if it never gave a batch."""

    data: LoaderData
    measured: Measured | None
    report: LoaderReport | None
    evidence: dict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def all(self, event_type: type[Event]) -> list[Event]:
        return self.evidence.get(event_type, [])

    @property
    def settings(self) -> events.Loader:
        return self.data.settings

    @property
    def began(self) -> Began | None:
        return next(iter(self.all(Began)), None)

    @property
    def built_at(self) -> Site | None:
        return self.began.built_at if self.began else None

    @property
    def iterates_at(self) -> Site | None:
        """A stream's `__iter__`."""
        return self.began.stream_at if self.began else None

    @property
    def share_of_job(self) -> float:
        return (self.report.lost_share_of_job or 0) if self.report else 0

    @property
    def trains(self) -> bool:
        return any(began.trains for began in self.all(Began))

    def finding(
        self, id: str, severity: str, message: str, fix: str, site: Site | None = None, **evidence: Any
    ) -> Finding:
        return Finding(
            id,
            severity,
            self.settings.rank,
            message,
            fix,
            {**evidence, "source": site[2]} if site and site[2] else evidence,
            Location(site[0], site[1]) if site else None,
            loader=self.report.name if self.report else None,
        )


class Job:
    def __init__(self, recording: Recording, summary: Summary) -> None:
        self.recording, self.report = recording, summary.report
        self.hosts, self.looks = summary.hosts, summary.looks
        self.subjects = {
            key: Subject(data, summary.measured.get(key), summary.loaders.get(key))
            for key, data in summary.data.items()
        }
        for event_type in (*EVIDENCE_TYPES, events.Failure, events.Death):
            for event in recording.all(event_type):
                if subject := self.subjects.get(getattr(event, "loader", "")):
                    subject.evidence[event_type].append(event)

    @cached_property
    def levels(self) -> dict[events.Process, list[Levels]]:
        streams = self.recording.streams
        return {process: stream.all(Levels) for stream in streams if (process := stream.first(events.Process))}

    @cached_property
    def by_consumer(self) -> dict[events.Process | None, list[Subject]]:
        groups = defaultdict(list)
        for subject in self.subjects.values():
            groups[subject.data.consumer].append(subject)
        return groups

    @cached_property
    def peers(self) -> list[list[Subject]]:
        """The same loader on each rank, for those that are on several."""
        groups: dict[Any, list[Subject]] = defaultdict(list)
        seen: dict[Any, int] = defaultdict(int)
        for subject in self.subjects.values():
            line = tuple(subject.settings.sites[:1])
            seen[line, subject.settings.rank] += 1
            groups[line, seen[line, subject.settings.rank]].append(subject)
        return [group for group in groups.values() if len(group) > 1]

    def free_memory_bytes(self, subject: Subject) -> int | None:
        machine = self.hosts.machine_of(subject.data)
        return machine.free_memory_bytes if machine else None

    def batches_in_flight(self, subject: Subject) -> int:
        """Of all the ranks that share its /dev/shm."""
        return (subject.settings.workers * (subject.settings.prefetch or 1) + 1) * self.ranks_beside(subject)

    def ranks_beside(self, subject: Subject) -> int:
        """Those on its host, its own included."""
        return len(self.hosts.nodes[subject.data.host].ranks)
