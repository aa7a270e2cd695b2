"""Lines and tables on a terminal. Piped, they are plain text."""

from __future__ import annotations

from pathlib import PureWindowsPath
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from loadprof.analysis.results import Finding, RunInfo
from loadprof.messages import printable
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

    def unwrapped(self, text: Text) -> None:
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def table(self, table: Table) -> None:
        for segments in self._console.render_lines(table, pad=False):
            self.unwrapped(Text.assemble(*((segment.text, segment.style or "") for segment in segments)))

    def troubles(self, run: RunInfo, findings: list[Finding]) -> None:
        if run.exit_status:
            self.line(f"The run ended early, with exit status {run.exit_status}. This covers what came before.", "red")
        for finding in findings[:_MOST_FINDINGS]:
            self.line(_finding_head(finding), _SEVERITY_STYLES[finding.severity])
            if finding.severity != "info" or len(findings) == 1:
                self.line(f"  Fix: {finding.fix}")
        if len(findings) > _MOST_FINDINGS:
            self.line(f"... and {len(findings) - _MOST_FINDINGS} more in report.json", "dim")

    def footer(self, saved: str, command: str, purpose: str) -> None:
        self.unwrapped(Text(printable(saved), "dim"))
        self.unwrapped(Text.assemble("Next: ", (printable(command), "bold"), (f"  # {purpose}", "dim")))


def finding_text(finding: Finding) -> str:
    return f"{_finding_head(finding)} {finding.fix}"


def _finding_head(finding: Finding) -> str:
    place = finding.location
    where = f" at {PureWindowsPath(place.file).name}:{place.line}" if place else ""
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
