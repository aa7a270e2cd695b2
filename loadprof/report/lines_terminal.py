"""The report of `lines` on the screen: the hottest lines, then their functions' source."""

from __future__ import annotations

import os
import textwrap
from collections import defaultdict
from itertools import groupby

from rich.syntax import Syntax
from rich.text import Text

from loadprof.analysis.deep_results import Line, LinesReport, Listing
from loadprof.analysis.results import Location
from loadprof.messages import printable
from loadprof.recording.run_folder import LINES_LPROF
from loadprof.report.deep_terminal import closing, opening, saved_file
from loadprof.report.screen import Screen, clipped, new_table
from loadprof.units import count, number, percent

_MOST_LINES = 8
_LEAST_LINE_SHARE = 0.01
_MOST_LISTINGS = 6
_LEAST_LISTED_SHARE = 0.04
_LEAST_USERS_TOTAL_SHARE = 0.2
_LONGEST_UNFOLDED = 2
_LONGEST_WHOLE_LISTING = 12
_MOST_NAMES = 8


def show_lines(screen: Screen, report: LinesReport) -> None:
    top = report.lines[0]
    scope = "the profiled time" if "all" in report.targets else f"the time in {', '.join(report.targets)}"
    opening(screen, report, f"The hottest line is {_short(top)}, {_context(top)}: {percent(top.share)} of {scope}.")
    table = new_table("share", "ms/sample", "hits", "")
    hottest = [line for line in report.lines[:_MOST_LINES] if line.share >= _LEAST_LINE_SHARE] or [top]
    for line in hottest:
        cells = percent(line.share), "~" * line.is_rough + number(line.ms_per_sample), count(line.hits)
        table.add_row(*cells, clipped(line.source or _short(line), screen.width - 28))
        table.add_row("", "", "", clipped(f"  {_short(line)} {_context(line)}", screen.width - 28), style="dim")
    screen.table(table)
    if any(line.is_rough for line in hottest):
        screen.line(
            "~ is rough: the line makes many small calls, and the profiler's cost for those was taken off.", "dim"
        )
    for lazy in report.lazy_decoding:
        screen.line()
        screen.line(
            f"{percent(lazy.share_of_transform)} of {lazy.transform}'s time ({number(lazy.ms_per_sample)} ms/sample) "
            f"is really lazy decoding{f', at {_short(lazy.location)}' if lazy.location else ''}. An image is decoded "
            "when its pixels are first used, so a faster transform would not save that time.",
            "yellow",
        )
    _show_listings(screen, report)
    if report.unmatched_targets:
        screen.line(no_match_text(report), "yellow")
    closing(screen, report, f"python -m line_profiler {saved_file(report, LINES_LPROF)}", "every function")


def no_match_text(report: LinesReport) -> str:
    offers = [
        f"{target} ({', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > _MOST_NAMES)})"
        for target, names in report.possible_targets.items()
    ]
    missed = ", ".join(report.unmatched_targets or report.targets)
    return f"--target {missed} matched no Python line that the loader ran. These would: {'; '.join(offers) or 'none'}."


def _short(place: Line | Location) -> str:
    return f"{os.path.basename(place.file)}:{place.line}"


def _context(line: Line) -> str:
    under = f" under {line.transform}" if line.transform and not line.function.startswith(line.transform) else ""
    return f"in {line.function}{under}{f', from {_short(line.called_from)}' if line.called_from else ''}"


def _show_listings(screen: Screen, report: LinesReport) -> None:
    all_ms = sum(function.ms for function in report.functions)
    hot = [
        function
        for function in report.functions
        if function.share >= _LEAST_LISTED_SHARE
        or function.target == "named"
        or (function.is_users and function.total_ms >= _LEAST_USERS_TOTAL_SHARE * all_ms)
    ]
    hot = sorted(hot, key=lambda function: function.target != "named")[:_MOST_LISTINGS]
    lines: dict[tuple[str, str], dict[int, Line]] = defaultdict(dict)
    for line in report.lines:
        lines[line.file, line.function][line.line] = line
    for function in hot:
        screen.section(f"{function.function}: {percent(function.share)}")
        _show_listing(screen, function, lines[function.file, function.function], max(1, report.window.samples))
    if cold := [function for function in report.functions if function not in hot]:
        screen.line()
        share = percent(sum(function.share for function in cold))
        screen.line(f"{count(len(cold), 'colder function')} folded away: {share} in all.", "dim")


def _show_listing(screen: Screen, function: Listing, lines: dict[int, Line], samples: int) -> None:
    screen.caption(f"{function.function}: {percent(function.share)}", f"{function.file}:{function.line}")
    source = textwrap.dedent("\n".join(printable(text.expandtabs(4)) for text in function.source))
    coloured = Syntax("", "python", theme="ansi_dark").highlight(source).split("\n", allow_blank=True)
    numbered = list(enumerate(coloured[: len(source.rstrip().split("\n"))], function.line))
    heading = next((at for at, text in numbered if not text.plain.startswith("@")), function.line)
    is_long = sum(at in lines for at, _ in numbered) > _LONGEST_WHOLE_LISTING

    def is_shown(row: tuple[int, Text]) -> bool:
        line = lines.get(row[0])
        return row[0] <= heading or bool(line and (not is_long or line.total_ms >= function.total_ms / 50))

    table = new_table("line", "hits", "ms/sample", "share", "with calls", "")
    for shown, group in groupby(numbered, is_shown):
        rows = list(group)
        if not shown and len(rows) > _LONGEST_UNFOLDED:
            table.add_row("...", style="dim")
            continue
        for at, text in rows:
            text.truncate(max(20, screen.width - 44), overflow="crop")
            if line := lines.get(at):
                total = number(line.total_ms / samples) if line.total_ms > line.ms else ""
                cells = count(line.hits), number(line.ms_per_sample), percent(line.share), total
                table.add_row(str(at), *cells, text, style="bold" if line.share >= 0.1 else "")
            else:
                table.add_row(str(at), "", "", "", "", text, style="dim")
    screen.table(table)
