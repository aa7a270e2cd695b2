"""The image and dummy workloads on MXNet's Gluon DataLoader. This runs in an interpreter that has no torch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon import data
from mxnet.gluon.data.vision import transforms

from loadprof.errors import BadUsage, LoadprofError
from loadprof.observe.limits import default_workers
from loadprof.probe.mxnet_seams import wait_for
from loadprof.workloads import recipes
from loadprof.workloads.image_index import ImageIndex
from loadprof.workloads.image_splits import image_splits
from loadprof.workloads.plan import DEFAULT_BATCH_SIZE, Plan


class Images(data.Dataset):  # type: ignore[misc]
    def __init__(self, index: ImageIndex, transform: Any) -> None:
        self.paths, self.targets, self.transform = index.paths, index.labels, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, position: int) -> tuple[Any, int]:
        path = self.paths[position]
        try:
            return self.transform(mx.image.imread(path)), self.targets[position]
        except mx.MXNetError:
            raise LoadprofError(f"MXNet cannot load {path}. Repair it, or move it out of the folder.") from None


class Dummy(data.Dataset):  # type: ignore[misc]
    def __init__(self, recipe: recipes.Recipe) -> None:
        if recipe.dtype == "bfloat16":
            raise BadUsage("MXNet has no bfloat16 arrays. Use --dtype float16.")
        make = mx.nd.random.uniform if recipe.init == "random" else getattr(mx.nd, recipe.init)
        self.sample = make(shape=tuple(recipe.shape)).astype(recipe.dtype)
        self._length = max(1, round(recipes.DUMMY_SAMPLES * (recipe.fraction or 1)))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> tuple[Any, int]:
        return self.sample, 0


def _pipeline(is_training: bool, is_heavy: bool) -> Any:
    if not is_training:
        steps = [transforms.Resize(recipes.EVALUATION_RESIZE, keep_ratio=True), transforms.CenterCrop(recipes.CROP)]
    else:
        steps = [transforms.RandomResizedCrop(recipes.CROP), transforms.RandomFlipLeftRight()]
        if is_heavy:
            steps += [transforms.RandomColorJitter(*[recipes.JITTER] * 3), transforms.RandomLighting(recipes.LIGHTING)]
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*recipes.IMAGENET_MEAN_AND_STD)])


def datasets_of(plan: Plan, split_file: Path | None, progress: Callable[[int], None]) -> Callable[[str], Any]:
    if plan.seed is not None:
        mx.random.seed(plan.seed)
    if plan.source.kind == recipes.DUMMY:
        return lambda split: Dummy(plan.recipe)
    splits = image_splits(plan, split_file, progress)

    def dataset(split: str) -> Any:
        index = splits.get(split)
        return index and Images(index, _pipeline(split == "train", plan.recipe.augment == "heavy"))

    return dataset


class _Order:
    """This rank's part of each epoch's order, for one epoch or without end."""

    def __init__(self, length: int, shuffles: bool, seed: int | None, is_endless: bool) -> None:
        self._rank, self._ranks = int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)
        self._random = np.random.RandomState(seed or 0 if self._ranks > 1 else seed)
        self._length, self._shuffles, self._is_endless = length, shuffles, is_endless

    def __len__(self) -> int:
        return len(range(self._rank, self._length, self._ranks))

    def __iter__(self) -> Iterator[int]:
        while len(self):
            order = self._random.permutation(self._length) if self._shuffles else np.arange(self._length)
            yield from order[self._rank :: self._ranks].tolist()
            if not self._is_endless:
                return


class GluonLoader:
    """What the driver needs of a loader. It gives a batch only once MXNet has really computed it."""

    pin_memory = False

    def __init__(self, dataset: Any, settings: dict[str, Any], is_training: bool, plan: Plan) -> None:
        self.dataset = dataset
        self.num_workers = settings.get("num_workers", default_workers())
        self.prefetch_factor = settings.get("prefetch_factor", 2)
        self.loader = data.DataLoader(
            dataset,
            settings.get("batch_size", DEFAULT_BATCH_SIZE),
            sampler=_Order(len(dataset), is_training, plan.seed, is_endless=not plan.epochs),
            num_workers=self.num_workers,
            prefetch=self.prefetch_factor * self.num_workers,
            pin_memory=bool(settings.get("pin_memory")) and mx.context.num_gpus() > 0,
        )

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            wait_for(batch)
            yield batch
