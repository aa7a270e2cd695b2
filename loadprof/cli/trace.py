"""`loadprof trace`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli.options import TargetCommand, deep_options, measure


@click.command(cls=TargetCommand, short_help="Write a timeline of all processes, for Perfetto.")
@deep_options
def trace(**options: Any) -> None:
    """Write trace.json: the main process and the workers on one clock, with stages and torch operators.

    SOURCE and COMMAND are as for `run`. It traces about two seconds or 2,000 samples after a warm-up, then
    stops the command.
    """
    click.get_current_context().exit(measure("trace", options).status)
