"""`loadprof run`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli.options import TargetCommand, measuring_options


@click.command(cls=TargetCommand, short_help="Measure a loader, and say which stage limits it.")
@measuring_options
def run(source: str | None, command: list[str] | None, **options: Any) -> None:
    """Measure a loader inside its real workers, and say which stage limits it.

    \b
    SOURCE is driven by loadprof until its rate is steady:
      (left out)      the built-in sample photographs
      a folder        images: an ImageNet root, class folders, or loose files
      file.py:name    a DataLoader, a Dataset, an iterable of batches, or a
                      function that returns one; also package.module:name

    COMMAND is any program, unchanged. It runs to its end unless --batches or --seconds is given.

    A setting that is left out stays as your loader has it. Loaders that loadprof builds have batches of 64
    and up to 4 workers.
    """
    from loadprof.cli.measuring import measure_and_report
    from loadprof.cli.target import resolve_target

    target = resolve_target(source, command, options)
    click.get_current_context().exit(measure_and_report(target, options["output"], options["json_path"]))
