"""The report on one screen. Piped, it is plain ASCII."""

from __future__ import annotations

import os
from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from loadprof.analysis.results import GPU_WAIT, KEEPS_UP, LoaderReport, Overhead, ProcessUsage, Report, Time
from loadprof.report import jobs, sentences
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.screen import Screen, clipped, new_table, saved_text
from loadprof.units import MISSING, clock, count, duration, number, percent, size

_BAR_CELLS = 16
_NAME_WIDTH = 28
_MOST_OPERATIONS = 8
_MOST_HOT_LINES = 5
_MOST_WORKERS = 4
_MOST_OTHER_LOADERS = 4
_MOST_RANKS, _MOST_NODES = 8, 4
_LONG_RUN_S = 600
_LEAST_SHARE = 0.01


def show(screen: Screen, report: Report, loader: LoaderReport) -> None:
    show_verdict(screen, report, loader)
    screen.line()
    if report.job and len(report.job.by_rank) > 1:
        screen.grid(jobs.rank_grid(report.job, loader.rank, _MOST_RANKS))
        screen.line()
        screen.grid(jobs.node_grid(report.job, _MOST_NODES))
        screen.line()
    if loader.phases:
        screen.grid(jobs.phase_grid(loader))
        screen.line()
    for text in loader_lines(report, loader):
        screen.line(text)
    if loader.timeline and (loader.phases or not report.run.has_ended or loader.timeline[-1].at_s > _LONG_RUN_S):
        for text in _history_lines(loader, screen.is_fancy):
            screen.line(text)
    screen.line()
    if any(time.share for time in loader.stages.values()):
        screen.table(_stage_table(loader, screen.is_fancy))
        screen.line()
    # Under `run`, the findings name the lines that matter.
    if report.run.verb == "attach" and (lines := hot_lines_table(loader, _MOST_HOT_LINES, screen.width)).rows:
        screen.table(lines)
        screen.line()
    screen.table(process_table(loader, _MOST_WORKERS))
    for text in resource_lines(report, loader):
        screen.line(text)
    if others := other_loaders(report, loader):
        screen.line()
        screen.table(others_table(report, others, _MOST_OTHER_LOADERS, screen.width))
    show_closing(screen, report, loader)


def show_verdict(screen: Screen, report: Report, loader: LoaderReport) -> None:
    screen.line(sentences.headline(report, loader), "bold green" if loader.bottleneck == KEEPS_UP else "bold")
    screen.troubles(report.run, report.findings, loader.name)
    if clear := sentences.all_clear(report):
        screen.line(clear, "green")
    for text in jobs.missing_text(report.job):
        screen.line(text, "yellow")


def show_closing(screen: Screen, report: Report, loader: LoaderReport) -> None:
    screen.section("Notes")
    for note in sentences.caveats(report, loader):
        screen.line(note, "dim")
    saved = f"loadprof's own overhead: {overhead_text(report.overhead)}. {saved_text(report.run)}"
    screen.footer(saved, *sentences.next_step(report, loader))


def hot_lines_table(loader: LoaderReport, most: int, width: int) -> Table:
    table = new_table("share", "<stage", "<your line")
    for line in loader.hot_lines[:most]:
        if line.share >= _LEAST_SHARE:
            text = f"{os.path.basename(line.file)}:{line.line}  {line.source or line.function or ''}"
            table.add_row(percent(line.share), line.stage, clipped(text, width - 16))
    return table


def overhead_text(overhead: Overhead) -> str:
    if overhead.probe_ms is None and overhead.sampler_ms is None:
        return MISSING
    spent = duration(((overhead.probe_ms or 0) + (overhead.sampler_ms or 0)) / 1000)
    # In a run of a few milliseconds, the share only shows how short it was.
    return f"{overhead.share:.1%} ({spent} of CPU)" if overhead.share and overhead.share < 0.2 else f"{spent} of CPU"


def loader_lines(report: Report, loader: LoaderReport) -> Iterator[str]:
    name = sentences.name_with_rank(report, loader)
    if report.run.verb == "attach":
        stacks = f", {count(loader.stacks, 'stack')} at work" if loader.stacks else ""
        yield f"{name}: {count(loader.workers, 'worker')}{stacks}"
        return
    role = f", for {loader.role}" if loader.role and loader.role not in name else ""
    how = [loader.start_method, loader.backend != "torch" and f"{loader.backend} back end"]
    method = f" ({', '.join(text for text in how if text)})" if any(how) else ""
    batch = f", batch {loader.batch_size}" if loader.batch_size else ""
    epochs = f", {count(loader.epochs, 'epoch')}" if loader.epoch_gap_s is not None else ""
    yield (
        f"{name}{role}: {count(loader.workers, 'worker')}{method}{batch}, "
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
        host = f" on the GPU; the host's is {percent(loader.host_wait_share)}"
        whose = host if loader.wait_kind == GPU_WAIT else consumer or " on the host"
        yield f"wait  {steady}{gaps or ' of the time'}{whose}; {tail}"
    if text := jobs.gpu_text(loader):
        yield f"GPU   {text}"
    if model := report.consumer:
        copy = "no copy to a device" if model.copy_ms is None else f"{number(model.copy_ms)} ms to copy the batch there"
        yield f"step  {number(model.step_ms)} ms for {model.model} on {model.device}, and {copy}"


def _history_lines(loader: LoaderReport, fancy: bool) -> Iterator[str]:
    marks, best = "▁▂▃▄▅▆▇█" if fancy else "_.-=+*#", max(moment.samples_per_s for moment in loader.timeline) or 1
    line = "".join(marks[round(moment.samples_per_s / best * (len(marks) - 1))] for moment in loader.timeline)
    yield f"pace  {line} up to {number(best)} samples/s, over {duration(loader.timeline[-1].at_s)}"
    waits = (f"{duration(wait.ms / 1000)} at {clock(wait.at_s)}" for wait in loader.longest_waits[:3])
    yield f"worst waits: {', '.join(waits)}"


def stage_rows(loader: LoaderReport, most: int, least_share: float) -> Iterator[tuple[str, str, Time, bool]]:
    """Each stage, largest first, and under it its part of the largest operations. The last says which it is."""
    operations = [operation for operation in loader.operations if (operation.share or 0) >= least_share][:most]
    for stage, time in sorted(loader.stages.items(), key=lambda item: -(item[1].share or 0)):
        if time.share is not None:
            yield stage, stage, time, False
            yield from (
                (operation.name, stage, operation, True) for operation in operations if operation.stage == stage
            )


def _stage_table(loader: LoaderReport, fancy: bool) -> Table:
    is_timed = any(time.ms_per_sample is not None for time in loader.stages.values())
    headers = ("ms/sample", "share", "", "on CPU", "queued", "blocked")
    shown = slice(None) if is_timed else slice(1, 3)
    table = new_table("<stage, operation", *headers[shown])
    longest = max(time.share or 0 for time in loader.stages.values()) or 1
    for name, stage, time, is_operation in stage_rows(loader, _MOST_OPERATIONS, _LEAST_SHARE):
        mark = ("█▒" if fancy else "#-")[is_operation]
        bar = Text(mark * round(_BAR_CELLS * (time.share or 0) / longest), STAGE_COLOURS[stage])
        cells: list[str | Text] = [number(time.ms_per_sample), percent(time.share), bar]
        cells += map(percent, time.split_shares())
        style = "dim" if is_operation else "bold" if stage == loader.bottleneck else ""
        table.add_row(clipped("  " * is_operation + name, _NAME_WIDTH), *cells[shown], style=style)
    return table


def process_table(loader: LoaderReport, most: int) -> Table:
    table = new_table("<process", "CPU", "queued", "read/s", "calls/s", "RSS", "PSS", "USS", "threads", "fds")
    consumer, *workers = loader.processes
    shown = workers
    if len(workers) > most:
        by_cpu = sorted(workers, key=lambda process: -(process.cpu_share or 0))
        shown = [*by_cpu[: most - 2], by_cpu[-1]]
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


def resource_lines(report: Report, loader: LoaderReport) -> Iterator[str]:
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


def other_loaders(report: Report, loader: LoaderReport) -> list[LoaderReport]:
    """Each on its worst rank."""
    worst = {other.name: other for other in reversed(report.loaders)}
    return [other for other in report.loaders if worst[other.name] is other and other.name != loader.name]


def others_table(report: Report, others: list[LoaderReport], most: int, width: int) -> Table:
    table = new_table("<other loaders (report --loader)", "workers", "batches", "samples/s", "lost", "<bottleneck")
    for other in others[:most]:
        name = sentences.name_with_rank(report, other)
        cells = [
            count(other.workers),
            count(other.batches),
            number(other.samples_per_s),
            duration(other.lost_s),
        ]
        table.add_row(clipped(name, max(34, width - 46)), *cells, other.bottleneck or MISSING)
    if len(others) > most:
        table.add_row(f"+{len(others) - most} more", style="dim")
    return table
