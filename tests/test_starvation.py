"""The GPU's own wait. Each test runs on a pretend GPU, and with `make test-gpu` on a real one."""

import json

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["pretend", pytest.param("real", marks=needs_gpu)])
def gpu(request):
    return request.param


def test_a_wait_that_the_gpu_works_through_is_no_limit(shell, gpu):
    result = shell.job("gpu_steps.py", 25, 50, 0, gpu)
    loader = result.loader
    assert (result.status, result.report["notes"], result.report["findings"]) == (0, [], []), result.err
    assert (loader["wait_kind"], loader["bottleneck"]) == ("gpu", "none")
    assert loader["wait_share"] < 0.1 < 0.4 < loader["host_wait_share"]
    assert "the GPU waits for it" in result.err
    shell.loadprof("whatif", "-j", 4, "--json", "answer.json")
    answer = json.loads((shell.folder / "answer.json").read_text())
    assert answer["samples_per_s"] == pytest.approx(loader["samples_per_s"], rel=0.12)
    assert loader["gpu"]["copy_bytes"] == 4 * 4 << (10 if gpu == "pretend" else 18)
    assert loader["gpu"]["pinned_share"] == 0
    if gpu == "real":
        assert loader["gpu"]["busy_share"] > 0.8
        assert 0 < loader["gpu"]["copy_ms"] < 25  # Not the step that it had to wait for.
    else:
        assert (loader["gpu"]["index"], loader["gpu"]["busy_share"]) == (1, None)


def test_a_gpu_that_runs_out_of_work_waits_for_the_rest(shell, gpu):
    loader = shell.job("gpu_steps.py", 60, 30, 1, gpu, *["pin"] * (gpu == "real")).loader
    period_s = 4 / loader["samples_per_s"]
    assert (loader["wait_kind"], loader["bottleneck"]) == ("gpu", "read")
    assert loader["wait_share"] == pytest.approx(1 - 0.03 / period_s, abs=0.08)
    assert loader["host_wait_share"] > 0.85
    assert loader["max_speedup"] == pytest.approx(period_s / 0.03, rel=0.2)
    if gpu == "real":
        assert (loader["gpu"]["pinned_share"], loader["stages"]["pin"]["ms_per_sample"] > 0) == (1, True)
        assert loader["gpu"]["busy_share"] == pytest.approx(0.5, abs=0.2)


def test_a_loop_that_waits_for_its_gpu_leaves_it_idle_for_all_of_next(shell, gpu):
    loader = shell.job("gpu_steps.py", 25, 25, 0, gpu, "waits").loader
    assert (loader["wait_kind"], loader["bottleneck"]) == ("gpu", "read")
    assert loader["wait_share"] == pytest.approx(loader["host_wait_share"], abs=0.03)
