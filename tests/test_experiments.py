"""`sweep` and `placement`."""

import csv
import json
from pathlib import Path

import pytest
import torch
from conftest import JOBS, save_image
from damage import check_damaged
from hypothesis import given
from hypothesis import strategies as st
from test_backends import MXNET, needs_mxnet
from torchvision import transforms
from torchvision.transforms import v2

from loadprof.analysis.placement import summarise_placement
from loadprof.analysis.sweep import Row, summarise_sweep
from loadprof.experiments.batched import batched_form, from_same_draws, one_by_one
from loadprof.recording import events
from loadprof.recording.reader import Recording, Stream
from loadprof.report.experiments import placement_headline, render_csv, sweep_headline


def recording_of(*recorded):
    stream = Stream()
    for event in recorded:
        stream.events[type(event)].append(event)
    return Recording([Path()], [stream])


@pytest.fixture(scope="module")
def swept(module_shell):
    grid = ["-j", "0:3", "-b", "2,16000000", "--repeats", 2, "--seconds", 0.3]
    return module_shell.loadprof("sweep", f"{JOBS / 'grids.py'}:remote", *grid, "--json", "-")


def test_a_sweep_goes_on_past_points_that_fail_or_would_not_fit(swept):
    assert swept.status == 0, swept.err
    rows = {(row["workers"], row["batch_size"]): row for row in json.loads(swept.out)["rows"]}
    assert [rows[workers, 2]["status"] for workers in range(4)] == ["measured"] * 3 + ["failed"]
    assert (rows[3, 2]["reason"], rows[3, 2]["samples_per_s"]) == ("ValueError: =three is too many", None)
    assert (rows[3, 16_000_000]["status"], "it needs about" in rows[3, 16_000_000]["reason"]) == ("skipped", True)
    for workers in range(3):
        row = rows[workers, 2]
        assert row["samples_per_s_low"] <= row["samples_per_s"] <= 110 * max(1, workers)
        assert (row["repeats"], row["bottleneck"], row["peak_memory_bytes"] > 1e8) == (2, "read", True)


def test_a_sweep_leaves_a_table_a_plot_and_a_report(swept, module_shell):
    with (swept.run / "rows.csv").open(newline="") as table:
        assert [row["status"] for row in csv.DictReader(table)] == [row["status"] for row in swept.report["rows"]]
    assert str(swept.report["rows"][0]["samples_per_s"])[:8] in (swept.run / "report.html").read_text()
    assert module_shell.loadprof("report").out in swept.err


@needs_mxnet
def test_back_ends_and_start_methods_share_a_grid(shell):
    grid = [
        "--backend",
        "torch,queue,mxnet",
        "--python",
        MXNET,
        "-j",
        "0,1",
        "--start-method",
        "fork,forkserver",
        "--pin-memory",
    ]
    result = shell.loadprof("sweep", *grid, "dummy", "--shape", "8", "--repeats", 1, "--seconds", 0.2)
    unmeasured = [(row["backend"], row["start_method"]) for row in result.report["rows"] if not row["samples_per_s"]]
    assert (len(result.report["rows"]), unmeasured) == (9, [("queue", None), ("mxnet", "forkserver")]), result.out
    assert "no accelerator" in result.out or torch.cuda.is_available()


@pytest.mark.parametrize(
    ("rates", "bottleneck", "cpus_used", "phrase"),
    [
        ([100, 190, 195], "decode", 4, "stops at 2 workers, because all 4 CPUs are busy"),
        ([100, 190, 195], "read", 1, "stops at 2 workers, because the storage"),
        ([100, 100, 100], "none", 1, "stops at 1 worker, because the consumer"),
        ([100, 110, 105], "ipc", 2, "stops at 2 workers, because moving batches"),
        ([100, 200, 400], "read", 1, "still rising at 4 workers"),
    ],
)
def test_the_knee_and_its_reason(rates, bottleneck, cpus_used, phrase):
    points = [events.Point(number, "torch", 2**number, 8, 2, False, "fork") for number in range(3)]
    trials = [events.Trial(number, rate, bottleneck, cpus_used, None, 0) for number, rate in enumerate(rates)]
    assert phrase in sweep_headline(
        summarise_sweep(recording_of(events.Machine("", 4, 4, None, None), *points, *trials))
    )


def test_text_in_a_table_is_no_formula():
    assert ",'=1+1," in render_csv([Row("torch", 1, 1, 1, False, "fork", "failed", "=1+1")])


@pytest.fixture(scope="module")
def placed(module_shell):
    paths = [save_image(module_shell.folder / f"photos/{number}.jpg") for number in range(3)]
    before = [(path, path.stat().st_mtime_ns) for path in paths]
    result = module_shell.loadprof("placement", "photos", "--device", "cpu", "-b", 2, "-j", 1, "--batches", 2)
    assert [(path, path.stat().st_mtime_ns) for path in sorted(paths[0].parent.iterdir())] == before
    return result


def test_placement_on_a_cpu_says_so(placed):
    report = placed.report
    assert [row["operations"] for row in report["rows"]] == list(range(5, 56, 5))
    assert (report["same_values"], report["setup"]["is_gpu"], report["setup"]["samples"]) == (True, False, 4)
    for row in report["rows"]:
        assert row["workers_net_ms"] == pytest.approx(row["workers_ms"] - report["baseline_ms"])
    assert "No GPU was used" in report["verdict"]
    assert "batched on the CPU" in (placed.run / "report.html").read_text()


def test_placement_moves_a_pipelines_own_transforms(shell):
    report = shell.loadprof("placement", f"{JOBS / 'grids.py'}:pictures", "--own-transforms", "--batches", 2).report
    assert [row["last_operation"] for row in report["rows"]] == ["RandomHorizontalFlip", "ColorJitter", "Normalize"]
    assert (report["same_values"], report["setup"]["looped"]) == (True, ["ColorJitter"])


@pytest.mark.parametrize(
    "transform",
    [
        transforms.RandomHorizontalFlip(),
        v2.RandomVerticalFlip(),
        transforms.RandomErasing(),
        transforms.GaussianBlur(3),
        lambda image: image - image.mean(),
    ],
)
def test_a_batched_transform_treats_each_sample_by_itself(transform):
    torch.manual_seed(0)
    batch = torch.rand(1, 3, 16, 16).repeat(24, 1, 1, 1) + torch.arange(24).view(-1, 1, 1, 1)
    form = batched_form(transform, batch)
    assert torch.allclose(
        *from_same_draws(lambda: form.apply(batch.clone()), lambda: one_by_one(transform, batch.clone()))
    )


@given(crossing=st.floats(12, 48), slope=st.floats(0.01, 1))
def test_the_crossover_is_where_the_lines_meet(crossing, slope):
    setup = events.Placed("a GPU", True, 2, 1, 1, [], [], 0)
    costs = {"workers": lambda count: 1 + slope * count, "device": lambda count: 1 + slope * crossing}
    trials = [
        events.PlacementTrial(side, count, repeat, round(1e6 * cost(count)))
        for side, cost in costs.items()
        for count in range(5, 56, 5)
        for repeat in range(3)
    ]
    report = summarise_placement(recording_of(setup, events.PlacementTrial("load", 0, 0, 10**6), *trials))
    assert report.crossover == pytest.approx(crossing, abs=0.01)
    assert "faster per sample in the workers; above that crossover, batched on a GPU" in placement_headline(report)


@given(data=st.data())
def test_a_damaged_run_gives_a_report_or_a_clear_error(swept, placed, tmp_path_factory, data):
    check_damaged(data.draw(st.sampled_from([swept.run, placed.run])), tmp_path_factory, data)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("sweep -- python train.py", "needs a SOURCE"),
        ("sweep -j 0:40 -b 1:40", "over 500"),
        ("sweep -j 1,x", "x"),
        ("placement dummy --device nowhere", "--device nowhere"),
    ],
)
def test_mistakes_get_one_message(shell, arguments, phrase):
    result = shell.loadprof(*arguments.split())
    assert (result.status, phrase in result.err, "Traceback" in result.err, result.run) == (2, True, False, None)
