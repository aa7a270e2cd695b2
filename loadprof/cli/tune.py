"""`loadprof tune`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli import options as shared
from loadprof.cli import workload_options
from loadprof.cli.options import TargetCommand, measure, with_options
from loadprof.cli.workload_options import finite
from loadprof.errors import BadUsage


@click.command(cls=TargetCommand, short_help="Try fixes, and prove the best.")
@click.argument("source", required=False)
@click.option(
    "--seconds",
    type=click.FloatRange(5, 86_400),
    default=90,
    callback=finite,
    metavar="S",
    help="Be done in this time; 90 by default.",
)
@click.option("--no-cache", is_flag=True, help="Rule out caching decoded samples.")
@click.option(
    "--cache-mb",
    type=click.FloatRange(1, 1e9),
    callback=finite,
    metavar="MB",
    help="The most that the cache may take; by default half the free memory.",
)
@with_options(*shared.LOADER_OPTIONS, shared.persistent_workers, shared.only_loader)
@click.option("--epochs", type=click.IntRange(min=1), metavar="N", help="Count the gaps between epochs. SOURCE only.")
@with_options(shared.step_ms, workload_options.model, workload_options.device, *shared.SOURCE_OPTIONS)
def tune(no_cache: bool, **options: Any) -> None:
    """Try fixes beside the loader as it is, combine the winners, confirm them, and print the code to paste.

    A COMMAND is started once. After a few of its steps loadprof stops it, and runs the trials at its loader, with
    a stand-in for the step. Nothing that changes what the model learns is tried, and your files are not edited.
    """
    if no_cache and options["cache_mb"]:
        raise BadUsage("--no-cache and --cache-mb contradict each other. Give one of them.")
    if no_cache:
        options["cache_mb"] = 0
    if options["command"]:
        status = measure("tune", options).status
    else:
        from loadprof.cli.experimenting import run_tuning

        status = run_tuning(options)
    click.get_current_context().exit(status)
