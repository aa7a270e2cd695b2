"""Where variants are built, checked and timed, and all of that is written down."""

from __future__ import annotations

import itertools
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from loadprof.analysis.tuning import CONFIRMING
from loadprof.api.recording import TrialRecord
from loadprof.errors import LoadprofError
from loadprof.experiments.trials import Meter, lack_of_room, reason_of
from loadprof.experiments.tune.candidates import Evidence, check_workers_are_safe
from loadprof.experiments.tune.checking import Checker
from loadprof.experiments.tune.filling import Filled, filled
from loadprof.experiments.tune.timing import Reading, Subject, Timer
from loadprof.experiments.tune.variants import CACHE, WORKERS, Variant, built, code_of, labels_of
from loadprof.recording import events
from loadprof.recording.redaction import redact
from loadprof.recording.tune_events import Passed, TunedVariant, TuneTrial
from loadprof.recording.writer import Writer
from loadprof.remedies.wrapping import DoesNotFit
from loadprof.workloads.driver import length_of
from loadprof.workloads.progress import Status

BASELINE: Variant = ()
_LONGEST_WHOLE_EPOCH_S = 2.5
_LEAST_TIMEOUT_S = 20
_CONFIRMING_SHARE = 0.36


class Bench:
    def __init__(self, subject: Subject, deadline: float, cache_bytes: float, writer: Writer, status: Status) -> None:
        self.subject, self.timer = subject, Timer(subject, deadline)
        self._cache_bytes, self._writer, self._status = cache_bytes, writer, status
        self._began = time.monotonic()
        self._ready: dict[Variant, tuple[int, Filled] | None] = {}
        self._rounds = itertools.count()
        self._took_s: dict[Variant, float] = {}
        self.trial_s = min(max((deadline - self._began) / 85, 0.25), 5.0)

    @property
    def left_s(self) -> float:
        return self.timer.deadline - time.monotonic()

    def show(self, text: str) -> None:
        self._status.show(text, 1 - self.left_s / (self.timer.deadline - self._began))

    def observe(self) -> Evidence:
        """Records the loader as `run` would. That also warms caches and pays for imports."""
        self.show("Recording the loader as it is")
        loader, timer, began = self.subject.loader, self.timer, time.monotonic()
        with tempfile.TemporaryDirectory(prefix="loadprof-") as scratch:
            with TrialRecord(scratch) as run:
                reading = timer.steady(loader, 2 * self.trial_s, bursts_at_least=5)
            self._took_s[BASELINE] = time.monotonic() - began - self.trial_s
            summary = run.summary
        key = next((key for key, measured in summary.measured.items() if not measured.data.outer), "")
        model = summary.measured[key].model if key else None
        if model is None:
            raise LoadprofError(f"{self.subject.name} could not be recorded, so there is nothing to go on.")
        wrong = [finding for finding in run.report.findings if finding.severity == "error"]
        self._writer.write([events.Notice(f"error {one.id}: {one.message} {one.fix}") for one in wrong])
        report, self.wait_share = summary.loaders[key], reading.wait_share
        self._writer.write([TunedVariant(0, [], "", [], True, False, True, 0, 0.0, 0.0, False, 0)])
        self._writer.write([TuneTrial(0, "recording", next(self._rounds), reading.samples_per_s, None)])
        timer.timeout_s = _LEAST_TIMEOUT_S + 20 * max(reading.burst_s, report.first_batch_s or 0)
        epoch_s = (length_of(loader) or math.inf) * reading.burst_s / max(1, loader.num_workers)
        if timer.is_stream and (report.epochs or 0) > 1:
            timer.stream_samples = timer.samples_in_epoch(_LONGEST_WHOLE_EPOCH_S)
        if self.subject.real_epochs and (timer.is_stream or epoch_s < _LONGEST_WHOLE_EPOCH_S):
            timer.epoch_samples = timer.stream_samples if timer.is_stream else timer.samples_in_epoch(math.inf)
        self._checker = Checker(
            loader, timer.timeout_s, max(1, loader.num_workers) / reading.samples_per_s, timer.stream_samples
        )
        self.evidence = Evidence(self.subject, report, model, self._checker.traits, self._cache_bytes > 0)
        self._ready[BASELINE] = 0, Filled(BASELINE, loader, 0, None)
        return self.evidence

    def pass_over(self, name: str, reason: str, status: str = "skipped") -> None:
        self._writer.write([Passed(name, status, redact(reason))])

    def prepare(self, variant: Variant, is_last_resort: bool = True) -> bool:
        """False, with the reason written down, if it does not fit or changes the data."""
        if variant not in self._ready:
            self._ready[variant] = None
            name = " + ".join(labels_of(variant))
            self.show(f"Checking {name}")
            try:
                self._ready[variant] = len(self._ready), self._checked(variant, len(self._ready))
            except Exception as error:  # The user's code may raise anything under a fix that does not suit it.
                if is_last_resort:
                    self.pass_over(name, reason_of(error))
        return self._ready[variant] is not None

    def _checked(self, variant: Variant, number: int) -> Filled:
        self.timer.check_time()
        for fix in variant:
            if fix.name == WORKERS:
                check_workers_are_safe(self.evidence, fix.value)
        loader = built(tuple(fix for fix in variant if fix.name != CACHE), self.subject.loader)
        payload = self.evidence.model.payload
        is_larger = loader.num_workers > self.subject.loader.num_workers or loader.prefetch_factor not in (None, 2)
        context = loader.multiprocessing_context
        setup = loader.num_workers, loader.prefetch_factor, context.get_start_method() if context else None
        if is_larger and (lack := lack_of_room(payload.shared_bytes + payload.pipe_bytes, *setup)):
            raise DoesNotFit(f"{lack}.")
        has_cache = any(fix.name == CACHE for fix in variant)
        ready = filled(variant, self.timer, self._cache_bytes) if has_cache else Filled(variant, loader, 0, None)
        if ready.window and self.evidence.blocked_share > 0.2:
            raise DoesNotFit("loading waits for storage, which a cache of decoded samples still reads from.")
        # A cache of its own, which the check fills and then reads.
        likeness = self._checker.check(variant, built(ready.variant, self.subject.loader) if has_cache else loader)
        sized = ready.variant
        effects = [f"{fix.name}: {fix.side_effect}" for fix in sized if fix.side_effect]
        is_settings = all(fix.is_setting for fix in sized)
        memory = ready.unfilled_bytes
        self._writer.write(
            [TunedVariant(number, labels_of(sized), code_of(sized), effects, is_settings, has_cache, *likeness, memory)]
        )
        return ready

    def cost_s(self, variants: Sequence[Variant]) -> float:
        """Of one round."""
        return sum(self._took_s.get(variant, self._took_s.get(BASELINE, 0)) for variant in variants)

    @property
    def reserved_s(self) -> float:
        """For confirming: three rounds of the baseline and of something faster."""
        return max(_CONFIRMING_SHARE * (self.timer.deadline - self._began), 5 * self.cost_s([BASELINE]))

    def round(self, phase: str, variants: Sequence[Variant]) -> dict[Variant, Reading]:
        """One trial of each, in that order. A variant that fails is out for good."""
        number, readings = next(self._rounds), {}
        for variant in variants:
            if not (ready := self._ready[variant]):
                continue
            self.show(f"{phase.capitalize()}: {' + '.join(labels_of(variant)) or 'the loader as it is'}")
            began = time.monotonic()
            try:
                readings[variant] = reading = self._time(ready[1], Meter() if phase == CONFIRMING else None)
            except Exception as error:
                if variant == BASELINE:
                    raise
                self._ready[variant] = None
                self.pass_over(" + ".join(labels_of(ready[1].variant)), reason_of(error), "failed")
                continue
            self._took_s[variant] = time.monotonic() - began
            self._writer.write([TuneTrial(ready[0], phase, number, reading.samples_per_s, reading.memory_bytes)])
        return readings

    def rates(self, phase: str, variants: Sequence[Variant], rounds: int, until_left_s: float) -> dict[Variant, float]:
        """Geometric means, over rounds in turning order."""
        logs: dict[Variant, list[float]] = defaultdict(list)
        for repeat in range(rounds):
            if repeat and self.left_s - self.cost_s(variants) < until_left_s:
                break
            for variant, reading in self.round(phase, variants[:: -1 if repeat % 2 else 1]).items():
                logs[variant].append(math.log(reading.samples_per_s))
        return {variant: math.exp(fmean(values)) for variant, values in logs.items() if self._ready[variant]}

    def _time(self, ready: Filled, meter: Meter | None) -> Reading:
        loader = ready.loader
        if self.timer.epoch_samples:
            return self.timer.whole_epochs(loader, self.trial_s, meter)
        return self.timer.steady(loader, self.trial_s, ready.indices(), meter)
