"""Findings for a job that runs, on other data than its author thinks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from loadprof.analysis.results import Finding
from loadprof.diagnosis.job import Job, Subject
from loadprof.diagnosis.names import ERROR
from loadprof.recording.evidence_events import Began, Drawn, Fingerprints, Generator, SharedOffset

_FEWEST_MATCHES = 8
_FEWEST_INDICES = 3
_ALBUMENTATIONS = (".py_random", ".random_generator")


class Overlap(NamedTuple):
    first: Hashable
    second: Hashable
    matches: int
    compared: int


def find_wrong_data(job: Job) -> Iterator[Finding]:
    for subject in job.subjects.values():
        if handle := _inherited_handle(subject):
            yield handle  # What the workers read is then anybody's guess.
            continue
        repeats = _repeated_randomness(subject, is_alone=len(job.by_consumer[subject.data.consumer]) == 1)
        # A stream that makes up its samples repeats them for that very reason.
        yield from filter(None, (repeats or _same_in_workers(subject), _same_order(subject)))
    yield from filter(None, map(_same_on_ranks, job.peers))


def overlap_of(streams: Iterable[tuple[Hashable, Fingerprints]]) -> Overlap | None:
    """Equal data, and drawing with replacement, repeat within a stream as much as between two."""
    by_field: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for stream, prints in streams:
        for field, values in prints.fields:
            by_field[field][stream] += values
    for groups in by_field.values():
        owners: dict[int, Hashable] = {}
        shared: Counter[tuple[Hashable, Hashable]] = Counter()
        for stream, values in groups.items():
            shared.update(
                (owners[value], stream) for value in set(values) if owners.setdefault(value, stream) != stream
            )
        for (first, second), matches in shared.most_common(1):
            repeats = sum(len(groups[stream]) - len(set(groups[stream])) for stream in (first, second))
            compared = min(len(groups[first]), len(groups[second]))
            # Chance alone would split the repeats about evenly.
            if matches >= _FEWEST_MATCHES + 6 * repeats:
                return Overlap(first, second, matches, compared)
    return None


def _same_in_workers(subject: Subject) -> Finding | None:
    if subject.settings.style != "iterable":
        return None
    overlap = overlap_of(sorted(((prints.worker or 0, prints) for prints in subject.all(Fingerprints)), key=_key))
    return overlap and subject.finding(
        "duplicate-samples",
        ERROR,
        f"Workers {overlap.first} and {overlap.second} deliver the same samples ({overlap.matches} of the first "
        f"{overlap.compared}): {subject.settings.dataset} does not split its data by worker.",
        "In __iter__, give each worker its own part, going by torch.utils.data.get_worker_info(). "
        f"An epoch then has 1/{subject.settings.workers} of its present batches.",
        subject.iterates_at,
        between="workers",
        matches=overlap.matches,
        compared=overlap.compared,
    )


def _same_on_ranks(peers: list[Subject]) -> Finding | None:
    """Evaluating the whole set on every rank is common, and harmless."""
    streams = [(peer.settings.rank, prints) for peer in peers if peer.trains for prints in peer.all(Fingerprints)]
    overlap = overlap_of(sorted(streams, key=_key))
    if overlap is None:
        return None
    subject = next(peer for peer in peers if peer.settings.rank == overlap.second)
    is_stream = subject.settings.style == "iterable"
    return subject.finding(
        "duplicate-samples",
        ERROR,
        f"Ranks {overlap.first} and {overlap.second} train on the same samples ({overlap.matches} of the first "
        f"{overlap.compared}).",
        f"{'Split the stream by rank in __iter__' if is_stream else 'Use a DistributedSampler'}, unless these ranks "
        "hold parts of one model. Epochs then get shorter, so check the learning-rate schedule.",
        subject.iterates_at if is_stream else subject.built_at,
        between="ranks",
        matches=overlap.matches,
        compared=overlap.compared,
    )


def _key(entry: tuple[int, Fingerprints]) -> int:
    return entry[0]


def _same_order(subject: Subject) -> Finding | None:
    """A peek at the first batch is no epoch."""
    orders: dict[int, list[int]] = defaultdict(list)
    for drawn in subject.all(Drawn):
        orders[drawn.epoch] += drawn.indices
    batches = subject.data.tables["batches"]
    epochs = [
        began
        for began in subject.all(Began)
        if began.trains and began.should_reshuffle and began.iterated_at and (batches["epoch"] == began.epoch).sum() > 2
    ]
    pairs = [(one, other) for one, other in pairwise(epochs) if one.iterated_at == other.iterated_at]
    if not pairs or any(orders[one.epoch] != orders[other.epoch] for one, other in pairs):
        return None
    began, order = pairs[0][0], orders[pairs[0][0].epoch]
    if len(set(order)) < (_FEWEST_MATCHES if began.sampler == "RandomSampler" else _FEWEST_INDICES) or order == sorted(
        order
    ):
        return None
    reseeded = began.sampler == "RandomSampler"
    return subject.finding(
        "duplicate-samples",
        ERROR,
        f"Every epoch has the same order and the same batches: {began.sampler} began each with {order[:4]}.",
        "Seed once, before the loop over epochs." if reseeded else "Call sampler.set_epoch(epoch) before each epoch.",
        began.iterated_at if reseeded else (subject.began and subject.began.sampler_at) or began.iterated_at,
        between="epochs",
        indices=order[:16],
    )


def _repeated_randomness(subject: Subject, is_alone: bool) -> Finding | None:
    by_start: dict[tuple[str, int], list[Generator]] = defaultdict(list)
    for generator in subject.all(Generator):
        by_start[generator.path, generator.before].append(generator)
    # Evaluation is often meant to be the same each time.
    varies = subject.trains and (is_alone or any(began.should_reshuffle for began in subject.all(Began)))
    for (path, _), uses in by_start.items():
        in_workers = any(
            one.epoch == other.epoch and (one.continued or (one.after == other.after and not one.is_global))
            for one, other in pairwise(sorted(uses, key=lambda use: use.epoch))
        )
        in_epochs = varies and len({use.epoch for use in uses if use.continued}) > 1
        if in_workers or in_epochs:
            where = " and ".join(["every worker"] * in_workers + ["every epoch"] * in_epochs)
            is_global = uses[0].is_global
            how = " For albumentations, call set_random_seed on the pipeline." * path.endswith(_ALBUMENTATIONS)
            return subject.finding(
                "repeated-randomness",
                ERROR,
                f"{f'The global generator of {path}' if is_global else path} starts from the same state in {where}, "
                "so they draw the same numbers.",
                "Leave its seeding to torch, which gives each worker a new seed in each epoch."
                if is_global
                else "Seed it in worker_init_fn from torch.initial_seed(), or draw from the global generators, "
                f"which torch seeds in each worker.{how} Results for a given seed will change.",
                next((use.site for use in uses if use.site), None),
                generator=path,
                across_workers=in_workers,
                across_epochs=in_epochs,
            )
    return None


def _inherited_handle(subject: Subject) -> Finding | None:
    if not subject.all(SharedOffset):
        return None
    shared = subject.all(SharedOffset)[0]
    return subject.finding(
        "inherited-handle",
        ERROR,
        f"{shared.path} ({shared.file}) was opened before the workers were forked. They share its position and move "
        "it under each other, so they can read wrong bytes.",
        "Open it in each worker, on first use or in worker_init_fn, or read it with os.pread or mmap.",
        shared.site,
        attribute=shared.path,
        path=shared.file,
    )
