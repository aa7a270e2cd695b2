"""Keep a few rows of many, so that sums stay right on average and the worst row stays as it is."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import itemgetter

from loadprof.recording.events import COLUMNS, FIRST

_SAMPLED = 3
Row = Sequence[int]


def _rows(table: str, values: list[int]) -> list[Row]:
    width = len(COLUMNS[table])
    return [values[start : start + width] for start in range(0, len(values), width)]


def of_epochs(table: str, values: list[int], is_kept: Callable[[int], bool]) -> list[int]:
    if COLUMNS[table][0] != "epoch" or all(map(is_kept, set(values[:: len(COLUMNS[table])]))):
        return values
    return [value for row in _rows(table, values) if is_kept(row[0]) for value in row]


def thinned(table: str, values: list[int], keeps_firsts: bool, dice: random.Random) -> list[int]:
    """With `keeps_firsts`, what is done once in an epoch is not thinned."""
    columns, rows = COLUMNS[table], _rows(table, values)
    if "weight" not in columns:
        return [value for row in (rows if keeps_firsts else rows[-_SAMPLED:]) for value in row]
    strata: dict[int | None, list[Row]] = defaultdict(list)
    for row in rows:
        strata[row[columns.index("stratum")] if "stratum" in columns else None].append(row)
    return [
        value
        for stratum, own in strata.items()
        for row in (own if stratum == FIRST and keeps_firsts else _few(own, columns, dice))
        for value in row
    ]


def _few(rows: list[Row], columns: tuple[str, ...], dice: random.Random) -> list[Row]:
    """The longest, and others at even steps through the rest's distribution."""
    if len(rows) <= _SAMPLED + 1:
        return rows
    if "wall_ns" in columns:
        rows = sorted(rows, key=itemgetter(columns.index("wall_ns")))
    at = columns.index("weight")
    totals = list(accumulate(row[at] for row in rows[:-1]))
    whole, offset = totals[-1], dice.random()
    picked = [rows[bisect_right(totals, (offset + number) * whole / _SAMPLED)] for number in range(_SAMPLED)]
    weights = [(whole + number) // _SAMPLED for number in range(_SAMPLED)]
    dice.shuffle(weights)
    return [*([*row[:at], weight, *row[at + 1 :]] for row, weight in zip(picked, weights, strict=True)), rows[-1]]
