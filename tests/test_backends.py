"""The queue and MXNet back ends, and a real consumer."""

import gc
import multiprocessing
import os
import random
import signal
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import JOBS, line_of, operations, save_image
from torch.utils.data import DataLoader, Dataset

from loadprof.errors import LoadprofError
from loadprof.probe.journal import journal
from loadprof.workloads import checks
from loadprof.workloads.queue_loader import QueueLoader
from loadprof.workloads.training import Trainer

MXNET = Path(__file__).parent.parent / ".venv-mxnet/bin/python"
needs_mxnet = pytest.mark.skipif(
    not MXNET.exists() and not os.environ.get("LOADPROF_NEEDS_ALL"), reason="run `make mxnet`"
)


class Draws(Dataset):
    def __init__(self, fault=None):
        self.fault, self.loaded = fault, multiprocessing.get_context("spawn").Value("i", 0)

    def __len__(self):
        return 203

    def __getitem__(self, index):
        with self.loaded.get_lock():
            self.loaded.value += 1
        if index == 50 and self.fault == "raises":
            raise KeyError("no such label")
        if index == 50 and self.fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        return index, torch.rand(1, dtype=torch.float64).item(), random.random(), np.random.rand()


def queued(dataset, size=None, **options):
    return QueueLoader.like(DataLoader(dataset, 4, shuffle=True, num_workers=2, **options), size)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_queue_gives_each_sample_once_with_draws_of_its_own(method):
    loader = queued(Draws(), multiprocessing_context=method)
    indices, *draws = (torch.cat(field).tolist() for field in zip(*loader, strict=True))
    assert sorted(indices) == list(range(203)) != indices
    assert [len(set(values)) for values in draws] == [203] * 3
    assert multiprocessing.active_children() == []


def test_the_queue_is_bounded_and_ends_with_its_iterator():
    dataset = Draws()
    batches = iter(queued(dataset, size=3))
    next(batches)
    time.sleep(1)
    assert dataset.loaded.value <= 4 * (1 + 3 + 2)
    del batches
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("raises", {}, "no such label"),
        ("dies", {}, "killed by signal|unexpectedly|reset by peer|refused"),
        (None, {"collate_fn": lambda _: lambda: 0}, "unexpectedly"),
    ],
)
def test_a_failing_worker_raises(fault, options, message):
    with pytest.raises(Exception, match=message):
        list(queued(Draws(fault), **options))
    gc.collect()
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize("verb", ["run", "lines", "calls", "trace"])
def test_every_verb_sees_into_the_queues_workers(shell, verb):
    result = shell.loadprof(
        verb, f"{JOBS / 'counted.py'}:make_loader", "--backend", "queue", "--queue-size", 2, "--batches", 12
    )
    assert result.status == 0, result.err
    if verb == "run":
        assert (result.loader["backend"], result.loader["samples"], result.loader["bottleneck"]) == (
            "queue",
            48,
            "augment",
        )
        assert result.loader["ipc"]["storages_per_batch"] == 1
    else:
        assert (result.report["window"]["samples"], result.report["window"]["workers"]) == (48, 2)
        assert {"lines": "# the hot line", "calls": "time.sleep", "trace": "12 arrows"}[verb] in result.out


@pytest.fixture
def photos(shell):
    for number in range(10):
        save_image(shell.folder / f"photos/a/{number}.jpg", size=(1500, 1200))
    return ["photos", "--backend", "mxnet", "--python", MXNET, "-b", 4]


@needs_mxnet
@pytest.mark.parametrize("workers", [0, 2])
def test_mxnets_asynchronous_decoding_is_put_down_to_decode(shell, photos, workers):
    result = shell.loadprof("run", *photos, "-j", workers, "--epochs", 3)
    assert (result.status, result.err) == (0, "")
    loader = result.loader
    assert (loader["backend"], loader["samples"], loader["epochs"], loader["bottleneck"]) == ("mxnet", 30, 3, "decode")
    assert {"mxnet.image.imread", "RandomResizedCrop", "RandomFlipLeftRight+ToTensor+Normalize"} <= operations(
        loader
    ).keys()


@needs_mxnet
def test_mxnets_dummy_is_limited_by_ipc(shell):
    loader = shell.loadprof("run", "dummy", "--backend", "mxnet", "--python", MXNET, "-j", 2, "--batches", 30).loader
    assert (loader["bottleneck"], loader["ipc"]["shared_bytes_per_batch"]) == ("ipc", 64 * (224 * 224 * 3 * 4 + 8))


@needs_mxnet
@pytest.mark.parametrize("verb", ["lines", "calls", "trace"])
def test_the_deep_verbs_work_on_mxnet(shell, photos, verb):
    result = shell.loadprof(verb, *photos, "-j", 2, "--batches", 5)
    assert (result.status, result.err, result.report["window"]["samples"]) == (0, "", 20)
    assert verb != "trace" or result.report["arrows"] == 5


@needs_mxnet
@pytest.mark.parametrize("mode", ["none", "processes", "threads"])
def test_a_users_gluon_script_is_unchanged_and_attributed(shell, mode):
    plain = shell.run(MXNET, JOBS / "gluon_script.py", mode)
    result = shell.loadprof("run", "--", MXNET, JOBS / "gluon_script.py", mode)
    assert (result.status, result.out) == (plain.status, plain.out), result.err
    assert plain.status == 0
    loader = result.loader
    assert loader["name"] == f"gluon_script.py:{line_of('gluon_script.py', 'DataLoader(')}"
    assert (loader["samples"], loader["bottleneck"], loader["operations"][0]["name"]) == (122, "augment", "smear")


def test_a_model_is_really_trained_and_its_step_is_reported(shell):
    result = shell.loadprof(
        "run", "dummy", "--shape", "32x32x3", "--model", "resnet18", "--device", "cpu", "-b", 4, "--batches", 8
    )
    consumer = result.report["consumer"]
    assert (consumer["model"], consumer["steps"], consumer["copy_ms"], result.loader["bottleneck"]) == (
        "resnet18",
        7,
        None,
        "none",
    )


@pytest.mark.parametrize(
    "name", ["resnet18", "googlenet", "lraspp_mobilenet_v3_large", "ssdlite320_mobilenet_v3_large"]
)
def test_each_kind_of_model_takes_steps(name):
    trainer = Trainer(name, "cpu")
    before = next(trainer.model.parameters()).clone()
    trainer({"image": torch.rand(2, 3, 64, 64), "label": torch.tensor([-1, 5000])})
    assert not torch.equal(before, next(trainer.model.parameters()))
    with pytest.raises(LoadprofError, match="cannot train on batches of 4x7"):
        trainer(torch.ones(4, 7))


def test_batches_that_arrive_unpinned_are_noticed():
    with mock.patch.object(checks, "can_pin", lambda: True), mock.patch.object(journal, "add") as add:
        checks.note_pinning([torch.ones(1)])
    assert "did not arrive pinned" in add.call_args[0][0].message
