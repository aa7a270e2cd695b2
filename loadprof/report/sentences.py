"""The verdict, the caveats and the next step, in words."""

from __future__ import annotations

import functools
import itertools
import re
import shlex
from collections import Counter

from loadprof.analysis.results import GPU_WAIT, KEEPS_UP, LEAST_SHARE_OF_JOB, LoaderReport, Report, RunInfo
from loadprof.recording.events import WRAPPER_DATASET
from loadprof.report import jobs
from loadprof.units import number, percent, speedup

_STANDS_OUT = 2  # Ranks that are alike can fall on either side of the line between keeping up and lagging.
_WITHOUT = {
    "sampler": "an instant sampler",
    "read": "instant reads",
    "decode": "free decoding",
    "augment": "free transforms",
    "dataset": "free dataset code",
    "collate": "free collation",
    "ipc": "free transfer between processes",
    "pin": "free pinning",
    "startup": "workers that never restart",
}
_TUNED = ("per-sample-overhead", "many-tensors", "large-transfer")
_LINES_TARGETS = {"augment": "transforms", **{stage: stage for stage in ("dataset", "decode", "collate", "sampler")}}
_SUGGESTED = {"suggested_workers": "-j", "suggested_prefetch": "--prefetch"}
_SHORTEST_S = 0.5


def headline(report: Report, loader: LoaderReport) -> str:
    return _verdict(report, loader) + jobs.change_text(loader)


def _verdict(report: Report, loader: LoaderReport) -> str:
    several = len({other.name for other in report.loaders}) > 1
    subject = f"Loader {loader.name}" if several else "The loader"
    if report.run.verb == "attach" and loader.stacks is None:
        return "No verdict: the job's stacks could not be read, so this is only what its processes used."
    if loader.bottleneck is None or loader.max_speedup is None:
        return (
            f"No verdict: too little of {subject[0].lower()}{subject[1:]} was recorded to tell whether it is the limit."
        )
    peers = [other for other in report.loaders if other.name == loader.name]
    lagging = sum(map(jobs.lags, peers))
    who = "the GPU" if loader.wait_kind == GPU_WAIT else "the loop"
    waits = f"{who} waits for it {percent(loader.lost_share)} of the time"
    recorded = " recorded" * bool(report.job and report.job.missing_ranks)
    every = f"all {len(peers):,}{recorded} ranks" if len(peers) > 2 else f"both{recorded} ranks"
    if loader.bottleneck == KEEPS_UP:
        where = (f" on rank {loader.rank}" if lagging else f" on {every}") * (len(peers) > 1)
        gain = speedup(loader.max_speedup)
        return f"{subject} keeps up{where} and is not the limit: {waits}, so at most {gain} can be gained."
    gain = f"{_WITHOUT[loader.bottleneck]} would give at most {speedup(loader.max_speedup_from_bottleneck or 1)}"
    if not report.run.has_consumer:
        rate = number(loader.samples_per_s)
        return f"{subject} tops out at {rate} samples/s, and {loader.bottleneck} is the limit: {gain}."
    if several and (loader.lost_share_of_job or 0) < LEAST_SHARE_OF_JOB and not loader.phases:
        return (
            f"{subject} is limited by {loader.bottleneck}, but it is not the job's limit: "
            f"waiting for it takes {percent(loader.lost_share_of_job)} of the job."
        )
    whole = f", and a loader that kept up {speedup(loader.max_speedup)}" if loader.max_speedup < 20 else ""
    in_job = f" That wait is {percent(loader.lost_share_of_job)} of the job." if several else ""
    close = f", with {loader.close_second} too close behind to tell them apart" if loader.close_second else ""
    opening = f"{subject} is the limit"
    if len(peers) > 1:
        next_worst = max((one.lost_share or 0 for one in peers if one.rank != loader.rank), default=0)
        stands_out = lagging == 1 and (loader.lost_share or 0) >= _STANDS_OUT * next_worst
        is_slow = stands_out or any(one.id == "slow-rank" and one.rank == loader.rank for one in report.findings)
        host = f" ({loader.host})" if report.job and len(report.job.nodes) > 1 else ""
        some = every if lagging == len(peers) else f"{lagging:,} of {len(peers):,}{recorded} ranks"
        opening = f"{subject} on rank {loader.rank}{host} holds the job back" if is_slow else f"{opening} on {some}"
        waits = waits if is_slow else f"on rank {loader.rank}, {waits}"
    return f"{opening}, and {loader.bottleneck} is the cause{close}: {waits}; {gain}{whole}.{in_job}"


def all_clear(report: Report) -> str | None:
    judged = [loader for loader in report.loaders if loader.bottleneck]
    by_rank: Counter[int] = Counter()
    for loader in judged:
        if jobs.lags(loader) or any(map(jobs.lags, loader.phases)):
            by_rank[loader.rank] += loader.lost_share_of_job or 0  # type: ignore[assignment]
    lost = max(by_rank.values(), default=0)
    if (
        report.findings
        or report.run.verb != "run"
        or report.run.exit_status
        or not judged
        or (len({loader.name for loader in report.loaders}) == 1 and jobs.lags(judged[0]))
        or (report.job and report.job.missing_ranks)
        or lost >= LEAST_SHARE_OF_JOB
    ):
        return None
    return "All clear: no wait worth fixing, and no sign of leaks or wrong data."


def caveats(report: Report, loader: LoaderReport) -> list[str]:
    notes = list(jobs.gpu_caveats(loader))
    if loader.steady_state is False:
        notes.append("Epochs were too short for a steady state, so the figures include filling the pipeline.")
    elif (loader.samples or 0) < _SHORTEST_S * (loader.samples_per_s or 0):
        notes.append(f"The loader ran for under {_SHORTEST_S} s, so the figures are rough.")
    if loader.prefetched_by_thread:
        notes.append("A background thread iterates this loader. The wait is that of the loop that it feeds.")
    if _is_cached(loader):
        notes.append(f"{percent(loader.page_cache_share)} of reads came from the page cache, which flatters storage.")
    if loader.inner_loaders:
        notes.append(f"Its dataset iterates {', '.join(loader.inner_loaders)}, whose stages are counted there.")
    if loader.stacks:
        points = f"{100 / loader.stacks**0.5:.0f}"
        notes.append(f"Shares are good to about {points} points; more --seconds narrows that.")
    if report.run.stopped:
        notes.append(f"loadprof stopped the command {report.run.stopped}.")
    return [*report.notes, *notes]


def command_again(run: RunInfo, *options: str, verb: str = "run") -> str:
    target = [run.target or "python train.py"] if run.target or run.is_command else []
    if "-j" in options and not run.is_command:
        target = [re.sub(r"(^| )-j \d+", "", text).strip() for text in target]
    target = list(filter(None, target))
    return " ".join(["loadprof", verb, *([*options, "--", *target] if run.is_command else [*target, *options])])


def report_again(run: RunInfo) -> str:
    return f"loadprof report {shlex.join(run.folders)}"


def name_with_rank(report: Report, loader: LoaderReport) -> str:
    return f"{loader.name} (rank {loader.rank})" if any(other.rank for other in report.loaders) else loader.name


def next_step(report: Report, loader: LoaderReport) -> tuple[str, str]:
    """A command, and what it would show."""
    run = report.run
    lagging = [other for other in report.loaders if other is not loader and other.bottleneck not in (None, KEEPS_UP)]
    node = next((node for node in report.job.nodes if node.host == loader.host), None) if report.job else None
    cpus = int((node.cpus / len(node.ranks) if node and node.cpus else report.machine.allowed_cpus) or 1)

    again = functools.partial(command_again, run)
    if run.verb == "attach" and loader.stacks is None:
        return again(), "needs no rights"
    if loader.bottleneck == KEEPS_UP and lagging:
        return (
            f"{report_again(run)} --loader {shlex.quote(name_with_rank(report, lagging[0]))}",
            "a loader that does lag",
        )
    if loader.bottleneck == "startup" and not loader.persistent_workers:
        return again("--persistent-workers"), "keep the workers between epochs"
    own = (finding.evidence for finding in report.findings if finding.loader == loader.name)
    for evidence, (key, option) in itertools.product(own, _SUGGESTED.items()):
        if key in evidence:
            return again(option, str(evidence[key])), "try that fix"
    read = loader.stages["read"]
    if loader.bottleneck == "read" and (read.blocked_ms_per_sample or 0) > (read.cpu_ms_per_sample or 0):
        return again("-j", str(max(2, 2 * loader.workers))), "overlap more reads"
    if loader.bottleneck == "ipc" and (loader.stages["ipc"].share or 0) > 1 - 1 / max(2, loader.workers):
        return again("-j", "0"), "see whether the workers are worth their IPC"
    can_add_workers = loader.bottleneck not in (None, KEEPS_UP, "sampler", "ipc", "pin", "startup")
    if can_add_workers and loader.workers < cpus and loader.dataset != WRAPPER_DATASET:
        return again("-j", str(min(cpus, max(2, 2 * loader.workers)))), "use more of the CPUs"
    has_remedy = loader.bottleneck == "decode" or any(finding.id in _TUNED for finding in report.findings)
    if has_remedy and run.verb == "run" and loader.backend == "torch":
        return again(verb="tune"), "try fixes, and prove the best"
    if target := _LINES_TARGETS.get(loader.bottleneck or ""):
        return again("--target", target, verb="lines"), "name the line"
    if not run.is_command and not run.cold and _is_cached(loader):
        return again("--cold"), "measure the storage too"
    if not run.has_consumer:
        return "loadprof run -- python train.py", "see whether your real job waits for it"
    return f"{report_again(run)} --json -", "every figure"


def _is_cached(loader: LoaderReport) -> bool:
    return (loader.page_cache_share or 0) > 0.5
