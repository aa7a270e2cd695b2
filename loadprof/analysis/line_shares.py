"""Share out each place's time among the user's lines, in the proportions that traced batches show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from loadprof.analysis.attribution import Costs, Place, blocked_as_read, new_costs, place_of
from loadprof.analysis.results import MOST_HOT_LINES, HotLine
from loadprof.analysis.split import BLOCKED, CPU
from loadprof.analysis.work import Work
from loadprof.recording import events
from loadprof.recording.evidence_events import Site, Traced

Stack = tuple[Site, ...]  # The user's lines, outermost first. Empty for time in none of them.
ByStack = dict[Stack, float]

_ROOTS = {"load": "dataset", "collate": "collate", "sampler": "sampler"}
# A callee's line is named in place of its caller's if it has this much of that one's time.
_SHARE_TO_DESCEND = 0.4


class LineShares:
    def __init__(self, traces: Iterable[Traced], pools_work: bool = False) -> None:
        """With `pools_work`, time blocked in the dataset's code is a wait for its threads, and no read."""
        seen: dict[Stack, Costs] = defaultdict(new_costs)
        for trace in traces:
            if trace.table in _ROOTS:
                _add(trace, seen)
        self._weights: dict[tuple[str, str | None], ByStack] = defaultdict(lambda: defaultdict(float))
        for stack, costs in seen.items():
            for place, split in (costs if pools_work else blocked_as_read(costs)).items():
                self._weights[place.stage, place.operation][stack] += float(split[CPU] + split[BLOCKED])

    def knows(self, place: Place) -> bool:
        return (place.stage, place.operation) in self._weights

    def spread(self, costs: dict[Place, float]) -> ByStack:
        totals: ByStack = defaultdict(float)
        for place, ns in costs.items():
            weights = self._weights.get((place.stage, place.operation), {})
            whole = sum(weights.values())
            for stack, weight in weights.items() if whole else [((), 1)]:
                totals[stack] += ns * weight / (whole or 1)
        return totals


def _add(trace: Traced, seen: dict[Stack, Costs]) -> None:
    stacks: list[Stack] = []
    for caller, (file, line, text) in trace.lines:
        stacks.append((*(stacks[caller] if caller >= 0 else ()), (file, line, text)))
    spans: list[tuple[Place, Stack]] = []
    for parent, kind, name, _, wall_ns, queued_ns, blocked_ns in trace.spans:
        outer, stack = spans[parent] if parent >= 0 else (Place(_ROOTS[trace.table]), ())
        place, stack = place_of(kind, name, outer), stacks[int(name)] if kind == events.LINE else stack
        spans.append((place, stack))
        seen[stack][place] += np.array([wall_ns - queued_ns - blocked_ns, queued_ns, blocked_ns]).clip(min=0)


def hot_lines(traces: list[Traced], work: Work) -> list[HotLine]:
    """Time goes to the innermost line of the user's. Shares are of all the loader's time."""
    shares = LineShares((trace for trace in traces if trace.stratum == events.ORDINARY), work.pools_work)
    costs = work.all_costs()
    whole_ns = float(sum(split.sum() for split in costs.values())) or 1
    lines: dict[Site, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for place, split in costs.items():
        # A stall may be on a line that ordinary batches hardly run.
        for stack, ns in shares.spread({place: float(split.sum() - np.sum(work.stalled.get(place, 0)))}).items():
            if stack and ns > 0:
                lines[stack[-1]][place.stage] += ns / whole_ns
    found = [
        HotLine(file, line, None, text, max(stages, key=stages.__getitem__), sum(stages.values()))
        for (file, line, text), stages in lines.items()
    ]
    return sorted(found, key=lambda line: -line.share)[:MOST_HOT_LINES]


def hottest(costs: ByStack) -> tuple[Site | None, float]:
    """The innermost line that holds much of the time, with that of the calls that it makes."""
    best: tuple[Site | None, float] = None, 0.0
    depth = 0
    while True:
        totals: dict[Site, float] = defaultdict(float)
        for stack, ns in costs.items():
            if len(stack) > depth:
                totals[stack[depth]] += ns
        site = max(totals, key=totals.__getitem__, default=None)
        if site is None or totals[site] <= _SHARE_TO_DESCEND * best[1]:
            return best
        best = site, totals[site]
        costs = {stack: ns for stack, ns in costs.items() if stack[depth : depth + 1] == (site,)}
        depth += 1
