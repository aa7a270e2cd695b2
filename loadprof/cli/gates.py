"""`--fail-on`"""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from loadprof.diagnosis.names import IDS, SEVERITIES, trips
from loadprof.messages import say

if TYPE_CHECKING:
    from loadprof.analysis.results import Finding

GATE_TRIPPED = 3


def _gates(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    gates = [word.strip().lower() for value in values for word in value.split(",")]
    known = (*SEVERITIES, *IDS)
    for gate in gates:
        if gate not in known:
            choices = difflib.get_close_matches(gate, known) or known
            raise click.BadParameter(f"{gate!r} is no finding or severity. Choose from: {', '.join(choices)}.")
    return gates


fail_on_option = click.option(
    "--fail-on",
    "gates",
    multiple=True,
    callback=_gates,
    metavar="ID|SEVERITY",
    help="Exit with status 3 on this finding, or on any this severe (error, warning, info); repeatable.",
)


def gate_status(gates: list[str], findings: Sequence[Finding]) -> int:
    tripped = [finding.id for finding in findings if any(trips(gate, finding.id, finding.severity) for gate in gates)]
    if tripped:
        say(f"failing on {', '.join(dict.fromkeys(tripped))}, as --fail-on asked.")
    return GATE_TRIPPED if tripped else 0
