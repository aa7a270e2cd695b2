"""From a plan to the loaders that are to be measured.

torch is imported late: mistakes are then reported at once, and the user's module gets to set its environment first.
"""

from __future__ import annotations

import importlib
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from loadprof.errors import LoadprofError
from loadprof.probe.config import session
from loadprof.probe.identity import registry
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.recording.run_folder import SPLIT_JSON
from loadprof.workloads import recipes
from loadprof.workloads.image_index import check_has_images
from loadprof.workloads.importing import import_source
from loadprof.workloads.plan import Plan
from loadprof.workloads.progress import Status

SAMPLE_NOTICE = "No SOURCE was given, so this is the built-in sample with the ImageNet pipeline."


def build(plan: Plan, status: Status, run: Path | None) -> list[Any]:
    """On torch's back end or on MXNet's. The queue back end is made from torch's."""
    if plan.source.kind == recipes.PYTHON:
        return _of_user(plan, status)
    framework = _import_framework(plan, status)
    _seed(plan.seed)
    dataset_of = framework.datasets_of(
        plan, run and run / SPLIT_JSON, lambda found: status.update(f"Indexing: {found:,} images")
    )
    loaders = []
    for split in plan.splits:
        if (dataset := dataset_of(split)) is None:
            fix = "Add --holdout to carve one out of training" if split == "val" else "Leave --split out"
            raise LoadprofError(f"{plan.source.label} has no {split} split. {fix}.")
        settings = dict(plan.settings)
        if split != "train" and plan.val_workers is not None:
            settings["num_workers"] = plan.val_workers
        if plan.backend == "mxnet":
            loader = framework.GluonLoader(dataset, settings, split == "train", plan)
        else:
            from loadprof.workloads.loaders import new_loader

            loader = new_loader(dataset, settings, split == "train", plan.seed)
        if plan.splits != ["train"] and session.folder:
            registry.name(getattr(loader, "loader", loader), f"{plan.source.label} {split}")
        loaders.append(loader)
    return loaders


def _of_user(plan: Plan, status: Status) -> list[Any]:
    _seed(plan.seed)
    status.announce(f"Importing {plan.source.label}")
    target = import_source(plan.source, plan.arguments)

    from loadprof.workloads.loaders import loaders_of, reconfigured

    loaders = loaders_of(target, plan.source.label)
    # The probe, where there is one, has applied the settings as the loaders were built.
    return loaders if session.folder else [reconfigured(loader, plan.settings) for loader in loaders]


def _import_framework(plan: Plan, status: Status) -> Any:
    if plan.source.kind == recipes.IMAGES:
        check_has_images(plan.source.location)
    if plan.backend == "mxnet":
        status.show("Importing MXNet")
        try:
            importlib.import_module("mxnet")
        except Exception as error:  # With a newer numpy it fails in several ways.
            reason = str(error).partition("\n")[0]
            raise LoadprofError(
                f"{sys.executable} cannot import MXNet ({reason}). It needs an environment of its own: "
                "run `make mxnet` in loadprof's folder, and add --python .venv-mxnet/bin/python."
            ) from None
    else:
        status.show("Importing torch")
    with ThreadPoolExecutor(1) as pool:
        is_made = plan.source.kind == recipes.SAMPLE and not plan.source.location
        sample = pool.submit(importlib.import_module("loadprof.workloads.sample").sample_folder) if is_made else None
        framework = importlib.import_module(f"loadprof.workloads.{'gluon' if plan.backend == 'mxnet' else 'standard'}")
    if sample:
        sample.result()
    if plan.source.kind == recipes.SAMPLE:
        journal.add(events.Notice(SAMPLE_NOTICE))
    return framework


def _seed(seed: int | None) -> None:
    if seed is not None:
        import numpy

        random.seed(seed)
        numpy.random.seed(seed)
        if "mxnet" not in sys.modules:
            importlib.import_module("torch").manual_seed(seed)
