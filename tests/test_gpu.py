"""What needs a real GPU: `make test-gpu`."""

import json
import sys

import pytest
import torch
from conftest import JOBS, save_image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import loadprof
from loadprof import remedies
from loadprof.workloads.pipelines import imagenet

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", ["none", "fork", "spawn"])
def test_a_job_on_a_gpu_has_the_same_losses_and_its_pinning_is_timed(shell, method):
    plain = shell.run(sys.executable, JOBS / "on_gpu.py", method)
    probed = shell.job("on_gpu.py", method)
    assert (probed.status, probed.out, len(plain.out.split())) == (0, plain.out, 80), probed.err
    assert probed.loader["stages"]["pin"]["ms_per_sample"] > 0
    assert (probed.loader["samples"], probed.report["notes"]) == (1280, [])
    assert probed.loader["bottleneck"] == ("startup" if method == "spawn" else "read")


@pytest.mark.parametrize("verb", ["lines", "calls", "trace"])
def test_a_profiled_job_on_a_gpu_has_the_same_losses(shell, verb):
    plain = shell.run(sys.executable, JOBS / "on_gpu.py", "fork")
    probed = shell.job("on_gpu.py", "fork", verb=verb, before=["--batches", 1000, "--warm-up", 0])
    assert (probed.status, probed.out, probed.report["window"]["samples"]) == (0, plain.out, 1280), probed.err


def test_a_trace_has_kernels_and_the_workers_operators(shell):
    result = shell.job("on_gpu.py", "fork", verb="trace", before=["--batches", 10])
    assert result.status == 0, result.err
    devices = {row["name"]: row["device"] for row in result.report["operators"]}
    assert devices["aten::randn"] == "cpu"
    assert any("Memcpy HtoD" in name for name, device in devices.items() if device == "cuda:0"), devices
    events = json.loads((result.run / "trace.json").read_text())["traceEvents"]
    copies = [event["ts"] for event in events if "Memcpy HtoD" in event["name"]]
    waits = [event["ts"] for event in events if event["name"] == "next()"]
    assert min(waits) < sorted(copies)[len(copies) // 2] < max(waits)


def test_the_torch_decorator_sees_kernels():
    matrix = torch.rand(512, 512, device="cuda")
    with loadprof.profile_torch(quiet=True) as profiler:
        (matrix @ matrix).sum().item()
    assert {operator.device for operator in profiler.result.operators} == {"cpu", "cuda:0"}


def test_a_model_trains_on_the_gpu_by_default(shell):
    result = shell.loadprof("run", "dummy", "--model", "resnet18", "--pin-memory", "-j", 2, "--batches", 30)
    assert (result.status, result.err) == (0, "")
    consumer = result.report["consumer"]
    assert (consumer["device"], consumer["steps"]) == ("cuda", 29)
    assert consumer["copy_ms"] > 0 < result.loader["stages"]["pin"]["ms_per_sample"]


def test_a_sweep_pins_and_forks_again_once_cuda_is_in_use(shell):
    grid = ["-j", "0,2", "--pin-memory", "off,on", "--backend", "torch,queue"]
    result = shell.loadprof("sweep", "dummy", *grid, "--model", "resnet18", "-b", 8, "--repeats", 1, "--seconds", 0.3)
    assert sorted(row["status"] for row in result.report["rows"]) == ["measured"] * 6 + ["skipped"] * 2, result.out


def test_placement_gives_the_same_values_on_a_gpu(shell):
    save_image(shell.folder / "photos/0.jpg")
    for source in (["photos"], [f"{JOBS / 'grids.py'}:pictures", "--own-transforms"]):
        result = shell.loadprof("placement", *source, "--device", "cuda", "-j", 2, "--batches", 2, "--repeats", 2)
        assert (result.report["same_values"], result.report["setup"]["is_gpu"]) == (True, True), result.out


@pytest.mark.parametrize("pins", [False, True])
def test_pictures_that_are_finished_on_the_gpu_are_the_same(tmp_path, pins):
    for number in range(64):
        save_image(tmp_path / f"a/{number}.jpg", size=(96 + number, 64))
    loader = DataLoader(ImageFolder(tmp_path, imagenet(True, False)), 8, num_workers=1, pin_memory=pins)
    sides = []
    for side in (loader, remedies.uint8_transfer(loader, device="cuda")):
        torch.manual_seed(0)
        sides.append(torch.cat([images for images, _ in side]))
    assert sides[1].is_cuda
    torch.testing.assert_close(sides[1].cpu(), sides[0], rtol=0, atol=1e-6)


def test_tune_takes_over_a_job_on_a_gpu(shell):
    result = shell.job("on_gpu.py", "fork", verb="tune", before=["--seconds", 35])
    assert (result.status, len(result.out.split())) == (0, 10), result.err
    assert result.report["best"]["ratio_low"] > 1, result.err
    assert not [entry for entry in result.report["skipped"] if entry["status"] == "failed"]
