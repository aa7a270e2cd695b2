"""Time operations per sample in the workers, against batched on a device."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from loadprof.errors import LoadprofError
from loadprof.experiments import batched
from loadprof.experiments.batched import Operation
from loadprof.experiments.trials import interleaved
from loadprof.recording import events
from loadprof.recording.writer import Writer
from loadprof.workloads import pipelines, recipes
from loadprof.workloads.building import build
from loadprof.workloads.checks import can_pin
from loadprof.workloads.plan import DEFAULT_BATCH_SIZE, Plan
from loadprof.workloads.progress import Status
from loadprof.workloads.training import resolve_device, synchronise, tensors_in

_ROUNDS_ON_A_CPU, _ROUNDS_ON_A_GPU = 2, 8  # Of one batch from each worker, in a trial.
_SHORTEST_TRIAL_S = 0.4
_CHECKED_SAMPLES = 8


class Augmented(Dataset[torch.Tensor]):
    """Each index says how many operations to apply, so the same workers serve every trial."""

    def __init__(self, dataset: Any, operations: Sequence[Operation]) -> None:
        self.dataset, self.operations = dataset, operations

    def __getitem__(self, index: tuple[int, int]) -> torch.Tensor:
        position, count = index
        return _apply(self.operations[:count], _image_in(self.dataset[position]))


class _Tasks:
    def __init__(self, positions: list[int]) -> None:
        self.positions, self.count = positions, 0

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((position, self.count) for position in self.positions)


class Placement:
    def __init__(self, plan: Plan, run: Path, writer: Writer, status: Status) -> None:
        self._plan, self._writer, self._status = plan, writer, status
        self._base = build(plan, status, run)[0]
        self._device = resolve_device(plan.device)
        if isinstance(self._base.dataset, IterableDataset):
            raise LoadprofError("placement times the same samples again and again, so it needs a map-style dataset.")

    def run(self, counts: list[int] | None, repeats: int) -> None:
        """With no counts, over the pipeline's own tensor transforms."""
        dataset, operations = self._multiplies(max(counts)) if counts else _own_transforms(self._base.dataset)
        names = [] if counts else [getattr(step, "__name__", type(step).__name__) for step in operations]
        counts = counts or list(range(1, len(operations) + 1))
        forms, difference = self._batch_and_check(dataset, operations)
        loader, tasks = self._loader(dataset, operations)
        on_device = [form.apply for form in forms]
        self._status.show("Warming the cache")
        self._time(loader, tasks, 0, on_device)
        if not self._plan.batches:  # A fast dataset needs more batches than a slow one.
            tasks.positions *= max(1, round(_SHORTEST_TRIAL_S * 1e9 / self._time(loader, tasks, 0, [])))
        device = torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else str(self._device)
        looped = [name for name, form in zip(names, forms, strict=False) if form.is_looped]
        settings = loader.num_workers, loader.batch_size or 1, len(tasks.positions)
        self._writer.write([events.Placed(device, self._device.type != "cpu", *settings, names, looped, difference)])
        variants = [("load", 0), *itertools.product(("workers", "device"), counts)]
        for repeat, (where, count) in interleaved(variants, repeats, self._status):
            in_workers = count if where == "workers" else 0
            wall_ns = self._time(loader, tasks, in_workers, on_device[: count - in_workers])
            self._writer.write([events.PlacementTrial(where, count, repeat, wall_ns)])

    def _multiplies(self, count: int) -> tuple[Any, list[Operation]]:
        dataset = self._base.dataset
        if self._plan.source.kind in (recipes.SAMPLE, recipes.IMAGES):
            dataset.transform = pipelines.resized()
        return dataset, [batched.multiply, *[batched.multiply_in_place] * (count - 1)]

    def _batch_and_check(self, dataset: Any, operations: list[Operation]) -> tuple[list[batched.Batched], float]:
        """Operation by operation from the same random state, since the two sides draw in another order."""
        images = [_image_in(dataset[position % len(dataset)]) for position in range(_CHECKED_SAMPLES)]
        if len({image.shape for image in images}) > 1:
            raise LoadprofError("the dataset's samples differ in shape, so they cannot be batched. Crop or pad them.")
        batch, forms, worst = torch.stack(images), [], 0.0
        for operation in operations:
            form = batched.batched_form(operation, batch)
            name = getattr(operation, "__name__", type(operation).__name__)
            try:
                batch, theirs = batched.from_same_draws(
                    functools.partial(batched.one_by_one, operation, batch.clone()),
                    functools.partial(form.apply, batch.to(self._device, copy=True)),
                )
            except Exception as error:  # The user's transform, somewhere that it was not written for.
                raise LoadprofError(
                    f"{name} cannot run on {self._device} ({error!r}), so it must stay in the workers."
                ) from None
            forms.append(form)
            worst = max(worst, batched.difference(theirs, batch))
        return forms, min(worst, 1e9)

    def _loader(self, dataset: Any, operations: list[Operation]) -> tuple[DataLoader[Any], _Tasks]:
        base, is_cpu = self._base, self._device.type == "cpu"
        batch_size, workers = base.batch_size or DEFAULT_BATCH_SIZE, base.num_workers
        batches = self._plan.batches or max(1, workers) * (_ROUNDS_ON_A_CPU if is_cpu else _ROUNDS_ON_A_GPU)
        order = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(self._plan.seed or 0))
        tasks = _Tasks(
            list(itertools.islice(itertools.cycle(order[: batches * batch_size].tolist()), batches * batch_size))
        )
        kept = ("num_workers", "prefetch_factor", "multiprocessing_context", "worker_init_fn")
        loader = DataLoader(
            *(Augmented(dataset, operations), batch_size),
            sampler=tasks,
            pin_memory=self._plan.settings.get("pin_memory", not is_cpu) and can_pin(),
            persistent_workers=workers > 0,
            **{name: getattr(base, name) for name in kept},
        )
        return loader, tasks

    def _time(self, loader: DataLoader[Any], tasks: _Tasks, in_workers: int, on_device: Sequence[Operation]) -> int:
        tasks.count = in_workers
        synchronise(self._device)
        started_ns = perf_counter_ns()
        for batch in loader:
            _apply(on_device, batch.to(self._device, non_blocking=True))
        synchronise(self._device)
        return perf_counter_ns() - started_ns


def _apply(operations: Sequence[Operation], image: torch.Tensor) -> torch.Tensor:
    for operation in operations:
        image = operation(image)
    return image


def _image_in(sample: Any) -> torch.Tensor:
    image = max(
        tensors_in(sample) if isinstance(sample, (torch.Tensor, Mapping, list, tuple)) else [],
        key=torch.Tensor.numel,
        default=None,
    )
    if image is None:
        raise LoadprofError("the dataset's samples hold no tensor to work on. End its pipeline with ToTensor.")
    return image


def _own_transforms(dataset: Any) -> tuple[Any, list[Operation]]:
    """A copy of the dataset that stops where its samples can first be stacked, and the transforms from there on."""
    outer = inner = copy.copy(dataset)
    while isinstance(inner, Subset):
        inner.dataset = copy.copy(inner.dataset)
        inner = inner.dataset
    pipeline: Any = getattr(inner, "transform", None)
    steps = list(getattr(pipeline, "transforms", ()))
    for cut in range(len(steps)):
        seen: list[Any] = []
        head = inner.transform = copy.copy(pipeline)
        head.transforms = [*steps[:cut], functools.partial(_keep, seen), *steps[cut:]]
        for position in range(min(len(outer), 2 * _CHECKED_SAMPLES)):
            outer[position * 7919 % len(outer)]
        if seen and all(isinstance(value, torch.Tensor) and value.shape == seen[0].shape for value in seen):
            head.transforms = steps[:cut] or [torch.clone]
            return outer, steps[cut:]
    raise LoadprofError(
        "--own-transforms found none to move. It needs a dataset whose `transform` is a Compose, "
        "with steps after its samples have become tensors of one shape."
    )


def _keep(seen: list[Any], value: Any) -> Any:
    seen.append(value)
    return value
