"""`loadprof run`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli.gates import fail_on_option, gate_status
from loadprof.cli.options import TargetCommand, measure, measuring_options


@click.command(cls=TargetCommand, short_help="Measure a loader, and say which stage limits it.")
@measuring_options
@fail_on_option
def run(gates: list[str], **options: Any) -> None:
    """Measure a loader inside its real workers, and say which stage limits it, why, and on which line.

    \b
    SOURCE is driven by loadprof until its rate is steady:
      (left out)      the built-in sample photographs
      a folder        images: an ImageNet root, class folders, or loose files
      dummy           constant tensors: the loader's machinery alone
      cifar10, cifar100
      file.py:name    a DataLoader, a Dataset, an iterable of batches, or a
                      function that returns one; also package.module:name

    COMMAND is any program, unchanged. It runs to its end unless --batches or --seconds is given.

    A setting that is left out stays as your loader has it. Loaders that loadprof builds have batches of 64
    and up to 4 workers.
    """
    outcome = measure("run", options)
    click.get_current_context().exit(outcome.status or gate_status(gates, outcome.findings))
