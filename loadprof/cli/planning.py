"""From the command line's options to the plan for a SOURCE."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from loadprof.cli.options import LOADER_SETTINGS
from loadprof.errors import BadUsage, LoadprofError
from loadprof.workloads import recipes
from loadprof.workloads.plan import Plan, check_applies, parse_source
from loadprof.workloads.recipes import Recipe

_NEED_WORKERS = {
    "prefetch_factor": "--prefetch",
    "persistent_workers": "--persistent-workers",
    "multiprocessing_context": "--start-method",
}


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the loader's settings, for which False is a choice."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value != {} and name not in LOADER_SETTINGS
    }


def settings_of(options: dict[str, Any]) -> dict[str, Any]:
    settings = {name: options[name] for name in LOADER_SETTINGS if options.get(name) is not None}
    for name, flag in _NEED_WORKERS.items():
        if settings.get("num_workers") == 0 and settings.get(name):
            raise BadUsage(f"{flag} needs workers, and -j is 0. Leave one of them out.")
    return settings


def plan_of(verb: str, options: dict[str, Any], backends: Sequence[str]) -> Plan:
    source, chosen = parse_source(options["source"]), given(options)
    chosen.pop("source", None)
    check_applies(source, chosen)
    _check_together(verb, source.kind, chosen, backends)
    # Without --split, these options would otherwise show nothing.
    with_val = chosen.keys() & {"holdout", "holdout_from", "val_workers"} and verb not in ("sweep", "placement", "tune")
    plan = Plan(
        source,
        recipe=Recipe(**{field.name: chosen[field.name] for field in fields(Recipe) if field.name in chosen}),
        splits=[chosen["split"]] if "split" in chosen else ["train", "val"] if with_val else ["train"],
        settings=settings_of(options),
        **{field.name: chosen[field.name] for field in fields(Plan) if field.name in chosen},
    )
    return _for_mxnet(plan) if "mxnet" in backends else plan


def _check_together(verb: str, kind: str, chosen: dict[str, Any], backends: Sequence[str]) -> None:
    complaints = {
        "--arg is for a function, given as file.py:name.": "arguments" in chosen and kind != recipes.PYTHON,
        "--model and --step-ms each stand for the consumer. Give one of them.": {"model", "step_ms"} <= chosen.keys(),
        "--holdout makes a split, and --holdout-from reuses one. Give one of them.": (
            {"holdout", "holdout_from"} <= chosen.keys()
        ),
        "--device is for --model. Add one, such as --model resnet18.": (
            "device" in chosen and "model" not in chosen and verb != "placement"
        ),
        "--queue-size is for --backend queue.": "queue_size" in chosen and "queue" not in backends,
        "--python is for --backend mxnet.": "python" in chosen and "mxnet" not in backends,
    }
    for message, applies in complaints.items():
        if applies:
            raise BadUsage(message)


def _for_mxnet(plan: Plan) -> Plan:
    if plan.source.kind not in (recipes.SAMPLE, recipes.IMAGES, recipes.DUMMY):
        raise BadUsage("--backend mxnet runs images and dummy. For your own Gluon code, use `-- python train.py`.")
    if (
        plan.model
        or plan.recipe.allow_truncated
        or plan.cold
        or plan.settings.get("multiprocessing_context", "fork") != "fork"
    ):
        raise BadUsage("--model, --allow-truncated, --cold and --start-method are not for --backend mxnet.")
    python = plan.python and shutil.which(os.path.expanduser(plan.python))
    if plan.python and not python:
        raise LoadprofError(f"--python {plan.python} is not a program. `make mxnet` builds .venv-mxnet/bin/python.")
    if plan.source.kind == recipes.SAMPLE:  # That interpreter cannot make it.
        from loadprof.workloads.sample import sample_folder

        plan = replace(plan, source=replace(plan.source, location=str(sample_folder())))
    return replace(plan, python=python and os.path.abspath(python))
