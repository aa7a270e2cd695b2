"""Loaders for `whatif.py`, each with the changes to try. A change is given once for whatif and once for real."""

import math
import os
import time

import numpy as np
import torch
import workloads
from torch.utils.data import Dataset
from torchvision import transforms

CPUS = len(os.sched_getaffinity(0))
MANY = CPUS > 4


def compute(units):
    """A fixed amount of work: about a millisecond for each unit."""
    return sum(math.sqrt(number) for number in range(int(20_000 * units)))


class Work:
    def __init__(self, units):
        self.units = units

    def __call__(self, sample):
        compute(self.units)
        return sample


class Synthetic(Dataset):
    """Reads for `read_ms`, works, and returns `parts` tensors of `values` floats. Some samples are 40 times as slow."""

    def __init__(self, read_ms=0, work=0, values=64, parts=1, as_numpy=False, slow_share=0):
        self.read_s, self.parts, self.slow_share = read_ms / 1000, parts, slow_share
        self.sample = np.ones(values, np.float32) if as_numpy else torch.ones(values)
        self.transform = Work(work)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if self.read_s:
            time.sleep(self.read_s * (40 if index % 1000 < 1000 * self.slow_share else 1))
        sample = self.transform(self.sample)
        return sample if self.parts == 1 else [sample + part for part in range(self.parts)]


def photographs(folder, blur=False):
    dataset = workloads.imagenet(folder)
    dataset.transform.transforms[2:2] = [transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)] * blur
    return dataset


def cases(folder):
    """Kind, the dataset's factory, the recorded settings, and pairs of whatif's options and what they stand for.

    Settings are `workers`, `batch`, `prefetch`, `cpus`, `step_ms` and `step_work`; any others go to the factory.
    """
    few, most = (4, CPUS - 2) if MANY else (1, CPUS)

    def setting(**values):
        return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()], values

    def imagenet(**options):
        return photographs(folder, **options)

    halved = ["--speedup=augment=2"], {"work": 0.5}
    return [
        (
            "CPU-bound",
            imagenet,
            {"workers": few, "batch": 16},
            [setting(workers=most), setting(workers=2 * CPUS), setting(workers=0), setting(step_ms=120 / few**0.5)],
        ),
        (
            "CPU-bound",
            imagenet,
            {"workers": most, "batch": 8, "blur": True},
            [(["--without=ColorJitter"], {"blur": False}), setting(cpus=CPUS // 2), setting(workers=few)],
        ),
        (
            "CPU-bound",
            workloads.SmallImages,
            {"workers": 0, "batch": 64},
            [setting(workers=few), setting(workers=most)],
        ),
        (
            "CPU-bound",
            Synthetic,
            {"workers": most, "batch": 16, "work": 1},
            [halved, setting(workers=few), setting(cpus=CPUS // 2), setting(prefetch=8)],
        ),
        (
            "latency-bound",
            Synthetic,
            {"workers": 2, "batch": 8, "read_ms": 5},
            [*(setting(workers=n) for n in (0, 4, 8, 24)), (["--speedup=read=4"], {"read_ms": 1.25})],
        ),
        (
            "latency-bound",
            Synthetic,
            {"workers": 0, "batch": 8, "read_ms": 3, "step_ms": 10},
            [setting(workers=1), setting(workers=4), setting(step_ms=40)],
        ),
        (
            "latency-bound",
            Synthetic,
            {"workers": 4, "batch": 4, "read_ms": 2, "slow_share": 0.01},
            [setting(prefetch=1), setting(prefetch=16), setting(workers=8)],
        ),
        (
            "IPC-bound",
            Synthetic,
            {"workers": few, "batch": 16, "values": 300_000},
            [setting(workers=2 * few), setting(step_ms=30), setting(cpus=CPUS // 2)],
        ),
        (
            "IPC-bound",
            Synthetic,
            {"workers": 2, "batch": 4, "parts": 40},
            [setting(workers=1), setting(workers=4), setting(step_ms=20), setting(prefetch=6)],
        ),
        (
            "consumer-bound",
            Synthetic,
            {"workers": most, "batch": 16, "work": 1, "step_ms": 40},
            [setting(step_ms=20), setting(step_ms=80), setting(workers=0), setting(workers=2 * CPUS), halved],
        ),
        (
            "consumer-bound",
            Synthetic,
            {"workers": 1, "batch": 8, "work": 1, "step_work": 30},
            [setting(cpus=1), setting(workers=0), setting(workers=3)],
        ),
        (
            "mixed",
            Synthetic,
            {"workers": 2, "batch": 8, "read_ms": 2, "work": 1, "step_ms": 4},
            [setting(workers=4), setting(workers=12), halved, (["--without=Work"], {"work": 0}), setting(cpus=1)],
        ),
        (
            "mixed",
            imagenet,
            {"workers": 0, "batch": 16, "step_ms": 30},
            [setting(workers=1), setting(workers=most), setting(step_ms=5)],
        ),
    ]
