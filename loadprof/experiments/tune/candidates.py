"""Which fixes are worth a trial, going by a recording of the loader and by its model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torch.utils.data import IterableDataset, SequentialSampler

from loadprof.analysis.prediction.answers import enough_of, worker_curve
from loadprof.analysis.prediction.changes import Change
from loadprof.analysis.prediction.model import Model
from loadprof.analysis.prediction.pipeline import Lane
from loadprof.analysis.results import LoaderReport
from loadprof.experiments.tune.mutation import changed_at
from loadprof.experiments.tune.timing import Subject
from loadprof.experiments.tune.traits import Traits
from loadprof.experiments.tune.variants import CACHE, WORKERS, Fix
from loadprof.remedies.wrapping import DoesNotFit
from loadprof.units import duration, percent
from loadprof.workloads.driver import length_of

_WORTH_TRYING = 1.03
_LEAST_SHARE, _LEAST_STARTING_SHARE = 0.1, 0.02
_MOST_WORKERS_PER_CPU = 16
_DEEPER_PREFETCH, _UNBOUNDED_PREFETCH = 8, 64
_MOST_THREADS = 32
_MANY_STORAGES, _LARGE_BYTES = 4, 100_000
_CHEAP_SAMPLE_MS = 0.3
_SCALING = ("ToTensor", "ToDtype", "ConvertImageDtype")


@dataclass(frozen=True)
class Evidence:
    subject: Subject
    report: LoaderReport
    model: Model
    traits: Traits | None
    allows_cache: bool

    def share(self, *stages: str) -> float:
        """Of loading's CPU time, which is what is left once waits overlap."""
        costs = [cost for cost in self.model.pipeline.costs if cost.lane is not Lane.STEP]
        inside = [cost for cost in costs if cost.place.stage in stages]
        return sum(cost.cpu_ns for cost in inside) / (sum(cost.cpu_ns for cost in costs) or 1)

    @property
    def blocked_share(self) -> float:
        cpu_ns, blocked_ns = self.model.pipeline.total(Lane.FETCH, Lane.STALL)
        return blocked_ns / (cpu_ns + blocked_ns or 1)

    def runs(self, *operations: str) -> bool:
        return any(operation.name in operations for operation in self.report.operations)

    def gain(self, change: Change, over: Change) -> float:
        return self.model.predict(change).samples_per_s / self.model.predict(over).samples_per_s


def workers_fix(workers: int) -> Fix:
    return Fix(WORKERS, workers, moves_draws=True)


def check_workers_are_safe(evidence: Evidence, workers: int) -> None:
    traits, own = evidence.traits, evidence.report.workers
    if workers and traits is None:
        raise DoesNotFit("the dataset does not run in a forked worker.")
    if traits and traits.inherited_handle and workers > 1 >= own:
        raise DoesNotFit(f"workers would share {traits.inherited_handle}, and get each other's bytes. Open it in each.")
    if traits and traits.own_generator and workers > own:
        raise DoesNotFit(f"each worker would repeat the draws of {traits.own_generator}. Seed it in worker_init_fn.")


def _best_workers(evidence: Evidence) -> int:
    most = _MOST_WORKERS_PER_CPU * evidence.model.around.cpus
    return enough_of([point for point in worker_curve(evidence.model, Change()) if point.workers <= most]).workers


def _workers(evidence: Evidence) -> list[Fix]:
    """The model's choice, and those that would show it wrong."""
    own, cpus, best = evidence.report.workers, max(1, math.floor(evidence.model.around.cpus)), _best_workers(evidence)
    others = [best // 2] if best > 2 * cpus else [cpus + 1] if own == cpus else [cpus]
    counts = dict.fromkeys([best, *others, *[0] * (evidence.share("ipc", "machinery") > 1 / 3)])
    return [workers_fix(workers) for workers in counts if workers != own]


def _prefetch(evidence: Evidence) -> list[Fix]:
    _check_batches_are_uneven(evidence, _DEEPER_PREFETCH)
    return [Fix("prefetch_factor", _DEEPER_PREFETCH, "More batches wait in shared memory.", needs_workers=True)]


def _check_batches_are_uneven(evidence: Evidence, prefetch: int) -> None:
    workers = evidence.report.workers or _best_workers(evidence)
    if evidence.gain(Change(workers, prefetch=prefetch), Change(workers)) < _WORTH_TRYING:
        raise DoesNotFit("batches take about equally long, so the model predicts no gain.")


def _order(evidence: Evidence) -> list[Fix]:
    loader = evidence.subject.loader
    if not getattr(loader, "in_order", False):
        raise DoesNotFit("it is off already, or this torch is older than 2.6.")
    _check_batches_are_uneven(evidence, _UNBOUNDED_PREFETCH)
    if type(loader.sampler) is SequentialSampler or isinstance(loader.dataset, IterableDataset):
        raise DoesNotFit("the loader does not shuffle, so its order may matter.")
    return [Fix("in_order", False, "The order of batches can no longer be reproduced.", needs_workers=True)]


def _persistence(evidence: Evidence) -> list[Fix]:
    loader = evidence.subject.loader
    if loader.persistent_workers:
        raise DoesNotFit("it is on already.")
    if not evidence.subject.real_epochs:
        raise DoesNotFit("only the steady rate is measured. Add --epochs 2 to count the gaps between epochs.")
    report = evidence.report
    epoch_s = (length_of(loader) or 0) * (report.batch_size or 1) / (report.samples_per_s or math.inf)
    if report.workers and (report.first_batch_s or 0) < _LEAST_STARTING_SHARE * epoch_s:
        raise DoesNotFit(f"starting workers takes under {percent(_LEAST_STARTING_SHARE)} of an epoch.")
    if hasattr(loader.dataset, "set_epoch"):
        raise DoesNotFit("the dataset has set_epoch, which persistent workers would not see.")
    if line := changed_at(loader.dataset):
        raise DoesNotFit(f"{line} seems to change the dataset between epochs, which persistent workers would not see.")
    side_effect = "Workers no longer see changes to the dataset, and the random stream shifts from the second epoch on."
    return [Fix("persistent_workers", True, side_effect, needs_workers=True, moves_draws=True)]


def _pinning(evidence: Evidence) -> list[Fix]:
    if not evidence.subject.device:
        raise DoesNotFit("the consumer copies nothing to a GPU.")
    return [Fix("pin_memory", not evidence.subject.loader.pin_memory)]


def _threads(evidence: Evidence) -> list[Fix]:
    if evidence.model.pipeline.fetch_threads < 1.1 and not evidence.model.measured.work.pools_work:
        raise DoesNotFit("no worker keeps a thread pool busy.")
    return [Fix("one_thread_each", "", needs_workers=True, changes_values=True)]


def _uint8(evidence: Evidence) -> list[Fix]:
    if not evidence.runs(*_SCALING):
        raise DoesNotFit("no torchvision pipeline turns 8-bit pictures into floats.")
    device = evidence.subject.device
    where = f"Pictures arrive on {device}, so the loop must not take them for CPU tensors." if device else ""
    return [Fix("uint8_transfer", f"device={device!r}" if device else "", where, changes_values=True)]


def _fast_images(evidence: Evidence) -> list[Fix]:
    if not evidence.runs("PIL.Image.load"):
        raise DoesNotFit("the dataset decodes no pictures with Pillow.")
    side_effect = "A JPEG is decoded by the first transform that needs its pixels."
    return [Fix("fast_images", "", side_effect, changes_values=True)]


def gentler(fix: Fix) -> Fix | None:
    """What to try if the fix changes the values too much."""
    return replace(fix, value="reduced_scale=False") if (fix.name, fix.value) == ("fast_images", "") else None


def _packing(evidence: Evidence) -> list[Fix]:
    payload, examined = evidence.model.payload, evidence.model.measured.data.examined
    has_views = any(sent > 2 * own + _LARGE_BYTES for batch in examined for *_, own, sent in batch.fields)
    is_small = payload.storages > 0 and payload.shared_bytes < 2 * _LARGE_BYTES and evidence.share("ipc") > _LEAST_SHARE
    if payload.storages < _MANY_STORAGES and payload.pipe_bytes < _LARGE_BYTES and not has_views and not is_small:
        raise DoesNotFit("a batch already crosses as a few tensors, or they cost little.")
    return [Fix("packed", "", "Keeping one tensor of a batch keeps the memory of all.", needs_workers=True)]


def _concurrency(evidence: Evidence) -> list[Fix]:
    traits, blocked = evidence.traits or Traits(), evidence.blocked_share
    if blocked < 2 * _LEAST_SHARE:
        raise DoesNotFit(f"loading is blocked only {percent(blocked)} of the time.")
    if traits.kept_handle:
        raise DoesNotFit(f"threads would share {traits.kept_handle}, and get each other's bytes.")
    if traits.reseeds:
        raise DoesNotFit("the dataset seeds a global generator, which threads would share.")
    threads = min(_MOST_THREADS, evidence.report.batch_size or _MOST_THREADS, math.ceil(2 / max(0.01, 1 - blocked)))
    side_effect = "Storage gets more requests at once. __getitem__ runs in several threads, so it must keep no state."
    return [Fix("concurrent_reads", f"threads={threads}", side_effect, moves_draws=True)]


def _whole_batches(evidence: Evidence) -> list[Fix]:
    stages = evidence.report.stages
    each_ms = sum(stages[stage].ms_per_sample or 0 for stage in ("read", "decode", "augment", "dataset"))
    if each_ms > _CHEAP_SAMPLE_MS or evidence.share("decode", "read") > _LEAST_SHARE:
        raise DoesNotFit(f"a sample takes {duration(each_ms / 1000)}, so it is not just a row of a tensor in memory.")
    return [Fix("whole_batches", "")]


def _cache(evidence: Evidence) -> list[Fix]:
    if not evidence.allows_cache:
        raise DoesNotFit("--no-cache rules it out.")
    if evidence.share("decode") < _LEAST_SHARE:
        raise DoesNotFit(f"decoding takes only {percent(evidence.share('decode'))} of the CPU time.")
    return [Fix(CACHE, "")]  # Its budget follows from filling it.


_PICKERS: dict[str, Callable[[Evidence], list[Fix]]] = {
    WORKERS: _workers,
    "fast_images": _fast_images,
    "uint8_transfer": _uint8,
    "concurrent_reads": _concurrency,
    "whole_batches": _whole_batches,
    "packed": _packing,
    CACHE: _cache,
    "persistent_workers": _persistence,
    "one_thread_each": _threads,
    "pin_memory": _pinning,
    "prefetch_factor": _prefetch,
    "in_order": _order,
}


def candidates(evidence: Evidence) -> Iterator[Fix | tuple[str, str]]:
    """Fixes, and for each of the others its name and why it is left out."""
    for name, pick in _PICKERS.items():
        try:
            yield from pick(evidence)
        except DoesNotFit as reason:
            yield name, str(reason)
