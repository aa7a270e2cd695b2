"""The analysis, on made-up recordings whose answers are known."""

import io
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprof.analysis import attribution
from loadprof.analysis.attribution import Place
from loadprof.analysis.loader_data import Table
from loadprof.analysis.summary import summarise
from loadprof.analysis.throughput import measure, timeline_of
from loadprof.api import runs
from loadprof.recording import events
from loadprof.recording.reader import Recording, Stream
from loadprof.report.json_report import render_json

MS = 1_000_000
BATCH = 10


def simulate(workers, step=0, sampler=0, batches=60, epochs=1, start=0, first_step=0, sees_run_queue=True, **spans):
    """Replays an ideal loader with prefetch 2. Times are ms per batch; `spans` are kinds of span in the fetch."""
    load = sum(spans.values()) * MS
    rows = defaultdict(list)
    now = 0

    def work(table, epoch, number, samples, wall_ns):
        stratum = events.ORDINARY if number else events.FIRST
        rows[table] += [epoch, stratum, 1, samples, now, wall_ns, 0, 0]

    for epoch in range(epochs):
        work("start", epoch, 0, 0, start * MS)
        rows["iterators"] += [epoch, start * MS]
        now += start * MS
        free_at, done_at = [now] * workers, []

        def dispatch(free_at=free_at, done_at=done_at):
            worker = len(done_at) % workers
            free_at[worker] = max(free_at[worker], now) + load  # noqa: B023
            done_at.append(free_at[worker])

        for _ in range(2 * workers):
            dispatch()
        for number in range(batches):
            asked = now
            now = (max(now, done_at[number]) if workers else now + load) + sampler * MS + 1000
            if workers:
                dispatch()
            rows["batches"] += [epoch, BATCH, asked, now]
            work("sampler", epoch, number, 1, sampler * MS)
            work("load", epoch, number, BATCH, load)
            now += (first_step if number == 0 and first_step else step) * MS
    tree = [(-1, events.ROOT, "", 0, 0, 0, 0), *((0, kind, kind, BATCH, ms * MS, 0, 0) for kind, ms in spans.items())]
    stream = Stream()
    for event in (
        events.Process("host", 1, "3", "2", sees_run_queue),
        events.Loader("a", ["/x/train.py:41"], 0, "D", "map", workers, BATCH, 2, False, False, None),
        events.Detail("a", "load", 0, events.ORDINARY, BATCH, tree),
        *(events.Rows("a", table, values) for table, values in rows.items()),
    ):
        stream.events[type(event)].append(event)
    return summarise(Recording([Path("run")], [stream])).report


@given(workers=st.integers(0, 16), decode=st.integers(1, 300), step=st.integers(0, 100), extra=st.integers(0, 15))
def test_the_rate_is_the_slowest_threads_whatever_the_warm_up(workers, decode, step, extra):
    (loader,) = simulate(workers, step, decode=decode, batches=8 * workers + 10 + extra, first_step=5000).loaders
    period_ms = max(decode / workers, step) if workers else decode + step
    assert loader.steady_state
    # When worker and consumer are close, the prefetched lead takes many batches to run out.
    close = workers and step < decode / workers < 2 * step
    assert period_ms * (0.75 if close else 0.98) < 1000 * BATCH / loader.samples_per_s < period_ms * 1.02 + 0.002
    assert loader.max_speedup >= (loader.max_speedup_from_bottleneck or 1) - 1e-9


def test_a_serial_sampler_outranks_a_larger_sum_in_the_workers():
    (loader,) = simulate(8, sampler=20, decode=100).loaders
    assert loader.stages["decode"].ms_per_sample > loader.stages["sampler"].ms_per_sample
    assert loader.bottleneck == "sampler"
    assert loader.max_speedup_from_bottleneck == pytest.approx(20 / 12.5, rel=0.02)


def test_a_sampler_that_the_workers_hide_is_not_blamed():
    (loader,) = simulate(2, sampler=40, decode=60, transform=40).loaders
    assert loader.bottleneck == "decode"


def test_the_gain_stops_where_the_consumer_becomes_the_limit():
    (loader,) = simulate(2, step=40, decode=90, transform=10, batches=200).loaders
    assert loader.wait_share == pytest.approx(0.2, abs=0.01)
    assert (loader.max_speedup_from_bottleneck, loader.max_speedup) == pytest.approx((1.25, 1.25), abs=0.02)


def test_a_lead_from_a_slow_first_step_does_not_hide_the_wait():
    (loader,) = simulate(8, step=40, decode=400, batches=160, first_step=9000).loaders
    assert loader.wait_share == pytest.approx(0.2, abs=0.01)


def test_a_slow_transform_is_no_bottleneck_while_the_loader_keeps_up():
    assert simulate(4, step=100, transform=200).loaders[0].bottleneck == "none"


def test_start_up_counts_only_when_it_recurs():
    once, again = (simulate(2, step=10, decode=5, start=3000, epochs=epochs).loaders[0] for epochs in (1, 3))
    assert (once.bottleneck, once.stages["startup"].share) == ("none", None)
    assert again.bottleneck == "startup"
    assert again.epoch_gap_s == pytest.approx(3.005, abs=0.001)
    assert again.samples_per_s == pytest.approx(once.samples_per_s)


def test_a_missing_signal_is_null():
    report = simulate(2, decode=10, sees_run_queue=False)
    assert report.loaders[0].stages["decode"].cpu_wait_ms_per_sample is None
    assert report.loaders[0].processes[0].rss_bytes is report.overhead.share is report.machine.cpus is None


def test_the_interval_holds_the_true_rate_nineteen_times_in_twenty():
    random = np.random.default_rng(0)
    held = 0
    for _ in range(400):
        delivered = np.cumsum(random.gamma(4, MS / 4, 80)).round()
        rows = np.column_stack([np.zeros(80), np.ones(80), np.r_[0, delivered[:-1]], delivered])
        throughput = measure(timeline_of(Table("batches", rows)), 0, None)
        held += abs(throughput.samples_per_s / 1000 - 1) < throughput.margin
    assert 0.91 < held / 400 < 0.99


splits = st.tuples(*[st.integers(0, 10**9)] * 3).map(lambda parts: np.array(parts, dtype=float))
places = st.builds(Place, st.sampled_from(["dataset", "decode", "augment"]), st.sampled_from("ab"))


@given(total=splits, seen=st.dictionaries(places, splits), samples=st.integers(0, 100))
def test_sharing_out_neither_makes_nor_loses_time(total, seen, samples):
    costs = attribution.blocked_as_read(attribution.share_out(total, seen, samples, Place("dataset")))
    assert np.sum(list(costs.values()), axis=0) == pytest.approx(total, abs=1e-3)
    assert all((split >= 0).all() for split in costs.values())


@given(workers=st.integers(0, 40), batches=st.integers(1, 12), epochs=st.integers(1, 3), decode=st.integers(0, 3))
def test_the_shortest_runs_still_render(workers, batches, epochs, decode):
    report = simulate(workers, batches=batches, epochs=epochs, decode=decode)
    screen = io.StringIO()
    runs.show(report, screen)
    assert screen.getvalue().splitlines()[0] == json.loads(render_json(report))["verdict"]


def test_the_users_names_stay_text_on_a_terminal():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    report = simulate(2, decode=10)
    object.__setattr__(report.loaders[0].operations[0], "name", "[red]:smile:\x1b[2J")
    screen = Terminal()
    runs.show(report, screen)
    assert "[red]:smile:\\x1b[2J" in screen.getvalue()
