"""The options that describe a built-in workload, its back end and its consumer."""

from __future__ import annotations

import math
import re

import click

from loadprof.workloads import recipes

MOST_WORKERS = 1024
BACKENDS = ("torch", "queue", "mxnet")
_MOST_ELEMENTS = 2**30


def finite(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number.")
    return value


def _shape(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sides = re.split(r"[\sx,X]+", text.strip("()[] ,"))
    if (
        not all(side.isdecimal() and len(side) < 11 and int(side) for side in sides)
        or math.prod(map(int, sides)) > _MOST_ELEMENTS
    ):
        raise click.BadParameter("write it as 3x224x224 or 3,224,224, with at most 2**30 elements.")
    return tuple(map(int, sides))


def _holdout(ctx: click.Context, parameter: click.Parameter, value: int | None) -> int | None:
    if value is not None and value < 1 and value != recipes.DEFAULT_HOLDOUT:
        raise click.BadParameter("it must be 1 or more.")
    return value


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


DATASET = (
    click.option("--split", type=_choice(*recipes.SPLITS), help="Which split; train by default."),
    click.option("--augment", type=_choice(*recipes.AUGMENTS), help="heavy adds colour jitter and PCA lighting."),
    click.option(
        "--fraction",
        type=click.FloatRange(0, 1, min_open=True),
        callback=finite,
        metavar="F",
        help="Use this share of the samples, picked at random.",
    ),
    click.option("--holdout", type=int, callback=_holdout, metavar="[N]", help="Carve validation out of training."),
    click.option("--holdout-from", metavar="RUN", help="Reuse the holdout that was saved with a run."),
    click.option("--allow-truncated", is_flag=True, help="Load truncated images, and name them in the report."),
    click.option("--data-root", metavar="DIR", help="Where CIFAR is kept; data by default."),
    click.option("--download", is_flag=True, help="Download CIFAR if it is not there."),
    click.option("--init", type=_choice(*recipes.INITS), help="What dummy's tensor holds."),
    click.option("--shape", callback=_shape, metavar="AxBxC", help="Its shape; 224x224x3 by default."),
    click.option("--dtype", type=_choice(*recipes.DTYPES), metavar="TYPE", help="Its type; float32 by default."),
)
BACKEND_DETAILS = (
    click.option(
        "--queue-size", type=click.IntRange(1, 4096), metavar="N", help="Batches on the queue back end's queue."
    ),
    click.option("--python", metavar="PATH", help="The interpreter that has MXNet."),
)
model = click.option("--model", metavar="NAME", help="Train this torchvision model on the batches. SOURCE only.")
device = click.option("--device", metavar="DEVICE", help="Such as cuda:0 or cpu; a GPU if there is one.")
DRIVING = (
    click.option("--backend", type=_choice(*BACKENDS), help="The loader; torch's by default. SOURCE only."),
    click.option("--val-workers", type=click.IntRange(0, MOST_WORKERS), metavar="N", help="Workers for val and test."),
    click.option("--log-every", type=click.IntRange(min=1), metavar="N", help="Print the rate of every N batches."),
    *BACKEND_DETAILS,
    model,
    device,
)
