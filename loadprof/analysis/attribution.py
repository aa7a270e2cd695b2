"""Share out a fetch's time among stages and operations.

Every batch tells how long loading and collating took. The few detailed ones tell in what proportions.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from loadprof.analysis.split import BLOCKED, CPU, QUEUED, Split
from loadprof.recording import events

# Detailed batches that hardly blocked say nothing about where other batches did.
_MOST_BLOCKED_SCALING = 3


class Place(NamedTuple):
    stage: str
    operation: str | None = None
    within: str | None = None
    # True if its blocked time has an evident cause. Elsewhere it may be a wait for storage or for the GIL.
    blocks_knowingly: bool = False


Costs = dict[Place, Split]


def new_costs() -> Costs:
    return defaultdict(lambda: np.zeros(3))


def place_of(kind: str, name: str, parent: Place) -> Place:
    if kind.startswith(events.LABELLED):
        stage = kind.removeprefix(events.LABELLED)
        is_given = stage in events.STAGES
        return Place(stage if is_given else parent.stage, name, parent.operation, blocks_knowingly=is_given)
    in_library = parent.stage in ("read", "decode", "ipc")
    if kind in (events.TRANSFORM, events.CALL) and not in_library:
        return Place("augment" if kind == events.TRANSFORM else parent.stage, name, parent.operation)
    within = parent.operation if parent.stage == "augment" else parent.within
    if kind == events.DECODE or (kind == events.CONVERT and parent.stage in ("dataset", "decode")):
        return Place("decode", name, within)
    waits_for_input = kind == events.WAIT and parent.stage in ("dataset", "decode") and not parent.blocks_knowingly
    if kind == events.READ or waits_for_input:
        return Place("read", name, within, blocks_knowingly=True)
    if kind == events.SHARE:
        return Place("ipc", name)
    return parent._replace(blocks_knowingly=True) if kind in (events.WAIT, events.THREADS) else parent


def sum_spans(details: Iterable[events.Detail], root: Place) -> tuple[Costs, dict[Place, float], int]:
    """Time and calls by place, and the samples that they are for."""
    totals: dict[tuple[bool, Place], list[int]] = defaultdict(lambda: [0, 0, 0])
    calls: dict[Place, float] = defaultdict(float)
    samples = 0
    for detail in details:
        samples += max(0, detail.samples)
        places: list[tuple[bool, Place]] = []
        for parent, kind, name, count, wall_ns, queued_ns, blocked_ns in detail.spans:
            in_pool, outer = places[parent] if parent >= 0 else (kind == events.POOL, root)
            place = place_of(kind, name, outer)
            places.append((in_pool, place))
            total = totals[in_pool, place]
            total[CPU] += max(0, wall_ns - queued_ns - blocked_ns)
            total[QUEUED] += max(0, queued_ns)
            total[BLOCKED] += max(0, blocked_ns)
            if place.operation == name:
                calls[place] += count
    costs = new_costs()
    costs.update({place: np.array(total, dtype=float) for (in_pool, place), total in totals.items() if not in_pool})
    _charge_pool(costs, {place: total[CPU] for (in_pool, place), total in totals.items() if in_pool})
    return costs, calls, samples


def _charge_pool(costs: Costs, pool_cpu_ns: dict[Place, int]) -> None:
    """While a thread pool computed for it, a blocked fetch was not waiting for storage."""
    worked_ns = sum(pool_cpu_ns.values())
    covered_ns = forgive_blocked(costs, worked_ns)
    if covered_ns:
        for place, cpu_ns in pool_cpu_ns.items():
            costs[place._replace(blocks_knowingly=True)][BLOCKED] += covered_ns * cpu_ns / worked_ns


def forgive_blocked(costs: Costs, most_ns: float) -> float:
    """Take out up to this much of the blocked time that has no evident cause. Returns how much."""
    unexplained = [split for place, split in costs.items() if not place.blocks_knowingly]
    blocked_ns = float(sum(split[BLOCKED] for split in unexplained))
    forgiven_ns = min(blocked_ns, most_ns)
    if forgiven_ns > 0:
        for split in unexplained:
            split[BLOCKED] *= 1 - forgiven_ns / blocked_ns
    return forgiven_ns


def share_out(total: Split, seen: Costs, seen_samples: int, root: Place) -> Costs:
    """Divide `total` in the proportions seen, each of its three parts by itself."""
    costs = new_costs()
    if not seen:
        costs[root] += total
        return costs
    places = list(seen)
    splits = np.array([seen[place] for place in places])
    cpu, queued, blocked = splits.T
    # Preemption strikes at random, so CPU time is the steadier guide to it. A wait after waking is not random.
    wakes = blocked > cpu
    preempted = np.where(wakes, 0, cpu)
    queued = np.where(wakes, queued, 0) + _scaled(preempted, queued[~wakes].sum())
    placed_blocked = min(total[BLOCKED], _MOST_BLOCKED_SCALING * blocked.sum() / max(1, seen_samples))
    shared = np.column_stack(
        [
            _scaled(cpu, total[CPU]),
            _scaled(queued if queued.any() else cpu, total[QUEUED]),
            _scaled(blocked, placed_blocked),
        ]
    )
    costs.update(zip(places, shared, strict=True))
    costs[root] = costs[root] + np.maximum(total - shared.sum(axis=0), 0)
    return costs


def _scaled(weights: Split, total: float) -> Split:
    scaled: Split = weights * (total / weights.sum()) if weights.any() else weights
    return scaled


def blocked_as_read(costs: Costs) -> Costs:
    """Dataset code or a decoder that blocks is waiting for its input, through calls that we cannot see."""
    moved = new_costs()
    for place, split in costs.items():
        kept = split.copy()
        if place.stage in ("dataset", "decode") and not place.blocks_knowingly and split[BLOCKED] > 0:
            name = f"blocked in {place.operation or 'dataset code'}"
            moved[Place("read", name, place.within, True)][BLOCKED] += split[BLOCKED]
            kept[BLOCKED] = 0
        moved[place] += kept
    return moved
