"""The splits of a folder of images, for any framework."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from loadprof.workloads.image_index import ImageIndex, index_folder, split_folder
from loadprof.workloads.plan import Plan
from loadprof.workloads.splits import Splits

_USUAL_HOLDOUT = 50_000


def image_splits(plan: Plan, split_file: Path | None, progress: Callable[[int], None]) -> Splits[ImageIndex]:
    location = plan.source.location
    if not location:
        from loadprof.workloads.sample import sample_folder

        location = str(sample_folder())
    indexed: dict[str, ImageIndex] = {}

    @functools.cache
    def read(split: str) -> ImageIndex | None:
        folder = split_folder(location, split)
        if folder is None:
            return None
        index = indexed[split] = index_folder(folder, progress)
        return index.labelled_as(indexed["train"]) if split != "train" and "train" in indexed else index

    return Splits(plan.source.label, read, _USUAL_HOLDOUT, plan.recipe, plan.seed, split_file)
