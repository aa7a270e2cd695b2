"""`loadprof sweep`"""

from __future__ import annotations

import math
from typing import Any

import click

from loadprof.cli import options as shared
from loadprof.cli import workload_options
from loadprof.cli.options import Listed, TargetCommand, with_options
from loadprof.errors import BadUsage

_MOST_POINTS = 500
_GRID = ("backend", "workers", "batch_size", "prefetch", "pin_memory", "start_method")


@click.command(cls=TargetCommand, short_help="Measure a grid of loader settings.")
@click.argument("source", required=False)
@click.option(
    "-j", "--workers", type=Listed(shared.WORKERS), metavar="N,N", help="By default 0, 1, 2, 4... to twice the CPUs."
)
@click.option("-b", "--batch-size", type=Listed(shared.BATCH_SIZE), metavar="N,N", help="Samples per batch.")
@click.option("--prefetch", type=Listed(shared.PREFETCH), metavar="N,N", help="Batches ahead, per worker.")
@click.option("--pin-memory", type=Listed(click.BOOL), metavar="[off,on]", help="Copy batches to pinned memory.")
@click.option("--start-method", type=Listed(shared.START_METHOD), metavar="A,B", help="fork, spawn, forkserver.")
@click.option(
    "--backend", type=Listed(click.Choice(workload_options.BACKENDS)), metavar="A,B", help="torch, queue, mxnet."
)
@with_options(
    shared.repeats, shared.batches, shared.seconds, shared.step_ms, workload_options.model, workload_options.device
)
@with_options(*workload_options.BACKEND_DETAILS, *shared.SOURCE_OPTIONS)
def sweep(repeats: int, **options: Any) -> None:
    """Measure each combination of the settings given: warmed up, interleaved and repeated.

    It marks the knee, where more workers stop helping, and says why. A setting that is left out stays as the
    loader has it. --batches and --seconds are for each trial, which by default takes 1.5 s or four batches from
    each worker.
    """
    grid = {name: values for name in _GRID if (values := options.pop(name))}
    if math.prod(map(len, grid.values())) > _MOST_POINTS:
        raise BadUsage(
            f"that grid has over {_MOST_POINTS} points, which would take hours. Sweep fewer settings at a time."
        )
    from loadprof.cli.experimenting import run_sweep

    click.get_current_context().exit(run_sweep(grid, repeats, options))
