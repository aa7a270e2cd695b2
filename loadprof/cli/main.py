"""The `loadprof` command."""

from __future__ import annotations

from typing import Any

import click

from loadprof import __version__
from loadprof.cli.attach import attach
from loadprof.cli.calls import calls
from loadprof.cli.compare import compare
from loadprof.cli.lines import lines
from loadprof.cli.placement import placement
from loadprof.cli.report import report
from loadprof.cli.run import run
from loadprof.cli.stage import stage
from loadprof.cli.sweep import sweep
from loadprof.cli.trace import trace
from loadprof.cli.tune import tune
from loadprof.cli.whatif import whatif
from loadprof.errors import LoadprofError
from loadprof.messages import say


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LoadprofError as error:
            say(str(error))
            ctx.exit(error.exit_status)


@click.group(
    "loadprof",
    cls=_Verbs,
    commands=[run, lines, calls, trace, attach, whatif, tune, compare, sweep, placement, stage, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="loadprof")
def main() -> None:
    """Find out what limits a PyTorch data loader, inside its real workers.

    \b
      loadprof run                          the built-in sample
      loadprof run /data/imagenet           a folder of images
      loadprof run my_data.py:make_loader   your loader or dataset
      loadprof run -- python train.py       your job, unchanged
      loadprof lines --target transforms    the lines that cost most
      loadprof whatif --workers 16          predict, from the last run
      loadprof tune -- python train.py      try fixes, and prove the best
      loadprof attach PID                   a job that is already running
    """
