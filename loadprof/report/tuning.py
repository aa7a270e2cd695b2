"""`tune` on a terminal."""

from __future__ import annotations

from loadprof.analysis.tuning import CONFIRMING, Likeness, Measured, TuneReport
from loadprof.report.screen import Screen, clipped, new_table, saved_text
from loadprof.report.sentences import command_again
from loadprof.units import MISSING, count, number, percent, size

THE_FIX = "The fix"


def tuning_headline(report: TuneReport) -> str:
    best, baseline, setup = report.best, report.baseline, report.setup
    if best and baseline and best.changes:
        rates = f"from {number(baseline.samples_per_s)} to {number(best.samples_per_s)} samples/s"
        plain = report.best_without_cache
        without = f" Without the cache, {_ratio(plain)}." if plain and plain.changes and plain is not best else ""
        return f"Proven: {_ratio(best)} (95%: {_interval(best)}), {rates}.{without}"
    if setup and setup.keeps_up:
        why = f"the loop waits only {percent(max(0.0, setup.wait_share))} of the time, so the consumer is the limit"
    elif any("--seconds" in note for note in report.notes):
        most = max((row for row in report.trials if row.ratio), key=lambda row: row.ratio or 0, default=None)
        seen = f"{', '.join(most.changes)} gave {_ratio(most)}, but " if most else ""
        why = f"{seen}the time ran out before anything was confirmed. Raise --seconds"
    elif any(row.phase == CONFIRMING and row.changes for row in report.trials):
        why = "no change beat the loader as it is by more than the noise"
    else:
        why = "no change that fits this loader made it faster"
    return f"No proven gain: {why}."


def show_tuning(screen: Screen, report: TuneReport) -> None:
    best, setup = report.best, report.setup
    assert best
    screen.line(tuning_headline(report), "bold green" if best.changes else "bold")
    if setup:
        rates = "Rates include the gaps between epochs" if setup.counts_gaps else "Rates are steady-state"
        screen.line(f"{setup.loader}, with {setup.consumer or 'no consumer'}. {rates}.")
    screen.section("Before and after")
    _show_confirmed(screen, report)
    if alone := [row for row in report.trials if row.phase == "screening" and row.changes]:
        screen.section("Each change alone")
        table = new_table("<each change alone", "ratio", "pairs", "<batches")
        for row in sorted(alone, key=lambda row: -(row.ratio or 0)):
            table.add_row(clipped(row.changes[0], 40), _ratio(row), str(row.rounds), _likeness(row.output))
        screen.table(table)
    if report.skipped:
        screen.section("Left out")
    for entry in report.skipped:
        screen.line(f"{entry.status} {entry.name}: {entry.reason}", "dim")
    if best.changes and best.output:
        screen.section(THE_FIX)
        screen.line(
            f"Paste this after the line that builds the loader{_place(report)}, with your own name for it:", "bold"
        )
        screen.code(best.code)
        screen.line(f"Checked on {count(best.output.samples, 'sample')}, its batches are {_likeness(best.output)}.")
        for text in best.side_effects:
            screen.line(text)
    screen.section("Notes")
    for note in report.notes:
        screen.line(note, "dim")
    purpose = "see what limits it then" if best.changes else "see where the time goes"
    screen.footer(saved_text(report.run), command_again(report.run), purpose)


def _place(report: TuneReport) -> str:
    return f" ({report.setup.loader})" if report.setup and report.run.is_command else ""


def _show_confirmed(screen: Screen, report: TuneReport) -> None:
    table = new_table("<confirmed", "samples/s", "ratio", "95%", "rounds", "memory", "<changes")
    roles = (
        ("best", report.best),
        ("without a cache", report.best_without_cache),
        ("settings only", report.best_settings_only),
    )
    for row in [row for row in report.trials if row.phase == CONFIRMING or row is report.baseline]:
        role = next((role for role, chosen in roles if chosen is row), "no better" if row.is_proven else "not proven")
        names = ", ".join(change.partition("(")[0] for change in row.changes)
        table.add_row(
            role if row.changes else "before",
            number(row.samples_per_s),
            *((_ratio(row), _interval(row)) if row.changes else ("", "")),
            str(row.rounds),
            size(row.memory_bytes),
            clipped(names, screen.width - 62),
            style="bold" if row is report.best and row.changes else "",
        )
    screen.table(table)


def _ratio(row: Measured) -> str:
    return MISSING if row.ratio is None else f"{number(row.ratio)}x"


def _interval(row: Measured) -> str:
    return MISSING if row.ratio_low is None else f"{number(row.ratio_low)} to {number(row.ratio_high)}"


def _likeness(output: Likeness | None) -> str:
    if output is None or output.label == "identical":
        return output.label if output else MISSING
    parts = ["other random draws for the same seed"] * output.other_draws
    if output.largest_difference:
        mean = f"{output.mean_difference:.2%}" if output.mean_difference >= 5e-5 else "under 0.01%"
        parts.append(f"off by {mean} of a standard deviation, at most by {output.largest_difference:.2g}")
    return f"equivalent: {'; '.join(parts)}"
