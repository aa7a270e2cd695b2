"""What is said about ranks, phases and GPUs, in words and in rows that every format shares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from loadprof.analysis.results import GPU_WAIT, KEEPS_UP, JobReport, LoaderReport, Node, Phase, RankRow
from loadprof.analysis.verdict import LEAST_LOST_SHARE
from loadprof.units import MISSING, clock, count, duration, number, percent, size

_MOST_RANGES = 6
_IDLE_GPU = 0.7


class Grid(NamedTuple):
    """Columns of text have a header that is empty or starts with `<`."""

    headers: tuple[str, ...]
    rows: list[tuple[str, ...]]
    marked: int | None = None  # The row that matters most.
    more: str = ""


def ranges_of(numbers: Iterable[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return ", ".join(texts[:_MOST_RANGES]) + ", ..." * (len(texts) > _MOST_RANGES)


def lags(row: RankRow | Phase | LoaderReport) -> bool:
    return row.bottleneck not in (None, KEEPS_UP)


def rank_grid(job: JobReport, shown_rank: int, most: int) -> Grid:
    """Of too many, the worst, and then the median and the best."""
    rows = job.by_rank
    if len(rows) > most:
        by_wait = sorted(rows, key=lambda row: (row.rank != shown_rank, -(row.lost_share or 0)))
        worst = max(1, sum(map(lags, by_wait[: most - 2])))
        rows = [*by_wait[:worst], by_wait[max(worst, len(rows) // 2 - 1)], by_wait[-1]]
    cells = [
        (
            *(str(row.rank), row.host or MISSING, count(row.workers), count(row.batches)),
            *(number(row.samples_per_s), percent(row.lost_share), row.bottleneck or MISSING),
        )
        for row in rows
    ]
    more = f"The worst, the median and the best of {len(job.by_rank):,} ranks." * (len(rows) < len(job.by_rank))
    marked = next((at for at, row in enumerate(rows) if row.rank == shown_rank and lags(row)), None)
    return Grid(("rank", "<host", "workers", "batches", "samples/s", "wait", "<bottleneck"), list(cells), marked, more)


def node_grid(job: JobReport, most: int) -> Grid:
    """Nodes that are alike share a row. The most crowded come first."""

    def kind(node: Node) -> tuple[float, int, float]:
        return -node.workers / (node.cpus or 1e9), node.workers, node.cpus or 0

    rows: list[tuple[str, ...]] = []
    for _, alike in groupby(sorted(job.nodes, key=kind), kind):
        first, *others = nodes = list(alike)
        hosts = (first.host or MISSING) + f" and {len(others):,} more" * bool(others)
        cpus = (MISSING, MISSING) if not first.cpus else (f"{first.cpus:g}", number(first.workers / first.cpus))
        rows.append((hosts, ranges_of(rank for node in nodes for rank in node.ranks), count(first.workers), *cpus))
    more = f"And {count(len(rows) - most, 'other kind')} of node." * (len(rows) > most)
    return Grid(("<node", "<ranks", "workers", "CPUs", "workers per CPU"), rows[:most], None, more)


def phase_grid(loader: LoaderReport) -> Grid:
    rows: list[tuple[str, ...]] = [
        (
            *(f"{clock(phase.from_s)} to {clock(phase.until_s)}", count(phase.batches), number(phase.samples_per_s)),
            *(percent(phase.lost_share), phase.bottleneck or MISSING, "<- the other figures" * phase.is_shown),
        )
        for phase in loader.phases
    ]
    marked = next(at for at, phase in enumerate(loader.phases) if phase.is_shown)
    return Grid(("<the pace changed", "batches", "samples/s", "wait", "<bottleneck", ""), rows, marked)


def change_text(loader: LoaderReport) -> str:
    """Which part of the run the verdict is about, and what lies next to it."""
    if not loader.phases:
        return ""
    at, shown = next((at, phase) for at, phase in enumerate(loader.phases) if phase.is_shown)
    other = loader.phases[at - 1 if at else 1]
    state = "was the limit" if other.bottleneck is None else f"was limited by {other.bottleneck}"
    state = "kept up" if other.bottleneck == KEEPS_UP or other.lost_share < LEAST_LOST_SHARE else state
    when = f"from {clock(shown.from_s)} on; before" if at else f"until {clock(shown.until_s)}; afterwards"
    if 0 < at < len(loader.phases) - 1:
        when = f"from {clock(shown.from_s)} to {clock(shown.until_s)}; before"
    rates = f"{number(other.samples_per_s)} samples/s against {number(shown.samples_per_s)}"
    return f" That is {when}, it {state}, at {rates}."


def missing_text(job: JobReport | None) -> Iterator[str]:
    if job and job.missing_ranks:
        yield (
            f"The job has {job.ranks:,} ranks, but nothing was recorded of rank {ranges_of(job.missing_ranks)}, so the "
            "slow one may be missing. If other nodes saved their own runs, give `loadprof report` all the folders."
        )


def gpu_text(loader: LoaderReport) -> str | None:
    if (gpu := loader.gpu) is None:
        return None
    pinned = "pinned" if (gpu.pinned_share or 0) > 0.5 else "not pinned"
    copy = (
        f"{size(gpu.copy_bytes)} ({pinned}) in {duration(gpu.copy_ms / 1000)}" if gpu.copy_ms is not None else MISSING
    )
    use = f"busy {percent(gpu.busy_share)}, {size(gpu.memory_bytes)} used"
    return f"cuda:{gpu.index}, {gpu.name}: {use}; copy per step {copy}"


def gpu_caveats(loader: LoaderReport) -> Iterator[str]:
    if (gpu := loader.gpu) is None:
        return
    if loader.wait_kind != GPU_WAIT:
        yield "Too few batches were watched on the GPU, so the wait is the host's: the most that the GPU sat idle."
    elif loader.bottleneck == KEEPS_UP and gpu.busy_share is not None and gpu.busy_share < _IDLE_GPU:
        yield f"The GPU is busy only {percent(gpu.busy_share)} of the time, but it idles in the step, not in next()."
    copy_share = (gpu.copy_ms or 0) / 1000 * (loader.samples_per_s or 0) * (loader.batches or 0) / (loader.samples or 1)
    if copy_share >= LEAST_LOST_SHARE:
        cure = "Send uint8, or copy on a stream of its own" if (gpu.pinned_share or 0) > 0.5 else "Set pin_memory=True"
        yield f"Copying to the GPU takes {percent(min(1, copy_share))} of a step. {cure}."
