"""Real loaders with one planted cause each."""

import pytest
import torch
from conftest import operations

CAUSES = {
    "SlowRead": "read",
    "HiddenRead": "read",
    "SlowDecode": "decode",
    "PooledDecode": "decode",
    "RareHugeDecode": "decode",
    "SlowAugment": "augment",
    "SleepyAugment": "augment",
    "SlowDataset": "dataset",
    "SlowCollate": "collate",
    "SlowSampler": "sampler",
    "ConsumerBound": "none",
    "Buffered": "decode",
    "Subprocess": "dataset",
    "PrefetchedAhead": "none",
    "PrefetchedBehind": "read",
    "RareSlowCollate": "collate",
    "Inner": "decode",
    "Outer": "decode",
    **({"SlowPin": "pin"} if hasattr(torch, "accelerator") else {}),
}
ONLY_WITH_WORKERS = {"ManyTensors": "ipc", "BigArrays": "ipc", "Restarts": "startup"}


@pytest.fixture(scope="module", params=[0, 2])
def result(request, module_shell):
    return module_shell.job("causes.py", request.param)


def test_each_cause_is_named(result):
    loaders = result.by_dataset
    expected = {**CAUSES, **(ONLY_WITH_WORKERS if loaders["SlowRead"]["workers"] else {})}
    assert {name: loader["bottleneck"] for name, loader in loaders.items()} == expected


def test_sleeping_is_blocked_and_computing_is_not(result):
    read = result.by_dataset["SlowRead"]["stages"]["read"]
    assert read["blocked_ms_per_sample"] > 9
    blur = operations(result.by_dataset["SlowAugment"])["Blur"]
    assert blur["cpu_ms_per_sample"] == pytest.approx(5, rel=0.15)
    assert blur["calls_per_sample"] == 1


def test_a_buffers_rate_is_not_the_rate_at_which_it_drains(result):
    loader = result.by_dataset["Buffered"]
    assert (
        loader["samples_per_s"] < 1000 * max(1, loader["workers"]) / loader["stages"]["decode"]["ms_per_sample"] * 1.3
    )


def test_parts_and_shares_add_up(result):
    for loader in result.report["loaders"]:
        measured = [stage for stage in loader["stages"].values() if stage["share"] is not None]
        assert sum(stage["share"] for stage in measured) == pytest.approx(1)
        for stage in measured:
            parts = [stage[f"{part}_ms_per_sample"] for part in ("cpu", "cpu_wait", "blocked")]
            assert sum(parts) == pytest.approx(stage["ms_per_sample"])


def test_no_gain_exceeds_the_wait(result):
    for loader in result.report["loaders"]:
        assert (loader["max_speedup_from_bottleneck"] or 1) <= loader["max_speedup"] * 1.000001


def test_loaders_come_worst_first_and_fit_one_screen(result):
    lost = [loader["lost_s"] for loader in result.report["loaders"]]
    assert lost == sorted(lost, reverse=True)
    assert len(result.err[result.err.index("Loader causes.py") :].splitlines()) <= 40


def test_what_did_not_happen_is_null(result):
    loader = result.by_dataset["SlowDataset"]
    assert loader["stages"]["pin"]["ms_per_sample"] is None
    assert (loader["ipc"] is None) == (loader["workers"] == 0)
