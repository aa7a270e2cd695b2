"""`loadprof report`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loadprof.cli.gates import fail_on_option, gate_status
from loadprof.cli.options import json_option, loader_option, report_file_option
from loadprof.errors import BadUsage, LoadprofError

if TYPE_CHECKING:
    from loadprof.analysis.results import LoaderReport
    from loadprof.api.runs import AnyReport


@click.command(short_help="Show a saved run again, or one that is still going.")
@click.argument("runs", metavar="[RUN]...", nargs=-1, type=click.Path(path_type=Path))
@loader_option
@report_file_option
@click.option("-f", "--follow", is_flag=True, help="Keep it up to date until the run ends, or Ctrl-C.")
@json_option
@fail_on_option
def report(
    runs: tuple[Path, ...], name: str | None, output: Path | None, follow: bool, json_path: str | None, gates: list[str]
) -> None:
    """Show a saved run again. RUN is its folder; by default, the newest under profiles/.

    Several folders are merged as the nodes or ranks of one job.
    """
    from loadprof.api.runs import is_empty, open_run, parts_of_job
    from loadprof.api.saving import has_page, rendered, write_json
    from loadprof.cli import following
    from loadprof.recording.run_folder import find_run
    from loadprof.report.screen import finding_text
    from loadprof.report.writing import write_text

    if follow and json_path == "-":
        raise BadUsage("--follow and --json - both write to standard output. Give --json a file.")
    folders = list({folder.resolve(): folder for folder in map(find_run, runs or [None])}.values())
    if follow:
        following.follow(folders, lambda report: _show(report, name))
    opened = open_run(parts_of_job(folders))
    result = opened.report
    if json_path:
        write_json(result, json_path)
    if output and (has_page(result) or output.suffix.lower() == ".json"):
        write_text(rendered(opened, output.suffix, _chosen(result, name)), output)
    if is_empty(result):
        causes = " ".join([*map(finding_text, getattr(result, "findings", [])), *result.notes])
        raise LoadprofError(f"{result.run.folder} holds no batches to report on. {causes}".strip())
    if not output and json_path != "-":
        _show(result, name)
    click.get_current_context().exit(gate_status(gates, getattr(result, "findings", [])))


def _show(result: AnyReport, name: str | None) -> None:
    from loadprof.api.runs import show

    show(result, sys.stdout, _chosen(result, name))


def _chosen(result: AnyReport, name: str | None) -> LoaderReport | None:
    if name is not None and not hasattr(result, "loaders"):
        raise BadUsage(f"a run of `{result.run.verb}` cannot be split by loader. Give --loader to that command.")
    return None if name is None else choose_loader(getattr(result, "loaders", []), name)


def choose_loader(loaders: list[LoaderReport], name: str) -> LoaderReport:
    matches = [loader for loader in loaders if name in (loader.name, f"{loader.name} (rank {loader.rank})")]
    matches = matches or [loader for loader in loaders if name == f"rank {loader.rank}"][:1]
    matches = matches or [loader for loader in loaders if name == loader.role]
    matches = matches or [loader for loader in loaders if name in loader.name]
    names = list(dict.fromkeys(loader.name for loader in matches or loaders))
    if not matches or len(names) > 1:
        raise BadUsage(f"--loader {name} must pick one of: {', '.join(names[:20])}.")
    return matches[0]
