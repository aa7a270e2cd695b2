"""Gather each loader's events from all the processes that served it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadprof.recording import events
from loadprof.recording.reader import Recording

Array = NDArray[Any]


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
    workers: list[events.Process] = field(default_factory=list)
    outer: str | None = None

    @property
    def sees_run_queue(self) -> bool:
        return all(process.sees_run_queue for process in (self.consumer, *self.workers) if process)


def gather(recording: Recording) -> dict[str, LoaderData]:
    values: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rows in recording.all(events.Rows):
        values[rows.loader, rows.table] += rows.values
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
    for process in recording.all(events.Process):
        if process.loader in loaders:
            loaders[process.loader].workers.append(process)
    for nested in recording.all(events.Nested):
        if nested.loader in loaders:
            loaders[nested.loader].outer = nested.outer
    return loaders
