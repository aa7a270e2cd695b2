"""`loadprof stage`"""

from __future__ import annotations

from pathlib import Path

import click

from loadprof.cli.options import json_option


@click.command(short_help="Copy a dataset to faster storage, resumably.")
@click.argument("source", metavar="SRC", type=click.Path(path_type=Path))
@click.argument("target", metavar="DST", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-j", "--workers", type=click.IntRange(1, 256), metavar="N", help="Files at a time; by default 2 per CPU, 4 to 32."
)
@click.option("--overwrite", is_flag=True, help="Replace files in DST that differ from the source's.")
@json_option
def stage(source: Path, target: Path, workers: int | None, overwrite: bool, json_path: str | None) -> None:
    """Copy what is in SRC into DST, in parallel. Run it again after an interruption, and it goes on.

    It first checks the free space, and that it would replace nothing. SRC is only read.
    """
    import contextlib
    import json
    import shlex

    from loadprof.messages import printable, say
    from loadprof.observe.limits import whole_cpus
    from loadprof.report.writing import write_text
    from loadprof.staging.stage import stage as copy_all
    from loadprof.units import count, duration, size
    from loadprof.workloads.progress import Status

    try:
        with contextlib.closing(Status()) as status:
            done = copy_all(source, target, workers or min(32, max(4, 2 * whole_cpus())), overwrite, status.update)
    except KeyboardInterrupt:
        say("interrupted. Finished files are kept, and the same command goes on from there.")
        click.get_current_context().exit(130)
    if done.passed_over:
        examples = ", ".join(done.passed_over_examples)
        say(f"passed over {done.passed_over:,} dangling or looping links and special files: {examples}")
    if json_path:
        write_text(json.dumps({"schema": 1, **vars(done)}, indent=1) + "\n", json_path)
    skipped = f" {count(done.skipped_files, 'file')} had been copied already." if done.skipped_files else ""
    copied = f"Copied {count(done.copied_files, 'file')} ({size(done.copied_bytes)}) in {duration(done.seconds)}."
    for line in (copied + skipped, f"Next: loadprof run {shlex.quote(str(target))}"):
        click.echo(printable(line), err=json_path == "-")
