"""The verdict, the caveats and the next step, in words."""

from __future__ import annotations

import re
import shlex

from loadprof.analysis.results import KEEPS_UP, LEAST_SHARE_OF_JOB, LoaderReport, Report
from loadprof.recording.events import WRAPPER_DATASET
from loadprof.units import number, percent, speedup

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
_LINES_TARGETS = {"augment": "transforms", **{stage: stage for stage in ("dataset", "decode", "collate", "sampler")}}
_SHORTEST_S = 0.5


def headline(report: Report, loader: LoaderReport) -> str:
    several = len(report.loaders) > 1
    subject = f"Loader {loader.name}" if several else "The loader"
    if report.run.verb == "attach" and loader.stacks is None:
        return "No verdict: the job's stacks could not be read, so this is only what its processes used."
    if loader.bottleneck is None or loader.max_speedup is None:
        return (
            f"No verdict: too little of {subject[0].lower()}{subject[1:]} was recorded to tell whether it is the limit."
        )
    waits = f"the loop waits for it {percent(loader.lost_share)} of the time"
    if loader.bottleneck == KEEPS_UP:
        return (
            f"{subject} keeps up and is not the limit: {waits}, so at most {speedup(loader.max_speedup)} can be gained."
        )
    gain = f"{_WITHOUT[loader.bottleneck]} would give at most {speedup(loader.max_speedup_from_bottleneck or 1)}"
    if not report.run.has_consumer:
        rate = number(loader.samples_per_s)
        return f"{subject} tops out at {rate} samples/s, and {loader.bottleneck} is the limit: {gain}."
    if several and (loader.lost_share_of_job or 0) < LEAST_SHARE_OF_JOB:
        return (
            f"{subject} is limited by {loader.bottleneck}, but it is not the job's limit: "
            f"waiting for it takes {percent(loader.lost_share_of_job)} of the job."
        )
    whole = f", and a loader that kept up {speedup(loader.max_speedup)}" if loader.max_speedup < 20 else ""
    in_job = f" That wait is {percent(loader.lost_share_of_job)} of the job." if several else ""
    close = f", with {loader.close_second} too close behind to tell them apart" if loader.close_second else ""
    return f"{subject} is the limit, and {loader.bottleneck} is the cause{close}: {waits}; {gain}{whole}.{in_job}"


def all_clear(report: Report) -> str | None:
    judged = [loader for loader in report.loaders if loader.bottleneck]
    lost = sum(loader.lost_share_of_job or 0 for loader in judged if loader.bottleneck != KEEPS_UP)
    if (
        report.findings
        or report.run.verb != "run"
        or report.run.exit_status
        or not judged
        or lost >= LEAST_SHARE_OF_JOB
    ):
        return None
    return "All clear: no wait worth fixing, and no sign of leaks or wrong data."


def caveats(report: Report, loader: LoaderReport) -> list[str]:
    notes = []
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
        notes.append(f"Shares are good to about {points} points; more --seconds narrows that. See also flame.svg.")
    if report.run.stopped:
        notes.append(f"loadprof stopped the command {report.run.stopped}.")
    return [*report.notes, *notes]


def next_step(report: Report, loader: LoaderReport) -> tuple[str, str]:
    """A command, and what it would show."""
    run = report.run
    lagging = [other for other in report.loaders if other is not loader and other.bottleneck not in (None, KEEPS_UP)]
    cpus = int(report.machine.allowed_cpus or 1)

    def again(*options: str, verb: str = "run") -> str:
        target = [run.target or "python train.py"] if run.target or run.is_command else []
        if "-j" in options and not run.is_command:
            target = [re.sub(r"(^| )-j \d+", "", text).strip() for text in target]
        target = list(filter(None, target))
        return " ".join(["loadprof", verb, *([*options, "--", *target] if run.is_command else [*target, *options])])

    if run.verb == "attach" and loader.stacks is None:
        return again(), "needs no rights"
    if loader.bottleneck == KEEPS_UP and lagging:
        return (
            f"loadprof report {shlex.quote(run.folder)} --loader {shlex.quote(lagging[0].name)}",
            "a loader that does lag",
        )
    if loader.bottleneck == "startup" and not loader.persistent_workers:
        return again("--persistent-workers"), "keep the workers between epochs"
    read = loader.stages["read"]
    if loader.bottleneck == "read" and (read.blocked_ms_per_sample or 0) > (read.cpu_ms_per_sample or 0):
        return again("-j", str(max(2, 2 * loader.workers))), "overlap more reads"
    if loader.bottleneck == "ipc" and (loader.stages["ipc"].share or 0) > 1 - 1 / max(2, loader.workers):
        return again("-j", "0"), "see whether the workers are worth their IPC"
    can_add_workers = loader.bottleneck not in (None, KEEPS_UP, "sampler", "ipc", "pin", "startup")
    if can_add_workers and loader.workers < cpus and loader.dataset != WRAPPER_DATASET:
        return again("-j", str(min(cpus, max(2, 2 * loader.workers)))), "use more of the CPUs"
    if target := _LINES_TARGETS.get(loader.bottleneck or ""):
        return again("--target", target, verb="lines"), "name the line"
    if not run.is_command and not run.cold and _is_cached(loader):
        return again("--cold"), "measure the storage too"
    if not run.has_consumer:
        return "loadprof run -- python train.py", "see whether your real job waits for it"
    return f"loadprof report {shlex.quote(run.folder)} --json -", "every figure"


def _is_cached(loader: LoaderReport) -> bool:
    return (loader.page_cache_share or 0) > 0.5
