"""The target and options that measuring commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from loadprof.cli import workload_options
from loadprof.cli.workload_options import MOST_WORKERS, finite
from loadprof.errors import BadUsage
from loadprof.workloads.recipes import DEFAULT_HOLDOUT

if TYPE_CHECKING:
    from loadprof.cli.measuring import Outcome

Command = TypeVar("Command", bound=Callable[..., Any])

WORKERS, BATCH_SIZE, PREFETCH = click.IntRange(0, MOST_WORKERS), click.IntRange(1, 2**24), click.IntRange(1, 1024)
STEP_MS = click.FloatRange(0, 3_600_000)
START_METHOD = click.Choice(["fork", "spawn", "forkserver"])
_MOST_LISTED = 1000
# Options whose value may be left out: what it then is, and what one looks like. Click would take a SOURCE for it.
_OPTIONAL_VALUES = {
    "--holdout": (str(DEFAULT_HOLDOUT), r"\d+"),
    "--pin-memory": ("on", r"(?i)((on|off|true|false|yes|no|[01]),?)+"),
}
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
            rest = super().parse_args(ctx, self._with_values(ours))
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

    def _with_values(self, words: list[str]) -> list[str]:
        valued = {flag for option in self.params if not getattr(option, "is_flag", True) for flag in option.opts}
        return [
            f"{word}={_OPTIONAL_VALUES[word][0]}"
            if word in _OPTIONAL_VALUES and word in valued and not re.fullmatch(_OPTIONAL_VALUES[word][1], following)
            else word
            for word, following in zip(words, [*words[1:], ""], strict=False)
        ]

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[SOURCE]" if self.name in ("sweep", "placement") else "[SOURCE | -- COMMAND...]"]


class Listed(click.ParamType):  # type: ignore[type-arg]
    """Values apart by commas. Whole numbers may also be FIRST:LAST or FIRST:LAST:STEP."""

    name = "list"

    def __init__(self, item: Any) -> None:
        self._item = item

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        texts: list[Any] = []
        for text in filter(None, map(str.strip, value.split(","))):
            span = re.fullmatch(r"(\d{1,9}):(\d{1,9})(?::([1-9]\d{0,8}))?", text)
            texts += (
                map(str, range(int(span[1]), int(span[2]) + 1, int(span[3] or 1))[: _MOST_LISTED + 1])
                if span
                else [text]
            )
        if not 0 < len(texts) <= _MOST_LISTED:
            self.fail(
                f"give values apart by commas, or a rising FIRST:LAST:STEP of at most {_MOST_LISTED}.", param, ctx
            )
        return list(dict.fromkeys(self._item.convert(text, param, ctx) for text in texts))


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

loader_option = click.option("--loader", "name", metavar="NAME", help="This loader, not the one that loses most.")

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Save the run here, not under profiles/.",
)

_FORMATS = (".html", ".md", ".json")


def _report_file(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _FORMATS:
        raise BadUsage(f"The format of {path} goes by its extension, which must be one of {', '.join(_FORMATS)}.")
    return path


report_file_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_report_file,
    help="Write the report to a .html, .md or .json file, in place of the screen.",
)
_POSITIVE = click.IntRange(min=1)
batches = click.option("--batches", type=_POSITIVE, metavar="N", help="Stop after N batches.")
seconds = click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    callback=finite,
    metavar="S",
    help="Stop S seconds after the first batch.",
)
step_ms = click.option(
    "--step-ms",
    type=STEP_MS,
    callback=finite,
    metavar="MS",
    help="Stand in for a training step. SOURCE only.",
)
repeats = click.option(
    "--repeats", type=click.IntRange(1, 100), default=3, metavar="N", help="Trials of each; 3 by default."
)
persistent_workers = click.option(
    "--persistent-workers/--no-persistent-workers", default=None, help="Keep workers between epochs."
)
only_loader = click.option(
    "--loader", "only_loader", metavar="NAME", help="Only the loader built at FILE:LINE, or over this dataset class."
)
LOADER_OPTIONS = (
    click.option("-j", "--workers", "num_workers", type=WORKERS, metavar="N", help="Worker processes."),
    click.option("-b", "--batch-size", type=BATCH_SIZE, metavar="N", help="Samples per batch. SOURCE only."),
    click.option("--prefetch", "prefetch_factor", type=PREFETCH, metavar="N", help="Batches ahead, per worker."),
    click.option("--pin-memory/--no-pin-memory", default=None, help="Copy batches to pinned memory."),
    click.option("--start-method", "multiprocessing_context", type=START_METHOD, help="How workers start."),
)
SOURCE_OPTIONS = (
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Seed Python, NumPy and torch. SOURCE only."
    ),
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
    *workload_options.DATASET,
)


def with_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


measuring_options = with_options(
    click.argument("source", required=False),
    *LOADER_OPTIONS,
    persistent_workers,
    *(batches, seconds),
    click.option("--epochs", type=_POSITIVE, metavar="N", help="Run N real epochs. SOURCE only."),
    step_ms,
    click.option("--cold", is_flag=True, help="Evict the dataset's files from the page cache. SOURCE only."),
    *SOURCE_OPTIONS,
    *workload_options.DRIVING,
)


def deep_options(command: Command) -> Command:
    warm_up = click.option("--warm-up", type=click.IntRange(min=0), metavar="N", help="Batches to let pass first.")
    return measuring_options(warm_up(only_loader(command)))


def measure(verb: str, options: dict[str, Any]) -> Outcome:
    from loadprof.cli.measuring import measure_and_report
    from loadprof.cli.target import resolve_target

    return measure_and_report(resolve_target(verb, options), options["output"], options["json_path"])
