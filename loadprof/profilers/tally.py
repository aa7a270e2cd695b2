"""A profiler's numbers: counts under keys, which add up over calls, threads and processes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import add
from typing import Any

Key = tuple[Any, ...]


class Tally(dict[Key, list[int]]):
    def count(self, key: Key, *counts: int) -> None:
        known = self.get(key)
        self[key] = list(map(add, known, counts)) if known else list(counts)

    def merge(self, other: Tally, sign: int = 1) -> Tally:
        for key, counts in list(other.items()):
            self.count(key, *(sign * count for count in counts))
        return self

    def rows(self) -> list[Any]:
        return [(*key, *counts) for key, counts in list(self.items())]

    @staticmethod
    def of_rows(rows: Iterable[Sequence[Any]], key_length: int) -> Tally:
        tally = Tally()
        for row in rows:
            tally.count(tuple(row[:key_length]), *row[key_length:])
        return tally
