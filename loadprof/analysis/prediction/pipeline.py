"""A loader and its consumer as the model sees them: who spends how long on a batch, and on what."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from loadprof.analysis.attribution import Place
from loadprof.analysis.loader_data import Array


class Lane(Enum):
    FETCH = auto()
    STALL = auto()  # What rare slow batches add to the fetch.
    SEND = auto()
    RECEIVE = auto()  # In the pin thread, if there is one.
    HELD_UP = auto()  # Receiving from a worker that is busy.
    PIN = auto()
    NEXT = auto()  # The rest of the consumer's `next()`, and freeing the batch.
    STEP = auto()


STEP = Place("step")
MACHINERY = Place("machinery")  # torch's own code in `next()`, which belongs to no stage.


class Cost(NamedTuple):
    """A batch's mean."""

    lane: Lane
    place: Place
    cpu_ns: float
    blocked_ns: float = 0


class Spread(NamedTuple):
    """Recorded values, and how many batches each stands for."""

    values: Array
    weights: Array

    def typical(self, count: int) -> Array:
        """That many factors with a mean of 1, in rising order. Each is the mean of its part of the distribution."""
        order = np.argsort(self.values)
        values, weights = self.values[order], self.weights[order]
        if not values @ weights > 0:
            return np.ones(count)
        edges, totals = (np.concatenate([[0], np.cumsum(part)]) for part in (weights, values * weights))
        factors: Array = np.diff(np.interp(np.linspace(0, edges[-1], count + 1), edges, totals)) * count / totals[-1]
        return factors


EVEN = Spread(np.ones(1), np.ones(1))


@dataclass(frozen=True)
class Pipeline:
    workers: int
    prefetch: int
    cpus: float
    costs: tuple[Cost, ...]
    fetch_threads: float = 1
    step_threads: float = 1
    cpu_spread: Spread = EVEN
    blocked_spread: Spread = EVEN
    stall_spread: Spread = EVEN
    step_spread: Spread = EVEN
    # In its place, where every nth step is long, as with gradient accumulation: each one's time over the mean.
    step_cycle: tuple[float, ...] = ()
    # Each batch's size over the mean, where epochs are too short for a steady state.
    short_epoch: tuple[float, ...] = field(default=())

    def total(self, *lanes: Lane) -> tuple[float, float]:
        """On a CPU, and blocked."""
        costs = [cost for cost in self.costs if cost.lane in lanes]
        return sum(cost.cpu_ns for cost in costs), sum(cost.blocked_ns for cost in costs)

    def scaled(self, cpu: Callable[[Cost], float], blocked: Callable[[Cost], float] | None = None) -> Pipeline:
        costs = tuple(
            cost._replace(cpu_ns=cost.cpu_ns * cpu(cost), blocked_ns=cost.blocked_ns * (blocked or cpu)(cost))
            for cost in self.costs
        )
        return replace(self, costs=costs)
