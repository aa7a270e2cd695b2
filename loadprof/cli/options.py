"""The target and options that measuring commands share."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

MOST_WORKERS = 1024
MOST_BATCH_SIZE = 2**24
# Options that replace a DataLoader argument are stored under that argument's name.
LOADER_SETTINGS = (
    *("num_workers", "batch_size", "prefetch_factor"),
    *("pin_memory", "persistent_workers", "multiprocessing_context"),
)


class TargetCommand(click.Command):
    """Hands what follows `--` to the callback as `command`. Click alone would take it for a SOURCE."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours, command = (args[: args.index("--")], args[args.index("--") + 1 :]) if "--" in args else (args, None)
        if command == []:
            raise click.UsageError("nothing follows `--`. Put your usual command there: -- python train.py", ctx)
        try:
            rest = super().parse_args(ctx, list(ours))
        except click.UsageError as error:
            if command is None and len(ours) > 1 and not ours[0].startswith("-") and not Path(ours[0]).is_dir():
                error.message += ". To profile a program, put `--` before it: loadprof run -- python train.py"  # type: ignore[misc]
            raise
        ctx.params["command"] = command
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[SOURCE | -- COMMAND...]"]


def _finite(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number.")
    return value


def _pairs(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if not all(key.isidentifier() and equals for key, equals, _ in pairs):
        raise click.BadParameter("write it as key=value.")
    return {key: value for key, _, value in pairs}


json_option = click.option(
    "--json",
    "json_path",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Also write the report as JSON; - is standard output.",
)

_POSITIVE = click.IntRange(min=1)
_MEASURING_OPTIONS = (
    click.argument("source", required=False),
    click.option(
        "-j",
        "--workers",
        "num_workers",
        type=click.IntRange(0, MOST_WORKERS),
        metavar="N",
        help="Worker processes.",
    ),
    click.option(
        "-b",
        "--batch-size",
        type=click.IntRange(1, MOST_BATCH_SIZE),
        metavar="N",
        help="Samples per batch. SOURCE only.",
    ),
    click.option(
        "--prefetch",
        "prefetch_factor",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Batches ahead, per worker.",
    ),
    click.option("--pin-memory/--no-pin-memory", default=None, help="Copy batches to pinned memory."),
    click.option("--persistent-workers/--no-persistent-workers", default=None, help="Keep workers between epochs."),
    click.option(
        "--start-method",
        "multiprocessing_context",
        type=click.Choice(["fork", "spawn", "forkserver"]),
        help="How workers start.",
    ),
    click.option("--batches", type=_POSITIVE, metavar="N", help="Stop after N batches."),
    click.option(
        "--seconds",
        type=click.FloatRange(0, min_open=True),
        callback=_finite,
        metavar="S",
        help="Stop S seconds after the first batch.",
    ),
    click.option("--epochs", type=_POSITIVE, metavar="N", help="Run N real epochs. SOURCE only."),
    click.option(
        "--step-ms",
        type=click.FloatRange(0, 3_600_000),
        callback=_finite,
        metavar="MS",
        help="Stand in for a training step. SOURCE only.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        help="Seed Python, NumPy and torch. SOURCE only.",
    ),
    click.option("--cold", is_flag=True, help="Evict the dataset's files from the page cache. SOURCE only."),
    click.option(
        "--arg",
        "arguments",
        multiple=True,
        callback=_pairs,
        metavar="KEY=VALUE",
        help="Argument for file.py:function; repeatable.",
    ),
    click.option(
        "-o",
        "--output",
        type=click.Path(path_type=Path, readable=False),
        metavar="DIR",
        help="Save the run here, not under profiles/.",
    ),
    json_option,
)


def measuring_options(command: Command) -> Command:
    for option in reversed(_MEASURING_OPTIONS):
        command = option(command)
    return command
