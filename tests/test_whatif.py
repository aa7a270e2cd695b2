"""The model against queueing arithmetic, and `whatif` and `compare` on real recordings."""

import json
import sys

import numpy as np
import pytest
from conftest import JOBS
from hypothesis import given, settings
from hypothesis import strategies as st

from loadprof.analysis.attribution import Place
from loadprof.analysis.comparison import delta
from loadprof.analysis.prediction.fitting import cycle_of
from loadprof.analysis.prediction.pipeline import STEP, Cost, Lane, Pipeline, Spread
from loadprof.analysis.prediction.replay import replay
from loadprof.analysis.variation import Estimate

times = st.floats(0.01, 100)


def pipeline(workers, cpus, cpu=0.0, blocked=0.0, step=0.0, receive=0.0, prefetch=2, **options):
    costs = Cost(Lane.FETCH, Place("decode"), cpu, blocked), Cost(Lane.RECEIVE, Place("ipc"), 0, receive)
    return Pipeline(workers, prefetch, cpus, (*costs, Cost(Lane.STEP, STEP, 0, step)), **options)


@settings(max_examples=40)
@given(st.integers(1, 12), st.integers(1, 12), times, times, times)
def test_even_batches_go_at_the_pace_of_the_slowest_resource(workers, cpus, cpu, step, receive):
    expected = max(cpu / min(workers, cpus), step + receive)
    assert replay(pipeline(workers, cpus, cpu, 0, step, receive, 4)).period_ns == pytest.approx(expected, rel=0.06)


@settings(max_examples=20)
@given(st.integers(1, 64), times, times, times)
def test_waits_overlap_without_cpus_and_add_up_without_workers(workers, cpu, blocked, step):
    assert replay(pipeline(workers, 1, blocked=blocked)).period_ns == pytest.approx(blocked / workers)
    assert replay(pipeline(0, 1, cpu, blocked, step)).period_ns == pytest.approx(cpu + blocked + step)


def test_a_stall_holds_up_finished_batches_until_prefetch_covers_it():
    def period(prefetch):
        even = pipeline(4, 4, blocked=4, prefetch=prefetch, stall_spread=Spread(np.array([0, 1]), np.array([49, 1])))
        return replay(
            Pipeline(**{**vars(even), "costs": (*even.costs, Cost(Lane.STALL, Place("read"), 0, 2))})
        ).period_ns

    assert period(1) > period(4) * 1.05 > period(256) * 1.2
    assert period(256) == pytest.approx(1.5, rel=0.15)


@pytest.mark.parametrize(("prefetch", "cycle_ns"), [(2, 160 + 6 * 10), (8, 160)])
def test_a_burst_waits_for_the_batches_that_were_not_made_ahead(prefetch, cycle_ns):
    accumulating = pipeline(2, 2, blocked=10, step=10, prefetch=prefetch, step_cycle=(*[0] * 15, 16))
    assert replay(accumulating).period_ns == pytest.approx(cycle_ns / 16, rel=0.02)


@given(st.integers(2, 40), st.integers(0, 1000))
def test_only_evenly_spaced_long_steps_are_a_cycle(length, seed):
    dice, positions = np.random.default_rng(seed), np.arange(30 * length)
    steps = dice.uniform(0.9, 1.1, len(positions)) * np.where(positions % length, 1, 200)
    assert len(cycle_of(steps, positions)) == length
    assert cycle_of(dice.permutation(steps), positions) == cycle_of(np.ones(len(positions)), positions) == ()


@given(st.lists(st.tuples(st.floats(0, 1e9), st.integers(1, 1000)), min_size=1, max_size=30), st.integers(1, 50))
def test_typical_batches_keep_the_mean(rows, count):
    assert Spread(*np.array(rows, dtype=float).T).typical(count).mean() == pytest.approx(1)


@given(times, times, st.floats(0, 1), st.floats(0, 1))
def test_comparing_the_other_way_round_gives_the_reciprocal(a, b, one, other):
    there, back = delta("", sides := [Estimate(a, one), Estimate(b, other)]), delta("", sides[::-1])
    assert there.ratio_low * back.ratio_high == pytest.approx(1)


@pytest.fixture(scope="module")
def runs(module_shell):
    (module_shell.folder / "paced.py").write_text(
        "import time, torch\n"
        "class Blur:\n"
        "    def __call__(self, x): time.sleep(0.004); return x\n"
        "class Paced(torch.utils.data.Dataset):\n"
        "    transform = Blur()\n"
        "    def __init__(self, read_ms=8, parts=1): self.s, self.parts = read_ms / 1000, parts\n"
        "    def __len__(self): return 10_000\n"
        "    def __getitem__(self, i): time.sleep(self.s); return [self.transform(torch.ones(99))] * self.parts\n"
    )
    for name, options in {"a": [], "again": [], "slow": ["--arg", "read_ms=20", "--arg", "parts=3"]}.items():
        common = ["-j", 2, "-b", 8, "--step-ms", 10, "--batches", 40]
        assert module_shell.loadprof("run", "paced.py:Paced", *common, "-o", name, *options).status == 0
    return module_shell


def answer(shell, *options):
    result = shell.loadprof("whatif", "a", *options, "--json", "-")
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize(
    ("options", "ratio"),
    [
        ([], 1),
        (["--workers", 4], 2),
        (["--workers", 1, "--prefetch", 4], 0.5),
        (["--without", "blur"], 1.5),
        (["--speedup", "read=2x"], 1.5),
        (["--speedup", "read=0.5", "--cpus", 8], 0.6),
    ],
)
def test_predictions_follow_the_recorded_shares(runs, options, ratio):
    found = answer(runs, *options)
    assert found["samples_per_s"] / found["recorded_samples_per_s"] == pytest.approx(ratio, rel=0.15)
    assert found["low"] < found["samples_per_s"] < found["high"]


def test_the_consumer_caps_the_curve(runs):
    assert 400 < answer(runs, "--workers", 256, "--cpus", 64)["samples_per_s"] <= 800
    assert 60 < answer(runs, "--step-ms", 100)["samples_per_s"] <= 80
    found = answer(runs)
    assert 5 <= found["needed"]["workers"] <= 12
    assert "Storage would have to give" in found["extrapolations"][0]
    assert "Feeding this consumer takes" in runs.loadprof("whatif", "a").out


def test_a_findings_gain_is_whatifs(runs):
    (finding,) = [
        one
        for one in json.loads((runs.folder / "a/report.json").read_text())["findings"]
        if one["id"] == "slow-storage"
    ]
    found = answer(runs, "--without", "read")
    assert finding["max_speedup"] == pytest.approx(found["samples_per_s"] / found["recorded_samples_per_s"], rel=0.01)


@pytest.mark.parametrize(
    ("words", "status", "phrase"),
    [
        (["whatif", "a", "--without", "Blurr"], 2, "Choose from: Blur"),
        (["whatif", "a", "--speedup", "read"], 2, "STAGE=FACTOR"),
        (["whatif", "a", "--speedup", "read=0"], 2, "above 0"),
        (["whatif", "a", "--workers", 0, "--prefetch", 2], 2, "needs workers"),
        (["whatif", "missing"], 1, "does not exist"),
        (["compare", "a", "slow", "--fail-if-slower", 20], 3, "rate went from"),
        (["compare", "a", "slow", "--fail-if-slower", 80], 0, ""),
        (["compare", "slow", "a", "--fail-if-slower", 0, "--fail-if-more", "bytes,storages"], 0, ""),
        (["compare", "a", "a", "--fail-if-slower", 0], 0, ""),
        (["compare", "a", "again", "--fail-if-slower", "10%", "--fail-if-more", "bytes,storages,decodes"], 0, ""),
        (["compare", "a", "slow", "--fail-if-more", "storages"], 3, "storages went from 0.12 to 0.38"),
        (["compare", "a", "slow", "--fail-if-more", "bytes=250"], 0, ""),
        (["compare", "a", "slow", "--fail-if-more", "time"], 2, "no count"),
    ],
)
def test_statuses_and_messages(runs, words, status, phrase):
    result = runs.loadprof(*words)
    assert (result.status, phrase in result.err) == (status, True), result.err


def test_compare_says_where_the_time_went_and_what_differs(runs):
    found = json.loads(runs.loadprof("compare", "a", "slow", "--json", "-").out)
    (loader,) = found["loaders"]
    assert (loader["stages"][0]["name"], found["verdict"][:11]) == ("read", "B is slower")
    assert loader["stages"][0]["ratio"] == pytest.approx(2.5, rel=0.15)
    assert [entry["name"] for entry in found["environment"]] == ["target"]
    assert "stages, ms/sample" in runs.loadprof("compare", "a", "slow").out


def test_neither_needs_torch_and_both_refuse_other_verbs(runs):
    for words in (["whatif", "a"], ["compare", "a", "slow"]):
        code = f"import sys; sys.modules['torch'] = None; from loadprof.cli.main import main; main({words})"
        assert runs.run(sys.executable, "-c", code).status == 0
    runs.loadprof("calls", f"{JOBS / 'counted.py'}:make_loader", "--batches", 2, "-o", "calls")
    assert "needs the timings of `loadprof run`" in runs.loadprof("whatif", "calls").err
    assert "Predicted from slow" in runs.loadprof("whatif", ".").out
