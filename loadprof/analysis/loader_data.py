"""Gather each loader's events from all the processes that served it."""

from __future__ import annotations

from array import array
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadprof.recording import events
from loadprof.recording.evidence_events import Examined, SamplePath, Traced
from loadprof.recording.reader import Recording

Array = NDArray[Any]
_TIMES = ("start_ns", "asked_ns", "from_ns", "ready_ns", "at_ns")


class Table:
    """Rows by column. Floats, so that no sum overflows."""

    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self._columns = events.COLUMNS[name]
        self._rows: Array = np.asarray(values, dtype=np.float64).reshape(-1, len(self._columns))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: str) -> Array:
        return self._rows[:, self._columns.index(column)]

    def where(self, selection: Any) -> Table:
        return Table(self.name, self._rows[selection])


@dataclass
class LoaderData:
    settings: events.Loader
    consumer: events.Process | None
    tables: dict[str, Table]
    details: list[events.Detail] = field(default_factory=list)
    examined: list[Examined] = field(default_factory=list)
    workers: list[events.Process] = field(default_factory=list)
    traces: list[Traced] = field(default_factory=list)
    paths: dict[int, str] = field(default_factory=dict)  # Of slow samples, by index.
    outer: str | None = None
    role: events.Role | None = None
    gpu: events.Gpu | None = None
    span_ns: tuple[float, float] = (-np.inf, np.inf)

    @property
    def host(self) -> str:
        return self.consumer.host if self.consumer else ""

    def processes(self) -> dict[int | None, list[events.Process]]:
        """By worker number, and None for the consumer."""
        lives: dict[int | None, list[events.Process]] = {None: [self.consumer] if self.consumer else []}
        for process in sorted(self.workers, key=lambda process: (process.worker or 0, process.opened_ns)):
            lives.setdefault(process.worker, []).append(process)
        return lives

    def between(self, from_ns: float, until_ns: float) -> LoaderData:
        """Where no batch of that time was looked into, the others stand in."""

        def part(table: Table) -> Table:
            column = next((name for name in _TIMES if name in events.COLUMNS[table.name]), None)
            return table.where((table[column] >= from_ns) & (table[column] < until_ns)) if column else table

        return replace(
            self,
            tables={name: part(table) for name, table in self.tables.items()},
            details=[one for one in self.details if from_ns <= one.at_ns < until_ns] or self.details,
            examined=[one for one in self.examined if from_ns <= one.at_ns < until_ns] or self.examined,
            traces=[one for one in self.traces if from_ns <= one.at_ns < until_ns] or self.traces,
            span_ns=(from_ns, until_ns),
        )

    def batches_until(self, times_ns: Array) -> Array:
        """How many had been delivered."""
        batches, folded = self.tables["batches"], self.tables["folded"]
        counts: Array = np.searchsorted(np.sort(batches["delivered_ns"]), times_ns).astype(float)
        if len(folded):
            totals = np.cumsum(folded["batches"])
            edges = np.column_stack([folded["from_ns"], folded["until_ns"]]).ravel()
            counts += np.interp(times_ns, edges, np.column_stack([totals - folded["batches"], totals]).ravel())
        return counts

    @property
    def sees_run_queue(self) -> bool:
        return all(process.sees_run_queue for process in (self.consumer, *self.workers) if process)


def gather(recording: Recording) -> dict[str, LoaderData]:
    values: dict[tuple[str, str], array[int]] = defaultdict(lambda: array("q"))
    for rows in recording.all(events.Rows):
        values[rows.loader, rows.table].extend(rows.values)
    loaders = {
        settings.loader: LoaderData(
            settings,
            stream.first(events.Process),
            {name: Table(name, values.get((settings.loader, name), ())) for name in events.COLUMNS},
        )
        for stream in recording.streams
        for settings in stream.all(events.Loader)
    }
    for detail in recording.all(events.Detail):
        if detail.loader in loaders:
            loaders[detail.loader].details.append(detail)
    for batch in recording.all(Examined):
        if batch.loader in loaders and batch.samples > 0:
            loaders[batch.loader].examined.append(batch)
    for process in recording.all(events.Process):
        if process.loader in loaders:
            loaders[process.loader].workers.append(process)
    for nested in recording.all(events.Nested):
        if nested.loader in loaders:
            loaders[nested.loader].outer = nested.outer
    for trace in recording.all(Traced):
        if trace.loader in loaders:
            loaders[trace.loader].traces.append(trace)
    for sample in recording.all(SamplePath):
        if sample.loader in loaders:
            loaders[sample.loader].paths[sample.index] = sample.path
    for gpu in recording.all(events.Gpu):
        if gpu.loader in loaders:
            loaders[gpu.loader].gpu = gpu
    roles: dict[str, list[events.Role]] = defaultdict(list)
    for role in recording.all(events.Role):
        roles[role.loader].append(role)
    return {part.settings.loader: part for key, data in loaders.items() for part in _by_role(data, roles[key])}


def _by_role(data: LoaderData, roles: list[events.Role]) -> list[LoaderData]:
    """A loader that serves first a sanity check and then validation counts as two. The busier keeps the key."""
    if len({role.role for role in roles}) < 2:
        return [replace(data, role=roles[0]) if roles else data]
    roles = sorted(roles, key=lambda role: role.epoch)
    firsts, names = [role.epoch for role in roles[1:]], np.array([role.role for role in roles])

    def role_in(epochs: Any) -> Any:
        return names[np.searchsorted(firsts, epochs, side="right")]

    distinct = {role.role: role for role in roles}
    batches = role_in(data.tables["batches"]["epoch"])
    main = max(distinct, key=lambda name: (name != events.SANITY_CHECK, np.count_nonzero(batches == name)))

    def part(table: Table, name: str) -> Table:
        if "epoch" not in events.COLUMNS[table.name]:
            return table
        return table.where(np.where(table["epoch"] == events.UNKNOWN, main, role_in(table["epoch"])) == name)

    return [
        replace(
            data,
            settings=data.settings if name == main else replace(data.settings, loader=f"{role.loader} {name}"),
            tables={key: part(table, name) for key, table in data.tables.items()},
            role=role,
        )
        for name, role in distinct.items()
    ]
