"""The built-in datasets and their loaders, for the commands and for `loadprof.build_loaders`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, SequentialSampler

from loadprof.workloads import pipelines, recipes
from loadprof.workloads.cifar import Cifar, read_cifar
from loadprof.workloads.image_splits import image_splits
from loadprof.workloads.images import Images
from loadprof.workloads.loaders import new_loader
from loadprof.workloads.plan import DEFAULT_BATCH_SIZE, Plan, check_applies, parse_source
from loadprof.workloads.recipes import Recipe
from loadprof.workloads.splits import Splits

_USUAL_CIFAR_HOLDOUT = 5_000


class Dummy(Dataset[tuple[torch.Tensor, int]]):
    """One tensor over and over, so that only collation and IPC are left."""

    def __init__(self, recipe: Recipe) -> None:
        dtype = getattr(torch, recipe.dtype)
        if recipe.init == "random":
            self.sample = (torch.rand(recipe.shape) * (1 if dtype.is_floating_point else 256)).to(dtype)
        else:
            self.sample = getattr(torch, recipe.init)(recipe.shape, dtype=dtype)
        self._length = max(1, round(recipes.DUMMY_SAMPLES * (recipe.fraction or 1)))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> tuple[torch.Tensor, int]:
        return self.sample, 0


def datasets_of(plan: Plan, split_file: Path | None, progress: Callable[[int], None]) -> Callable[[str], Any]:
    """Gives a split's dataset, or None if there is no such split."""
    kind, recipe = plan.source.kind, plan.recipe
    if kind == recipes.DUMMY:
        return lambda split: Dummy(recipe) if split == "train" else None
    splits: Splits[Any]
    if kind in recipes.CIFAR_MEAN_AND_STD:
        read = functools.cache(functools.partial(read_cifar, kind, recipe))
        splits = Splits(plan.source.label, read, _USUAL_CIFAR_HOLDOUT, recipe, plan.seed, split_file)
    else:
        splits = image_splits(plan, split_file, progress)

    def dataset(split: str) -> Any:
        samples: Any = splits.get(split)
        if samples is None:
            return None
        if kind in recipes.CIFAR_MEAN_AND_STD:
            return Cifar(samples, pipelines.cifar(kind, split == "train"))
        transform = pipelines.imagenet(split == "train", recipe.augment == "heavy")
        return Images(samples, transform, recipe.allow_truncated, plan.cold)

    return dataset


class Loaders(NamedTuple):
    train: DataLoader[Any] | None
    val: DataLoader[Any] | None
    test: DataLoader[Any] | None


def build_loaders(
    source: str | os.PathLike[str] | None = None,
    *,
    batch_size: int = DEFAULT_BATCH_SIZE,
    workers: int | None = None,
    val_workers: int | None = None,
    holdout: int | bool | None = None,
    holdout_from: str | os.PathLike[str] | None = None,
    save_split: str | os.PathLike[str] | None = None,
    sampler: Callable[[Any], Iterable[int]] | Iterable[int] | None = None,
    shuffle: bool = True,
    drop_last: bool = False,
    seed: int | None = None,
    **options: Any,
) -> Loaders:
    """The train, val and test loaders of a folder of images, "cifar10", "cifar100" or "dummy"; None if there is none.

    `sampler`, which may be a function of the dataset, `shuffle` and `drop_last` are for training alone.
    Under torchrun, each rank gets its own part.
    `options` are augment, fraction, allow_truncated, data_root, download, init, shape and dtype, as for
    `loadprof run`; any others go to DataLoader.
    """
    given = {field.name: options.pop(field.name) for field in fields(Recipe) if field.name in options}
    if "dtype" in given:
        given["dtype"] = str(given["dtype"]).removeprefix("torch.")
    if holdout:
        given["holdout"] = recipes.DEFAULT_HOLDOUT if holdout is True else holdout
    if holdout_from:
        given["holdout_from"] = os.fspath(holdout_from)
    parsed = parse_source((source and os.fspath(source)) or None)
    if parsed.kind == recipes.PYTHON:
        raise ValueError(f"{source} is not a folder of images, cifar10, cifar100 or dummy.")
    check_applies(parsed, given)
    plan = Plan(parsed, recipe=Recipe(**given), seed=seed)
    dataset_of = datasets_of(plan, Path(save_split) if save_split else None, lambda found: None)

    def loader(split: str) -> DataLoader[Any] | None:
        if (dataset := dataset_of(split)) is None:
            return None
        is_training = split == "train"
        count = workers if is_training or val_workers is None else val_workers
        settings = {"batch_size": batch_size, **({} if count is None else {"num_workers": count}), **options}
        if not is_training:
            return new_loader(dataset, settings, is_training, seed)
        order = sampler(dataset) if callable(sampler) else sampler
        order = SequentialSampler(dataset) if order is None and not shuffle else order
        return new_loader(dataset, {**settings, "drop_last": drop_last}, is_training, seed, order)

    return Loaders(*map(loader, recipes.SPLITS))
