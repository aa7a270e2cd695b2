"""Small parts, without a loader."""

import io
import pickle
import threading
import time

import numpy as np
import pytest
import torch
from conftest import save_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from loadprof import units
from loadprof.errors import LoadprofError
from loadprof.observe.limits import quota_cpus
from loadprof.probe.counting import count_samples
from loadprof.probe.gauge import Pacer, dice
from loadprof.probe.hooks import CodeHook, MethodHook, StandIn
from loadprof.probe.stopwatch import Account, Stopwatch
from loadprof.workloads import sample
from loadprof.workloads.image_index import index_folder, split_folder
from loadprof.workloads.plan import parse_source


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 2.5),
        ("0::/hidden/by/docker", {"cpu.max": "50000 100000\n"}, 0.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "300", "cpu,cpuacct/a/cpu.cfs_period_us": "100"}, 3),
        ("1:cpu:/\n2:cpuset:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("nonsense", {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quota_cpus(membership, tmp_path) == expected


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        ([torch.ones(8, 3), torch.ones(8)], 8),
        ({"ids": np.ones((5, 9)), "texts": ["a"] * 5, "extra": torch.ones(2)}, 5),
        ([{"a": 1}] * 6, 6),
        ([torch.ones(3, 4, 4)] * 8, 8),
        ((torch.ones(3, 4, 4), 7), 1),
        (torch.ones(3, 32, 32), 1),
        ("text", 1),
        (None, 1),
    ],
)
def test_samples_in_a_ready_batch(batch, expected):
    assert count_samples(batch) == expected


def test_timed_calls_stand_for_all_calls():
    dice.seed(0)
    pacer, weights = Pacer(), []
    for call in range(100_000):
        if call % 9973 == 0:
            pacer.hurry()
        if pacer.skip:
            pacer.skip -= 1
        else:
            weights.append(pacer.advance())
            last = call
    assert sum(weights) == last + 1
    assert len(weights) < 1000


def test_the_stopwatch_tells_sleeping_from_computing():
    stopwatch, asleep, busy = Stopwatch(), Account(), Account()
    stopwatch.switch(asleep)
    time.sleep(0.05)
    stopwatch.switch(busy)
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        pass
    stopwatch.switch(Account())
    assert asleep.blocked_ns > 45e6
    assert busy.wall_ns - busy.queued_ns - busy.blocked_ns == pytest.approx(50e6, rel=0.1)


def test_a_hooked_method_keeps_its_closure_and_super():
    offset, calls = 10, []

    class Child(threading.Event):
        def is_set(self, scale=2):
            return super().is_set() + offset * scale

    hook = CodeHook(Child.is_set, lambda function: lambda *args: calls.append(args[1:]) or function(*args))
    hook.apply()
    assert (Child().is_set(), Child().is_set(scale=3)) == (20, 30)
    hook.revert()
    Child().is_set()
    assert calls == [(2,), (3,)]


def test_a_native_method_is_hooked_and_restored():
    original, calls = io.FileIO.readall, []
    hook = MethodHook(io.FileIO, "readall", lambda method: lambda file: calls.append(file.name) or method(file))
    with open(__file__, "rb") as file:
        hook.apply()
        text = file.read()
        hook.revert()
    assert (calls, io.FileIO.readall, text[:8]) == ([__file__], original, b'"""Small')


def test_a_stand_in_that_the_job_keeps_pickles_without_loadprof_and_does_not_bind():
    class Holder:
        size = StandIn(len, len)

    assert Holder().size("abc") == 3
    assert b"loadprof" not in pickle.dumps(Holder.size)


@given(st.floats(1e-9, 1e12))
def test_a_measured_value_never_shows_as_zero(value):
    assert any(digit in units.number(value) for digit in "123456789")
    assert units.percent(value) != "0%"


@given(st.text())
def test_any_source_text_is_understood_or_explained(text):
    try:
        assert parse_source(text).label
    except LoadprofError as error:
        assert "exist" in str(error) or "folder" in str(error)


def test_a_class_called_train_is_no_split(tmp_path):
    for name in ("airplane", "bus", "car", "train", "truck"):
        save_image(tmp_path / name / "a.jpg")
    assert index_folder(split_folder(str(tmp_path), "train")).labels == [0, 1, 2, 3, 4]


def test_two_training_folders_are_ambiguous(tmp_path):
    for name in ("train", "Train"):
        save_image(tmp_path / name / "a.jpg")
    with pytest.raises(LoadprofError, match="could each be"):
        split_folder(str(tmp_path), "train")


def test_the_sample_is_deterministic_like_imagenet_and_repairs_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    files = {path: path.read_bytes() for path in sorted(sample.sample_folder().rglob("*.JPEG"))}
    assert np.mean([len(data) for data in files.values()]) == pytest.approx(110_000, rel=0.2)
    assert {Image.open(io.BytesIO(data)).mode for data in files.values()} == {"RGB", "L"}
    next(iter(files)).unlink()
    assert {path: path.read_bytes() for path in sample.sample_folder().rglob("*.JPEG")} == files
