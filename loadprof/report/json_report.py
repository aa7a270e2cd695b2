"""The report as JSON."""

from __future__ import annotations

import dataclasses
import json

from loadprof.analysis.deep_results import DeepReport
from loadprof.analysis.results import SCHEMA, Report
from loadprof.report.sentences import headline


def render_json(report: Report | DeepReport) -> str:
    head: dict[str, object] = {"schema": SCHEMA}
    if isinstance(report, Report):
        head["verdict"] = headline(report, report.loaders[0]) if report.loaders else None
    return json.dumps({**head, **dataclasses.asdict(report)}, indent=1, allow_nan=False) + "\n"
