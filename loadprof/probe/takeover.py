"""For `tune`: time a few of a command's real steps, and then hand its loader to the tuner."""

from __future__ import annotations

import importlib
import sys
from time import perf_counter_ns, process_time_ns
from typing import Any, NamedTuple

from loadprof.messages import say
from loadprof.probe.stopwatch import Account, this_thread

_ENOUGH_STEPS, _FEWEST_STEPS = 10, 3
_LONGEST_NS = 6_000_000_000
_WARM_UP_STEPS = 2


class Step(NamedTuple):
    cpu_s: float
    blocked_s: float
    all_threads_s: float  # CPU time.
    gpu_s: float  # How long the GPU went on after the loop had asked for the next batch.


class Takeover:
    """Holds the loader, which a `for` loop alone does not keep alive."""

    def __init__(self, loader: Any, name: str, rank: int, has_peers: bool) -> None:
        self._loader, self._name, self._rank, self._has_peers = loader, name, rank, has_peers
        self._steps: list[Step] = []
        self._account: Account | None = None
        self._first_ns = self._process_ns = 0

    def delivered(self) -> None:
        self._account, self._process_ns = Account(), process_time_ns()
        self._first_ns = self._first_ns or perf_counter_ns()
        this_thread.stopwatch.switch(self._account)

    def asked(self) -> bool:
        """True once enough steps have been timed. Ranks must agree on that, or one would be left waiting."""
        if account := self._account:
            this_thread.stopwatch.switch(Account())
            all_threads_ns, asked_ns, cuda = (
                process_time_ns() - self._process_ns,
                perf_counter_ns(),
                sys.modules["torch"].cuda,
            )
            if cuda.is_initialized():
                cuda.synchronize()
            cpu_ns = account.wall_ns - account.queued_ns - account.blocked_ns
            gpu_ns = (perf_counter_ns() - asked_ns) * cuda.is_initialized()
            self._steps.append(Step(*(ns / 1e9 for ns in (cpu_ns, account.blocked_ns, all_threads_ns, gpu_ns))))
        is_slow = not self._has_peers and perf_counter_ns() - self._first_ns > _LONGEST_NS
        return len(self._steps) >= (_FEWEST_STEPS if is_slow else _ENOUGH_STEPS)

    def reason(self) -> str:
        return f"after {len(self._steps)} of its steps, to tune the loader at {self._name}"

    def tune(self) -> int:
        """Returns the exit status."""
        if self._rank:
            return 0
        try:
            tuner = importlib.import_module("loadprof.experiments.tune.taking_over")
        except ImportError as error:
            say(f"tune runs in {sys.executable}, which has no {error.name}. Install loadprof there too.")
            return 1
        warm_up = min(_WARM_UP_STEPS, len(self._steps) // 2)
        steps = self._steps[warm_up:]
        if self._has_peers:  # Other steps include waiting for another rank's loader.
            steps = sorted(steps, key=lambda step: step.cpu_s + step.blocked_s + step.gpu_s)[:1]
        return int(tuner.take_over(self._loader, self._name, steps))
