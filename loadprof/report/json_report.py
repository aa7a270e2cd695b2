"""The report as JSON."""

from __future__ import annotations

import dataclasses
import json

from loadprof.analysis.deep_results import DeepReport
from loadprof.analysis.placement import PlacementReport
from loadprof.analysis.results import SCHEMA, Report
from loadprof.analysis.sweep import SweepReport
from loadprof.report.experiments import placement_headline, sweep_headline
from loadprof.report.sentences import headline


def render_json(report: Report | DeepReport | SweepReport | PlacementReport) -> str:
    head: dict[str, object] = {"schema": SCHEMA}
    if isinstance(report, Report):
        head["verdict"] = headline(report, report.loaders[0]) if report.loaders else None
    elif isinstance(report, SweepReport) and report.rows:
        head["verdict"] = sweep_headline(report)
    elif isinstance(report, PlacementReport) and report.rows:
        head["verdict"] = placement_headline(report)
    return json.dumps({**head, **dataclasses.asdict(report)}, indent=1, allow_nan=False) + "\n"
