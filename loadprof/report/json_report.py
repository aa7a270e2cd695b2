"""The report as JSON."""

from __future__ import annotations

import dataclasses
import json

from loadprof.analysis.comparison import Comparison
from loadprof.analysis.deep_results import DeepReport
from loadprof.analysis.placement import PlacementReport
from loadprof.analysis.prediction.answers import Answer
from loadprof.analysis.results import SCHEMA, Report
from loadprof.analysis.sweep import SweepReport
from loadprof.analysis.tuning import TuneReport
from loadprof.report.comparison import comparison_headline
from loadprof.report.experiments import placement_headline, sweep_headline
from loadprof.report.sentences import headline
from loadprof.report.tuning import tuning_headline
from loadprof.report.whatif import whatif_headline


def render_json(report: Report | DeepReport | SweepReport | PlacementReport | Answer | TuneReport | Comparison) -> str:
    head: dict[str, object] = {"schema": SCHEMA}
    if isinstance(report, Report):
        head["verdict"] = headline(report, report.loaders[0]) if report.loaders else None
    elif isinstance(report, SweepReport) and report.rows:
        head["verdict"] = sweep_headline(report)
    elif isinstance(report, PlacementReport) and report.rows:
        head["verdict"] = placement_headline(report)
    elif isinstance(report, TuneReport):
        head["verdict"] = tuning_headline(report)
    elif isinstance(report, Comparison):
        head["verdict"] = comparison_headline(report)
    elif isinstance(report, Answer):
        head["verdict"] = whatif_headline(report)
    return json.dumps({**head, **dataclasses.asdict(report)}, indent=1, allow_nan=False) + "\n"
