"""The report on one screen. Piped, it is plain ASCII."""

from __future__ import annotations

import os
from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from loadprof.analysis.results import KEEPS_UP, LoaderReport, Overhead, ProcessUsage, Report, Time
from loadprof.report import sentences
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.screen import Screen, clipped, new_table
from loadprof.units import MISSING, count, duration, number, percent, size

_BAR_CELLS = 16
_NAME_WIDTH = 28
_MOST_OPERATIONS = 8
_MOST_HOT_LINES = 5
_MOST_WORKERS = 4
_MOST_OTHER_LOADERS = 4
_LEAST_SHARE = 0.01


def show(screen: Screen, report: Report, loader: LoaderReport) -> None:
    screen.line(sentences.headline(report, loader), "bold green" if loader.bottleneck == KEEPS_UP else "bold")
    screen.troubles(report.run, report.findings)
    if clear := sentences.all_clear(report):
        screen.line(clear, "green")
    screen.line()
    for text in _loader_lines(report, loader):
        screen.line(text)
    screen.line()
    if any(time.share for time in loader.stages.values()):
        screen.table(_stage_table(loader, screen.is_fancy))
        screen.line()
    if hot_lines := [line for line in loader.hot_lines[:_MOST_HOT_LINES] if line.share >= _LEAST_SHARE]:
        table = new_table("share", "<stage", "<your hottest lines")
        for line in hot_lines:
            text = f"{os.path.basename(line.file)}:{line.line}  {line.source or line.function}"
            table.add_row(percent(line.share), line.stage, clipped(text, screen.width - 16))
        screen.table(table)
        screen.line()
    screen.table(_process_table(loader))
    for text in _resource_lines(report, loader):
        screen.line(text)
    if others := [other for other in report.loaders if other is not loader]:
        screen.line()
        screen.table(_others_table(others, several_ranks=_has_ranks(report)))
    screen.line()
    for note in sentences.caveats(report, loader):
        screen.line(note, "dim")
    saved = f"loadprof's own overhead: {_overhead_text(report.overhead)}. Saved in {report.run.folder}"
    screen.footer(saved, *sentences.next_step(report, loader))


def _overhead_text(overhead: Overhead) -> str:
    if overhead.probe_ms is None and overhead.sampler_ms is None:
        return MISSING
    spent = duration(((overhead.probe_ms or 0) + (overhead.sampler_ms or 0)) / 1000)
    # In a run of a few milliseconds, the share only shows how short it was.
    return f"{overhead.share:.1%} ({spent} of CPU)" if overhead.share and overhead.share < 0.2 else f"{spent} of CPU"


def _has_ranks(report: Report) -> bool:
    return len({loader.rank for loader in report.loaders}) > 1


def _loader_lines(report: Report, loader: LoaderReport) -> Iterator[str]:
    rank = f" (rank {loader.rank})" if _has_ranks(report) else ""
    if report.run.verb == "attach":
        stacks = f", {count(loader.stacks, 'stack')} at work" if loader.stacks else ""
        yield f"{loader.name}{rank}: {count(loader.workers, 'worker')}{stacks}"
        return
    how = [loader.start_method, loader.backend != "torch" and f"{loader.backend} back end"]
    method = f" ({', '.join(text for text in how if text)})" if any(how) else ""
    batch = f", batch {loader.batch_size}" if loader.batch_size else ""
    epochs = f", {count(loader.epochs, 'epoch')}" if loader.epoch_gap_s is not None else ""
    yield (
        f"{loader.name}{rank}: {count(loader.workers, 'worker')}{method}{batch}, "
        f"{count(loader.samples, 'sample')} in {count(loader.batches, 'batch')}{epochs}"
    )
    low, high = loader.samples_per_s_low, loader.samples_per_s_high
    interval = f" (95%: {number(low)} to {number(high)})" if low and high else ""
    gap = f", epoch gap {duration(loader.epoch_gap_s)}" if loader.epoch_gap_s is not None else ""
    first = duration(loader.first_batch_s)
    yield f"rate  {number(loader.samples_per_s)} samples/s{interval}; first batch {first}{gap}"
    if (wait := loader.wait_ms) and loader.wait_share is not None:
        tail = f"p50 {number(wait.p50)}, p95 {number(wait.p95)}, p99 {number(wait.p99)} ms"
        consumer = "" if report.run.has_consumer else " (no consumer)"
        steady, overall = percent(loader.wait_share), percent(loader.lost_share)
        gaps = f", {overall} with epoch gaps" if loader.epoch_gap_s and loader.lost_share and overall != steady else ""
        yield f"wait  {steady}{gaps or ' of the time'}{consumer}; {tail}"
    if model := report.consumer:
        copy = "no copy to a device" if model.copy_ms is None else f"{number(model.copy_ms)} ms to copy the batch there"
        yield f"step  {number(model.step_ms)} ms for {model.model} on {model.device}, and {copy}"


def _stage_table(loader: LoaderReport, fancy: bool) -> Table:
    is_timed = any(time.ms_per_sample is not None for time in loader.stages.values())
    headers = ("ms/sample", "share", "", "on CPU", "queued", "blocked")
    shown = slice(None) if is_timed else slice(1, 3)
    table = new_table("<stage, operation", *headers[shown])
    stages = {stage: time for stage, time in loader.stages.items() if time.share is not None}
    longest = max((time.share or 0 for time in stages.values()), default=0) or 1
    operations = [operation for operation in loader.operations if (operation.share or 0) >= _LEAST_SHARE]

    def add(name: str, time: Time, stage: str, style: str) -> None:
        parts = (time.cpu_ms_per_sample, time.cpu_wait_ms_per_sample, time.blocked_ms_per_sample)
        shares = [part / time.ms_per_sample if part is not None and time.ms_per_sample else None for part in parts]
        is_stage = name == stage
        mark = ("█" if is_stage else "▒") if fancy else ("#" if is_stage else "-")
        bar = Text(mark * round(_BAR_CELLS * (time.share or 0) / longest), STAGE_COLOURS[stage])
        cells: list[str | Text] = [number(time.ms_per_sample), percent(time.share), bar, *map(percent, shares)]
        table.add_row(clipped(name, _NAME_WIDTH), *cells[shown], style=style)

    for stage, time in sorted(stages.items(), key=lambda item: -(item[1].share or 0)):
        add(stage, time, stage, "bold" if stage == loader.bottleneck else "")
        for operation in operations[:_MOST_OPERATIONS]:
            if operation.stage == stage:
                add(f"  {operation.name}", operation, stage, "dim")
    return table


def _process_table(loader: LoaderReport) -> Table:
    table = new_table("<process", "CPU", "queued", "read/s", "calls/s", "RSS", "PSS", "USS", "threads", "fds")
    consumer, *workers = loader.processes
    shown = workers
    if len(workers) > _MOST_WORKERS:
        by_cpu = sorted(workers, key=lambda process: -(process.cpu_share or 0))
        shown = [*by_cpu[: _MOST_WORKERS - 2], by_cpu[-1]]
    for process in (consumer, *shown):
        table.add_row("main" if process.worker is None else f"worker {process.worker}", *_process_cells(process))
    if len(shown) < len(workers):
        table.add_row(f"+{len(workers) - len(shown)} more", style="dim")
    return table


def _process_cells(process: ProcessUsage) -> list[str]:
    calls = process.read_calls_per_s
    return [
        *map(percent, (process.cpu_share, process.cpu_wait_share)),
        size(process.read_bytes_per_s),
        count(None if calls is None else round(calls)),
        *map(size, (process.rss_bytes, process.pss_bytes, process.uss_bytes)),
        *map(count, (process.threads, process.descriptors)),
    ]


def _resource_lines(report: Report, loader: LoaderReport) -> Iterator[str]:
    if ipc := loader.ipc:
        storages = MISSING if ipc.storages_per_batch is None else f"{round(ipc.storages_per_batch, 1):g}"
        yield (
            f"IPC per batch: {size(ipc.bytes_per_batch)}, {storages} storage{'s' * (storages != '1')}; "
            f"{number(ipc.worker_ms_per_batch)} ms to send, {number(ipc.consumer_ms_per_batch)} ms to receive"
        )
    machine = report.machine
    cpus = MISSING if machine.allowed_cpus is None else f"{machine.allowed_cpus:g} of {count(machine.cpus)}"
    quota = " (cgroup quota)" if machine.quota_cpus and machine.quota_cpus == machine.allowed_cpus else ""
    shm = f"{size(machine.shm_peak_bytes)} of {size(machine.shm_total_bytes)}"
    yield f"CPUs allowed: {cpus}{quota}; /dev/shm peak, all users: {shm}"


def _others_table(others: list[LoaderReport], several_ranks: bool) -> Table:
    table = new_table("<other loaders (report --loader)", "workers", "batches", "samples/s", "lost", "bottleneck")
    for other in others[:_MOST_OTHER_LOADERS]:
        name = f"{other.name} (rank {other.rank})" if several_ranks else other.name
        cells = [
            count(other.workers),
            count(other.batches),
            number(other.samples_per_s),
            duration(other.lost_s),
        ]
        table.add_row(clipped(name, 34), *cells, other.bottleneck or MISSING)
    if len(others) > _MOST_OTHER_LOADERS:
        table.add_row(f"+{len(others) - _MOST_OTHER_LOADERS} more", style="dim")
    return table
