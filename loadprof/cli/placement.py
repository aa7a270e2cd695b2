"""`loadprof placement`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli import options as shared
from loadprof.cli import workload_options
from loadprof.cli.options import Listed, TargetCommand, with_options
from loadprof.errors import BadUsage


@click.command(cls=TargetCommand, short_help="Should augmentation move to the GPU?")
@click.argument("source", required=False)
@click.option(
    "--operations",
    "--ops",
    type=Listed(click.IntRange(1, 1000)),
    metavar="N,N|FIRST:LAST:STEP",
    help="Counts of elementwise multiplies; 5:55:5 by default.",
)
@click.option("--own-transforms", is_flag=True, help="Move the pipeline's own tensor transforms instead.")
@with_options(workload_options.device, shared.repeats, shared.batches, *shared.LOADER_OPTIONS, *shared.SOURCE_OPTIONS)
def placement(operations: list[int] | None, own_transforms: bool, repeats: int, **options: Any) -> None:
    """Time operations per sample in the workers, against batched on --device, as their number grows.

    Images are first resized to 224x224 and made tensors. Without a GPU, the batched side runs on the CPU.
    --batches is for each trial.
    """
    if operations and own_transforms:
        raise BadUsage("--operations counts multiplies, which --own-transforms replaces. Give one of them.")
    from loadprof.cli.experimenting import run_placement

    counts = None if own_transforms else sorted(operations or range(5, 56, 5))
    click.get_current_context().exit(run_placement(counts, repeats, options))
