"""The report on one screen. Piped, it is plain ASCII."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from loadprof.analysis.results import KEEPS_UP, Finding, LoaderReport, Overhead, ProcessUsage, Report, Time
from loadprof.messages import printable
from loadprof.report import sentences
from loadprof.report.units import MISSING, count, duration, number, percent, size

_STAGE_COLOURS = {
    "sampler": "bright_black",
    "read": "blue",
    "decode": "dark_orange",
    "augment": "green",
    "dataset": "cyan",
    "collate": "yellow",
    "ipc": "magenta",
    "pin": "red",
    "startup": "bright_blue",
}
_BAR_CELLS = 16
_NAME_WIDTH = 28
_MOST_OPERATIONS = 8
_MOST_WORKERS = 4
_MOST_OTHER_LOADERS = 4
_MOST_FINDINGS = 3
_LEAST_SHARE = 0.01


def show(report: Report, loader: LoaderReport, stream: TextIO) -> None:
    console = Console(file=stream, highlight=False, markup=False, emoji=False, width=None if stream.isatty() else 120)
    fancy = console.is_terminal and console.encoding.startswith("utf")

    def line(text: str = "", style: str = "") -> None:
        # On a terminal, wrap at words. In a file, keep paths and sentences whole for grep.
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    line(sentences.headline(report, loader), "bold green" if loader.bottleneck == KEEPS_UP else "bold")
    if report.run.exit_status:
        line(f"The run ended early, with exit status {report.run.exit_status}. This covers what came before.", "red")
    for finding in report.findings[:_MOST_FINDINGS]:
        line(finding_text(finding), "red")
    if len(report.findings) > _MOST_FINDINGS:
        line(f"... and {len(report.findings) - _MOST_FINDINGS} more in report.json", "red")
    line()
    for text in _loader_lines(report, loader):
        line(text)
    line()
    _print_table(console, _stage_table(loader, fancy))
    line()
    _print_table(console, _process_table(loader))
    for text in _resource_lines(report, loader):
        line(text)
    if others := [other for other in report.loaders if other is not loader]:
        line()
        _print_table(console, _others_table(others, several_ranks=_has_ranks(report)))
    line()
    for note in sentences.caveats(report, loader):
        line(note, "dim")
    overhead = _overhead_text(report.overhead)
    console.print(
        Text(printable(f"loadprof's own overhead: {overhead}. Saved in {report.run.folder}"), "dim"),
        soft_wrap=True,
    )
    command, purpose = sentences.next_step(report, loader)
    console.print(Text.assemble("Next: ", (printable(command), "bold"), (f"  # {purpose}", "dim")), soft_wrap=True)


def _overhead_text(overhead: Overhead) -> str:
    if overhead.probe_ms is None:
        return MISSING
    spent = duration((overhead.probe_ms + (overhead.sampler_ms or 0)) / 1000)
    # In a run of a few milliseconds, the share only shows how short it was.
    return f"{overhead.share:.1%} ({spent} of CPU)" if overhead.share and overhead.share < 0.2 else f"{spent} of CPU"


def finding_text(finding: Finding) -> str:
    return f"{finding.id}: {finding.message} {finding.fix}"


def _print_table(console: Console, table: Table) -> None:
    for segments in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        text.rstrip()
        console.print(text, soft_wrap=True)


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False, header_style="dim")
    table.add_column(first, no_wrap=True, overflow="crop")
    for header in others:
        table.add_column(header, justify="right" if header else "left", no_wrap=True, overflow="crop")
    return table


def _has_ranks(report: Report) -> bool:
    return len({loader.rank for loader in report.loaders}) > 1


def _loader_lines(report: Report, loader: LoaderReport) -> Iterator[str]:
    rank = f" (rank {loader.rank})" if _has_ranks(report) else ""
    method = f" ({loader.start_method})" if loader.start_method else ""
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


def _stage_table(loader: LoaderReport, fancy: bool) -> Table:
    table = _table("stage, operation", "ms/sample", "share", "", "on CPU", "queued", "blocked")
    stages = {stage: time for stage, time in loader.stages.items() if time.share is not None}
    longest = max((time.share or 0 for time in stages.values()), default=0) or 1
    operations = [operation for operation in loader.operations if (operation.share or 0) >= _LEAST_SHARE]

    def add(name: str, time: Time, stage: str, style: str) -> None:
        parts = (time.cpu_ms_per_sample, time.cpu_wait_ms_per_sample, time.blocked_ms_per_sample)
        shares = [part / time.ms_per_sample if part is not None and time.ms_per_sample else None for part in parts]
        is_stage = name == stage
        mark = ("█" if is_stage else "▒") if fancy else ("#" if is_stage else "-")
        bar = Text(mark * round(_BAR_CELLS * (time.share or 0) / longest), _STAGE_COLOURS[stage])
        cells = [number(time.ms_per_sample), percent(time.share)]
        table.add_row(_clipped(name, _NAME_WIDTH), *cells, bar, *map(percent, shares), style=style)

    for stage, time in sorted(stages.items(), key=lambda item: -(item[1].share or 0)):
        add(stage, time, stage, "bold" if stage == loader.bottleneck else "")
        for operation in operations[:_MOST_OPERATIONS]:
            if operation.stage == stage:
                add(f"  {operation.name}", operation, stage, "dim")
    return table


def _clipped(text: str, width: int) -> Text:
    text = printable(text)
    return Text(text if len(text) <= width else f"{text[: width - 3]}...")


def _process_table(loader: LoaderReport) -> Table:
    table = _table("process", "CPU", "queued", "read/s", "calls/s", "RSS", "PSS", "USS", "threads", "fds")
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
    table = _table("other loaders (report --loader)", "workers", "batches", "samples/s", "lost", "bottleneck")
    for other in others[:_MOST_OTHER_LOADERS]:
        name = f"{other.name} (rank {other.rank})" if several_ranks else other.name
        cells = [
            count(other.workers),
            count(other.batches),
            number(other.samples_per_s),
            duration(other.lost_s),
        ]
        table.add_row(_clipped(name, 34), *cells, other.bottleneck or MISSING)
    if len(others) > _MOST_OTHER_LOADERS:
        table.add_row(f"+{len(others) - _MOST_OTHER_LOADERS} more", style="dim")
    return table
