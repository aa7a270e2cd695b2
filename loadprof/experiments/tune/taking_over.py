"""Tune inside the user's own process, at the loader where the probe has stopped their command."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from itertools import islice
from statistics import median
from typing import Any

import torch
from torch.utils.data import DataLoader

from loadprof.experiments.trials import reason_of
from loadprof.experiments.tune.search import tune
from loadprof.experiments.tune.timing import Subject
from loadprof.probe import torch_seams
from loadprof.probe.config import RECORDING_VARIABLE, ProbeOptions, session
from loadprof.probe.takeover import Step
from loadprof.recording import events
from loadprof.recording.writer import Writer
from loadprof.remedies.wrapping import Loader, with_settings
from loadprof.units import count, duration, percent
from loadprof.workloads.progress import Status
from loadprof.workloads.training import tensors_in

_SEVERAL_THREADS = 1.3
_MATRIX_SIDE = 192


def take_over(loader: Loader, name: str, steps: list[Step]) -> int:
    """Returns the command's exit status."""
    writer, options = Writer(str(session.folder), "tuner"), session.options
    torch_seams.stop_recording()
    session.options = ProbeOptions()
    del os.environ[RECORDING_VARIABLE]  # Spawned workers would be recorded.
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    writer.write([events.Notice(text) for text in _take_this_ranks_cpus(ranks)])
    loader = with_settings(loader)
    if type(loader).__iter__ is not DataLoader.__iter__:
        writer.write([events.Notice(f"{type(loader).__name__} has an __iter__ of its own, which the trials left out.")])
        object.__setattr__(loader, "__class__", DataLoader)
    try:
        with contextlib.closing(Status()) as status:
            stand_in = StandIn(steps, loader)
            subject = Subject(loader, name, stand_in, stand_in.description, True, ranks, stand_in.device)
            tune(subject, options.stop_after_seconds or 0, options.cache_mb, writer, status)
    except KeyboardInterrupt:
        writer.write([events.Notice("Ctrl-C ended this early.")])
        return 128 + signal.SIGINT
    except Exception as error:
        writer.write([events.Notice(f"Tuning failed: {reason_of(error)}")])
        return 1
    return 0


def _take_this_ranks_cpus(ranks: int) -> list[str]:
    """The other ranks have ended, but would be using theirs."""
    if sys.platform != "linux" or ranks < 2:
        return []
    cpus = sorted(os.sched_getaffinity(0))
    share = cpus[: max(1, len(cpus) // ranks)]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(thread), share)
    return [f"Only rank 0 ran the trials, on its share of the machine: {count(len(share), 'CPU')}."]


class StandIn:
    """Takes as long as the job's step, and as much CPU time. A GPU goes on with it while the next batch loads."""

    def __init__(self, steps: list[Step], loader: Loader) -> None:
        step = Step(*(median(values) for values in zip(*steps, strict=True))) if steps else Step(0, 0, 0, 0)
        self.device = "cuda" if torch.cuda.is_initialized() else None
        host_s = step.cpu_s + step.blocked_s
        on_cpu = percent(step.cpu_s / (host_s + step.gpu_s or 1))
        self.description = f"a stand-in for the job's step of {duration(host_s + step.gpu_s)}, {on_cpu} of it on a CPU"
        self._matrix = torch.ones(_MATRIX_SIDE, _MATRIX_SIDE)
        self._busy_until = 0.0
        if self.device:  # The copy is part of the step, and fixes change it, so it is done for real.
            copy_s = min(
                (self._timed_copy(batch) for batch in islice(with_settings(loader, persistent_workers=False), 3)),
                default=0,
            )
            step = Step(*(seconds * max(0.0, 1 - copy_s / (host_s + step.gpu_s or 1)) for seconds in step))
        self._step = step

    def __call__(self, batch: Any) -> None:
        step = self._step
        if self.device:
            time.sleep(max(0.0, self._busy_until - time.perf_counter()))
            self._timed_copy(batch)
            # Waiting for CUDA spins, which looks like work but does not take longer on a crowded CPU.
            _spin(time.perf_counter, step.cpu_s)
        elif step.all_threads_s > _SEVERAL_THREADS * step.cpu_s:
            until = time.thread_time() + step.cpu_s
            while time.thread_time() < until:
                torch.mm(self._matrix, self._matrix)
        else:
            _spin(time.thread_time, step.cpu_s)
        if step.blocked_s:
            time.sleep(step.blocked_s)
        self._busy_until = time.perf_counter() + step.gpu_s

    def _timed_copy(self, batch: Any) -> float:
        began = time.perf_counter()
        for tensor in tensors_in(batch):
            tensor.to(self.device, non_blocking=True)
        torch.cuda.synchronize()
        return time.perf_counter() - began


def _spin(clock: Any, seconds: float) -> None:
    until = clock() + seconds
    while clock() < until:
        pass
