"""`loadprof calls`"""

from __future__ import annotations

from typing import Any

import click

from loadprof.cli.options import TargetCommand, deep_options, measure


@click.command(cls=TargetCommand, short_help="Find the costliest functions, with cProfile in the workers.")
@click.option("--view", is_flag=True, help="Then open the result in snakeviz, until Ctrl-C.")
@deep_options
def calls(view: bool, **options: Any) -> None:
    """Find the costliest functions, with cProfile inside the real workers.

    It writes one merged calls.prof, and one for each process. SOURCE and COMMAND are as for `run`. It profiles
    about two seconds of batches after a warm-up, then stops the command.
    """
    status, run, _ = measure("calls", options)
    if view and run:
        from loadprof.recording.run_folder import CALLS_PROF
        from loadprof.report.viewer import serve

        serve(run / CALLS_PROF)
    click.get_current_context().exit(status)
