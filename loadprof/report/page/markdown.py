"""A sheet as Markdown, for a pull request or a CI summary. It has no charts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loadprof.analysis.results import Finding
from loadprof.messages import printable
from loadprof.report.page.sheet import Block, Breakdown, Cells, Chart, Code, Drawing, Row, Sheet, Words
from loadprof.report.page.text import code_spans
from loadprof.report.screen import place_of, whose
from loadprof.units import number, percent, speedup

_MOST_FINDINGS = 20
_BAR_CELLS = 20
# What GitHub would make a link or a mention of, even when it is escaped.
_LINKED = re.compile(r"(\S*(?:@\w|://|www\.|#\d)\S*)")


def render_markdown(sheet: Sheet) -> str:
    parts = [f"## loadprof {sheet.verb}", f"**{_prose(sheet.headline.text)}**"]
    parts += [_code(sheet.target)] if sheet.target else []
    parts += [text for block in sheet.opening for text in _block(block)]
    parts += (_finding(finding, sheet.loader) for finding in sheet.findings[:_MOST_FINDINGS])
    if len(sheet.findings) > _MOST_FINDINGS:
        parts.append(f"And {len(sheet.findings) - _MOST_FINDINGS:,} more in report.json.")
    if figures := sheet.figures:
        row = Row([f"{figure.value} ({figure.detail})" if figure.detail else figure.value for figure in figures], "")
        parts += _block(Cells([figure.label for figure in figures], [True] * len(figures), [row]))
    for section in sheet.sections:
        if not isinstance(section.blocks[0], (Chart, Drawing)) or any(isinstance(b, Cells) for b in section.blocks):
            parts += [f"### {_prose(section.title)}", *(text for block in section.blocks for text in _block(block))]
    if sheet.next:
        parts.append(f"Next, {_prose(sheet.next[1])}: {_code(sheet.next[0])}")
    return "\n\n".join(parts) + "\n"


def _finding(finding: Finding, shown_loader: str | None) -> str:
    where = f" at {_code(place)}" if (place := place_of(finding)) else ""
    gain = f" Curing it gives at most {speedup(finding.max_speedup)}." if finding.max_speedup else ""
    head = f"**{finding.severity}** {_code(finding.id)}{where}{_plain(whose(finding, shown_loader))}"
    return f"- {head}: {_prose(finding.message)}{gain}\n  - Fix: {_prose(finding.fix)}"


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, Words):
        text = (_prose if block.is_prose else _plain)(block.text)
        yield re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", text.strip())
    elif isinstance(block, Code):
        fence = _ticks(block.text, 3)
        yield "\n".join([f"{fence}python", *map(printable, block.text.splitlines()), fence])
    elif isinstance(block, Breakdown):
        rows = [
            Row(
                [
                    "\N{EM SPACE}" * part.is_operation + part.name,
                    *(number(part.time.ms_per_sample), percent(part.time.share)),
                    ("▒" if part.is_operation else "█") * round(_BAR_CELLS * (part.time.share or 0)),
                ],
                "bold" if part.is_bottleneck else "",
            )
            for part in block.parts
        ]
        yield from _block(Cells(["stage, operation", "ms/sample", "share", ""], [True, False, False, True], rows))
    elif isinstance(block, Cells):
        rule = "|".join(":--" if is_text else "--:" for is_text in block.is_text)
        yield "\n".join([_row(Row(block.headers, "")), f"|{rule}|", *map(_row, block.rows)])


def _row(row: Row) -> str:
    cells = (_plain(cell.strip(" ")).replace("|", "\\|") for cell in row.cells)
    return "| " + " | ".join(f"**{cell}**" if cell and "bold" in row.style else cell for cell in cells) + " |"


def _prose(text: str) -> str:
    return "".join(_code(part) if is_code else _plain(part) for part, is_code in code_spans(text))


def _plain(text: str) -> str:
    indent, text = "&emsp;" * text.startswith("\N{EM SPACE}"), text.removeprefix("\N{EM SPACE}")
    parts = enumerate(_LINKED.split(printable(text)))
    return indent + "".join(
        _code(part) if at % 2 else re.sub(r"[\\`*_\[\]<>&~#$]", r"\\\g<0>", part) for at, part in parts
    )


def _code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{printable(text)}{space}{ticks}"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
