"""torch's profiler: operators, and CUDA activity where CUDA is in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from loadprof.profilers.kineto import Activity, session
from loadprof.profilers.profiler import Profiler
from loadprof.profilers.tally import Tally

_SUMMARY_ROWS = 8
_WAITING = "enumerate(DataLoader)"  # torch's label around `next()`.


@dataclass(frozen=True)
class OperatorCost:
    name: str
    device: str
    calls: int
    ms: float  # Without the operators that it called.
    total_ms: float


@dataclass(frozen=True)
class Operators:
    operators: list[OperatorCost]  # Costliest first.

    def __str__(self) -> str:
        rows = [
            f"\n{row.ms:12.2f} {row.total_ms:12.2f} {row.calls:10,}  {row.device:7}{row.name[:60]}"
            for row in self.operators[:_SUMMARY_ROWS]
        ]
        head = f"top operators\n{'own ms':>12} {'total ms':>12} {'calls':>10}"
        return head + "".join(rows) if rows else "no torch operator was seen"


class TorchProfiler(Profiler[Operators]):
    title = "profile_torch"

    def tally(self) -> Tally:
        return Tally().merge(self._tally)

    @staticmethod
    def result_of(tally: Tally) -> Operators:
        costs = [OperatorCost(*key, calls, own / 1e6, total / 1e6) for key, (calls, own, total) in tally.items()]  # type: ignore[call-arg]
        return Operators(sorted(costs, key=lambda cost: -cost.ms))

    def take(self, activities: list[Activity]) -> None:
        self._tally.merge(tally_of(activities))

    def _clear(self) -> None:
        self._tally = Tally()

    def _start(self) -> None:
        session.join(self.take)

    def _stop(self, started: None) -> None:
        session.leave(self.take)


def tally_of(activities: Iterable[Activity]) -> Tally:
    """Of one process. An operator's own time is what those nested in it leave."""
    lanes: dict[tuple[str, int], list[tuple[int, int, str]]] = defaultdict(list)
    for name, device, lane, start_ns, end_ns in activities:
        if not name.startswith(_WAITING):
            lanes[device, lane].append((start_ns, -end_ns, name))
    tally = Tally()
    for (device, _), intervals in lanes.items():
        enclosing: list[tuple[int, str]] = []
        for start_ns, negative_end_ns, name in sorted(intervals):
            end_ns = -negative_end_ns
            while enclosing and enclosing[-1][0] < end_ns:
                enclosing.pop()
            if enclosing:
                tally.count((enclosing[-1][1], device), 0, start_ns - end_ns, 0)
            tally.count((name, device), 1, end_ns - start_ns, end_ns - start_ns)
            enclosing.append((end_ns, name))
    return tally
