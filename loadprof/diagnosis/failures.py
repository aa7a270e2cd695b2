"""Findings for a loader that failed: a bad sample, a dead or hung worker, a rank that ran out."""

from __future__ import annotations

import signal
from collections import Counter
from collections.abc import Iterator

from loadprof.analysis.results import Finding
from loadprof.diagnosis.job import Job, Subject
from loadprof.diagnosis.names import ERROR, INFO, WARNING
from loadprof.recording import events
from loadprof.recording.evidence_events import Progress, Recovered, SharedOffset, Stuck, Unpicklable
from loadprof.units import count, duration, size

SHARED_MEMORY_FIX = (
    "Lower the batch size, workers or prefetch, or enlarge /dev/shm "
    "(docker run --shm-size=8g; in Kubernetes, an emptyDir with medium: Memory)."
)
_MOST_BAD_FILES, _MOST_NAMED = 20, 5
_FIXES_BY_SIGNAL = {
    "SIGKILL": "If nobody killed it, the kernel did for lack of memory: use fewer workers, or ask for more memory.",
    "SIGBUS": f"Most often /dev/shm is full, or a mapped file was cut short. {SHARED_MEMORY_FIX}",
    "SIGTERM": "Something outside stopped it, such as a scheduler at its time or memory limit. Its log says why.",
}
_CRASH_FIX = "Native code crashed. Load those samples by themselves to find the bad one, then repair or skip it."
_SIGNAL_NAMES = {int(known): known.name for known in signal.Signals}


def find_failures(job: Job) -> list[Finding]:
    findings = [finding for peers in job.peers if (finding := _uneven_ranks(job, peers))]
    for subject in job.subjects.values():
        findings += [*_hangs(job, subject), *_unpicklable(subject), *_bad_samples(subject)]
        findings += _out_of_shared_memory(job, subject) or [
            _worker_died(job, subject, death.worker, death.pid, death.signal) for death in subject.all(events.Death)[:1]
        ]
    if not any(finding.severity == ERROR for finding in findings):
        findings += _cut_off(job)
    truncated = sorted({event.path for event in job.recording.all(events.Truncated)})
    return findings + ([_truncated(truncated)] if truncated else [])


def _bad_samples(subject: Subject) -> Iterator[Finding]:
    """An error in the very first fetches, about no file, is more likely the code's than a sample's."""
    if subject.all(SharedOffset):
        return
    failures = {
        failure.path or failure.index: failure
        for failure in subject.all(events.Failure)
        if not failure.out_of_shared_memory
        and not failure.in_sending
        and (failure.reason or (subject.measured and (failure.index is not None or failure.site)))
    }
    for failure in list(failures.values())[:_MOST_BAD_FILES]:
        sample = "A sample" if failure.index is None else f"Sample {failure.index}"
        name = f"{failure.path} ({sample.lower()})" if failure.path and failure.index is not None else failure.path
        reason = f": {failure.reason}" if failure.reason else ""
        yield subject.finding(
            "bad-sample",
            ERROR,
            f"{name or sample} could not be loaded ({failure.exception}{reason}).",
            f"Repair {'the file' if failure.path else 'it'}, or take it out of the dataset.",
            failure.site,
            index=failure.index,
            path=failure.path,
            exception=failure.exception,
            worker=failure.worker,
        )


def _truncated(paths: list[str]) -> Finding:
    more = f", and {len(paths) - _MOST_NAMED:,} more in report.json" if len(paths) > _MOST_NAMED else ""
    message = f"Truncated, and loaded with the missing part blank: {', '.join(paths[:_MOST_NAMED])}{more}."
    return Finding("bad-sample", WARNING, 0, message, "Fetch those files again.", {"path": paths[0], "paths": paths})


def _unpicklable(subject: Subject) -> Iterator[Finding]:
    for part in subject.all(Unpicklable)[:1]:
        yield subject.finding(
            "unpicklable",
            ERROR,
            f"{part.path} is {part.kind}, which cannot be pickled for workers that start by "
            f"{subject.settings.start_method}.",
            "Use a function or class from the top level of a module, or functools.partial. "
            "Open files and make locks in the worker, on first use.",
            part.site,
            path=part.path,
        )
    for failure in subject.all(events.Failure):
        if failure.in_sending and not failure.out_of_shared_memory:
            message = f"Worker {failure.worker} could not pickle a batch ({failure.exception}), so it never arrives."
            fix = "Return only tensors, arrays and plain values. If descriptors ran out, raise `ulimit -n`."
            yield subject.finding("unpicklable", ERROR, message, fix, failure.site, path="batch")
            return


def _out_of_shared_memory(job: Job, subject: Subject) -> list[Finding]:
    machine = job.report.machine
    ipc = subject.report.ipc if subject.report else None
    each = ipc.shared_bytes_per_batch if ipc else None
    needed = each and each * job.batches_in_flight(subject)
    is_tight = max(needed or 0, machine.shm_peak_bytes or 0) > (machine.shm_total_bytes or float("inf")) / 2
    bus_error = any(_SIGNAL_NAMES.get(death.signal) == "SIGBUS" for death in subject.all(events.Death))
    if not any(failure.out_of_shared_memory for failure in subject.all(events.Failure)) and not (
        bus_error and is_tight
    ):
        return []
    room = f" /dev/shm holds {size(machine.shm_total_bytes)}" if machine.shm_total_bytes else ""
    flight = f", and batches in flight need up to {size(needed)}" if room and needed else ""
    message = f"A worker ran out of shared memory for its batch.{room}{flight}{'.' * bool(room)}"
    evidence = {"bytes_in_flight": needed, "shm_total_bytes": machine.shm_total_bytes}
    return [subject.finding("shm-limit", ERROR, message, SHARED_MEMORY_FIX, subject.built_at, **evidence)]


def _progress_of(subject: Subject, pid: int) -> Progress | None:
    return next((progress for progress in subject.all(Progress) if progress.pid == pid), None)


def _samples_text(progress: Progress | None) -> str:
    if not progress or not progress.indices:
        return ""
    if progress.index is not None:
        return f" while loading sample {progress.index}"
    listed = ", ".join(map(str, progress.indices[:_MOST_NAMED])) + ", ..." * (len(progress.indices) > _MOST_NAMED)
    return f" {'while loading' if progress.is_fetching else 'after'} the batch of samples {listed}"


def _worker_died(
    job: Job, subject: Subject, worker: int | None, pid: int, number: int, with_job: bool = False
) -> Finding:
    name, progress = _SIGNAL_NAMES.get(number, f"signal {number}"), _progress_of(subject, pid)
    lives = [process for process in (subject.data.consumer, *subject.data.workers) if process and process.pid == pid]
    looks = [(look.at_ns, look.rss_bytes) for process in lives for look in job.looks.get(process, [])]
    looks += [(look.at_ns, look.rss_bytes) for process in lives for look in job.levels[process]]
    rss = max((look for look in looks if look[1]), default=(0, None))[1]
    who = "The main process" if worker is None else f"Worker {worker}"
    fate = f"was cut off when {name} ended the job" if with_job and worker is not None else f"was killed by {name}"
    memory = f" It had {size(rss)} of memory shortly before." if rss else ""
    return subject.finding(
        "worker-died",
        ERROR,
        f"{who} (pid {pid}) {fate}{',' * with_job * bool(_samples_text(progress))}{_samples_text(progress)}.{memory}",
        _FIXES_BY_SIGNAL.get(name, _CRASH_FIX),
        progress.crashed_at if progress else None,
        worker=worker,
        pid=pid,
        signal=name,
        indices=progress.indices if progress and progress.indices else None,
        index=progress.index if progress else None,
        rss_bytes=rss,
    )


def _cut_off(job: Job) -> list[Finding]:
    """A signal to the whole job leaves no consumer to tell of it. A crash outside the loader is not ours to explain."""
    number = (job.report.run.exit_status or 0) - 128
    if any(end.was_terminated and 0 < end.status < 128 for end in job.recording.all(events.Exited)):
        number = signal.SIGTERM.value  # torchrun passes it on, and then exits with 1.
    name = _SIGNAL_NAMES.get(number)
    last = [(subject, progress) for subject in job.subjects.values() for progress in subject.all(Progress)]
    in_main = [(subject, progress) for subject, progress in last if progress.worker is None and progress.is_fetching]
    in_workers = [entry for entry in last if entry[1].worker is not None and name in ("SIGTERM", "SIGKILL")]
    found = sorted(in_main + in_workers, key=lambda entry: not entry[1].is_fetching)
    if name in (None, "SIGINT", "SIGPIPE") or not found:
        return []
    subject, progress = found[0]
    finding = _worker_died(job, subject, progress.worker, progress.pid, number, with_job=True)
    finding.evidence["workers"] = [vars(other) for _, other in found if other.loader == progress.loader]
    return [finding]


def _hangs(job: Job, subject: Subject) -> Iterator[Finding]:
    if not subject.all(Stuck):
        return
    recovered = Counter(event.pid for event in subject.all(Recovered))
    times = Counter(stuck.pid for stuck in subject.all(Stuck))
    last = {stuck.pid: stuck for stuck in subject.all(Stuck) if times[stuck.pid] > recovered[stuck.pid]}
    if not last:
        return
    stuck = next(iter(last.values()))
    progress = next((seen for seen in reversed(subject.all(Progress)) if seen.pid == stuck.pid), None)
    stacks = {worker: stack for seen in last.values() for worker, stack in seen.stacks}
    usual = f", where a batch usually takes {duration(stuck.usual_ns / 1e9)}" if stuck.usual_ns else ""
    line = f" It is at `{stuck.site[2]}`." if stuck.site and stuck.site[2] else ""
    others = f" So did {count(len(last) - 1, 'other')}." if len(last) > 1 else ""
    yield subject.finding(
        "hang",
        INFO if job.report.run.exit_status == 0 else ERROR,  # The job did without that batch.
        f"Worker {stuck.worker} stopped{_samples_text(progress)}, and made no progress for "
        f"{duration(stuck.stuck_ns / 1e9)} or more{usual}.{line}{others}",
        "A lock, thread pool, event loop or connection made before the fork does not work after it: make it in the "
        "worker, or use multiprocessing_context='spawn', which starts slower. Give network reads a timeout.",
        stuck.site,
        worker=stuck.worker,
        workers=sorted(seen.worker for seen in last.values()),
        index=progress.index if progress else None,
        indices=progress.indices if progress and progress.indices else None,
        stacks={str(worker): stack for worker, stack in sorted(stacks.items())},
    )


def _uneven_ranks(job: Job, peers: list[Subject]) -> Finding | None:
    """In the first epoch that some rank finished with fewer batches than another had."""
    training = [peer for peer in peers if peer.trains]
    counts = {peer: _batches_by_epoch(peer) for peer in training}
    ends = {peer: _finished_epochs(peer) for peer in training}
    for epoch in sorted({epoch for own in ends.values() for epoch in own}):
        finished = [peer for peer in training if epoch in ends[peer]]
        short = min(finished, key=lambda peer: counts[peer][epoch], default=None)
        most = max(by_epoch[epoch] for by_epoch in counts.values())
        if short and counts[short][epoch] < most:
            return short.finding(
                "uneven-ranks",
                WARNING if job.report.run.exit_status == 0 else ERROR,
                f"Rank {short.settings.rank} ran out after {count(counts[short][epoch], 'batch')}, while another had "
                f"{most:,} or more. The others then wait for it in their next collective call.",
                "Give every rank the same number of batches, by dropping or repeating a few samples, "
                "or run the loop under DistributedDataParallel's join().",
                short.iterates_at,
                epoch=epoch,
                batches_by_rank={str(peer.settings.rank): counts[peer][epoch] for peer in training},
            )
    return None


def _finished_epochs(subject: Subject) -> set[int]:
    batches = subject.data.tables["batches"]
    return set(map(int, batches["epoch"][batches["samples"] == 0]))


def _batches_by_epoch(subject: Subject) -> Counter[int]:
    """A rank that was killed has not written its last batches down, but its workers had posted them."""
    batches = subject.data.tables["batches"]
    delivered = Counter(map(int, batches["epoch"][batches["samples"] != 0]))
    folded = subject.data.tables["folded"]
    for epoch, number in zip(folded["epoch"].tolist(), folded["batches"].tolist(), strict=True):
        delivered[int(epoch)] += int(number)
    finished = _finished_epochs(subject)
    delivered.update(dict.fromkeys(finished, 0))  # An epoch may have had no batch.
    fetched: Counter[int] = Counter()
    for progress in {progress.pid: progress for progress in subject.all(Progress)}.values():
        fetched[progress.epoch] += progress.batches * (progress.epoch not in finished)
    for epoch, number in fetched.items():
        delivered[epoch] = max(delivered[epoch], number)
    return delivered
