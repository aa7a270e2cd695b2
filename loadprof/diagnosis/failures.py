"""Findings for a loader that failed: a bad file, a dead worker, full shared memory."""

from __future__ import annotations

import signal

from loadprof.analysis.results import Finding
from loadprof.recording import events
from loadprof.recording.reader import Recording

SHARED_MEMORY_FIX = (
    "Lower the batch size, workers or prefetch, or enlarge /dev/shm "
    "(docker run --shm-size=8g; in Kubernetes, an emptyDir with medium: Memory)."
)
_MOST_BAD_FILES, _MOST_NAMED_FILES = 20, 5
_FIXES_BY_SIGNAL = {
    "SIGKILL": "If nobody killed it, the kernel did for lack of memory: use fewer workers, or ask for more memory.",
    "SIGBUS": f"Most often /dev/shm is full. {SHARED_MEMORY_FIX}",
}
_CRASH_FIX = "Run with no workers (-j 0) and PYTHONFAULTHANDLER=1 to see where it happens."


def find_failures(recording: Recording) -> list[Finding]:
    ranks = {loader.loader: loader.rank for loader in recording.all(events.Loader)}
    failures = recording.all(events.Failure)
    findings = [_worker_died(death, ranks.get(death.loader, 0)) for death in recording.all(events.Death)]
    if full := next((failure for failure in failures if failure.out_of_shared_memory), None):
        message = "A worker ran out of shared memory for its batch."
        findings.append(Finding("shm-limit", "error", ranks.get(full.loader, 0), message, SHARED_MEMORY_FIX))
    by_path = {failure.path: failure for failure in failures if failure.path}
    for path, failure in list(by_path.items())[:_MOST_BAD_FILES]:
        findings.append(
            Finding(
                id="bad-sample",
                severity="error",
                rank=ranks.get(failure.loader, 0),
                message=f"{path} could not be loaded ({failure.exception}: {failure.reason}).",
                fix="Repair the file, or take it out of the dataset.",
                evidence={"path": path, "exception": failure.exception, "worker": failure.worker},
            )
        )
    truncated = sorted({event.path for event in recording.all(events.Truncated)})
    return findings + ([_truncated(truncated)] if truncated else [])


def _truncated(paths: list[str]) -> Finding:
    more = f", and {len(paths) - _MOST_NAMED_FILES:,} more in report.json" if len(paths) > _MOST_NAMED_FILES else ""
    message = f"Truncated, and loaded with the missing part blank: {', '.join(paths[:_MOST_NAMED_FILES])}{more}."
    return Finding("bad-sample", "warning", 0, message, "Fetch those files again.", {"path": paths[0], "paths": paths})


def _worker_died(death: events.Death, rank: int) -> Finding:
    name = next((known.name for known in signal.Signals if known == death.signal), f"signal {death.signal}")
    return Finding(
        id="worker-died",
        severity="error",
        rank=rank,
        message=f"Worker {death.worker} (pid {death.pid}) was killed by {name}.",
        fix=_FIXES_BY_SIGNAL.get(name, _CRASH_FIX),
        evidence={"worker": death.worker, "pid": death.pid, "signal": name},
    )
