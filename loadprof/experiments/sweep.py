"""Measure a loader at each point of a grid of settings."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import subprocess
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from loadprof.analysis.results import Report
from loadprof.analysis.summary import summarise
from loadprof.analysis.throughput import batches_for_steady_state
from loadprof.api.recording import TrialRecord
from loadprof.errors import LoadprofError
from loadprof.experiments.trials import Meter, interleaved, lack_of_room, reason_of
from loadprof.observe.limits import describe_machine, shared_memory
from loadprof.observe.sampler import Sampler
from loadprof.probe.config import ProbeOptions, probed_environment
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.recording.reader import read_recording
from loadprof.recording.redaction import redact
from loadprof.recording.run_folder import recording_folder
from loadprof.recording.writer import Writer
from loadprof.workloads.building import build
from loadprof.workloads.driver import consumer_step, drive
from loadprof.workloads.loaders import reconfigured
from loadprof.workloads.plan import Plan
from loadprof.workloads.progress import Status
from loadprof.workloads.training import tensors_in

_USUAL_S = 1.5
_FEWEST_ROUNDS = 4  # Of one batch from each worker. The first is left out.
_WARM_UP_S = 1.0


class Sweep:
    def __init__(self, plan: Plan, run: Path, writer: Writer, status: Status) -> None:
        self._plan, self._writer, self._status = plan, writer, status
        self._base, *others = build(replace(plan, backend="torch"), status, run)
        if others:
            writer.write([events.Notice(f"{plan.source.label} gave several loaders, and this is the first.")])
        self._step = consumer_step(plan)
        self._sample_bytes = 0

    def run(self, grid: dict[str, list[Any]], repeats: int) -> None:
        points = self._points(grid)
        self._warm_up()
        self._writer.write([describe_machine(psutil.Process().pid), *points])
        ended = {point.number for point in points if self._skip(point)}
        for _, point in interleaved([point for point in points if point.number not in ended], repeats, self._status):
            if point.number not in ended:
                try:
                    self._writer.write([self._trial(point)])
                except Exception as error:  # Whatever the user's code raises at this point, the others go on.
                    ended.add(point.number)
                    self._writer.write([events.Unmeasured(point.number, "failed", redact(reason_of(error)))])

    def _points(self, grid: dict[str, list[Any]]) -> list[events.Point]:
        base = self._base
        context = base.multiprocessing_context or multiprocessing.get_context()
        own = {
            "backend": "torch",
            "workers": base.num_workers,
            "batch_size": base.batch_size,
            "prefetch": base.prefetch_factor or 2,
            "pin_memory": base.pin_memory,
            "start_method": context.get_start_method(),
        }
        points: dict[tuple[Any, ...], events.Point] = {}
        for values in itertools.product(*(grid.get(name) or [own[name]] for name in own)):
            settings = dict(zip(own, values, strict=True))
            if not settings["workers"]:
                settings.update(prefetch=None, start_method=None)
            points.setdefault(tuple(settings.values()), events.Point(len(points), **settings))
        return list(points.values())

    def _warm_up(self) -> None:
        """Fills caches, pays for imports, and shows how large a sample is."""
        self._status.show("Warming up")
        deadline = time.monotonic() + _WARM_UP_S
        with contextlib.suppress(Exception), warnings.catch_warnings():  # The points will each report it.
            warnings.simplefilter("ignore")
            for batch in self._base:
                held = sum(tensor.numel() * tensor.element_size() for tensor in tensors_in(batch))
                self._sample_bytes = max(self._sample_bytes, held // (self._base.batch_size or 1))
                if self._step:
                    self._step(batch)
                if time.monotonic() > deadline:
                    break

    def _skip(self, point: events.Point) -> bool:
        batch_bytes = (self._plan.sample_bytes() or self._sample_bytes) * (point.batch_size or 1)
        if point.backend == "queue" and not point.workers:
            reason = "the queue back end needs workers"
        elif point.backend == "mxnet" and point.start_method not in (None, "fork"):
            reason = "MXNet's workers are always forked"
        elif lack := lack_of_room(batch_bytes, point.workers, point.prefetch, point.start_method):
            reason = lack
        else:
            return False
        self._writer.write([events.Unmeasured(point.number, "skipped", reason)])
        return True

    def _trial(self, point: events.Point) -> events.Trial:
        settings = {
            "num_workers": point.workers,
            "batch_size": point.batch_size,
            "prefetch_factor": point.prefetch,
            "pin_memory": point.pin_memory,
            "multiprocessing_context": point.start_method,
        }
        # Only a consumer that takes its time lets the workers get ahead, which must then run out.
        steady = batches_for_steady_state(point.workers, point.prefetch)
        fewest = steady if self._step else _FEWEST_ROUNDS * max(1, point.workers)
        seconds = self._plan.seconds or (None if self._plan.batches else _USUAL_S)
        plan = replace(self._plan, backend=point.backend, settings=settings, seconds=seconds, fewest_batches=fewest)
        shm = shared_memory()
        with tempfile.TemporaryDirectory(prefix="loadprof-") as scratch:
            measure = self._elsewhere if point.backend == "mxnet" else self._here
            report, usage = measure(plan, Path(scratch))
        loader = report.loaders[0]
        if loader.samples_per_s is None:
            raise LoadprofError("its samples could not be counted.")
        cpus, memory = usage or _usage_in(report)
        in_flight = max(0, (report.machine.shm_peak_bytes or 0) - (shm.used if shm else 0))
        shares = [process.cpu_wait_share for process in loader.processes[1:] or loader.processes]
        queued = [share for share in shares if share is not None]
        return events.Trial(
            *(point.number, loader.samples_per_s, loader.bottleneck, cpus, memory and memory + in_flight),
            cpu_wait_share=sum(queued) / len(queued) if queued else None,
        )

    def _here(self, plan: Plan, scratch: Path) -> tuple[Report, Any]:
        loader, meter = reconfigured(self._base, plan.settings), Meter()
        with TrialRecord(scratch) as run, warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="This DataLoader will create")  # Finding out is the point.
            journal.add(plan.as_event())
            try:
                drive(
                    loader,
                    plan,
                    Status(silent=True),
                    self._step,
                    on_first_batch=[meter.start],
                    on_last_batch=[meter.stop],
                )
            finally:
                loader._iterator = None
        self._writer.write([events.Notice(note) for note in run.report.notes if "pin" in note])
        return run.report, meter.usage

    def _elsewhere(self, plan: Plan, scratch: Path) -> tuple[Report, Any]:
        plan = replace(plan, settings={name: value for name, value in plan.settings.items() if value is not None})
        folder = recording_folder(scratch)
        folder.mkdir()
        with Sampler(folder, Writer(str(folder), "launcher")):
            environment = probed_environment(str(folder), ProbeOptions(driven=True))
            result = subprocess.run(plan.command(), env=environment, capture_output=True, text=True, errors="replace")
        if result.returncode:
            last = "".join(result.stderr.strip().splitlines()[-1:]).removeprefix("loadprof: ")
            raise LoadprofError(last or f"it ended with status {result.returncode}.")
        return summarise(read_recording(scratch)).report, None


def _usage_in(report: Report) -> tuple[float | None, int | None]:
    processes = report.loaders[0].processes
    cpus, memory = [process.cpu_share for process in processes], [process.pss_bytes for process in processes]
    return None if None in cpus else sum(filter(None, cpus)), None if None in memory else sum(filter(None, memory))
