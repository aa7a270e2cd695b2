"""What a page holds, whatever its format. A sheet is also a screen, so one description serves the terminal too."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rich.table import Table

from loadprof.analysis.results import Finding, RunInfo, Time
from loadprof.report.screen import Screen, early_end


class Words(NamedTuple):
    text: str
    style: str = ""

    @property
    def is_prose(self) -> bool:
        """Only then do backticks mark code."""
        return self.style != "fixed"


class Code(NamedTuple):
    text: str


class Row(NamedTuple):
    cells: list[str]
    style: str


class Cells(NamedTuple):
    headers: list[str]
    is_text: list[bool]
    rows: list[Row]


class Part(NamedTuple):
    """Of a sample's time."""

    name: str
    stage: str
    time: Time
    is_operation: bool
    is_bottleneck: bool


class Breakdown(NamedTuple):
    parts: list[Part]


class Chart(NamedTuple):
    """In plotly's terms. `var(--name)` stands for a colour of the page's theme."""

    description: str
    data: list[dict[str, Any]]
    layout: dict[str, Any]
    views: tuple[tuple[str, float, float], ...] = ()  # Ranges of time, each with a button. The first is shown.


class Drawing(NamedTuple):
    svg: str


class Figure(NamedTuple):
    label: str
    value: str
    detail: str = ""
    stage: str | None = None


Block = Words | Code | Cells | Breakdown | Chart | Drawing


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


class Sheet(Screen):
    def __init__(self, verb: str, target: str | None, started: str | None) -> None:
        super().__init__(io.StringIO())
        self.width = 400
        self.verb, self.target, self.started = verb, target, (started or "")[:16].replace("T", " ")
        self.headline = Words("")
        self.findings: list[Finding] = []
        self.loader: str | None = None
        self.figures: list[Figure] = []
        self.next: tuple[str, str] | None = None
        self._sections = [Section("")]

    @property
    def opening(self) -> list[Block]:
        return self._sections[0].blocks

    @property
    def sections(self) -> list[Section]:
        return [section for section in self._sections[1:] if section.blocks]

    def add(self, block: Block | None) -> None:
        if block:
            self._sections[-1].blocks.append(block)

    def lead_with(self, chart: Chart | None) -> None:
        if chart and self.sections:
            self.sections[0].blocks.insert(0, chart)

    def put_first(self, title: str) -> None:
        self._sections[1:] = sorted(self._sections[1:], key=lambda section: section.title != title)

    def section(self, title: str) -> None:
        self._sections.append(Section(title))

    def line(self, text: str = "", style: str = "") -> None:
        if not self.headline.text:
            self.headline = Words(text, style)
        elif text:
            self.add(Words(text, style))

    def caption(self, title: str, detail: str) -> None:
        self.line(detail, "dim")

    def code(self, text: str) -> None:
        self.add(Code(text))

    def table(self, table: Table) -> None:
        columns = [[str(cell) for cell in column.cells] for column in table.columns]
        used = [at for at, cells in enumerate(columns) if any(cells)]
        rows = [
            Row([columns[at][number] for at in used], str(row.style or "")) for number, row in enumerate(table.rows)
        ]
        headers, is_text = (
            [str(column.header) for column in table.columns],
            [c.justify == "left" for c in table.columns],
        )
        self.add(Cells([headers[at] for at in used], [is_text[at] for at in used], rows) if rows else None)

    def troubles(self, run: RunInfo, findings: list[Finding], loader: str | None = None) -> None:
        self.line(early_end(run), "red")
        self.findings, self.loader = findings, loader

    def footer(self, saved: str, command: str, purpose: str) -> None:
        # A page travels, and the files beside it do not.
        self.next = None if command.startswith("open ") else (command, purpose)
