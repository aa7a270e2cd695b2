"""Try each fix beside the baseline, combine the winners, and confirm the result on new trials."""

from __future__ import annotations

import contextlib
import math
import signal
import sys
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import psutil

from loadprof.analysis.intervals import mean_and_margin
from loadprof.analysis.tuning import CONFIRMING
from loadprof.analysis.verdict import LEAST_LOST_SHARE
from loadprof.experiments.tune.bench import BASELINE, Bench
from loadprof.experiments.tune.candidates import candidates, gentler, workers_fix
from loadprof.experiments.tune.timing import OutOfTime, Subject
from loadprof.experiments.tune.variants import CACHE, WORKERS, Fix, Variant, variant_of
from loadprof.observe.limits import available_memory, describe_machine
from loadprof.recording import events
from loadprof.recording.tune_events import Tuned
from loadprof.recording.writer import Writer
from loadprof.units import count
from loadprof.workloads.progress import Status

_COMBINING_SHARE = 0.22  # Of the time.
_FOR_THE_REPORT_S = 2.5
_WINS, _HARMS = 1.04, 0.95
_WORTH_A_LINE = 1.03
_FEWEST_ROUNDS, _ENOUGH_ROUNDS, _MOST_ROUNDS = 3, 4, 10
_GOOD_MARGIN = 0.05
_QUICK_BATCH_S = 0.01


def tune(subject: Subject, seconds: float, cache_mb: float | None, writer: Writer, status: Status) -> None:
    """`seconds` count from the process's start, unless it took long to get here."""
    spent_s = min(time.time() - psutil.Process().create_time(), seconds / 5)
    deadline = time.monotonic() + max(seconds - spent_s - _FOR_THE_REPORT_S, seconds / 2)
    room = available_memory() / 2 / subject.ranks_here
    bench = Bench(subject, deadline, room if cache_mb is None else min(cache_mb * 1e6, 1.8 * room), writer, status)
    writer.write([describe_machine(psutil.Process().pid)])
    with warnings.catch_warnings(), _interrupted_at(deadline + 1):
        warnings.filterwarnings("ignore", message="This DataLoader will create")  # Finding out is the point.
        try:
            _Search(bench, writer).run()
        except OutOfTime:
            writer.write([events.Notice(f"The {seconds:g} s ran out in the middle of a trial. Raise --seconds.")])


@contextlib.contextmanager
def _interrupted_at(deadline: float) -> Iterator[None]:
    """Starting workers, or one batch, can take longer than all the time that is left."""

    def interrupt(*signalled: Any) -> None:
        raise OutOfTime

    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, deadline - time.monotonic())
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual or signal.SIG_DFL)


class _Search:
    def __init__(self, bench: Bench, writer: Writer) -> None:
        self._bench, self._writer, self._whole_s = bench, writer, bench.left_s
        self._workers = bench.subject.loader.num_workers
        self._gains: dict[Fix, float] = {}

    def run(self) -> None:
        bench, subject = self._bench, self._bench.subject
        evidence = bench.observe()
        wait_share = bench.wait_share
        if wait_share < 2 * LEAST_LOST_SHARE:  # Again without the probe, and with any gaps between whole epochs.
            wait_share = bench.round("screening", [BASELINE])[BASELINE].wait_share
        keeps_up = subject.step is not None and wait_share < LEAST_LOST_SHARE
        setup = subject.name, subject.consumer, subject.real_epochs, evidence.report.bottleneck, wait_share, keeps_up
        self._writer.write([Tuned(*setup)])
        if keeps_up:
            self._confirm([])
            return
        fixes = []
        for candidate in candidates(evidence):
            if isinstance(candidate, Fix):
                fixes.append(candidate)
            else:
                bench.pass_over(*candidate)
        self._confirm(self._combine(self._screen(fixes)))

    def _variant(self, *fixes: Fix) -> Variant:
        return variant_of(fixes, self._workers)

    def _screen(self, fixes: list[Fix]) -> list[Fix]:
        """Returns those that fit. A fix that needs workers, where there are none, waits to be combined."""
        bench, until_s = self._bench, self._bench.reserved_s + _COMBINING_SHARE * self._whole_s
        fitting = [checked for fix in fixes if (checked := self._fitting(fix))]
        alone = [fix for fix in fitting if self._variant(fix)]
        logs: dict[Fix, list[float]] = defaultdict(list)
        for repeat in range(2):
            # A second look only where the first left it open.
            waiting = [fix for fix in alone if not repeat or abs(fmean(logs[fix] or [0])) < math.log(1.4)]
            for first in range(0, len(waiting), 2):
                one, *other = (self._variant(fix) for fix in waiting[first : first + 2][:: -1 if repeat else 1])
                if bench.left_s - bench.cost_s([one, BASELINE, *other]) < until_s:
                    break
                readings = bench.round("screening", [one, BASELINE, *other])
                for variant in readings.keys() - {BASELINE}:
                    logs[variant[0]].append(
                        math.log(readings[variant].samples_per_s / readings[BASELINE].samples_per_s)
                    )
        self._gains = {fix: math.exp(fmean(values)) for fix, values in logs.items() if values}
        return [fix for fix in fitting if not self._variant(fix) or bench.prepare(self._variant(fix))]

    def _fitting(self, fix: Fix) -> Fix | None:
        other = gentler(fix)
        if self._bench.left_s < self._bench.reserved_s / 2:
            self._bench.pass_over(fix.label, "there was no time left to try it. Raise --seconds.")
            return None
        if self._bench.prepare(self._variant(fix), is_last_resort=other is None):
            return fix
        return other and self._fitting(other)

    def _combine(self, fixes: list[Fix]) -> list[Variant]:
        """The best with settings alone, without a cache, and with one."""
        gains = self._gains
        hopeful = [fix for fix in fixes if gains.get(fix, 1) >= _HARMS or fix.name == CACHE]
        counts = sorted((fix for fix in hopeful if fix.name == WORKERS), key=lambda fix: -gains.get(fix, _WINS))
        # Fewer workers take less memory, and are as good if they come close.
        close = [fix for fix in counts if gains.get(fix, _WINS) >= max(_WINS, gains.get(counts[0], 0) / _WORTH_A_LINE)]
        workers = sorted(close, key=lambda fix: fix.value)[:1]
        others = [fix for fix in hopeful if fix.name not in (WORKERS, CACHE)]
        winners = [fix for fix in others if gains.get(fix, 0) >= _WINS]
        untried = [fix for fix in others if fix not in gains]

        settings = [*workers, *(fix for fix in winners if fix.is_setting)]
        plain = self._best([settings, [*settings, *(fix for fix in untried if fix.is_setting)]])
        code = [fix for fix in others if not fix.is_setting]
        proven = [fix for fix in code if fix in winners]
        best_alone = sorted(proven, key=lambda fix: -gains[fix])[:1]
        sets = [[*plain, *chosen] for chosen in (proven, code) if chosen]
        if code and any(fix.name == WORKERS and not fix.value for fix in plain):  # Cured, workers may pay again.
            sets.append([*(fix for fix in settings if fix.name != WORKERS), *code])
        if best_alone and not self._bench.prepare(self._variant(*sets[0])):
            sets.append([*plain, *best_alone])
        uncached = self._with_best_workers(self._best(sets), plain) if sets else plain
        finalists = [plain, uncached]
        for cache in (fix for fix in hopeful if fix.name == CACHE):
            if self._bench.left_s > self._bench.reserved_s:
                finalists.append(self._best([[*uncached, cache]]))
        return [variant for variant in dict.fromkeys(finalists) if variant]

    def _with_best_workers(self, variant: Variant, plain: Variant) -> Variant:
        """Cheaper batches may need fewer workers, or none."""
        evidence = self._bench.evidence
        counts = [self._workers] if any(fix.name == WORKERS and fix.value > self._workers for fix in plain) else []
        making_s = sum(cost.cpu_ns + cost.blocked_ns for cost in evidence.model.pipeline.costs) / 1e9
        if making_s < _QUICK_BATCH_S or any(fix.name == "whole_batches" for fix in variant):
            counts.append(0)
        if any(fix.name == "concurrent_reads" for fix in variant):
            counts.append(2 * math.ceil(evidence.model.around.cpus))
        return self._best([*([*variant, workers_fix(workers)] for workers in sorted(counts)), variant])

    def _best(self, choices: Iterable[Sequence[Fix]]) -> Variant:
        """Of those that come close to the fastest, the first."""
        bench, until_s = self._bench, self._bench.reserved_s
        variants = list(dict.fromkeys(self._variant(*fixes) for fixes in choices))
        if bench.left_s - bench.cost_s(variants) < until_s:  # No time to compare them, so the fullest that fits.
            return next((variant for variant in reversed(variants) if bench.prepare(variant)), BASELINE)
        variants = [variant for variant in variants if bench.prepare(variant)]
        rates = bench.rates("combining", variants, 2, until_s) if len(variants) > 1 else dict.fromkeys(variants, 1.0)
        close = (
            variant
            for variant in variants
            if variant in rates and rates[variant] * _WORTH_A_LINE >= max(rates.values())
        )
        return next(close, BASELINE)

    def _confirm(self, finalists: list[Variant]) -> None:
        """Only these trials count, since the earlier ones picked their winners partly by luck."""
        bench = self._bench
        while len(finalists) > 1 and _FEWEST_ROUNDS * bench.cost_s([BASELINE, *finalists]) > bench.left_s:
            del finalists[0]
        variants, logs = [BASELINE, *finalists], defaultdict(list)
        for repeat in range(_MOST_ROUNDS if finalists else _FEWEST_ROUNDS):
            if bench.cost_s(variants) * (1.05 if repeat else 0.6) > bench.left_s:
                if repeat < _FEWEST_ROUNDS and finalists:
                    self._writer.write(
                        [events.Notice(f"There was time for only {count(repeat, 'round')}. Raise --seconds.")]
                    )
                return
            readings = bench.round(CONFIRMING, variants[:: -1 if repeat % 2 else 1])
            for variant, reading in readings.items():
                logs[variant].append(math.log(reading.samples_per_s / readings[BASELINE].samples_per_s))
            margins = [mean_and_margin(values)[1] for values in logs.values()]
            if repeat + 1 >= _ENOUGH_ROUNDS and all(margin is not None and margin < _GOOD_MARGIN for margin in margins):
                return
