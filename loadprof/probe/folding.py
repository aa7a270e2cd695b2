"""A loader's batches on their way to the recording: all at first, and later a few stretches and sums of the rest."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import sub
from typing import NamedTuple

from loadprof.recording.events import UNKNOWN

_WHOLE_BATCHES, _WHOLE_EPOCHS = 20_000, 32
_HEAD_BURSTS, _STRETCH_BURSTS = 24, 6
_SHORTEST_HEAD, _SHORTEST_STRETCH = 128, 48
_EPOCHS_REMEMBERED = 256
_SHORTEST_PAUSE_NS = 50_000_000
_BATCHES_PER_PAUSE = 4  # What comes more often is part of the step.
_WIDTH = 4  # Of the table "batches".


class _Activity(NamedTuple):
    from_ns: int
    until_ns: int
    batches: int


@dataclass
class _Epoch:
    is_kept: bool  # Otherwise nothing but sums is recorded of it.
    rows_left: int  # Of the stretch that is being kept.
    skipped: int = 0
    delivered_ns: int = 0


class BatchLog:
    def __init__(self, workers: int, ranks: int) -> None:
        self._whole_batches = _WHOLE_BATCHES // min(10, 1 + ranks // 32)  # One report must read every rank.
        self.rows = array("q")
        self.is_nested = False
        self.burst = max(1, workers)
        self._epochs: dict[int, _Epoch] = {}
        self._taken = array("q")
        self._earlier: deque[_Activity] = deque(maxlen=1024)
        self._batches = self._pauses = self._epoch_kept_ns = self._stretch_ns = 0

    def begin_epoch(self, epoch: int, now_ns: int, spacing_ns: int, is_old: bool) -> bool:
        """False for one of many short epochs, of which one in `spacing_ns` is kept."""
        has_plenty = is_old or self._batches > self._whole_batches
        is_kept = epoch < _WHOLE_EPOCHS or not has_plenty or now_ns - self._epoch_kept_ns >= spacing_ns
        if is_kept:
            self._epoch_kept_ns = self._stretch_ns = now_ns
            self._epochs[epoch] = _Epoch(True, self._whole_bursts(_SHORTEST_HEAD, _HEAD_BURSTS))
        return is_kept

    def is_kept(self, epoch: int) -> bool:
        return epoch in self._epochs and self._epochs[epoch].is_kept

    def take(self) -> bool:
        """For every log of the process, before any is folded. True if there is something to fold."""
        if taken := self._taken:
            self._earlier.append(_Activity(taken[2], taken[-1], len(taken) // _WIDTH))
        self._taken = self.rows[:]
        del self.rows[: len(self._taken)]
        return bool(self._taken)

    def fold(self, others: Sequence[BatchLog], spacing_ns: int) -> dict[str, list[int]]:
        """Rows by table. `others` may hold this one too."""
        tables: dict[str, list[int]] = {"batches": [], "folded": [], "pauses": []}
        quiet: list[list[int]] = []
        start = 0
        for number, same in groupby(self._taken[::_WIDTH]):
            end = start + _WIDTH * len(list(same))
            rows, start = self._taken[start:end], end
            epoch = self._epochs.setdefault(number, _Epoch(False, 0))
            count = len(rows) // _WIDTH - rows[1::_WIDTH].count(0)  # The call that ends an epoch has no samples.
            batches = rows[: _WIDTH * count]
            pauses = [] if self.is_nested or len(others) < 2 else list(self._pauses_in(batches, epoch, others))
            for is_kept, part in self._parts(batches, epoch, spacing_ns):
                own = [pause for pause in pauses if (epoch.delivered_ns or part[2]) <= pause[0] < part[-2]]
                if is_kept:
                    tables["batches"] += part
                    tables["pauses"] += [ns for pause in own for ns in pause]
                elif epoch.is_kept:
                    tables["folded"] += _sums(number, part, epoch.delivered_ns, own)
                else:
                    quiet.append(_sums(UNKNOWN, part, epoch.delivered_ns, own))
                epoch.delivered_ns = part[-1]
            if epoch.is_kept:
                tables["batches"] += rows[_WIDTH * count :]
            self._batches += count
        if quiet:
            tables["folded"] += _merged(quiet)
        self._forget_old_epochs()
        return tables

    def _whole_bursts(self, batches: int, bursts: int) -> int:
        return self.burst * max(bursts, -(-batches // self.burst))

    def _parts(self, batches: array[int], epoch: _Epoch, spacing_ns: int) -> Iterator[tuple[bool, array[int]]]:
        """Whole bursts are left out, so that the kept rows still come one from each worker in turn."""
        if epoch.is_kept and self._batches < self._whole_batches:
            epoch.rows_left = max(epoch.rows_left, min(len(batches) // _WIDTH, self._whole_batches - self._batches))
        while batches:
            count, is_kept = len(batches) // _WIDTH, epoch.rows_left > 0
            if is_kept:
                count = min(count, epoch.rows_left)
                epoch.rows_left -= count
            elif epoch.is_kept and batches[2] - self._stretch_ns >= spacing_ns and -epoch.skipped % self.burst < count:
                count, epoch.skipped, self._stretch_ns = -epoch.skipped % self.burst, 0, batches[2]
                epoch.rows_left = self._whole_bursts(_SHORTEST_STRETCH, _STRETCH_BURSTS)
            else:
                epoch.skipped += count
            if count:
                yield is_kept, batches[: _WIDTH * count]
            batches = batches[_WIDTH * count :]

    def _pauses_in(self, batches: array[int], epoch: _Epoch, others: Sequence[BatchLog]) -> Iterator[tuple[int, int]]:
        """Where, within one step, the loop turned to other loaders, as it does for validation."""
        asks, starts = batches[2::_WIDTH], array("q", [epoch.delivered_ns]) + batches[3::_WIDTH]
        if max(map(sub, asks, starts), default=0) < _SHORTEST_PAUSE_NS:
            return
        for position, (from_ns, until_ns) in enumerate(zip(starts, asks, strict=False)):
            is_rare = (self._pauses + 1) * _BATCHES_PER_PAUSE <= self._batches + position
            if from_ns and until_ns - from_ns >= _SHORTEST_PAUSE_NS and is_rare:
                found = [one for other in others if other is not self for one in other._within(from_ns, until_ns)]
                if sum(one.batches for one in found) > 1:
                    self._pauses += 1
                    yield min(one.from_ns for one in found), max(one.until_ns for one in found)

    def _within(self, from_ns: int, until_ns: int) -> Iterator[_Activity]:
        taken = self._taken
        first, last = (
            bisect_left(range(2, len(taken), _WIDTH), ns, key=taken.__getitem__) for ns in (from_ns, until_ns)
        )
        if first < last:
            yield _Activity(taken[_WIDTH * first + 2], min(until_ns, taken[_WIDTH * last - 1]), last - first)
        for activity in reversed(self._earlier):
            if activity.from_ns < from_ns:
                return
            if activity.until_ns <= until_ns:
                yield activity

    def _forget_old_epochs(self) -> None:
        """Quiet ones first, since other tables' rows of a kept one may not have been written yet."""
        if len(self._epochs) > 2 * _EPOCHS_REMEMBERED:
            numbers = sorted(self._epochs)
            kept = [number for number in numbers if self._epochs[number].is_kept]
            wanted = {*kept[-_EPOCHS_REMEMBERED:], *numbers[-8:]}
            for number in set(numbers) - wanted:
                del self._epochs[number]


def _sums(epoch: int, batches: array[int], before_ns: int, pauses: Iterable[tuple[int, int]]) -> list[int]:
    """A row of "folded". `before_ns` is when the batch before them was delivered, or 0."""
    asks = batches[2::_WIDTH]
    waits = list(map(sub, batches[3::_WIDTH], asks))
    from_ns, wait_ns, worst_ns = before_ns or asks[0], sum(waits), max(waits)
    step_ns = max(0, batches[-1] - from_ns - wait_ns - sum(until - since for since, until in pauses))
    counts = int(not before_ns), len(waits), sum(map(abs, batches[1::_WIDTH]))
    return [epoch, *counts, from_ns, batches[-1], wait_ns, step_ns, worst_ns, asks[waits.index(worst_ns)]]


def _merged(rows: list[list[int]]) -> list[int]:
    _, epochs, batches, samples, starts, ends, waits, steps, _, _ = zip(*rows, strict=True)
    worst = max(row[-2:] for row in rows)
    return [UNKNOWN, *map(sum, (epochs, batches, samples)), min(starts), max(ends), sum(waits), sum(steps), *worst]
