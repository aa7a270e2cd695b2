"""`loadprof whatif`"""

from __future__ import annotations

import math
import sys
from pathlib import Path

import click

from loadprof.cli import options as shared
from loadprof.cli.workload_options import finite
from loadprof.errors import BadUsage, LoadprofError

_LEAST_FACTOR = 1e-6


def _speedups(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, float]]:
    pairs = []
    for text in texts:
        name, _, factor = text.rpartition("=")
        try:
            pairs.append((name, float(factor.strip().lower().removesuffix("x"))))
        except ValueError:
            pairs.append((name, math.nan))
        if not name or not pairs[-1][1] >= _LEAST_FACTOR:
            raise click.BadParameter("write it as STAGE=FACTOR, with a factor above 0, such as decode=2.")
    return pairs


@click.command(short_help="Predict the rate after a change, from a saved run.")
@click.argument("run", required=False, type=click.Path(path_type=Path))
@click.option("-j", "--workers", type=shared.WORKERS, metavar="N", help="Worker processes.")
@click.option("--cpus", type=click.FloatRange(0.01, 65536), callback=finite, metavar="N", help="CPUs for each rank.")
@click.option("--prefetch", type=shared.PREFETCH, metavar="N", help="Batches ahead, per worker.")
@click.option("--step-ms", type=shared.STEP_MS, callback=finite, metavar="MS", help="The consumer's time per batch.")
@click.option("--without", multiple=True, metavar="OPERATION", help="Leave this out; repeatable.")
@click.option(
    "--speedup",
    "speedups",
    multiple=True,
    callback=_speedups,
    metavar="STAGE=FACTOR",
    help="Make a stage or an operation this many times as fast; repeatable.",
)
@shared.loader_option
@shared.json_option
def whatif(
    run: Path | None,
    workers: int | None,
    cpus: float | None,
    prefetch: int | None,
    step_ms: float | None,
    without: tuple[str, ...],
    speedups: list[tuple[str, float]],
    name: str | None,
    json_path: str | None,
) -> None:
    """Predict throughput from one recording, without running anything. RUN defaults to the newest.

    Unless --workers is given, it also shows the worker curve, and the CPUs that would feed the consumer.
    """
    from loadprof.analysis.prediction.answers import answer, name_in
    from loadprof.analysis.prediction.changes import Change
    from loadprof.api.runs import measured_run
    from loadprof.api.saving import write_json
    from loadprof.cli.report import choose_loader
    from loadprof.report.screen import Screen
    from loadprof.report.whatif import show_whatif

    summary = measured_run(run)[1]
    loader = choose_loader(summary.report.loaders, name) if name else summary.report.loaders[0]
    measured = summary.measured_for(loader)
    if loader.samples_per_s is None or loader.wait_share is None or not measured.work.fetch or not measured.model:
        raise LoadprofError(f"too little of {loader.name} was recorded to predict from. Record a few more batches.")
    if prefetch and not (loader.workers if workers is None else workers):
        raise BadUsage("--prefetch needs workers. Add --workers N.")
    kept = {name_in(loader, wanted): 1 / factor for wanted, factor in speedups}
    kept |= {name_in(loader, wanted): 0 for wanted in without}
    result = answer(measured.model, Change(workers, cpus, prefetch, step_ms, kept), summary.report.run, loader)
    if json_path:
        write_json(result, json_path)
    if json_path != "-":
        show_whatif(Screen(sys.stdout), result)
