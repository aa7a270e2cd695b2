"""`whatif` on a terminal."""

from __future__ import annotations

import shlex

from loadprof.analysis.prediction.answers import Answer
from loadprof.analysis.verdict import LEAST_LOST_SHARE
from loadprof.report.screen import Screen, new_table
from loadprof.report.sentences import command_again
from loadprof.units import count, number, percent, speedup

_BAR_CELLS = 24


def whatif_headline(answer: Answer) -> str:
    rate = f"{number(answer.samples_per_s)} samples/s ({number(answer.low)} to {number(answer.high)})"
    if not answer.changes:
        return f"As recorded, with {count(answer.workers, 'worker')} on {answer.cpus:g} CPUs: {rate}."
    ratio = speedup(answer.samples_per_s / answer.recorded_samples_per_s)
    return f"With {', '.join(answer.changes)}: {rate}, {ratio} the recorded {number(answer.recorded_samples_per_s)}."


def show_whatif(screen: Screen, answer: Answer) -> None:
    screen.line(whatif_headline(answer), "bold")
    has_step = answer.wait_share < 1
    waits = f"the loop waits {percent(answer.wait_share)} of the time, and " * has_step
    screen.line(f"{answer.loader}: {waits}{number(answer.cpus_used)} CPUs are busy.")
    if answer.samples_per_s_with_gaps:
        screen.line(f"With the gaps between epochs, that is {number(answer.samples_per_s_with_gaps)} samples/s.")
    if answer.curve:
        screen.line()
        _show_curve(screen, answer, has_step)
    if needed := answer.needed:
        need = f"{count(needed.cpus, 'CPU')} and {count(needed.workers, 'worker')}"
        screen.line(f"Feeding this consumer takes {need}, for {number(needed.samples_per_s)} samples/s.", "bold")
        if needed.wait_share >= LEAST_LOST_SHARE:
            screen.line(
                f"It would still wait {percent(needed.wait_share)} of the time, for work that more CPUs do not share: "
                "the sampler, receiving, pinning, or a slow batch."
            )
    screen.line()
    for text in answer.extrapolations:
        screen.line(f"Extrapolating: {text}", "yellow")
    for text in answer.assumptions:
        screen.line(f"Assuming: {text}", "dim")
    source = f"Predicted from {shlex.quote(answer.run.folder)}; nothing was run."
    screen.footer(source, command_again(answer.run, verb="tune"), "try fixes, and measure them")


def _show_curve(screen: Screen, answer: Answer, has_step: bool) -> None:
    table = new_table("workers", "samples/s", "range", *["wait"] * has_step, "CPUs busy", "", "")
    best = max(point.samples_per_s for point in answer.curve)
    for point in answer.curve:
        marks = ["now"] * (point.workers == answer.workers) + ["enough"] * (point.workers == answer.enough_workers)
        table.add_row(
            *(str(point.workers), number(point.samples_per_s), f"{number(point.low)} to {number(point.high)}"),
            *[percent(point.wait_share)] * has_step,
            number(point.cpus_used),
            ("█" if screen.is_fancy else "#") * round(_BAR_CELLS * point.samples_per_s / best),
            ", ".join(marks),
        )
    screen.table(table)
