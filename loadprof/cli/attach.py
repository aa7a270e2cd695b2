"""`loadprof attach`"""

from __future__ import annotations

from pathlib import Path

import click

from loadprof.cli.options import json_option, output_option
from loadprof.cli.workload_options import finite
from loadprof.errors import BadUsage

_LONGEST_S = 3600


@click.command(short_help="Inspect a job that is already running, with py-spy.")
@click.argument("pid", required=False, type=click.IntRange(1, 2**31 - 1))
@click.option(
    "--seconds",
    type=click.FloatRange(0, _LONGEST_S, min_open=True),
    callback=finite,
    metavar="S",
    help="How long to watch. By default 15, or 45 if two stages are close.",
)
@click.option("--dump", is_flag=True, help="Only print each worker's current stack, as for a hung job.")
@click.option("--native", is_flag=True, help="Include native frames. This pauses the job for each sample.")
@click.option(
    "--rate", type=click.IntRange(1, 1000), metavar="HZ", help="Samples a second of each process; by default 5 to 50."
)
@output_option
@json_option
def attach(
    pid: int | None,
    seconds: float | None,
    dump: bool,
    native: bool,
    rate: int | None,
    output: Path | None,
    json_path: str | None,
) -> None:
    """Say what limits a job that was started without loadprof. It only reads, and the job goes on.

    PID is the trainer, one of its workers, or a launcher such as torchrun. Without one, this lists your
    processes that have loader workers.
    """
    from loadprof.cli import attaching

    if pid is None and (dump or output):
        raise BadUsage(f"{'--dump' if dump else '-o'} needs a PID. `loadprof attach` alone lists them.")
    if pid is None:
        attaching.list_jobs(json_path)
    elif dump:
        attaching.dump_stacks(pid, native, json_path)
    else:
        click.get_current_context().exit(attaching.watch(pid, seconds, rate, native, output, json_path))
