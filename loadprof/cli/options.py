"""The target and options that measuring commands share."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from loadprof.cli.measuring import Outcome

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
            if (
                type(error) is not click.BadParameter
                and command is None
                and len(ours) > 1
                and not ours[0].startswith("-")
                and not Path(ours[0]).is_dir()
            ):
                error.message += f". To profile a program, put `--` before it: loadprof {self.name} -- python train.py"  # type: ignore[misc]
            raise
        ctx.params["command"] = command
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[SOURCE | -- COMMAND...]"]


def finite(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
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

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Save the run here, not under profiles/.",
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
        callback=finite,
        metavar="S",
        help="Stop S seconds after the first batch.",
    ),
    click.option("--epochs", type=_POSITIVE, metavar="N", help="Run N real epochs. SOURCE only."),
    click.option(
        "--step-ms",
        type=click.FloatRange(0, 3_600_000),
        callback=finite,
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
    output_option,
    json_option,
)


def measuring_options(command: Command) -> Command:
    for option in reversed(_MEASURING_OPTIONS):
        command = option(command)
    return command


def deep_options(command: Command) -> Command:
    warm_up = click.option("--warm-up", type=click.IntRange(min=0), metavar="N", help="Batches to let pass first.")
    loader = click.option(
        "--loader",
        "only_loader",
        metavar="NAME",
        help="Only the loader built at FILE:LINE, or over this dataset class.",
    )
    return measuring_options(warm_up(loader(command)))


def measure(verb: str, options: dict[str, Any]) -> Outcome:
    from loadprof.cli.measuring import measure_and_report
    from loadprof.cli.target import resolve_target

    return measure_and_report(resolve_target(verb, options), options["output"], options["json_path"])
