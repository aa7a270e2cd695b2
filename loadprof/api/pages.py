"""Any report as a page."""

from __future__ import annotations

from loadprof.analysis.comparison import Comparison
from loadprof.analysis.exhibits import Exhibits, exhibits_of
from loadprof.analysis.placement import PlacementReport
from loadprof.analysis.results import LoaderReport, Report
from loadprof.analysis.sweep import SweepReport
from loadprof.analysis.tuning import TuneReport
from loadprof.api.runs import Opened, show_on
from loadprof.report.comparison import show_comparison
from loadprof.report.page import charts, experiment_charts
from loadprof.report.page.run_page import describe_run
from loadprof.report.page.sheet import Sheet
from loadprof.report.tuning import THE_FIX


def sheet_of(opened: Opened, loader: LoaderReport | None = None) -> Sheet:
    report = opened.report
    if isinstance(report, Report):
        loader = loader or next(iter(report.loaders), None)
        return run_sheet(
            report, loader, exhibits_of(opened.recording, opened.summary, loader) if loader else Exhibits()
        )
    sheet = Sheet(report.run.verb, report.run.target, report.run.started)
    show_on(sheet, report)
    if isinstance(report, SweepReport):
        sheet.lead_with(experiment_charts.sweep_chart(report))
    elif isinstance(report, PlacementReport):
        sheet.lead_with(experiment_charts.placement_chart(report))
    elif isinstance(report, TuneReport):
        sheet.lead_with(charts.tuning_chart(report))
        sheet.put_first(THE_FIX)
    return sheet


def run_sheet(report: Report, loader: LoaderReport | None, exhibits: Exhibits) -> Sheet:
    sheet = Sheet(report.run.verb, report.run.target, report.run.started)
    if loader:
        describe_run(sheet, report, loader, exhibits)
    else:
        sheet.line("No loader gave a batch.")
        sheet.troubles(report.run, report.findings)
    return sheet


def comparison_sheet(comparison: Comparison) -> Sheet:
    sheet = Sheet("compare", None, comparison.b.started)
    show_comparison(sheet, comparison)
    sheet.lead_with(charts.comparison_chart(comparison.loaders[0]))
    return sheet
