"""Loaders for `tune`, and as a script a small training job with a log and checkpoints."""

import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info


class Remote(Dataset):
    def __len__(self):
        return 4000

    def __getitem__(self, index):
        time.sleep(0.004)
        return torch.full((4,), float(index)), index


class OneFile(Remote):
    def __init__(self):
        Path("rows.bin").write_bytes(np.arange(4000, dtype=np.int64).tobytes())
        self.file = open("rows.bin", "rb", buffering=0)  # noqa: SIM115

    def __getitem__(self, index):
        self.file.seek(8 * index)
        time.sleep(0.002)
        return int.from_bytes(self.file.read(8), "little")


class Reseeding(Remote):
    def __getitem__(self, index):
        time.sleep(0.002)
        random.seed(index)
        return random.random()


class OwnGenerator(Remote):
    def __init__(self):
        self.dice = np.random.default_rng(0)

    def __getitem__(self, index):
        time.sleep(0.002)
        return self.dice.random()


class Stream(IterableDataset):
    def __init__(self, samples, is_split):
        self.samples, self.is_split = samples, is_split

    def __iter__(self):
        info = get_worker_info() if self.is_split else None
        for index in range(self.samples)[slice(info.id, None, info.num_workers) if info else slice(None)]:
            time.sleep(0.002)
            yield index


class Rescaled(Dataset):
    """It accepts an array of indices, but then gives other values."""

    rows = torch.rand(4000, 8, generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index] / self.rows[index].max()


def remote():
    return DataLoader(Remote(), 8, shuffle=True, num_workers=1)


def rows():
    return DataLoader(TensorDataset(Rescaled.rows, torch.arange(4000)), 128, shuffle=True)


if __name__ == "__main__":
    step_s, samples = float(sys.argv[1]), int(sys.argv[2])
    with open("log", "a") as log:
        print("started", file=log)
        with torch.no_grad():
            for _ in DataLoader(range(24)):
                pass
        loader = DataLoader(torch.utils.data.Subset(Remote(), range(samples)), 8, shuffle=True, num_workers=1)
        try:
            for _ in range(100):
                for _ in loader:
                    time.sleep(step_s)
                Path("checkpoint").touch()
        finally:
            Path("checkpoint").touch()
