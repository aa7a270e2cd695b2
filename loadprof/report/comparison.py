"""`compare` on a terminal."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from typing import Any

from rich.table import Table

from loadprof.analysis.comparison import Comparison, Delta, Difference, LoaderComparison
from loadprof.report.screen import Screen, clipped, finding_head, new_table
from loadprof.units import MISSING, number, percent, size

_MOST_OPERATIONS, _MOST_LOADERS = 6, 3
_LEAST_SHARE = 0.02
_MEMORY_NAMES = {"pss_bytes": "PSS, all processes", "uss_bytes": "USS, all processes"}


def comparison_headline(comparison: Comparison) -> str:
    rate = comparison.loaders[0].worst_rate
    rates = f"{number(rate.a)} to {number(rate.b)} samples/s"
    if rate.ratio is None or rate.ratio_low is None:
        return f"From {rates}. The runs are too short to tell that from noise."
    change = f"{change_text(rate.ratio)} (95%: {_interval(rate)})"
    if not rate.is_clear:
        return f"No clear change: {rates}, {change}."
    return f"B is {'faster' if rate.ratio > 1 else 'slower'}: {rates}, {change}."


def change_text(ratio: float | None) -> str:
    if ratio is None:
        return MISSING
    return f"{number(ratio)}x" if ratio >= 2 else f"{round(ratio - 1, 2) + 0:+.0%}"


def _interval(delta: Delta) -> str:
    return MISSING if delta.ratio_low is None else f"{change_text(delta.ratio_low)} to {change_text(delta.ratio_high)}"


def show_comparison(screen: Screen, comparison: Comparison) -> None:
    screen.line(comparison_headline(comparison), "bold")
    screen.line(f"A  {comparison.a.folder}", "dim")
    screen.line(f"B  {comparison.b.folder}", "dim")
    _show_differences(screen, "The runs differ in", comparison.environment)
    for word, findings, style in (
        ("New", comparison.new_findings, "yellow"),
        ("Gone", comparison.gone_findings, "green"),
    ):
        for finding in findings:
            screen.line(f"{word}: {finding_head(finding)}", style)
    for loader in comparison.loaders[:_MOST_LOADERS]:
        screen.section(loader.b)
        _show_loader(screen, loader, any(other.rank for other in comparison.loaders))
    screen.section("Notes")
    if len(comparison.loaders) > _MOST_LOADERS:
        screen.line(f"... and {len(comparison.loaders) - _MOST_LOADERS} more loaders in --json", "dim")
    for side, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if names:
            screen.line(f"Only in {side}: {', '.join(names[:10])}")
    screen.line("* is a change beyond noise.", "dim")
    screen.footer("", f"loadprof report {shlex.quote(comparison.b.folder)}", "B in full")


def _show_differences(screen: Screen, opening: str, differences: list[Difference]) -> None:
    def text(value: Any) -> str:
        return "none" if value is None else str(value)

    if differences:
        parts = (f"{entry.name} ({text(entry.a)} -> {text(entry.b)})" for entry in differences)
        screen.line(f"{opening} {'; '.join(parts)}.", "yellow")


def _show_loader(screen: Screen, loader: LoaderComparison, has_ranks: bool) -> None:
    name = loader.a if loader.a == loader.b else f"{loader.a} -> {loader.b}"
    before, after = loader.bottleneck.a or MISSING, loader.bottleneck.b or MISSING
    limit = before if before == after else f"{before} -> {after}"
    screen.line(f"{name}{f' (rank {loader.rank})' * has_ranks}: bottleneck {limit}", "bold")
    _show_differences(screen, "Settings differ:", loader.settings)
    if slowdown := loader.common_slowdown:
        screen.line(
            f"Every operation takes at least {percent(abs(slowdown - 1))} {'more' if slowdown > 1 else 'less'} "
            "CPU time for the same data, which may be the machine. The rate's interval allows for that."
        )
    whole_ms = max(sum(entry.a or 0 for entry in loader.stages), sum(entry.b or 0 for entry in loader.stages))

    def large(deltas: list[Delta]) -> list[Delta]:
        return [entry for entry in deltas if max(entry.a or 0, entry.b or 0) >= _LEAST_SHARE * whole_ms]

    table = new_table("", "A", "B", "change", "95%", "")
    _add(table, "samples/s", list(filter(None, (loader.samples_per_s, loader.samples_per_s_with_gaps))), number)
    _add(table, "stages, ms/sample", large(loader.stages), number)
    _add(table, "operations, ms/sample", large(loader.operations)[:_MOST_OPERATIONS], number)
    _add(table, "per sample", [entry for entry in loader.counts if entry.a or entry.b], number)
    _add(table, "peak memory", [entry for entry in loader.memory if entry.a or entry.b], size)
    screen.table(table)


def _add(table: Table, title: str, deltas: Sequence[Delta], show: Callable[[float | None], str]) -> None:
    if deltas:
        table.add_row(title, style="dim")
    for entry in deltas:
        name = clipped(f"  {_MEMORY_NAMES.get(entry.name, entry.name)}", 30)
        change = (
            "new"
            if not entry.a and entry.b and "ms" in title
            else "gone"
            if entry.b is None and "ms" in title
            else None
        )
        cells = show(entry.a), show(entry.b), change or change_text(entry.ratio), _interval(entry)
        table.add_row(name, *cells, "*" * entry.is_clear, style="bold" if entry.is_clear else "")
