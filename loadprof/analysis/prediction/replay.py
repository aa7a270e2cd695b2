"""Pass batches through workers, the pin thread and the consumer, in the order that torch does."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from loadprof.analysis.prediction.pipeline import Lane, Pipeline
from loadprof.analysis.prediction.scheduler import Scheduler, Spend, Thread

_FEWEST_BATCHES, _MOST_BATCHES = 200, 900
_FEWEST_BURSTS = 6
_FEWEST_STALLS = 30
# Deeper queues than this change nothing but the time that a replay takes to fill them.
_MOST_IN_FLIGHT = 4096


class Outcome(NamedTuple):
    period_ns: float  # Between two batches.
    step_ns: float
    cpus_used: float


def replay(pipeline: Pipeline) -> Outcome:
    epoch = len(pipeline.short_epoch)
    if not epoch:
        return _Replay(pipeline, 0).run()
    outcomes = [_Replay(pipeline, seed).run() for seed in range(math.ceil(_FEWEST_BATCHES / 4 / epoch))]
    return Outcome(*np.mean(outcomes, axis=0).tolist())


def _length(pipeline: Pipeline) -> int:
    """Whole bursts, and enough of them to hold a few stalls."""
    stalls, cycle = pipeline.stall_spread, len(pipeline.step_cycle) or 1
    burst = cycle * math.ceil(max(1, pipeline.workers) / cycle)
    between_stalls = stalls.weights.sum() / (stalls.weights[stalls.values > 0].sum() or math.inf)
    batches = min(max(_FEWEST_BATCHES, _FEWEST_STALLS * between_stalls), _MOST_BATCHES)
    return burst * max(_FEWEST_BURSTS, math.ceil(batches / burst))


class _Replay:
    def __init__(self, pipeline: Pipeline, seed: int) -> None:
        self._pipeline, sizes = pipeline, np.array(pipeline.short_epoch or [1])
        self._length = len(pipeline.short_epoch) or _length(pipeline)
        workers, dice = pipeline.workers, np.random.default_rng(seed)
        self._in_flight = workers * min(pipeline.prefetch, max(2, _MOST_IN_FLIGHT // max(1, workers)))
        self._warm_up = 0 if pipeline.short_epoch else self._in_flight + workers
        cpu, blocked, stall, step = (
            dice.permutation(spread.typical(self._length))
            for spread in (pipeline.cpu_spread, pipeline.blocked_spread, pipeline.stall_spread, pipeline.step_spread)
        )
        if pipeline.step_cycle:
            step = np.resize(pipeline.step_cycle, self._length)
        usual_ns, stalled_ns = pipeline.total(Lane.FETCH), pipeline.total(Lane.STALL)
        # Sending has a thread of its own, which shares the GIL. So it costs the fetch nothing while that is blocked.
        sending_ns, overlap = pipeline.total(Lane.SEND), usual_ns[1] / (sum(usual_ns) or 1)
        self._overlapped = _spend(sending_ns[0] * overlap, 0)
        sending = _spend(sending_ns[0] * (1 - overlap), sending_ns[1] * (1 - overlap)) if workers else ()
        cpu_ns = usual_ns[0] * cpu * sizes + stalled_ns[0] * stall
        blocked_ns = usual_ns[1] * blocked * sizes + stalled_ns[1] * stall
        fetches = zip(cpu_ns.tolist(), blocked_ns.tolist(), strict=True)
        self._fetches = [_spend(*ns, pipeline.fetch_threads) + sending for ns in fetches]
        steps = np.outer(step, pipeline.total(Lane.STEP)).tolist()
        self._steps = [_spend(busy_ns, idle_ns, pipeline.step_threads) for busy_ns, idle_ns in steps]
        self._next, self._pin, self._receive = (
            _spend(*pipeline.total(lane)) for lane in (Lane.NEXT, Lane.PIN, Lane.RECEIVE)
        )
        receiving_ns = pipeline.total(Lane.RECEIVE)
        self._held_up = _spend(receiving_ns[0], receiving_ns[1] + sum(pipeline.total(Lane.HELD_UP)))
        self._scheduler = scheduler = Scheduler(pipeline.cpus)
        self._tasks = [scheduler.queue() for _ in range(workers)]
        self._outboxes = [scheduler.queue() for _ in range(workers)]
        self._sent, self._pinned = scheduler.queue(), scheduler.queue()
        self._has_pin_thread = bool(workers and self._pin)
        self._began = (0.0, 0.0)
        self._stepped_ns = 0.0

    def run(self) -> Outcome:
        scheduler = self._scheduler
        helpers = [self._pinner()] if self._has_pin_thread else []
        workers = range(self._pipeline.workers)
        scheduler.run(self._consumer(), *map(self._worker, workers), *map(self._sender, workers), *helpers)
        elapsed_ns = scheduler.now_ns - self._began[0] or 1.0
        cpus_used = (scheduler.cpu_ns - self._began[1]) / elapsed_ns
        return Outcome(elapsed_ns / self._length, self._stepped_ns / self._length, cpus_used)

    def _consumer(self) -> Thread:
        scheduler, workers = self._scheduler, self._pipeline.workers
        arrived: set[int] = set()
        for task in range(self._in_flight):
            self._give(task)
        for task in range(self._warm_up + self._length):
            if task == self._warm_up:
                self._began, self._stepped_ns = (scheduler.now_ns, scheduler.cpu_ns), 0.0
            if workers:
                while task not in arrived:
                    arrival = yield self._pinned if self._has_pin_thread else self._sent
                    if not self._has_pin_thread:
                        yield from self._receiving(arrival)
                    arrived.add(arrival)
                self._give(task + self._in_flight)
            else:
                yield from self._fetches[task % self._length] + self._pin
            yield from self._next
            delivered_ns = scheduler.now_ns
            yield from self._steps[task % self._length]
            self._stepped_ns += scheduler.now_ns - delivered_ns

    def _give(self, task: int) -> None:
        if task < self._length or not self._pipeline.short_epoch:
            self._tasks[task % len(self._tasks)].put(task)

    def _worker(self, number: int) -> Thread:
        while True:
            task = yield self._tasks[number]
            yield from self._fetches[task % self._length]
            self._outboxes[number].put(task)

    def _sender(self, number: int) -> Thread:
        while True:
            task = yield self._outboxes[number]
            yield from self._overlapped
            self._sent.put(task)

    def _pinner(self) -> Thread:
        while True:
            task = yield self._sent
            yield from self._receiving(task) + self._pin
            self._pinned.put(task)

    def _receiving(self, task: int) -> tuple[Spend, ...]:
        is_busy = self._tasks[task % len(self._tasks)].reader is None
        return self._held_up if is_busy else self._receive


def _spend(cpu_ns: float, blocked_ns: float, threads: float = 1) -> tuple[Spend, ...]:
    """Worked out ahead, since one answer replays tens of thousands of batches."""
    return ((blocked_ns, 0),) * (blocked_ns > 0) + ((cpu_ns, threads),) * (cpu_ns > 0)
