"""Lines and tables on a terminal. Piped, they are plain text."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import PureWindowsPath
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from loadprof.analysis.results import Finding, RunInfo
from loadprof.messages import printable
from loadprof.recording.run_folder import REPORT_HTML
from loadprof.report.jobs import Grid
from loadprof.units import speedup

_MOST_FINDINGS = 3
_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "info": ""}


class Screen:
    def __init__(self, stream: TextIO) -> None:
        width = None if stream.isatty() else 120
        self._console = Console(file=stream, highlight=False, markup=False, emoji=False, width=width)
        self.width = self._console.width
        self.is_fancy = self._console.is_terminal and self._console.encoding.startswith("utf")

    def line(self, text: str = "", style: str = "") -> None:
        """On a terminal, it wraps at words. In a file, paths and sentences stay whole for grep."""
        self._console.print(Text(printable(text), style), soft_wrap=not self._console.is_terminal)

    def section(self, title: str) -> None:
        """A page shows the title."""
        self.line()

    def caption(self, title: str, detail: str) -> None:
        """For a section whose title a terminal needs too."""
        self.unwrapped(Text.assemble((printable(title), "bold"), (printable(f"  {detail}"), "dim")))

    def code(self, text: str) -> None:
        self.line()
        for line in text.splitlines():
            self.unwrapped(Text(f"    {printable(line)}", "cyan"))
        self.line()

    def unwrapped(self, text: Text) -> None:
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def table(self, table: Table) -> None:
        for segments in self._console.render_lines(table, pad=False):
            self.unwrapped(Text.assemble(*((segment.text, segment.style or "") for segment in segments)))

    def grid(self, grid: Grid) -> None:
        table = new_table(*grid.headers)
        for at, cells in enumerate(grid.rows):
            table.add_row(
                *(clipped(cell, self.width * 2 // 5) for cell in cells), style="bold" if at == grid.marked else ""
            )
        self.table(table)
        if grid.more:
            self.line(grid.more, "dim")

    @contextlib.contextmanager
    def redrawn(self) -> Iterator[Callable[[], None]]:
        """Gives what clears it. Afterwards the terminal shows what it did before."""
        self._console.set_alt_screen(True)
        try:
            yield self._console.clear
        finally:
            self._console.set_alt_screen(False)

    def troubles(self, run: RunInfo, findings: list[Finding], loader: str | None = None) -> None:
        """`loader` is the one that the verdict is about."""
        if text := early_end(run):
            self.line(text, "red")
        for finding in findings[:_MOST_FINDINGS]:
            self.line(finding_head(finding, loader), _SEVERITY_STYLES[finding.severity])
            if finding.severity != "info" or len(findings) == 1:
                self.line(f"  Fix: {finding.fix}")
        if more := findings[_MOST_FINDINGS:]:
            names = ", ".join(dict.fromkeys(finding.id for finding in more))
            self.line(f"... and {len(more)} more in report.json: {names}", "dim")

    def footer(self, saved: str, command: str, purpose: str) -> None:
        if saved:
            self.unwrapped(Text(printable(saved), "dim"))
        self.unwrapped(Text.assemble("Next: ", (printable(command), "bold"), (f"  # {purpose}", "dim")))


def saved_text(run: RunInfo) -> str:
    """Of merged runs, no page has been saved."""
    page = os.path.join(run.folder, REPORT_HTML)
    return f"Saved in {page if len(run.folders) == 1 and os.path.exists(page) else ', '.join(run.folders[:4])}"


def early_end(run: RunInfo) -> str:
    return f"The run ended early, with exit status {run.exit_status}. This covers what came before." * bool(
        run.exit_status
    )


def place_of(finding: Finding) -> str | None:
    place = finding.location
    return f"{PureWindowsPath(place.file).name}:{place.line}" if place else None


def finding_text(finding: Finding) -> str:
    return f"{finding_head(finding)} {finding.fix}"


def whose(finding: Finding, shown_loader: str | None) -> str:
    """Empty unless it is about another loader than the verdict is."""
    return f" in loader {finding.loader}" if shown_loader and finding.loader not in (None, shown_loader) else ""


def finding_head(finding: Finding, shown_loader: str | None = None) -> str:
    place = place_of(finding)
    where = (f" at {place}" if place else "") + whose(finding, shown_loader)
    gain = f" Curing it gives at most {speedup(finding.max_speedup)}." if finding.max_speedup else ""
    return f"{finding.severity} {finding.id}{where}: {finding.message}{gain}"


def new_table(*headers: str) -> Table:
    """Columns of text have a header that is empty or starts with `<`."""
    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False, header_style="dim")
    for header in headers:
        is_text = header[:1] in ("", "<")
        table.add_column(header.lstrip("<"), justify="left" if is_text else "right", no_wrap=True, overflow="crop")
    return table


def clipped(text: str, width: int, style: str = "") -> Text:
    text, width = printable(text), max(8, width)
    return Text(text if len(text) <= width else f"{text[: width - 3]}...", style)
