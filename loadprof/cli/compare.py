"""`loadprof compare`"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loadprof.cli.gates import GATE_TRIPPED
from loadprof.cli.options import json_option, loader_option, report_file_option
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.units import number

if TYPE_CHECKING:
    from loadprof.analysis.comparison import Delta, LoaderComparison, Side

_COUNTS = ("bytes", "storages", "decodes", "decoded-values", "read-bytes")
_USUAL_ALLOWANCE = "1"


def _share(text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%")) / 100
    except ValueError:
        share = math.nan
    if not 0 <= share < math.inf:
        raise click.BadParameter(f"{text!r} is no percentage. Give a number, 0 or more, such as 10.")
    return share


def _slower(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is not None and _share(text) >= 1:
        raise click.BadParameter("a rate cannot fall by 100% or more. For half the rate, give 50.")
    return None if text is None else _share(text)


def _counts(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    pairs = [word.strip().lower().partition("=") for text in texts for word in text.split(",")]
    if unknown := [name for name, _, _ in pairs if name not in _COUNTS]:
        raise click.BadParameter(f"{unknown[0]!r} is no count. Choose from: {', '.join(_COUNTS)}.")
    return {name: _share(allowance or _USUAL_ALLOWANCE) for name, _, allowance in pairs}


@click.command(short_help="Show two saved runs side by side.")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", required=False, type=click.Path(path_type=Path))
@click.option(
    "--fail-if-slower",
    "slower",
    callback=_slower,
    metavar="PERCENT",
    help="Exit with status 3 if B's rate is more than this much lower, beyond noise.",
)
@click.option(
    "--fail-if-more",
    "more",
    multiple=True,
    callback=_counts,
    metavar="COUNT[=PERCENT]",
    help=f"Likewise if a count per sample rose by over 1%, or by PERCENT: {', '.join(_COUNTS)}; repeatable.",
)
@loader_option
@report_file_option
@json_option
def compare(
    a: Path,
    b: Path | None,
    slower: float | None,
    more: dict[str, float],
    name: str | None,
    output: Path | None,
    json_path: str | None,
) -> None:
    """Show what changed from run A to run B, with intervals. B defaults to the newest."""
    from loadprof.analysis import comparison
    from loadprof.api.saving import rendered, write_json
    from loadprof.report.comparison import show_comparison
    from loadprof.report.screen import Screen
    from loadprof.report.writing import write_text

    result = comparison.compare(_side(a, name), _side(b, name))
    if json_path:
        write_json(result, json_path)
    if output:
        write_text(rendered(result, output.suffix), output)
    elif json_path != "-":
        show_comparison(Screen(sys.stdout), result)
    verdicts = [verdict for loader in result.loaders for verdict in _judged(loader, slower, more)]
    if tripped := [text for _, text in verdicts if text]:
        say(f"failing, as asked: {'; '.join(tripped)}.")
        click.get_current_context().exit(GATE_TRIPPED)
    if unjudged := {*["the rate"] * (slower is not None), *more} - {gate for gate, _ in verdicts}:
        raise LoadprofError(f"the runs are too short to judge {', '.join(sorted(unjudged))}. Record more batches.")


def _side(run: Path | None, name: str | None) -> Side:
    from loadprof.analysis.comparison import Side
    from loadprof.api.runs import measured_run
    from loadprof.cli.report import choose_loader
    from loadprof.diagnosis.findings import diagnose
    from loadprof.recording import events

    recording, summary = measured_run(run)
    report = diagnose(recording, summary)
    if name:
        chosen = choose_loader(report.loaders, name).name
        report = replace(report, loaders=[loader for loader in report.loaders if loader.name == chosen])
    measured = {(loader.name, loader.rank): summary.measured[key] for key, loader in summary.loaders.items()}
    machine, driven = recording.first(events.Machine), recording.first(events.Driven)
    step = (driven.model or (f"{driven.step_ms:g} ms" if driven.step_ms else None)) if driven else "the job's own"
    return Side(report, measured, machine.host if machine else None, step)


def _judged(loader: LoaderComparison, slower: float | None, more: dict[str, float]) -> Iterator[tuple[str, str | None]]:
    """Each gate that can be judged for this loader, with what trips it."""
    rate = loader.worst_rate
    if slower is not None and rate.ratio_high is not None:
        yield "the rate", _rise_or_fall(loader, rate) if rate.ratio_high < 1 - slower else None
    for count in loader.counts:
        if count.name in more and count.a is not None and count.b is not None:
            lowest = count.ratio_low if count.a else math.inf if count.b else 1
            if lowest is not None:
                yield count.name, _rise_or_fall(loader, count) if lowest > 1 + more[count.name] else None


def _rise_or_fall(loader: LoaderComparison, delta: Delta) -> str:
    return f"{loader.b}'s {delta.name} went from {number(delta.a)} to {number(delta.b)}"
