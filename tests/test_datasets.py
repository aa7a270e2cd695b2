"""The built-in datasets, their splits, and sharding."""

import functools
import hashlib
import http.server
import json
import os
import pickle
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import operations, save_image
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, RandomSampler, SubsetRandomSampler
from torchvision import datasets

from loadprof import build_loaders
from loadprof.errors import LoadprofError
from loadprof.workloads.pipelines import Lighting
from loadprof.workloads.sharding import Sharded

CIFAR = {
    "cifar10": (datasets.CIFAR10, "labels", (0.4914, 0.4824, 0.4467), (0.2471, 0.2435, 0.2616)),
    "cifar100": (datasets.CIFAR100, "fine_labels", (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
}


def write_cifar(root, kind="cifar10", training=100):
    """Each training sample's label is its number."""
    layout, labels, *_ = CIFAR[kind]
    (root / layout.base_folder).mkdir(parents=True)
    each, random = training // len(layout.train_list), np.random.default_rng(0)
    for number, (name, _) in enumerate([*layout.train_list, *layout.test_list]):
        batch = {b"data": random.integers(0, 256, (each, 3072), np.uint8)}
        batch[labels.encode()] = list(range(number * each, (number + 1) * each))
        (root / layout.base_folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    return batch[b"data"]


def labels_of(loader):
    return [label for _, labels in loader for label in labels.tolist()]


def steps_of(loader):
    return [type(step).__name__ for step in loader.dataset.transform.transforms]


@pytest.fixture
def imagenet(tmp_path):
    for number in range(10):
        save_image(tmp_path / f"root/Train/{'abc'[number % 3]}/{number}.JPEG")
    for name in ("c/0.jpg", "c/1.jpg", "loose.jpg"):
        save_image(tmp_path / "root/val" / name)
    return tmp_path / "root"


@pytest.mark.parametrize("kind", CIFAR)
def test_cifar_has_its_own_pixels_pipelines_and_statistics(tmp_path, kind):
    stored = torch.tensor(write_cifar(tmp_path, kind)[0]).view(3, 32, 32) / 255
    train, val, test = build_loaders(kind, data_root=tmp_path, workers=0)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in CIFAR[kind][2:])
    assert torch.allclose(next(iter(test))[0][0], (stored - mean) / std)
    assert (val, steps_of(train)) == (None, ["RandomCrop", "RandomHorizontalFlip", "ToTensor", "Normalize"])
    assert sorted(labels_of(train)) == list(range(100)) != labels_of(train)


def test_a_holdout_is_disjoint_unaugmented_saved_and_reusable(tmp_path):
    write_cifar(tmp_path)
    build = functools.partial(build_loaders, "cifar10", data_root=tmp_path, workers=0)
    with ThreadPoolExecutor(4) as pool:  # As ranks would, all at once.
        first, *others = pool.map(lambda _: build(holdout=30, seed=5, save_split=tmp_path / "split.json"), range(4))
    held = labels_of(first.val)
    assert (len(held), sorted(held + labels_of(first.train))) == (30, list(range(100)))
    assert all(labels_of(other.val) == held for other in others)
    assert steps_of(first.val) == ["ToTensor", "Normalize"]
    assert labels_of(build(holdout_from=tmp_path, seed=6).val) == held != labels_of(build(holdout=30, seed=6).val)
    assert [loader.num_workers for loader in build(holdout=1, val_workers=1)] == [0, 1, 1]
    write_cifar(tmp_path / "other", training=50)
    for options, message in (
        ({"holdout": True}, "5,000 of the 100"),
        ({"holdout": 9, "save_split": tmp_path / "split.json"}, "another split"),
        ({"holdout_from": tmp_path, "data_root": tmp_path / "other"}, "other training samples"),
    ):
        with pytest.raises(LoadprofError, match=message):
            build(**options)


def test_cifar_is_downloaded_only_when_asked(tmp_path, monkeypatch):
    write_cifar(tmp_path / "packed")
    archive = shutil.make_archive(str(tmp_path / "served/cifar"), "gztar", tmp_path / "packed")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, open(archive, "rb") as packed:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/cifar.tar.gz")
        monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", hashlib.md5(packed.read()).hexdigest())
        with pytest.raises(LoadprofError, match="--download"):
            build_loaders("cifar10", data_root=tmp_path / "data")
        assert not (tmp_path / "data").exists()
        assert len(build_loaders("cifar10", data_root=tmp_path / "data", download=True).train.dataset) == 100
        server.shutdown()
    assert os.listdir(tmp_path / "data") == [datasets.CIFAR10.base_folder]


def test_a_cifar_file_cannot_run_code(tmp_path):
    write_cifar(tmp_path)
    (tmp_path / "cifar-10-batches-py/data_batch_2").write_bytes(pickle.dumps(print))
    with pytest.raises(LoadprofError, match=r"data_batch_2.*builtins\.print"):
        build_loaders("cifar10", data_root=tmp_path)


def test_an_imagenet_root_gives_its_splits(imagenet):
    train, val, test = build_loaders(imagenet, workers=0, augment="heavy")
    assert steps_of(train) == [
        "RandomResizedCrop",
        "RandomHorizontalFlip",
        "ColorJitter",
        "ToTensor",
        "Lighting",
        "Normalize",
    ]
    assert (steps_of(val), test) == (["Resize", "CenterCrop", "ToTensor", "Normalize"], None)
    assert (labels_of(val), next(iter(val))[0].shape) == ([-1, 2, 2], (3, 3, 224, 224))
    assert [len(loader.dataset) for loader in build_loaders(imagenet, holdout=4)] == [6, 4, 3]
    assert len(build_loaders(imagenet, fraction=0.3).train.dataset) == 3


def test_training_options_reach_training_alone_and_bad_values_are_refused(tmp_path, monkeypatch):
    write_cifar(tmp_path)
    build = functools.partial(build_loaders, "cifar10", data_root=tmp_path, workers=0, batch_size=8)
    train, _, test = build(shuffle=False, drop_last=True)
    assert (labels_of(train), len(labels_of(test))) == (list(range(96)), 20)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(labels_of(build(sampler=lambda data: DistributedSampler(data, 2, 0)).train)) == 50
    for options in ({"fraction": 0}, {"holdout": 0.1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            build(**options)


def test_a_seed_gives_identical_batches(imagenet):
    def batches(seed):
        return torch.cat([images for images, _ in build_loaders(imagenet, batch_size=4, workers=2, seed=seed).train])

    assert torch.equal(batches(1), batches(1))
    assert not torch.equal(batches(1), batches(2))


def test_lighting_moves_colours_mostly_along_grey():
    torch.manual_seed(0)
    shifts = torch.stack([Lighting(0.1)(torch.zeros(3, 1, 1)).flatten() for _ in range(2000)])
    assert shifts.std(dim=0).tolist() == pytest.approx([0.1 * 0.2175 * 0.58] * 3, rel=0.08)


@given(length=st.integers(0, 40), ranks=st.integers(1, 5), even=st.booleans(), kind=st.sampled_from(range(3)))
def test_shards_are_disjoint_and_leave_the_random_state_alone(length, ranks, even, kind):
    class Numpy(list):
        def __iter__(self):
            return iter(np.random.permutation(length).tolist())

    def sampler(rank):
        own = torch.Generator().manual_seed(rank)
        return [SubsetRandomSampler(range(length)), SubsetRandomSampler(range(length), own), Numpy(range(length))][kind]

    shards, state = [Sharded(sampler(rank), rank, ranks, 0, even) for rank in range(ranks)], torch.get_rng_state()
    for _ in range(2):
        parts = [list(shard) for shard in shards]
        drawn = [index for part in parts for index in part]
        assert len(drawn) == len(set(drawn)) == length - even * (length % ranks)
        assert [len(part) for part in parts] == [len(shard) for shard in shards]
    assert torch.equal(torch.get_rng_state(), state)


def test_each_epoch_is_reshuffled_and_can_be_set():
    shard = Sharded(RandomSampler(range(100)), 0, 2, 0, even=True)
    first, second = list(shard), list(shard)
    shard.set_epoch(0)
    assert list(shard) == first != second


def test_ranks_under_torchrun_share_the_samples(shell):
    write_cifar(shell.folder / "data")
    (shell.folder / "ranks.py").write_text("""if True:
        import json, os, loadprof
        train, val, _ = loadprof.build_loaders("cifar10", workers=1, holdout=11, save_split="split.json")
        seen = [[label for _, labels in loader for label in labels.tolist()] for loader in (train, train, val)]
        json.dump(seen, open(os.environ["RANK"], "w"))""")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert shell.run(sys.executable, *launcher, "ranks.py").status == 0
    one, other = (json.loads((shell.folder / rank).read_text()) for rank in "01")
    assert sorted(one[2] + other[2]) == json.loads((shell.folder / "split.json").read_text())["validation"]
    for epoch in (0, 1):
        assert (len(one[epoch]), len(set(one[epoch] + other[epoch] + one[2] + other[2]))) == (44, 99)
    assert set(one[0]) != set(one[1])


def test_a_full_pass_logs_real_samples_and_saves_its_holdout(shell):
    write_cifar(shell.folder / "data", training=5105)
    options = ["-j", 2, "--val-workers", 0, "-b", 20, "--epochs", 1, "--log-every", 4, "--pin-memory"]
    result = shell.loadprof("run", "--holdout", "cifar10", *options)
    assert (result.status, result.err) == (0, "")
    assert re.findall(r"batches (\d+-\d+): [\d,.]+ samples/s \((\d+) ", result.out)[:3] == [
        ("1-4", "80"),
        ("5-6", "25"),
        ("1-4", "80"),
    ]
    loaders = {loader["name"]: (loader["samples"], loader["workers"]) for loader in result.report["loaders"]}
    assert loaders == {"cifar10 train": (105, 2), "cifar10 val": (5000, 0)}
    assert ("no accelerator" in result.out) != torch.cuda.is_available()
    again = shell.loadprof(
        "run", "cifar10", "--holdout-from", result.run, "--split", "val", "--seed", 3, "--batches", 3
    )
    assert (again.run / "split.json").read_text() == (result.run / "split.json").read_text()
    assert "RandomCrop" not in operations(again.loader)


def test_truncated_images_can_be_loaded_and_are_named(shell, imagenet):
    cut = sorted(imagenet.glob("Train/a/*"))[:2]
    for path in cut:
        path.write_bytes(path.read_bytes()[:1500])
    result = shell.loadprof("run", imagenet, "--allow-truncated", "--epochs", 2, "-j", 1)
    (finding,) = result.report["findings"]
    assert (result.status, result.loader["samples"], finding["evidence"]["paths"]) == (
        0,
        20,
        [str(path) for path in cut],
    )
    assert str(cut[1]) in result.out


def test_dummy_with_workers_is_limited_by_ipc(shell):
    loader = shell.loadprof(
        "run", "dummy", "--init", "random", "--shape", "3,200,200", "--dtype", "float16", "-j", 2
    ).loader
    assert (loader["bottleneck"], loader["ipc"]["shared_bytes_per_batch"]) == ("ipc", 64 * (3 * 200 * 200 * 2 + 8))


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        ("dummy --augment heavy", 2, "is for a folder of images"),
        ("--shape 3x4", 2, "is for dummy"),
        ("dummy --shape 3x0", 2, "3x224x224"),
        ("--model resnet18 --step-ms 1", 2, "one of them"),
        ("--queue-size 2", 2, "--backend queue"),
        ("--fraction 0.5 -- python train.py", 2, "--fraction is for a SOURCE"),
        ("cifar10 --backend mxnet", 2, "images and dummy"),
        ("dummy --backend mxnet --python nowhere", 1, "make mxnet"),
        ("dummy --backend mxnet", 1, "cannot import MXNet"),
        ("root --split test", 1, "has no test split"),
        ("dummy --model resnet17", 2, "resnet18"),
    ],
)
def test_mistakes_get_one_message(shell, imagenet, arguments, status, phrase):
    result = shell.loadprof("run", *arguments.split())
    assert (result.status, phrase in result.err, "Traceback" in result.err, result.run) == (status, True, False, None)
