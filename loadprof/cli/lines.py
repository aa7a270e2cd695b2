"""`loadprof lines`"""

from __future__ import annotations

import re
from typing import Any

import click

from loadprof.cli.options import TargetCommand, deep_options, measure

_TARGETS = ("transforms", "dataset", "decode", "collate", "sampler", "all")


def _targets(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    targets = [text.lower() if text.lower() in _TARGETS else text for text in texts]
    for target in targets:
        if target not in _TARGETS and not re.fullmatch(r".+:[\w.<>]+", target):
            raise click.BadParameter(f"{target} is none of {', '.join(_TARGETS)}, nor like my_module:{target}.")
    return list(dict.fromkeys(targets)) or ["all"]


@click.command(cls=TargetCommand, short_help="Find the hottest lines, with line_profiler in the workers.")
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    callback=_targets,
    metavar="T",
    help="transforms, dataset, decode, collate, sampler, all (the default) or module:function; repeatable.",
)
@deep_options
def lines(**options: Any) -> None:
    """Find the hottest lines, with line_profiler inside the real workers.

    It finds each target's functions by itself, down to the line that does the work. SOURCE and COMMAND are as
    for `run`. It profiles about two seconds of batches after a warm-up, then stops the command.
    """
    click.get_current_context().exit(measure("lines", options).status)
