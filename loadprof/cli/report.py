"""`loadprof report`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loadprof.cli.gates import fail_on_option, gate_status
from loadprof.cli.options import json_option
from loadprof.errors import BadUsage, LoadprofError

if TYPE_CHECKING:
    from loadprof.analysis.results import LoaderReport


@click.command(short_help="Show a saved run again.")
@click.argument("run", required=False, type=click.Path(path_type=Path))
@click.option("--loader", "name", metavar="NAME", help="Show this loader in full, not the one that loses most.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report to a .json file.",
)
@json_option
@fail_on_option
def report(run: Path | None, name: str | None, output: Path | None, json_path: str | None, gates: list[str]) -> None:
    """Show a saved run again. RUN is its folder; by default, the newest under profiles/."""
    from loadprof.analysis.results import Report
    from loadprof.api.runs import is_empty, report_of, show, write_json
    from loadprof.recording.reader import read_recording
    from loadprof.recording.run_folder import find_run
    from loadprof.report import terminal
    from loadprof.report.screen import Screen, finding_text

    if output and output.suffix.lower() != ".json":
        raise BadUsage(f"cannot write {output}: the format goes by the extension, which must be .json.")
    result = report_of(read_recording(find_run(run)))
    for path in (output, json_path):
        if path:
            write_json(result, path)
    if is_empty(result):
        causes = " ".join([*map(finding_text, getattr(result, "findings", [])), *result.notes])
        raise LoadprofError(f"{result.run.folder} holds no batches to report on. {causes}".strip())
    if not output and json_path != "-":
        if name is None:
            show(result, sys.stdout)
        elif isinstance(result, Report):
            terminal.show(Screen(sys.stdout), result, _choose(result.loaders, name))
        else:
            raise BadUsage(f"a run of `{result.run.verb}` cannot be split by loader. Give --loader to that command.")
    click.get_current_context().exit(gate_status(gates, getattr(result, "findings", [])))


def _choose(loaders: list[LoaderReport], name: str) -> LoaderReport:
    matches = [loader for loader in loaders if name in (loader.name, f"{loader.name} (rank {loader.rank})")]
    matches = matches or [loader for loader in loaders if name in loader.name]
    names = list(dict.fromkeys(loader.name for loader in matches or loaders))
    if not matches or len(names) > 1:
        raise BadUsage(f"--loader {name} must pick one of: {', '.join(names[:20])}.")
    return matches[0]
